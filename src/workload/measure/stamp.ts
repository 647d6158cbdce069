/*
 * The stamp that begins every body, big-endian:
 *
 *    0  u32  sequence number, low bits      } PerfTest's
 *    4  u64  when due, epoch milliseconds   } layout
 *   12  u32  "AMQW"
 *   16  u32  tag: a hash of the run id and the copy
 *   20  u32  publisher
 *   24  u16  sequence number, high bits
 *   26  u16  when due, the microseconds
 *   28  f32  microseconds from then to the send
 *
 * A body too short for it keeps the first 12 bytes if it can, and the rest travels in base64 as the correlation id.
 * If it has four more bytes they hold a hash of that rest, so that a batch's properties need be decoded only once.
 */
export const STAMP_SIZE = 32;
export const PREFIX_SIZE = 12;
const HASHED_SIZE = 16;
const MAGIC = 0x414d5157;
const U32 = 2 ** 32;

/** How "AMQW" begins in base64, and the lengths of a stamp's tail and of a whole stamp. */
const TAIL_START = 'QU1RV';
const TAIL_LENGTH = 28;
const WHOLE_LENGTH = 44;

export const viewOf = (bytes: Uint8Array): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength);

/** FNV-1a. */
export function tagOf(runId: string, copy: number): number {
  return Buffer.from(`${runId}/${copy}`).reduce((hash, byte) => Math.imul(hash ^ byte, 0x01000193), 0x811c9dc5 | 0);
}

/** A body that is reused for message after message. `stamped` is false for one that must be sent untouched. */
export interface Body {
  bytes: Buffer;
  view: DataView;
  stamped: boolean;
  contentType?: string | undefined;
}

const scratch = Buffer.alloc(STAMP_SIZE);
const scratchView = viewOf(scratch);

/** Buffer's own readers check their arguments, which costs more than the read. */
const int32 = (bytes: Uint8Array, at: number) =>
  ((bytes[at] as number) << 24) |
  ((bytes[at + 1] as number) << 16) |
  ((bytes[at + 2] as number) << 8) |
  (bytes[at + 3] as number);

function hashOfTail(stamp: Uint8Array): number {
  let hash = 0;
  for (let at = PREFIX_SIZE; at < STAMP_SIZE; at += 4)
    hash = Math.imul(hash ^ (hash >>> 15) ^ int32(stamp, at), 0x9e3779b1);
  return hash;
}

export class StampWriter {
  readonly #tag: number;
  readonly #publisher: number;
  // A flat-out batch shares one clock reading, so its messages can share one string.
  #tail = '';
  #tailDue = -1;
  #tailLag = -1;
  #tailHigh = -1;
  #tailHash = 0;

  constructor(tag: number, publisher: number) {
    this.#tag = tag;
    this.#publisher = publisher;
  }

  /** Stamps `body`, and returns the correlation id that must go with it, if any. Times are whole microseconds. */
  write(body: Body, sequence: number, due: number, lag: number): string | undefined {
    const room = body.stamped ? body.bytes.length : 0;
    const ms = Math.floor(due / 1000);
    const high = Math.floor(sequence / U32);
    const front = room >= PREFIX_SIZE ? body.view : scratchView;
    const msHigh = Math.floor(ms / U32);
    front.setUint32(0, sequence - high * U32);
    front.setUint32(4, msHigh);
    front.setUint32(8, ms - msHigh * U32);
    if (room >= STAMP_SIZE) {
      this.#writeTail(body.view, high, due - ms * 1000, lag);
      return undefined;
    }
    if (room < PREFIX_SIZE) {
      this.#writeTail(scratchView, high, due - ms * 1000, lag);
      return scratch.toString('base64');
    }
    if (due !== this.#tailDue || lag !== this.#tailLag || high !== this.#tailHigh) {
      this.#writeTail(scratchView, high, due - ms * 1000, lag);
      this.#tailDue = due;
      this.#tailLag = lag;
      this.#tailHigh = high;
      this.#tailHash = hashOfTail(scratch);
      this.#tail = scratch.toString('base64', PREFIX_SIZE);
    }
    if (room >= HASHED_SIZE) body.view.setInt32(PREFIX_SIZE, this.#tailHash);
    return this.#tail;
  }

  #writeTail(view: DataView, sequenceHigh: number, dueMicros: number, lag: number): void {
    view.setUint32(12, MAGIC);
    view.setInt32(16, this.#tag);
    view.setUint32(20, this.#publisher);
    view.setUint16(24, sequenceHigh);
    view.setUint16(26, dueMicros);
    view.setFloat32(28, lag);
  }
}

/** Epoch microseconds from PerfTest's millisecond field. */
export const prefixTime = (bytes: Uint8Array): number =>
  ((int32(bytes, 4) >>> 0) * U32 + (int32(bytes, 8) >>> 0)) * 1000;

/** PerfTest's time is epoch milliseconds, or nanoseconds since boot: for 20 years it starts below any byte of text. */
export const hasPrefix = (bytes: Uint8Array): boolean => bytes.length >= PREFIX_SIZE && (bytes[4] as number) < 9;

/** Holds the fields of the stamp that it last read. */
export class StampReader {
  tag = 0;
  publisher = 0;
  sequence = 0;
  due = 0;
  lag = 0;
  readonly #decoded = Buffer.alloc(STAMP_SIZE);
  /** The hash of the tail in `#decoded`, and the time in the body that it came with. */
  #hash: number | undefined;
  #hashedAt = 0;

  /** False for a message that no load run sent. The correlation id is touched only if the body has no stamp. */
  read(message: { body: Uint8Array; correlationId?: unknown }): boolean {
    const { body } = message;
    if (body.length >= STAMP_SIZE && int32(body, 12) === MAGIC) return this.#take(body, body);
    const hashed = body.length >= HASHED_SIZE && body.length < STAMP_SIZE;
    if (hashed && int32(body, PREFIX_SIZE) === this.#hash && int32(body, 8) === this.#hashedAt)
      return this.#take(body, this.#decoded);

    const id = message.correlationId;
    if (typeof id !== 'string' || !id.startsWith(TAIL_START, id.length - TAIL_LENGTH)) return false;
    const whole = id.length === WHOLE_LENGTH;
    if (!whole && (id.length !== TAIL_LENGTH || body.length < PREFIX_SIZE)) return false;
    this.#decoded.write(id, whole ? 0 : PREFIX_SIZE, 'base64');
    const valid = int32(this.#decoded, 12) === MAGIC;
    this.#hash = valid && hashed ? hashOfTail(this.#decoded) : undefined;
    this.#hashedAt = hashed ? int32(body, 8) : 0;
    return valid && this.#take(whole ? this.#decoded : body, this.#decoded);
  }

  #take(front: Uint8Array, tail: Uint8Array): true {
    const halves = int32(tail, 24);
    this.tag = int32(tail, 16);
    this.publisher = int32(tail, 20);
    this.sequence = (halves >>> 16) * U32 + (int32(front, 0) >>> 0);
    this.due = prefixTime(front) + (halves & 0xffff);
    scratchView.setInt32(28, int32(tail, 28));
    this.lag = scratchView.getFloat32(28);
    return true;
  }
}
