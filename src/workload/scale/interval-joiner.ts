import type { Interval } from '../result/schema.js';
import { mergeIntervals } from '../result/series.js';
import { sum } from '../result/terms.js';

interface Lane {
  waiting: Interval[];
  backlog: number;
  ended: boolean;
}

/** Joins the threads' intervals while they run: each is passed on once every thread has sent its own, or ended. */
export class IntervalJoiner {
  readonly #lanes: Lane[];
  readonly #listener: (interval: Interval) => void;

  constructor(threads: number, listener: (interval: Interval) => void) {
    this.#lanes = Array.from({ length: threads }, () => ({ waiting: [], backlog: 0, ended: false }));
    this.#listener = listener;
  }

  add(thread: number, interval: Interval): void {
    (this.#lanes[thread] as Lane).waiting.push(interval);
    this.#flush();
  }

  end(thread: number): void {
    (this.#lanes[thread] as Lane).ended = true;
    this.#flush();
  }

  #flush(): void {
    while (this.#lanes.every(({ waiting, ended }) => ended || waiting.length > 0)) {
      const intervals = this.#lanes.flatMap((lane) => {
        lane.backlog = lane.waiting[0]?.backlog ?? lane.backlog;
        return lane.waiting.shift() ?? [];
      });
      if (intervals.length === 0) return;
      // A thread that has ended still has its share in the backlog.
      const backlog = sum(this.#lanes, (lane) => lane.backlog);
      this.#listener({ ...mergeIntervals(intervals), backlog: Math.max(0, backlog) });
    }
  }
}
