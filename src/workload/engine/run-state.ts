import type { TraceEvent } from '../../index.js';
import { LatencyLog } from '../measure/histogram.js';
import { invalidates, recordOf } from '../result/helpers.js';
import {
  HOLDS,
  type Hold,
  LATENCY_KINDS,
  type LatencyKind,
  type Outage,
  type Shard,
  type Stop,
} from '../result/schema.js';
import { type Plan, planOf } from '../spec/plan.js';
import type { Workload } from '../spec/schema.js';
import { millis } from '../spec/units.js';
import { Clock } from './clock.js';
import { Pacer } from './pacer.js';

/** What all the clients of one part share. Times are the clock's. */
export class RunState {
  readonly workload: Workload;
  readonly runId: string;
  readonly shard: Shard;
  readonly plan: Plan;
  readonly clock: Clock;
  readonly pacer: Pacer;
  readonly logs: Record<LatencyKind, LatencyLog> = recordOf(LATENCY_KINDS, () => new LatencyLog());
  readonly heldMicros: Record<Hold, number> = recordOf(HOLDS, () => 0);
  readonly outages: Outage[] = [];
  readonly notes = new Set<string>();
  /** Resolves when publishing should end. */
  readonly stopping: Promise<void>;
  start = Number.POSITIVE_INFINITY;
  measureFrom = Number.POSITIVE_INFINITY;
  /** No message falls due from here on. */
  end = Number.POSITIVE_INFINITY;
  stopped: Stop | undefined;
  disconnected = 0;
  trace: ((event: TraceEvent, connection: string) => void) | undefined;
  #onStop!: () => void;

  constructor(workload: Workload, runId: string, shard: Shard, clockOffsetMicros?: number) {
    this.workload = workload;
    this.runId = runId;
    this.shard = shard;
    this.plan = planOf(workload, runId);
    this.clock = new Clock(clockOffsetMicros);
    this.pacer = new Pacer(this.clock);
    this.stopping = new Promise((resolve) => {
      this.#onStop = resolve;
    });
  }

  get invalidated(): boolean {
    return this.stopped !== undefined && invalidates(this.stopped);
  }

  begin(start: number): void {
    this.start = start;
    this.measureFrom = start + millis(this.workload.warmup) * 1000;
    this.end = Math.min(this.end, this.measureFrom + millis(this.workload.runFor) * 1000);
  }

  /** The first reason stands, unless a later one makes the run invalid. */
  stop(reason: Stop['reason'], detail?: string): void {
    const stop = detail === undefined ? { reason } : { reason, detail };
    if (this.stopped === undefined || (invalidates(stop) && !this.invalidated)) this.stopped = stop;
    this.end = Math.min(this.end, this.clock.now());
    this.#onStop();
  }

  /** Milliseconds into the run; 0 before it. */
  elapsedMs(time = this.clock.now()): number {
    return Math.max(0, Math.round(time - this.start)) / 1000;
  }

  destroy(): void {
    this.pacer.close();
    for (const log of Object.values(this.logs)) log.destroy();
  }
}
