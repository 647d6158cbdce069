import { invalidArgument } from '../../support/errors.js';
import { type ByteWriter, deeper } from '../byte-writer.js';
import * as check from '../checks.js';
import { contentOfName } from '../names.js';
import { recall, type Table, Typed, typeOf, type Value, type WireType, wireTypesOf } from '../values.js';
import { Code, encodings, WIDE } from './codes.js';

export type KeyCode = Code.String8 | Code.Symbol8;

export function writeValue(writer: ByteWriter, value: Value, depth = 0): void {
  if (typeof value === 'string') writeVariable(writer, Code.String8, value);
  else writeAs(writer, typeOf(value), value, depth);
}

/** Writes a format code and a value of `type`, in its shortest encoding. */
export function writeAs(writer: ByteWriter, type: WireType, input: unknown, depth = 0): void {
  const value = input instanceof Typed ? input.value : input;
  switch (type) {
    case 'int':
    case 'long': {
      const integer = check.checkLong(type, value);
      if (integer < -128 || integer > 127) break;
      writer.u16(((type === 'int' ? Code.SmallInt : Code.SmallLong) << 8) | (Number(integer) & 0xff));
      return;
    }
    case 'uint':
    case 'ulong': {
      const integer = check.checkLong(type, value);
      if (integer > 255) break;
      if (integer > 0) writer.u16(((type === 'uint' ? Code.SmallUint : Code.SmallUlong) << 8) | Number(integer));
      else writer.u8(type === 'uint' ? Code.Uint0 : Code.Ulong0);
      return;
    }
    case 'boolean':
      writer.u8(check.checkBoolean(value) ? Code.True : Code.False);
      return;
    case 'string':
      writeVariable(writer, Code.String8, check.checkContent(value));
      return;
    case 'symbol':
      writeVariable(writer, Code.Symbol8, check.checkContent(value));
      return;
    case 'binary':
      writeVariable(writer, Code.Binary8, check.checkContent(value));
      return;
    case 'described':
      writer.u8(Code.Described);
      writeValue(writer, (input as Typed).descriptor as Value, deeper(depth));
      writeValue(writer, value as Value, depth + 1);
      return;
  }
  const code = widestCode(type);
  const start = writer.offset;
  writer.u8(code);
  writeBare(writer, type, input, depth);
  if (code >= Code.List8) narrow(writer, start);
}

const widestCodes = new Map<string, Code>(Object.entries(encodings).map(([type, [code]]) => [type, code]));
widestCodes.set('symbolMap', Code.Map32);

function widestCode(type: WireType): Code {
  const code = widestCodes.get(type);
  if (code === undefined) throw invalidArgument(`AMQP 1.0 has no wire type for a ${type} here`);
  return code;
}

/** Writes a string, a symbol or a binary, given the code of its short form. */
export function writeVariable(writer: ByteWriter, shortCode: number, content: string | Uint8Array): void {
  // A UTF-16 unit takes from one to three bytes, so only middling strings need measuring.
  const { length } = content;
  if (length <= 85 || (length <= 255 && Buffer.byteLength(content) <= 255)) {
    const at = writer.claim(2);
    const size = writer.content(content);
    writer.view.setUint16(at, (shortCode << 8) | size);
  } else {
    writer.u8(shortCode | WIDE);
    writeBare(writer, 'binary', content, 0);
  }
}

/** Writes what follows the type's widest format code. */
function writeBare(writer: ByteWriter, type: WireType, input: unknown, depth: number): void {
  const value = input instanceof Typed ? input.value : input;
  switch (type) {
    case 'int':
    case 'uint':
      writer.u32(check.checkInteger(type, value));
      break;
    case 'long':
    case 'ulong':
      writer.u64(check.checkLong(type, value));
      break;
    case 'double':
      writer.f64(check.checkDouble(value));
      break;
    case 'timestamp':
      writer.u64(check.checkLong('long', check.checkTimestamp(value)));
      break;
    case 'null':
      if (value !== null) throw check.mismatch('null', value);
      break;
    case 'boolean':
      writer.u8(check.checkBoolean(value) ? 1 : 0);
      break;
    case 'byte':
    case 'ubyte':
      writer.u8(check.checkInteger(type, value));
      break;
    case 'short':
    case 'ushort':
      writer.u16(check.checkInteger(type, value));
      break;
    case 'float':
      writer.f32(check.checkFloat(value));
      break;
    case 'char':
      writer.u32(check.checkChar(value));
      break;
    case 'uuid':
      writer.raw(Buffer.from(check.checkUuid(value).replaceAll('-', ''), 'hex'));
      break;
    case 'decimal32':
    case 'decimal64':
    case 'decimal128': {
      const size = Number(type.slice('decimal'.length)) / 8;
      if (!(value instanceof Uint8Array) || value.length !== size) throw check.mismatch(`${size} bytes`, value);
      writer.raw(value);
      break;
    }
    case 'string':
    case 'symbol':
    case 'binary': {
      const at = writer.claim(4);
      writer.content(check.checkContent(value));
      writer.patchLength(at);
      break;
    }
    default: {
      const at = writer.claim(8);
      const count = writeElements(writer, type, input, deeper(depth));
      writer.patchLength(at);
      writer.view.setUint32(at + 4, count);
    }
  }
}

function writeElements(writer: ByteWriter, type: WireType, input: unknown, depth: number): number {
  const value = input instanceof Typed ? input.value : input;
  if (type === 'array') return writeArrayElements(writer, input, depth);
  if (type === 'list') {
    const list = check.checkList(value);
    const types = wireTypesOf(list);
    for (let index = 0; index < list.length; index++) {
      writeValue(writer, recall(types, index, list[index] as Value), depth);
    }
    return list.length;
  }
  if (value instanceof Map) {
    for (const entry of value) {
      writeValue(writer, entry[0], depth);
      writeValue(writer, entry[1], depth);
    }
    return value.size * 2;
  }
  const symbolic = type === 'symbolMap' || (input instanceof Typed && input.type === 'symbolMap');
  return writeEntries(writer, check.checkTable(value), symbolic ? Code.Symbol8 : Code.String8, depth);
}

function writeEntries(writer: ByteWriter, table: Table, keyCode: KeyCode, depth: number): number {
  const types = wireTypesOf(table);
  let count = 0;
  for (const key in table) {
    const value = table[key];
    if (value === undefined) continue;
    count += 2;
    try {
      writeVariable(writer, keyCode, contentOfName(key));
      writeValue(writer, recall(types, key, value), depth);
    } catch (error) {
      throw depth === 1 ? check.inField(key.slice(0, 64), error) : error;
    }
  }
  return count;
}

function writeArrayElements(writer: ByteWriter, array: unknown, depth: number): number {
  if (!(array instanceof Typed) || array.element === undefined) throw check.mismatch('a wire.array', array);
  const items = check.checkList(array.value);
  if (array.descriptor !== undefined) {
    writer.u8(Code.Described);
    writeValue(writer, array.descriptor, depth);
  }
  writer.u8(widestCode(array.element));
  if (array.element === 'null') writer.hasEmptyElements = true;
  for (const item of items) writeBare(writer, array.element, item, depth);
  return items.length;
}

/** Starts a list or a map whose size is not yet known. Returns where it starts, for `endCompound`. */
export function beginCompound(writer: ByteWriter, code: Code.List32 | Code.Map32): number {
  const start = writer.claim(9);
  writer.view.setUint8(start, code);
  return start;
}

export function endCompound(writer: ByteWriter, start: number, count: number): void {
  writer.patchLength(start + 1);
  writer.view.setUint32(start + 5, count);
}

/** Rewrites the 32-bit compound at `start`, the last thing written, in its short form if it fits one. */
export function narrow(writer: ByteWriter, start: number): void {
  const { view } = writer;
  const code = view.getUint8(start);
  const count = view.getUint32(start + 5);
  const size = writer.offset - start - 8;
  if (code === Code.List32 && count === 0) {
    view.setUint8(start, Code.List0);
    writer.offset = start + 1;
  } else if (size <= 255 && count <= 255) {
    view.setUint8(start, code & ~WIDE);
    view.setUint16(start + 1, (size << 8) | count);
    writer.bytes.copyWithin(start + 3, start + 9, writer.offset);
    writer.offset -= 6;
  }
}

/** A map of names, left in its wide form: moving it to save six bytes is not worth it once for every message. */
export function writeNamedValues(writer: ByteWriter, table: unknown, keyCode: KeyCode): void {
  if (table instanceof Map) {
    writeAs(writer, 'map', table);
    return;
  }
  const start = beginCompound(writer, Code.Map32);
  endCompound(writer, start, writeEntries(writer, check.checkTable(table), keyCode, 1));
}
