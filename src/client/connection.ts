import { encodeFrame as encode10, type Frame as Frame10 } from '../codec/amqp10/frames.js';
import { encodeFrame as encode091, type FrameInput as Frame091 } from '../codec/amqp091/frames.js';
import type { Protocol } from '../codec/message.js';
import type { ConnectionState } from '../connection/connect-options.js';
import { describeUrl } from '../connection/url.js';
import type { BrokerInfo, Dialect } from '../dialects/dialect.js';
import { type AmqpError, closedError } from '../support/errors.js';
import { within } from '../support/waiting.js';
import type { CallOptions, CloseOptions } from './api/common.js';
import type { Connection, ConnectionMembers, ConnectOptions, Health, Problem } from './api/connection.js';
import type { Session, SessionOptions } from './api/session.js';
import { problem } from './health.js';
import { Supervisor } from './supervisor.js';

const encoders = { '0-9-1': encode091, '1.0': encode10 };

/** Connects to a broker, or to the first of a list that answers. Without `waitFor`, only later breaks are retried. */
export async function connect<P extends Protocol = Protocol>(
  url: string | readonly string[],
  options: ConnectOptions<P> = {},
): Promise<Connection<P>> {
  const connection = new ClientConnection(Array.isArray(url) ? url : [url], options);
  await connection.start();
  return connection as Connection as Connection<P>;
}

/** Only forwards to the supervisor, which it keeps where no inspection reaches the credentials. */
class ClientConnection implements ConnectionMembers {
  readonly #supervisor: Supervisor;

  constructor(urls: readonly string[], options: ConnectOptions) {
    this.#supervisor = new Supervisor(this as Connection, urls, options);
  }

  get protocol(): Protocol {
    return this.#supervisor.protocol;
  }

  get state(): ConnectionState {
    const { state } = this.#supervisor.lifecycle;
    return state === 'flushing' ? 'closing' : (state as ConnectionState);
  }

  get error(): AmqpError | undefined {
    return this.#supervisor.lifecycle.error;
  }

  get url(): string {
    return describeUrl(this.#supervisor.wire.settings.url);
  }

  get broker(): BrokerInfo {
    return this.#supervisor.broker;
  }

  get remoteOpen(): Connection['remoteOpen'] {
    return this.#supervisor.wire.remoteOpen;
  }

  get dialect(): Dialect {
    return this.#supervisor.dialect;
  }

  get frameSize(): number {
    return this.#supervisor.wire.frameSize;
  }

  get maxMessageSize(): number {
    return this.#supervisor.wire.maxMessageSize;
  }

  get blocked(): string | undefined {
    return this.#supervisor.lifecycle.current?.blocked;
  }

  get closed(): Promise<AmqpError | undefined> {
    return this.#supervisor.lifecycle.closed;
  }

  health(): Health {
    const { state, error, blocked } = this;
    const own = (reason: Problem['reason'], what: string): Health => ({
      ok: false,
      problems: [problem(this as Connection, reason, `the connection ${what}`, error), ...others],
    });
    const others = state === 'closed' ? [] : this.#supervisor.linkProblems;
    if (state === 'recovering') return own('recovering', 'is recovering');
    if (state !== 'open') return own('ended', `is ${state}`);
    if (blocked !== undefined) return own('blocked', `is blocked by a resource alarm: ${blocked}`);
    return { ok: others.length === 0, problems: others };
  }

  openSession(options: SessionOptions = {}): Promise<Session> {
    return this.#supervisor.openSession(options);
  }

  async ready({ signal }: CallOptions = {}): Promise<void> {
    await this.#supervisor.lifecycle.get(signal);
  }

  updateSecret(secret: string, { signal }: CallOptions = {}): Promise<void> {
    const { timeout, lifecycle, credentials } = this.#supervisor;
    return within({ doing: 'updating the secret', scope: 'connection', timeout, signal }, async () =>
      credentials.update(await lifecycle.get(signal), secret),
    );
  }

  sendFrame(frame: Uint8Array | Frame091 | Frame10): void {
    const wire = this.#supervisor.lifecycle.current;
    if (wire === undefined) throw this.error ?? closedError('connection');
    wire.sendRaw(frame instanceof Uint8Array ? frame : encoders[wire.protocol](frame as never));
  }

  close(options: CloseOptions = {}): Promise<void> {
    return this.#supervisor.lifecycle.close(options, (deadline) => this.#supervisor.close(deadline));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  start(): Promise<void> {
    return this.#supervisor.start();
  }
}
