import { performance } from 'node:perf_hooks';
import { encodeHistogram, percentilesOf } from '../measure/histogram.js';
import { recordOf, sum } from '../result/helpers.js';
import { type Interval, LATENCY_KINDS, type LiveInterval } from '../result/schema.js';
import { backlogOf, INTERVAL_COUNTS, INTERVALS_AT_EACH_WIDTH, Series, worstLatencies } from '../result/series.js';
import { hasMembers } from '../spec/flows.js';
import { millis } from '../spec/units.js';
import type { Client } from './client.js';
import type { ClientGroup } from './client-group.js';
import type { Depths } from './depths.js';
import type { Task } from './pacer.js';
import { KIND_OF_SOURCE, type Path, type Source, type Tally } from './path.js';
import type { RunState } from './run-state.js';

/** The series of flows and subscribers turn coarse sooner the more of them there are, to keep a result's size down. */
const MEMBER_INTERVALS_AT_EACH_WIDTH = 24_000;
const FEWEST_AT_EACH_WIDTH = 20;

/** The thread's working time so far, in microseconds. */
export const workedMicros = (run: RunState): number =>
  performance.eventLoopUtilization().active * 1000 - run.pacer.nappedMicros;

export const shareBusy = (worked: number, elapsed: number): number =>
  elapsed > 0 ? Math.round(Math.min(1, Math.max(0, worked / elapsed)) * 1000) / 1000 : 0;

/** What one time series is about: the whole run, a flow or a subscriber. */
class Subject {
  readonly series: Series;
  readonly #sent: [Tally, confirms: boolean][];
  readonly #sources: Source[];
  #totals = recordOf(INTERVAL_COUNTS, () => 0);

  /** `only` has the sources of one subscriber. */
  constructor(
    readonly paths: readonly Path[],
    readonly only: Source[] | undefined,
    atEachWidth?: number,
  ) {
    this.series = new Series(atEachWidth);
    this.#sources = only ?? paths.flatMap((path) => path.sources);
    this.#sent = paths.map((path) => [only?.[0]?.sent ?? path.sent, path.flow.workload.publishers.confirms]);
  }

  /** The counts since the last call, and the backlog now. */
  read(depths: Depths, now: number) {
    const { paths, only } = this;
    const sent = (key: keyof Tally) => sum(this.#sent, ([tally]) => tally[key]);
    const read = (wanted: Source['kind']) =>
      sum(this.#sources, ({ kind, received }) => (kind === wanted ? received.consumed : 0));
    const before = this.#totals;
    this.#totals = {
      ...recordOf(['published', 'refused', 'returned'], sent),
      confirmed: sum(this.#sent, ([{ taken, published }, confirms]) => (confirms ? Math.min(taken, published) : 0)),
      consumed: read('queue'),
      mirrored: read('mirror'),
    };
    const outstanding = sum(paths, (path) => {
      if (path.flow.publishers === 0) return 0;
      return only ? Math.max(...only.map((source) => path.outstandingIn(source))) : path.outstanding();
    });
    const depth = only ? depths.deepest(only, now) : depths.total(paths, now);
    return {
      ...recordOf(INTERVAL_COUNTS, (key) => this.#totals[key] - before[key]),
      ...backlogOf(outstanding, Number.isNaN(depth) ? undefined : depth),
    };
  }

  /** From each of its sources' own latencies. */
  latencies(recent: Map<Source | Path, Interval['latencyMicros']>): Interval['latencyMicros'] {
    const unread = this.#sources.every(({ consumers }) => consumers === 0);
    return worstLatencies(
      [...this.#sources, ...(unread || !this.only ? this.paths : [])].map((one) => recent.get(one) ?? {}),
    );
  }
}

export interface Member {
  flow: string;
  subscriber?: string | undefined;
  subject: Subject;
}

function membersOf(run: RunState, { paths }: ClientGroup): Member[] {
  if (!hasMembers(run.workload)) return [];
  const count = sum(run.plan.flows, ({ workload }) => 1 + (workload.subscribers?.length ?? 0));
  const fair = Math.max(FEWEST_AT_EACH_WIDTH, Math.floor(MEMBER_INTERVALS_AT_EACH_WIDTH / count));
  const atEachWidth = Math.min(INTERVALS_AT_EACH_WIDTH, fair);
  return run.plan.flows.flatMap((plan) => {
    const own = paths.filter((path) => path.flow === plan);
    const { name: flow, subscribers = [] } = plan.workload;
    const named = (name: string) => (own[0] as Path).sources.filter(({ subscriber }) => subscriber === name);
    return [
      { flow, subject: new Subject(own, undefined, atEachWidth) },
      ...subscribers.map(({ name }) => ({
        flow,
        subscriber: name,
        subject: new Subject(own, named(name), atEachWidth),
      })),
    ];
  });
}

const serves = ({ owner }: Client, { flow, subscriber }: Member) =>
  owner.flow === flow && (owner.subscriber ?? subscriber) === (subscriber ?? owner.subscriber);

/** Closes an interval of the time series at each step of a grid that begins at the run's start. */
export class Sampler implements Task {
  wakeAt = 0;
  readonly whole: Subject;
  readonly members: Member[];
  readonly #run: RunState;
  readonly #clients: ClientGroup;
  readonly #depths: Depths;
  readonly #step: number;
  readonly #listener: ((interval: LiveInterval) => void) | undefined;
  #from: number;
  #sampledAt: number;
  #worked: number;

  constructor(run: RunState, clients: ClientGroup, depths: Depths, listener?: (interval: LiveInterval) => void) {
    this.whole = new Subject(clients.paths, undefined);
    this.members = membersOf(run, clients);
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
    const worked = workedMicros(run);
    const interval: Interval = {
      startMs: run.elapsedMs(this.#from),
      endMs: run.elapsedMs(to),
      phase: this.#from >= run.end ? 'drain' : to <= run.measureFrom ? 'warmup' : 'measure',
      ...this.whole.read(this.#depths, now),
      busy: shareBusy(worked - this.#worked, now - this.#sampledAt),
      disconnected: run.disconnected,
      latencyMicros: {},
      histograms: {},
    };
    for (const path of this.#clients.paths) path.flush();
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
    if (last && INTERVAL_COUNTS.every((key) => interval[key] === 0)) return;
    this.whole.series.push(interval);
    const members = this.members.length > 0 && this.#sampleMembers(interval, now);
    this.#listener?.(members ? { ...interval, members } : interval);
  }

  #sampleMembers({ startMs, endMs, phase, busy }: Interval, now: number): LiveInterval['members'] {
    const { paths, connections } = this.#clients;
    const down = connections.filter((client) => client.disconnected);
    const recent = new Map<Source | Path, Interval['latencyMicros']>();
    for (const path of paths) {
      recent.set(path, { confirm: path.latency.confirm.takeRecent() });
      for (const source of path.sources)
        recent.set(source, { [KIND_OF_SOURCE[source.kind]]: source.latency.takeRecent() });
    }
    return this.members.map((member) => {
      const { flow, subscriber, subject } = member;
      const interval: Interval = {
        startMs,
        endMs,
        phase,
        busy,
        ...subject.read(this.#depths, now),
        disconnected: down.filter((client) => serves(client, member)).length,
        latencyMicros: subject.latencies(recent),
        histograms: {},
      };
      subject.series.push(interval);
      return { flow, subscriber, interval };
    });
  }
}
