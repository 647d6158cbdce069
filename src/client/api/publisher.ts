import type { Message, Protocol } from '../../codec/message.js';
import type { Table } from '../../codec/values.js';
import type { Target } from '../../session/endpoints.js';
import type { RemoteAttach } from '../../session/links.js';
import type { AmqpError } from '../../support/errors.js';
import type { CallOptions, Closable } from './common.js';

export interface PublisherOptions extends CallOptions {
  /** How many messages may await the broker's answer. 1,000 unless told. */
  maxInFlight?: number | undefined;
  /** How much memory the sends that wait their turn may take. 256 MiB unless told. */
  maxBufferedBytes?: number | undefined;
  /** With false, a send succeeds once it is written, and the broker says nothing of its fate. */
  confirm?: boolean | undefined;
  /** With false, a message that reaches no queue is dropped and its send succeeds. It is still confirmed. */
  mandatory?: boolean | undefined;
  /** Sends again what was in flight at a break, which may duplicate it, rather than report it in doubt. */
  atLeastOnce?: boolean | undefined;
  /** 1.0: the link's name and properties. */
  name?: string | undefined;
  properties?: Table | undefined;
  /** 1.0: the format that each transfer announces, 0 unless told. The message is encoded as usual. */
  messageFormat?: number | undefined;
}

export interface EncodeOptions<E> extends PublisherOptions {
  /** Makes each message's body, and its content type, of its `value`. */
  encode: E;
  /** Compresses each body, and sets `contentEncoding`. */
  gzip?: boolean | undefined;
}

/** What a publisher with `encode` takes. */
export type ValueMessage<T, P extends Protocol = Protocol> = P extends Protocol
  ? Omit<Message<P>, 'body' | 'value' | 'sequence' | 'data'> & { value: T }
  : never;

export interface SendOptions extends CallOptions {
  /** As the publisher's option, for this message. */
  mandatory?: boolean | undefined;
}

export type OnOutcome<T> = (error: AmqpError | undefined, context: T) => void;

/** Sends messages to one target, in order. A message and its body may be reused as soon as the call returns. */
export interface Publisher<P extends Protocol = Protocol, M = Message<P>> extends Closable {
  readonly target: Target;
  /** The link's address, which for a dynamic target the broker chose. */
  readonly address: string | undefined;
  /** 1.0: the broker's side of the link, as it described that. None during a break. */
  readonly remoteAttach: RemoteAttach | undefined;
  /** Messages written and not yet answered. */
  readonly inFlight: number;
  /** Messages that wait to be written. */
  readonly waiting: number;
  /** Why the caller should slow down, if it should. */
  readonly heldBy: 'window' | 'credit' | 'socket' | 'alarm' | 'outage' | undefined;
  readonly writable: boolean;

  /** Resolves once the broker has taken the message. Rejects as UNROUTABLE, REFUSED, NOT_SENT or IN_DOUBT. */
  send(message: M, options?: SendOptions): Promise<void>;
  /**
   * `send` without the promise: `onOutcome` is called once, never before this returns. Throws if the message cannot
   * be encoded. Returns false when the caller should wait for `ready` before writing more.
   */
  write<T = undefined>(message: M, onOutcome: OnOutcome<T>, context?: T): boolean;
  /** Resolves when there is room for a message. */
  ready(options?: CallOptions): Promise<void>;
  /** Resolves when every message so far has its outcome, whatever that is. */
  flush(options?: CallOptions): Promise<void>;
}
