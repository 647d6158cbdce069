import type { Composite, DeliveryState, Outcome } from '../../codec/amqp10/definitions.js';
import { ACCEPTED } from '../../codec/amqp10/unrolled.js';
import type { Slab } from '../../codec/slab.js';
import type { Dialect } from '../../dialects/dialect.js';
import { AmqpError, unsupported } from '../../support/errors.js';
import { noop, Pending } from '../../support/waiting.js';
import type { Batch, Output } from '../carrier.js';
import type { LinkState, Rejection, Settlement } from '../endpoints.js';
import type { CreditControl, IncomingEvents, IncomingLink, IncomingSpec, RemoteAttach } from '../links.js';
import { wordsOf } from './errors.js';
import { Message10, type TransferRef } from './message.js';
import { checkAnnotations } from './outgoing.js';
import { ReceiverEndpoint, type ReceiverEvents } from './receiver-endpoint.js';
import type { Session10 } from './session.js';
import { SettlingSecond } from './settling-second.js';
import { receiverAttach } from './source.js';

const RELEASED: Outcome = { kind: 'released' };

function outcomeOf(settlement: Settlement, reason: Rejection | undefined, dialect: Dialect): Outcome {
  if (settlement === 'accept') return ACCEPTED;
  if (settlement === 'requeue') return RELEASED;
  if (settlement === 'reject') {
    const { condition = 'amqp:internal-error', description, info } = reason ?? {};
    return { kind: 'rejected', error: reason && { kind: 'error', condition, description, info } };
  }
  const { failed: deliveryFailed, undeliverableHere, annotations: messageAnnotations } = settlement;
  if (messageAnnotations !== undefined) checkAnnotations(messageAnnotations, dialect);
  return { kind: 'modified', deliveryFailed, undeliverableHere, messageAnnotations };
}

/** An error that tells of an outcome that the broker chose. */
function errorOver(outcome: Outcome, code: 'TIMEOUT' | 'REFUSED', what: string): AmqpError {
  const error = outcome.kind === 'rejected' ? outcome.error : undefined;
  const details = { brokerCode: error?.condition, brokerText: error?.description, info: error?.info };
  return new AmqpError(code, 'message', `${what}${wordsOf(error)}`, details);
}

/** A consumer's link. Unless the user gives the credit, credit and unsettled deliveries together make the prefetch. */
export class Incoming10 implements IncomingLink, CreditControl, ReceiverEvents, Batch {
  address = '';
  isDeferred = false;
  private readonly session: Session10;
  private readonly output: Output;
  private readonly receiver: ReceiverEndpoint;
  private readonly spec: IncomingSpec;
  private readonly events: IncomingEvents;
  private readonly dialect: Dialect;
  private readonly prefetch: number;
  /** While paused or stopped: the credit to give back on resuming. */
  private withheld: number | undefined;
  private isClosing = false;
  private failure: AmqpError | undefined = undefined;
  private draining: Pending | undefined = undefined;
  private echoing: Pending<LinkState> | undefined = undefined;

  constructor(session: Session10, spec: IncomingSpec, events: IncomingEvents) {
    this.session = session;
    this.output = session.carrier.output;
    this.spec = spec;
    this.events = events;
    this.dialect = session.dialect;
    this.prefetch = spec.credit === 'manual' ? 0 : spec.prefetch;
    this.withheld = spec.isPaused ? 0 : undefined;
    this.receiver = new ReceiverEndpoint(session.endpoint, this);
  }

  get credit(): CreditControl {
    return this;
  }

  get remoteAttach(): RemoteAttach | undefined {
    return this.receiver.remote;
  }

  get presettled(): boolean {
    return this.spec.presettled || this.receiver.allSettled;
  }

  /** `redirect` is an address that the broker has named in place of the source's own. */
  async open(redirect?: string): Promise<void> {
    const { carrier, dialect } = this.session;
    const attach = receiverAttach(this.spec, dialect, carrier.broker);
    attach.source.address = redirect ?? attach.source.address;
    const wanted = Object.keys(attach.source.filter ?? {}).filter((name) => attach.source.filter?.[name]);
    if (wanted.length > 0 && dialect.ignoresFiltersOnQueues) await this.checkIsStream(attach.source.address);
    this.receiver.isDurable = this.spec.subscription !== undefined;
    const remote = await this.receiver.attach(attach);
    const shortfall = this.shortfall(remote, wanted);
    if (shortfall !== undefined) {
      void this.close(false);
      throw unsupported(shortfall);
    }
    this.address = remote.source?.address ?? attach.source.address ?? '';
    if (this.spec.settleSecond) this.receiver.second = new SettlingSecond();
    this.flush();
  }

  message(
    slab: Slab,
    start: number,
    end: number,
    receipt: number,
    _state: DeliveryState | undefined,
    transfer: TransferRef,
  ): void {
    const message = new Message10(slab, start, end, this.dialect, transfer);
    const { second } = this.receiver;
    if (second !== undefined) Object.assign(message, { answer: second.of(receipt).answer.promise });
    this.events.delivered(this, message, receipt);
    if (this.receiver.credit > 0) return;
    this.checkDrained();
    this.replenish();
  }

  creditChanged(flow: Composite<'flow'> | undefined): void {
    if (flow !== undefined) {
      this.echoing?.resolve({ credit: flow.linkCredit ?? 0, available: flow.available });
      this.echoing = undefined;
    }
    this.checkDrained();
    this.replenish();
  }

  revoked(outcome: Outcome): void {
    const what = `the broker took back deliveries that were not yet settled, as ${outcome.kind}`;
    this.events.revoked?.(() =>
      outcome.kind === 'rejected'
        ? errorOver(outcome, 'REFUSED', what)
        : errorOver(outcome, 'TIMEOUT', `${what}; it does so when they are held past its consumer timeout`),
    );
  }

  overruled(ours: Outcome, theirs: Outcome): void {
    this.events.overruled?.(
      errorOver(theirs, 'REFUSED', `the broker settled as ${theirs.kind} a delivery that was ${ours.kind} here`),
    );
  }

  stopped(error: AmqpError): void {
    this.failure = error;
    this.draining?.reject(error);
    this.echoing?.reject(error);
    if (!this.isClosing) this.events.lost(error);
    this.events.closed?.();
  }

  holds(receipt: number): boolean {
    return this.receiver.holds(receipt) && this.session.transactions?.holds(receipt) !== true;
  }

  isSettledBySender(receipt: number): boolean {
    return this.receiver.isSettledBySender(receipt);
  }

  settle(receipt: number, settlement: Settlement, reason?: Rejection): boolean {
    if (!this.holds(receipt)) return false;
    const outcome = settlement === 'accept' ? ACCEPTED : outcomeOf(settlement, reason, this.dialect);
    const { transactions } = this.session;
    if (transactions !== undefined && outcome === ACCEPTED)
      transactions.accept(this.receiver, receipt, () => this.replenish());
    else this.receiver.settle(receipt, outcome);
    this.replenish();
    this.output.pace();
    return true;
  }

  /** Tops the credit up once half of what could be given has been used, so that one flow serves many messages. */
  flush(): void {
    if (this.withheld !== undefined || this.draining !== undefined) return;
    const room = this.prefetch - this.receiver.unsettled;
    if (room > 0 && this.receiver.credit * 2 <= room) this.receiver.grant(room);
  }

  grant(count: number): void {
    if (this.withheld !== undefined) this.withheld += count;
    else this.receiver.grant(Math.min(this.receiver.credit + count, 2 ** 30), this.draining !== undefined || undefined);
  }

  async drain(): Promise<void> {
    if (this.failure !== undefined) throw this.failure;
    if (this.receiver.credit === 0) return;
    this.draining ??= new Pending();
    this.receiver.grant(this.receiver.credit, true);
    return this.draining.promise;
  }

  async echo(): Promise<LinkState> {
    if (this.dialect.lacks.includes('echo')) throw unsupported('this broker does not answer an echo');
    if (this.failure !== undefined) throw this.failure;
    this.echoing ??= new Pending();
    this.receiver.grant(this.receiver.credit, this.draining !== undefined || undefined, true);
    return this.echoing.promise;
  }

  pause(): void {
    if (this.withheld !== undefined) return;
    this.withheld = this.receiver.credit;
    this.receiver.grant(0);
    this.checkDrained();
  }

  resume(): void {
    const { withheld } = this;
    if (withheld === undefined) return;
    this.withheld = undefined;
    if (this.prefetch > 0) this.flush();
    else if (withheld) this.grant(withheld);
  }

  /** A presettled message that is on its way would be lost, and only a drain tells when the last has come. */
  async stop(): Promise<void> {
    const { source } = this.spec;
    const outlivesLink = !('dynamic' in source || 'directReplyTo' in source);
    if (this.presettled && outlivesLink) {
      this.withheld ??= 0;
      await this.drain().catch(noop);
    }
    this.pause();
  }

  async close(unsubscribe: boolean): Promise<void> {
    this.isClosing = true;
    const enlisting = this.session.transactions?.enlisting;
    if (enlisting !== undefined) await enlisting;
    if (this.receiver.state === 'attached' && this.receiver.unsettled > 0 && !this.dialect.releasesOnDetach) {
      // Released, they do not count as failed attempts; and with no credit, they do not come straight back.
      this.pause();
      this.receiver.settleAll(RELEASED);
    }
    if (unsubscribe) this.receiver.isDurable = false;
    const detach = (): Promise<void> => this.receiver.detach();
    return this.session.transactions?.postpones(this.receiver, detach) ? this.pause() : detach();
  }

  /** What we asked for, and the broker's attach does not grant. */
  private shortfall({ source, rcvSettleMode }: Composite<'attach'>, filters: string[]): string | undefined {
    const dropped = filters.filter((name) => (source?.filter?.[name] ?? null) === null);
    if (dropped.length > 0)
      return `the broker dropped the filter ${dropped.join(', ')}: it is invalid or unknown there`;
    if (source?.address === undefined && 'dynamic' in this.spec.source) return 'the broker made no dynamic source';
    if (this.spec.subscription !== undefined && !source?.durable) return 'the broker does not keep this subscription';
    if (this.spec.browse && source?.distributionMode !== 'copy') return 'the broker does not browse this source';
    return this.spec.settleSecond && rcvSettleMode !== 1
      ? 'the broker does not let a receiver settle second'
      : undefined;
  }

  private replenish(): void {
    this.output.defer(this);
  }

  private checkDrained(): void {
    if (this.draining === undefined || this.receiver.credit > 0) return;
    this.draining.resolve();
    this.draining = undefined;
    this.replenish();
  }

  private async checkIsStream(address = ''): Promise<void> {
    const type = await this.session.carrier.administer(async ({ queueTypeAt }) => queueTypeAt?.(address));
    if (type === undefined) throw unsupported('only streams apply offsets and filters: name one as { queue }');
    if (type !== 'stream') throw unsupported(`only streams apply offsets and filters, and this is a ${type} queue`);
  }
}
