import type { Delivery } from '../api/delivery.js';

const MOST_REMEMBERED = 10_000;
/** A message that has not come back within this has gone to another consumer. */
const REMEMBERED_MILLIS = 10 * 60_000;

interface Count {
  readonly key: string;
  failures: number;
  returnedAt: number;
  /** The first failure that the broker has yet to count, with the broker's count at that time. */
  uncounted?: { since: number; deliveryCount: number } | undefined;
}

function keyOf({ message, routingKey }: Delivery): string {
  try {
    const hash = process.getBuiltinModule('node:crypto').hash('sha1', message.body, 'base64');
    return `${hash} ${routingKey} ${String(message.messageId).slice(0, 255)}`;
  } catch {
    return 'unreadable';
  }
}

/**
 * How often each message has failed, on queues that keep no count too. A message that goes back to the broker leaves its
 * count here, and the next redelivery that looks the same takes it. So equal messages each have a count of their own.
 */
export class FailureCounts {
  private readonly held = new WeakMap<Delivery, Count>();
  private readonly returned = new Map<string, Count[]>();

  /** Call before the delivery is handed out, as a handler may change the body. */
  delivered(delivery: Delivery): void {
    if (this.returned.size === 0 || !delivery.redelivered) return;
    const key = keyOf(delivery);
    const oldest = Date.now() - REMEMBERED_MILLIS;
    const [count, ...rest] = this.returned.get(key)?.filter(({ returnedAt }) => returnedAt > oldest) ?? [];
    this.held.set(delivery, count ?? { key, failures: 0, returnedAt: 0 });
    if (rest.length > 0) this.returned.set(key, rest);
    else this.returned.delete(key);
  }

  /** Returns the count, this failure included. */
  failed(delivery: Delivery): number {
    const count = this.held.get(delivery) ?? { key: keyOf(delivery), failures: 0, returnedAt: 0 };
    this.held.set(delivery, count);
    const { deliveryCount } = delivery;
    if (count.uncounted?.deliveryCount !== deliveryCount) count.uncounted = { since: Date.now(), deliveryCount };
    return ++count.failures;
  }

  /** For how many milliseconds a message has been failing without that being put to the broker, or counted by it. */
  uncountedFor(delivery: Delivery): number {
    return Date.now() - (this.held.get(delivery)?.uncounted?.since ?? Date.now());
  }

  /** A delivery that has failed is the broker's again: we gave it back, or the broker took it. */
  wentBack(delivery: Delivery, how: 'given' | 'taken'): void {
    const count = this.held.get(delivery);
    if (count === undefined) return;
    this.held.delete(delivery);
    count.returnedAt = Date.now();
    if (how === 'given') count.uncounted = undefined;
    this.returned.set(count.key, [...(this.returned.get(count.key) ?? []).slice(-100), count]);
    if (this.returned.size > MOST_REMEMBERED) this.returned.delete(this.returned.keys().next().value as string);
  }
}
