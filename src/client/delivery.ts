import type { QueueType } from '../dialects/topology.js';
import type { EncodedMessage, Envelope } from '../session/encoded-message.js';
import type { IncomingLink, Modification, Settlement } from '../session/links.js';
import { settleChannel } from './diagnostics.js';
import { ReceivedMessage } from './received-message.js';

export interface DeliveryOwner {
  /** The broker has already forgotten these deliveries. */
  readonly presettled: boolean;
  readonly isStream: boolean;
  readonly queueType?: QueueType | undefined;
  settled(delivery: Delivery, settlement: Settlement): void;
  failed(delivery: Delivery, error: unknown): void;
}

/**
 * A message that waits to be settled. Each way of settling returns false, and sends nothing, if the delivery is
 * already settled or came before a break. In the second case the broker delivers the message again.
 */
export class Delivery<T = unknown> {
  /** What the consumer's `decode` made of the message. */
  value: T;
  private readonly encoded: EncodedMessage;
  private decoded: ReceivedMessage | undefined;
  private readonly owner: DeliveryOwner;
  private readonly link: IncomingLink;
  private readonly receipt: number;

  /** @internal */
  constructor(owner: DeliveryOwner, link: IncomingLink, encoded: EncodedMessage, receipt: number) {
    this.encoded = encoded;
    this.decoded = undefined;
    this.value = undefined as T;
    this.owner = owner;
    this.link = link;
    this.receipt = receipt;
  }

  /** Decoded when first asked for, so a delivery that waits in the prefetch takes little memory. */
  get message(): ReceivedMessage {
    this.decoded ??= new ReceivedMessage(this.encoded);
    return this.decoded;
  }

  /** The broker may have delivered this message before. */
  get redelivered(): boolean {
    return this.encoded.isRedelivered;
  }

  /** Earlier attempts, on the queues that count them; else 0. */
  get deliveryCount(): number {
    if (!this.redelivered) return 0;
    const { failedAttempts, countHeader = 0 } = this.envelope;
    // A quorum queue's limit counts every return, and not only the failed attempts.
    return Math.max(failedAttempts, this.owner.queueType === 'classic' ? 0 : countHeader);
  }

  get exchange(): string | undefined {
    return this.envelope.exchange;
  }

  get routingKey(): string | undefined {
    return this.envelope.routingKey;
  }

  /** The message's place in a stream. */
  get offset(): number | undefined {
    return this.owner.isStream ? this.envelope.offsetHeader : undefined;
  }

  /** @internal */
  get envelope(): Envelope {
    return this.encoded.envelope;
  }

  /** Whether it can still be settled. */
  get pending(): boolean {
    return !this.owner.presettled && this.link.holds(this.receipt);
  }

  /** Done: the broker forgets the message. */
  accept(): boolean {
    return !this.owner.presettled && this.settle('accept');
  }

  /** Back to the queue, at once. A stream takes nothing back, so there this returns false; use `fail`. */
  requeue(): boolean {
    return !this.owner.presettled && !this.owner.isStream && this.settle('requeue');
  }

  /** The broker dead-letters the message, or drops it if the queue has nowhere for that. */
  reject(): boolean {
    return !this.owner.presettled && this.settle('reject');
  }

  /** Back to the queue, marked. On a stream this returns false. */
  modify(modification: Modification): boolean {
    return !this.owner.presettled && !this.owner.isStream && this.settle(modification);
  }

  /** Does what a handler's throwing does: reports the error and leaves the message to the retry policy. */
  fail(error: unknown): void {
    this.owner.failed(this, error);
  }

  /** @internal For a presettled delivery this only frees its place in the prefetch. */
  settle(settlement: Settlement): boolean {
    if (!this.link.settle(this.receipt, settlement)) return false;
    this.owner.settled(this, settlement);
    if (settleChannel.hasSubscribers) settleChannel.publish({ delivery: this, settlement });
    return true;
  }

  [Symbol.for('nodejs.util.inspect.custom')](): object {
    return this.toJSON();
  }

  toJSON(): object {
    return { message: this.message, redelivered: this.redelivered, value: this.value };
  }
}
