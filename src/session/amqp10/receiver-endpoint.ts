import { type Composite, type DeliveryState, RECEIVER } from '../../codec/amqp10/definitions.js';
import { ABSENT } from '../../codec/amqp10/unrolled.js';
import type { Slab } from '../../codec/slab.js';
import type { AmqpError } from '../../support/errors.js';
import { Assembly } from '../assembly.js';
import { tooLarge } from '../refusals.js';
import type { Dispositions } from './dispositions.js';
import { breach, wireError } from './errors.js';
import { type Attach, LinkEndpoint } from './link-endpoint.js';
import type { SessionEndpoint } from './session-endpoint.js';

const SENDER_SETTLES = 1;

export interface ReceiverEvents {
  /** A whole message. Every one must be given to `settle`, even one that came settled. */
  message(slab: Slab, start: number, end: number, receipt: number, state: DeliveryState | undefined): void;
  /** The credit has changed with no message: the peer sent a flow, or aborted a transfer. */
  creditChanged(flow: Composite<'flow'> | undefined): void;
  stopped(error: AmqpError): void;
}

interface Unfinished {
  receipt: number;
  assembly: Assembly;
  state: DeliveryState | undefined;
}

/** The receiving end of a link: credit, and joining frames into messages. */
export class ReceiverEndpoint extends LinkEndpoint {
  /** Deliveries begun and not yet given to `settle`. */
  unsettled = 0;
  /** Leave our outcomes unsettled, for the sender to settle first. */
  settlesSecond = false;
  protected readonly role = RECEIVER;
  private readonly events: ReceiverEvents;
  private readonly dispositions: Dispositions;
  private readonly maxSize: number;
  private deliveryCount = 0;
  /** The delivery count up to which the sender may go. */
  private limit = 0;
  /** The highest limit yet. Messages sent before we took credit back may still be on their way. */
  private highestLimit = 0;
  private unfinished: Unfinished | undefined = undefined;
  private allSettled = false;
  private settledBySender: Set<number> | undefined = undefined;

  constructor(session: SessionEndpoint, events: ReceiverEvents) {
    super(session);
    this.events = events;
    this.dispositions = session.dispositions;
    this.maxSize = session.carrier.maxMessageSize;
  }

  get credit(): number {
    return Math.max((this.limit - this.deliveryCount) | 0, 0);
  }

  /** Sets the credit, which replaces what was given before. */
  grant(linkCredit: number, drain?: boolean, echo?: boolean): void {
    if (this.state !== 'attached') return;
    this.limit = (this.deliveryCount + linkCredit) | 0;
    if (((this.limit - this.highestLimit) | 0) > 0) this.highestLimit = this.limit;
    this.session.sendFlow({ handle: this.handle, deliveryCount: this.deliveryCount >>> 0, linkCredit, drain, echo });
  }

  holds(receipt: number): boolean {
    return this.dispositions.received.get(receipt) === this;
  }

  /** The link must hold the receipt. Nothing is sent for a delivery that its sender has settled. */
  settle(receipt: number, state: DeliveryState): void {
    if (!this.allSettled && !this.settledBySender?.has(receipt)) {
      this.dispositions.settleReceived(receipt, state, !this.settlesSecond);
    }
    this.forget(receipt);
  }

  /** Settles every whole delivery that the link still holds. */
  settleAll(state: DeliveryState): void {
    this.dispositions.received.each(0, Infinity, (receipt, link) => {
      if (link === this && receipt !== this.unfinished?.receipt) this.settle(receipt, state);
    });
  }

  isSettledBySender(receipt: number): boolean {
    return this.allSettled || this.settledBySender?.has(receipt) === true;
  }

  markSettled(receipt: number): void {
    if (this.allSettled) return;
    this.settledBySender ??= new Set();
    this.settledBySender.add(receipt);
  }

  override onTransfer(
    deliveryId: number,
    settled: boolean,
    more: boolean,
    unusual: Composite<'transfer'> | undefined,
    slab: Slab,
    start: number,
    end: number,
  ): void {
    if (this.state !== 'attached') return;
    const receipt = this.unfinished?.receipt ?? this.beginDelivery(deliveryId);
    if (receipt === ABSENT) return;
    if (settled) this.markSettled(receipt);
    if (!more && unusual === undefined && this.unfinished === undefined && end - start <= this.maxSize) {
      this.events.message(slab, start, end, receipt, undefined);
      return;
    }
    if (deliveryId !== ABSENT && deliveryId !== receipt >>> 0) {
      throw breach('session', 'amqp:session:errant-link', 'it began a delivery in the middle of another');
    }
    if (unusual?.aborted) {
      this.unfinished = undefined;
      this.forget(receipt);
      this.events.creditChanged(undefined);
      return;
    }
    this.unfinished ??= { receipt, assembly: new Assembly(), state: undefined };
    this.unfinished.state = unusual?.state ?? this.unfinished.state;
    this.gather(this.unfinished, more, slab, start, end);
  }

  onFlow(flow: Composite<'flow'>): void {
    if (this.state !== 'attached') return;
    // After a drain, the sender's count has jumped over the credit that it did not use.
    if (flow.deliveryCount !== undefined && ((flow.deliveryCount - this.deliveryCount) | 0) > 0) {
      this.deliveryCount = flow.deliveryCount | 0;
    }
    if (flow.echo) this.grant(this.credit);
    this.events.creditChanged(flow);
  }

  protected started(remote: Attach): void {
    this.deliveryCount = (remote.initialDeliveryCount ?? 0) | 0;
    this.limit = this.deliveryCount;
    this.highestLimit = this.deliveryCount;
    this.allSettled = remote.sndSettleMode === SENDER_SETTLES;
  }

  protected stopped(error: AmqpError): void {
    this.unfinished = undefined;
    this.dispositions.received.takeWhere((link) => link === this);
    this.events.stopped(error);
  }

  private beginDelivery(deliveryId: number): number {
    if (deliveryId === ABSENT) throw breach('session', 'amqp:invalid-field', 'a delivery has no id');
    this.deliveryCount = (this.deliveryCount + 1) | 0;
    if (((this.highestLimit - this.deliveryCount) | 0) < 0) {
      const error = breach('link', 'amqp:link:transfer-limit-exceeded', 'it sent a message without credit');
      void this.detach(wireError(String(error.brokerCode), error.message), error);
      return ABSENT;
    }
    this.unsettled++;
    return this.dispositions.onDelivery(deliveryId, this);
  }

  private gather(
    { assembly, receipt, state }: Unfinished,
    more: boolean,
    slab: Slab,
    start: number,
    end: number,
  ): void {
    if (assembly.size + end - start > this.maxSize) {
      const error = tooLarge(`at least ${assembly.size + end - start}`, this.maxSize, 'our');
      void this.detach(wireError('amqp:link:message-size-exceeded', error.message), error);
    } else if (more) {
      assembly.add(slab, start, end);
    } else if (assembly.size === 0) {
      this.unfinished = undefined;
      this.events.message(slab, start, end, receipt, state);
    } else {
      assembly.add(slab, start, end);
      this.unfinished = undefined;
      this.events.message(assembly.join(), 0, assembly.size, receipt, state);
    }
  }

  private forget(receipt: number): void {
    this.dispositions.received.take(receipt);
    this.settledBySender?.delete(receipt);
    this.unsettled--;
  }
}
