import { setTimeout as sleep } from 'node:timers/promises';
import { greatest, sum } from '../result/helpers.js';
import { millis } from '../spec/units.js';
import type { Admin } from './admin.js';
import type { Path, Source } from './path.js';
import type { RunState } from './run-state.js';

/** Asking is work for the broker under test, so it is bounded: at most 100 questions a second. */
const MOST_QUEUES = 100;
const MS_FOR_EACH_QUEUE = 10;
const SHORTEST_PERIOD_MS = 50;
const LONGEST_PERIOD_MS = 250;
/** A refusal is an error in the broker's log, so the next question waits longer. */
const AFTER_FAILURE_MS = 1000;
const FRESH_MICROS = 1e6;

/** Asks the broker for the queues' depths while the run lasts. Of a run's parts, only the first does. */
export class Depths {
  readonly #run: RunState;
  readonly #periodMs: number;
  readonly #latest = new Map<Source, { depth: number; at: number }>();
  #stopped = false;

  constructor(run: RunState, admin: Admin, paths: readonly Path[]) {
    const queues = paths.flatMap((path) => path.queues).filter(({ hasDepth }) => hasDepth);
    this.#run = run;
    this.#periodMs = Math.max(
      SHORTEST_PERIOD_MS,
      Math.min(LONGEST_PERIOD_MS, millis(run.workload.interval) / 2),
      queues.length * MS_FOR_EACH_QUEUE,
    );
    if (run.shard.index === 0 && queues.length > 0 && queues.length <= MOST_QUEUES) void this.#poll(admin, queues);
  }

  /** The depth of the deepest of these queues. NaN unless the broker has told them all lately. */
  deepest(queues: readonly Source[], now: number): number {
    return queues.length === 0
      ? Number.NaN
      : greatest(queues, (source) => {
          const latest = this.#latest.get(source);
          return latest && now - latest.at < FRESH_MICROS + this.#periodMs * 1000 ? latest.depth : Number.NaN;
        });
  }

  /** The sum of each path's deepest queue, or of all its subscribers' queues. NaN as for `deepest`. */
  total(paths: readonly Path[], now: number): number {
    return sum(paths, ({ queues, plan }) =>
      plan.workload.subscribers?.length
        ? sum(queues, (source) => this.deepest([source], now))
        : this.deepest(queues, now),
    );
  }

  stop(): void {
    this.#stopped = true;
  }

  async #poll(admin: Admin, queues: readonly Source[]): Promise<void> {
    while (!this.#stopped) {
      const told = await Promise.all(queues.map((source) => this.#ask(admin, source)));
      await sleep(told.includes(false) ? AFTER_FAILURE_MS : this.#periodMs, undefined, { ref: false });
    }
  }

  async #ask(admin: Admin, source: Source): Promise<boolean> {
    const answer = await admin.check(source.queue);
    if (answer.kind !== 'found') {
      this.#latest.delete(source);
      return false;
    }
    if (answer.consumerCount > source.consumers) source.end.extraConsumers = true;
    this.#latest.set(source, { depth: answer.messageCount, at: this.#run.clock.now() });
    return true;
  }
}
