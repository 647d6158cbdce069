import { sum } from '../result/helpers.js';
import type { LiveInterval } from '../result/schema.js';
import { mergeIntervals } from '../result/series.js';

interface ThreadState {
  waiting: LiveInterval[];
  latest?: LiveInterval | undefined;
  ended: boolean;
}

/** Joins the threads' intervals while they run: each is passed on once every thread has sent its own, or ended. */
export class IntervalJoiner {
  readonly #threads: ThreadState[];
  readonly #listener: (interval: LiveInterval) => void;

  constructor(threads: number, listener: (interval: LiveInterval) => void) {
    this.#threads = Array.from({ length: threads }, () => ({ waiting: [], ended: false }));
    this.#listener = listener;
  }

  add(thread: number, interval: LiveInterval): void {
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
        state.latest = state.waiting[0] ?? state.latest;
        return state.waiting.shift() ?? [];
      });
      if (intervals.length === 0) return;
      // A thread that has ended still has its share of the outstanding messages.
      const outstanding = sum(this.#threads, ({ latest }) => latest?.outstanding ?? 0);
      const members = intervals[0]?.members?.map((member, at) => ({
        ...member,
        interval: mergeIntervals(
          intervals.flatMap((one) => one.members?.[at]?.interval ?? []),
          sum(this.#threads, ({ latest }) => latest?.members?.[at]?.interval.outstanding ?? 0),
        ),
      }));
      this.#listener({ ...mergeIntervals(intervals, outstanding), ...(members && { members }) });
    }
  }
}
