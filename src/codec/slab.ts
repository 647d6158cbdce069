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
  private readonly memory: ArrayBufferLike;
  private readonly base: number;
  private readonly smallestView: number;

  constructor(bytes: Uint8Array) {
    this.memory = bytes.buffer;
    this.base = bytes.byteOffset;
    this.smallestView = Math.max(Math.ceil(bytes.length / MAX_PINNED_RATIO), ALWAYS_COPIED + 1);
    this.bytes = bytes instanceof Buffer ? bytes : this.slice(0, bytes.length);
    this.view = new DataView(this.memory, this.base, bytes.length);
  }

  /** Many messages may share it, so a user who transfers one body's memory to another thread must not take it. */
  static allocate(size: number): Slab {
    const slab = new Slab(Buffer.allocUnsafeSlow(size));
    markAsUntransferable(slab.memory);
    return slab;
  }

  /** A view, which shares and pins this slab. */
  slice(start: number, end: number): Buffer {
    return new PlainBuffer(this.memory, this.base + start, end - start);
  }

  copy(start: number, end: number): Buffer {
    return decoded.copy(this, start, end);
  }

  /** Bytes that a user may hold for ever: a view when they are large, a copy when they are small. */
  keep(start: number, end: number): Buffer {
    return end - start < this.smallestView ? this.copy(start, end) : this.slice(start, end);
  }
}

/** Makes small copies side by side, as `Buffer`'s pool does, but more quickly. */
export class Pool {
  private slab = new Slab(new Uint8Array(0));
  private offset = POOL_BYTES;

  copy(from: Slab, start: number, end: number): Buffer {
    const length = end - start;
    if (length > LARGEST_POOLED) return copyAlone(from.slice(start, end));
    if (this.offset + length >= POOL_BYTES) this.renew();
    const { slab, offset } = this;
    this.offset = (offset + length + 7) & ~7;
    if (length <= LONGEST_LOOP) copyWords(from.view, start, slab.view, offset, length);
    else slab.bytes.set(from.slice(start, end), offset);
    return slab.slice(offset, offset + length);
  }

  private renew(): void {
    this.slab = Slab.allocate(POOL_BYTES);
    this.slab.bytes.fill(0);
    this.offset = 0;
  }
}

const decoded = new Pool();

function copyAlone(bytes: Buffer): Buffer {
  const copy = Buffer.allocUnsafeSlow(bytes.length);
  copy.set(bytes);
  return copy;
}

function copyWords(from: DataView, start: number, to: DataView, at: number, length: number): void {
  let index = 0;
  for (; index + 4 <= length; index += 4) to.setInt32(at + index, from.getInt32(start + index, true), true);
  for (; index < length; index++) to.setUint8(at + index, from.getUint8(start + index));
}
