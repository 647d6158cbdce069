import {
  type AnyMessage,
  type Delivery,
  type Dialect,
  type Failure,
  type FailurePolicy,
  type Table,
  withWireTypes,
} from '../client/index.js';
import { AmqpError, messageOf } from '../support/errors.js';
import { checkChoice, checkKeys, checkRange } from '../support/options.js';
import { MAX_TIMER, sleep } from '../support/waiting.js';

export interface RetryOptions {
  /** The queue for messages that cannot be decoded or have run out of attempts. It must exist. */
  parkOn?: string | undefined;
  /** `'reject'` rejects those messages instead, for a queue that dead-letters. Any other queue drops them. */
  finally?: 'park' | 'reject' | undefined;
  /** How often the handler may run on a message, the first time included. 5 unless told. */
  attempts?: number | undefined;
  /** The milliseconds after a failed attempt: fixed, doubling between bounds, or by a function of its number. */
  backoff?: number | { minDelay?: number; maxDelay?: number } | ((attempt: number) => number) | undefined;
  /** False ends the attempts at once. Left out, every error of a handler is worth retrying. */
  retryIf?: ((error: unknown, delivery: Delivery) => boolean) | undefined;
}

/** RabbitMQ turns a longer header into bytes for a 1.0 consumer. */
const ERROR_BYTES = 255;

/** Tries a failed message again in place, and in the end moves it to a parking queue or rejects it. */
export function retryPolicy(options: RetryOptions): FailurePolicy {
  checkKeys('retry options', options, ['parkOn', 'finally', 'attempts', 'backoff', 'retryIf'], 'link');
  const { parkOn, retryIf = () => true } = options;
  const rejects = checkChoice('finally', options.finally ?? 'park', ['park', 'reject'], 'link') === 'reject';
  if (rejects && parkOn !== undefined) throw invalid("give parkOn or finally: 'reject', not both");
  if (!rejects && (typeof parkOn !== 'string' || parkOn === '')) {
    throw invalid(
      "parkOn must name a queue for what cannot be handled; for a queue that dead-letters, give finally: 'reject'",
    );
  }
  if (typeof retryIf !== 'function') throw invalid('retryIf must be a function');
  const attempts = checkRange('attempts', options.attempts ?? 5, 1, Number.MAX_SAFE_INTEGER, 'link');
  const delayAfter = backoffOf(options.backoff ?? {});
  // By delivery, not by content: two equal messages each get all their attempts.
  const counts = new WeakMap<Delivery, number>();

  return {
    async handle(failure) {
      const { delivery, error, stage, queue, signal } = failure;
      if (!rejects && queue === parkOn) throw invalid('parkOn is the queue being consumed');
      const attempt = (counts.get(delivery) ?? delivery.deliveryCount) + 1;
      counts.set(delivery, attempt);
      if (stage === 'handler' && attempt < attempts && retryIf(error, delivery)) {
        const millis = Math.min(delayAfter(attempt), MAX_TIMER);
        // Even with no delay, the event loop gets a turn between attempts.
        await (millis > 0 ? sleep(millis, signal) : new Promise(setImmediate));
        return 'again';
      }
      if (parkOn === undefined) return void delivery.reject();
      await failure.forward(parkOn, parkedCopy(failure, attempt));
      delivery.accept();
      return undefined;
    },
  };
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

/** What would have the copy expire, be refused, be dropped as a duplicate or go elsewhere too is kept under another name. */
function parkedCopy({ delivery, error, stage, queue, dialect }: Failure, attempts: number): AnyMessage {
  const { ttl, expiresAt, userId, headers = {}, annotations, ...fields } = readableParts(delivery);
  return {
    ...fields,
    ...(annotations && { annotations: renamed(annotations, 'x-parked-', dialect) }),
    durable: true,
    headers: {
      ...renamed(headers, 'parked-', dialect),
      'parked-error': cutShort(error instanceof Error ? `${error.name}: ${messageOf(error)}` : messageOf(error)),
      'parked-stage': stage,
      'parked-attempts': attempts,
      'parked-queue': queue,
      'parked-exchange': delivery.exchange || undefined,
      'parked-routing-key': delivery.routingKey,
      'parked-ttl': ttl,
      'parked-expires-at': expiresAt,
      'parked-user-id': userId,
    },
  };
}

function renamed(table: Table, prefix: string, { activeHeaders }: Dialect): Table {
  const entries = Object.entries(withWireTypes(table));
  return Object.fromEntries(
    entries.map(([name, value]) => [activeHeaders.includes(name) ? prefix + name : name, value]),
  );
}

/** A malformed field may be why it is here. */
function readableParts({ message }: Delivery): AnyMessage {
  return message.toObject((field, error) => {
    if (field === 'body') throw error;
  });
}

function cutShort(words: string): string {
  const { read } = new TextEncoder().encodeInto(words, new Uint8Array(ERROR_BYTES));
  return words.slice(0, read).toWellFormed();
}
