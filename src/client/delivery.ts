import type { Outcome } from '../codec/amqp10/definitions.js';
import type { QueueType } from '../dialects/topology.js';
import type { EncodedMessage, Envelope } from '../session/encoded-message.js';
import type { Modification, Rejection, Settlement } from '../session/endpoints.js';
import type { IncomingLink } from '../session/links.js';
import { checkKeys } from '../support/options.js';
import type { Delivery } from './api/delivery.js';
import type { ReceivedMessage } from './api/message.js';
import { settleChannel } from './diagnostics.js';
import { DecodedMessage } from './received-message.js';

export interface DeliveryOwner {
  /** The broker has already forgotten these deliveries. */
  readonly presettled: boolean;
  readonly isStream: boolean;
  readonly queueType?: QueueType | undefined;
  settled(delivery: ClientDelivery, settlement: Settlement): void;
  failed(delivery: ClientDelivery, error: unknown): void;
}

/** An error's message may be of any length, and a reason must fit one frame. */
function rejectionOf(reason: string | Error | Rejection | undefined): Rejection | undefined {
  const text = reason instanceof Error ? reason.message : reason;
  if (typeof text === 'string') return { description: text.slice(0, 1000).toWellFormed() };
  if (text !== undefined)
    checkKeys('the reason for a rejection', text, ['condition', 'description', 'info'], 'message');
  return text;
}

export class ClientDelivery<T = unknown> implements Delivery<T> {
  value: T;
  private readonly encoded: EncodedMessage;
  private decoded: DecodedMessage | undefined;
  private readonly owner: DeliveryOwner;
  private readonly link: IncomingLink;
  private readonly receipt: number;

  constructor(owner: DeliveryOwner, link: IncomingLink, encoded: EncodedMessage, receipt: number) {
    this.encoded = encoded;
    this.decoded = undefined;
    this.value = undefined as T;
    this.owner = owner;
    this.link = link;
    this.receipt = receipt;
  }

  /** Decoded when first asked for, so a delivery that waits in the prefetch takes little memory. */
  get message(): DecodedMessage & ReceivedMessage {
    this.decoded ??= new DecodedMessage(this.encoded);
    return this.decoded as DecodedMessage & ReceivedMessage;
  }

  get redelivered(): boolean {
    return this.encoded.isRedelivered;
  }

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

  get offset(): number | undefined {
    return this.owner.isStream ? this.envelope.offsetHeader : undefined;
  }

  get tag(): number | Buffer {
    const { transfer } = this.encoded;
    return transfer === undefined ? this.receipt : ((transfer.deliveryTag as Buffer | undefined) ?? Buffer.alloc(0));
  }

  get messageFormat(): number | undefined {
    const { transfer } = this.encoded;
    return transfer && (transfer.messageFormat ?? 0);
  }

  get answer(): Promise<Outcome | undefined> | undefined {
    return this.encoded.answer;
  }

  get envelope(): Envelope {
    return this.encoded.envelope;
  }

  get pending(): boolean {
    return !this.owner.presettled && this.link.holds(this.receipt);
  }

  accept(): boolean {
    return !this.owner.presettled && this.settle('accept');
  }

  requeue(): boolean {
    return !this.owner.presettled && !this.owner.isStream && this.settle('requeue');
  }

  reject(reason?: string | Error | Rejection): boolean {
    return !this.owner.presettled && this.settle('reject', rejectionOf(reason));
  }

  modify(modification: Modification): boolean {
    return !this.owner.presettled && !this.owner.isStream && this.settle(modification);
  }

  fail(error: unknown): void {
    this.owner.failed(this, error);
  }

  /** For a presettled delivery this only frees its place in the prefetch. */
  settle(settlement: Settlement, reason?: Rejection): boolean {
    if (settlement !== 'accept' && this.link.isSettledBySender?.(this.receipt)) {
      this.settle('accept');
      return false;
    }
    if (!this.link.settle(this.receipt, settlement, reason)) return false;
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
