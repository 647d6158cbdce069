import { METHOD_FRAME } from '../../codec/amqp091/frames.js';
import type { Method, MethodInput } from '../../codec/amqp091/methods.js';
import { BASIC_PUBLISH } from '../../codec/amqp091/unrolled.js';
import type { Slab } from '../../codec/slab.js';
import type { Dialect } from '../../dialects/dialect.js';
import type { Topology } from '../../dialects/topology.js';
import { type AmqpError, causedBy, closedError, invalidArgument, unsupported } from '../../support/errors.js';
import { Pending, sleep } from '../../support/waiting.js';
import type { ClientCarrier } from '../carrier.js';
import type {
  Channel091Calls,
  IncomingEvents,
  IncomingLink,
  IncomingSpec,
  Lost,
  OutgoingEvents,
  OutgoingLink,
  OutgoingSpec,
  ProtocolSession,
  Transaction,
} from '../links.js';
import { Calls, sendMethod } from './calls.js';
import { Confirms } from './confirms.js';
import { closeError } from './errors.js';
import { decodeMethod, Inbound } from './inbound.js';
import { consumeMethod, DIRECT_REPLY_TO, Incoming091 } from './incoming.js';
import { Outgoing091 } from './outgoing.js';
import { Prefetch } from './prefetch.js';
import { Settlements } from './settlements.js';
import { topologyOver } from './topology.js';
import { Transactions091 } from './transactions.js';

/** One channel, from its opening to its close. */
export class Channel implements ProtocolSession, Channel091Calls {
  readonly channel: number;
  readonly carrier: ClientCarrier;
  readonly frameSize: number;
  readonly calls = new Calls((method) => this.send(method));
  readonly confirms: Confirms;
  readonly prefetch: Prefetch = new Prefetch(this);
  readonly settlements: Settlements<Incoming091>;
  readonly publishers = new Set<Outgoing091>();
  readonly consumers = new Map<string, Incoming091>();
  /** Receives the answer to the `basic.get` that is on the wire. */
  getter: Incoming091 | undefined = undefined;
  /** False once closing, and while the broker is taking every delivery back. */
  maySettle = true;
  /** Fires when the channel can no longer be used. */
  readonly ended = new AbortController();
  private readonly inbound: Inbound;
  private readonly lost: Lost;
  private readonly closed = new Pending();
  private state: 'open' | 'closing' | 'closed' = 'open';
  private isFlowing = true;
  private confirming: Promise<unknown> | undefined = undefined;
  private transactions: Transactions091 | undefined = undefined;
  private consumersStarted = 0;
  /** Known to exist, which spares a run of gets from checking it each time. */
  private lastQueueGot: string | undefined = undefined;

  constructor(carrier: ClientCarrier, channel: number, lost: Lost) {
    this.carrier = carrier;
    this.channel = channel;
    this.frameSize = carrier.frameSize;
    this.lost = lost;
    this.confirms = new Confirms(carrier.dialect.nacksBeforeReturning);
    this.settlements = new Settlements(carrier.output, channel, !carrier.dialect.lacks091.includes('multipleNack'));
    this.inbound = new Inbound(this);
  }

  get topology(): Topology {
    const { dialect } = this.carrier;
    const topology = topologyOver(this.calls, dialect);
    return dialect.adaptTopology?.(topology) ?? topology;
  }

  get only091(): Channel091Calls {
    return this;
  }

  get isOpen(): boolean {
    return this.state === 'open';
  }

  get mayPublish(): boolean {
    return this.isFlowing && this.carrier.blocked === undefined && this.transactions?.isEnding !== true;
  }

  async open(): Promise<void> {
    await this.calls.call({ kind: 'channel.open' });
  }

  async openOutgoing({ target, confirm, messageFormat }: OutgoingSpec, events: OutgoingEvents): Promise<OutgoingLink> {
    if (messageFormat) throw invalidArgument('the messageFormat option needs AMQP 1.0', 'link');
    const mode = this.transactions !== undefined ? 'transacted' : confirm ? 'confirmed' : 'unconfirmed';
    const link = new Outgoing091(this, target, mode, events);
    if (mode === 'confirmed') {
      this.confirming ??= this.calls.call({ kind: 'confirm.select' }, { sending: () => this.confirms.start() });
      await this.confirming;
    }
    this.calls.checkOpen();
    this.publishers.add(link);
    return link;
  }

  async openIncoming(spec: IncomingSpec, events: IncomingEvents): Promise<IncomingLink> {
    if (spec.offset !== undefined) this.refuseIfLacking('offsets', 'as it has no streams');
    const method = consumeMethod(spec, spec.name ?? `c${++this.consumersStarted}`);
    const link = new Incoming091(this, method, spec, events);
    await this.spareOthers(link.address);
    // The link that this one replaces has the tag until its cancel is answered.
    await this.consumers.get(link.tag)?.closing;
    if (this.prefetch.appliesTo(link)) {
      await this.prefetch.checkQueue(link.address);
      this.prefetch.checkAlike(link);
    }
    if (link.tag === '' || this.consumers.has(link.tag)) {
      throw invalidArgument(`a consumer's name must be its own on the session, and not empty`, 'link');
    }
    this.consumers.set(link.tag, link);
    try {
      if (!link.isPaused) await link.start();
    } catch (error) {
      this.forgetConsumer(link);
      throw error;
    }
    return link;
  }

  async beginTransactions(): Promise<Transaction> {
    this.refuseIfLacking('transactions', 'over AMQP 0-9-1; use 1.0');
    await this.calls.call({ kind: 'tx.select' });
    this.transactions = new Transactions091(this);
    return this.transactions;
  }

  async get(queue: string, noAck: boolean, events: IncomingEvents): Promise<void> {
    if (queue !== this.lastQueueGot) await this.spareOthers(queue);
    const sending = (): void => {
      this.getter = new Incoming091(
        this,
        { kind: 'basic.consume', queue, noAck },
        { prefetch: 1, isPaused: false },
        events,
      );
    };
    await this.calls.call({ kind: 'basic.get', queue, noAck }, { sending });
    this.lastQueueGot = queue;
  }

  async recover(): Promise<void> {
    const sending = (): void => {
      this.settlements.writeAll();
      this.maySettle = false;
    };
    const answered = (): void => {
      for (const [, link] of this.settlements.forget(() => true)) link.forgotten();
      this.maySettle = true;
    };
    await this.calls.call({ kind: 'basic.recover', requeue: true }, { sending, answered });
  }

  qos(prefetch: number): Promise<void> {
    return this.prefetch.share(prefetch);
  }

  async flow(active: boolean): Promise<void> {
    await this.calls.call({ kind: 'channel.flow', active });
  }

  resume(): void {
    for (const link of this.publishers) link.events.resumed();
  }

  async close(): Promise<void> {
    if (this.state === 'open') this.settlements.writeAll();
    if (this.settlements.areAtRisk && this.carrier.dialect.settlesLate)
      await sleep(this.settlements.settlingMillis, this.ended.signal);
    if (this.state === 'open') {
      this.send({ kind: 'channel.close', replyCode: 200 });
      this.state = 'closing';
      this.endLinks(closedError('session'), undefined);
    }
    return this.closed.promise;
  }

  /** Whether the channel could close with no harm to anything but this consumer. */
  servesOnly(link: Incoming091): boolean {
    const hasOthers = this.publishers.size > 0 || this.consumers.size > 1 || this.lastQueueGot !== undefined;
    return this.isOpen && this.consumers.has(link.tag) && !hasOthers && this.transactions === undefined;
  }

  /** Closes the channel for its only link's sake. Its owner did not ask for that, and so hears of it as a loss. */
  async retire(): Promise<void> {
    await this.close();
    this.lost(closedError('session'));
  }

  /** The connection is gone. */
  abandon(error: AmqpError): void {
    this.fail(error, undefined);
  }

  /** The peer has nothing to say. */
  idle(): void {
    this.inbound.release();
  }

  frame(type: number, slab: Slab, start: number, end: number): void {
    if (this.state === 'open') this.inbound.frame(type, slab, start, end);
    else if (type === METHOD_FRAME) this.methodWhileClosing(decodeMethod(slab, start));
  }

  method(method: Method): void {
    switch (method.kind) {
      case 'basic.nack':
        this.confirms.answer(Number(method.deliveryTag), method.multiple, false);
        break;
      case 'basic.cancel':
        if (!method.nowait) this.send({ kind: 'basic.cancel-ok', consumerTag: method.consumerTag });
        this.consumers.get(method.consumerTag)?.cancelledByBroker();
        break;
      case 'channel.flow':
        this.isFlowing = method.active;
        this.send({ kind: 'channel.flow-ok', active: method.active });
        this.resume();
        break;
      case 'channel.close':
        sendMethod(this.carrier, this.channel, { kind: 'channel.close-ok' });
        this.fail(closeError(method, this.carrier.dialect), (method.classId << 16) | method.methodId);
        break;
      default:
        this.calls.answer(method);
    }
  }

  returned(fingerprint: number, error: AmqpError): void {
    if (this.transactions === undefined) this.confirms.returned(fingerprint, error);
    else this.transactions.returned(error);
  }

  forgetConsumer(link: Incoming091): void {
    this.consumers.delete(link.tag);
    this.inbound.cancelled(link);
  }

  private refuseIfLacking(feature: Dialect['lacks091'][number], why: string): void {
    const { dialect, broker } = this.carrier;
    if (dialect.lacks091.includes(feature)) throw unsupported(`${broker.product} has no usable ${feature} ${why}`);
  }

  /** Naming a missing queue closes the channel, so where that would harm other links, ask elsewhere first. */
  private async spareOthers(queue: string): Promise<void> {
    if (this.publishers.size + this.consumers.size === 0 || queue === DIRECT_REPLY_TO) return;
    await this.carrier.administer((topology) => topology.checkQueue(queue));
  }

  /** Settlements go first, so that what the user did is seen in the order in which it was done. For cancels, see `Incoming091`. */
  private send(method: MethodInput): void {
    if (method.kind !== 'basic.cancel') this.settlements.writeAll();
    sendMethod(this.carrier, this.channel, method);
  }

  private methodWhileClosing({ kind }: Method): void {
    if (kind === 'channel.close') sendMethod(this.carrier, this.channel, { kind: 'channel.close-ok' });
    if (kind === 'channel.close-ok') this.fail(closedError('session'), undefined);
  }

  private fail(error: AmqpError, blamed: number | undefined): void {
    const wasOpen = this.state === 'open';
    this.state = 'closed';
    this.carrier.release(this.channel);
    this.closed.resolve();
    if (!wasOpen) return;
    this.lost(error);
    this.endLinks(error, blamed);
  }

  private endLinks(error: AmqpError, blamed: number | undefined): void {
    this.ended.abort();
    this.maySettle = false;
    this.isFlowing = false;
    this.settlements.isHeld = true;
    this.calls.fail(error, blamed);
    const culprit = blamed === BASIC_PUBLISH ? this.confirms.takeOnlyUnconfirmed() : undefined;
    const owner = culprit?.owner as OutgoingEvents | undefined;
    if (culprit) owner?.settled(culprit, causedBy(error, 'REFUSED', 'message', 'the broker refused the message'));
    for (const link of [...this.publishers]) link.end(error);
    for (const link of [...this.consumers.values()]) link.lose(error);
  }
}
