import { Code, typeByCode } from '../../codec/amqp10/codes.js';
import { readDescriptor } from '../../codec/amqp10/composite.js';
import { type Composite, composites, valueSections } from '../../codec/amqp10/definitions.js';
import { readSize, skipValue } from '../../codec/amqp10/read-value.js';
import { readSection } from '../../codec/amqp10/sections.js';
import { ByteReader } from '../../codec/byte-reader.js';
import type { AnyMessage, MessageId } from '../../codec/message.js';
import type { Slab } from '../../codec/slab.js';
import { Typed, type Value } from '../../codec/values.js';
import { codecError } from '../../errors.js';
import { countIn, type Envelope, originalRoute, ReceivedMessage } from '../received-message.js';

const DATA = valueSections.data.code;
const VALUE = valueSections['amqp-value'].code;
const SEQUENCE = valueSections['amqp-sequence'].code;
const FOOTER = valueSections.footer.code;

const NO_PROPERTIES: Composite<'properties'> = { kind: 'properties' };

/** An id that is a number needs no wrapper to be sent as a ulong again. */
function idOf(id: Value | undefined): MessageId | undefined {
  return (id instanceof Typed && id.type === 'ulong' ? id.value : id) as MessageId | undefined;
}

function textIfUtf8(bytes: Uint8Array | undefined): string | Uint8Array | undefined {
  return bytes === undefined ? undefined : ByteReader.of(bytes).textOrBytes(bytes.length);
}

/** A payload's place in memory, and nothing more until something is read. */
export class Message10 extends ReceivedMessage {
  private readonly slab: Slab;
  private readonly start: number;
  private readonly end: number;
  /** RabbitMQ marks first deliveries, where others count only the failed ones. */
  private readonly marksFirstDelivery: boolean;
  private keptBody: Buffer | undefined;

  constructor(slab: Slab, start: number, end: number, marksFirstDelivery: boolean) {
    super();
    this.slab = slab;
    this.start = start;
    this.end = end;
    this.marksFirstDelivery = marksFirstDelivery;
    this.keptBody = undefined;
  }

  get body(): Buffer {
    this.keptBody ??= this.findBody();
    return this.keptBody;
  }

  get envelope(): Envelope {
    const { deliveryCount = 0, firstAcquirer = false } = this.readHeader();
    const { annotations = {}, headers = {}, subject } = this.readableFields();
    return {
      redelivered: deliveryCount > 0 || (this.marksFirstDelivery && !firstAcquirer),
      deliveryCount,
      offset: countIn(annotations['x-stream-offset']),
      ...originalRoute(annotations['x-exchange'], annotations['x-routing-key'] ?? subject, headers),
    };
  }

  protected decode(): AnyMessage {
    const reader = this.reader();
    let header: Composite<'header'> | undefined;
    let properties = NO_PROPERTIES;
    let headers: AnyMessage['headers'];
    const rare: AnyMessage = {};
    const sequence: (readonly Value[])[] = [];
    const data: [start: number, end: number][] = [];
    while (reader.remaining > 0) {
      reader.countElements(1);
      const start = reader.offset;
      if (readDescriptor(reader) === DATA) {
        data.push([reader.take(dataSize(reader)), reader.offset]);
        continue;
      }
      reader.offset = start;
      const section = readSection(reader);
      if (section.kind === 'header') header = section;
      else if (section.kind === 'properties') properties = section;
      else if (section.kind === 'application-properties') headers = section.value;
      else if (section.kind === 'message-annotations') rare.annotations = section.value;
      else if (section.kind === 'delivery-annotations') rare.deliveryAnnotations = section.value;
      else if (section.kind === 'footer') rare.footer = section.value;
      else if (section.kind === 'amqp-value') rare.value = section.value;
      else if (section.kind === 'amqp-sequence') sequence.push(section.value);
    }
    return {
      messageId: idOf(properties.messageId),
      correlationId: idOf(properties.correlationId),
      contentType: properties.contentType,
      contentEncoding: properties.contentEncoding,
      replyTo: properties.replyTo,
      headers,
      durable: header?.durable ?? false,
      priority: header?.priority,
      ttl: header?.ttl,
      timestamp: properties.creationTime as Date | undefined,
      userId: textIfUtf8(properties.userId),
      to: properties.to,
      subject: properties.subject,
      groupId: properties.groupId,
      groupSequence: properties.groupSequence,
      replyToGroupId: properties.replyToGroupId,
      expiresAt: properties.absoluteExpiryTime as Date | undefined,
      annotations: rare.annotations,
      deliveryAnnotations: rare.deliveryAnnotations,
      footer: rare.footer,
      value: rare.value,
      sequence: sequence.length > 0 ? sequence : undefined,
      data: data.length > 1 ? data.map(([start, end]) => this.slab.keep(start, end)) : undefined,
    };
  }

  private reader(): ByteReader {
    return new ByteReader(this.slab, this.start, this.end);
  }

  private readHeader(): Partial<Composite<'header'>> {
    try {
      if (readDescriptor(this.reader()) !== composites.header.code) return {};
      return readSection(this.reader()) as Composite<'header'>;
    } catch {
      return {};
    }
  }

  /** Steps over the sections before the body without decoding them. */
  private findBody(): Buffer {
    const reader = this.reader();
    while (reader.remaining > 0) {
      const code = readDescriptor(reader);
      if (code === DATA) {
        const start = reader.take(dataSize(reader));
        const end = reader.offset;
        if (end === this.end || readDescriptor(reader) === FOOTER) return this.slab.keep(start, end);
        return Buffer.concat(this.fields.data ?? [this.slab.slice(start, end)]);
      }
      const start = reader.offset;
      const type = typeByCode[reader.peek()];
      if (code === VALUE && (type === 'string' || type === 'binary')) {
        return this.slab.keep(reader.take(readSize(reader, reader.u8())), reader.offset);
      }
      skipValue(reader);
      if (code === VALUE) return this.slab.keep(start, type === 'null' ? start : reader.offset);
      if (code === SEQUENCE) return this.slab.keep(start, reader.offset);
    }
    return Buffer.alloc(0);
  }
}

function dataSize(reader: ByteReader): number {
  const code = reader.u8();
  if (code !== Code.Binary8 && code !== Code.Binary32 && code !== Code.Null)
    throw codecError('a data section is not binary');
  return readSize(reader, code);
}
