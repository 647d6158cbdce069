import { endFrame, METHOD_FRAME, PAYLOAD_OFFSET } from '../../codec/amqp091/frames.js';
import type { Method } from '../../codec/amqp091/methods.js';
import { readProperties } from '../../codec/amqp091/properties.js';
import {
  beginContentHeader,
  PROPERTIES_OFFSET,
  setBodySize,
  writeAck,
  writeBody,
} from '../../codec/amqp091/unrolled.js';
import { ByteReader } from '../../codec/byte-reader.js';
import type { Slab } from '../../codec/slab.js';
import { Content, type ContentSink } from '../../session/amqp091/content.js';
import { decodeMethod } from '../../session/amqp091/inbound.js';
import type { Batch } from '../../session/carrier.js';
import { append, SeenBytes } from '../bytes.js';
import { Arrival, MAX_MESSAGE_SIZE, Route } from '../message.js';
import { RecentMap } from '../recent-map.js';
import { notImplemented, refuse } from '../refusals.js';
import type { Channel } from './channel.js';

const LONGEST_PASSED_OVER = 16 * MAX_MESSAGE_SIZE;

/** A basic.publish, decoded once for all the messages that repeat its bytes. */
interface Publish {
  route: Route;
  mandatory: boolean;
}

/** The messages that a client publishes on one channel, and their confirms, which go out once for each turn. */
export class Publishes implements ContentSink, Batch {
  isDeferred = false;
  readonly assembler = new Content(this, MAX_MESSAGE_SIZE);
  isConfirming = false;
  private readonly channel: Channel;
  private readonly arrival = new Arrival('0-9-1');
  private readonly known = new RecentMap<Publish>();
  private readonly seen = new SeenBytes();
  private current: Publish | undefined = undefined;
  private taken = 0;
  private confirmed = 0;

  constructor(channel: Channel) {
    this.channel = channel;
  }

  begin(slab: Slab, start: number, end: number): void {
    if (!this.seen.areAt(slab.view, start, end)) {
      const key = slab.bytes.toString('latin1', start, end);
      this.current = this.known.get(key) ?? this.known.add(key, decodePublish(slab, start));
      this.seen.keep(slab, start, end);
    }
    this.assembler.begin(slab, start);
  }

  content({ headerSlab, headerStart }: Content, slab: Slab, start: number, end: number): void {
    const { arrival } = this;
    const { peer } = this.channel;
    const { route, mandatory } = this.current as Publish;
    const headerEnd = headerStart + PAYLOAD_OFFSET + headerSlab.view.getUint32(headerStart + 3);
    arrival.setHead(headerSlab, headerStart + PROPERTIES_OFFSET, headerEnd);
    arrival.setRest(slab, start, end);
    inspectProperties(arrival);
    if (peer.host.publish(route, arrival)) peer.published();
    else if (mandatory) this.giveBack(route);
    if (this.isConfirming) this.taken++;
    peer.output.defer(this);
  }

  /** A body that is too large is passed over first: amqplib trips if its channel closes in the middle of one. */
  body(slab: Slab, start: number, end: number): void {
    const { assembler } = this;
    assembler.body(slab, start, end);
    if (assembler.bodySize > MAX_MESSAGE_SIZE && assembler.expected === METHOD_FRAME) throw tooLarge(assembler);
  }

  oversized(content: Content): void {
    if (content.bodySize > LONGEST_PASSED_OVER) throw tooLarge(content);
  }

  /** Confirms are kept from a blocked client, which stops even one that does not know connection.blocked. */
  flush(): void {
    this.assembler.release();
    this.arrival.release();
    if (this.channel.peer.blocked === undefined) this.confirm();
  }

  confirm(): void {
    if (this.confirmed === this.taken) return;
    const { output } = this.channel.peer;
    writeAck(output, this.channel.number, this.taken, this.taken > this.confirmed + 1);
    this.confirmed = this.taken;
    output.commit();
  }

  /** A return carries no number, so all before it are confirmed first, and it can only be about the next. */
  private giveBack({ exchange, key }: Route): void {
    const { arrival, channel } = this;
    const { output, frameSize } = channel.peer;
    this.confirm();
    channel.send({ kind: 'basic.return', replyCode: 312, replyText: 'NO_ROUTE', exchange, routingKey: key });
    const header = beginContentHeader(output, channel.number);
    append(output, arrival.headSlab, arrival.headStart, arrival.headEnd);
    endFrame(output, header);
    const body = arrival.restSlab.slice(arrival.restStart, arrival.restEnd);
    setBodySize(output, header, writeBody(output, channel.number, body, frameSize));
    output.commit();
  }
}

function tooLarge({ bodySize }: Content): Error {
  return refuse('PRECONDITION_FAILED', `message size ${bodySize} is larger than max size ${MAX_MESSAGE_SIZE}`);
}

function decodePublish(slab: Slab, start: number): Publish {
  const { exchange, routingKey, mandatory, immediate } = decodeMethod(slab, start) as Method<'basic.publish'>;
  if (immediate) throw notImplemented('immediate=true', 'connection');
  return { route: new Route(exchange, routingKey), mandatory };
}

/** Properties are checked here, so that no consumer pays for a publisher's bad bytes. */
function inspectProperties(arrival: Arrival): void {
  const { headSlab, headStart, headEnd } = arrival;
  if (arrival.seen.areAt(headSlab.view, headStart, headEnd)) return;
  const reader = new ByteReader(headSlab, headStart, headEnd);
  const { headers, expiration, replyTo } = readProperties(reader);
  reader.expectEnd();
  if (headers?.CC !== undefined || headers?.BCC !== undefined) throw notImplemented('the CC and BCC headers');
  if (replyTo === 'amq.rabbitmq.reply-to') throw notImplemented('direct reply-to');
  if (expiration !== undefined && !/^\d{1,12}$/.test(expiration))
    throw refuse('PRECONDITION_FAILED', `invalid expiration '${expiration}'`);
  arrival.headers = headers;
  arrival.ttl = expiration === undefined ? undefined : Number(expiration);
  arrival.seen.keep(headSlab, headStart, headEnd);
}
