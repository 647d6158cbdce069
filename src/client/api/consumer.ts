import type { Protocol } from '../../codec/message.js';
import type { Table } from '../../codec/values.js';
import type { Filter, LinkState, Source, StreamOffset } from '../../session/endpoints.js';
import type { RemoteAttach } from '../../session/links.js';
import type { AmqpError } from '../../support/errors.js';
import type { CallOptions, Closable, CloseOptions } from './common.js';
import type { Delivery, FailurePolicy } from './delivery.js';
import type { Decoding } from './formats.js';
import type { QueueDeclaration } from './session.js';

export type Handler<T = unknown> = (delivery: Delivery<T>) => unknown;

interface CommonOptions<T> {
  /** How many deliveries may be unsettled at once. `concurrency` + 15 unless told. */
  prefetch?: number | undefined;
  /**
   * `auto` accepts when the handler has finished, and is the default of `consume`. `manual` leaves it to the caller,
   * and is the default of `messages`. With `none` the broker forgets a message as it sends it.
   */
  settle?: 'auto' | 'manual' | 'none' | undefined;
  /** Fills `delivery.value`. A message on which it throws goes to the retry policy, not to the handler. */
  decode?: Decoding<T> | undefined;
  /** Decides what becomes of a message that fails. Left out, it goes back to its queue after `retryDelay`. */
  retry?: FailurePolicy | undefined;
  /** That delay in milliseconds, which doubles with each failure of a message. From 200 to 30,000 unless told. */
  retryDelay?: { min?: number | undefined; max?: number | undefined } | undefined;
  /** Milliseconds after which `connection.health()` calls a running handler stuck. 15 minutes unless told. */
  stuckAfter?: number | undefined;
  /**
   * When its session or connection closes, a consumer goes on until those with a lower number have finished.
   * 0 unless told; 2 for a reply address, as running handlers may be waiting for replies.
   */
  closeOrder?: number | undefined;
  /** Hears of failed messages, and of the consumer's own end. Left out, the connection's `onError` does. */
  onError?: ((error: AmqpError) => void) | undefined;
  offset?: StreamOffset | undefined;
  /** The broker prefers consumers with higher priority. */
  priority?: number | undefined;
  /** 0-9-1: consumer arguments. 1.0: link properties. */
  arguments?: Table | undefined;
  /** The consumer tag, or the link's name. */
  name?: string | undefined;
  /** Abandons the opening, or later closes the consumer. */
  signal?: AbortSignal | undefined;
}

export interface Options091 {
  /** No other consumer may use the queue meanwhile. */
  exclusive?: boolean | undefined;
}

export interface Options10 {
  filter?: Filter | undefined;
  /** With `manual`, nothing arrives until `grant` is called. */
  credit?: 'auto' | 'manual' | undefined;
  /** The name of a durable subscription. Give the connection a fixed `containerId` too. */
  subscription?: string | undefined;
  /** Receiver settle mode `second`: the broker settles after hearing our outcome. */
  settleSecond?: boolean | undefined;
  /** Distribution mode `copy`: messages stay in the queue. */
  browse?: boolean | undefined;
  /** The address of our end of the link. A management or token node sends its replies there. */
  targetAddress?: string | undefined;
}

export type MessagesOptions<T = unknown, P extends Protocol = Protocol> = CommonOptions<T> &
  { '0-9-1': Options091; '1.0': Options10 }[P];

export type ConsumeOptions<T = unknown, P extends Protocol = Protocol> = MessagesOptions<T, P> & {
  /** How many handlers may run at once. 1 unless told. */
  concurrency?: number | undefined;
  /**
   * Gives a delivery's key: text, a number or bytes, or nothing for none. Those with the same key run one at a time and
   * in order. One that fails is tried again in place, and the rest wait for it.
   */
  orderBy?: ((delivery: Delivery<T>) => unknown) | undefined;
};

export interface ConsumerCloseOptions extends CloseOptions {
  /** Also ends the durable subscription, and discards what it holds. */
  unsubscribe?: boolean | undefined;
}

type On10 = { readonly protocol: '1.0' };

/** Receives from one source, across breaks. On closing, what is unsettled goes back to the queue. */
export interface Consumer<P extends Protocol = Protocol> extends Closable<ConsumerCloseOptions> {
  readonly protocol: P;
  readonly source: Source | QueueDeclaration;
  /** What to put in `replyTo` to reach this consumer. For a temporary queue it changes after a break. */
  readonly address: string | undefined;
  /** The queue that is consumed, if the source is one. */
  readonly queue: string | undefined;
  /** 1.0: the broker's side of the link, as it described that. None during a break. */
  readonly remoteAttach: RemoteAttach | undefined;
  /** False during a break, and after closing. */
  readonly attached: boolean;
  readonly paused: boolean;
  /** Resolves when it starts to close, alone or with its session, and so waits for its running handlers. */
  readonly closing: Promise<void>;

  /** Resolves when the consumer is attached, after waiting out any break. */
  ready(options?: CallOptions): Promise<void>;
  /** Hands out nothing more until `resume`. What has already been prefetched stays here. */
  pause(): void;
  resume(): void;

  /** With `credit: 'manual'`: lets the broker send `count` more messages. Credit does not outlive a break. */
  grant(this: On10, count: number): void;
  /** Has the broker send what it has, within the credit, and give the rest of the credit up. */
  drain(this: On10, options?: CallOptions): Promise<void>;
  /** Asks the broker how it sees the link. */
  echo(this: On10, options?: CallOptions): Promise<LinkState>;
}

/** Deliveries for `for await`. The loop ends when the consumer is closed, and throws if it is lost for good. */
export interface MessageStream<T = unknown, P extends Protocol = Protocol> extends Consumer<P> {
  [Symbol.asyncIterator](): this;
  next(): Promise<IteratorResult<Delivery<T>, undefined>>;
  /** Closes the consumer, as leaving the loop does. */
  return(): Promise<IteratorResult<Delivery<T>, undefined>>;
}
