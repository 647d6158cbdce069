/**
 * Chunks in, whole frames out, for both protocols.
 *
 * The socket reads into `space()`, the unused end of a slab, and `advance` parses the frames where they lie. When the
 * slab is nearly full, the unfinished frame at its end is copied to a new one, sized to the traffic. The old slab is left
 * to the garbage collector, since messages may still point into it. If `advance` throws, the reader cannot be used again.
 */
import { type Framing, HEADER, measureFrame, SMALLEST_FRAME } from '../codec/framing.js';
import { Pool, Slab } from '../codec/slab.js';

export interface FrameSink {
  /** One whole frame, in place. Its bytes are never overwritten, unless the sink discards them. */
  frame(slab: Slab, start: number, end: number): void;
  protocolHeader(header: Buffer): void;
}

const SMALLEST_SLAB = 2 * 1024;
const BUSY_SLAB = 128 * 1024;
const LARGEST_SLAB = 1024 * 1024;
/** A frame that straddles two slabs is copied, so a slab is sized to hold many. */
const FRAMES_PER_SLAB = 16;

export class FrameReader {
  framing: Framing;
  maxFrameSize: number;
  sink: FrameSink;
  /** Whether the sink may take several frames at once. Off while tracing, which must see each. */
  allowsLookahead = true;
  private readonly pool = new Pool();
  private slab = Slab.allocate(SMALLEST_SLAB, this.pool);
  private parsed = 0;
  private filled = 0;
  /** The size of the frame at `parsed`, once it is known. */
  private awaited = 0;
  private lastRead = 0;
  /** The latest run of frames that the sink has copied out, and whose memory can be read into again. */
  private discardedFrom = 0;
  private discardedTo = 0;

  constructor(framing: Framing, maxFrameSize: number, sink: FrameSink) {
    this.framing = framing;
    this.maxFrameSize = maxFrameSize;
    this.sink = sink;
  }

  /** Where the next bytes should land. Call `advance` once they have. */
  space(): Buffer {
    const capacity = this.slab.bytes.length;
    const free = capacity - this.filled;
    if (this.parsed + this.awaited > capacity || free < capacity / 16) this.makeRoom();
    else if (this.isIdle()) this.shrink();
    return this.slab.slice(this.filled, this.slab.bytes.length);
  }

  advance(count: number): void {
    const { slab } = this;
    const { view } = slab;
    const filled = this.filled + count;
    this.filled = filled;
    this.lastRead = count;
    this.awaited = 0;
    let start = this.parsed;
    while (filled - start >= SMALLEST_FRAME) {
      const size = measureFrame(view, start, this.framing, this.maxFrameSize);
      const end = start + (size === HEADER ? SMALLEST_FRAME : size);
      if (end > filled) {
        this.awaited = size;
        return;
      }
      this.parsed = end;
      if (size === HEADER) this.sink.protocolHeader(slab.copy(start, end));
      else this.sink.frame(slab, start, end);
      start = this.parsed;
    }
  }

  /** Where the bytes read so far end, for a sink that parses the frames after the one that it was just given. */
  availableAfter(slab: Slab, end: number): number {
    return slab === this.slab && end === this.parsed && this.allowsLookahead ? this.filled : end;
  }

  /** The sink has dealt with the whole frames up to `end` by itself. */
  skipTo(end: number): void {
    this.parsed = end;
  }

  /** The sink has copied what it needs of this frame. */
  discard(slab: Slab, start: number, end: number): void {
    if (slab !== this.slab) return;
    if (start !== this.discardedTo) this.discardedFrom = start;
    this.discardedTo = end;
  }

  /** For sources that cannot read into `space`. The chunk is copied. */
  push(chunk: Uint8Array): void {
    for (let from = 0; from < chunk.length; ) {
      const space = this.space();
      const count = Math.min(space.length, chunk.length - from);
      space.set(count === chunk.length ? chunk : chunk.subarray(from, from + count));
      from += count;
      this.advance(count);
    }
  }

  /** The last read was one heartbeat, which a peer sends only when it has nothing to say. */
  private isIdle(): boolean {
    return this.lastRead === SMALLEST_FRAME && this.parsed === this.filled;
  }

  private shrink(): void {
    this.pool.release();
    if (this.slab.bytes.length > SMALLEST_SLAB) this.renew(SMALLEST_SLAB);
  }

  /** Reuses the memory of discarded frames if there is enough of it, as that is cheaper than a new slab. */
  private makeRoom(): void {
    const { discardedFrom, parsed } = this;
    const { bytes } = this.slab;
    const isWorthIt = this.discardedTo === parsed && parsed - discardedFrom >= bytes.length / 4;
    if (!isWorthIt || discardedFrom + this.awaited > bytes.length) {
      this.renew(this.nextCapacity());
      return;
    }
    bytes.copyWithin(discardedFrom, parsed, this.filled);
    this.restartAt(discardedFrom);
  }

  /** A slab that was filled by few, large reads was too small; one filled by many small reads may shrink. */
  private nextCapacity(): number {
    const capacity = this.slab.bytes.length;
    const forTraffic = Math.min(Math.max(this.lastRead * 8, capacity / 2, SMALLEST_SLAB), BUSY_SLAB);
    return Math.ceil(Math.max(forTraffic, Math.min(this.awaited * FRAMES_PER_SLAB, LARGEST_SLAB), this.awaited));
  }

  private renew(capacity: number): void {
    const slab = Slab.allocate(capacity, this.pool);
    if (this.filled > this.parsed) slab.bytes.set(this.slab.slice(this.parsed, this.filled));
    this.slab = slab;
    this.restartAt(0);
  }

  private restartAt(start: number): void {
    this.filled -= this.parsed - start;
    this.parsed = start;
    this.discardedFrom = start;
    this.discardedTo = start;
  }
}
