import { ByteReader } from '../byte-reader.js';
import { encodeWith } from '../byte-writer.js';
import type { Table } from '../values.js';
import { readTable, writeTable } from './table.js';

export type { FieldType } from './fields.js';
export { decodeFrame, encodeFrame, type Frame, type FrameInput, PROTOCOL_HEADER } from './frames.js';
export { type Method, type MethodInput, type MethodKind, methods } from './methods.js';
export { type BasicProperties, propertyTypes } from './properties.js';

/** With its four bytes of length. */
export function encodeTable(table: Table): Buffer {
  return encodeWith(writeTable, table);
}

export function decodeTable(bytes: Uint8Array): Table {
  const reader = ByteReader.of(bytes);
  const table = readTable(reader);
  reader.expectEnd();
  return table;
}
