import { type AmqpError, codecError } from '../../support/errors.js';
import type { ByteReader } from '../byte-reader.js';
import { contentOfName, nameOf } from '../names.js';
import { exactly, remember, setEntry, type Table, Typed, timestampOf, type Value, withWireTypes } from '../values.js';
import { Code, type PrimitiveType, typeByCode, WIDE } from './codes.js';

/** Reads one value, wrapped in `Typed` only if it would otherwise be encoded as another type. */
export function readValue(reader: ByteReader): Value {
  const code = reader.u8();
  if (code === Code.Described) {
    reader.descend();
    const descriptor = readValue(reader);
    const described = new Typed('described', readValue(reader), descriptor);
    reader.ascend();
    return described;
  }
  const value = readBare(reader, code);
  if (code === Code.String8 ? typeof value === 'string' : code === Code.Map32 || value instanceof Typed) return value;
  return exactly(typeByCode[code] as PrimitiveType, value);
}

/** Reads what follows a format code. */
export function readBare(reader: ByteReader, code: number): Value {
  switch (code) {
    case Code.Null:
      return null;
    case Code.String8:
    case Code.String32:
    case Code.Symbol8:
    case Code.Symbol32:
      return reader.textOrBytes(readSize(reader, code));
    case Code.True:
      return true;
    case Code.False:
      return false;
    case Code.Uint0:
    case Code.Ulong0:
      return 0;
    case Code.Ubyte:
    case Code.SmallUint:
    case Code.SmallUlong:
      return reader.u8();
    case Code.Byte:
    case Code.SmallInt:
    case Code.SmallLong:
      return reader.i8();
    case Code.Uint:
      return reader.u32();
    case Code.Int:
      return reader.i32();
    case Code.Ulong:
      return reader.u64();
    case Code.Long:
      return reader.i64();
    case Code.Timestamp:
      return timestampOf(reader.i64());
    case Code.Double:
      return reader.f64();
    case Code.Float:
      return reader.f32();
    case Code.Ushort:
      return reader.u16();
    case Code.Short:
      return reader.i16();
    case Code.Bool:
      return readBoolean(reader.u8());
    case Code.Char:
      return readChar(reader.u32());
    case Code.Uuid:
      return reader
        .binary(16)
        .toString('hex')
        .replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
    case Code.Decimal32:
    case Code.Decimal64:
    case Code.Decimal128:
    case Code.Binary8:
    case Code.Binary32:
      return reader.binary(readSize(reader, code));
    case Code.List0:
      return [];
    case Code.List8:
    case Code.List32:
      return readList(reader, code);
    case Code.Map8:
    case Code.Map32:
      return readMap(reader, code);
    case Code.Array8:
    case Code.Array32:
      return readArray(reader, code);
    default:
      throw unknownCode(code);
  }
}

export function skipValue(reader: ByteReader): void {
  for (let values = 1; values > 0; values--) {
    const code = reader.u8();
    if (code === Code.Described) values += 2;
    else reader.take(readSize(reader, code));
  }
}

/** How many bytes follow a format code and its size field, if it has one. */
export function readSize(reader: ByteReader, code: number): number {
  if (code >= Code.Binary8) return code & WIDE ? reader.u32() : reader.u8();
  if (code < Code.Null) throw unknownCode(code);
  return (1 << ((code >> 4) - 4)) >> 1;
}

export function readCount(reader: ByteReader, code: number): number {
  const count = readSize(reader, code);
  reader.countElements(count);
  return count;
}

function unknownCode(code: number): AmqpError {
  return codecError(`0x${code.toString(16)} is not a format code`);
}

function readBoolean(byte: number): boolean {
  if (byte > 1) throw codecError(`${byte} is not a boolean`);
  return byte === 1;
}

function readChar(point: number): string {
  if (point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff)) throw codecError(`${point} is not a character`);
  return String.fromCodePoint(point);
}

function readList(reader: ByteReader, code: number): Value[] {
  const outer = reader.enter(readSize(reader, code));
  const count = readCount(reader, code);
  const list: Value[] = [];
  for (let index = 0; index < count; index++) list.push(remember(list, index, readValue(reader)));
  reader.leave(outer);
  return list;
}

/** An object if the keys are all strings or all symbols, else a `Map`. */
function readMap(reader: ByteReader, code: number): Value {
  const outer = reader.enter(readSize(reader, code));
  const count = readCount(reader, code);
  if (count % 2 !== 0) throw codecError('a map has a key without a value');
  const keyType = count > 0 && typeByCode[reader.peek()] === 'symbol' ? 'symbol' : 'string';
  const table: Table = {};
  let left = count;
  for (; left > 0; left -= 2) {
    const keyAt = reader.offset;
    const keyCode = reader.u8();
    const key = typeByCode[keyCode] === keyType ? nameOf(reader.key(readSize(reader, keyCode))) : undefined;
    if (key === undefined) {
      reader.offset = keyAt;
      break;
    }
    setEntry(table, key, remember(table, key, readValue(reader)));
  }
  let result: Value = keyType === 'symbol' ? new Typed('symbolMap', table) : table;
  if (left > 0) {
    const exactKey = (name: string): Value => exactly(keyType, contentOfName(name));
    const map = new Map(Object.entries(withWireTypes(table)).map(([key, value]) => [exactKey(key), value]));
    for (; left > 0; left -= 2) map.set(readValue(reader), readValue(reader));
    result = map as Map<Value, Value>;
  }
  reader.leave(outer);
  return result;
}

function readArray(reader: ByteReader, code: number): Typed {
  const outer = reader.enter(readSize(reader, code));
  const count = readCount(reader, code);
  let elementCode = reader.u8();
  let descriptor: Value | undefined;
  if (elementCode === Code.Described) {
    descriptor = readValue(reader);
    elementCode = reader.u8();
  }
  const element = typeByCode[elementCode];
  if (element === undefined) throw unknownCode(elementCode);
  const items: Value[] = [];
  for (let index = 0; index < count; index++) items.push(readBare(reader, elementCode));
  reader.leave(outer);
  return new Typed('array', items, descriptor, element);
}
