import { joinAlone, type Pool, Slab } from '../codec/slab.js';

const PARTS_TO_MERGE = 1024;
/** Memory for the size that a peer announced is taken only once this fraction of it has come. */
const TRUSTED_AFTER = 1 / 256;

/** The pieces of a message that came in many frames. Each byte is copied once, or twice if the frames are tiny. */
export class Assembly {
  size = 0;
  private readonly announced: number;
  private readonly parts: Buffer[] = [];
  private pool: Pool | undefined = undefined;
  private merged = 0;
  private whole: Buffer | undefined = undefined;

  /** Where the size is known, each piece is put in its place while it is still in the processor's cache. */
  constructor(announced = Infinity) {
    this.announced = announced;
  }

  /** Whether the last piece was copied out of its slab. */
  get isCopying(): boolean {
    return this.whole !== undefined;
  }

  add(slab: Slab, start: number, end: number): void {
    this.pool = slab.pool;
    const at = this.size;
    this.size += end - start;
    if (this.size < this.announced * TRUSTED_AFTER) {
      if (start < end) this.keep(slab.keep(start, end));
      return;
    }
    this.whole ??= this.gather(this.announced);
    this.whole.set(slab.slice(start, end), at);
  }

  join(): Slab {
    return new Slab(this.whole ?? this.gather(this.size), this.pool);
  }

  private keep(part: Buffer): void {
    if (this.parts.push(part) - this.merged < PARTS_TO_MERGE) return;
    this.parts.push(joinAlone(this.parts.splice(this.merged)));
    this.merged++;
  }

  private gather(capacity: number): Buffer {
    const whole = Buffer.allocUnsafeSlow(capacity);
    let at = 0;
    for (const part of this.parts.splice(0)) at += part.copy(whole, at);
    return whole;
  }
}
