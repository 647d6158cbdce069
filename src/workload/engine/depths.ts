import { setTimeout as sleep } from 'node:timers/promises';
import { greatest, sum } from '../result/helpers.js';
import { millis } from '../spec/units.js';
import type { Admin } from './admin.js';
import type { Path } from './path.js';
import type { RunState } from './run-state.js';

/** Asking is work for the broker under test, so it is bounded: at most 100 questions a second. */
const MOST_QUEUES = 100;
const MS_FOR_EACH_QUEUE = 10;
const SHORTEST_PERIOD_MS = 50;
const LONGEST_PERIOD_MS = 250;
/** A refusal is an error in the broker's log, so the next question waits longer. */
const AFTER_FAILURE_MS = 1000;
const FRESH_MICROS = 1e6;

const queuesOf = (path: Path) => path.sources.filter(({ kind }) => kind === 'queue');

/** Asks the broker for the queues' depths while the run lasts. Of a run's parts, only the first does. */
export class Depths {
  readonly #run: RunState;
  readonly #periodMs: number;
  #latest: { depth: number; at: number } | undefined;
  #stopped = false;

  constructor(run: RunState, admin: Admin, paths: readonly Path[]) {
    const queues = paths.flatMap(queuesOf);
    this.#run = run;
    this.#periodMs = Math.max(
      SHORTEST_PERIOD_MS,
      Math.min(LONGEST_PERIOD_MS, millis(run.workload.interval) / 2),
      queues.length * MS_FOR_EACH_QUEUE,
    );
    if (run.shard.index === 0 && queues.length <= MOST_QUEUES && queues.every(({ hasDepth }) => hasDepth))
      void this.#poll(admin, paths);
  }

  /** The sum of each path's deepest queue. Undefined unless the broker has told it lately. */
  recent(now: number): number | undefined {
    const latest = this.#latest;
    return latest && now - latest.at < FRESH_MICROS + this.#periodMs * 1000 ? latest.depth : undefined;
  }

  stop(): void {
    this.#stopped = true;
  }

  async #poll(admin: Admin, paths: readonly Path[]): Promise<void> {
    while (!this.#stopped) {
      const depths = await Promise.all(paths.map((path) => this.#depthOf(admin, path)));
      const depth = sum(depths, (one) => one);
      this.#latest = Number.isNaN(depth) ? undefined : { depth, at: this.#run.clock.now() };
      await sleep(this.#latest ? this.#periodMs : AFTER_FAILURE_MS, undefined, { ref: false });
    }
  }

  /** NaN if the broker did not tell. */
  async #depthOf(admin: Admin, path: Path): Promise<number> {
    const depths = await Promise.all(
      queuesOf(path).map(async ({ queue, end }) => {
        const answer = await admin.check(queue);
        if (answer.kind !== 'found') return Number.NaN;
        if (answer.consumerCount > path.plan.consumers) end.extraConsumers = true;
        return answer.messageCount;
      }),
    );
    return greatest(depths, (depth) => depth);
  }
}
