// A flow or a subscriber, seen as a run of its own. So every table, chart and comparison of runs also works for them.
import { flowsOf, hasMembers, subscriberOf } from '../spec/flows.js';
import type { Workload } from '../spec/schema.js';
import { headlineKind, leftOut } from './readings.js';
import type { FlowResult, Outage, RunResult, SubscriberResult } from './schema.js';

/** A subscriber is concerned by its own consumers' outages, and by those of its flow's publishers. */
export const concerns = (outage: Pick<Outage, 'flow' | 'subscriber'>, flow: string, subscriber?: string): boolean =>
  outage.flow === flow && (subscriber === undefined || (outage.subscriber ?? subscriber) === subscriber);

export interface MemberView {
  /** `orders`, or `orders/billing`. Without `flows`, a subscriber's name stands alone. */
  label: string;
  run: RunResult;
  /** For a flow, those that it names. */
  subscribers: MemberView[];
}

function viewOf(
  run: RunResult,
  member: FlowResult | SubscriberResult,
  workload: Workload,
  outages: Outage[],
): RunResult {
  const { runId, startedAt, window, stop, broker, generator, protocol, consumerProtocol } = run;
  const { verdict = run.verdict, evidence = [], limiter = run.limiter, series = [] } = member;
  return {
    ...member,
    runId,
    startedAt,
    window,
    stop,
    broker,
    generator,
    protocol: workload.publishers.protocol ?? workload.protocol ?? protocol,
    consumerProtocol: workload.consumers.protocol ?? workload.protocol ?? consumerProtocol,
    latencyComparable: member.targetRate !== undefined && workload.pattern !== 'backlog',
    verdict,
    evidence,
    limiter,
    series,
    outages,
    workload,
  };
}

/** The flows that the workload names; without `flows`, the subscribers that it names. */
export function membersOf(run: RunResult): MemberView[] {
  if (!hasMembers(run.workload)) return [];
  const named = run.workload.flows !== undefined;
  return flowsOf(run.workload).flatMap((workload, index) => {
    const flow = run.flows?.[index];
    if (flow === undefined) return [];
    const outages = (subscriber?: string) => run.outages.filter((outage) => concerns(outage, flow.name, subscriber));
    const subscribers = (workload.subscribers ?? []).flatMap((settings, at) => {
      const own = flow.subscribers[at];
      if (own === undefined) return [];
      // With no consumers, its objectives are about the flow's confirms.
      const member =
        settings.consumers.count > 0
          ? own
          : { ...own, latencyMicros: flow.latencyMicros, histograms: flow.histograms, untimed: flow.untimed };
      const view = viewOf(run, member, subscriberOf(workload, settings), outages(own.name));
      return { label: named ? `${flow.name}/${own.name}` : own.name, run: view, subscribers: [] };
    });
    return named ? { label: flow.name, run: viewOf(run, flow, workload, outages()), subscribers } : subscribers;
  });
}

/** Each member, and after it its subscribers. */
export const flatten = (members: readonly MemberView[]): MemberView[] =>
  members.flatMap((one) => [one, ...one.subscribers]);

const SEVERITY = { failed: 2, invalid: 1, passed: 0 };

/** By verdict, then by the share that never arrived, then by p99. */
export function worstFirst(members: readonly MemberView[]): MemberView[] {
  const ranked = members.map((member) => {
    const { run, subscribers } = member;
    const p99 = run.latencyMicros[headlineKind(run.workload)]?.p99 ?? 0;
    return {
      member: { ...member, subscribers: worstFirst(subscribers) },
      severity: SEVERITY[run.verdict],
      absent: leftOut(run),
      p99,
    };
  });
  return ranked
    .sort((a, b) => b.severity - a.severity || b.absent - a.absent || b.p99 - a.p99)
    .map(({ member }) => member);
}
