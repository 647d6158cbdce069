/**
 * The bytes of a 1.0 message. Coming in, its sections are checked, and those before the body are decoded unless they
 * repeat the last message's. Going out, it gets a new header and annotations, and the rest is copied as it came.
 */
import { Code } from '../../codec/amqp10/codes.js';
import { readDescriptor, writeComposite } from '../../codec/amqp10/composite.js';
import { composites, valueSections } from '../../codec/amqp10/definitions.js';
import { skipValue } from '../../codec/amqp10/read-value.js';
import { writeSection } from '../../codec/amqp10/sections.js';
import { ByteReader } from '../../codec/byte-reader.js';
import { type ByteWriter, encodeWith } from '../../codec/byte-writer.js';
import type { Slab } from '../../codec/slab.js';
import { type Value, withWireTypes } from '../../codec/values.js';
import { wire } from '../../codec/wire.js';
import { codecError } from '../../support/errors.js';
import { append } from '../bytes.js';
import { as10, readLeadingSections } from '../conversion.js';
import { deathsFor } from '../history.js';
import type { IncomingMessage, Message, Route } from '../message.js';
import { refuse } from '../refusals.js';
import type { Permissions } from '../users.js';

const HEADER = composites.header.code;
const PROPERTIES = composites.properties.code;
const DATA = valueSections.data.code;
const FOOTER = valueSections.footer.code;

const described = (section: number, code: Code): number => (Code.SmallUlong << 16) | (section << 8) | code;
const HEADER_LIST = described(HEADER, Code.List8);
const SHORT_DATA = described(DATA, Code.Binary8);
const LONG_DATA = described(DATA, Code.Binary32);
/** A header that says only whether the message is durable, in its last byte. */
const SHORT_HEADER_SIZE = 7;

function hasShortHeader(view: DataView, start: number, end: number): boolean {
  if (end - start < SHORT_HEADER_SIZE || view.getInt32(start) !== HEADER_LIST) return false;
  const durable = view.getUint8(start + 6);
  return view.getUint16(start + 4) === 0x0201 && (durable === Code.True || durable === Code.False);
}

function isOneDataSection(view: DataView, start: number, end: number): boolean {
  if (end - start < 8) return false;
  const prefix = view.getInt32(start);
  if (prefix === SHORT_DATA) return start + 5 + view.getUint8(start + 4) === end;
  return prefix === LONG_DATA && start + 8 + view.getUint32(start + 4) === end;
}

/** Fills `incoming`. The message is checked here, so that a publisher's bad bytes never reach a consumer. */
export function readPayload(
  incoming: IncomingMessage,
  slab: Slab,
  start: number,
  end: number,
  permissions: Permissions,
): void {
  const { last } = incoming;
  const body = start + last.length;
  let split = start + incoming.headEnd - incoming.headStart;
  if (body > end || !last.areAt(slab.view, start, body) || !isOneDataSection(slab.view, body, end)) {
    split = findBareMessage(new ByteReader(slab, start, end));
    const reader = new ByteReader(slab, start, end);
    const { header, annotations, properties, headers } = readLeadingSections(reader);
    permissions.checkUserId(properties.userId, '1.0');
    incoming.cc = keysIn(annotations['x-cc']);
    incoming.priority = header.priority ?? 0;
    incoming.headers = headers;
    incoming.ttl = header.ttl;
    incoming.to = properties.to;
    last.keep(slab, start, reader.offset);
  }
  incoming.setHead(slab, start, split);
  incoming.setRest(slab, split, end);
}

function keysIn(cc: Value | undefined): string[] | undefined {
  if (cc === undefined || (Array.isArray(cc) && cc.every((key) => typeof key === 'string'))) return cc;
  throw refuse('INVALID_ARGUMENT', 'the annotation x-cc is not a list of strings');
}

/** Steps over all the sections, to see that they are whole and in order. */
function findBareMessage(reader: ByteReader): number {
  let split = reader.offset;
  let previous = HEADER - 1;
  let hasBody = false;
  while (reader.remaining > 0) {
    const code = readDescriptor(reader);
    const isBody = code >= DATA && code < FOOTER;
    const isInOrder = isBody && hasBody ? code === previous : code > previous && code <= FOOTER;
    if (!isInOrder) throw codecError('the sections of the message are out of order');
    if (code === DATA && ![Code.Binary8, Code.Binary32, Code.Null].includes(reader.peek())) {
      throw codecError('a data section is not binary');
    }
    skipValue(reader);
    if (code < PROPERTIES) split = reader.offset;
    hasBody ||= isBody;
    previous = code;
  }
  if (!hasBody) throw codecError('the message has no body section');
  return split;
}

/** The bare message is untouched. The header and annotations say how it came here, and whether it has been out before. */
export function writePayload(writer: ByteWriter, message: Message, isQuorum: boolean): void {
  const { page, start, split, end, route } = message;
  const { view } = page.slab;
  const isShort = split === start || (split === start + SHORT_HEADER_SIZE && hasShortHeader(view, start, split));
  if (message.protocol !== '1.0' || !isShort || message.returns > 0 || route.history !== undefined) {
    writeConverted(writer, message, isQuorum);
    return;
  }
  route.encoded10 ??= encodeWith(writeFirstHead, route);
  const at = writer.offset;
  writer.raw(route.encoded10);
  if (split > start) writer.view.setUint8(at + SHORT_HEADER_SIZE - 1, view.getUint8(split - 1));
  append(writer, page.slab, split, end);
}

/** `durable` lies where it does in a short header. */
function writeFirstHead(writer: ByteWriter, { exchange, key }: Route): void {
  writeComposite(writer, { kind: 'header', durable: false, firstAcquirer: true });
  writeSection(writer, { kind: 'message-annotations', value: { 'x-exchange': exchange, 'x-routing-key': key } });
}

function writeConverted(writer: ByteWriter, message: Message, isQuorum: boolean): void {
  const { header, annotations, bare } = as10(message);
  const { exchange, key, history } = message.route;
  const { deaths = [], annotations: added } = history ?? {};
  writeComposite(writer, {
    ...header,
    ttl: deaths.length > 0 ? undefined : header.ttl,
    firstAcquirer: message.returns === 0 && deaths.length === 0,
    deliveryCount: (isQuorum && message.failures) || undefined,
  });
  const count = isQuorum && message.returns > 0 ? { 'x-delivery-count': wire.long(message.returns) } : {};
  const route = { 'x-exchange': exchange, 'x-routing-key': key };
  const value = { ...withWireTypes(annotations), ...added, ...deathsFor('1.0', deaths), ...count, ...route };
  writeSection(writer, { kind: 'message-annotations', value });
  writer.raw(bare);
}
