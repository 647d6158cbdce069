import type { Protocol } from '../codec/message.js';
import { checkSource, type Source } from '../session/endpoints.js';
import type { Backoff } from '../support/backoff.js';
import { invalidArgument } from '../support/errors.js';
import { checkChoice, checkKeys, checkRange, checkTypes } from '../support/options.js';
import { MAX_TIMER } from '../support/waiting.js';
import type { ConsumeOptions, Options10, Options091 } from './api/consumer.js';
import type { QueueDeclaration } from './api/session.js';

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
  '1.0': ['filter', 'credit', 'subscription', 'settleSecond', 'browse', 'targetAddress'],
};

/** The options that have defaults, with those filled in. */
export interface ConsumerSettings {
  /** The broker is asked to forget each message as it sends it. */
  presettled: boolean;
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
    presettled: options.settle === 'none' || 'directReplyTo' in source,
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
  const known = [...common, 'concurrency', 'orderBy', ...Object.values(exclusiveOptions).flat()];
  checkKeys('consumer options', options, known, 'link');
  for (const [owner, names] of Object.entries(exclusiveOptions)) {
    const used = names.find((name) => owner !== protocol && options[name]);
    if (used !== undefined) throw invalidArgument(`the ${used} option needs AMQP ${owner}`, 'link');
  }
  checkTypes(options, 'boolean', ['exclusive', 'settleSecond', 'browse'], 'link');
  checkTypes(options, 'function', ['onError', 'orderBy'], 'link');
  checkTypes(options, 'string', ['targetAddress'], 'link');
  checkChoice('settle', options.settle ?? 'auto', ['auto', 'manual', 'none'], 'link');
  checkChoice('credit', options.credit ?? 'auto', ['auto', 'manual'], 'link');
  if (options.retry !== undefined && typeof options.retry.handle !== 'function') {
    throw invalidArgument('retry must be a policy, such as retryPolicy({ ... }) returns', 'link');
  }
}
