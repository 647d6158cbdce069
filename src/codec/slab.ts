/** Buffer's own constructor, without the argument sniffing of `Buffer.from` and `subarray`. */
const PlainBuffer = Reflect.get(Buffer, Symbol.species) as {
  new (size: number): Buffer;
  new (memory: ArrayBufferLike, offset: number, length: number): Buffer;
};

/** V8 keeps typed arrays up to this size on its own heap, where they are cheap and pin nothing. */
const ON_HEAP_BYTES = 64;

/** `keep` never gives a view of this many bytes or fewer. */
export const ALWAYS_COPIED = ON_HEAP_BYTES;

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
    this.smallestView = Math.max(Math.ceil(bytes.length / MAX_PINNED_RATIO), ON_HEAP_BYTES + 1);
    this.bytes = this.slice(0, bytes.length);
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
    if (length > ON_HEAP_BYTES) {
      const copy = Buffer.allocUnsafe(length);
      copy.set(this.slice(start, end));
      return copy;
    }
    const { bytes } = this;
    const copy = new PlainBuffer(length);
    for (let index = 0; index < length; index++) copy[index] = bytes[start + index] as number;
    return copy;
  }

  /** Bytes that a user may hold for ever: a view when they are large, a copy when they are small. */
  keep(start: number, end: number): Buffer {
    return end - start < this.smallestView ? this.copy(start, end) : this.slice(start, end);
  }
}
