import { type Composite, type DeliveryState, type Outcome, RECEIVER } from '../../codec/amqp10/definitions.js';
import { ABSENT, ACCEPTED } from '../../codec/amqp10/unrolled.js';
import type { Slab } from '../../codec/slab.js';
import type { AmqpError } from '../../support/errors.js';
import { Assembly } from '../assembly.js';
import { tooLarge } from '../refusals.js';
import { type Dispositions, outcomeIn } from './dispositions.js';
import { breach, wireError } from './errors.js';
import { type Attach, LinkEndpoint } from './link-endpoint.js';
import { readTransfer, type TransferRef } from './message.js';
import type { SessionEndpoint } from './session-endpoint.js';
import type { SettlingSecond } from './settling-second.js';

const SENDER_SETTLES = 1;
const SETTLE_FIRST = 0;

export interface ReceiverEvents {
  /** A whole message, and its first transfer. Every one must be given to `settle`, even one that came settled. */
  message(
    slab: Slab,
    start: number,
    end: number,
    receipt: number,
    state: DeliveryState | undefined,
    transfer: TransferRef,
  ): void;
  /** The room for messages has changed with no message: the peer sent a flow, or a delivery ended by its doing. */
  creditChanged(flow: Composite<'flow'> | undefined): void;
  /** The sender has taken a delivery back. It is settled as soon as this returns. */
  revoked?(outcome: Outcome): void;
  /** In settle mode `second`, the sender has settled with another outcome than ours. */
  overruled?(ours: Outcome, theirs: Outcome): void;
  stopped(error: AmqpError): void;
}

/** A delivery that the quick path does not take. */
interface Unfinished {
  receipt: number;
  first: Composite<'transfer'>;
  state: DeliveryState | undefined;
  /** None once the delivery is over, and the rest of its frames are only dropped. */
  assembly: Assembly | undefined;
}

/** The receiving end of a link: credit, and joining frames into messages. */
export class ReceiverEndpoint extends LinkEndpoint {
  /** Deliveries begun, and not yet settled at this end. */
  unsettled = 0;
  /** Set to leave our outcomes unsettled, for the sender to settle first. */
  second: SettlingSecond | undefined = undefined;
  /** The sender settles every message as it sends it. That is its choice, whatever we asked for. */
  allSettled = false;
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

  /** Whether the delivery still waits for our outcome. */
  holds(receipt: number): boolean {
    return this.dispositions.received.get(receipt) === this && this.second?.awaitsAnswer(receipt) !== true;
  }

  /** The link must hold the receipt. Nothing is sent for a delivery that its sender has settled. */
  settle(receipt: number, state: DeliveryState): void {
    if (!this.isSettledBySender(receipt)) {
      const exchange = this.second?.of(receipt);
      const settled = exchange === undefined || exchange.settlesFirst;
      this.dispositions.settleReceived(receipt, state, settled);
      if (!settled) {
        exchange.outcome = state;
        return;
      }
    }
    this.forget(receipt);
  }

  /** Settles every whole delivery that the link still holds. */
  settleAll(state: DeliveryState): void {
    this.dispositions.received.each(0, Infinity, (receipt) => {
      if (this.holds(receipt) && receipt !== this.unfinished?.receipt) this.settle(receipt, state);
    });
  }

  isSettledBySender(receipt: number): boolean {
    return this.allSettled || this.settledBySender?.has(receipt) === true;
  }

  /** The sender has settled one of this link's deliveries, or reached an outcome for it by itself. */
  onDisposition(receipt: number, settled: boolean, outcome: Outcome | undefined): void {
    const exchange = this.second?.of(receipt);
    if (settled) {
      this.markSettled(receipt);
      exchange?.answer.resolve(outcome);
    }
    if (exchange?.outcome !== undefined) {
      if (settled) this.answered(receipt, outcomeIn(exchange.outcome), outcome);
    } else if (outcome?.kind === 'accepted') {
      if (!this.isSettledBySender(receipt)) this.dispositions.settleReceived(receipt, ACCEPTED, true);
      this.markSettled(receipt);
    } else if (outcome !== undefined) {
      this.revoke(receipt, outcome);
    }
  }

  override onTransfer(
    deliveryId: number,
    settled: boolean,
    more: boolean,
    transfer: TransferRef,
    slab: Slab,
    start: number,
    end: number,
  ): void {
    if (this.state !== 'attached') return;
    const receipt = this.unfinished?.receipt ?? this.beginDelivery(deliveryId);
    if (receipt === ABSENT) return;
    if (!more && typeof transfer === 'number' && this.unfinished === undefined && end - start <= this.maxSize) {
      if (settled) this.markSettled(receipt);
      this.events.message(slab, start, end, receipt, undefined, transfer);
      return;
    }
    if (deliveryId !== ABSENT && deliveryId !== receipt >>> 0) {
      throw breach('session', 'amqp:session:errant-link', 'it began a delivery in the middle of another');
    }
    this.unfinished ??= {
      receipt,
      first: readTransfer(transfer, slab, start),
      state: undefined,
      assembly: new Assembly(),
    };
    const { unfinished } = this;
    const isAborted = typeof transfer !== 'number' && transfer.aborted === true;
    if (isAborted || !more) this.unfinished = undefined;
    if (unfinished.assembly === undefined) return;
    // We never ask to resume a delivery, so one that is resumed is unknown here, and must be ignored.
    if (isAborted || unfinished.first.resume) {
      unfinished.assembly = undefined;
      this.forget(receipt);
      this.events.creditChanged(undefined);
      return;
    }
    if (settled) this.markSettled(receipt);
    if (typeof transfer !== 'number') {
      unfinished.state = transfer.state ?? unfinished.state;
      if (this.second && transfer.rcvSettleMode === SETTLE_FIRST) this.second.of(receipt).settlesFirst = true;
    }
    this.gather(unfinished, unfinished.assembly, more, slab, start, end);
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

  override onSessionEnd(error: AmqpError): void {
    super.onSessionEnd(error);
    if (this.second === undefined) return;
    this.dispositions.received.takeWhere((link) => link === this);
    this.second.fail(error);
  }

  protected started(remote: Attach): void {
    this.deliveryCount = (remote.initialDeliveryCount ?? 0) | 0;
    this.limit = this.deliveryCount;
    this.highestLimit = this.deliveryCount;
    this.allSettled = remote.sndSettleMode === SENDER_SETTLES;
  }

  /** Answers to our outcomes may come until the peer has detached too. */
  protected stopped(error: AmqpError): void {
    const { received } = this.dispositions;
    this.unfinished = undefined;
    received.each(0, Infinity, (receipt) => this.holds(receipt) && received.take(receipt));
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
    { receipt, first, state }: Unfinished,
    assembly: Assembly,
    more: boolean,
    slab: Slab,
    start: number,
    end: number,
  ): void {
    if (assembly.size + end - start > this.maxSize) {
      const error = tooLarge(`at least ${assembly.size + end - start}`, this.maxSize, 'our');
      void this.detach(wireError('amqp:link:message-size-exceeded', error.message), error);
    } else if (!more && assembly.size === 0) {
      this.events.message(slab, start, end, receipt, state, first);
    } else {
      assembly.add(slab, start, end);
      if (!more) this.events.message(assembly.join(), 0, assembly.size, receipt, state, first);
    }
  }

  private answered(receipt: number, ours: Outcome | undefined, theirs: Outcome | undefined): void {
    this.forget(receipt);
    if (ours !== undefined && theirs !== undefined && ours.kind !== theirs.kind) this.events.overruled?.(ours, theirs);
    this.events.creditChanged(undefined);
  }

  /** The outcome is echoed without its details, which may be too long for the peer's own frames. */
  private revoke(receipt: number, outcome: Outcome): void {
    const { unlocksByAccept } = this.session.carrier.dialect;
    if (this.unfinished?.receipt === receipt) this.unfinished.assembly = undefined;
    this.events.revoked?.(outcome);
    const kind = outcome.kind === 'rejected' || outcome.kind === 'modified' ? outcome.kind : 'released';
    this.settle(receipt, unlocksByAccept && kind === 'released' ? ACCEPTED : { kind });
    this.events.creditChanged(undefined);
  }

  private markSettled(receipt: number): void {
    if (this.allSettled) return;
    this.settledBySender ??= new Set();
    this.settledBySender.add(receipt);
  }

  private forget(receipt: number): void {
    this.dispositions.received.take(receipt);
    this.settledBySender?.delete(receipt);
    this.second?.forget(receipt);
    this.unsettled--;
  }
}
