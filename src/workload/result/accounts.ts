import { Ledger } from '../measure/ledger.js';
import { tagOf } from '../measure/stamp.js';
import type { PathPlan } from '../spec/plan.js';
import { messageSizes } from '../spec/resolve.js';
import type { Workload } from '../spec/schema.js';
import { mayHaveExpired } from './expiry.js';
import { addUp, greatest, sum } from './helpers.js';
import type { Figures, Interval, Part, Receipts, SourceEnd } from './schema.js';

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

/**
 * Splits the messages that never arrived among the backlog, the drops that were asked for, and the lost. `earlier`
 * messages, from before the run, never arrived either. They may be in the queue or may have expired, so as much of its
 * depth proves nothing either way.
 */
export function explainMissing(missing: number, end: Omit<SourceEnd, 'atMs'>, allowance: number, earlier = 0) {
  const stillThere = end.depth ?? (end.exhausted || end.doubt !== undefined ? 0 : missing + earlier);
  const queued = Math.min(missing, Math.max(0, stillThere - earlier));
  const dropped = Math.min(missing - queued, allowance);
  const rest = missing - queued - dropped;
  const unaccounted = end.doubt === undefined ? Math.min(rest, stillThere - queued) : rest;
  return { queued, dropped, unaccounted, lost: rest - unaccounted };
}

/** The first part to look at a queue saw the most of what was there before, and the last saw how the run left it. */
function finalState(ends: readonly SourceEnd[]): Omit<SourceEnd, 'atMs'> & { depthBefore: number } {
  return {
    depth: ends.filter((end) => end.depth !== undefined).sort((a, b) => b.atMs - a.atMs)[0]?.depth,
    depthBefore: Math.max(0, ...ends.map((end) => end.depthBefore ?? 0)),
    exhausted: ends.every((end) => end.exhausted),
    doubt: ends.find((end) => end.doubt)?.doubt,
  };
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
    backlog = interval.backlog;
    unmirrored += interval.published - interval.mirrored;
  }
  return { peakBacklog, peakMirrorBacklog, series };
}

export type Accounts = Pick<Figures, 'messages' | 'mirror' | 'replies'> & { doubts: string[] };

/** Reconciles one path's ledger across all the parts. */
export function settleAccounts(parts: readonly Part[], index: number, plan: PathPlan, history: History): Accounts {
  const [{ workload, runId, shard }] = parts as [Part];
  const paths = parts.map((part) => part.paths[index] as Part['paths'][number]);
  const ledger = new Ledger(tagOf(runId, index));
  for (const path of paths) ledger.absorb(path.ledger);
  const doubts = new Set<string>();

  /** `excused` messages are missing here only because they are missing upstream. */
  const receiptsOf = (source: string, excused = 0): Receipts => {
    const { consumed, rejected, duplicated, outOfOrder, handlerFailures, otherRuns, foreign } = ledger.source(source);
    const ends = paths.flatMap((path) => path.sources[source] ?? []);
    const end = finalState(ends);
    if (parts.length < shard.count) end.doubt = 'a shard is missing';
    else if (plan.consumers === 0) end.doubt ??= 'the run has no consumers';
    // One part knows its queue's peak exactly, but the sum of several parts' peaks can be far above it.
    const peakBacklog =
      source === 'mirror'
        ? history.peakMirrorBacklog
        : Math.min(
            history.peakBacklog,
            sum(paths, (path) => path.peakBacklog),
          );
    const expired = mayHaveExpired(workload, {
      series: history.series,
      outages: parts.flatMap((part) => part.outages),
      endMs: Math.max(
        history.series.at(-1)?.endMs ?? 0,
        greatest(ends, ({ atMs }) => atMs),
      ),
      exhausted: end.exhausted,
      kind: source === 'mirror' ? 'mirror' : 'endToEnd',
    });
    // The queue of replies has neither limits nor a TTL.
    const allowance = source === 'replies' ? 0 : expired + dropAllowance(workload, { peakBacklog, handlerFailures });
    const { missing, untaken } = ledger.reconcile(source);
    const ownReceived = ledger.total((sent) => sent.taken.size) - missing + untaken;
    const earlier = Math.max(0, end.depthBefore - (consumed + rejected + otherRuns + foreign - ownReceived));
    const fates = explainMissing(Math.max(0, missing - excused), end, allowance, earlier);
    if (fates.unaccounted > 0) doubts.add(end.doubt ?? 'what is left in the queue may be from before the run');
    return { consumed, ...fates, dropped: fates.dropped + rejected, duplicated, outOfOrder };
  };

  const queues = plan.sources.filter(({ kind }) => kind === 'queue').map(({ id }) => id);
  const everywhere = [...ledger.received.values()];
  const [published, taken, refused, returned, notSent] = [
    ledger.total((sent) => sent.published),
    ledger.total((sent) => sent.taken.size),
    ledger.total((sent) => sent.refused),
    ledger.total((sent) => sent.returned),
    ledger.total((sent) => sent.notSent),
  ];
  const accounts: Omit<Accounts, 'doubts'> = {
    messages: {
      published,
      confirmed: workload.publishers.confirms ? taken : 0,
      refused,
      returned,
      notSent,
      inDoubt: published - taken - refused - returned - notSent,
      ...addUp(queues.map((id) => receiptsOf(id))),
      inDoubtConsumed: sum(queues, (id) => ledger.reconcile(id).untaken),
      handlerFailures: sum(everywhere, (received) => received.handlerFailures),
      otherRuns: sum(everywhere, (received) => received.otherRuns),
      foreign: sum(everywhere, (received) => received.foreign),
      missedSchedule: sum(paths, (path) => path.missedSchedule),
    },
  };
  if (plan.mirror !== undefined) accounts.mirror = receiptsOf('mirror');
  if (workload.pattern === 'request-reply')
    accounts.replies = receiptsOf('replies', ledger.reconcile(queues[0] as string).missing);
  return { ...accounts, doubts: [...doubts] };
}
