import { ByteReader, decodeWith } from '../byte-reader.js';
import { encodeWith } from '../byte-writer.js';
import { checkElements } from '../read-back.js';
import type { Value } from '../values.js';
import { readValue } from './read-value.js';
import { readSections, type Section, writeSection } from './sections.js';
import { writeValue } from './write-value.js';

export { encodings } from './codes.js';
export {
  type Composite,
  type CompositeKind,
  composites,
  type DeliveryState,
  type FieldType,
  kinds,
  type Outcome,
  type Performative,
  RECEIVER,
  type SaslPerformative,
  SENDER,
  valueSections,
} from './definitions.js';
export { decodeFrame, encodeFrame, type Frame, PROTOCOL_HEADER, SASL_HEADER } from './frames.js';
export type { Section } from './sections.js';

export function encodeValue(value: Value): Buffer {
  return encodeWith((writer) => {
    writeValue(writer, value);
    checkElements(writer, 0, readValue);
  }, undefined);
}

/** The result is `Typed` only where the plain value would be encoded as another type; `plain` unwraps it. */
export function decodeValue(bytes: Uint8Array): Value {
  const reader = ByteReader.of(bytes);
  const value = readValue(reader);
  reader.expectEnd();
  return value;
}

/** Decodes values until the bytes run out. */
export function decodeValues(bytes: Uint8Array): Value[] {
  const reader = ByteReader.of(bytes);
  const values: Value[] = [];
  while (reader.remaining > 0) {
    reader.countElements(1);
    values.push(readValue(reader));
  }
  return values;
}

/** The payload of a message's transfers. */
export function encodeSections(sections: readonly Section[]): Buffer {
  return encodeWith((writer) => {
    for (const section of sections) writeSection(writer, section);
    checkElements(writer, 0, readSections);
  }, undefined);
}

export function decodeSections(bytes: Uint8Array): Section[] {
  return decodeWith(readSections, bytes);
}
