/**
 * Where messages are stored, and the limit on it. Over the limit, connections that publish are blocked until there is
 * room again; nothing is dropped. A test can also raise the alarm by hand.
 */
import { Slab } from '../codec/slab.js';
import { returnSlab, takeSlab } from '../connection/slab-pool.js';
import { type IncomingMessage, Message, type Route } from './message.js';

/** What a message's object and its place in a ring take on the heap, and what a route takes. */
const MESSAGE_OVERHEAD = 128;
const ROUTE_OVERHEAD = 512;
/** Room for what was on its way when publishers were told to stop. This package's client buffers up to half of it. */
const HEADROOM = 128 * 2 ** 20;
const RESUME_AT = 0.9;
const SMALLEST_PAGE = 512;
const LARGEST_PAGE = 256 * 1024;
/** A larger message gets a page of its own, cut to size. */
const LARGEST_SHARED = LARGEST_PAGE / 4;

/** What the queues hold, against the limit. */
export class Memory {
  readonly limit: number;
  used = 0;
  isAlarmRaised = false;
  /** The connections to unblock once there is room again. */
  readonly blocked = new Set<{ unblock(): void }>();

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
    if (this.blocked.size > 0 && !this.isAlarmRaised && this.used <= this.limit * RESUME_AT) this.unblockAll();
  }

  clearAlarm(): void {
    if (!this.isAlarmRaised) return;
    this.isAlarmRaised = false;
    this.unblockAll();
  }

  /** In a microtask, because the caller may be in the middle of writing a frame. */
  private unblockAll(): void {
    const blocked = [...this.blocked];
    this.blocked.clear();
    queueMicrotask(() => {
      for (const connection of blocked) connection.unblock();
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
 * One queue's message bytes, copied end to end into pages. A page counts in full until its last message has gone, so
 * the memory that one old message keeps alive is counted too. No page is shared with another queue or with a socket.
 */
export class Pages {
  private readonly memory: Memory;
  private readonly largest: number;
  private current: Page | undefined = undefined;
  private capacity = 0;
  private nextPosition = 0;
  private lastRoute: Route | undefined = undefined;

  constructor(memory: Memory) {
    this.memory = memory;
    this.largest = Math.min(LARGEST_PAGE, Math.floor(memory.limit / 64));
  }

  store(incoming: IncomingMessage, route: Route): Message {
    const size = incoming.headEnd - incoming.headStart + incoming.restEnd - incoming.restStart;
    let overhead = MESSAGE_OVERHEAD;
    if (route !== this.lastRoute) {
      overhead += ROUTE_OVERHEAD;
      this.lastRoute = route;
    }
    let page = this.current;
    if (page === undefined || page.filled + size > page.slab.bytes.length) page = this.newPage(size);
    page.filled += size;
    page.live++;
    page.cost += overhead;
    this.memory.used += overhead;
    return new Message(incoming, route, page, this.nextPosition++);
  }

  release({ page }: Message): void {
    if (--page.live > 0) return;
    if (page === this.current) this.current = undefined;
    this.capacity -= page.slab.bytes.length;
    if (page.isPooled) returnSlab(page.slab);
    this.memory.free(page.cost);
  }

  /** Pages grow with the backlog, so that a thousand short queues stay cheap. */
  private newPage(size: number): Page {
    const isPooled = size <= LARGEST_SHARED;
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
