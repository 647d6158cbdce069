/** The performatives that every message costs, without the tables. Property tests hold them equal to the tables. */
import type { ByteWriter } from '../byte-writer.js';
import { Code } from './codes.js';
import { composites, type DeliveryState } from './definitions.js';
import { AMQP_FRAME, beginFrame, endFrame, FRAME_HEADER_SIZE } from './frames.js';

/** The first four bytes of a composite with a one-byte descriptor and a short list, as peers commonly send it. */
function shortPrefix(code: number): number {
  return (Code.SmallUlong << 16) | (code << 8) | Code.List8;
}

const TRANSFER_PREFIX = shortPrefix(composites.transfer.code);
const DISPOSITION_PREFIX = shortPrefix(composites.disposition.code);
const EMPTY_ACCEPTED = (Code.SmallUlong << 16) | (composites.accepted.code << 8) | Code.List0;

/** How many bytes `beginTransfer` writes. */
export const TRANSFER_SIZE = FRAME_HEADER_SIZE + 25;

/** Starts a transfer frame whose tag is its delivery id. Write the payload next, then call `endFrame`. */
export function beginTransfer(
  writer: ByteWriter,
  channel: number,
  handle: number,
  deliveryId: number,
  settled: boolean,
  more: boolean,
): number {
  const start = writer.claim(TRANSFER_SIZE);
  const { view } = writer;
  view.setUint32(start + 4, (2 << 24) | channel);
  view.setUint32(start + 8, TRANSFER_PREFIX);
  view.setUint16(start + 12, (20 << 8) | 6);
  view.setUint8(start + 14, Code.Uint);
  view.setUint32(start + 15, handle);
  view.setUint8(start + 19, Code.Uint);
  view.setUint32(start + 20, deliveryId);
  view.setUint16(start + 24, (Code.Binary8 << 8) | 4);
  view.setUint32(start + 26, deliveryId);
  view.setUint8(start + 30, Code.Uint0);
  view.setUint8(start + 31, settled ? Code.True : Code.False);
  view.setUint8(start + 32, more ? Code.True : Code.False);
  return start;
}

/** Accepts and settles the deliveries from `first` to `last`, as their receiver. */
export function writeAccepted(writer: ByteWriter, channel: number, first: number, last: number): void {
  const start = beginFrame(writer, AMQP_FRAME, channel);
  const at = writer.claim(22);
  const { view } = writer;
  view.setUint32(at, DISPOSITION_PREFIX);
  view.setUint16(at + 4, (17 << 8) | 5);
  view.setUint16(at + 6, (Code.True << 8) | Code.Uint);
  view.setUint32(at + 8, first);
  view.setUint8(at + 12, Code.Uint);
  view.setUint32(at + 13, last);
  view.setUint8(at + 17, Code.True);
  view.setUint32(at + 18, EMPTY_ACCEPTED);
  endFrame(writer, start);
}

export const ACCEPTED: DeliveryState & { kind: 'accepted' } = Object.freeze({ kind: 'accepted' });

/** Stands for a number that was null or left out. */
export const ABSENT = -1;

/**
 * Reads the common forms of a transfer or a disposition into its own fields, allocating nothing.
 * It declines anything else, legal or not, and the caller turns to the general codec.
 */
export class QuickReader {
  handle = 0;
  deliveryId = ABSENT;
  settled = false;
  more = false;
  payloadOffset = 0;
  first = 0;
  last = ABSENT;
  private at = 0;
  private end = 0;
  private left = 0;

  transfer(view: DataView, start: number, end: number): boolean {
    if (!this.open(view, start, end, TRANSFER_PREFIX)) return false;
    this.handle = this.uint(view);
    this.deliveryId = this.uint(view);
    this.skipTag(view);
    const format = this.uint(view);
    this.settled = this.flag(view);
    this.more = this.flag(view);
    this.payloadOffset = this.end;
    // The settle mode and the state.
    if (this.left > 0 && (this.code(view) !== Code.Null || this.code(view) !== Code.Null)) return false;
    return this.handle !== ABSENT && format <= 0 && this.restIsDefault(view);
  }

  /** Only a receiver's settled `accepted`. */
  accepted(view: DataView, start: number, end: number): boolean {
    if (!this.open(view, start, end, DISPOSITION_PREFIX) || !this.flag(view)) return false;
    this.first = this.uint(view);
    this.last = this.uint(view);
    if (!this.flag(view) || this.left-- <= 0 || this.at + 4 > this.end) return false;
    this.at += 4;
    return view.getUint32(this.at - 4) === EMPTY_ACCEPTED && this.first !== ABSENT && this.restIsDefault(view);
  }

  private open(view: DataView, start: number, end: number, shortForm: number): boolean {
    if (start + 6 > end) return false;
    const prefix = view.getUint32(start);
    if (prefix === shortForm) {
      this.end = start + 5 + view.getUint8(start + 4);
      this.left = view.getUint8(start + 5);
      this.at = start + 6;
    } else if (prefix === shortForm + (Code.List32 - Code.List8) && start + 12 <= end) {
      const size = view.getUint32(start + 4);
      const count = view.getUint32(start + 8);
      if (size > 255 || count > 255) return false;
      this.end = start + 8 + size;
      this.left = count;
      this.at = start + 12;
    } else {
      return false;
    }
    return this.end <= end;
  }

  /** The next field's format code. Past the last field, that of null. */
  private code(view: DataView): number {
    if (this.left <= 0) return Code.Null;
    this.left--;
    return this.at < this.end ? view.getUint8(this.at++) : this.decline();
  }

  /** Makes `restIsDefault` false. */
  private decline(): number {
    this.at = this.end + 1;
    return ABSENT;
  }

  private uint(view: DataView): number {
    const code = this.code(view);
    if (code === Code.Uint0) return 0;
    if (code === Code.Uint && this.at + 4 <= this.end) {
      this.at += 4;
      return view.getUint32(this.at - 4);
    }
    if (code === Code.SmallUint && this.at < this.end) return view.getUint8(this.at++);
    return code === Code.Null ? ABSENT : this.decline();
  }

  private flag(view: DataView): boolean {
    const code = this.code(view);
    if (code !== Code.True && code !== Code.False && code !== Code.Null) this.decline();
    return code === Code.True;
  }

  private skipTag(view: DataView): void {
    const code = this.code(view);
    if (code === Code.Binary8 && this.at < this.end) this.at += 1 + view.getUint8(this.at);
    else if (code !== Code.Null) this.decline();
  }

  private restIsDefault(view: DataView): boolean {
    while (this.left > 0) if (this.flag(view)) return false;
    return this.at === this.end;
  }
}
