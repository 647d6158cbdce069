import { codecError } from '../../support/errors.js';
import { type ByteReader, decodeWith } from '../byte-reader.js';
import { type ByteWriter, encodeWith } from '../byte-writer.js';
import { checkInteger, mismatch } from '../checks.js';
import { checkElements } from '../read-back.js';
import { readComposite, writeComposite } from './composite.js';
import { kinds, type Performative, type SaslPerformative } from './definitions.js';

export const PROTOCOL_HEADER: Uint8Array = Buffer.from('AMQP\x00\x01\x00\x00', 'latin1');
export const SASL_HEADER: Uint8Array = Buffer.from('AMQP\x03\x01\x00\x00', 'latin1');

export const AMQP_FRAME = 0;
export const SASL_FRAME = 1;
export const FRAME_HEADER_SIZE = 8;
/** Every peer must take frames of this size. */
export const MIN_FRAME_SIZE = 512;

export type Frame =
  | { type: 'amqp'; channel: number; performative: Performative; payload?: Uint8Array | undefined }
  | { type: 'sasl'; channel: number; performative: SaslPerformative }
  | { type: 'heartbeat'; channel: number };

/** Returns where the frame starts, for `endFrame`. */
export function beginFrame(writer: ByteWriter, type: number, channel: number): number {
  const start = writer.claim(FRAME_HEADER_SIZE);
  writer.view.setUint32(start + 4, (2 << 24) | (type << 16) | channel);
  return start;
}

export function endFrame(writer: ByteWriter, start: number): void {
  writer.view.setUint32(start, writer.offset - start);
}

export function writeFrame(writer: ByteWriter, frame: Frame): void {
  if (!['amqp', 'sasl', 'heartbeat'].includes(frame.type)) throw mismatch('an amqp, sasl or heartbeat frame', frame);
  const type = frame.type === 'sasl' ? SASL_FRAME : AMQP_FRAME;
  const start = beginFrame(writer, type, checkInteger('ushort', frame.channel));
  if (frame.type !== 'heartbeat') writeComposite(writer, frame.performative);
  if (frame.type === 'amqp' && frame.payload !== undefined) writer.raw(frame.payload);
  endFrame(writer, start);
  checkElements(writer, start, readFrame);
}

/** Where the body of the frame at `start` begins, past any extended header. */
export function bodyOffset(view: DataView, start: number, end: number): number {
  const offset = start + view.getUint8(start + 4) * 4;
  if (offset < start + FRAME_HEADER_SIZE || offset > end) throw codecError('the data offset of a frame is outside it');
  return offset;
}

/** Reads the one frame that fills `reader`. */
export function readFrame(reader: ByteReader): Frame {
  const { view } = reader.slab;
  const start = reader.take(FRAME_HEADER_SIZE);
  const size = view.getUint32(start);
  if (size !== reader.end - start) throw codecError(`a frame of ${reader.end - start} bytes claims to have ${size}`);
  const type = view.getUint8(start + 5);
  const channel = view.getUint16(start + 6);
  reader.offset = bodyOffset(view, start, reader.end);
  if (type === SASL_FRAME) {
    const performative = readComposite(reader, kinds.sasl);
    reader.expectEnd();
    return { type: 'sasl', channel, performative };
  }
  if (type !== AMQP_FRAME) throw codecError(`${type} is not a frame type`);
  if (reader.remaining === 0) return { type: 'heartbeat', channel };
  const performative = readComposite(reader, kinds.performative);
  if (reader.remaining === 0) return { type: 'amqp', channel, performative };
  return { type: 'amqp', channel, performative, payload: reader.binary(reader.remaining) };
}

export function encodeFrame(frame: Frame): Buffer {
  return encodeWith(writeFrame, frame);
}

export function decodeFrame(bytes: Uint8Array): Frame {
  return decodeWith(readFrame, bytes);
}
