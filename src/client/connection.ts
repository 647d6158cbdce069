import { encodeFrame as encode10, type Frame as Frame10 } from '../codec/amqp10/frames.js';
import { encodeFrame as encode091, type FrameInput as Frame091 } from '../codec/amqp091/frames.js';
import type { Protocol } from '../codec/message.js';
import type { ConnectionState, ConnectOptions } from '../connection/options.js';
import { describeUrl } from '../connection/url.js';
import type { CallOptions } from '../dialects/topology.js';
import type { BrokerInfo } from '../session/carrier.js';
import { type AmqpError, closedError } from '../support/errors.js';
import { type CloseOptions, within } from '../support/waiting.js';
import { connectionChannel } from './diagnostics.js';
import { type Health, type Problem, problem } from './health.js';
import type { Session, SessionOptions } from './session.js';
import { Supervisor } from './supervisor.js';

/** What the `amqpwire:connection` diagnostics channel is given. */
export interface ConnectionEvent {
  readonly connection: Connection;
  readonly event: ConnectionState | 'blocked' | 'unblocked';
  readonly error: AmqpError | undefined;
}

const encoders = { '0-9-1': encode091, '1.0': encode10 };

/** Connects to a broker, or to the first of a list that answers. Only later breaks are retried. */
export async function connect<P extends Protocol = Protocol>(
  url: string | readonly string[],
  options: ConnectOptions<P> = {},
): Promise<Connection<P>> {
  const connection = new Connection<P>(Array.isArray(url) ? url : [url], options);
  await connection.start();
  return connection;
}

/** A connection that outlives its sockets. */
export class Connection<P extends Protocol = Protocol> {
  readonly #supervisor: Supervisor;

  /** @internal */
  constructor(urls: readonly string[], options: ConnectOptions) {
    this.#supervisor = new Supervisor(urls, options, (event, error) => {
      connectionChannel.publish({ connection: this as Connection, event, error } satisfies ConnectionEvent);
    });
  }

  get protocol(): P {
    return this.#supervisor.protocol as P;
  }

  get state(): ConnectionState {
    return this.#supervisor.lifecycle.state as ConnectionState;
  }

  /** Why the connection is recovering or has closed. */
  get error(): AmqpError | undefined {
    return this.#supervisor.lifecycle.error;
  }

  /** The URL in use, or last in use, without its password. */
  get url(): string {
    return describeUrl(this.#supervisor.wire.settings.url);
  }

  get broker(): BrokerInfo {
    return this.#supervisor.broker;
  }

  /** The largest frame that is sent. */
  get frameSize(): number {
    return this.#supervisor.wire.frameSize;
  }

  /** 0-9-1: the reason for the broker's resource alarm, while it has one. */
  get blocked(): string | undefined {
    return this.#supervisor.lifecycle.current?.blocked;
  }

  /** Resolves when the connection has closed for good: to nothing if it was asked to, else to the reason. */
  get closed(): Promise<AmqpError | undefined> {
    return this.#supervisor.lifecycle.closed;
  }

  /** Whether the connection and every consumer and publisher on it are working, and if not, which and why. */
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

  openSession(options: SessionOptions = {}): Promise<Session<P>> {
    return this.#supervisor.openSession(options) as Promise<Session<P>>;
  }

  /** Resolves when the connection is open, after waiting out any break. */
  async ready({ signal }: CallOptions = {}): Promise<void> {
    await this.#supervisor.lifecycle.get(signal);
  }

  /** Replaces the password or token on the live connection, and for later dials. */
  updateSecret(secret: string, { signal }: CallOptions = {}): Promise<void> {
    const { timeout, lifecycle, credentials } = this.#supervisor;
    return within({ doing: 'updating the secret', scope: 'connection', timeout, signal }, async () =>
      credentials.update(await lifecycle.get(signal), secret),
    );
  }

  /** For testing brokers: sends a frame, or any bytes, behind the back of the sessions. Answers show in `trace`. */
  sendFrame(frame: Uint8Array | { '0-9-1': Frame091; '1.0': Frame10 }[P]): void {
    const wire = this.#supervisor.lifecycle.current;
    if (wire === undefined) throw this.error ?? closedError('connection');
    wire.sendRaw(frame instanceof Uint8Array ? frame : encoders[wire.protocol](frame as never));
  }

  /** Stops deliveries, waits for running handlers and then for pending confirms until the deadline, and closes. */
  close(options: CloseOptions = {}): Promise<void> {
    return this.#supervisor.lifecycle.close(options, (deadline) => this.#supervisor.close(deadline));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** @internal */
  start(): Promise<void> {
    return this.#supervisor.start();
  }
}
