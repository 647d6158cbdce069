/**
 * The messages that a client publishes on one channel. A publisher mostly repeats its basic.publish and its properties
 * byte for byte, so each is decoded only when it differs from the last. Confirms go out together, once for each read.
 */
import { endFrame, METHOD_FRAME, PAYLOAD_OFFSET } from '../../codec/amqp091/frames.js';
import type { Method } from '../../codec/amqp091/methods.js';
import { readProperties, writeProperties } from '../../codec/amqp091/properties.js';
import {
  beginContentHeader,
  PROPERTIES_OFFSET,
  setBodySize,
  writeAck,
  writeBody,
} from '../../codec/amqp091/unrolled.js';
import { ByteReader } from '../../codec/byte-reader.js';
import { encodeWith } from '../../codec/byte-writer.js';
import { Slab } from '../../codec/slab.js';
import { type Table, withWireTypes } from '../../codec/values.js';
import { Content, type ContentSink } from '../../session/amqp091/content.js';
import { decodeMethod } from '../../session/amqp091/inbound.js';
import type { Batch } from '../../session/carrier.js';
import { append, LastBytes } from '../bytes.js';
import { IncomingMessage, MAX_MESSAGE_SIZE, Route } from '../message.js';
import type { Queue } from '../queue.js';
import { LONGEST_TTL } from '../queue-arguments.js';
import { RecentMap } from '../recent-map.js';
import { refuse } from '../refusals.js';
import type { Outcome } from '../router.js';
import { DIRECT_REPLY_TO } from '../virtual-host.js';
import type { Channel } from './channel.js';

const LONGEST_SKIPPED = 16 * MAX_MESSAGE_SIZE;

/** A basic.publish, decoded once for all the messages that repeat its bytes. */
interface Publish {
  route: Route;
  mandatory: boolean;
}

export class Publishes implements ContentSink, Batch {
  isDeferred = false;
  readonly assembler = new Content(this, MAX_MESSAGE_SIZE);
  isConfirming = false;
  private readonly channel: Channel;
  private readonly incoming = new IncomingMessage('0-9-1');
  private readonly known = new RecentMap<Publish>();
  private readonly last = new LastBytes();
  private current: Publish | undefined = undefined;
  private taken = 0;
  private confirmed = 0;

  constructor(channel: Channel) {
    this.channel = channel;
  }

  begin(slab: Slab, start: number, end: number): void {
    const { connection } = this.channel;
    if (!this.last.areAt(slab.view, start, end)) {
      const key = slab.bytes.toString('latin1', start, end);
      this.current = this.known.get(key) ?? this.known.add(key, this.decodePublish(slab, start));
      this.last.keep(slab, start, end);
    }
    this.assembler.begin(slab, start);
    if (connection.broker.memory.isAlarmRaised) connection.blockForAlarm();
  }

  content({ headerSlab, headerStart }: Content, slab: Slab, start: number, end: number): void {
    const { incoming } = this;
    const { connection, transaction } = this.channel;
    const { route: published, mandatory } = this.current as Publish;
    const headerEnd = headerStart + PAYLOAD_OFFSET + headerSlab.view.getUint32(headerStart + 3);
    incoming.setHead(headerSlab, headerStart + PROPERTIES_OFFSET, headerEnd);
    incoming.setRest(slab, start, end);
    if (!incoming.last.areAt(headerSlab.view, incoming.headStart, headerEnd)) this.readProperties();
    const route = incoming.addKeysTo(published);
    const queues = connection.vhost.router.queuesFor(route, incoming.headers);
    if (transaction !== undefined) transaction.publish(queues, incoming, route, mandatory);
    else this.push(queues, incoming, route, mandatory);
    connection.published();
    connection.output.defer(this);
  }

  /** Gives a message to its queues, and tells the client if that went wrong. */
  push(queues: readonly Queue[], incoming: IncomingMessage, route: Route, mandatory: boolean): Outcome {
    const outcome = this.channel.connection.vhost.router.push(queues, incoming, route);
    if (outcome === 'unroutable' && mandatory) this.sendReturn(incoming, route);
    if (this.isConfirming) {
      if (outcome === 'refused') this.sendNack();
      else this.taken++;
    }
    return outcome;
  }

  /** A body that is too large is read to its end before it is refused: amqplib fails if its channel closes in mid-body. */
  body(slab: Slab, start: number, end: number): void {
    const { assembler } = this;
    assembler.body(slab, start, end);
    if (assembler.bodySize > MAX_MESSAGE_SIZE && assembler.expected === METHOD_FRAME) throw tooLarge(assembler);
  }

  oversized(content: Content): void {
    if (content.bodySize > LONGEST_SKIPPED) throw tooLarge(content);
  }

  /** A blocked client gets no confirms, so that even one which ignores connection.blocked stops publishing. */
  flush(): void {
    this.assembler.release();
    this.incoming.release();
    if (this.channel.connection.blocked === undefined) this.confirm();
  }

  confirm(): void {
    if (this.confirmed === this.taken) return;
    const { output } = this.channel.connection;
    writeAck(output, this.channel.number, this.taken, this.taken > this.confirmed + 1);
    this.confirmed = this.taken;
    output.commit();
  }

  private sendNack(): void {
    this.confirm();
    this.confirmed = ++this.taken;
    this.channel.send({ kind: 'basic.nack', deliveryTag: this.taken, multiple: false, requeue: false });
  }

  /** A return does not say which publish it is about. All earlier ones are confirmed first, so the client can tell. */
  private sendReturn(incoming: IncomingMessage, { exchange, key }: Route): void {
    const { channel } = this;
    const { output, frameSize } = channel.connection;
    this.confirm();
    channel.send({ kind: 'basic.return', replyCode: 312, replyText: 'NO_ROUTE', exchange, routingKey: key });
    const header = beginContentHeader(output, channel.number);
    append(output, incoming.headSlab, incoming.headStart, incoming.headEnd);
    endFrame(output, header);
    const body = incoming.restSlab.slice(incoming.restStart, incoming.restEnd);
    setBodySize(output, header, writeBody(output, channel.number, body, frameSize));
    output.commit();
  }

  private decodePublish(slab: Slab, start: number): Publish {
    const { connection } = this.channel;
    const { exchange, routingKey, mandatory, immediate } = decodeMethod(slab, start) as Method<'basic.publish'>;
    if (immediate) throw refuse('UNSUPPORTED', 'immediate=true', 'connection');
    const route = new Route(exchange, routingKey);
    connection.vhost.checkMayPublish(route, connection);
    return { route, mandatory };
  }

  /** Properties are checked as they come in, so that a publisher's bad bytes never reach a consumer. */
  private readProperties(): void {
    const { incoming, channel } = this;
    const { headSlab, headStart, headEnd } = incoming;
    const reader = new ByteReader(headSlab, headStart, headEnd);
    const properties = readProperties(reader);
    const { headers, expiration, replyTo, userId, priority = 0 } = properties;
    reader.expectEnd();
    channel.connection.permissions.checkUserId(userId, '0-9-1');
    if (expiration !== undefined && (!/^\d+$/.test(expiration) || Number(expiration) > LONGEST_TTL)) {
      throw refuse('PRECONDITION_FAILED', `invalid expiration '${expiration}'`);
    }
    incoming.headers = headers;
    incoming.ttl = expiration === undefined ? undefined : Number(expiration);
    incoming.priority = priority;
    incoming.cc = keysIn(headers, 'CC');
    incoming.bcc = keysIn(headers, 'BCC');
    if (incoming.bcc === undefined && replyTo !== DIRECT_REPLY_TO) {
      incoming.last.keep(headSlab, headStart, headEnd);
      return;
    }
    // The properties are stored changed: without BCC, and with the name of this channel's reply queue.
    if (replyTo === DIRECT_REPLY_TO) {
      properties.replyTo = channel.deliveries.replyAddress;
      if (properties.replyTo === undefined) throw refuse('PRECONDITION_FAILED', 'fast reply consumer does not exist');
    }
    if (headers !== undefined) properties.headers = { ...withWireTypes(headers), BCC: undefined };
    const changed = encodeWith(writeProperties, properties);
    incoming.setHead(new Slab(changed), 0, changed.length);
    incoming.last.forget();
  }
}

function tooLarge({ bodySize }: Content): Error {
  return refuse('PRECONDITION_FAILED', `message size ${bodySize} is larger than max size ${MAX_MESSAGE_SIZE}`);
}

/** Items that are not text are ignored. */
function keysIn(headers: Table | undefined, name: 'CC' | 'BCC'): string[] | undefined {
  const keys = headers?.[name];
  if (keys === undefined) return undefined;
  if (!Array.isArray(keys)) throw refuse('PRECONDITION_FAILED', `invalid message: the header ${name} is not an array`);
  return keys.filter((key) => typeof key === 'string');
}
