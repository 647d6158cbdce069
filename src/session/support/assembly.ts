import { Slab } from '../../codec/slab.js';

const PARTS_TO_MERGE = 1024;

/** The pieces of a message that came in many frames. Each byte is copied once, or twice if the frames are tiny. */
export class Assembly {
  size = 0;
  private readonly parts: Buffer[] = [];
  private merged = 0;

  add(slab: Slab, start: number, end: number): void {
    if (start === end) return;
    this.size += end - start;
    this.parts.push(slab.keep(start, end));
    if (this.parts.length - this.merged < PARTS_TO_MERGE) return;
    this.parts.push(Buffer.concat(this.parts.splice(this.merged)));
    this.merged++;
  }

  join(): Slab {
    return new Slab(Buffer.concat(this.parts, this.size));
  }
}
