/** The bytes of a 1.0 message: checking them as they come in, and marking them as they go out. */
import { Code } from '../../codec/amqp10/codes.js';
import { readDescriptor, writeComposite } from '../../codec/amqp10/composite.js';
import { composites, valueSections } from '../../codec/amqp10/definitions.js';
import { skipValue } from '../../codec/amqp10/read-value.js';
import { writeSection } from '../../codec/amqp10/sections.js';
import { ByteReader } from '../../codec/byte-reader.js';
import { type ByteWriter, encodeWith } from '../../codec/byte-writer.js';
import type { Slab } from '../../codec/slab.js';
import { withWireTypes } from '../../codec/values.js';
import { wire } from '../../codec/wire.js';
import { codecError } from '../../support/errors.js';
import { append } from '../bytes.js';
import { as10, readPreamble } from '../conversion.js';
import { deathsFor } from '../history.js';
import type { Arrival, Message, Route } from '../message.js';
import { notImplemented } from '../refusals.js';

const HEADER = composites.header.code;
const PROPERTIES = composites.properties.code;
const DATA = valueSections.data.code;
const FOOTER = valueSections.footer.code;

const described = (section: number, code: Code): number => (Code.SmallUlong << 16) | (section << 8) | code;
const HEADER_LIST = described(HEADER, Code.List8);
const SHORT_DATA = described(DATA, Code.Binary8);
const LONG_DATA = described(DATA, Code.Binary32);
/** A header that says only whether the message is durable, in its last byte. */
const BRIEF_HEADER_SIZE = 7;

function hasBriefHeader(view: DataView, start: number, end: number): boolean {
  if (end - start < BRIEF_HEADER_SIZE || view.getInt32(start) !== HEADER_LIST) return false;
  const durable = view.getUint8(start + 6);
  return view.getUint16(start + 4) === 0x0201 && (durable === Code.True || durable === Code.False);
}

function isOneDataSection(view: DataView, start: number, end: number): boolean {
  if (end - start < 8) return false;
  const prefix = view.getInt32(start);
  if (prefix === SHORT_DATA) return start + 5 + view.getUint8(start + 4) === end;
  return prefix === LONG_DATA && start + 8 + view.getUint32(start + 4) === end;
}

/** Fills `arrival`. The message is checked here, so that no consumer pays for a publisher's bad bytes. */
export function inspect(arrival: Arrival, slab: Slab, start: number, end: number): void {
  const { seen } = arrival;
  const body = start + seen.length;
  let split = start + arrival.headEnd - arrival.headStart;
  if (body > end || !seen.areAt(slab.view, start, body) || !isOneDataSection(slab.view, body, end)) {
    split = findBareMessage(new ByteReader(slab, start, end));
    const reader = new ByteReader(slab, start, end);
    const { header, annotations, properties, headers } = readPreamble(reader);
    if (annotations['x-cc'] !== undefined) throw notImplemented('the annotation x-cc');
    arrival.headers = headers;
    arrival.ttl = header.ttl;
    arrival.to = properties.to;
    seen.keep(slab, start, reader.offset);
  }
  arrival.setHead(slab, start, split);
  arrival.setRest(slab, split, end);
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
export function writePayload(writer: ByteWriter, message: Message, isCounted: boolean): void {
  const { page, start, split, end, route } = message;
  const { view } = page.slab;
  const isBrief = split === start || (split === start + BRIEF_HEADER_SIZE && hasBriefHeader(view, start, split));
  if (message.protocol !== '1.0' || !isBrief || message.returns > 0 || route.history !== undefined) {
    writeConverted(writer, message, isCounted);
    return;
  }
  route.encoded10 ??= encodeWith(writeFirstHead, route);
  const at = writer.offset;
  writer.raw(route.encoded10);
  if (split > start) writer.view.setUint8(at + BRIEF_HEADER_SIZE - 1, view.getUint8(split - 1));
  append(writer, page.slab, split, end);
}

/** `durable` lies where it does in a brief header. */
function writeFirstHead(writer: ByteWriter, { exchange, key }: Route): void {
  writeComposite(writer, { kind: 'header', durable: false, firstAcquirer: true });
  writeSection(writer, { kind: 'message-annotations', value: { 'x-exchange': exchange, 'x-routing-key': key } });
}

function writeConverted(writer: ByteWriter, message: Message, isCounted: boolean): void {
  const { header, annotations, bare } = as10(message);
  const { exchange, key, history } = message.route;
  const { deaths = [], annotations: added } = history ?? {};
  writeComposite(writer, {
    ...header,
    ttl: deaths.length > 0 ? undefined : header.ttl,
    firstAcquirer: message.returns === 0 && deaths.length === 0,
    deliveryCount: (isCounted && message.failures) || undefined,
  });
  const count = isCounted && message.returns > 0 ? { 'x-delivery-count': wire.long(message.returns) } : {};
  const route = { 'x-exchange': exchange, 'x-routing-key': key };
  const value = { ...withWireTypes(annotations), ...added, ...deathsFor('1.0', deaths), ...count, ...route };
  writeSection(writer, { kind: 'message-annotations', value });
  writer.raw(bare);
}
