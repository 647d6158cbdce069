/** Buffer's own constructor, without the argument sniffing of `Buffer.from` and `subarray`. */
const PlainBuffer = Reflect.get(Buffer, Symbol.species) as {
  new (memory: ArrayBufferLike, offset: number, length: number): Buffer;
};

/** Copies up to this size share a pool of their own, which is smaller than Buffer's and quicker to fill. */
export const ALWAYS_COPIED = 64;
const POOL_BYTES = 4096;
const POOL_SLOT = 16;

let poolBytes = new Uint8Array(0);
let poolMemory = poolBytes.buffer;
let pool = new DataView(poolMemory);
let poolOffset = POOL_BYTES;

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

  static allocate(size: number): Slab {
    return new Slab(Buffer.allocUnsafeSlow(size));
  }

  /** A view, which shares and pins this slab. */
  slice(start: number, end: number): Buffer {
    return new PlainBuffer(this.memory, this.base + start, end - start);
  }

  copy(start: number, end: number): Buffer {
    if (end - start <= ALWAYS_COPIED) return copyToPool(this.view, start, end - start);
    const copy = Buffer.allocUnsafe(end - start);
    copy.set(this.slice(start, end));
    return copy;
  }

  /** Bytes that a user may hold for ever: a view when they are large, a copy when they are small. */
  keep(start: number, end: number): Buffer {
    return end - start < this.smallestView ? this.copy(start, end) : this.slice(start, end);
  }
}

function copyToPool(from: DataView, start: number, length: number): Buffer {
  // A pool that was transferred to another thread has no bytes left.
  if (poolOffset + ALWAYS_COPIED > POOL_BYTES || poolBytes.length === 0) {
    poolBytes = new Uint8Array(POOL_BYTES);
    poolMemory = poolBytes.buffer;
    pool = new DataView(poolMemory);
    poolOffset = 0;
  }
  const to = pool;
  const at = poolOffset;
  let index = 0;
  for (; index + 4 <= length; index += 4) to.setInt32(at + index, from.getInt32(start + index, true), true);
  for (; index < length; index++) to.setUint8(at + index, from.getUint8(start + index));
  poolOffset = at + Math.max((length + 7) & ~7, POOL_SLOT);
  return new PlainBuffer(poolMemory, at, length);
}
