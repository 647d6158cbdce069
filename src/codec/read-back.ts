import { invalidArgument, messageOf } from '../support/errors.js';
import { ByteReader } from './byte-reader.js';
import type { ByteWriter } from './byte-writer.js';
import { MAX_ELEMENTS } from './limits.js';

/**
 * Refuses what was written since `start` if it holds more elements than `read` allows. As a rule an element takes a byte
 * or more, so what is small needs no look, and the encoders need not count.
 */
export function checkElements(writer: ByteWriter, start: number, read: (reader: ByteReader) => unknown): void {
  if (writer.offset - start > MAX_ELEMENTS || writer.hasEmptyElements) readBack(writer, start, read);
}

function readBack(writer: ByteWriter, start: number, read: (reader: ByteReader) => unknown): void {
  writer.hasEmptyElements = false;
  try {
    read(new ByteReader(writer.slab, start, writer.offset));
  } catch (error) {
    throw invalidArgument(messageOf(error));
  }
}
