/** The types of method arguments and content properties, apart from bits, which share their bytes. */
import type { ByteReader } from '../byte-reader.js';
import type { ByteWriter } from '../byte-writer.js';
import { checkInteger, checkLong } from '../checks.js';
import { nameOf } from '../names.js';
import type { Table, Typed } from '../values.js';
import { readTable, readTimestamp, writeLongString, writeShortString, writeTable, writeTimestamp } from './table.js';

export interface FieldValues {
  bit: boolean;
  octet: number;
  short: number;
  long: number;
  longlong: number | bigint;
  /** A name. See names.ts for one that is not UTF-8. */
  shortstr: string;
  /** A short string for people to read. Brokers cut these at 255 bytes, even in mid-character. */
  prose: string;
  /** A short string that some clients fill with bytes. */
  id: string | Uint8Array;
  longstr: Uint8Array;
  timestamp: Date | Typed;
  table: Table;
}

export type FieldType = keyof FieldValues;
export type WholeByteType = Exclude<FieldType, 'bit'>;

export function readField(reader: ByteReader, type: WholeByteType): FieldValues[WholeByteType] {
  switch (type) {
    case 'shortstr':
      return nameOf(reader.textOrBytes(reader.u8()));
    case 'id':
      return reader.textOrBytes(reader.u8());
    case 'table':
      return readTable(reader);
    case 'octet':
      return reader.u8();
    case 'timestamp':
      return readTimestamp(reader);
    case 'short':
      return reader.u16();
    case 'long':
      return reader.u32();
    case 'longlong':
      return reader.u64();
    case 'prose':
      return reader.textOrBytes(reader.u8()).toString();
    case 'longstr':
      return reader.binary(reader.u32());
  }
}

/** A field that is left out is written as zero or empty. */
export function writeField(writer: ByteWriter, type: WholeByteType, value: unknown): void {
  switch (type) {
    case 'octet':
      writer.u8(checkInteger('ubyte', value ?? 0));
      break;
    case 'short':
      writer.u16(checkInteger('ushort', value ?? 0));
      break;
    case 'long':
      writer.u32(checkInteger('uint', value ?? 0));
      break;
    case 'longlong':
      writer.u64(checkLong('ulong', value ?? 0));
      break;
    case 'longstr':
      writeLongString(writer, value ?? '');
      break;
    case 'timestamp':
      writeTimestamp(writer, value ?? 0);
      break;
    case 'table':
      writeTable(writer, value ?? {});
      break;
    default:
      writeShortString(writer, value ?? '');
  }
}
