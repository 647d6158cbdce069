import type { Delivery } from './delivery.js';
import type { StreamOffset } from './endpoints.js';

function offsetOf(delivery: Delivery | undefined): number | undefined {
  try {
    return delivery?.offset;
  } catch {
    return undefined;
  }
}

/** Where a stream consumer should start again after a break: at the first message that it has not settled. */
export class StreamPosition {
  private start: StreamOffset | undefined;
  private readonly unsettled = new Set<Delivery>();
  private latest: Delivery | undefined = undefined;

  constructor(start: StreamOffset | undefined) {
    this.start = start;
  }

  static appliesTo(delivery: Delivery): boolean {
    return offsetOf(delivery) !== undefined;
  }

  /** A start that is relative to the present must not move on while the consumer is away. */
  pinToTime(attachedAt: Date): void {
    if (this.start === 'next' || this.start === 'last') this.start = attachedAt;
  }

  delivered(delivery: Delivery): void {
    this.unsettled.add(delivery);
    this.latest = delivery;
  }

  settled(delivery: Delivery): void {
    this.unsettled.delete(delivery);
  }

  /** Forgets the deliveries so far, and returns the offset to ask for. */
  rewind(): StreamOffset | undefined {
    const [first] = this.unsettled;
    const offset = offsetOf(first ?? this.latest);
    if (offset !== undefined) this.start = first === undefined ? offset + 1 : offset;
    this.unsettled.clear();
    this.latest = undefined;
    return this.start;
  }
}
