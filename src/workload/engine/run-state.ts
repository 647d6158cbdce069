import type { TraceEvent } from '../../index.js';
import { LatencyLog } from '../measure/histogram.js';
import { invalidates, recordOf } from '../result/helpers.js';
import { LATENCY_KINDS, type LatencyKind, type Outage, type Shard, type Span, type Stop } from '../result/schema.js';
import { type Plan, planOf } from '../spec/plan.js';
import type { Workload } from '../spec/schema.js';
import { millis } from '../spec/units.js';
import { Clock } from './clock.js';
import { Nodes } from './nodes.js';
import { Pacer } from './pacer.js';
import { seedOf } from './random.js';

/** The watchdog looks every 50 ms, so a longer time than this between looks means that the thread was not running. */
const PAUSE_MICROS = 150e3;

/** What all the clients of one part share. Times are the clock's. */
export class RunState {
  readonly workload: Workload;
  readonly runId: string;
  readonly seed: number;
  readonly shard: Shard;
  readonly plan: Plan;
  readonly clock: Clock;
  readonly pacer: Pacer;
  readonly logs: Record<LatencyKind, LatencyLog> = recordOf(LATENCY_KINDS, () => new LatencyLog());
  readonly outages: Outage[] = [];
  readonly pauses: Span[] = [];
  readonly nodes: Nodes;
  readonly notes = new Set<string>();
  /** Resolves when publishing should end. */
  readonly stopping: Promise<void>;
  start = Number.POSITIVE_INFINITY;
  measureFrom = Number.POSITIVE_INFINITY;
  /** No message falls due from here on. */
  end = Number.POSITIVE_INFINITY;
  stopped: Stop | undefined;
  disconnected = 0;
  /** When the last pause ended. */
  awakeSince = 0;
  trace: ((event: TraceEvent, connection: string) => void) | undefined;
  #lookedAt = Number.POSITIVE_INFINITY;
  #onStop!: () => void;

  constructor(workload: Workload, runId: string, shard: Shard, clockOffsetMicros?: number) {
    this.workload = workload;
    this.runId = runId;
    this.seed = seedOf(workload, runId);
    this.shard = shard;
    this.plan = planOf(workload, runId);
    this.clock = new Clock(clockOffsetMicros);
    this.nodes = new Nodes(workload);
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

  /** Called often. A silence while this thread was not running is no evidence against the broker. */
  noticePause(now: number): void {
    if (now - this.#lookedAt > PAUSE_MICROS) {
      this.pauses.push({ fromMs: this.elapsedMs(this.#lookedAt), toMs: this.elapsedMs(now) });
      this.awakeSince = now;
    }
    this.#lookedAt = now;
  }

  /** Milliseconds into the run; 0 before it. */
  elapsedMs(time = this.clock.now()): number {
    return Math.max(0, Math.round(time - this.start)) / 1000;
  }

  destroy(): void {
    this.pacer.close();
    this.nodes.close();
    for (const log of Object.values(this.logs)) log.destroy();
  }
}
