import type { Table } from '../../index.js';
import { Recorder } from '../measure/histogram.js';
import { Ledger, type Received } from '../measure/ledger.js';
import { Silences } from '../measure/silences.js';
import { tagOf } from '../measure/stamp.js';
import { greatest, recordOf, sum } from '../result/helpers.js';
import { type Churn, type Histograms, HOLDS, type Hold, type LatencyKind, type SourceEnd } from '../result/schema.js';
import { hasMembers, sharesOut } from '../spec/flows.js';
import type { FlowPlan, PathPlan, SourcePlan } from '../spec/plan.js';
import { headersMatcher, keyMatcher, routingOf } from '../spec/routing.js';
import { longestHandlerMs } from '../spec/varied.js';
import type { RunState } from './run-state.js';
import type { Traffic } from './traffic.js';

/** Shared among a part's queues. */
const MOST_IDLE_SILENCES = 2000;

const PATH_KINDS = ['fromSend', 'confirm', 'sendLag', 'ownLag', 'connect', 'openSession'] as const;
export const KIND_OF_SOURCE = { queue: 'endToEnd', mirror: 'mirror', replies: 'roundTrip' } as const;

/** Running counts of the messages of a path, or of those among them that should reach one source. */
export class Tally {
  published = 0;
  publishedBytes = 0;
  /** Those that fell due after the warm-up. */
  dueInWindow = 0;
  taken = 0;
  refused = 0;
  returned = 0;
  lastTakenAt = 0;
}

/** A queue, as this part reads it. */
export interface Source extends SourcePlan {
  /** The path's own, if every message should reach it. A dead-letter queue is `taken` to get what was rejected. */
  sent: Tally;
  received: Received;
  latency: Recorder;
  /** The source that gets its dead letters. */
  deadLetters?: Source | undefined;
  /** Whether the broker may rightly hold a message back from it, so that a wait says nothing of its service. */
  indirect: boolean;
  longestWorkMicros: number;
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
  peakBacklog: number;
  end: SourceEnd;
}

/** A source that should get only some of the messages. */
interface Selection {
  source: Source;
  takesKey(key: string): boolean;
}

export const doneBy = ({ received }: Source): number => received.consumed + received.rejected;

export function takeHistograms(recorders: Partial<Record<LatencyKind, Recorder>>): Histograms {
  const taken = Object.entries(recorders).map(([kind, recorder]) => [kind, recorder.takeOwn()]);
  return Object.fromEntries(taken.filter(([, encoded]) => encoded !== undefined));
}

/** One flow, or one copy of it, and all that this part measures of it. */
export class Path {
  readonly flow: FlowPlan;
  readonly plan: PathPlan;
  readonly traffic: Traffic;
  readonly ledger: Ledger;
  readonly sent = new Tally();
  readonly latency: Record<(typeof PATH_KINDS)[number], Recorder>;
  readonly sources: Source[];
  /** The sources without the mirror and the replies. */
  readonly queues: Source[];
  /** Whether the queues split the messages among them, in a way that only the broker knows. */
  readonly sharesOut: boolean;
  /** The times without a confirm. */
  readonly silences: Silences;
  readonly heldMicros: Record<Hold, number> = recordOf(HOLDS, () => 0);
  /** By publisher, to tell of replies. */
  readonly requesters = new Map<number, { answered(): void }>();
  churn: Churn | undefined;
  replyTo: string | undefined;
  missedSchedule = 0;
  readonly #selections: Selection[] = [];
  /** By the key's index, the selective sources that it reaches. */
  readonly #byKey: Source[][] = [];
  readonly #byHeaders = new Map<Source, (headers: Table) => boolean>();

  constructor(run: RunState, flow: FlowPlan, plan: PathPlan, index: number, traffic: Traffic) {
    const { workload } = flow;
    const { paths } = run.plan;
    const charted = hasMembers(run.workload);
    this.flow = flow;
    this.plan = plan;
    this.traffic = traffic;
    this.sharesOut = sharesOut(workload);
    this.ledger = new Ledger(tagOf(run.runId, index));
    this.latency = recordOf(
      PATH_KINDS,
      (kind) => new Recorder(run.logs[kind], paths.length > 1, charted && kind === 'confirm'),
    );
    // Silences in which nothing waited matter only for comparing with another part's.
    const idleSilences = run.shard.count === 1 ? 0 : Math.ceil(MOST_IDLE_SILENCES / paths.length);
    this.silences = new Silences(idleSilences);
    const queue = `amqpwire.${run.runId}.replies.${index + 1}.${run.shard.index + 1}`;
    const replies = plan.sources
      .slice(0, workload.pattern === 'request-reply' ? 1 : 0)
      .map((requests): SourcePlan => ({ ...requests, id: 'replies', kind: 'replies', queue, bindingKeys: [] }));
    this.sources = [...plan.sources, ...replies].map((source) => ({
      ...source,
      sent: this.sent,
      received: this.ledger.source(source.id),
      latency: new Recorder(
        run.logs[KIND_OF_SOURCE[source.kind]],
        paths.length > 1 || plan.sources.length > 1,
        charted,
      ),
      indirect: source.deadLetterOf !== undefined || workload.topology.exchangeType === 'x-delayed-message',
      longestWorkMicros: longestHandlerMs(source.workload.consumers) * 1000,
      readers: 0,
      startedAt: Number.POSITIVE_INFINITY,
      lastDeliveryAt: 0,
      silences: new Silences(idleSilences),
      hasDepth: false,
      depthBefore: 0,
      peakBacklog: 0,
      end: { exhausted: false, atMs: 0 },
    }));
    this.queues = this.sources.filter(({ kind }) => kind === 'queue');
    for (const source of this.sources) if (source.kind !== 'replies') this.#place(source);
    if (!charted) return;
    for (const kind of ['fromSend', 'confirm', 'sendLag', 'ownLag'] as const) this.latency[kind].prepare();
    for (const { latency } of this.sources) latency.prepare();
  }

  get consumed(): number {
    return sum(this.queues, ({ received }) => received.consumed);
  }

  /** The sources that should get only some of the messages. */
  get selective(): Source[] {
    return this.#selections.map(({ source }) => source);
  }

  /** Those of the selective sources that a message should reach. */
  route(keyIndex: number, headers: Table = {}): readonly Source[] {
    const sources = this.#byKey[keyIndex] ?? this.#routeKey(keyIndex);
    if (this.#byHeaders.size === 0) return sources;
    return sources.filter((source) => this.#byHeaders.get(source)?.(headers) ?? true);
  }

  /** What a source has yet to deliver. If it shares the messages with others, that is not known. */
  outstandingIn(source: Source): number {
    return this.sharesOut ? 0 : source.sent.taken - doneBy(source);
  }

  /** What its subscribers have yet to deliver, in all. For queues that are alike, what the slowest has. */
  outstanding(): number {
    const { queues } = this;
    if (this.sharesOut) return this.sent.taken - sum(queues, (one) => (one.deadLetterOf ? 0 : doneBy(one)));
    return (this.plan.workload.subscribers ? sum : greatest)(queues, (source) => this.outstandingIn(source));
  }

  notePeaks(): void {
    for (const source of this.queues) {
      const entered = this.sharesOut || source.deadLetterOf !== undefined ? this.sent : source.sent;
      source.peakBacklog = Math.max(source.peakBacklog, entered.published - doneBy(source));
    }
  }

  flush(): void {
    for (const kind of PATH_KINDS) this.latency[kind].flush();
    for (const { latency } of this.sources) latency.flush();
  }

  #routeKey(keyIndex: number): Source[] {
    const key = this.traffic.keys[keyIndex] ?? this.plan.routingKey;
    const sources = this.#selections.filter(({ takesKey }) => takesKey(key)).map(({ source }) => source);
    this.#byKey[keyIndex] = sources;
    return sources;
  }

  /** Works out which messages should reach a source. One that gets them all costs nothing more for each message. */
  #place(source: Source): void {
    const origin = source.deadLetterOf && this.queues.find(({ id }) => id === source.deadLetterOf);
    if (origin) origin.deadLetters = source;
    if (origin || this.sharesOut) {
      source.sent = new Tally();
      return;
    }
    const { topology, consumers } = source.workload;
    const { traffic, plan } = this;
    // The bindings of what exists are unknown, so a flow's only queue is taken to get everything.
    const known = topology.declare || plan.workload.subscribers !== undefined;
    const routing = known ? routingOf(topology) : 'every';
    const takesKey = keyMatcher(routing, source.bindingKeys);
    const tests = [
      ...(routing === 'headers' ? [headersMatcher(topology.bindingArguments)] : []),
      ...(consumers.filter ? [headersMatcher({ ...consumers.filter, 'x-match': 'all-with-x' })] : []),
    ];
    const takesHeaders = (headers: Table) => tests.every((test) => test(headers));
    const byHeaders = tests.length > 0 && (traffic.variesHeaders || !takesHeaders(traffic.blank().headers ?? {}));
    if (!byHeaders && (traffic.keys.length > 0 ? traffic.keys : [plan.routingKey]).every(takesKey)) return;
    source.sent = new Tally();
    this.ledger.routedTo(source.id);
    this.#selections.push({ source, takesKey });
    if (byHeaders) this.#byHeaders.set(source, takesHeaders);
  }
}
