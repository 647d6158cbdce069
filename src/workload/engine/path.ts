import { encodeHistogram, Recorder } from '../measure/histogram.js';
import { Ledger, type Received } from '../measure/ledger.js';
import { Silences } from '../measure/silences.js';
import { tagOf } from '../measure/stamp.js';
import { recordOf, sum } from '../result/helpers.js';
import { type Histograms, LATENCY_KINDS, type LatencyKind, type SourceEnd } from '../result/schema.js';
import type { PathPlan, SourcePlan } from '../spec/plan.js';
import type { RunState } from './run-state.js';

/** Shared among a part's queues. */
const MOST_IDLE_SILENCES = 2000;

/** A queue, as this part reads it. */
export interface Source extends SourcePlan {
  received: Received;
  /** This part's consumers on it. */
  readers: number;
  /** When they began to consume. */
  startedAt: number;
  lastDeliveryAt: number;
  /** The times without a delivery. */
  silences: Silences;
  /** Whether the broker tells how many messages it holds. */
  hasDepth: boolean;
  /** Messages that were there before the run. */
  depthBefore: number;
  end: SourceEnd;
}

/** One copy of the topology, and all that this part measures of it. */
export class Path {
  readonly plan: PathPlan;
  readonly ledger: Ledger;
  readonly latency: Record<LatencyKind, Recorder>;
  readonly sources: Source[];
  /** The times without a confirm. */
  readonly silences: Silences;
  /** By publisher, to tell of replies. */
  readonly requesters = new Map<number, { answered(): void }>();
  replyTo: string | undefined;
  published = 0;
  publishedBytes = 0;
  taken = 0;
  lastTakenAt = 0;
  peakBacklog = 0;
  missedSchedule = 0;
  readonly #queues: Source[];

  constructor(run: RunState, index: number) {
    this.plan = run.plan.paths[index] as PathPlan;
    this.ledger = new Ledger(tagOf(run.runId, index));
    this.latency = recordOf(LATENCY_KINDS, (kind) => new Recorder(run.logs[kind], run.plan.paths.length > 1));
    // Silences in which nothing waited matter only for comparing with another part's.
    const idleSilences = run.shard.count === 1 ? 0 : Math.ceil(MOST_IDLE_SILENCES / run.plan.paths.length);
    this.silences = new Silences(idleSilences);
    const replies: SourcePlan = {
      id: 'replies',
      kind: 'replies',
      queue: `amqpwire.${run.runId}.replies.${index + 1}.${run.shard.index + 1}`,
    };
    this.sources = [...this.plan.sources, ...(run.workload.pattern === 'request-reply' ? [replies] : [])].map(
      (plan) => ({
        ...plan,
        received: this.ledger.source(plan.id),
        readers: 0,
        startedAt: Number.POSITIVE_INFINITY,
        lastDeliveryAt: 0,
        silences: new Silences(idleSilences),
        hasDepth: false,
        depthBefore: 0,
        end: { exhausted: false, atMs: 0 },
      }),
    );
    this.#queues = this.sources.filter(({ kind }) => kind === 'queue');
  }

  get consumed(): number {
    return sum(this.#queues, ({ received }) => received.consumed);
  }

  /** What the slowest of the path's queues has yet to deliver. */
  outstanding(entered = this.taken): number {
    let done = Number.POSITIVE_INFINITY;
    for (const { received } of this.#queues) done = Math.min(done, received.consumed + received.rejected);
    return entered - done;
  }

  flush(): void {
    for (const kind of LATENCY_KINDS) this.latency[kind].flush();
  }

  /** This copy's own histograms. They can be taken once. */
  takeHistograms(): Histograms {
    const histograms: Histograms = {};
    for (const kind of LATENCY_KINDS) {
      const { own } = this.latency[kind];
      if (own) histograms[kind] = encodeHistogram(own);
      own?.destroy();
      this.latency[kind].own = undefined;
    }
    return histograms;
  }
}
