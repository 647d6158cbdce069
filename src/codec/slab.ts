/**
 * The memory that frames are read from and written to.
 *
 * A body is a view, so its `buffer` shows whatever lies beside it. That must be only zeros, or other bytes that the
 * same connection received. So slabs start zeroed, Node's shared `Buffer` pool is never used, and small copies go to
 * a pool of the connection's own.
 */
import { markAsUntransferable } from 'node:worker_threads';

/** Buffer's own constructor, without the argument sniffing of `Buffer.from` and `subarray`. */
const PlainBuffer = Reflect.get(Buffer, Symbol.species) as {
  new (memory: ArrayBufferLike, offset: number, length: number): Buffer;
};

/** `keep` copies anything this small, whatever the slab. */
const ALWAYS_COPIED = 64;
/** Up to this size, a loop copies sooner than a call does. */
const LONGEST_LOOP = 64;
const POOL_BYTES = 8192;
const LARGEST_POOLED = POOL_BYTES / 2;

/** A kept view holds its whole slab alive, so a view is given only when the slab is at most this much larger. */
const MAX_PINNED_RATIO = 256;

/** A block of memory, with the two views that the codec reads and writes it through. */
export class Slab {
  readonly bytes: Buffer;
  readonly view: DataView;
  /** Where small copies go. Without one, each has memory of its own. */
  readonly pool: Pool | undefined;
  private readonly memory: ArrayBufferLike;
  private readonly base: number;
  private readonly smallestView: number;

  constructor(bytes: Uint8Array, pool?: Pool) {
    this.memory = bytes.buffer;
    this.base = bytes.byteOffset;
    this.pool = pool;
    this.smallestView = Math.max(Math.ceil(bytes.length / MAX_PINNED_RATIO), ALWAYS_COPIED + 1);
    this.bytes = bytes instanceof Buffer ? bytes : this.slice(0, bytes.length);
    this.view = new DataView(this.memory, this.base, bytes.length);
  }

  /** Many messages may share it, so a user who transfers one body's memory to another thread must not take it. */
  static allocate(size: number, pool?: Pool): Slab {
    const slab = new Slab(Buffer.alloc(size), pool);
    markAsUntransferable(slab.memory);
    return slab;
  }

  /** A view, which shares and pins this slab. */
  slice(start: number, end: number): Buffer {
    return new PlainBuffer(this.memory, this.base + start, end - start);
  }

  copy(start: number, end: number): Buffer {
    return this.pool === undefined ? joinAlone([this.slice(start, end)]) : this.pool.copy(this, start, end);
  }

  /** Bytes that a user may hold for ever: a view when they are large, a copy when they are small. */
  keep(start: number, end: number): Buffer {
    return end - start < this.smallestView ? this.copy(start, end) : this.slice(start, end);
  }
}

const NO_MEMORY = new Slab(new Uint8Array(0));

/** Makes small copies side by side, as `Buffer`'s pool does, but more quickly. */
export class Pool {
  private slab = NO_MEMORY;
  private offset = POOL_BYTES;

  copy(from: Slab, start: number, end: number): Buffer {
    const length = end - start;
    if (length > LARGEST_POOLED) return joinAlone([from.slice(start, end)]);
    if (this.offset + length >= POOL_BYTES) {
      this.slab = Slab.allocate(POOL_BYTES);
      this.offset = 0;
    }
    const { slab, offset } = this;
    this.offset = (offset + length + 7) & ~7;
    if (length <= LONGEST_LOOP) copyWords(from.view, start, slab.view, offset, length);
    else slab.bytes.set(from.slice(start, end), offset);
    return slab.slice(offset, offset + length);
  }

  /** Lets an idle connection hold no memory here. */
  release(): void {
    this.slab = NO_MEMORY;
    this.offset = POOL_BYTES;
  }
}

/** `Buffer.concat`, into memory that holds nothing else. */
export function joinAlone(parts: readonly Uint8Array[]): Buffer {
  const whole = Buffer.allocUnsafeSlow(parts.reduce((size, { length }) => size + length, 0));
  let at = 0;
  for (const part of parts) {
    whole.set(part, at);
    at += part.length;
  }
  return whole;
}

function copyWords(from: DataView, start: number, to: DataView, at: number, length: number): void {
  let index = 0;
  for (; index + 4 <= length; index += 4) to.setInt32(at + index, from.getInt32(start + index, true), true);
  for (; index < length; index++) to.setUint8(at + index, from.getUint8(start + index));
}
