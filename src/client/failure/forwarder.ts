import type { AnyMessage } from '../../codec/message.js';
import type { Target } from '../../session/endpoints.js';
import type { AmqpError } from '../../support/errors.js';
import { noop } from '../../support/waiting.js';
import type { Publisher } from '../api/publisher.js';
import type { Session } from '../api/session.js';
import type { SessionHost } from '../host.js';

/** Sends what a failure policy forwards, on a session that is opened when it is first needed. */
export class Forwarder {
  private readonly connection: SessionHost;
  private readonly publishers = new Map<string, Promise<Publisher>>();
  private session: Promise<Session> | undefined = undefined;

  constructor(connection: SessionHost) {
    this.connection = connection;
  }

  async send(target: Target, message: AnyMessage): Promise<void> {
    const name = JSON.stringify(target);
    const opening = this.publishers.get(name) ?? this.openPublisher(target);
    this.publishers.set(name, opening);
    let publisher: Publisher | undefined;
    try {
      publisher = await opening;
      await publisher.send(message);
    } catch (error) {
      // The next failure gets a fresh publisher.
      const isBroken = publisher === undefined || (error as AmqpError).code === 'NOT_SENT';
      if (isBroken && this.publishers.get(name) === opening) this.publishers.delete(name);
      if (isBroken) void publisher?.close();
      throw error;
    }
  }

  async close(): Promise<void> {
    await this.session?.then((session) => session.close({ timeout: 0 }), noop);
  }

  private async openPublisher(target: Target): Promise<Publisher> {
    this.session ??= this.connection.openSession().catch((error) => {
      this.session = undefined;
      throw error;
    });
    return (await this.session).publisher(target);
  }
}
