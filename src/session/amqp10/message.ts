import { readDescriptor, readFieldValues } from '../../codec/amqp10/composite.js';
import { composites } from '../../codec/amqp10/definitions.js';
import { findPlainBody, readBody, readMessage } from '../../codec/amqp10/read-message.js';
import { ByteReader } from '../../codec/byte-reader.js';
import type { AnyMessage } from '../../codec/message.js';
import type { Slab } from '../../codec/slab.js';
import { countIn, type Envelope, ReceivedMessage, textIn } from '../received-message.js';

type HeaderFields = [
  durable?: boolean,
  priority?: number,
  ttl?: number,
  firstAcquirer?: boolean,
  deliveryCount?: number,
];

/** A payload's place in memory, and nothing more until something is read. */
export class Message10 extends ReceivedMessage {
  private readonly slab: Slab;
  private readonly start: number;
  private readonly end: number;
  /** RabbitMQ marks first deliveries, where others count only the failed ones. */
  private readonly marksFirstDelivery: boolean;

  constructor(slab: Slab, start: number, end: number, marksFirstDelivery: boolean) {
    super();
    this.slab = slab;
    this.start = start;
    this.end = end;
    this.marksFirstDelivery = marksFirstDelivery;
  }

  get isRedelivered(): boolean {
    const [, , , firstAcquirer = false, deliveryCount = 0] = this.readHeader();
    return deliveryCount > 0 || (this.marksFirstDelivery && !firstAcquirer);
  }

  get envelope(): Envelope {
    const [, , , , deliveryCount = 0] = this.readHeader();
    const { annotations = {}, subject } = this.readableFields();
    return {
      redelivered: this.isRedelivered,
      // The header counts only failed attempts, but a quorum queue's limit counts every one.
      deliveryCount: Math.max(deliveryCount, countIn(annotations['x-delivery-count']) ?? 0),
      offset: countIn(annotations['x-stream-offset']),
      exchange: textIn(annotations['x-exchange']),
      routingKey: textIn(annotations['x-routing-key'] ?? subject),
    };
  }

  protected readBody(): Buffer {
    const { slab, start, end } = this;
    const bodyStart = findPlainBody(slab.view, start, end);
    return bodyStart < 0 ? readBody(slab, start, end) : slab.keep(bodyStart, end);
  }

  protected decode(): AnyMessage {
    return readMessage(new ByteReader(this.slab, this.start, this.end));
  }

  private readHeader(): HeaderFields {
    const reader = new ByteReader(this.slab, this.start, this.end);
    const { code, layout } = composites.header;
    try {
      return readDescriptor(reader) === code ? (readFieldValues(reader, 'header', layout) as HeaderFields) : [];
    } catch {
      return [];
    }
  }
}
