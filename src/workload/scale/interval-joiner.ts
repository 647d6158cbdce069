import { sum } from '../result/helpers.js';
import type { Interval } from '../result/schema.js';
import { mergeIntervals } from '../result/series.js';

interface ThreadState {
  waiting: Interval[];
  outstanding: number;
  ended: boolean;
}

/** Joins the threads' intervals while they run: each is passed on once every thread has sent its own, or ended. */
export class IntervalJoiner {
  readonly #threads: ThreadState[];
  readonly #listener: (interval: Interval) => void;

  constructor(threads: number, listener: (interval: Interval) => void) {
    this.#threads = Array.from({ length: threads }, () => ({ waiting: [], outstanding: 0, ended: false }));
    this.#listener = listener;
  }

  add(thread: number, interval: Interval): void {
    (this.#threads[thread] as ThreadState).waiting.push(interval);
    this.#flush();
  }

  end(thread: number): void {
    (this.#threads[thread] as ThreadState).ended = true;
    this.#flush();
  }

  #flush(): void {
    while (this.#threads.every(({ waiting, ended }) => ended || waiting.length > 0)) {
      const intervals = this.#threads.flatMap((state) => {
        state.outstanding = state.waiting[0]?.outstanding ?? state.outstanding;
        return state.waiting.shift() ?? [];
      });
      if (intervals.length === 0) return;
      // A thread that has ended still has its share of the outstanding messages.
      const outstanding = sum(this.#threads, (state) => state.outstanding);
      this.#listener(mergeIntervals(intervals, outstanding));
    }
  }
}
