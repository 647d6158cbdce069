// Settles the fate of every message. The ledger says exactly which confirmed messages never arrived. The broker says only
// how many messages a queue holds, not which, so the missing ones are explained by counting: first as still queued, then
// as dropped by a limit that the workload set, and the rest as lost. Where counting cannot decide, they are unaccounted for.
import { Ledger } from '../measure/ledger.js';
import { tagOf } from '../measure/stamp.js';
import { messageSizes } from '../spec/checks.js';
import { sharesOut } from '../spec/flows.js';
import type { PathPlan, SourcePlan } from '../spec/plan.js';
import type { Workload } from '../spec/schema.js';
import { isNamedForRun } from '../spec/topology.js';
import { mayHaveExpired } from './expiry.js';
import { addUp, greatest, isConsumer, recordOf, sum } from './helpers.js';
import type { Figures, Interval, Part, Receipts, Service, SourceEnd } from './schema.js';

/** RabbitMQ's quorum queues drop a message that has been returned this often. */
const DEFAULT_DELIVERY_LIMIT = 20;

export interface DropClues {
  peakBacklog: number;
  handlerFailures: number;
}

/**
 * The most messages that the broker can have dropped for a length or delivery limit. A limit that was never
 * approached excuses nothing, so that x-max-length does not hide a real loss.
 */
export function dropAllowance({ topology, publishers, consumers }: Workload, clues: DropClues): number {
  const setting = (name: string, otherwise = Number.POSITIVE_INFINITY) => Number(topology.arguments[name] ?? otherwise);
  const sizes = messageSizes(publishers);
  const largest = sizes.length > 0 ? Math.max(1, ...sizes) : undefined;
  const bytes = setting('x-max-length-bytes');
  const byBytes = Number.isFinite(bytes) ? Math.floor(largest ? bytes / largest : 0) : bytes;
  const dropsHead = (topology.arguments['x-overflow'] ?? 'drop-head') === 'drop-head';
  const overflow = dropsHead ? Math.max(0, clues.peakBacklog - Math.min(setting('x-max-length'), byBytes)) : 0;

  const limit = setting('x-delivery-limit', topology.queueType === 'quorum' ? DEFAULT_DELIVERY_LIMIT : -1);
  const mayHitLimit =
    limit >= 0 &&
    consumers.onFailure === 'requeue' &&
    consumers.failureRate ** (limit + 1) * clues.handlerFailures > 1e-4;
  return overflow + (mayHitLimit ? Math.floor(clues.handlerFailures / (limit + 1)) : 0);
}

/** How the run left a queue, from all the parts' reports. */
export interface FinalState {
  depth?: number | undefined;
  exhausted: boolean;
  idle?: boolean;
  /** Why a message that is neither delivered nor queued need not be lost. */
  doubt?: string | undefined;
}

/**
 * Splits the messages that never arrived. Up to `others` of the messages in the queue may be something else, such as
 * ones from before the run or ones that were never confirmed, so that much of its depth proves nothing.
 */
export function explainMissing(missing: number, end: FinalState, allowance: number, others = 0) {
  const assumed = end.exhausted || end.doubt !== undefined ? 0 : missing;
  const inQueue = end.depth === undefined ? assumed : Math.min(missing, Math.max(0, end.depth - others));
  const dropped = Math.min(missing - inQueue, allowance);
  const rest = missing - inQueue - dropped;
  const unaccounted = end.doubt === undefined ? Math.min(rest, (end.depth ?? assumed) - inQueue) : rest;
  const withheld = end.idle ? inQueue : 0;
  return { queued: inQueue - withheld, withheld, dropped, unaccounted, lost: rest - unaccounted };
}

/** `excused` is set if the doubt is no fault of the broker's, as when someone else's consumers may have the messages. */
function finalState(ends: readonly SourceEnd[], queue: string, hasConsumers: boolean, consumerBroke: boolean) {
  const some = (flag: 'gone' | 'extraConsumers') => ends.some((end) => end[flag]);
  // The best count is the last one made when no consumer held anything. A part that found the queue gone may only have
  // come after another had counted and deleted it.
  const [last] = ends
    .filter((end) => end.depth !== undefined)
    .sort((a, b) => Number(!b.consumersLeft) - Number(!a.consumersLeft) || b.atMs - a.atMs);
  const depth = last?.depth ?? (some('gone') ? 0 : undefined);
  const readers = ends.filter((end) => end.idle !== undefined);
  const state = {
    depth,
    exhausted: ends.every((end) => end.exhausted),
    idle: readers.length > 0 && readers.every((end) => end.idle),
  };
  // The broker may go on counting a consumer whose connection broke, and holding messages for it.
  const outsiders = !consumerBroke && (some('extraConsumers') || last?.consumersLeft);
  const known = ends.find((end) => end.doubt)?.doubt ?? (outsiders && `consumers outside the run read ${queue} too`);
  if (known) return { ...state, doubt: known, excused: true };
  if (last?.consumersLeft) return { ...state, doubt: `the broker still holds ${queue} open for another consumer` };
  const unavailable = depth === undefined && ends.find((end) => end.unavailable)?.unavailable;
  if (unavailable) return { ...state, doubt: `${queue} could not be counted at the end: ${unavailable}` };
  const blind = depth === undefined && !hasConsumers;
  return { ...state, doubt: blind ? 'the run has no consumers, and the broker gave no depth' : undefined };
}

/** Upper bounds, over all the copies, on how far the queues can have grown, and the series that they come from. */
export interface History {
  peakBacklog: number;
  peakMirrorBacklog: number;
  series: readonly Interval[];
}

export function historyOf(series: readonly Interval[], parts: readonly Part[]): History {
  const [{ workload }] = parts as [Part];
  const unconfirmed = sum(parts, (part) => part.publishers) * workload.publishers.maxInFlight;
  let [backlog, unmirrored, peakBacklog, peakMirrorBacklog] = [0, 0, 0, 0];
  for (const interval of series) {
    peakBacklog = Math.max(peakBacklog, backlog + interval.published + unconfirmed);
    peakMirrorBacklog = Math.max(peakMirrorBacklog, unmirrored + interval.published);
    backlog = Math.max(0, interval.outstanding);
    unmirrored += interval.published - interval.mirrored;
  }
  return { peakBacklog, peakMirrorBacklog, series };
}

export interface Accounts extends Pick<Figures, 'messages' | 'mirror' | 'replies'>, Pick<Service, 'failures'> {
  doubts: string[];
  blindSpots: string[];
  /** The ids of the sources whose idle consumers never got some confirmed messages. */
  starved: string[];
  notes: string[];
}

/** Whether anyone else has reason to send to the workload's queues. */
const isShared = ({ topology: { queue, exchange } }: Workload) =>
  !isNamedForRun(queue) || (exchange !== '' && !isNamedForRun(exchange));

/** The parts as one flow or subscriber sees them, with its workload, its outages and its time series. */
export interface Scope {
  parts: readonly Part[];
  history: History;
}

interface PathRecords extends Scope {
  paths: Part['paths'];
  plan: PathPlan;
  ledger: Ledger;
}

/** What the ledger of a source cannot show by itself. */
interface Adjustments {
  /** Missing here only because they never reached an earlier queue. */
  upstream?: number;
  /** Found in its dead-letter queue, without having been rejected. */
  deadLettered?: number;
  /** Its share of those that no queue behind a sharing exchange delivered. */
  missing?: number;
  inDoubtUnseen?: number;
}

/** The most messages that the limits and TTL of the workload can have removed from a source. */
function allowanceFor(
  { parts, paths, plan, ledger, history }: PathRecords,
  { id, kind }: SourcePlan,
  exhausted: boolean,
): number {
  if (kind === 'replies') return 0;
  const [{ workload }] = parts as [Part];
  // One part knows its queue's peak exactly, but the sum of several parts' peaks can be far above it.
  const ownPeaks = sum(paths, (path) =>
    plan.workload.subscribers ? (path.bySource[id]?.peakBacklog ?? 0) : path.peakBacklog,
  );
  const peakBacklog = kind === 'mirror' ? history.peakMirrorBacklog : Math.min(history.peakBacklog, ownPeaks);
  const countedAtMs = greatest(paths, (path) => path.sources[id]?.atMs ?? 0);
  const expired = mayHaveExpired(workload, {
    series: history.series,
    outages: parts.flatMap((part) => part.outages),
    endMs: Math.max(history.series.at(-1)?.endMs ?? 0, countedAtMs),
    exhausted,
    kind: kind === 'mirror' ? 'mirror' : 'endToEnd',
  });
  return expired + dropAllowance(workload, { peakBacklog, handlerFailures: ledger.source(id).handlerFailures });
}

/** Settles one queue. */
function settleSource(records: PathRecords, source: SourcePlan, adjustments: Adjustments = {}) {
  const { parts, paths, ledger } = records;
  const { upstream = 0, deadLettered = 0 } = adjustments;
  const [{ workload, shard }] = parts as [Part];
  const { consumed, rejected, duplicated, outOfOrder, otherRuns, foreign } = ledger.source(source.id);
  const reconciled = ledger.reconcile(source.id);
  const { untaken } = reconciled;
  const strays = untaken > 0 && records.plan.workload.subscribers ? ledger.strays(source.id) : 0;
  const inDoubtUnseen = reconciled.inDoubtUnseen + (adjustments.inDoubtUnseen ?? 0);
  const missing = Math.max(0, reconciled.missing - upstream - deadLettered) + (adjustments.missing ?? 0);

  const breaks = parts.flatMap((part) => part.outages).filter((one) => isConsumer(one) !== (source.kind === 'replies'));
  const ends = paths.flatMap((path) => path.sources[source.id] ?? []);
  const end: FinalState & { excused?: boolean } = finalState(
    ends,
    source.queue,
    source.consumers > 0,
    breaks.length > 0,
  );
  if (parts.length < shard.count) Object.assign(end, { doubt: 'a shard is missing', excused: true });

  // What else the queue may hold at the end, with the words for each.
  const ownReceived = ledger.total((sent) => sent.taken.size, source.id) - reconciled.missing + untaken;
  const othersReceived = consumed + rejected + otherRuns + foreign - ownReceived;
  const before = Math.max(0, ...ends.map((one) => one.depthBefore ?? 0));
  const { prefetch, sessionsPerConnection } = workload.consumers;
  const stillBehind = breaks.filter(({ caughtUpAtMs }) => caughtUpAtMs === undefined).length;
  const others: [number, string][] = [
    [Math.max(0, before - othersReceived), 'from before the run'],
    [inDoubtUnseen, 'messages that were in doubt'],
    [Math.min(ownReceived, stillBehind * sessionsPerConnection * prefetch), 'messages queued again after an outage'],
  ];
  const explained = missing + sum(others, ([count]) => count);
  if (source.kind !== 'replies' && isShared(workload) && (othersReceived > before || (end.depth ?? 0) > explained))
    others.push([Number.POSITIVE_INFINITY, 'messages that others sent during the run']);

  const allowance = missing > 0 ? allowanceFor(records, source, end.exhausted) : 0;
  const fates = explainMissing(
    missing,
    end,
    allowance,
    sum(others, ([count]) => count),
  );
  const receipts: Receipts = {
    consumed,
    ...fates,
    dropped: fates.dropped + rejected + deadLettered,
    rejected,
    duplicated,
    outOfOrder,
  };
  const candidates = others.flatMap(([count, what]) => (count > 0 ? what : []));
  return {
    source,
    adjustments,
    notes: strays > 0 ? [`${source.queue} got ${strays} of the messages that its bindings should have kept out.`] : [],
    receipts,
    untaken,
    starved: end.idle && ends.some((one) => one.starved),
    failures: {
      inDoubt: inDoubtUnseen,
      // Whether these are in the queue or lost, idle consumers never got them.
      withheld: fates.withheld + (end.idle && !end.excused ? fates.unaccounted : 0),
      lost: fates.lost,
    },
    doubts: fates.unaccounted > 0 ? [end.doubt ?? `what is left in the queue may be ${candidates.join(', or ')}`] : [],
    blindSpots: [
      ...(fates.dropped > 0
        ? ["a loss looks the same as a drop by the queue's length limit, TTL or delivery limit"]
        : []),
      ...(end.depth === undefined && fates.queued + fates.withheld > 0
        ? ['the drain was cut short, and the broker gave no depth']
        : []),
    ],
  };
}

type Settled = ReturnType<typeof settleSource>;

const NO_RECEIPTS: Receipts = recordOf(
  ['consumed', 'queued', 'withheld', 'dropped', 'rejected', 'unaccounted', 'lost', 'duplicated', 'outOfOrder'],
  () => 0,
);

function adjust({ plan, paths, ledger }: Omit<PathRecords, keyof Scope>): Map<string, Adjustments> {
  const adjustments = new Map<string, Adjustments>(plan.sources.map(({ id }) => [id, {}]));
  const of = (id: string) => adjustments.get(id) as Adjustments;
  const bound = plan.sources.filter(({ deadLetterOf }) => deadLetterOf === undefined).map(({ id }) => id);
  const shared = sharesOut(plan.workload) && bound.length > 0 && ledger.traceShared(bound);
  let deadLettered = 0;
  for (const { id, deadLetterOf } of plan.sources) {
    if (deadLetterOf === undefined) continue;
    if (shared) ledger.traceDeadLetters(deadLetterOf, id);
    else of(deadLetterOf).deadLettered = ledger.traceDeadLetters(deadLetterOf, id);
    const { consumed, rejected } = ledger.source(id);
    deadLettered += Math.max(0, consumed + rejected - ledger.source(deadLetterOf).rejected);
  }
  if (!shared) return adjustments;
  // Each queue answers for as many as it still holds. Nothing tells where the rest went, so they fall to the first.
  let left = Math.max(0, shared.missing - deadLettered);
  for (const id of bound.toReversed()) {
    const depth = Math.max(0, ...paths.map((path) => path.sources[id]?.depth ?? 0));
    of(id).missing = id === bound[0] ? left : Math.min(left, depth);
    left -= of(id).missing as number;
  }
  of(bound[0] as string).inDoubtUnseen = shared.inDoubtUnseen;
  return adjustments;
}

/** The accounts of some queues. `only` is set if they are one subscriber's, and only its messages count. */
function addAccounts(
  { plan, paths, ledger }: Omit<PathRecords, keyof Scope>,
  all: Settled[],
  only?: Settled,
): Accounts {
  const ofKind = (kind: SourcePlan['kind']) => all.filter(({ source }) => source.kind === kind);
  const [queues, [mirror], [replies]] = [ofKind('queue'), ofKind('mirror'), ofKind('replies')];
  const everywhere = all.map(({ source }) => ledger.source(source.id));
  const id = only?.source.id;
  const { missing = 0, inDoubtUnseen = 0 } = only?.adjustments ?? {};
  const published = ledger.total((sent) => sent.published, id) + missing + inDoubtUnseen;
  const taken = ledger.total((sent) => sent.taken.size, id) + missing;
  const { refused, returned, notSent } = recordOf(['refused', 'returned', 'notSent'], (key) =>
    ledger.total((sent) => sent[key], id),
  );
  // A message that was never sent has no key, so a subscriber is charged with its usual share of those.
  const inAll = ledger.total((sent) => sent.published);
  const share = only?.source.deadLetterOf !== undefined ? 0 : inAll > 0 ? published / inAll : 1;
  const missedSchedule = Math.round(sum(paths, (path) => path.missedSchedule) * share);
  // A message that several queues should get counts once, so the queue that did worst stands for them all.
  const total = (failures: Settled['failures']) => failures.inDoubt + failures.withheld + failures.lost;
  const inDoubt = published - taken - refused - returned - notSent;
  const worst = all
    .filter((one) => one !== replies)
    .map(({ failures }) => failures)
    .reduce((most, one) => (total(one) > total(most) ? one : most), {
      inDoubt: all.length > 0 ? 0 : inDoubt,
      withheld: 0,
      lost: 0,
    });
  return {
    messages: {
      published,
      confirmed: plan.workload.publishers.confirms ? taken : 0,
      refused,
      returned,
      notSent,
      inDoubt,
      ...addUp([NO_RECEIPTS, ...(only ? all : queues).map(({ receipts }) => receipts)]),
      inDoubtConsumed: sum(queues, ({ untaken }) => untaken),
      ...recordOf(['handlerFailures', 'otherRuns', 'foreign'], (key) => sum(everywhere, (received) => received[key])),
      missedSchedule,
    },
    ...(mirror && !only && { mirror: mirror.receipts }),
    ...(replies && { replies: replies.receipts }),
    failures: {
      refused,
      returned,
      neverSent: notSent + missedSchedule,
      ...addUp([worst, ...(replies ? [{ ...replies.failures, inDoubt: 0 }] : [])]),
    },
    doubts: all.flatMap(({ doubts }) => doubts),
    blindSpots: all.flatMap(({ blindSpots }) => blindSpots),
    notes: all.flatMap(({ notes }) => notes),
    starved: all.filter(({ failures, starved }) => starved || failures.withheld > 0).map(({ source }) => source.id),
  };
}

/** Reconciles one path's ledger across all the parts. Gives the path's accounts, and each subscriber's by name. */
export function settleAccounts(
  parts: readonly Part[],
  index: number,
  plan: PathPlan,
  scopeOf: (source?: SourcePlan) => Scope,
) {
  const [{ runId }] = parts as [Part];
  const paths = parts.map((part) => part.paths[index] as Part['paths'][number]);
  const ledger = new Ledger(tagOf(runId, index));
  for (const path of paths) ledger.absorb(path.ledger);
  const records = { paths, plan, ledger };

  const adjustments = adjust(records);
  const all = plan.sources.map((source) =>
    settleSource({ ...records, ...scopeOf(source) }, source, adjustments.get(source.id)),
  );
  const subscribers = new Map<string, Settled[]>();
  for (const one of all)
    subscribers.set(one.source.subscriber, [...(subscribers.get(one.source.subscriber) ?? []), one]);
  const [requests] = plan.sources;
  if (requests && plan.workload.pattern === 'request-reply') {
    const replies: SourcePlan = { ...requests, id: 'replies', kind: 'replies', queue: 'the queue of replies' };
    all.push(settleSource({ ...records, ...scopeOf() }, replies, { upstream: ledger.reconcile(requests.id).missing }));
  }
  return {
    accounts: addAccounts(records, all),
    subscribers: [...subscribers.values()].map((own) => ({
      sources: own.map(({ source }) => source) as [SourcePlan, ...SourcePlan[]],
      accounts: addAccounts(records, own, own[0]),
    })),
  };
}
