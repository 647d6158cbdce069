import type { Outcome } from '../../codec/amqp10/definitions.js';
import type { AnyMessage } from '../../codec/message.js';
import type { Dialect } from '../../dialects/dialect.js';
import type { Modification, Rejection, Target } from '../../session/endpoints.js';
import type { ReceivedMessage } from './message.js';
import type { Session } from './session.js';

/**
 * A message that waits to be settled. Each way of settling returns false, and sends nothing, if the delivery is
 * already settled, came before a break or was taken back. In the last two cases the broker delivers it again.
 */
export interface Delivery<T = unknown> {
  readonly message: ReceivedMessage;
  /** What the consumer's `decode` made of the message. */
  value: T;
  /** The broker may have delivered this message before. */
  readonly redelivered: boolean;
  /** Earlier attempts, on the queues that count them; else 0. */
  readonly deliveryCount: number;
  readonly exchange: string | undefined;
  readonly routingKey: string | undefined;
  /** The message's place in a stream. */
  readonly offset: number | undefined;
  /** The delivery tag: a number on 0-9-1, and bytes on 1.0. */
  readonly tag: number | Buffer;
  /** 1.0: the format of the payload, which is 0 for an ordinary message. */
  readonly messageFormat: number | undefined;
  /**
   * 1.0, with `settleSecond`: resolves to the broker's answer to the settlement, or to nothing if it settled without
   * one. Rejects if the link ends first.
   */
  readonly answer: Promise<Outcome | undefined> | undefined;
  /** Whether it can still be settled. */
  readonly pending: boolean;

  /** Done: the broker forgets the message. */
  accept(): boolean;
  /** Back to the queue, at once. A stream takes nothing back, so there this returns false; use `fail`. */
  requeue(): boolean;
  /** The broker dead-letters the message, or drops it if the queue has nowhere for that. Only 1.0 carries the reason. */
  reject(reason?: string | Error | Rejection): boolean;
  /** Back to the queue, marked. On a stream this returns false. */
  modify(modification: Modification): boolean;
  /**
   * Does what a handler's throwing does: reports the error and leaves the message to the retry policy. Called while
   * the delivery's handler runs, it takes effect when that has finished.
   */
  fail(error: unknown): void;
}

/** The consumer that a policy serves. One policy may serve many. */
export interface PolicyContext {
  /** The consumer's session, for declarations. */
  readonly session: Session;
  readonly dialect: Dialect;
  /** The queue that is consumed, if the source is one. */
  readonly queue: string | undefined;
  /** The queue was declared on this connection as exclusive or auto-delete. */
  readonly isTemporary: boolean;
  /** A stream does not deliver a message again when it is put back. Before any delivery, this may not be known. */
  readonly isStream: boolean;
  /** The consumer has `orderBy`, so a message that leaves it to come back later is overtaken. */
  readonly isOrdered: boolean;
}

export interface Failure extends PolicyContext {
  readonly delivery: Delivery;
  /** What was thrown. */
  readonly error: unknown;
  readonly stage: 'decode' | 'handler';
  /** How often this consumer has seen this message fail, this time included. */
  readonly failures: number;
  /** Fires when the consumer closes or loses its link. What is then unsettled goes back to the broker. */
  readonly signal: AbortSignal;
  /** Sends to a queue or a target, confirmed, on a session apart from the consumer's, which a refusal cannot harm. */
  forward(to: string | Target, message: AnyMessage): Promise<void>;
  /** Tells `onError` of trouble that the policy is waiting out. */
  report(error: unknown): void;
}

export interface FailurePolicy {
  /** Runs before the consumer starts, and again after each break. If it throws, so does the opening. */
  prepare?(context: PolicyContext): Promise<void> | void;
  /** Settles the delivery, or gives `'again'` to have it handled again. If it throws, the default applies. */
  // biome-ignore lint/suspicious/noConfusingVoidType: a policy need not return
  handle(failure: Failure): Promise<'again' | undefined | void> | 'again' | undefined | void;
}
