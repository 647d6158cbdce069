/**
 * The frames that come in on one channel.
 *
 * A message is a method, a content header and any number of body frames. Most lie whole in one read, and `takeRun` takes
 * those straight from the slab, one after another. Any other is put together frame by frame in `Content`. Acks of our
 * publishes are read in place too, and every other method is decoded and given to the channel.
 */
import { BODY_FRAME, HEADER_FRAME, METHOD_FRAME, PAYLOAD_OFFSET } from '../../codec/amqp091/frames.js';
import { type Method, readMethod } from '../../codec/amqp091/methods.js';
import {
  ACK_FRAME_SIZE,
  AFTER_CONSUMER_TAG,
  BASIC_ACK,
  BASIC_DELIVER,
  deliveryTagAt,
  getCount,
  QuickDelivery,
} from '../../codec/amqp091/unrolled.js';
import type { ByteReader } from '../../codec/byte-reader.js';
import { nameOf } from '../../codec/names.js';
import type { Slab } from '../../codec/slab.js';
import { AmqpError, codecError, protocolViolation } from '../../support/errors.js';
import type { Input } from '../carrier.js';
import { tooLarge, UNROUTABLE_ADVICE } from '../refusals.js';
import type { Channel } from './channel.js';
import { Content, type ContentSink } from './content.js';
import { bodyHash, headerHash, routeHash, UNMATCHABLE } from './fingerprint.js';
import type { Incoming091 } from './incoming.js';
import { Message091, payloadReader } from './message.js';

const ARGUMENTS_OFFSET = PAYLOAD_OFFSET + 4;

const MOST_FORMER_CONSUMERS = 16;
const RESOURCE_ERROR = 506;

const quick = new QuickDelivery();

export function decodeMethod(slab: Slab, start: number): Method {
  const reader = payloadReader(slab, start);
  const method = readMethod(reader);
  reader.expectEnd();
  return method;
}

export class Inbound implements ContentSink {
  /** Spares the next delivery a look-up, as it is likely to be for the same consumer. */
  private recent: Incoming091 | undefined = undefined;
  /** The latest consumers to have been cancelled, by tag. A late delivery for one must not break the connection. */
  private former: Map<string, Incoming091> | undefined = undefined;
  private readonly channel: Channel;
  private readonly number: number;
  private readonly maxSize: number;
  private readonly input: Input;
  /** Made when a message first comes in pieces. */
  private assembler: Content | undefined = undefined;
  /** For the message now arriving: its consumer and delivery tag, and its method unless that is `basic.deliver`. */
  private link: Incoming091 | undefined = undefined;
  private tag = 0;
  private announced: Method<'basic.return' | 'basic.get-ok'> | undefined = undefined;

  constructor(channel: Channel) {
    this.channel = channel;
    this.number = channel.channel;
    this.input = channel.carrier.input;
    this.maxSize = channel.carrier.maxMessageSize;
  }

  frame(type: number, slab: Slab, start: number, end: number): void {
    const { assembler } = this;
    const expected = assembler?.expected ?? METHOD_FRAME;
    if (type !== expected) this.interrupted(type, expected, slab, start);
    else if (type === BODY_FRAME) assembler?.body(slab, start, end);
    else if (type === HEADER_FRAME) assembler?.header(slab, start, end);
    else this.method(slab, start, end);
  }

  cancelled(link: Incoming091): void {
    this.recent = undefined;
    this.former ??= new Map();
    this.former.set(link.tag, link);
    if (this.former.size > MOST_FORMER_CONSUMERS) this.former.delete(this.former.keys().next().value as string);
  }

  release(): void {
    this.assembler?.release();
  }

  content(content: Content, slab: Slab, start: number, end: number): void {
    const { announced } = this;
    const { methodSlab, methodStart, headerSlab, headerStart } = content;
    if (announced?.kind === 'basic.return') {
      const textAt = methodStart + ARGUMENTS_OFFSET + 2;
      const route = routeHash(methodSlab.view, textAt + 1 + methodSlab.view.getUint8(textAt));
      this.returned(
        announced,
        bodyHash(slab.view, start, end - start, headerHash(headerSlab.view, headerStart, route)),
      );
      return;
    }
    const message = new Message091(methodSlab, methodStart, headerSlab, headerStart, slab, start, end);
    this.link?.deliver(this.tag, message, end - start);
    if (announced !== undefined) this.channel.calls.answer(announced);
  }

  oversized(content: Content): void {
    const { announced } = this;
    if (announced?.kind === 'basic.return') {
      this.returned(announced, UNMATCHABLE);
      return;
    }
    this.link?.decline(this.tag, tooLarge(content.bodySize, this.maxSize, 'our'));
    if (announced !== undefined) this.channel.calls.answer(announced);
  }

  /** Only the channel's close may cut a message short. */
  private interrupted(type: number, expected: number, slab: Slab, start: number): void {
    const method = type === METHOD_FRAME ? decodeMethod(slab, start) : undefined;
    if (method?.kind !== 'channel.close') {
      throw protocolViolation(`a frame of type ${type} came where ${expected} was due`);
    }
    this.assembler = undefined;
    this.channel.method(method);
  }

  private method(slab: Slab, start: number, end: number): void {
    const { view } = slab;
    const code = end - start > ARGUMENTS_OFFSET ? view.getInt32(start + PAYLOAD_OFFSET) : 0;
    if (code === BASIC_DELIVER) {
      this.deliver(slab, start, end);
    } else if (code === BASIC_ACK && end - start === ACK_FRAME_SIZE) {
      const multiple = (view.getUint8(end - 2) & 1) === 1;
      this.channel.confirms.answer(getCount(view, start + ARGUMENTS_OFFSET), multiple, true);
    } else {
      this.otherMethod(decodeMethod(slab, start), slab, start);
    }
  }

  /** Takes every delivery from `first` on that lies whole in three frames. Returns whether there was one. */
  private takeRun(slab: Slab, first: number, limit: number): boolean {
    let start = first;
    while (quick.read(slab.view, start, limit, this.number) && quick.bodySize <= this.maxSize && this.channel.isOpen) {
      const { tag, headerStart, bodySize, end } = quick;
      this.input.skipTo(end);
      const message = new Message091(slab, start, slab, headerStart, slab, end - 1 - bodySize, end - 1);
      this.consumerOf(slab, start).deliver(tag, message, bodySize);
      start = end;
    }
    return start !== first;
  }

  private deliver(slab: Slab, start: number, end: number): void {
    if (this.takeRun(slab, start, this.input.availableAfter(slab, end))) return;
    const tagAt = deliveryTagAt(slab.view, start);
    if (tagAt + AFTER_CONSUMER_TAG > end) throw codecError('basic.deliver is cut short');
    this.expectContent(this.consumerOf(slab, start), getCount(slab.view, tagAt), undefined, slab, start);
  }

  private consumerOf(slab: Slab, start: number): Incoming091 {
    const { recent } = this;
    const isRecent = recent !== undefined && isAt(recent.tagBytes, slab.bytes, start + ARGUMENTS_OFFSET);
    return isRecent ? recent : this.lookUp(payloadReader(slab, start, ARGUMENTS_OFFSET));
  }

  private lookUp(reader: ByteReader): Incoming091 {
    const tag = nameOf(reader.key(reader.u8()));
    this.recent = this.channel.consumers.get(tag);
    const link = this.recent ?? this.former?.get(tag);
    if (link === undefined) throw protocolViolation('it delivered to a consumer that does not exist');
    return link;
  }

  private expectContent(
    link: Incoming091 | undefined,
    tag: number,
    announced: Inbound['announced'],
    slab: Slab,
    start: number,
  ): void {
    this.link = link;
    this.tag = tag;
    this.announced = announced;
    this.assembler ??= new Content(this, this.maxSize, this.input);
    this.assembler.begin(slab, start);
  }

  private otherMethod(method: Method, slab: Slab, start: number): void {
    if (method.kind === 'basic.return') {
      this.expectContent(undefined, 0, method, slab, start);
    } else if (method.kind === 'basic.get-ok') {
      if (!this.channel.calls.awaits('basic.get')) throw protocolViolation('it sent basic.get-ok unasked');
      this.expectContent(this.channel.getter, Number(method.deliveryTag), method, slab, start);
    } else {
      this.channel.method(method);
    }
  }

  private returned(method: Method<'basic.return'>, fingerprint: number): void {
    const { replyCode: brokerCode, replyText: brokerText, exchange, routingKey } = method;
    if (brokerCode === RESOURCE_ERROR) {
      const meaning = `the broker returned the message, as its queue is full: ${brokerText}`;
      this.channel.returned(fingerprint, new AmqpError('REFUSED', 'message', meaning, { brokerCode, brokerText }));
      return;
    }
    const where =
      exchange === ''
        ? `there is no queue '${routingKey}'`
        : `exchange '${exchange}' routes key '${routingKey}' to no queue`;
    const error = new AmqpError(
      'UNROUTABLE',
      'message',
      `the broker returned the message: ${where}. ${UNROUTABLE_ADVICE}`,
      {
        brokerCode,
        brokerText,
      },
    );
    this.channel.returned(fingerprint, error);
  }
}

function isAt(shortString: Buffer, bytes: Buffer, start: number): boolean {
  const { length } = shortString;
  if (bytes[start] !== length) return false;
  for (let index = 0; index < length; index++) if (bytes[start + 1 + index] !== shortString[index]) return false;
  return true;
}
