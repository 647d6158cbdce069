import type { ConnectOptions } from '../../connection/connect-options.js';
import type { Settings } from '../../connection/options.js';
import type { Credentials } from '../../connection/sasl.js';
import type { WireConnection } from '../../connection/wire-connection.js';
import { AmqpError, causedBy, messageOf } from '../../support/errors.js';
import { MAX_TIMER } from '../../support/waiting.js';

/** How much of its remaining life a token is used for. */
const USABLE_LIFE = 0.7;
const SHORTEST_WAIT = 500;

/** Where each dial gets its credentials, and what renews them on a live connection. */
export class CredentialSource {
  readonly #given: ConnectOptions['credentials'];
  private readonly report: (error: AmqpError) => void;
  #newSecret: string | undefined = undefined;
  private timer: NodeJS.Timeout | undefined = undefined;

  constructor(given: ConnectOptions['credentials'], report: (error: AmqpError) => void) {
    this.#given = given;
    this.report = report;
  }

  async fetch({ url }: Settings): Promise<Credentials> {
    const given = this.#given;
    try {
      const fresh =
        typeof given === 'function' ? await given() : { ...given, password: this.#newSecret ?? given?.password };
      return { ...fresh, username: fresh.username ?? url.username, password: fresh.password ?? url.password };
    } catch (cause) {
      throw new AmqpError('CONNECT_FAILED', 'connection', `the credentials callback failed: ${messageOf(cause)}`, {
        cause,
      });
    }
  }

  async update(wire: WireConnection, secret: string): Promise<void> {
    await wire.updateSecret(secret);
    this.#newSecret = secret;
  }

  keepFresh(wire: WireConnection, { expiresAt }: Credentials): void {
    if (expiresAt === undefined || typeof this.#given !== 'function' || !wire.isOpen) return;
    this.stop();
    const wait = Math.min(Math.max((Number(expiresAt) - Date.now()) * USABLE_LIFE || 0, SHORTEST_WAIT), MAX_TIMER);
    this.timer = setTimeout(async () => {
      try {
        const fresh = await this.fetch(wire.settings);
        await wire.updateSecret(fresh.password ?? '');
        this.keepFresh(wire, fresh);
      } catch (error) {
        const { code } = error as AmqpError;
        if (wire.isOpen) this.report(causedBy(error, code, 'connection', 'the credentials were not refreshed'));
        if (code !== 'UNSUPPORTED') this.keepFresh(wire, { expiresAt });
      }
    }, wait).unref();
  }

  stop(): void {
    clearTimeout(this.timer);
  }
}
