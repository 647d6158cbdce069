import type { MethodInput } from '../../codec/amqp091/methods.js';
import type { Table } from '../../codec/values.js';
import { wholeSeconds, wire } from '../../codec/wire.js';
import { OFFSET_ARGUMENT } from '../../dialects/rabbitmq.js';
import { AmqpError, protocolViolation, unsupported } from '../../support/errors.js';
import { Gate, noop, within } from '../../support/waiting.js';
import type { EncodedMessage } from '../encoded-message.js';
import type { Settlement } from '../endpoints.js';
import type { IncomingEvents, IncomingLink, IncomingSpec } from '../links.js';
import type { Channel } from './channel.js';
import { MessageWithDeadline } from './deadlines.js';

export const DIRECT_REPLY_TO = 'amq.rabbitmq.reply-to';

/** Prefetch does not hold back a no-ack consumer, so it is cancelled for a while when it is about this far behind. */
const NO_ACK_BACKLOG_BYTES = 64 * 2 ** 20;
/** So many may cross the cancel, however large they are. */
const MOST_ON_THEIR_WAY = 5000;
const BYTES_PER_DELIVERY = 512;
/** A stream delivers whole chunks past the prefetch. Past this, the broker is ignoring it. */
const PREFETCH_SLACK = 100_000;

export function consumeMethod(spec: IncomingSpec, consumerTag: string): MethodInput<'basic.consume'> {
  const { source, offset, priority, presettled, exclusive } = spec;
  if ('exchange' in source || 'dynamic' in source) {
    throw unsupported('on AMQP 0-9-1 the source must be a queue; exclusiveQueue declares and binds a private one');
  }
  const queue = 'queue' in source ? source.queue : 'address' in source ? source.address : DIRECT_REPLY_TO;
  const table: Table = { ...spec.arguments };
  if (priority !== undefined) table['x-priority'] = priority;
  if (offset !== undefined) {
    const isTime = offset instanceof Date;
    table[OFFSET_ARGUMENT] = isTime ? wholeSeconds(offset) : typeof offset === 'string' ? offset : wire.long(offset);
  }
  return { kind: 'basic.consume', queue, consumerTag, noAck: presettled, exclusive, arguments: table };
}

/** A consumer; or, with no tag, the holder of what one `basic.get` brings. */
export class Incoming091 implements IncomingLink {
  readonly address: string;
  readonly tag: string;
  readonly tagBytes: Buffer;
  readonly presettled: boolean;
  readonly prefetch: number;
  isPaused: boolean;
  isConsuming = false;
  /** Resolves once the channel has let go of it. */
  closing: Promise<void> | undefined = undefined;
  private readonly channel: Channel;
  private readonly events: IncomingEvents;
  private readonly method: MethodInput<'basic.consume'>;
  private readonly isAutoDelete: boolean;
  private readonly isSingleActive: boolean;
  private readonly mostUnsettled: number;
  private state: 'open' | 'stopped' | 'closed' = 'open';
  private unsettled = 0;
  /** Of the no-ack deliveries not yet handled, taking each to be of their mean size. */
  private backlogBytes = 0;
  private cancelled: Promise<unknown> | undefined = undefined;
  private stopped: Promise<void> | undefined = undefined;
  /** Opens when a stopping consumer's prefetch is full. */
  private filled: Gate | undefined = undefined;

  constructor(
    channel: Channel,
    method: MethodInput<'basic.consume'>,
    spec: Pick<IncomingSpec, 'prefetch' | 'isPaused' | 'isAutoDelete' | 'isSingleActive'>,
    events: IncomingEvents,
  ) {
    this.channel = channel;
    this.method = method;
    this.events = events;
    this.address = method.queue ?? '';
    this.tag = method.consumerTag ?? '';
    this.tagBytes = Buffer.from(this.tag);
    this.presettled = method.noAck === true;
    this.prefetch = spec.prefetch;
    this.isAutoDelete = spec.isAutoDelete === true;
    this.isSingleActive = spec.isSingleActive === true;
    // A reply address exists only while it is consumed.
    this.isPaused = spec.isPaused && this.address !== DIRECT_REPLY_TO;
    this.mostUnsettled = spec.prefetch + PREFETCH_SLACK;
  }

  start(): Promise<unknown> {
    this.isConsuming = true;
    return Promise.all([...this.channel.prefetch.before(this), this.channel.calls.call(this.method)]);
  }

  deliver(tag: number, encoded: EncodedMessage, size: number): void {
    const message = this.channel.carrier.dialect.expirationIsDeadline ? new MessageWithDeadline(encoded) : encoded;
    this.unsettled++;
    if (this.presettled) this.countBacklog(size);
    else this.hold(tag);
    if (this.filled !== undefined && this.isFull) this.filled.open();
    if (this.state !== 'closed') this.events.delivered(this, message, tag);
    // It came after the cancel was answered, when all the others had been given back.
    else if (this.channel.consumers.get(this.tag) !== this) this.channel.settlements.requeueAll(this);
  }

  /** Puts a message back unseen. */
  decline(tag: number, error: AmqpError): void {
    if (!this.presettled) this.hold(tag);
    this.lose(error);
  }

  holds(receipt: number): boolean {
    return this.state !== 'closed' && this.channel.maySettle && this.channel.settlements.holder(receipt) === this;
  }

  settle(receipt: number, settlement: Settlement): boolean {
    if (this.presettled) {
      this.backlogBytes -= Math.floor(this.backlogBytes / this.unsettled--);
      if (this.unsettled === 0 && !this.isConsuming) this.regulate();
      return true;
    }
    if (!this.holds(receipt)) return false;
    this.channel.settlements.settle(receipt, settlement);
    this.unsettled--;
    return true;
  }

  /** The broker has requeued a delivery by itself. */
  forgotten(): void {
    this.unsettled--;
  }

  pause(): void {
    this.isPaused = true;
    this.regulate();
  }

  resume(): void {
    this.isPaused = false;
    this.regulate();
  }

  stop(): Promise<void> {
    if (this.state === 'open') this.state = 'stopped';
    if (this.leavesWithChannel) return Promise.resolve();
    this.stopped ??= this.cancelInOrder();
    return this.stopped;
  }

  async close(): Promise<void> {
    if (this.state === 'closed') return;
    this.closing = this.leave();
    await this.closing;
  }

  cancelledByBroker(): void {
    const { cancelsOnTimeout } = this.channel.carrier.dialect;
    // Where the broker may have kept the consumer, closing the link must cancel it.
    if (!cancelsOnTimeout) this.isConsuming = false;
    const timedOut = cancelsOnTimeout ? 'a delivery was held past the consumer timeout, or ' : '';
    const message = `the broker cancelled the consumer of '${this.address}': ${timedOut}the queue was deleted or is unavailable`;
    this.lose(new AmqpError('CLOSED_BY_PEER', 'link', message));
  }

  lose(error: AmqpError): void {
    if (this.state === 'closed') return;
    void this.close();
    this.events.lost(error);
  }

  /**
   * A cancel would make the next consumer of a single-active-consumer queue the active one at once, and it would overtake
   * all that this one still holds. Closing the channel gives that back and passes the queue on in one step.
   */
  private get leavesWithChannel(): boolean {
    return this.isSingleActive && this.isConsuming && !this.presettled && this.channel.servesOnly(this);
  }

  /** As the broker sees it. */
  private get isFull(): boolean {
    return this.unsettled + this.channel.settlements.unsent >= this.prefetch;
  }

  /**
   * Each settlement draws another message. One that is on its way when a quorum queue gets the cancel goes back first,
   * and so jumps the line. So settlements wait behind the cancel, and the cancel waits for what earlier ones drew.
   */
  private async cancelInOrder(): Promise<void> {
    const { settlements, ended } = this.channel;
    const { settlesLate } = this.channel.carrier.dialect;
    const timeout = settlements.settlingMillis;
    settlements.cancelsAhead++;
    if (this.isConsuming && !this.presettled && settlesLate && timeout > 0 && !this.isFull) {
      const filled = new Gate();
      this.filled = filled;
      await within({ doing: 'waiting', scope: 'link', timeout, signal: ended.signal }, () => filled.wait()).catch(noop);
    }
    this.cancel();
    settlements.cancelsAhead--;
    settlements.flush();
    await this.cancelled;
  }

  private async leave(): Promise<void> {
    this.state = 'closed';
    const { channel } = this;
    if (this.leavesWithChannel) await channel.retire();
    // Requeued any sooner, they would only come back here.
    await this.stop();
    if (channel.consumers.get(this.tag) === this) channel.forgetConsumer(this);
    // A nack has no answer. Without one, the next consumer could start before the messages are back.
    if (channel.maySettle && channel.settlements.requeueAll(this) && channel.carrier.dialect.settlesLate)
      await channel.flow(true).catch(noop);
    this.events.closed?.();
  }

  private hold(tag: number): void {
    this.channel.settlements.delivered(tag, this);
    if (this.unsettled > this.mostUnsettled) throw protocolViolation('it delivered far past the prefetch');
  }

  private countBacklog(size: number): void {
    this.backlogBytes += size + BYTES_PER_DELIVERY;
    if (this.backlogBytes <= NO_ACK_BACKLOG_BYTES) return;
    this.regulate();
    if (this.backlogBytes > 4 * NO_ACK_BACKLOG_BYTES && this.unsettled > MOST_ON_THEIR_WAY) {
      throw protocolViolation('it goes on delivering to a consumer that was cancelled');
    }
  }

  /** Cancelling is the only way to hold a no-ack consumer back. Any other is held back by its prefetch. */
  private regulate(): void {
    const isGetter = this.tag === '';
    if (this.state !== 'open' || isGetter) return;
    const isBehind = this.backlogBytes > NO_ACK_BACKLOG_BYTES && this.unsettled > 1;
    // Neither an auto-delete queue nor a reply address survives a cancel.
    const survivesCancel = !this.isAutoDelete && this.address !== DIRECT_REPLY_TO;
    if (isBehind && this.isAutoDelete) this.lose(tooFarBehind(this.address));
    else if (isBehind || (this.isPaused && this.presettled && survivesCancel)) this.cancel();
    else if (!this.isConsuming && !this.isPaused) this.start().catch(noop);
  }

  private cancel(): void {
    if (!this.isConsuming) return;
    this.isConsuming = false;
    this.cancelled = this.channel.calls.call({ kind: 'basic.cancel', consumerTag: this.tag }).catch(noop);
  }
}

/** Its scope has the queue declared again, as after the loss of a channel. */
function tooFarBehind(queue: string): AmqpError {
  const message =
    `a consumer with settle: 'none' fell 64 MiB behind and was cancelled, which deletes the auto-delete queue '${queue}' ` +
    'and what it holds. A consumer that settles is held back by its prefetch instead';
  return new AmqpError('STALLED', 'session', message);
}
