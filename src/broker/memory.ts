import { Slab } from '../codec/slab.js';
import { returnSlab, takeSlab } from '../connection/slab-pool.js';

/** Room for what was on its way when publishers were told to stop. This package's client buffers up to half of it. */
const HEADROOM = 128 * 2 ** 20;
const RESUME_AT = 0.9;
const SMALLEST_PAGE = 512;
const LARGEST_PAGE = 256 * 1024;
/** A larger message gets a page of its own, cut to size. */
const LARGEST_SHARING = LARGEST_PAGE / 4;

/** What the queues hold, against the limit. */
export class Memory {
  readonly limit: number;
  used = 0;
  /** Publishers to let go once there is room again. */
  readonly held = new Set<{ letGo(): void }>();

  constructor(limit: number) {
    this.limit = limit;
  }

  get isOverLimit(): boolean {
    return this.used > this.limit;
  }

  get isOverHeadroom(): boolean {
    return this.used > this.limit + HEADROOM;
  }

  free(bytes: number): void {
    this.used -= bytes;
    if (this.held.size === 0 || this.used > this.limit * RESUME_AT) return;
    const held = [...this.held];
    this.held.clear();
    queueMicrotask(() => {
      for (const publisher of held) publisher.letGo();
    });
  }
}

export interface Page {
  readonly slab: Slab;
  readonly isPooled: boolean;
  filled: number;
  /** How many of its messages are still queued or unsettled. */
  live: number;
  cost: number;
}

/**
 * One queue's message bytes, copied end to end into pages. A page is charged whole until its last message has gone,
 * so whatever a lingering message pins is counted; and it never pins another queue's bytes, or a socket's.
 */
export class Pages {
  private readonly memory: Memory;
  private readonly largest: number;
  private current: Page | undefined = undefined;
  private capacity = 0;

  constructor(memory: Memory) {
    this.memory = memory;
    this.largest = Math.min(LARGEST_PAGE, Math.floor(memory.limit / 64));
  }

  /** Returns a page whose last `size` filled bytes are the caller's. `overhead` is what the message costs besides. */
  claim(size: number, overhead: number): Page {
    let page = this.current;
    if (page === undefined || page.filled + size > page.slab.bytes.length) page = this.turn(size);
    page.filled += size;
    page.live++;
    page.cost += overhead;
    this.memory.used += overhead;
    return page;
  }

  release(page: Page): void {
    if (--page.live > 0) return;
    if (page === this.current) this.current = undefined;
    this.capacity -= page.slab.bytes.length;
    if (page.isPooled) returnSlab(page.slab);
    this.memory.free(page.cost);
  }

  /** Pages grow with the backlog, so that a thousand short queues stay cheap. */
  private turn(size: number): Page {
    const isPooled = size <= LARGEST_SHARING;
    const slab = isPooled
      ? takeSlab(Math.max(size, SMALLEST_PAGE, Math.min(this.capacity * 2, this.largest)))
      : Slab.allocate(size);
    const cost = slab.bytes.length;
    this.capacity += cost;
    this.memory.used += cost;
    const page = { slab, isPooled, filled: 0, live: 0, cost };
    if (isPooled) this.current = page;
    return page;
  }
}
