import { performance } from 'node:perf_hooks';
import { encodeHistogram, percentilesOf } from '../measure/histogram.js';
import { recordOf, sum } from '../result/helpers.js';
import { type Interval, LATENCY_KINDS } from '../result/schema.js';
import { backlogOf, INTERVAL_COUNTS, Series } from '../result/series.js';
import { millis } from '../spec/units.js';
import type { ClientGroup } from './client-group.js';
import type { Depths } from './depths.js';
import type { Task } from './pacer.js';
import type { Path } from './path.js';
import type { RunState } from './run-state.js';

/** The thread's working time so far, in microseconds. */
export const workedMicros = (run: RunState): number =>
  performance.eventLoopUtilization().active * 1000 - run.pacer.nappedMicros;

export const shareBusy = (worked: number, elapsed: number): number =>
  elapsed > 0 ? Math.round(Math.min(1, Math.max(0, worked / elapsed)) * 1000) / 1000 : 0;

/** Closes an interval of the time series at each step of a grid that begins at the run's start. */
export class Sampler implements Task {
  wakeAt = 0;
  readonly series = new Series();
  readonly #run: RunState;
  readonly #clients: ClientGroup;
  readonly #depths: Depths;
  readonly #step: number;
  readonly #listener: ((interval: Interval) => void) | undefined;
  #from: number;
  #sampledAt: number;
  #worked: number;
  #counts = recordOf(INTERVAL_COUNTS, () => 0);

  constructor(run: RunState, clients: ClientGroup, depths: Depths, listener?: (interval: Interval) => void) {
    this.#run = run;
    this.#clients = clients;
    this.#depths = depths;
    this.#listener = listener;
    this.#step = millis(run.workload.interval) * 1000;
    this.#from = run.start;
    this.#sampledAt = run.clock.now();
    this.#worked = workedMicros(run);
    run.pacer.at(run.start + this.#step, this);
  }

  run(now: number): void {
    for (const sender of this.#clients.senders) sender.accountHold(now);
    this.#sample(this.wakeAt, now);
    this.#run.pacer.at(this.wakeAt + this.#step, this);
  }

  /** Closes the last interval, which is short. */
  finish(endedAt: number): void {
    this.#sample(Math.max(endedAt, this.#from + 1), this.#run.clock.now(), true);
  }

  #sample(to: number, now: number, last = false): void {
    const run = this.#run;
    const { paths } = this.#clients;
    const mirrored = (path: Path) =>
      sum(path.sources, ({ kind, received }) => (kind === 'mirror' ? received.consumed : 0));
    const counts = {
      published: sum(paths, (path) => path.published),
      confirmed: run.workload.publishers.confirms ? sum(paths, (path) => path.taken) : 0,
      refused: sum(paths, (path) => path.ledger.total((sent) => sent.refused)),
      returned: sum(paths, (path) => path.ledger.total((sent) => sent.returned)),
      consumed: sum(paths, (path) => path.consumed),
      mirrored: sum(paths, mirrored),
    };
    const outstanding = run.plan.publishers === 0 ? 0 : sum(paths, (path) => path.outstanding());
    const worked = workedMicros(run);
    const interval: Interval = {
      startMs: run.elapsedMs(this.#from),
      endMs: run.elapsedMs(to),
      phase: this.#from >= run.end ? 'drain' : to <= run.measureFrom ? 'warmup' : 'measure',
      ...recordOf(INTERVAL_COUNTS, (key) => counts[key] - this.#counts[key]),
      ...backlogOf(outstanding, this.#depths.recent(now)),
      busy: shareBusy(worked - this.#worked, now - this.#sampledAt),
      disconnected: run.disconnected,
      latencyMicros: {},
      histograms: {},
    };
    for (const path of paths) path.flush();
    for (const kind of LATENCY_KINDS) {
      run.logs[kind].roll((histogram) => {
        if (kind === 'fromSend' || kind === 'ownLag') return;
        interval.latencyMicros[kind] = percentilesOf(histogram);
        interval.histograms[kind] = encodeHistogram(histogram);
      });
    }
    this.#from = to;
    this.#sampledAt = now;
    this.#worked = worked;
    this.#counts = counts;
    if (last && INTERVAL_COUNTS.every((key) => interval[key] === 0)) return;
    this.series.push(interval);
    this.#listener?.(interval);
  }
}
