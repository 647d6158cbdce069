import { invalidArgument } from '../support/errors.js';
import { MAX_NESTING } from './limits.js';
import { Pool, Slab } from './slab.js';

/** Up to here a loop over characters beats a call into C++. */
const SHORT_TEXT = 40;

/** The results of `encodeWith` share memory, so a secret must be written some other way. */
const encoded = new Pool();

/** A growing, big-endian buffer. Offsets stay valid as it grows, so lengths can be patched afterwards. */
export class ByteWriter {
  slab: Slab;
  bytes: Buffer;
  view: DataView;
  offset = 0;
  /** An array of nulls was written since the last `checkElements`. Its size says nothing of how many there are. */
  hasEmptyElements = false;
  private capacity: number;

  constructor(slab: Slab = new Slab(Buffer.allocUnsafe(256))) {
    this.slab = slab;
    this.bytes = slab.bytes;
    this.view = slab.view;
    this.capacity = slab.bytes.length;
  }

  /** Steps over `count` bytes for the caller to fill, and returns where they start. Read `view` after this call. */
  claim(count: number): number {
    const start = this.offset;
    if (start + count > this.capacity) this.grow(start + count);
    this.offset = start + count;
    return start;
  }

  u8(value: number): void {
    const at = this.claim(1);
    this.view.setUint8(at, value);
  }

  u16(value: number): void {
    const at = this.claim(2);
    this.view.setUint16(at, value);
  }

  u32(value: number): void {
    const at = this.claim(4);
    this.view.setUint32(at, value);
  }

  /** Signed or unsigned: both are the low 64 bits. */
  u64(value: number | bigint): void {
    const at = this.claim(8);
    if (typeof value === 'bigint') {
      this.view.setBigUint64(at, BigInt.asUintN(64, value));
    } else {
      this.view.setUint32(at, Math.floor(value / 2 ** 32));
      this.view.setUint32(at + 4, value);
    }
  }

  f32(value: number): void {
    const at = this.claim(4);
    this.view.setFloat32(at, value);
  }

  f64(value: number): void {
    const at = this.claim(8);
    this.view.setFloat64(at, value);
  }

  raw(source: Uint8Array): void {
    const at = this.claim(source.length);
    this.bytes.set(source, at);
  }

  /** Writes bytes as they are or text as UTF-8, and returns how many bytes that took. */
  content(source: string | Uint8Array): number {
    if (typeof source === 'string') return this.text(source);
    this.raw(source);
    return source.length;
  }

  text(text: string): number {
    return text.length <= SHORT_TEXT && this.ascii(text) ? text.length : this.utf8(text);
  }

  /** Writes nothing, and returns false, unless the text is ASCII. */
  private ascii(text: string): boolean {
    const { length } = text;
    const at = this.claim(length);
    const { view } = this;
    let bits = 0;
    let index = 0;
    for (; index + 4 <= length; index += 4) {
      const first = text.charCodeAt(index) | (text.charCodeAt(index + 2) << 16);
      const second = text.charCodeAt(index + 1) | (text.charCodeAt(index + 3) << 16);
      bits |= first | second;
      view.setInt32(at + index, first | (second << 8), true);
    }
    for (; index < length; index++) {
      const code = text.charCodeAt(index);
      bits |= code;
      view.setUint8(at + index, code);
    }
    if ((bits & 0xff80_ff80) === 0) return true;
    this.offset = at;
    return false;
  }

  private utf8(text: string): number {
    const { length } = text;
    if (!text.isWellFormed()) throw invalidArgument('a string holds half a surrogate pair, which UTF-8 cannot carry');
    // Measuring costs as much as writing, so skip it when even the worst case fits.
    const at = this.claim(length * 3 <= this.capacity - this.offset ? length * 3 : Buffer.byteLength(text));
    const written = this.bytes.write(text, at);
    this.offset = at + written;
    return written;
  }

  /** Fills the four bytes claimed at `at` with the count of bytes written since. */
  patchLength(at: number): void {
    this.view.setUint32(at, this.offset - at - 4);
  }

  /** Removes what was written since `start`, and returns a copy of it. */
  cut(start = 0): Buffer {
    const copy = encoded.copy(this.slab, start, this.offset);
    this.offset = start;
    return copy;
  }

  protected grow(needed: number): void {
    this.moveTo(Slab.allocate(Math.max(needed + 256, this.capacity * 2)));
  }

  protected moveTo(slab: Slab): void {
    if (this.offset > 0) slab.bytes.set(this.slab.slice(0, this.offset));
    this.slab = slab;
    this.bytes = slab.bytes;
    this.view = slab.view;
    this.capacity = slab.bytes.length;
  }
}

const SCRATCH_BYTES = 16 * 1024;
let idleScratch: ByteWriter | undefined;

/** Runs `write` and returns its bytes. */
export function encodeWith<T>(write: (writer: ByteWriter, value: T) => void, value: T): Buffer {
  const writer = idleScratch ?? new ByteWriter(Slab.allocate(SCRATCH_BYTES));
  idleScratch = undefined;
  write(writer, value);
  // A writer that had to grow is too large to keep, so its memory becomes the result.
  if (writer.bytes.length > SCRATCH_BYTES) return writer.slab.slice(0, writer.offset);
  idleScratch = writer;
  return writer.cut();
}

export function deeper(depth: number): number {
  if (depth >= MAX_NESTING) throw invalidArgument(`values nest more than ${MAX_NESTING} deep, or contain themselves`);
  return depth + 1;
}
