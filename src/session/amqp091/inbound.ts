import { BODY_FRAME, HEADER_FRAME, PAYLOAD_OFFSET } from '../../codec/amqp091/frames.js';
import { type Method, readMethod } from '../../codec/amqp091/methods.js';
import { ACK_FRAME_SIZE, BASIC_ACK, BASIC_DELIVER, endOfFrame, getCount } from '../../codec/amqp091/unrolled.js';
import type { Slab } from '../../codec/slab.js';
import { AmqpError, codecError, protocolViolation } from '../../errors.js';
import type { ClientCarrier } from '../carrier.js';
import { tooLarge } from '../refusals.js';
import type { Channel } from './channel.js';
import { Content, type ContentSink } from './content.js';
import { bodyPrint, headerPrint, routePrint, UNMATCHABLE } from './fingerprint.js';
import type { Incoming091 } from './incoming.js';
import { Message091, payloadReader } from './message.js';

const ARGUMENTS_OFFSET = PAYLOAD_OFFSET + 4;

export function decodeMethod(slab: Slab, start: number): Method {
  const reader = payloadReader(slab, start);
  const method = readMethod(reader);
  reader.expectEnd();
  return method;
}

/** Sorts one channel's frames: confirms and messages are read in place, and other methods go to the channel decoded. */
export class Inbound implements ContentSink {
  /** Spares the next delivery a look-up, as it is likely to be for the same consumer. */
  recent: Incoming091 | undefined = undefined;
  private readonly channel: Channel;
  private readonly number: number;
  private readonly input: ClientCarrier['input'];
  private readonly assembler: Content;
  /** Whom the content now arriving is for, under which tag; or else the method that it follows. */
  private link: Incoming091 | undefined = undefined;
  private tag = 0;
  private announced: Method<'basic.return' | 'basic.get-ok'> | undefined = undefined;

  constructor(channel: Channel) {
    this.channel = channel;
    this.number = channel.channel;
    this.input = channel.carrier.input;
    this.assembler = new Content(this, channel.carrier.maxMessageSize);
  }

  frame(type: number, slab: Slab, start: number, end: number): void {
    const { assembler } = this;
    if (type !== assembler.expected)
      throw protocolViolation(`a frame of type ${type} came where ${assembler.expected} was due`);
    if (type === BODY_FRAME) assembler.body(slab, start, end);
    else if (type === HEADER_FRAME) assembler.header(slab, start, end);
    else this.method(slab, start, end);
  }

  release(): void {
    this.assembler.release();
  }

  content(content: Content, slab: Slab, start: number, end: number): void {
    const { announced } = this;
    if (announced?.kind === 'basic.return') {
      const { methodSlab, methodStart, headerSlab, headerStart } = content;
      const textAt = methodStart + ARGUMENTS_OFFSET + 2;
      const route = routePrint(methodSlab.view, textAt + 1 + methodSlab.view.getUint8(textAt));
      this.returned(
        announced,
        bodyPrint(slab.view, start, end - start, headerPrint(headerSlab.view, headerStart, route)),
      );
      return;
    }
    this.link?.deliver(this.tag, new Message091(content, slab, start, end), end - start);
    if (announced !== undefined) this.channel.calls.answer(announced);
  }

  oversized(content: Content): void {
    const { announced } = this;
    if (announced?.kind === 'basic.return') {
      this.returned(announced, UNMATCHABLE);
      return;
    }
    this.link?.decline(this.tag, tooLarge(content.bodySize, this.channel.carrier.maxMessageSize, 'our'));
    if (announced !== undefined) this.channel.calls.answer(announced);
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

  private deliver(slab: Slab, start: number, end: number): void {
    const nameAt = start + ARGUMENTS_OFFSET + 1;
    const tagAt = nameAt + slab.view.getUint8(nameAt - 1);
    if (tagAt + 12 > end) throw codecError('basic.deliver is cut short');
    if (this.recent === undefined || !isSame(this.recent.tagBytes, slab.bytes, nameAt, tagAt)) {
      const name = payloadReader(slab, start, nameAt - start).key(tagAt - nameAt);
      this.recent = this.channel.consumers.get(name as string);
      if (this.recent === undefined) throw protocolViolation('it delivered to a consumer that does not exist');
    }
    this.link = this.recent;
    this.tag = getCount(slab.view, tagAt);
    this.announced = undefined;
    this.assembler.begin(slab, start);
    this.takeContentAhead(slab, end);
  }

  /** A delivery's header and body mostly lie right behind it, and need not each find their way here again. */
  private takeContentAhead(slab: Slab, start: number): void {
    const { assembler, input, number } = this;
    const limit = input.availableAfter(slab, start);
    const headerEnd = endOfFrame(slab.view, start, limit, HEADER_FRAME, number);
    if (headerEnd === 0) return;
    input.skipTo(headerEnd);
    assembler.header(slab, start, headerEnd);
    const bodyEnd = assembler.expected === BODY_FRAME ? endOfFrame(slab.view, headerEnd, limit, BODY_FRAME, number) : 0;
    if (bodyEnd === 0) return;
    input.skipTo(bodyEnd);
    assembler.body(slab, headerEnd, bodyEnd);
  }

  private otherMethod(method: Method, slab: Slab, start: number): void {
    if (method.kind !== 'basic.return' && method.kind !== 'basic.get-ok') {
      this.channel.method(method);
      return;
    }
    if (method.kind === 'basic.get-ok') {
      if (!this.channel.calls.awaits('basic.get')) throw protocolViolation('it sent basic.get-ok unasked');
      this.link = this.channel.getter;
      this.tag = Number(method.deliveryTag);
    }
    this.announced = method;
    this.assembler.begin(slab, start);
  }

  private returned(method: Method<'basic.return'>, fingerprint: number): void {
    const { replyCode: brokerCode, replyText: brokerText, exchange, routingKey } = method;
    const where =
      exchange === ''
        ? `there is no queue '${routingKey}'`
        : `exchange '${exchange}' routes key '${routingKey}' to no queue`;
    const error = new AmqpError('UNROUTABLE', 'message', `the broker returned the message: ${where}`, {
      brokerCode,
      brokerText,
    });
    this.channel.returned(fingerprint, error);
  }
}

function isSame(expected: Buffer, bytes: Buffer, start: number, end: number): boolean {
  if (expected.length !== end - start) return false;
  for (let at = start; at < end; at++) if (bytes[at] !== expected[at - start]) return false;
  return true;
}
