/** Field tables, with the tags that RabbitMQ uses rather than those in the specification. */

import { codecError, invalidArgument } from '../../support/errors.js';
import type { ByteReader } from '../byte-reader.js';
import { type ByteWriter, deeper } from '../byte-writer.js';
import * as check from '../checks.js';
import { contentOfName, nameOf } from '../names.js';
import { checkElements } from '../read-back.js';
import {
  exactly,
  recall,
  remember,
  setEntry,
  type Table,
  Typed,
  timestampOf,
  typeOf,
  type Value,
  wireTypesOf,
} from '../values.js';

enum Tag {
  Boolean = 0x74, // t
  Byte = 0x62, // b
  Ubyte = 0x42, // B
  Short = 0x73, // s
  Ushort = 0x75, // u
  Int = 0x49, // I
  Uint = 0x69, // i
  Long = 0x6c, // l
  LongAlias = 0x4c, // L
  Float = 0x66, // f
  Double = 0x64, // d
  Decimal = 0x44, // D
  Text = 0x53, // S
  Bytes = 0x78, // x
  Timestamp = 0x54, // T
  List = 0x41, // A
  Table = 0x46, // F
  Void = 0x56, // V
}

export function readTable(reader: ByteReader): Table {
  const outer = reader.enter(reader.u32());
  const table: Table = {};
  while (reader.offset < reader.end) {
    reader.countElements(1);
    const key = nameOf(reader.key(reader.u8()));
    setEntry(table, key, remember(table, key, readField(reader)));
  }
  reader.leave(outer);
  return table;
}

function readList(reader: ByteReader): Value[] {
  const outer = reader.enter(reader.u32());
  const list: Value[] = [];
  while (reader.offset < reader.end) {
    reader.countElements(1);
    list.push(remember(list, list.length, readField(reader)));
  }
  reader.leave(outer);
  return list;
}

export function readTimestamp(reader: ByteReader): Date | Typed {
  const seconds = reader.u64();
  return timestampOf(typeof seconds === 'number' && seconds < 9e12 ? seconds * 1000 : BigInt(seconds) * 1000n);
}

function readField(reader: ByteReader): Value {
  const tag = reader.u8();
  switch (tag) {
    case Tag.Text: {
      const text = reader.textOrBytes(reader.u32());
      return typeof text === 'string' ? text : new Typed('string', text);
    }
    case Tag.Int:
      return reader.i32();
    case Tag.Long:
    case Tag.LongAlias:
      return exactly('long', reader.i64());
    case Tag.Boolean:
      return reader.u8() !== 0;
    case Tag.Double:
      return exactly('double', reader.f64());
    case Tag.Byte:
      return new Typed('byte', reader.i8());
    case Tag.Ubyte:
      return new Typed('ubyte', reader.u8());
    case Tag.Short:
      return new Typed('short', reader.i16());
    case Tag.Ushort:
      return new Typed('ushort', reader.u16());
    case Tag.Uint:
      return new Typed('uint', reader.u32());
    case Tag.Float:
      return new Typed('float', reader.f32());
    case Tag.Decimal:
      return new Typed('decimal', { scale: reader.u8(), unscaled: reader.i32() });
    case Tag.Bytes:
      return reader.binary(reader.u32());
    case Tag.Timestamp:
      return readTimestamp(reader);
    case Tag.List:
      return readList(reader);
    case Tag.Table:
      return readTable(reader);
    case Tag.Void:
      return null;
    default:
      throw codecError(`0x${tag.toString(16)} is not the tag of a table field`);
  }
}

export function writeShortString(writer: ByteWriter, value: unknown): void {
  const at = writer.claim(1);
  const length = writer.content(typeof value === 'string' ? contentOfName(value) : check.checkContent(value));
  if (length > 255) throw invalidArgument(`${length} bytes do not fit a short string, which holds 255`);
  writer.bytes[at] = length;
}

export function writeLongString(writer: ByteWriter, value: unknown): void {
  const at = writer.claim(4);
  writer.content(check.checkContent(value));
  writer.patchLength(at);
}

export function writeTimestamp(writer: ByteWriter, value: unknown): void {
  const millis = check.checkTimestamp(value);
  if (typeof millis === 'number' ? Math.floor(millis / 1000) * 1000 !== millis : millis % 1000n !== 0n) {
    throw invalidArgument('a 0-9-1 timestamp holds whole seconds; pass wholeSeconds(date), or send a number instead');
  }
  if (millis < 0) throw invalidArgument('a 0-9-1 timestamp cannot be before 1970');
  writer.u64(typeof millis === 'number' ? millis / 1000 : check.checkLong('ulong', millis / 1000n));
}

export function writeTable(writer: ByteWriter, value: unknown, depth = 0): void {
  const table = check.checkTable(value);
  const types = wireTypesOf(table);
  const inner = deeper(depth);
  const at = writer.claim(4);
  for (const key in table) {
    const field = table[key];
    if (field === undefined) continue;
    try {
      writeShortString(writer, key);
      writeField(writer, recall(types, key, field), inner);
    } catch (error) {
      throw depth === 0 ? check.inField(key.slice(0, 64), error) : error;
    }
  }
  writer.patchLength(at);
  // The limit on elements is for a whole frame, which holds at most one outermost table.
  if (depth === 0) checkElements(writer, at, readTable);
}

function writeList(writer: ByteWriter, list: readonly Value[], depth: number): void {
  const types = wireTypesOf(list);
  const inner = deeper(depth);
  const at = writer.claim(4);
  for (let index = 0; index < list.length; index++) {
    writeField(writer, recall(types, index, list[index] as Value), inner);
  }
  writer.patchLength(at);
}

function writeField(writer: ByteWriter, field: Value, depth: number): void {
  const type = typeOf(field);
  const value = field instanceof Typed ? field.value : field;
  switch (type) {
    case 'string':
      writer.u8(Tag.Text);
      writeLongString(writer, value);
      break;
    case 'int':
    case 'uint':
      writer.u8(type === 'int' ? Tag.Int : Tag.Uint);
      writer.u32(check.checkInteger(type, value));
      break;
    case 'long':
      writer.u8(Tag.Long);
      writer.u64(check.checkLong(type, value));
      break;
    case 'boolean':
      writer.u8(Tag.Boolean);
      writer.u8(check.checkBoolean(value) ? 1 : 0);
      break;
    case 'double':
      writer.u8(Tag.Double);
      writer.f64(check.checkDouble(value));
      break;
    case 'byte':
    case 'ubyte':
      writer.u8(type === 'byte' ? Tag.Byte : Tag.Ubyte);
      writer.u8(check.checkInteger(type, value));
      break;
    case 'short':
    case 'ushort':
      writer.u8(type === 'short' ? Tag.Short : Tag.Ushort);
      writer.u16(check.checkInteger(type, value));
      break;
    case 'float':
      writer.u8(Tag.Float);
      writer.f32(check.checkFloat(value));
      break;
    case 'decimal':
      writer.u8(Tag.Decimal);
      writer.u8(check.checkInteger('ubyte', check.checkTable(value).scale));
      writer.u32(check.checkInteger('int', check.checkTable(value).unscaled));
      break;
    case 'binary':
      writer.u8(Tag.Bytes);
      writeLongString(writer, value);
      break;
    case 'timestamp':
      writer.u8(Tag.Timestamp);
      writeTimestamp(writer, value);
      break;
    case 'list':
      writer.u8(Tag.List);
      writeList(writer, check.checkList(value), depth);
      break;
    case 'map':
      writer.u8(Tag.Table);
      writeTable(writer, value, depth);
      break;
    case 'null':
      writer.u8(Tag.Void);
      break;
    default:
      throw invalidArgument(`a 0-9-1 table has no wire type for a ${type}`);
  }
}
