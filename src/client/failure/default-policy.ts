import { type Backoff, delay } from '../../support/backoff.js';
import { sleep } from '../../support/waiting.js';
import type { FailurePolicy } from '../api/delivery.js';
import type { FailureCounts } from './counts.js';

/** A delivery limit up to this is taken as chosen, and is reached as fast as the delays allow. */
const CHOSEN_LIMIT = 10;
/** Ten of these take a quorum queue's stock limit of 20 past two hours. Each is half of RabbitMQ's consumer timeout. */
const HOLD_MILLIS = 15 * 60_000;

/**
 * After a growing delay the message goes back to the broker, as a failed attempt. Once the broker has counted more than
 * ten of those it is handled again in place, and goes back only every quarter of an hour. From a stream, or where it
 * must keep its order, it never goes back.
 *
 * A broker with a shorter consumer timeout takes the message back first, and may not count that. So the quarter of an
 * hour runs on across such returns, or the queue's limit would never be reached.
 */
export function defaultPolicy(backoff: Backoff, counts: FailureCounts): FailurePolicy {
  return {
    async handle({ delivery, stage, failures, isStream, isOrdered, signal }) {
      const isHeld = delivery.deliveryCount > CHOSEN_LIMIT;
      // A message that could not be decoded has no key, and so no place to keep.
      const staysHere = isStream || (isOrdered && stage === 'handler');
      const isDue = (): boolean => !staysHere && counts.uncountedFor(delivery) >= HOLD_MILLIS;
      // The broker's count includes the failures that other consumers saw.
      const step = isHeld ? failures : Math.max(failures, delivery.deliveryCount + 1);
      if (!isDue()) await sleep(delay(backoff, step), signal);
      if (signal.aborted) return undefined;
      if (staysHere || (isHeld && !isDue())) return 'again';
      delivery.modify({ failed: true });
      return undefined;
    },
  };
}
