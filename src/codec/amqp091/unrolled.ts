/** The frames that every message costs, written without the tables. Property tests hold them equal to the tables. */
import { invalidArgument } from '../../errors.js';
import type { ByteReader } from '../byte-reader.js';
import { type ByteWriter, encodeWith } from '../byte-writer.js';
import { checkBoolean, checkInteger, checkLong, inField } from '../checks.js';
import { type AnyMessage, foreignFieldError } from '../message.js';
import {
  BASIC_CLASS,
  BODY_FRAME,
  beginFrame,
  endFrame,
  FRAME_END,
  FRAME_OVERHEAD,
  HEADER_FRAME,
  METHOD_FRAME,
  PAYLOAD_OFFSET,
} from './frames.js';
import { methodCode } from './methods.js';
import { readFlags } from './properties.js';
import { readTable, readTimestamp, writeShortString, writeTable, writeTimestamp } from './table.js';

export const BASIC_PUBLISH = methodCode('basic.publish');
export const BASIC_DELIVER = methodCode('basic.deliver');
export const BASIC_ACK = methodCode('basic.ack');

/** Where a content header frame keeps its body size, and its properties. */
export const BODY_SIZE_OFFSET = PAYLOAD_OFFSET + 4;
export const PROPERTIES_OFFSET = BODY_SIZE_OFFSET + 8;
export const ACK_FRAME_SIZE = FRAME_OVERHEAD + 13;

export function writeAck(writer: ByteWriter, channel: number, deliveryTag: number, multiple: boolean): void {
  const start = beginFrame(writer, METHOD_FRAME, channel);
  writer.u32(BASIC_ACK);
  writer.u64(deliveryTag);
  writer.u8(multiple ? 1 : 0);
  endFrame(writer, start);
}

/** A delivery tag or a body size. Neither gets anywhere near 2^53. */
export function getCount(view: DataView, at: number): number {
  const high = view.getUint32(at);
  return high === 0 ? view.getUint32(at + 4) : high * 2 ** 32 + view.getUint32(at + 4);
}

/** Where the frame at `start` ends, if it is whole before `limit`, well ended, and of this type and channel; else 0. */
export function endOfFrame(view: DataView, start: number, limit: number, type: number, channel: number): number {
  if (start + FRAME_OVERHEAD > limit || view.getInt32(start) !== ((type << 24) | (channel << 8))) return 0;
  const end = start + FRAME_OVERHEAD + view.getInt32(start + 3);
  return end <= limit && view.getUint8(end - 1) === FRAME_END ? end : 0;
}

export function writePublish(
  writer: ByteWriter,
  channel: number,
  exchange: string,
  key: string,
  mandatory: boolean,
): void {
  const start = beginFrame(writer, METHOD_FRAME, channel);
  writer.u32(BASIC_PUBLISH);
  writer.u16(0);
  writeShortString(writer, exchange);
  writeShortString(writer, key);
  writer.u8(mandatory ? 1 : 0);
  endFrame(writer, start);
}

/** Write the properties next, then call `endFrame`, and `setBodySize` once that is known. */
export function beginContentHeader(writer: ByteWriter, channel: number): number {
  const start = writer.claim(PROPERTIES_OFFSET);
  const { view } = writer;
  view.setUint8(start, HEADER_FRAME);
  view.setUint16(start + 1, channel);
  view.setUint32(start + PAYLOAD_OFFSET, BASIC_CLASS << 16);
  view.setUint32(start + BODY_SIZE_OFFSET, 0);
  return start;
}

export function setBodySize(writer: ByteWriter, headerStart: number, bodySize: number): void {
  writer.view.setUint32(headerStart + BODY_SIZE_OFFSET + 4, bodySize);
}

/** Writes as many body frames as `frameSize` demands, which is none for an empty body. Returns the body's size. */
export function writeBody(writer: ByteWriter, channel: number, body: Uint8Array | string, frameSize: number): number {
  const room = frameSize - FRAME_OVERHEAD;
  if (body.length === 0) return 0;
  if (body.length * (typeof body === 'string' ? 3 : 1) > room) return writeLongBody(writer, channel, body, room);
  const start = beginFrame(writer, BODY_FRAME, channel);
  const size = writer.content(body);
  endFrame(writer, start);
  return size;
}

function writeLongBody(writer: ByteWriter, channel: number, body: Uint8Array | string, room: number): number {
  const bytes = typeof body === 'string' ? encodeWith((scratch) => scratch.text(body), undefined) : body;
  writer.offset = writer.claim(bytes.length + Math.ceil(bytes.length / room) * FRAME_OVERHEAD);
  for (let from = 0; from < bytes.length; from += room) {
    writeBody(writer, channel, bytes.subarray(from, from + room), room + FRAME_OVERHEAD);
  }
  return bytes.length;
}

function shortProperty(writer: ByteWriter, name: string, value: unknown, flag: number): number {
  try {
    writeShortString(writer, value);
    return flag;
  } catch (error) {
    throw inField(name, error);
  }
}

export function writeMessageProperties(writer: ByteWriter, message: AnyMessage): void {
  if (hasFieldOf10(message)) throw foreignFieldError(message, '1.0');
  const flagsAt = writer.claim(2);
  const { contentType, contentEncoding, headers, durable, priority, correlationId, replyTo, ttl } = message;
  const { messageId, timestamp, type, userId, appId, clusterId } = message;
  let flags = 0x1000;
  if (contentType !== undefined) flags |= shortProperty(writer, 'contentType', contentType, 0x8000);
  if (contentEncoding !== undefined) flags |= shortProperty(writer, 'contentEncoding', contentEncoding, 0x4000);
  if (headers !== undefined) {
    flags |= 0x2000;
    writeTable(writer, headers);
  }
  writer.u8(durable === undefined || checkBoolean(durable) ? 2 : 1);
  if (priority !== undefined) {
    flags |= 0x0800;
    writer.u8(checkInteger('ubyte', priority));
  }
  if (correlationId !== undefined) flags |= shortProperty(writer, 'correlationId', correlationId, 0x0400);
  if (replyTo !== undefined) flags |= shortProperty(writer, 'replyTo', replyTo, 0x0200);
  if (ttl !== undefined) flags |= shortProperty(writer, 'ttl', String(checkLong('ulong', ttl)), 0x0100);
  if (messageId !== undefined) flags |= shortProperty(writer, 'messageId', messageId, 0x0080);
  if (timestamp !== undefined) {
    flags |= 0x0040;
    writeTimestamp(writer, timestamp);
  }
  if (type !== undefined) flags |= shortProperty(writer, 'type', type, 0x0020);
  if (userId !== undefined) flags |= shortProperty(writer, 'userId', userId, 0x0010);
  if (appId !== undefined) flags |= shortProperty(writer, 'appId', appId, 0x0008);
  if (clusterId !== undefined) flags |= shortProperty(writer, 'clusterId', clusterId, 0x0004);
  writer.view.setUint16(flagsAt, flags);
}

export function readMessageProperties(reader: ByteReader): AnyMessage {
  const flags = readFlags(reader);
  // The fields are read in the order in which they stand here.
  return {
    contentType: flags & 0x8000 ? reader.text(reader.u8()) : undefined,
    contentEncoding: flags & 0x4000 ? reader.text(reader.u8()) : undefined,
    headers: flags & 0x2000 ? readTable(reader) : undefined,
    durable: flags & 0x1000 ? reader.u8() === 2 : false,
    priority: flags & 0x0800 ? reader.u8() : undefined,
    correlationId: flags & 0x0400 ? reader.textOrBytes(reader.u8()) : undefined,
    replyTo: flags & 0x0200 ? reader.text(reader.u8()) : undefined,
    ttl: flags & 0x0100 ? ttlOf(reader.text(reader.u8())) : undefined,
    messageId: flags & 0x0080 ? reader.textOrBytes(reader.u8()) : undefined,
    timestamp: flags & 0x0040 ? (readTimestamp(reader) as Date) : undefined,
    type: flags & 0x0020 ? reader.text(reader.u8()) : undefined,
    userId: flags & 0x0010 ? reader.textOrBytes(reader.u8()) : undefined,
    appId: flags & 0x0008 ? reader.text(reader.u8()) : undefined,
    clusterId: flags & 0x0004 ? reader.text(reader.u8()) : undefined,
  };
}

function ttlOf(expiration: string): number | undefined {
  return /^\d{1,15}$/.test(expiration) ? Number(expiration) : undefined;
}

function hasFieldOf10(message: AnyMessage): boolean {
  return (
    message.subject !== undefined ||
    message.groupId !== undefined ||
    message.groupSequence !== undefined ||
    message.replyToGroupId !== undefined ||
    message.expiresAt !== undefined ||
    message.annotations !== undefined ||
    message.deliveryAnnotations !== undefined ||
    message.footer !== undefined ||
    message.value !== undefined ||
    message.sequence !== undefined ||
    message.data !== undefined
  );
}

/** Methods and content headers cannot be split, and a broker closes the connection over one that is too large. */
export function checkFrameSize(what: string, size: number, frameSize: number): void {
  if (size > frameSize) throw invalidArgument(`${what} take ${size} bytes, and must fit one frame of ${frameSize}`);
}
