import type { Composite } from '../../codec/amqp10/definitions.js';
import type { Frame as Frame10 } from '../../codec/amqp10/frames.js';
import type { FrameInput as Frame091 } from '../../codec/amqp091/frames.js';
import type { Protocol } from '../../codec/message.js';
import type { ConnectionState, ConnectOptions as SocketOptions } from '../../connection/connect-options.js';
import type { BrokerInfo, Dialect } from '../../dialects/dialect.js';
import type { AmqpError } from '../../support/errors.js';
import type { CallOptions, Closable } from './common.js';
import type { Consumer } from './consumer.js';
import type { Publisher } from './publisher.js';
import type { Session, SessionOptions } from './session.js';

export interface ConnectOptions<P extends Protocol = Protocol> extends SocketOptions<P> {
  /**
   * Runs on each new socket, after the login and before anything else is opened or declared there: to put a token, for
   * instance. Use only the session that it is given, which is closed afterwards. If it throws, that dial has failed.
   */
  onConnect?(session: Session<P>): unknown;
}

export interface Problem {
  readonly handle: Connection | Consumer | Publisher;
  readonly reason: 'recovering' | 'blocked' | 'ended' | 'stalled' | 'stuck';
  /** Which handle, and why, in a sentence. */
  readonly message: string;
  readonly error: AmqpError | undefined;
}

export interface Health {
  /** Whether the connection, and every consumer and publisher on it, is working. */
  readonly ok: boolean;
  readonly problems: readonly Problem[];
}

export interface ConnectionMembers extends Closable {
  readonly state: ConnectionState;
  /** Why the connection is recovering or has closed. */
  readonly error: AmqpError | undefined;
  /** The URL in use, or last in use, without its password. */
  readonly url: string;
  readonly broker: BrokerInfo;
  /** 1.0: the broker's `open`, with its container id, limits and capabilities. */
  readonly remoteOpen: Composite<'open'> | undefined;
  /** What the client takes that broker to do. */
  readonly dialect: Dialect;
  /** The largest frame that is sent. */
  readonly frameSize: number;
  /** The largest message that is received, also once it is unzipped. */
  readonly maxMessageSize: number;
  /** 0-9-1: the reason for the broker's resource alarm, while it has one. */
  readonly blocked: string | undefined;

  openSession<C extends { protocol: Protocol }>(this: C, options?: SessionOptions): Promise<Session<C['protocol']>>;
  /** Whether the connection and every consumer and publisher on it are working, and if not, which and why. */
  health(): Health;
  /** Resolves when the connection is open, after waiting out any break. */
  ready(options?: CallOptions): Promise<void>;
  /** Replaces the password or token on the live connection, and for later dials. */
  updateSecret(secret: string, options?: CallOptions): Promise<void>;
  /** For testing brokers: sends a frame, or any bytes, behind the back of the sessions. Answers show in `trace`. */
  sendFrame<C extends { protocol: Protocol }>(
    this: C,
    frame: Uint8Array | { '0-9-1': Frame091; '1.0': Frame10 }[C['protocol']],
  ): void;
}

/** A connection that outlives its sockets. If the protocol was negotiated, checking `protocol` narrows the type. */
export type Connection<P extends Protocol = Protocol> = ConnectionMembers &
  (P extends Protocol ? { readonly protocol: P } : never);
