/** Buffer's own constructor, without the argument sniffing of `Buffer.from` and `subarray`. */
const PlainBuffer = Reflect.get(Buffer, Symbol.species) as {
  new (memory: ArrayBufferLike, offset: number, length: number): Buffer;
};

/** Up to this size, a loop copies sooner than a call does. */
export const ALWAYS_COPIED = 64;

/** Small copies share a pool, as `Buffer`'s do. This one is quicker to fill. */
const POOL_BYTES = 8192;
const LARGEST_POOLED = POOL_BYTES / 8;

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
    const length = end - start;
    if (length > LARGEST_POOLED) return Buffer.from(this.slice(start, end));
    // A pool that was transferred to another thread has no bytes left.
    if (poolOffset + length >= pool.bytes.length) renewPool();
    const at = poolOffset;
    poolOffset = (at + length + 7) & ~7;
    if (length <= ALWAYS_COPIED) copyWords(this.view, start, pool.view, at, length);
    else pool.bytes.set(this.slice(start, end), at);
    return pool.slice(at, at + length);
  }

  /** Bytes that a user may hold for ever: a view when they are large, a copy when they are small. */
  keep(start: number, end: number): Buffer {
    return end - start < this.smallestView ? this.copy(start, end) : this.slice(start, end);
  }
}

let pool = new Slab(new Uint8Array(0));
let poolOffset = 0;

function renewPool(): void {
  pool = Slab.allocate(POOL_BYTES);
  poolOffset = 0;
}

function copyWords(from: DataView, start: number, to: DataView, at: number, length: number): void {
  let index = 0;
  for (; index + 4 <= length; index += 4) to.setInt32(at + index, from.getInt32(start + index, true), true);
  for (; index < length; index++) to.setUint8(at + index, from.getUint8(start + index));
}
