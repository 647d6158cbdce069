import { codecError } from '../../support/errors.js';
import { type ByteReader, decodeWith } from '../byte-reader.js';
import { type ByteWriter, encodeWith } from '../byte-writer.js';
import { checkInteger, checkLong, mismatch } from '../checks.js';
import { type Method, type MethodInput, readMethod, writeMethod } from './methods.js';
import { type BasicProperties, readProperties, writeProperties } from './properties.js';

export const PROTOCOL_HEADER: Uint8Array = Buffer.from('AMQP\x00\x00\x09\x01', 'latin1');

export const METHOD_FRAME = 1;
export const HEADER_FRAME = 2;
export const BODY_FRAME = 3;
export const HEARTBEAT_FRAME = 8;
export const FRAME_END = 0xce;
/** Type, channel and size come before the payload. */
export const PAYLOAD_OFFSET = 7;
export const FRAME_OVERHEAD = 8;
/** Every peer must take frames of this size. */
export const MIN_FRAME_SIZE = 4096;
export const BASIC_CLASS = 60;

export type Frame<M = Method> =
  | { type: 'method'; channel: number; method: M }
  | { type: 'header'; channel: number; bodySize: number | bigint; properties: BasicProperties }
  | { type: 'body'; channel: number; payload: Uint8Array }
  | { type: 'heartbeat'; channel: number };

export type FrameInput = Frame<MethodInput>;

/** Returns where the frame starts, for `endFrame`. */
export function beginFrame(writer: ByteWriter, type: number, channel: number): number {
  const start = writer.claim(PAYLOAD_OFFSET);
  writer.view.setUint8(start, type);
  writer.view.setUint16(start + 1, channel);
  return start;
}

export function endFrame(writer: ByteWriter, start: number): void {
  writer.patchLength(start + 3);
  writer.u8(FRAME_END);
}

export function writeFrame(writer: ByteWriter, frame: FrameInput): void {
  const start = writer.offset;
  const channel = checkInteger('ushort', frame.channel);
  switch (frame.type) {
    case 'method':
      beginFrame(writer, METHOD_FRAME, channel);
      writeMethod(writer, frame.method);
      break;
    case 'header':
      beginFrame(writer, HEADER_FRAME, channel);
      writer.u32(BASIC_CLASS << 16);
      writer.u64(checkLong('ulong', frame.bodySize));
      writeProperties(writer, frame.properties);
      break;
    case 'body':
      beginFrame(writer, BODY_FRAME, channel);
      writer.raw(frame.payload);
      break;
    case 'heartbeat':
      beginFrame(writer, HEARTBEAT_FRAME, channel);
      break;
    default:
      throw mismatch('a frame of type method, header, body or heartbeat', frame);
  }
  endFrame(writer, start);
}

/** Reads the one frame that fills `reader`. */
export function readFrame(reader: ByteReader): Frame {
  const type = reader.u8();
  const channel = reader.u16();
  const size = reader.u32();
  if (size !== reader.remaining - 1)
    throw codecError(`a payload of ${reader.remaining - 1} bytes claims to have ${size}`);
  if (reader.slab.view.getUint8(--reader.end) !== FRAME_END) throw codecError('a frame does not end in 0xCE');
  const frame = readPayload(reader, type, channel);
  reader.expectEnd();
  return frame;
}

function readPayload(reader: ByteReader, type: number, channel: number): Frame {
  switch (type) {
    case METHOD_FRAME:
      return { type: 'method', channel, method: readMethod(reader) };
    case HEADER_FRAME:
      if (reader.u32() !== BASIC_CLASS << 16) throw codecError('a content header is not of the basic class');
      return { type: 'header', channel, bodySize: reader.u64(), properties: readProperties(reader) };
    case BODY_FRAME:
      return { type: 'body', channel, payload: reader.binary(reader.remaining) };
    case HEARTBEAT_FRAME:
      return { type: 'heartbeat', channel };
    default:
      throw codecError(`${type} is not a frame type`);
  }
}

export function encodeFrame(frame: FrameInput): Buffer {
  return encodeWith(writeFrame, frame);
}

export function decodeFrame(bytes: Uint8Array): Frame {
  return decodeWith(readFrame, bytes);
}
