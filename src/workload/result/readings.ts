// Figures that are worked out from a result wherever they are shown, so that they exist for format 1 too.
import { hasConsumers } from '../spec/flows.js';
import { fansOut } from '../spec/plan.js';
import type { Workload } from '../spec/schema.js';
import { countCopies } from '../spec/topology.js';
import type { Figures, Interval, LatencyKind, RunResult } from './schema.js';
import type { INTERVAL_COUNTS } from './series.js';

export const perSecond = (interval: Interval, count: (typeof INTERVAL_COUNTS)[number]): number =>
  (interval[count] * 1000) / (interval.endMs - interval.startMs);

/** The latency that a workload's objectives are about. */
export function headlineKind(workload: Workload) {
  if ((workload.flows ?? [workload]).every(({ pattern }) => pattern === 'request-reply')) return 'roundTrip';
  return hasConsumers(workload) ? 'endToEnd' : 'confirm';
}

/** The rate that they are about. */
export function headlineSide(workload: Workload) {
  if (hasConsumers(workload)) return 'consumed';
  return (workload.flows ?? [workload]).every(({ publishers }) => publishers.confirms) ? 'confirmed' : 'published';
}

/** How many times each message should be consumed: once for each queue, or for each reader of a stream. */
export function deliveriesPerMessage(workload: Workload): number {
  const { topology, consumers } = workload;
  const readers = consumers.count / (topology.spread ? countCopies(topology) : 1);
  return Math.max(1 + (topology.extraQueues?.length ?? 0), fansOut(workload) ? readers : 0);
}

type Run = Pick<RunResult, 'workload' | 'window'> & Figures;

/** How many values of a kind of latency the whole run lacks. */
function lacking({ messages, mirror, replies, churn }: Figures, kind: LatencyKind, each: number): number {
  const due = messages.published + messages.missedSchedule;
  if (kind === 'connect' || kind === 'openSession') return churn?.failed ?? 0;
  if (kind === 'sendLag' || kind === 'ownLag') return messages.missedSchedule;
  if (kind === 'confirm') return due - messages.confirmed;
  if (kind === 'mirror') return due - (mirror?.consumed ?? 0);
  if (kind === 'roundTrip') return due - (replies?.consumed ?? 0);
  // Counted from what went wrong, because `consumed` can include the messages of another tool.
  const { refused, returned, notSent, inDoubt, missedSchedule, inDoubtConsumed } = messages;
  const { queued, withheld, lost, unaccounted, dropped, rejected } = messages;
  const untaken = (refused + returned + notSent + inDoubt + missedSchedule) * each - inDoubtConsumed;
  return untaken + queued + withheld + lost + unaccounted + dropped - rejected;
}

/**
 * How many messages that were due in the measured window have no latency of this kind, because they never got that far.
 * `sentInWindow` is for a subscriber that gets only some of its flow's messages.
 */
export function countUntimed(run: Run, kind: LatencyKind, figures: Figures = run, sentInWindow?: number): number {
  const { workload, window } = run;
  const { messages, latencyMicros, rate } = figures;
  const each = kind === 'endToEnd' || kind === 'fromSend' ? deliveriesPerMessage(workload) : 1;
  const timed = latencyMicros[kind]?.count ?? 0;
  const inAll = lacking(figures, kind, each);
  if (kind === 'connect' || kind === 'openSession') return inAll;
  // The ledger covers the warm-up too. What it lacks from then is not the window's.
  const sent =
    sentInWindow ??
    (workload.publishers.rate === 'unlimited'
      ? (rate.published * (window.endMs - window.startMs)) / 1000
      : latencyMicros.sendLag.count);
  const inWarmup = window.startMs > 0 ? Math.max(0, messages.published - sent) : 0;
  return Math.max(
    0,
    Math.min(inAll, Math.max((sent + messages.missedSchedule) * each - timed, inAll - inWarmup * each)),
  );
}

/** Their share, which every percentile leaves out. `figures` may be those of one copy, flow or subscriber. */
export function leftOut(run: Run, kind: LatencyKind = headlineKind(run.workload), figures: Figures = run): number {
  const untimed = figures.untimed ? (figures.untimed[kind] ?? 0) : countUntimed(run, kind, figures);
  return untimed > 0 ? untimed / (untimed + (figures.latencyMicros[kind]?.count ?? 0)) : 0;
}
