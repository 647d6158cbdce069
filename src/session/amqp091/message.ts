import { PAYLOAD_OFFSET } from '../../codec/amqp091/frames.js';
import { readDamagedProperties, readMessageProperties } from '../../codec/amqp091/message.js';
import { type Method, readMethod } from '../../codec/amqp091/methods.js';
import { BASIC_DELIVER, PROPERTIES_OFFSET } from '../../codec/amqp091/unrolled.js';
import { ByteReader } from '../../codec/byte-reader.js';
import type { AnyMessage, Faults } from '../../codec/message.js';
import type { Slab } from '../../codec/slab.js';
import { RABBITMQ_FACTS } from '../../dialects/rabbitmq.js';
import { countIn, type EncodedMessage, type Envelope, readableFields } from '../encoded-message.js';

/** Reads from `offset` bytes into the frame at `start` to the end of its payload. */
export function payloadReader(slab: Slab, start: number, offset = PAYLOAD_OFFSET): ByteReader {
  return new ByteReader(slab, start + offset, start + PAYLOAD_OFFSET + slab.view.getUint32(start + 3));
}

/** Where a delivery's method, content header and body lie. Nothing is decoded until it is asked for. */
export class Message091 implements EncodedMessage {
  private readonly methodSlab: Slab;
  private readonly methodStart: number;
  private readonly headerSlab: Slab;
  private readonly headerStart: number;
  private readonly bodySlab: Slab;
  private readonly bodyStart: number;
  private readonly bodyEnd: number;
  private keptEnvelope: Envelope | undefined;

  constructor(
    methodSlab: Slab,
    methodStart: number,
    headerSlab: Slab,
    headerStart: number,
    bodySlab: Slab,
    bodyStart: number,
    bodyEnd: number,
  ) {
    this.methodSlab = methodSlab;
    this.methodStart = methodStart;
    this.headerSlab = headerSlab;
    this.headerStart = headerStart;
    this.bodySlab = bodySlab;
    this.bodyStart = bodyStart;
    this.bodyEnd = bodyEnd;
    this.keptEnvelope = undefined;
  }

  get isRedelivered(): boolean {
    const { view } = this.methodSlab;
    const argumentsAt = this.methodStart + PAYLOAD_OFFSET + 4;
    const hasConsumerTag = view.getInt32(argumentsAt - 4) === BASIC_DELIVER;
    return (view.getUint8(argumentsAt + (hasConsumerTag ? 1 + view.getUint8(argumentsAt) : 0) + 8) & 1) === 1;
  }

  get envelope(): Envelope {
    if (this.keptEnvelope !== undefined) return this.keptEnvelope;
    const method = readMethod(payloadReader(this.methodSlab, this.methodStart));
    const { exchange, routingKey } = method as Method<'basic.deliver' | 'basic.get-ok'>;
    const headers = readableFields(this).headers ?? {};
    this.keptEnvelope = {
      failedAttempts: 0,
      countHeader: countIn(headers[RABBITMQ_FACTS.deliveryCount]),
      offsetHeader: countIn(headers[RABBITMQ_FACTS.offset]),
      exchange,
      routingKey,
    };
    return this.keptEnvelope;
  }

  readBody(): Buffer {
    return this.bodySlab.keep(this.bodyStart, this.bodyEnd);
  }

  readFields(): AnyMessage {
    return readMessageProperties(payloadReader(this.headerSlab, this.headerStart, PROPERTIES_OFFSET));
  }

  readDamagedFields(faults: Faults): AnyMessage {
    return readDamagedProperties(payloadReader(this.headerSlab, this.headerStart, PROPERTIES_OFFSET), faults);
  }
}
