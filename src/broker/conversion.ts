/** A stored message as either protocol sees it, converted by RabbitMQ's rules. What the other cannot hold is left out. */
import { readDescriptor } from '../codec/amqp10/composite.js';
import { type Composite, valueSections } from '../codec/amqp10/definitions.js';
import { decodeSections, encodeSections } from '../codec/amqp10/index.js';
import { readSize, skipValue } from '../codec/amqp10/read-value.js';
import { readSection, type Section } from '../codec/amqp10/sections.js';
import { decodeTable, encodeTable } from '../codec/amqp091/index.js';
import { type BasicProperties, readProperties } from '../codec/amqp091/properties.js';
import { ByteReader } from '../codec/byte-reader.js';
import { isTable, plain, type Table, typeOf, type Value, withWireTypes } from '../codec/values.js';
import { wholeSeconds, wire } from '../codec/wire.js';
import { escapeSegment } from '../dialects/rabbitmq-management.js';
import type { Message } from './message.js';

const DATA = valueSections.data.code;
const FOOTER = valueSections.footer.code;
/** The 0-9-1 type of a body that is still 1.0 sections. */
const ENCODED_BODY = 'amqp-1.0';
const UUID_URN = /^urn:uuid:([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})$/i;

/** The sections of a 1.0 message that come before its body. */
export interface LeadingSections {
  header: Composite<'header'>;
  annotations: Table;
  properties: Composite<'properties'>;
  headers: Table;
}

/** Leaves the reader at the body. */
export function readLeadingSections(reader: ByteReader): LeadingSections {
  const sections: LeadingSections = {
    header: { kind: 'header' },
    annotations: {},
    properties: { kind: 'properties' },
    headers: {},
  };
  while (reader.remaining > 0 && peekSection(reader) < DATA) {
    const section = readSection(reader);
    if (section.kind === 'header') sections.header = section;
    else if (section.kind === 'message-annotations') sections.annotations = section.value;
    else if (section.kind === 'properties') sections.properties = section;
    else if (section.kind === 'application-properties') sections.headers = section.value;
  }
  return sections;
}

export function peekSection(reader: ByteReader): number {
  const { offset } = reader;
  const code = readDescriptor(reader);
  reader.offset = offset;
  return code;
}

export function headersAndTtlOf({ protocol, page, start, end }: Message): { headers: Table; ttl: number | undefined } {
  const reader = new ByteReader(page.slab, start, end);
  if (protocol === '1.0') {
    const { headers, header } = readLeadingSections(reader);
    return { headers, ttl: header.ttl };
  }
  const { headers = {}, expiration } = readProperties(reader);
  return { headers, ttl: expiration === undefined ? undefined : Number(expiration) };
}

/** The body may be a view of the message's page. */
export function as091({ protocol, page, start, split, end }: Message): { properties: BasicProperties; body: Buffer } {
  const reader = new ByteReader(page.slab, start, end);
  if (protocol === '0-9-1') return { properties: readProperties(reader), body: page.slab.slice(split, end) };
  const { header, annotations, properties, headers: applicationProperties } = readLeadingSections(reader);
  const { 'x-basic-type': type, 'x-cc': CC, ...extensions } = pick(annotations, isExtension);
  const headers = tableFor091({ ...withWireTypes(applicationProperties), ...extensions, ...(CC && { CC }) });
  const id = (name: string, value: Value = null): string | undefined => {
    const text = typeOf(value) === 'uuid' ? `urn:uuid:${value}` : typeOf(value) === 'ulong' ? String(value) : value;
    if (text !== null && short(text) === undefined) headers[name] = valueFor091(text);
    return short(text);
  };
  const { creationTime, replyTo, userId } = properties;
  const messageId = id('x-message-id', properties.messageId);
  const correlationId = id('x-correlation-id', properties.correlationId);
  const { body, isEncoded } = bodyFor091(reader);
  return {
    body,
    properties: {
      contentType: short(properties.contentType),
      contentEncoding: short(properties.contentEncoding),
      headers: Object.keys(headers).length > 0 ? headers : undefined,
      deliveryMode: header.durable ? 2 : 1,
      priority: header.priority,
      correlationId,
      replyTo: short(replyTo?.startsWith('/queues/') ? unescapeSegment(replyTo.slice('/queues/'.length)) : replyTo),
      expiration: header.ttl?.toString(),
      messageId,
      timestamp: creationTime && (valueFor091(creationTime) as Date | undefined),
      type: isEncoded ? ENCODED_BODY : short(type),
      userId: userId !== undefined && userId.length <= 255 ? userId : undefined,
      appId: short(properties.groupId),
    },
  };
}

/** 1.0 has no place for a short string that is not UTF-8. */
function ifText(value: string | Uint8Array | undefined): string | undefined {
  return typeof value === 'string' ? value : undefined;
}

/** `bare` may be a view of the message's page. */
export function as10(message: Message): Pick<LeadingSections, 'header' | 'annotations'> & { bare: Buffer } {
  const { protocol, page, start, split, end } = message;
  const reader = new ByteReader(page.slab, start, split);
  const rest = page.slab.slice(split, end);
  if (protocol === '1.0') return { ...readLeadingSections(reader), bare: rest };
  const { headers = {}, expiration, replyTo, type, userId, ...basic } = readProperties(reader);
  const isEncoded = type === ENCODED_BODY && areSections(rest);
  const simple = pick(headers, (name, value) => !isExtension(name) && !['map', 'list'].includes(typeOf(value)));
  const sections: Section[] = [
    {
      kind: 'properties',
      messageId: idFor10(basic.messageId),
      userId: userId === undefined ? undefined : Buffer.from(userId),
      replyTo: typeof replyTo === 'string' ? `/queues/${escapeSegment(replyTo)}` : undefined,
      correlationId: idFor10(basic.correlationId),
      contentType: ifText(basic.contentType),
      contentEncoding: ifText(basic.contentEncoding),
      creationTime: basic.timestamp instanceof Date ? basic.timestamp : undefined,
      groupId: ifText(basic.appId),
    },
  ];
  if (Object.keys(simple).length > 0) sections.push({ kind: 'application-properties', value: tableFor10(simple) });
  if (!isEncoded) sections.push({ kind: 'data', value: rest });
  return {
    header: {
      kind: 'header',
      durable: basic.deliveryMode === 2,
      priority: basic.priority,
      ttl: expiration === undefined ? undefined : Math.min(Number(expiration), 0xffff_ffff),
    },
    annotations: {
      ...tableFor10(pick(headers, isExtension)),
      'x-basic-type': isEncoded ? undefined : type,
      ...(headers.CC && tableFor10({ 'x-cc': headers.CC })),
    },
    bare: isEncoded ? Buffer.concat([encodeSections(sections), rest]) : encodeSections(sections),
  };
}

/** Text with a broken escape stands for itself. */
export function unescapeSegment(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** Only a single data section becomes plain bytes. */
function bodyFor091(reader: ByteReader): { body: Buffer; isEncoded: boolean } {
  const { slab, offset: start } = reader;
  let sections = 0;
  for (; reader.remaining > 0 && peekSection(reader) !== FOOTER; sections++) skipValue(reader);
  const end = reader.offset;
  reader.offset = start;
  if (sections > 1 || readDescriptor(reader) !== DATA) return { body: slab.slice(start, end), isEncoded: true };
  return { body: slab.slice(end - readSize(reader, reader.u8()), end), isEncoded: false };
}

function areSections(bytes: Buffer): boolean {
  try {
    return peekSection(ByteReader.of(bytes)) >= DATA && decodeSections(bytes).length > 0;
  } catch {
    return false;
  }
}

function isExtension(name: string): boolean {
  return name.startsWith('x-');
}

function short(text: unknown): string | undefined {
  return typeof text === 'string' && Buffer.byteLength(text) <= 255 ? text : undefined;
}

function idFor10(id: string | Uint8Array | undefined): Value | undefined {
  const uuid = typeof id === 'string' ? UUID_URN.exec(id)?.[1] : undefined;
  return uuid === undefined ? id : wire.uuid(uuid);
}

function pick(table: Table, wanted: (name: string, value: Value) => boolean): Table {
  return Object.fromEntries(
    Object.entries(withWireTypes(table)).filter(([name, value]) => wanted(name, value ?? null)),
  );
}

function mapTable(table: Table, convert: (value: Value) => Value | undefined): Table {
  const entries = Object.entries(withWireTypes(table)).map(([name, value]) => [name, convert(value ?? null)] as const);
  return Object.fromEntries(entries.filter(([name, value]) => value !== undefined && short(name) !== undefined));
}

/** A declaration's arguments as 0-9-1 would have brought them, so that they compare equal whichever protocol did. */
export function argumentsOf(table: Table): Table {
  return decodeTable(encodeTable(tableFor091(table)));
}

export function tableFor091(table: Table): Table {
  return mapTable(table, valueFor091);
}

export function tableFor10(table: Table): Table {
  return mapTable(table, valueFor10);
}

function valueFor091(value: Value): Value | undefined {
  const inner = plain(value);
  switch (typeOf(value)) {
    case 'symbol':
    case 'char':
      return inner;
    case 'uuid':
      return `urn:uuid:${inner}`;
    case 'ulong':
      return (inner as number | bigint) < 2n ** 63n ? wire.long(inner as number | bigint) : undefined;
    case 'timestamp':
      return inner instanceof Date && inner.getTime() >= 0 ? wholeSeconds(inner) : undefined;
    case 'list':
    case 'array':
      return Array.isArray(inner) ? withWireTypes(inner).map((item) => valueFor091(item) ?? null) : undefined;
    case 'map':
    case 'symbolMap':
      return isTable(inner) ? tableFor091(inner) : undefined;
    case 'described':
    case 'decimal32':
    case 'decimal64':
    case 'decimal128':
      return undefined;
    default:
      return value;
  }
}

function valueFor10(value: Value): Value | undefined {
  switch (typeOf(value)) {
    case 'string':
      // Text that is not UTF-8 comes wrapped, and goes on as bytes.
      return plain(value);
    case 'list':
      return withWireTypes(value as Value[]).map((item) => valueFor10(item) ?? null);
    case 'map':
      return tableFor10(value as Table);
    case 'timestamp':
      return value instanceof Date ? value : undefined;
    case 'decimal':
      return undefined;
    default:
      return value;
  }
}
