import type { Duplex } from 'node:stream';
import type { ConnectionOptions as TlsOptions } from 'node:tls';
import type { Protocol } from '../codec/message.js';
import type { Table } from '../codec/values.js';
import type { Dialect } from '../dialects/dialect.js';
import type { AmqpError } from '../support/errors.js';
import type { Credentials, Mechanism } from './sasl.js';
import type { TraceEvent } from './trace.js';

/** In milliseconds. */
export interface Recovery {
  /** The pause before each attempt doubles from this... */
  minDelay: number;
  /** ...to this. */
  maxDelay: number;
  /** How long a send may wait out a break. */
  sendTimeout: number;
  /** How long a refusal, such as a missing queue, user or permission, is tried again. */
  refusalTimeout: number;
}

export type ConnectionState = 'open' | 'recovering' | 'closing' | 'closed';

/** An option wins over the same thing in the URL. Times are in milliseconds, but for `heartbeat`. */
export interface ConnectOptions<P extends Protocol = Protocol> {
  /** Left out, it is negotiated, 0-9-1 first. */
  protocol?: P | undefined;
  /** A callback is asked before each dial, and again before what it gave expires. */
  credentials?: Credentials | (() => Credentials | Promise<Credentials>) | undefined;
  /** The SASL mechanisms to try, in order. On 1.0, an empty list skips SASL. */
  mechanisms?:
    | readonly ('SCRAM-SHA-512' | 'SCRAM-SHA-256' | 'PLAIN' | 'ANONYMOUS' | 'EXTERNAL' | Mechanism)[]
    | undefined;
  vhost?: string | undefined;
  /** 1.0: the host name that is told to the broker, in place of the vhost or the URL's host. */
  hostname?: string | undefined;
  /** Shown in the broker's list of connections. */
  name?: string | undefined;
  /** 1.0: identifies this client, and so its durable subscriptions. Random unless told. */
  containerId?: string | undefined;
  /** Told to the broker on opening. */
  properties?: Table | undefined;
  /** For `amqps://` and `wss://`. */
  tls?: TlsOptions | undefined;
  /** For `ws://` and `wss://`: the WebSocket subprotocol. `amqp` unless told. */
  subprotocol?: string | undefined;
  /** Makes the stream to talk over, in place of dialling. `amqps://` puts TLS on top. Called for each dial. */
  stream?: ((to: { host: string; port: number }, signal: AbortSignal) => Duplex | Promise<Duplex>) | undefined;
  /** Seconds. A peer that is silent for twice this is dead. 30 unless told; 0 turns it off. */
  heartbeat?: number | undefined;
  /** How long to keep trying for a first connection, or `Infinity`. Left out, each URL is tried once. */
  waitFor?: number | undefined;
  /** For dialling and the handshake, for each URL. 10 s unless told. */
  connectTimeout?: number | undefined;
  /** For each call that waits on the broker, other than a send. 30 s unless told. */
  timeout?: number | undefined;
  /** 128 KiB unless told, or the broker's limit if that is lower. */
  frameSize?: number | undefined;
  channelMax?: number | undefined;
  /** The largest message to receive. 128 MiB unless told. */
  maxMessageSize?: number | undefined;
  recovery?: boolean | Partial<Recovery> | undefined;
  /** Corrects what the client takes the broker to do, or describes one that it does not know. */
  dialect?: Partial<Dialect> | undefined;
  /** Hears of breaks, failed handlers and whatever else has no caller to reject. Left out, they are process warnings. */
  onError?: ((error: AmqpError) => void) | undefined;
  onStateChange?: ((state: ConnectionState, error: AmqpError | undefined) => void) | undefined;
  /** 0-9-1: the broker has raised a resource alarm, or, with no reason, lifted it. */
  onBlocked?: ((reason: string | undefined) => void) | undefined;
  /** Hears of every frame, in and out, with secrets blanked. */
  trace?: ((event: TraceEvent) => void) | undefined;
  /** Abandons the first connecting. */
  signal?: AbortSignal | undefined;
}
