// A scheduler with microsecond precision, which timers lack. Tasks wait in a binary heap ordered by time. A timer covers
// most of the wait, and the last 2 ms pass in very short blocking sleeps, with a turn of the event loop between them.
import type { Clock } from './clock.js';

/** Timers fire up to a millisecond or so late, so the last stretch before a deadline is slept in short naps. */
const TIMER_MARGIN_MICROS = 2000;
/** Sockets go unread during a nap, so this bounds what napping adds to a latency. */
const LONGEST_NAP_MICROS = 100;
/** Linux lets a sleep overrun by 50 µs, to batch wake-ups. */
const OVERSLEEP_MICROS = 55;
/** A shorter gap is waited out awake, since even the shortest nap would overrun it by more. */
const SHORTEST_NAP_MICROS = 25;
const LONGEST_TURN_MICROS = 2000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

const neverSignalled = new Int32Array(new SharedArrayBuffer(4));

export interface Task {
  /** The pacer's to set. */
  wakeAt: number;
  run(now: number): void;
}

/** Runs tasks within microseconds of their time, without spinning and without keeping the sockets waiting. */
export class Pacer {
  /** The event loop counts naps as work, so whoever measures its load subtracts this. */
  nappedMicros = 0;
  readonly #clock: Clock;
  readonly #heap: Task[] = [];
  #timer: NodeJS.Timeout | undefined;
  #turning = false;
  #closed = false;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** A task may be scheduled once at a time. It never runs within this call. */
  at(time: number, task: Task): void {
    if (this.#closed) return;
    task.wakeAt = time;
    const heap = this.#heap;
    let slot = heap.length;
    for (let parent = (slot - 1) >> 1; slot > 0 && (heap[parent] as Task).wakeAt > time; parent = (slot - 1) >> 1) {
      heap[slot] = heap[parent] as Task;
      slot = parent;
    }
    heap[slot] = task;
    if (slot === 0 && !this.#turning) this.#arm();
  }

  close(): void {
    this.#closed = true;
    this.#heap.length = 0;
    clearTimeout(this.#timer);
  }

  #arm(): void {
    clearTimeout(this.#timer);
    const [next] = this.#heap;
    const spare = next ? next.wakeAt - this.#clock.now() - TIMER_MARGIN_MICROS : Number.POSITIVE_INFINITY;
    this.#turning = spare < 1000;
    // An immediate queued now runs after the flush that the tasks' writes have queued, so no nap delays those.
    if (this.#turning) setImmediate(this.#turn);
    else if (next) this.#timer = setTimeout(this.#rearm, Math.min(Math.floor(spare / 1000), LONGEST_TIMER_MS));
  }

  readonly #rearm = (): void => this.#arm();

  readonly #turn = (): void => {
    const heap = this.#heap;
    let now = this.#clock.now();
    const gap = (heap[0]?.wakeAt ?? now) - now;
    if (gap > 0 && gap < SHORTEST_NAP_MICROS) {
      while (now < (heap[0] as Task).wakeAt) now = this.#clock.now();
    } else if (gap > 0) {
      Atomics.wait(neverSignalled, 0, 0, Math.max(1, Math.min(gap, LONGEST_NAP_MICROS) - OVERSLEEP_MICROS) / 1000);
      const before = now;
      now = this.#clock.now();
      this.nappedMicros += now - before;
    }
    const began = now;
    while (heap.length > 0 && (heap[0] as Task).wakeAt <= began && now - began < LONGEST_TURN_MICROS) {
      this.#pop().run(now);
      now = this.#clock.now();
    }
    this.#arm();
  };

  #pop(): Task {
    const heap = this.#heap;
    const first = heap[0] as Task;
    const last = heap.pop() as Task;
    if (heap.length === 0) return first;
    let slot = 0;
    for (let child = 1; child < heap.length; child = 2 * slot + 1) {
      if (child + 1 < heap.length && (heap[child + 1] as Task).wakeAt < (heap[child] as Task).wakeAt) child++;
      if ((heap[child] as Task).wakeAt >= last.wakeAt) break;
      heap[slot] = heap[child] as Task;
      slot = child;
    }
    heap[slot] = last;
    return first;
  }
}
