import type { Protocol } from '../codec/message.js';
import type { Table } from '../codec/values.js';
import { type AmqpError, invalidArgument } from '../errors.js';
import type { Filter, StreamOffset } from './endpoints.js';
import type { FailurePolicy } from './failure.js';
import type { ReceivedMessage } from './received-message.js';
import type { Session } from './session.js';
import { checkChoice, checkKeys, checkRange, checkTypes } from './support/options.js';

/** Sets up a queue and resolves to its name. It runs before the consumer starts, and again after each break. */
export interface QueueDeclaration {
  /** `previous` is the name that it last gave this consumer. */
  declare(session: Session, previous?: string): Promise<string>;
}

export type Decoder<T> = (body: Buffer, message: ReceivedMessage) => T;

interface CommonOptions<T> {
  /** How many deliveries may be unsettled at once. 100 unless told. */
  prefetch?: number | undefined;
  /**
   * `auto` accepts when the handler has finished, and is the default of `consume`. `manual` leaves it to the caller,
   * and is the default of `messages`. With `none` the broker forgets a message as it sends it.
   */
  settle?: 'auto' | 'manual' | 'none' | undefined;
  /** Fills `delivery.value`. A message on which it throws goes to the retry policy, not to the handler. */
  decode?: Decoder<T> | undefined;
  retry?: FailurePolicy | undefined;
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

export function checkConsumeOptions(options: AnyConsumeOptions, protocol: Protocol): void {
  const known = [...common, 'concurrency', ...Object.values(exclusiveOptions).flat()];
  checkKeys('consumer options', options, known, 'link');
  for (const [owner, names] of Object.entries(exclusiveOptions)) {
    const used = names.find((name) => owner !== protocol && options[name]);
    if (used !== undefined) throw invalidArgument(`the ${used} option needs AMQP ${owner}`, 'link');
  }
  checkTypes(options, 'boolean', ['exclusive', 'settleSecond', 'browse'], 'link');
  checkTypes(options, 'function', ['decode', 'onError'], 'link');
  checkRange('prefetch', options.prefetch ?? 1, 1, 65_535, 'link');
  checkRange('concurrency', options.concurrency ?? 1, 1, 65_535, 'link');
  checkChoice('settle', options.settle ?? 'auto', ['auto', 'manual', 'none'], 'link');
  checkChoice('credit', options.credit ?? 'auto', ['auto', 'manual'], 'link');
  if (options.retry !== undefined && typeof options.retry.handle !== 'function') {
    throw invalidArgument('retry must be a policy, such as retryPolicy({ ... }) returns', 'link');
  }
}
