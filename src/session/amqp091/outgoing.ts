import { BODY_FRAME, beginFrame, endFrame, FRAME_OVERHEAD, PAYLOAD_OFFSET } from '../../codec/amqp091/frames.js';
import { writeMessageProperties } from '../../codec/amqp091/message.js';
import {
  beginContentHeader,
  checkFrameSize,
  PROPERTIES_OFFSET,
  setBodySize,
  writeBody,
  writePublish,
} from '../../codec/amqp091/unrolled.js';
import { type ByteWriter, encodeWith } from '../../codec/byte-writer.js';
import { checkBody, inField } from '../../codec/checks.js';
import type { AnyMessage } from '../../codec/message.js';
import { Slab } from '../../codec/slab.js';
import { type AmqpError, closedError, invalidArgument, unsupported } from '../../support/errors.js';
import type { Output } from '../carrier.js';
import type { Target } from '../endpoints.js';
import type { Encoded, Obstacle, OutgoingEvents, OutgoingLink, Send } from '../links.js';
import type { Channel } from './channel.js';
import { withDeadline } from './deadlines.js';
import { bodyHash, headerHash, routeHash, UNMATCHABLE } from './fingerprint.js';

/** Past the method's ids and its reserved field. */
const ROUTE_OFFSET = PAYLOAD_OFFSET + 6;

interface Route {
  exchange: string;
  key: string;
  /** The field by which a message may name a key of its own. */
  override: 'key' | 'to' | undefined;
}

function routeOf(target: Target): Route {
  if ('queue' in target) return { exchange: '', key: target.queue, override: undefined };
  if ('exchange' in target) return { exchange: target.exchange, key: target.key ?? '', override: 'key' };
  if ('dynamic' in target) throw unsupported('dynamic nodes need AMQP 1.0; declare a queue without a name');
  return { exchange: '', key: target.address ?? '', override: target.address === null ? 'to' : undefined };
}

/** RabbitMQ strips this header from a message that it returns. */
function isAlteredInReturn({ headers }: AnyMessage): boolean {
  return headers?.BCC !== undefined;
}

function writeContent(writer: ByteWriter, body: Uint8Array | string): void {
  writer.content(body);
}

export class Outgoing091 implements OutgoingLink {
  readonly address: string | undefined;
  readonly confirms: boolean;
  readonly events: OutgoingEvents;
  private readonly channel: Channel;
  private readonly output: Output;
  private readonly route: Route;
  private readonly mandatory: boolean;
  /** The method frame, which is the same for every message that brings no key. */
  private readonly publishFrame: Buffer;
  private readonly publishHash: number;
  /** All that comes before the body of a message that has no other field. It starts with `publishFrame`. */
  private readonly prefix: Buffer;
  private readonly prefixHash: number;
  private readonly headerOffset: number;
  private readonly longestLoneBody: number;

  constructor(
    channel: Channel,
    target: Target,
    mode: 'confirmed' | 'transacted' | 'unconfirmed',
    events: OutgoingEvents,
  ) {
    const route = routeOf(target);
    this.channel = channel;
    this.output = channel.carrier.output;
    this.route = route;
    this.address = route.exchange === '' && route.key !== '' ? route.key : undefined;
    this.confirms = mode === 'confirmed';
    this.mandatory = mode !== 'unconfirmed';
    this.events = events;
    let headerOffset = 0;
    this.prefix = encodeWith((writer) => {
      writePublish(writer, channel.channel, route.exchange, route.key, this.mandatory);
      headerOffset = beginContentHeader(writer, channel.channel);
      writeMessageProperties(writer, {});
      endFrame(writer, headerOffset);
      beginFrame(writer, BODY_FRAME, channel.channel);
    }, undefined);
    const { view } = new Slab(this.prefix);
    this.headerOffset = headerOffset;
    this.publishFrame = this.prefix.subarray(0, headerOffset);
    this.publishHash = routeHash(view, ROUTE_OFFSET);
    this.prefixHash = headerHash(view, headerOffset, this.publishHash);
    // A character may take three bytes. A message that must name its address has more than a body.
    this.longestLoneBody = route.override === 'to' ? 0 : Math.floor((channel.frameSize - FRAME_OVERHEAD) / 3);
  }

  get writable(): boolean {
    return this.channel.mayPublish && !this.output.full;
  }

  get obstacle(): Obstacle | undefined {
    if (!this.channel.mayPublish) return this.channel.carrier.blocked === undefined ? 'credit' : 'alarm';
    return this.output.congested ? 'socket' : undefined;
  }

  write(message: AnyMessage, send: Send, isBodyOnly: boolean): void {
    const { output } = this;
    const start = output.offset;
    try {
      const body = isBodyOnly && send.mandatory ? checkBody(message.body) : '';
      if (body.length > 0 && body.length <= this.longestLoneBody) this.writeBodyOnly(body, send);
      else this.writeAny(message, send);
    } catch (error) {
      output.offset = start;
      throw error;
    }
    output.commit();
  }

  encode(message: AnyMessage): Encoded {
    const key = this.keyOf(message);
    const properties = encodeWith(writeMessageProperties, this.inDialect(message));
    this.checkHeaderSize(PROPERTIES_OFFSET + properties.length + 1);
    const bytes = encodeWith(writeContent, checkBody(message.body));
    return { bytes, properties, key, isUnmatchable: isAlteredInReturn(message) };
  }

  writeEncoded({ bytes, properties, key, isUnmatchable }: Encoded, send: Send): void {
    this.output.send((writer) => {
      const hash = this.writeMethod(key);
      const header = beginContentHeader(writer, this.channel.channel);
      writer.raw(properties as Buffer);
      this.writeRest(header, bytes, hash, send);
      if (isUnmatchable) send.fingerprint = UNMATCHABLE;
    }, undefined);
  }

  async close(): Promise<void> {
    this.end(closedError('link'));
  }

  end(error: AmqpError): void {
    if (this.channel.publishers.delete(this))
      this.events.ended(error, this.channel.confirms.removeSendsOf(this.events));
  }

  private writeAny(message: AnyMessage, send: Send): void {
    const hash = this.writeMethod(this.keyOf(message));
    const header = beginContentHeader(this.output, this.channel.channel);
    writeMessageProperties(this.output, this.inDialect(message));
    this.writeRest(header, checkBody(message.body), hash, send);
    if (isAlteredInReturn(message)) send.fingerprint = UNMATCHABLE;
  }

  private writeBodyOnly(body: Uint8Array | string, send: Send): void {
    const { output, prefix } = this;
    const header = output.offset + this.headerOffset;
    output.raw(prefix);
    const bodyFrame = output.offset - PAYLOAD_OFFSET;
    const size = output.content(body);
    endFrame(output, bodyFrame);
    setBodySize(output, header, size);
    this.published(send, bodyFrame, size, this.prefixHash);
  }

  private published(send: Send, bodyFrame: number, size: number, hash: number): void {
    send.owner = this.events;
    send.fingerprint = bodyHash(this.output.view, bodyFrame + PAYLOAD_OFFSET, size, hash);
    this.channel.confirms.published(this.confirms ? send : undefined);
  }

  private inDialect(message: AnyMessage): AnyMessage {
    return this.channel.carrier.dialect.expirationIsDeadline ? withDeadline(message) : message;
  }

  private keyOf({ key, to }: AnyMessage): Encoded['key'] {
    const { override } = this.route;
    if (key !== undefined && override !== 'key') throw invalidArgument('key needs a publisher on an exchange');
    if (to !== undefined && override !== 'to')
      throw invalidArgument('on 0-9-1, to needs a publisher on { address: null }');
    if (to === undefined && override === 'to') throw invalidArgument('a publisher on { address: null } needs to');
    return key ?? to;
  }

  /** Returns the route's fingerprint. */
  private writeMethod(key: Encoded['key']): number {
    const { output } = this;
    if (key === undefined) {
      output.raw(this.publishFrame);
      return this.publishHash;
    }
    const start = output.offset;
    try {
      writePublish(output, this.channel.channel, this.route.exchange, key, this.mandatory);
    } catch (error) {
      throw inField('the routing key', error);
    }
    return routeHash(output.view, start + ROUTE_OFFSET);
  }

  private writeRest(header: number, body: Uint8Array | string, hash: number, send: Send): void {
    const { output, channel } = this;
    endFrame(output, header);
    const bodyFrame = output.offset;
    this.checkHeaderSize(bodyFrame - header);
    const size = writeBody(output, channel.channel, body, channel.frameSize);
    setBodySize(output, header, size);
    // The method ends in its flags. What cannot be returned must not look like something that can.
    if (!send.mandatory) output.view.setUint8(header - 2, 0);
    this.published(send, bodyFrame, size, headerHash(output.view, header, send.mandatory ? hash : ~hash));
  }

  private checkHeaderSize(size: number): void {
    checkFrameSize("a message's properties and headers", size, this.channel.frameSize);
  }
}
