import type { Delivery, Failure, FailurePolicy } from '../client/index.js';
import { delay } from '../support/backoff.js';
import { AmqpError } from '../support/errors.js';
import { checkChoice, checkKeys, checkRange, checkTypes } from '../support/options.js';
import { MAX_TIMER, sleep } from '../support/waiting.js';
import { historyOf, parkedCopy } from './copies.js';
import { Schedule } from './schedule.js';

export interface RetryOptions {
  /** The queue for messages that cannot be decoded or have run out of attempts. It must exist. */
  parkOn?: string | undefined;
  /** `'reject'` rejects those messages instead, for a queue that dead-letters. Any other queue drops them. */
  finally?: 'park' | 'reject' | undefined;
  /** How often the handler may run on a message, the first time included. 5 unless told. */
  attempts?: number | undefined;
  /** The milliseconds after a failed attempt: fixed, doubling between bounds, or by a function of its number. */
  backoff?: number | { minDelay?: number; maxDelay?: number } | ((attempt: number) => number) | undefined;
  /**
   * In place of `attempts` and `backoff`: the delay after each failed attempt, such as `['10s', '1m', '1h']`. The broker
   * holds a copy of the message meanwhile, so it takes no prefetch, and its count survives restarts.
   */
  schedule?: readonly (string | number)[] | undefined;
  /**
   * False is for a login that may not manage the broker. On RabbitMQ the schedule's wait queues must then exist, and on
   * Artemis the queue must be alone at an address of its own name.
   */
  declare?: boolean | undefined;
  /** False ends the attempts at once. Left out, every error of a handler is worth retrying. */
  retryIf?: ((error: unknown, delivery: Delivery) => boolean) | undefined;
}

/** Between tries at sending a copy that the broker will not take. */
const RESENDING = { minDelay: 200, maxDelay: 30_000 };

/** Tries a failed message again, in place or by a schedule, and in the end moves it to a parking queue or rejects it. */
export function retryPolicy(options: RetryOptions): FailurePolicy {
  const known = ['parkOn', 'finally', 'attempts', 'backoff', 'schedule', 'declare', 'retryIf'];
  checkKeys('retry options', options, known, 'link');
  const { parkOn, retryIf = () => true } = options;
  const rejects = checkChoice('finally', options.finally ?? 'park', ['park', 'reject'], 'link') === 'reject';
  if (rejects && parkOn !== undefined) throw invalid("give parkOn or finally: 'reject', not both");
  if (!rejects && (typeof parkOn !== 'string' || parkOn === '')) {
    throw invalid(
      "parkOn must name a queue for what cannot be handled; for a queue that dead-letters, give finally: 'reject'",
    );
  }
  if (typeof retryIf !== 'function') throw invalid('retryIf must be a function');
  const schedule = scheduleIn(options);
  const attempts = schedule === undefined ? (options.attempts ?? 5) : schedule.delays.length + 1;
  checkRange('attempts', attempts, 1, Number.MAX_SAFE_INTEGER, 'link');
  const delayAfter = backoffOf(options.backoff ?? {});
  // By delivery, not by content: two equal messages each get all their attempts.
  const counts = new WeakMap<Delivery, number>();
  // A schedule does not go by the broker's count, which every restart of the consumer would raise.
  const attemptsBefore = (failure: Failure): number =>
    schedule === undefined
      ? (counts.get(failure.delivery) ?? failure.delivery.deliveryCount)
      : (historyOf(failure)?.attempts ?? 0);

  return {
    prepare: (context) => schedule?.prepare(context),
    async handle(failure) {
      const { delivery, error, stage, queue, signal } = failure;
      if (!rejects && queue === parkOn) throw invalid('parkOn is the queue being consumed');
      const attempt = attemptsBefore(failure) + 1;
      counts.set(delivery, attempt);
      if (stage === 'handler' && attempt < attempts && retryIf(error, delivery)) {
        if (schedule !== undefined) return move(failure, schedule.sender(failure, attempt));
        const millis = Math.min(delayAfter(attempt), MAX_TIMER);
        // Even with no delay, the event loop gets a turn between attempts.
        await (millis > 0 ? sleep(millis, signal) : new Promise(setImmediate));
        return 'again';
      }
      if (parkOn === undefined) return void delivery.reject();
      const copy = parkedCopy(failure, attempt);
      return move(failure, () => failure.forward(parkOn, copy));
    },
  };
}

/**
 * Accepts the delivery once its copy is confirmed. Until then the delivery is kept, and not given back, as each return
 * would bring it nearer to the queue's delivery limit.
 */
async function move({ delivery, signal, report }: Failure, sendCopy: () => Promise<void>): Promise<undefined> {
  for (let step = 1; ; step++) {
    try {
      await sendCopy();
      return void delivery.accept();
    } catch (error) {
      // No wait would make such a copy fit to send.
      const isHopeless = ['INVALID_ARGUMENT', 'LIMIT_EXCEEDED'].includes((error as AmqpError).code);
      if (isHopeless || signal.aborted) throw error;
      report(error);
    }
    await sleep(delay(RESENDING, step), signal);
    if (signal.aborted || !delivery.pending) return undefined;
  }
}

function scheduleIn(options: RetryOptions): Schedule | undefined {
  const { schedule, declare, attempts, backoff } = options;
  checkTypes(options, 'boolean', ['declare'], 'link');
  if (schedule === undefined) {
    if (declare !== undefined) throw invalid('declare needs a schedule');
    return undefined;
  }
  if ((attempts ?? backoff) !== undefined) throw invalid('give a schedule, or attempts and backoff, not both');
  return new Schedule(schedule, declare ?? true);
}

function invalid(message: string): AmqpError {
  return new AmqpError('INVALID_ARGUMENT', 'link', message);
}

function backoffOf(backoff: NonNullable<RetryOptions['backoff']>): (attempt: number) => number {
  if (typeof backoff === 'function') return backoff;
  if (typeof backoff === 'number') {
    checkRange('backoff', backoff, 0, MAX_TIMER, 'link');
    return () => backoff;
  }
  checkKeys('backoff', backoff, ['minDelay', 'maxDelay'], 'link');
  const { minDelay = Math.min(200, backoff.maxDelay ?? 200), maxDelay = Math.max(minDelay, 30_000) } = backoff;
  checkRange('minDelay', minDelay, 1, MAX_TIMER, 'link');
  checkRange('maxDelay', maxDelay, minDelay, MAX_TIMER, 'link');
  // Spread out, so that messages that failed together do not come back together.
  return (attempt) => Math.min(maxDelay, minDelay * 2 ** (attempt - 1) * (1 + Math.random() / 2));
}
