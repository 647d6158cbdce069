/** The frames that every message costs, written without the tables. Property tests hold them equal to the tables. */
import { invalidArgument } from '../../support/errors.js';
import { type ByteWriter, encodeWith } from '../byte-writer.js';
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
import { writeShortString } from './table.js';

export const BASIC_PUBLISH = methodCode('basic.publish');
export const BASIC_DELIVER = methodCode('basic.deliver');
export const BASIC_ACK = methodCode('basic.ack');

/** Where a content header frame keeps its body size, and its properties. */
export const BODY_SIZE_OFFSET = PAYLOAD_OFFSET + 4;
export const PROPERTIES_OFFSET = BODY_SIZE_OFFSET + 8;
export const SMALLEST_HEADER = PROPERTIES_OFFSET + 3;
/** In a `basic.deliver` frame: where the consumer tag's text starts, and the fewest bytes that can follow it. */
const CONSUMER_TAG_OFFSET = PAYLOAD_OFFSET + 5;
export const AFTER_CONSUMER_TAG = 12;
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

/** Where the frame at `start` ends, if it is whole before `limit`, well ended, and starts as `head` says; else 0. */
function endOfFrame(view: DataView, start: number, limit: number, head: number): number {
  if (start + FRAME_OVERHEAD > limit || view.getInt32(start) !== head) return 0;
  const end = start + FRAME_OVERHEAD + view.getInt32(start + 3);
  return end <= limit && view.getUint8(end - 1) === FRAME_END ? end : 0;
}

/** Finds the parts of a delivery that lies whole in three frames. It declines any other, and whatever is malformed. */
export class QuickDelivery {
  tag = 0;
  headerStart = 0;
  bodySize = 0;
  end = 0;

  read(view: DataView, start: number, limit: number, channel: number): boolean {
    const header = endOfFrame(view, start, limit, (METHOD_FRAME << 24) | (channel << 8));
    if (header <= start + CONSUMER_TAG_OFFSET || view.getInt32(start + PAYLOAD_OFFSET) !== BASIC_DELIVER) return false;
    const tagAt = deliveryTagAt(view, start);
    const body = endOfFrame(view, header, limit, (HEADER_FRAME << 24) | (channel << 8));
    if (tagAt + AFTER_CONSUMER_TAG > header || body < header + SMALLEST_HEADER) return false;
    const end = endOfFrame(view, body, limit, (BODY_FRAME << 24) | (channel << 8));
    const bodySize = end - body - FRAME_OVERHEAD;
    if (bodySize <= 0 || bodySize !== getCount(view, header + BODY_SIZE_OFFSET)) return false;
    this.tag = getCount(view, tagAt);
    this.headerStart = header;
    this.bodySize = bodySize;
    this.end = end;
    return true;
  }
}

/** In the `basic.deliver` frame at `start`. The consumer tag ends there. */
export function deliveryTagAt(view: DataView, start: number): number {
  return start + CONSUMER_TAG_OFFSET + view.getUint8(start + CONSUMER_TAG_OFFSET - 1);
}

export function writePublish(
  writer: ByteWriter,
  channel: number,
  exchange: string,
  key: string | Uint8Array,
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

/** Methods and content headers cannot be split, and a broker closes the connection over one that is too large. */
export function checkFrameSize(what: string, size: number, frameSize: number): void {
  if (size > frameSize) throw invalidArgument(`${what} take ${size} bytes, and must fit one frame of ${frameSize}`);
}
