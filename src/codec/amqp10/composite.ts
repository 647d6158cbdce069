/** The general codec for composite types, driven by their definitions. */
import { codecError, invalidArgument } from '../../support/errors.js';
import type { ByteReader } from '../byte-reader.js';
import type { ByteWriter } from '../byte-writer.js';
import { checkList, fitsInteger, inField, mismatch } from '../checks.js';
import { isTable, plain, Typed, type Value } from '../values.js';
import { Code } from './codes.js';
import {
  type Composite,
  type CompositeKind,
  composites,
  type Field,
  type FieldType,
  kinds,
  valueSections,
} from './definitions.js';
import { readBare, readCount, readSize, readValue, skipValue } from './read-value.js';
import { beginCompound, endCompound, narrow, writeAs, writeValue } from './write-value.js';

const kindsByCode: (CompositeKind | undefined)[] = [];
const codesBySymbol = new Map<unknown, number>();
for (const [kind, { code }] of Object.entries(composites)) {
  kindsByCode[code] = kind as CompositeKind;
  codesBySymbol.set(`amqp:${kind}:list`, code);
}
for (const [kind, { code, source }] of Object.entries(valueSections)) codesBySymbol.set(`amqp:${kind}:${source}`, code);

/** Reads a numeric or symbolic descriptor, and returns its number. */
export function readDescriptor(reader: ByteReader): number {
  if (reader.u8() !== Code.Described) throw codecError('a described type was expected');
  const code = reader.u8();
  if (code === Code.SmallUlong) return reader.u8();
  const descriptor = readBare(reader, code);
  const known = typeof descriptor === 'number' ? descriptor : codesBySymbol.get(descriptor);
  if (known === undefined) throw codecError('a descriptor is not one that AMQP 1.0 defines');
  return known;
}

export function writeDescriptor(writer: ByteWriter, code: number): void {
  const at = writer.claim(3);
  writer.view.setUint16(at, Code.SmallUlong);
  writer.view.setUint8(at + 2, code);
}

export function readComposite<Kind extends CompositeKind>(
  reader: ByteReader,
  allowed: readonly Kind[],
): Composite<Kind> {
  const code = readDescriptor(reader);
  const kind = kindsByCode[code] as Kind;
  if (!allowed.includes(kind)) {
    throw codecError(`found ${kind ?? `descriptor 0x${code.toString(16)}`} in place of ${allowed.join(' or ')}`);
  }
  return readFields(reader, kind);
}

/** Reads the list that follows a composite's descriptor. */
export function readFields<Kind extends CompositeKind>(reader: ByteReader, kind: Kind): Composite<Kind> {
  const { layout } = composites[kind];
  const values = readFieldValues(reader, kind, layout);
  const decoded: Record<string, unknown> = { kind };
  for (let index = 0; index < layout.length; index++) {
    const { name, mandatory } = layout[index] as Field;
    if (values[index] !== undefined) decoded[name] = values[index];
    else if (mandatory) throw codecError(`${kind} lacks its mandatory ${name}`);
  }
  return decoded as Composite<Kind>;
}

/** The same by position, for callers that cannot afford an object built name by name. */
export function readFieldValues(reader: ByteReader, kind: CompositeKind, layout: Field[], read = readField): unknown[] {
  const listCode = reader.u8();
  if (listCode === Code.List0) return [];
  if (listCode !== Code.List8 && listCode !== Code.List32) throw codecError(`${kind} is not a list`);
  const outer = reader.enter(readSize(reader, listCode));
  const count = readCount(reader, listCode);
  const values: unknown[] = new Array(layout.length);
  for (let index = 0; index < count; index++) {
    // A later revision may add fields.
    if (index >= layout.length) skipValue(reader);
    else if (reader.peek() === Code.Null) reader.offset++;
    else values[index] = read(reader, kind, layout[index] as Field);
  }
  reader.leave(outer);
  return values;
}

export function readField(reader: ByteReader, kind: CompositeKind, { name, type }: Field): unknown {
  switch (type) {
    case 'any':
      return readValue(reader);
    case 'error':
    case 'source':
    case 'target':
    case 'outcome':
    case 'state':
      return readComposite(reader, kinds[type]);
  }
  const bare = readBare(reader, reader.u8());
  // A description may quote a user's bytes, or be cut in mid-character. That must not cost the connection.
  if (name === 'description' && bare instanceof Uint8Array) return bare.toString();
  // A sender's text in another encoding is given as its bytes.
  if (kind === 'properties' && bare instanceof Uint8Array && (type === 'string' || type === 'symbol')) return bare;
  const value = conform(type, bare);
  if (value === undefined) throw codecError(`the ${name} of ${kind} is not of type ${type}`);
  return value;
}

/** Peers differ on integer widths and on string or symbol, so this asks only that the value fit. */
function conform(type: FieldType, value: Value): unknown {
  switch (type) {
    case 'string':
    case 'symbol':
      return typeof value === 'string' ? value : undefined;
    case 'uint':
    case 'ubyte':
    case 'ushort':
    case 'ulong':
      return fitsInteger(type, value) ? value : undefined;
    case 'boolean':
      return typeof value === 'boolean' ? value : undefined;
    case 'timestamp':
      return value instanceof Date || (value instanceof Typed && value.type === type) ? value : undefined;
    case 'binary':
      return value instanceof Uint8Array ? value : undefined;
    case 'symbols': {
      const items = typeof value === 'string' ? [value] : plain(value);
      return Array.isArray(items) && items.every((item) => typeof item === 'string') ? items : undefined;
    }
    default:
      return asTable(value);
  }
}

/** The entries of a map by name. Keys that are not text, which the specification reserves, are spelled out. */
export function asTable(value: Value): Record<string, Value | undefined> | undefined {
  const map = plain(value);
  if (isTable(map)) return map;
  if (!(map instanceof Map) || ![...map.keys()].every((key) => typeof plain(key) !== 'object')) return undefined;
  return Object.fromEntries([...map].map(([key, entry]) => [String(key), plain(entry)]));
}

export function writeComposite(writer: ByteWriter, composite: Composite): void {
  const { kind } = composite;
  if (!Object.hasOwn(composites, kind)) throw invalidArgument(`there is no composite type called ${kind}`);
  const { code, layout } = composites[kind];
  writeDescriptor(writer, code);
  const start = beginCompound(writer, Code.List32);
  let position = 0;
  let count = 0;
  for (const { name, type, mandatory } of layout) {
    const value = (composite as Record<string, unknown>)[name];
    position++;
    if (value === undefined || value === null) {
      if (mandatory) throw invalidArgument(`${kind} needs its ${name}`);
      continue;
    }
    // Nulls are written only when a later field needs their place held.
    while (++count < position) writer.u8(Code.Null);
    try {
      writeField(writer, type, value);
    } catch (error) {
      throw inField(`${kind} ${name}`, error);
    }
  }
  endCompound(writer, start, count);
  narrow(writer, start);
}

function writeField(writer: ByteWriter, type: FieldType, value: unknown): void {
  switch (type) {
    case 'any':
      writeValue(writer, value as Value);
      break;
    case 'symbols':
      writeValue(writer, new Typed('array', checkList(value), undefined, 'symbol'));
      break;
    case 'fields':
      writeAs(writer, 'symbolMap', value);
      break;
    case 'error':
    case 'source':
    case 'target':
    case 'outcome':
    case 'state':
      if (!(kinds[type] as readonly string[]).includes((value as Composite).kind)) {
        throw mismatch(`the kind to be ${kinds[type].join(' or ')}`, value);
      }
      writeComposite(writer, value as Composite);
      break;
    default:
      writeAs(writer, type, value);
  }
}
