import type { Protocol } from '../codec/message.js';
import type { Table } from '../codec/values.js';
import { checkSource, type Filter, type Source, type StreamOffset } from '../session/endpoints.js';
import type { Backoff } from '../support/backoff.js';
import { type AmqpError, invalidArgument } from '../support/errors.js';
import { checkChoice, checkKeys, checkRange, checkTypes } from '../support/options.js';
import { MAX_TIMER } from '../support/waiting.js';
import type { FailurePolicy } from './failure/default-policy.js';
import type { ReceivedMessage } from './received-message.js';
import type { Session } from './session.js';

/** Sets up a queue and resolves to its name. It runs before the consumer starts, and again after each break. */
export interface QueueDeclaration {
  /** `previous` is the name that it last gave this consumer. */
  declare(session: Session, previous?: string): Promise<string>;
}

export type Decoder<T> = (body: Buffer, message: ReceivedMessage) => T;

interface CommonOptions<T> {
  /** How many deliveries may be unsettled at once. `concurrency` + 15 unless told. */
  prefetch?: number | undefined;
  /**
   * `auto` accepts when the handler has finished, and is the default of `consume`. `manual` leaves it to the caller,
   * and is the default of `messages`. With `none` the broker forgets a message as it sends it.
   */
  settle?: 'auto' | 'manual' | 'none' | undefined;
  /** Fills `delivery.value`. A message on which it throws goes to the retry policy, not to the handler. */
  decode?: Decoder<T> | undefined;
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

interface Options091 {
  /** No other consumer may use the queue meanwhile. */
  exclusive?: boolean | undefined;
}

interface Options10 {
  filter?: Filter | undefined;
  /** With `manual`, nothing arrives until `grant` is called. */
  credit?: 'auto' | 'manual' | undefined;
  /** The name of a durable subscription. Give the connection a fixed `containerId` too. */
  subscription?: string | undefined;
  /** Receiver settle mode `second`: the broker settles after hearing our outcome. */
  settleSecond?: boolean | undefined;
  /** Distribution mode `copy`: messages stay in the queue. */
  browse?: boolean | undefined;
}

export type MessagesOptions<T = unknown, P extends Protocol = Protocol> = CommonOptions<T> &
  { '0-9-1': Options091; '1.0': Options10 }[P];

export type ConsumeOptions<T = unknown, P extends Protocol = Protocol> = MessagesOptions<T, P> & {
  /** How many handlers may run at once. 1 unless told. */
  concurrency?: number | undefined;
};

/** The options of either protocol. */
export type AnyConsumeOptions = ConsumeOptions & Options091 & Options10;

const common = [
  'prefetch',
  'settle',
  'decode',
  'retry',
  'retryDelay',
  'stuckAfter',
  'closeOrder',
  'onError',
  'offset',
  'priority',
  'arguments',
  'name',
  'signal',
];
const exclusiveOptions: Record<Protocol, (keyof AnyConsumeOptions)[]> = {
  '0-9-1': ['exclusive'],
  '1.0': ['filter', 'credit', 'subscription', 'settleSecond', 'browse'],
};

/** The options that have defaults, with those filled in. */
export interface ConsumerSettings {
  concurrency: number;
  prefetch: number;
  retryDelay: Backoff;
  stuckAfter: number;
  closeOrder: number;
}

/**
 * How many messages wait for a handler. Each time that one goes back unhandled counts as a delivery, so it must reach
 * the front in fewer returns than a quorum queue's stock limit of 20.
 */
const LOOKAHEAD = 15;

export function isDeclaration(source: Source | QueueDeclaration): source is QueueDeclaration {
  return typeof (source as QueueDeclaration | undefined)?.declare === 'function';
}

export function consumerSettings(
  source: Source | QueueDeclaration,
  options: AnyConsumeOptions,
  protocol: Protocol,
): ConsumerSettings {
  if (!isDeclaration(source)) checkSource(source);
  checkOptions(options, protocol);
  const { concurrency = 1, retryDelay = {}, stuckAfter = 15 * 60_000 } = options;
  const { prefetch = Math.min(concurrency + LOOKAHEAD, 65_535) } = options;
  const { closeOrder = 'dynamic' in source || 'directReplyTo' in source ? 2 : 0 } = options;
  checkKeys('retryDelay', retryDelay, ['min', 'max'], 'link');
  const { min = Math.min(200, retryDelay.max ?? 200), max = Math.max(min, 30_000) } = retryDelay;
  return {
    concurrency: checkRange('concurrency', concurrency, 1, 65_535, 'link'),
    prefetch: checkRange('prefetch', prefetch, 1, 65_535, 'link'),
    retryDelay: {
      minDelay: checkRange('retryDelay.min', min, 1, MAX_TIMER, 'link'),
      maxDelay: checkRange('retryDelay.max', max, min, MAX_TIMER, 'link'),
    },
    stuckAfter: checkRange('stuckAfter', stuckAfter, 1, Number.MAX_SAFE_INTEGER, 'link'),
    closeOrder: checkRange('closeOrder', closeOrder, -1000, 1000, 'link'),
  };
}

function checkOptions(options: AnyConsumeOptions, protocol: Protocol): void {
  const known = [...common, 'concurrency', ...Object.values(exclusiveOptions).flat()];
  checkKeys('consumer options', options, known, 'link');
  for (const [owner, names] of Object.entries(exclusiveOptions)) {
    const used = names.find((name) => owner !== protocol && options[name]);
    if (used !== undefined) throw invalidArgument(`the ${used} option needs AMQP ${owner}`, 'link');
  }
  checkTypes(options, 'boolean', ['exclusive', 'settleSecond', 'browse'], 'link');
  checkTypes(options, 'function', ['decode', 'onError'], 'link');
  checkChoice('settle', options.settle ?? 'auto', ['auto', 'manual', 'none'], 'link');
  checkChoice('credit', options.credit ?? 'auto', ['auto', 'manual'], 'link');
  if (options.retry !== undefined && typeof options.retry.handle !== 'function') {
    throw invalidArgument('retry must be a policy, such as retryPolicy({ ... }) returns', 'link');
  }
}
