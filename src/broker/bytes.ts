import type { ByteWriter } from '../codec/byte-writer.js';
import { Slab } from '../codec/slab.js';

/** For this many bytes or fewer, a loop is faster than making a view to copy from. */
const SHORT_COPY = 96;
const LONGEST_KEPT = 1024;
const NOTHING = -1;

export function copy(source: Slab, start: number, end: number, target: Slab, at: number): void {
  if (end - start > SHORT_COPY) {
    target.bytes.set(source.slice(start, end), at);
    return;
  }
  const from = source.view;
  const to = target.view;
  const shift = at - start;
  let index = start;
  for (; index + 4 <= end; index += 4) to.setInt32(index + shift, from.getInt32(index, true), true);
  for (; index < end; index++) to.setUint8(index + shift, from.getUint8(index));
}

export function append(writer: ByteWriter, source: Slab, start: number, end: number): void {
  const at = writer.claim(end - start);
  copy(source, start, end, writer.slab, at);
}

/** The bytes that were last decoded. A publisher mostly repeats them, and comparing costs far less than decoding. */
export class LastBytes {
  length = NOTHING;
  private slab = new Slab(new Uint8Array(0));

  /** Whether they equal the bytes from `start` to `end`. */
  areAt(view: DataView, start: number, end: number): boolean {
    const { length } = this;
    const last = this.slab.view;
    if (length === NOTHING || end - start !== length) return false;
    let at = 0;
    for (; at + 4 <= length; at += 4) if (last.getInt32(at, true) !== view.getInt32(start + at, true)) return false;
    for (; at < length; at++) if (last.getUint8(at) !== view.getUint8(start + at)) return false;
    return true;
  }

  forget(): void {
    this.length = NOTHING;
  }

  /** Long runs are not kept. */
  keep(slab: Slab, start: number, end: number): void {
    this.length = end - start > LONGEST_KEPT ? NOTHING : end - start;
    if (this.length > this.slab.bytes.length) this.slab = Slab.allocate(Math.min(this.length * 2, LONGEST_KEPT));
    if (this.length > 0) copy(slab, start, end, this.slab, 0);
  }
}
