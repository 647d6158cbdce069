import { beginFrame, endFrame, METHOD_FRAME } from '../../codec/amqp091/frames.js';
import type { Method } from '../../codec/amqp091/methods.js';
import { writeShortString } from '../../codec/amqp091/table.js';
import { BASIC_DELIVER } from '../../codec/amqp091/unrolled.js';
import { type ByteWriter, encodeWith } from '../../codec/byte-writer.js';
import { Slab } from '../../codec/slab.js';
import type { Output } from '../../session/carrier.js';
import { Window } from '../../support/window.js';
import { append } from '../bytes.js';
import type { Consumer } from '../consumers.js';
import type { Message, Route } from '../message.js';
import type { Queue } from '../queue.js';
import { refuse } from '../refusals.js';
import { uniqueName } from '../virtual-host.js';
import type { Channel } from './channel.js';
import { writeContent } from './content.js';

/** `abandon` requeues, and counts as a failed delivery. */
export type Settlement = 'remove' | 'requeue' | 'discard' | 'abandon';

/** Stands for no limit. V8 keeps it as a small integer, which `Infinity` is not. */
const UNLIMITED = 2 ** 30 - 1;

/** Who has an unacknowledged message: a consumer, or one basic.get. */
interface Owner {
  readonly queue: Queue;
  acknowledged(): void;
}

/** One channel's consumers, and the messages that they have yet to acknowledge. */
export class Deliveries {
  readonly channel: Channel;
  readonly consumers = new Map<string, Subscription>();
  /** The limit of each consumer from now on. */
  consumerPrefetch = UNLIMITED;
  /** The limit on all the channel's consumers together, and how many messages they hold. */
  globalPrefetch = UNLIMITED;
  heldByConsumers = 0;
  private replyQueue: Queue | undefined = undefined;
  private readonly unacknowledged = new Window<Message>();
  private nextTag = 1;

  constructor(channel: Channel) {
    this.channel = channel;
  }

  /** What direct reply-to stands for on this channel, while it has a consumer for it. */
  get replyAddress(): string | undefined {
    return this.replyQueue?.isDeleted === false ? this.replyQueue.name : undefined;
  }

  /** As on RabbitMQ, setting the limit for each consumer lifts the global one. */
  qos(count: number, isGlobal: boolean): void {
    this.globalPrefetch = (isGlobal && count) || UNLIMITED;
    if (!isGlobal) this.consumerPrefetch = count || UNLIMITED;
    this.scheduleDispatch();
  }

  /** Returns the consumer's tag. */
  consume(queue: Queue, { consumerTag, noAck, exclusive, arguments: table }: Method<'basic.consume'>): string {
    const { isQuorum } = queue.settings;
    const { 'x-priority': priority = 0 } = table;
    if ('x-stream-offset' in table) {
      const type = `rabbit_${isQuorum ? 'quorum' : 'classic'}_queue`;
      throw refuse('PRECONDITION_FAILED', `invalid arg 'x-stream-offset' for ${queue.label} of queue type ${type}`);
    }
    if (!Number.isInteger(priority)) throw refuse('PRECONDITION_FAILED', `invalid arg 'x-priority' for ${queue.label}`);
    if (isQuorum && this.globalPrefetch !== UNLIMITED) {
      throw refuse('UNSUPPORTED', `${queue.label} does not support global qos`, 'connection');
    }
    const tag = consumerTag || uniqueName('amq.ctag');
    if (this.consumers.has(tag)) throw refuse('NOT_ALLOWED', `attempt to reuse consumer tag '${tag}'`, 'connection');
    const consumer = new Subscription(this, queue, tag, noAck, priority as number);
    queue.subscribe(consumer, exclusive);
    this.consumers.set(tag, consumer);
    return tag;
  }

  consumeReplies(method: Method<'basic.consume'>): string {
    if (!method.noAck) throw refuse('PRECONDITION_FAILED', 'reply consumer cannot acknowledge');
    if (this.replyAddress !== undefined) throw refuse('PRECONDITION_FAILED', 'reply consumer already set');
    this.replyQueue = this.channel.connection.vhost.declareReplyQueue(true);
    return this.consume(this.replyQueue, method);
  }

  cancel(tag: string): void {
    const consumer = this.consumers.get(tag);
    this.consumers.delete(tag);
    consumer?.queue.unsubscribe(consumer);
  }

  /** Returns whether there was a message. */
  get(queue: Queue, noAck: boolean): boolean {
    if (queue.settings.isQuorum && queue.settings.singleActiveConsumer) {
      throw refuse(
        'RESOURCE_LOCKED',
        `basic.get is not supported by ${queue.label}, which has a single active consumer`,
      );
    }
    const message = queue.get();
    if (message === undefined) return false;
    const { exchange, key: routingKey } = message.route;
    const facts = { deliveryTag: this.nextTag, redelivered: message.returns > 0, messageCount: queue.size };
    this.channel.send({ kind: 'basic.get-ok', exchange, routingKey, ...facts });
    this.finishDelivery(message, { queue, acknowledged() {} }, noAck);
    return true;
  }

  /** Writes a basic.deliver, of which `prefix` is the part up to the delivery tag. */
  writeDeliver(prefix: Slab, { route, returns }: Message): void {
    const { output } = this.channel.connection;
    const start = output.offset;
    append(output, prefix, 0, prefix.bytes.length);
    output.u64(this.nextTag);
    output.u8(returns > 0 ? 1 : 0);
    route.encoded091 ??= new Slab(encodeWith(writeRoute, route));
    append(output, route.encoded091, 0, route.encoded091.bytes.length);
    endFrame(output, start);
  }

  /** Writes the content that follows a basic.deliver or a basic.get-ok, and records who has the message. */
  finishDelivery(message: Message, owner: Owner, noAck: boolean): void {
    const { number, connection } = this.channel;
    writeContent(connection.output, number, connection.frameSize, message, owner.queue.settings.isQuorum);
    connection.output.commit();
    const tag = this.nextTag++;
    if (noAck) {
      owner.queue.remove(message);
      return;
    }
    message.owner = owner;
    this.unacknowledged.put(tag, message);
  }

  /** For an ack, a nack or a reject. With `multiple`, tag 0 stands for all. */
  settle(tag: number, multiple: boolean, settlement: Settlement): void {
    const isAll = multiple && tag === 0;
    if (!isAll && (this.unacknowledged.get(tag) === undefined || this.channel.transaction?.settlements.has(tag))) {
      throw refuse('PRECONDITION_FAILED', `unknown delivery tag ${tag}`);
    }
    if (multiple) this.unacknowledged.each(0, isAll ? this.nextTag : tag, (each) => this.settleOne(each, settlement));
    else this.settleOne(tag, settlement);
  }

  /** At once, even in a transaction, but for the deliveries that it has settled. */
  requeueAll(settlement: 'requeue' | 'abandon'): void {
    this.unacknowledged.each(0, this.nextTag, (tag) => {
      if (!this.channel.transaction?.settlements.has(tag)) this.apply(tag, settlement);
    });
  }

  apply(tag: number, settlement: Settlement): void {
    const message = this.unacknowledged.take(tag) as Message;
    const owner = message.owner as Owner;
    const { queue } = owner;
    owner.acknowledged();
    if (settlement === 'remove') queue.remove(message);
    else if (settlement === 'discard') queue.discard(message, 'rejected');
    else queue.requeue(message, settlement === 'abandon');
  }

  /** The channel has room again. A different queue goes first each time, so that a busy one does not starve the rest. */
  scheduleDispatch(): void {
    const { consumers } = this;
    for (const { queue } of consumers.values()) queue.scheduleDispatch();
    const [first] = consumers;
    if (first !== undefined && consumers.delete(first[0])) consumers.set(...first);
  }

  close(): void {
    for (const tag of this.consumers.keys()) this.cancel(tag);
    // It has no consumer to end with if its basic.consume was refused.
    if (this.replyQueue !== undefined) this.channel.connection.vhost.dropQueue(this.replyQueue);
    this.requeueAll('abandon');
  }

  private settleOne(tag: number, settlement: Settlement): void {
    const { transaction } = this.channel;
    if (transaction === undefined) this.apply(tag, settlement);
    else if (!transaction.settlements.has(tag)) transaction.settlements.set(tag, settlement);
  }
}

class Subscription implements Consumer, Owner {
  readonly queue: Queue;
  readonly priority: number;
  /** How many more messages its prefetch allows. */
  private credit: number;
  private readonly deliveries: Deliveries;
  private readonly output: Output;
  private readonly tag: string;
  private readonly noAck: boolean;
  private readonly prefix: Slab;

  constructor(deliveries: Deliveries, queue: Queue, tag: string, noAck: boolean, priority: number) {
    this.deliveries = deliveries;
    this.output = deliveries.channel.connection.output;
    this.queue = queue;
    this.tag = tag;
    this.noAck = noAck;
    this.priority = priority;
    this.credit = deliveries.consumerPrefetch;
    this.prefix = new Slab(
      encodeWith((writer) => {
        beginFrame(writer, METHOD_FRAME, deliveries.channel.number);
        writer.u32(BASIC_DELIVER);
        writeShortString(writer, tag);
      }, undefined),
    );
  }

  get isReady(): boolean {
    const { heldByConsumers, globalPrefetch } = this.deliveries;
    return (this.noAck || (this.credit > 0 && heldByConsumers < globalPrefetch)) && !this.output.congested;
  }

  deliver(message: Message): void {
    const { deliveries, noAck } = this;
    if (!noAck) {
      this.credit--;
      deliveries.heldByConsumers++;
    }
    deliveries.writeDeliver(this.prefix, message);
    deliveries.finishDelivery(message, this, noAck);
  }

  acknowledged(): void {
    const { deliveries } = this;
    if (deliveries.heldByConsumers-- === deliveries.globalPrefetch) deliveries.scheduleDispatch();
    if (this.credit++ === 0) this.queue.scheduleDispatch();
  }

  queueDeleted(): void {
    const { channel, consumers } = this.deliveries;
    consumers.delete(this.tag);
    if (channel.connection.capabilities.consumer_cancel_notify === true) {
      channel.send({ kind: 'basic.cancel', consumerTag: this.tag, nowait: true });
    }
  }
}

function writeRoute(writer: ByteWriter, { exchange, key }: Route): void {
  writeShortString(writer, exchange);
  writeShortString(writer, key);
}
