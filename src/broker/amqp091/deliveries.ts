import { BODY_FRAME, beginFrame, endFrame, FRAME_OVERHEAD, METHOD_FRAME } from '../../codec/amqp091/frames.js';
import type { Method } from '../../codec/amqp091/methods.js';
import { writeProperties } from '../../codec/amqp091/properties.js';
import { writeShortString } from '../../codec/amqp091/table.js';
import { BASIC_DELIVER, beginContentHeader, setBodySize, writeBody } from '../../codec/amqp091/unrolled.js';
import { type ByteWriter, encodeWith } from '../../codec/byte-writer.js';
import type { Output } from '../../session/carrier.js';
import { Window } from '../../support/window.js';
import { append } from '../bytes.js';
import { deliveredAs091 } from '../history.js';
import { uniqueName } from '../host.js';
import type { Message, Route } from '../message.js';
import type { Consumer, Queue } from '../queue.js';
import { named, notImplemented, refuse } from '../refusals.js';
import type { Channel } from './channel.js';

type Fate = 'remove' | 'requeue' | 'discard' | 'abandon';

/** The owner of an unacknowledged message: a consumer, or one basic.get. */
interface Holder {
  readonly queue: Queue;
  room: number;
}

/** One channel's consumers, and the messages that they have yet to acknowledge. */
export class Deliveries {
  readonly channel: Channel;
  readonly consumers = new Map<string, Subscription>();
  /** For each consumer from now on. 0 is no limit. */
  prefetch = 0;
  private readonly unacknowledged = new Window<Message>();
  private nextTag = 1;

  constructor(channel: Channel) {
    this.channel = channel;
  }

  /** Returns the consumer's tag. */
  consume(queue: Queue, { consumerTag, noAck, noLocal, exclusive, arguments: table }: Method<'basic.consume'>): string {
    if ('x-stream-offset' in table) {
      const type = `rabbit_${queue.isQuorum ? 'quorum' : 'classic'}_queue`;
      throw refuse(
        'PRECONDITION_FAILED',
        `invalid arg 'x-stream-offset' for ${named('queue', queue.name)} of queue type ${type}`,
      );
    }
    const extension = noLocal ? 'no-local' : Object.keys(table).find((name) => name.startsWith('x-'));
    if (extension !== undefined) throw notImplemented(`the consumer argument ${extension}`);
    const tag = consumerTag || uniqueName('amq.ctag');
    if (this.consumers.has(tag)) throw refuse('NOT_ALLOWED', `attempt to reuse consumer tag '${tag}'`, 'connection');
    const consumer = new Subscription(this, queue, tag, noAck);
    queue.subscribe(consumer, exclusive);
    this.consumers.set(tag, consumer);
    return tag;
  }

  cancel(tag: string): void {
    const consumer = this.consumers.get(tag);
    this.consumers.delete(tag);
    consumer?.queue.unsubscribe(consumer);
  }

  /** Returns whether there was a message. */
  get(queue: Queue, noAck: boolean): boolean {
    const message = queue.get();
    if (message === undefined) return false;
    const { exchange, key: routingKey } = message.route;
    const facts = { deliveryTag: this.nextTag, redelivered: message.returns > 0, messageCount: queue.size };
    this.channel.send({ kind: 'basic.get-ok', exchange, routingKey, ...facts });
    this.hand(message, { queue, room: 0 }, noAck);
    return true;
  }

  /** Writes a basic.deliver, of which `prefix` is the part up to the delivery tag. */
  announce(prefix: Buffer, { route, returns }: Message): void {
    const { output } = this.channel.peer;
    const start = output.offset;
    output.raw(prefix);
    output.u64(this.nextTag);
    output.u8(returns > 0 ? 1 : 0);
    route.encoded091 ??= encodeWith(writeRoute, route);
    output.raw(route.encoded091);
    endFrame(output, start);
  }

  /** Writes the content that follows a basic.deliver or a basic.get-ok. */
  hand(message: Message, holder: Holder, noAck: boolean): void {
    const { number, peer } = this.channel;
    const isCounted = holder.queue.isQuorum && message.returns > 0;
    if (message.protocol === '0-9-1' && message.route.history === undefined && !isCounted) {
      writeAsStored(peer.output, number, peer.frameSize, message);
    } else {
      writeConverted(peer.output, number, peer.frameSize, message, isCounted);
    }
    peer.output.commit();
    const tag = this.nextTag++;
    if (noAck) {
      holder.queue.remove(message);
      return;
    }
    holder.room--;
    message.owner = holder;
    this.unacknowledged.put(tag, message);
  }

  /** With `multiple`, tag 0 stands for all. */
  settle(tag: number, multiple: boolean, fate: Fate): void {
    const isAll = multiple && tag === 0;
    if (!isAll && this.unacknowledged.get(tag) === undefined) {
      throw refuse('PRECONDITION_FAILED', `unknown delivery tag ${tag}`);
    }
    if (multiple) this.unacknowledged.each(0, isAll ? this.nextTag : tag, (each) => this.settleOne(each, fate));
    else this.settleOne(tag, fate);
  }

  wake(): void {
    for (const { queue } of this.consumers.values()) queue.wake();
  }

  close(): void {
    for (const tag of this.consumers.keys()) this.cancel(tag);
    this.settle(0, true, 'abandon');
  }

  private settleOne(tag: number, fate: Fate): void {
    const message = this.unacknowledged.take(tag) as Message;
    const holder = message.owner as Holder;
    const { queue } = holder;
    if (holder.room++ === 0) queue.wake();
    if (fate === 'remove') queue.remove(message);
    else if (fate === 'discard') queue.discard(message, 'rejected');
    else queue.requeue(message, fate === 'abandon');
  }
}

class Subscription implements Consumer, Holder {
  readonly queue: Queue;
  room: number;
  private readonly deliveries: Deliveries;
  private readonly output: Output;
  private readonly tag: string;
  private readonly noAck: boolean;
  private readonly prefix: Buffer;

  constructor(deliveries: Deliveries, queue: Queue, tag: string, noAck: boolean) {
    this.deliveries = deliveries;
    this.output = deliveries.channel.peer.output;
    this.queue = queue;
    this.tag = tag;
    this.noAck = noAck;
    this.room = deliveries.prefetch || 2 ** 30 - 1;
    this.prefix = encodeWith((writer) => {
      beginFrame(writer, METHOD_FRAME, deliveries.channel.number);
      writer.u32(BASIC_DELIVER);
      writeShortString(writer, tag);
    }, undefined);
  }

  get isReady(): boolean {
    return this.room > 0 && !this.output.congested;
  }

  deliver(message: Message): void {
    this.deliveries.announce(this.prefix, message);
    this.deliveries.hand(message, this, this.noAck);
  }

  queueDeleted(): void {
    const { channel, consumers } = this.deliveries;
    consumers.delete(this.tag);
    if (channel.peer.capabilities.consumer_cancel_notify === true) {
      channel.send({ kind: 'basic.cancel', consumerTag: this.tag, nowait: true });
    }
  }
}

function writeRoute(writer: ByteWriter, { exchange, key }: Route): void {
  writeShortString(writer, exchange);
  writeShortString(writer, key);
}

function writeAsStored(writer: ByteWriter, channel: number, frameSize: number, message: Message): void {
  const { page, start, split, end } = message;
  const header = beginContentHeader(writer, channel);
  setBodySize(writer, header, end - split);
  append(writer, page.slab, start, split);
  endFrame(writer, header);
  if (end - split > frameSize - FRAME_OVERHEAD) {
    writeBody(writer, channel, page.slab.slice(split, end), frameSize);
  } else if (end > split) {
    const body = beginFrame(writer, BODY_FRAME, channel);
    append(writer, page.slab, split, end);
    endFrame(writer, body);
  }
}

function writeConverted(
  writer: ByteWriter,
  channel: number,
  frameSize: number,
  message: Message,
  isCounted: boolean,
): void {
  const { properties, body } = deliveredAs091(message, isCounted);
  const header = beginContentHeader(writer, channel);
  writeProperties(writer, properties);
  endFrame(writer, header);
  setBodySize(writer, header, writeBody(writer, channel, body, frameSize));
}
