/** Sections as a user's message, without an object for each. Property tests hold this equal to the general codec. */
import { isUtf8 } from 'node:buffer';
import { codecError } from '../../support/errors.js';
import { ByteReader } from '../byte-reader.js';
import type { AnyMessage, MessageId } from '../message.js';
import { joinAlone, type Slab } from '../slab.js';
import { type Table, Typed, type Value } from '../values.js';
import { Code, typeByCode, WIDE } from './codes.js';
import { readDescriptor, readFieldValues } from './composite.js';
import { composites, valueSections } from './definitions.js';
import { readSize, skipValue } from './read-value.js';
import { readSectionValue } from './sections.js';

const { header: HEADER, properties: PROPERTIES } = composites;
const DATA = valueSections.data.code;
const FOOTER = valueSections.footer.code;
const VALUE = valueSections['amqp-value'].code;
const SEQUENCE = valueSections['amqp-sequence'].code;
const APPLICATION_PROPERTIES = valueSections['application-properties'].code;
const MESSAGE_ANNOTATIONS = valueSections['message-annotations'].code;
const DELIVERY_ANNOTATIONS = valueSections['delivery-annotations'].code;

const NO_FIELDS: unknown[] = new Array(PROPERTIES.layout.length);

/** Every field but a body of one data section. */
export function readMessage(reader: ByteReader, readList = readFieldValues): AnyMessage {
  let header = NO_FIELDS;
  let properties = NO_FIELDS;
  let headers: Table | undefined;
  let annotations: Table | undefined;
  let deliveryAnnotations: Table | undefined;
  let footer: Table | undefined;
  let value: Value | undefined;
  let sequence: Value[][] | undefined;
  let data: Buffer[] | undefined;
  let firstData = -1;
  let firstDataEnd = 0;
  while (reader.remaining > 0) {
    reader.countElements(1);
    const code = readDescriptor(reader);
    if (code === HEADER.code) header = readList(reader, 'header', HEADER.layout);
    else if (code === PROPERTIES.code) properties = readList(reader, 'properties', PROPERTIES.layout);
    else if (code === DATA && firstData < 0) {
      firstData = reader.take(dataSize(reader));
      firstDataEnd = reader.offset;
    } else if (code === DATA) {
      data ??= [reader.slab.keep(firstData, firstDataEnd)];
      data.push(reader.slab.keep(reader.take(dataSize(reader)), reader.offset));
    } else {
      const section = readSectionValue(reader, code);
      if (code === APPLICATION_PROPERTIES) headers = section as Table;
      else if (code === MESSAGE_ANNOTATIONS) annotations = section as Table;
      else if (code === DELIVERY_ANNOTATIONS) deliveryAnnotations = section as Table;
      else if (code === FOOTER) footer = section as Table;
      else if (code === VALUE) value = section;
      else if (sequence === undefined) sequence = [section as Value[]];
      else sequence.push(section as Value[]);
    }
  }
  // Proton and JMS leave the body out for null. A broker may refuse that, so it is sent on as the null value.
  if (firstData < 0 && sequence === undefined) value ??= null;
  return {
    durable: header[0] === true,
    priority: header[1] as number | undefined,
    ttl: header[2] as number | undefined,
    messageId: idOf(properties[0]),
    userId: textIfUtf8(properties[1] as Buffer | undefined),
    to: properties[2] as string | Buffer | undefined,
    subject: properties[3] as string | Buffer | undefined,
    replyTo: properties[4] as string | Buffer | undefined,
    correlationId: idOf(properties[5]),
    contentType: properties[6] as string | Buffer | undefined,
    contentEncoding: properties[7] as string | Buffer | undefined,
    expiresAt: properties[8] as Date | undefined,
    timestamp: properties[9] as Date | undefined,
    groupId: properties[10] as string | Buffer | undefined,
    groupSequence: properties[11] as number | undefined,
    replyToGroupId: properties[12] as string | Buffer | undefined,
    headers,
    annotations,
    deliveryAnnotations,
    footer,
    value,
    sequence,
    data,
  };
}

/** An id that is a number needs no wrapper to be sent as a ulong again. */
function idOf(id: unknown): MessageId | undefined {
  return (id instanceof Typed && id.type === 'ulong' ? id.value : id) as MessageId | undefined;
}

function textIfUtf8(bytes: Buffer | undefined): string | Buffer | undefined {
  return bytes !== undefined && isUtf8(bytes) ? bytes.toString() : bytes;
}

function dataSize(reader: ByteReader): number {
  const code = reader.u8();
  if (code !== Code.Binary8 && code !== Code.Binary32 && code !== Code.Null) {
    throw codecError('a data section is not binary');
  }
  return readSize(reader, code);
}

/** Where the body starts if the message ends in its only data section and its descriptors are short; else -1. */
export function findPlainBody(view: DataView, start: number, end: number): number {
  let at = start;
  while (at + 5 <= end) {
    const prefix = view.getInt32(at);
    const section = (prefix >> 8) - (Code.SmallUlong << 8);
    const code = prefix & 0xff;
    if (section < HEADER.code || section > DATA) return -1;
    at += 4;
    if (code === Code.List0 && section !== DATA) continue;
    const width = code & WIDE ? 4 : 1;
    if (code < Code.Binary8 || at + width > end) return -1;
    const size = width === 1 ? view.getUint8(at) : view.getInt32(at);
    at += width;
    if (size < 0 || size > end - at) return -1;
    if (section === DATA) return (code & ~WIDE) === Code.Binary8 && at + size === end ? at : -1;
    at += size;
  }
  return -1;
}

/** The body of any message, as bytes. The sections before it are stepped over, not decoded. */
export function readBody(slab: Slab, start: number, end: number): Buffer {
  const reader = new ByteReader(slab, start, end);
  while (reader.remaining > 0) {
    const code = readDescriptor(reader);
    if (code === DATA) {
      const first = slab.keep(reader.take(dataSize(reader)), reader.offset);
      if (reader.remaining === 0 || readDescriptor(reader) === FOOTER) return first;
      return joinAlone(readMessage(new ByteReader(slab, start, end)).data ?? [first]);
    }
    const valueStart = reader.offset;
    const type = typeByCode[reader.peek()];
    if (code === VALUE && (type === 'string' || type === 'binary')) {
      return slab.keep(reader.take(readSize(reader, reader.u8())), reader.offset);
    }
    skipValue(reader);
    if (code === VALUE) return slab.keep(valueStart, type === 'null' ? valueStart : reader.offset);
    if (code === SEQUENCE) return slab.keep(valueStart, reader.offset);
  }
  return Buffer.alloc(0);
}
