// The figures and the verdict of each flow and subscriber. Each is judged as if it were a run of its own: the parts are
// narrowed to its paths, outages and time series, and its own workload supplies the objectives.
import { hasMembers, sharesOut } from '../spec/flows.js';
import { describeIdleQueues, type FlowPlan, type PathPlan, type SourcePlan } from '../spec/plan.js';
import { type Accounts, historyOf, type Scope, settleAccounts } from './accounts.js';
import { describeGenerator, describeService, figuresOf, perSecond, type Share, type Windows } from './figures.js';
import { recordOf, sum } from './helpers.js';
import type { Measurements } from './limiter.js';
import { countUntimed } from './readings.js';
import {
  type Figures,
  type FlowResult,
  type Interval,
  LATENCY_KINDS,
  type Part,
  type SubscriberResult,
} from './schema.js';
import { mergeSeries } from './series.js';
import { type Circumstances, judge, judgeTogether } from './verdict.js';
import { concerns } from './views.js';

interface View extends Scope {
  series: Interval[];
}

type SubscriberShare = Share & { sources: [SourcePlan, ...SourcePlan[]]; dueInWindow: number };

export interface SettledFlow {
  plan: FlowPlan;
  view: View;
  /** By subscriber, if the flow names them. */
  views: Map<string, View>;
  paths: (Share & { plan: PathPlan; subscribers: SubscriberShare[] })[];
}

const viewOf = (parts: readonly Part[], series: Interval[]): View => ({
  parts,
  series,
  history: historyOf(series, parts),
});

/** `firstPath` is the place of the flow's first path among all the run's. */
function narrow(parts: readonly Part[], plan: FlowPlan, firstPath: number, sources?: SourcePlan[]): View {
  const flow = plan.workload.name;
  const subscriber = sources?.[0]?.subscriber;
  const heard = new Set(['confirms', ...(sources ?? []).map(({ id }) => id)]);
  const narrowed = parts.map((part): Part => {
    const {
      series = [],
      publishers = 0,
      heldMs = part.heldMs,
    } = part.members.find((one) => one.flow === flow && one.subscriber === subscriber) ?? {};
    const paths = part.paths.slice(firstPath, firstPath + plan.paths.length);
    return {
      ...part,
      workload: sources?.[0]?.workload ?? plan.workload,
      series,
      publishers,
      heldMs,
      outages: part.outages.filter((outage) => concerns(outage, flow, subscriber)),
      paths: sources
        ? paths.map((path) => ({
            ...path,
            silences: Object.fromEntries(Object.entries(path.silences).filter(([id]) => heard.has(id))),
          }))
        : paths,
    };
  });
  return viewOf(narrowed, mergeSeries(narrowed.map(({ series }) => series)));
}

/** Reconciles the ledgers of every flow. `series` is the whole run's. */
export function settleFlows(parts: readonly Part[], flows: readonly FlowPlan[], series: Interval[]): SettledFlow[] {
  const named = hasMembers((parts[0] as Part).workload);
  let next = 0;
  return flows.map((plan) => {
    const firstPath = next;
    next += plan.paths.length;
    const view = named ? narrow(parts, plan, firstPath) : viewOf(parts, series);
    const views = new Map(
      plan.workload.subscribers?.map(({ name }) => {
        const sources = plan.paths[0]?.sources.filter(({ subscriber }) => subscriber === name);
        return [name, narrow(parts, plan, firstPath, sources)];
      }),
    );
    const paths = plan.paths.map((path, at) => {
      const own = parts.map((part) => part.paths[firstPath + at] as Part['paths'][number]);
      const settled = settleAccounts(
        parts,
        firstPath + at,
        path,
        (source) => (source && views.get(source.subscriber)) ?? view,
      );
      const subscribers = settled.subscribers.map(({ sources, accounts }) => {
        const records = own.map(({ bySource }) => sources.flatMap(({ id }) => bySource[id] ?? []));
        return {
          sources,
          accounts,
          // Each reader of a stream counts the same messages as sent.
          measured: records.flatMap((readers) =>
            readers
              .slice(0, 1)
              .map(({ measured }) => ({ ...measured, consumed: sum(readers, (one) => one.measured.consumed) })),
          ),
          dueInWindow: sum(records, ([first]) => first?.dueInWindow ?? 0),
          histograms: records.flat().map(({ histograms }) => histograms),
        };
      });
      return {
        plan: path,
        accounts: settled.accounts,
        measured: own.map(({ measured }) => measured),
        histograms: own.flatMap((one) => [one, ...Object.values(one.bySource)].map(({ histograms }) => histograms)),
        churn: own.flatMap(({ churn }) => churn ?? []),
        subscribers,
      };
    });
    return { plan, view, views, paths };
  });
}

export const circumstancesOf = (
  all: readonly Accounts[],
  missingShards: number[],
  notes: string[] = [],
): Circumstances => ({
  missingShards,
  doubts: [...new Set(all.flatMap(({ doubts }) => doubts))].slice(0, 5),
  blindSpots: [...new Set(all.flatMap(({ blindSpots }) => blindSpots))],
  notes,
});

export const addUntimed = (all: readonly Figures[]): NonNullable<Figures['untimed']> =>
  withoutZeros(recordOf(LATENCY_KINDS, (kind) => sum(all, ({ untimed }) => untimed?.[kind] ?? 0)));

const withoutZeros = (counts: Record<string, number>) =>
  Object.fromEntries(Object.entries(counts).filter(([, count]) => count > 0));

/** All that is common to a run's flows and subscribers. */
export interface Whole extends Windows {
  run: Measurements;
  figures: Figures;
  missingShards: number[];
}

export const targetOf = (
  { dueBefore }: Pick<FlowPlan, 'dueBefore'>,
  window: Windows['window'],
): Pick<FlowResult, 'targetRate'> =>
  dueBefore ? { targetRate: perSecond(dueBefore(window.endMs * 1000) - dueBefore(window.startMs * 1000), window) } : {};

/** Where a run has one queue, its own histograms are not kept, since the run's are the same. */
function subscriberFigures(share: SubscriberShare, whole: Whole, alone: boolean): Figures {
  const { endToEnd } = whole.figures.histograms;
  const own = alone ? [endToEnd ? { endToEnd } : {}] : share.histograms;
  return figuresOf(
    [share],
    whole,
    own.map(({ mirror, ...rest }) => (mirror ? { endToEnd: mirror } : rest)),
  );
}

function judgeSubscriber(
  share: SubscriberShare,
  own: Figures,
  view: View,
  flow: Measurements,
  whole: Whole,
): SubscriberResult {
  const [{ subscriber: name, queue, workload, deadLetterOf }] = share.sources;
  const { latencyMicros, histograms, untimed, targetRate, messages } = flow;
  const portion = messages.published > 0 ? own.messages.published / messages.published : 1;
  // Nothing is sent to such a queue by name, so all that it was due is what the ledger traced to it.
  const traced = deadLetterOf !== undefined || sharesOut(flow.workload);
  const sent = traced ? own.messages.published : share.dueInWindow;
  const lacking =
    workload.consumers.count > 0 ? countUntimed({ ...own, workload, window: whole.window }, 'endToEnd', own, sent) : 0;
  const figures: Figures = {
    ...own,
    ...(traced && {
      rate: {
        ...own.rate,
        ...recordOf(['published', 'confirmed'], (key) => Math.round(flow.rate[key] * portion * 1000) / 1000),
      },
    }),
    untimed: withoutZeros({
      endToEnd:
        traced && whole.window.startMs > 0
          ? Math.min(lacking, own.messages.published - own.messages.consumed)
          : lacking,
    }),
  };
  const facts = {
    service: describeService(view.parts, [share], whole.figures),
    ...(targetRate !== undefined && { targetRate: Math.round(targetRate * portion * 1000) / 1000 }),
    series: view.series,
  };
  const { mirror: _mirror, replies: _replies, churn: _churn, ...common } = flow;
  const measurements: Measurements = {
    ...common,
    ...figures,
    ...facts,
    workload,
    outages: view.parts.flatMap((part) => part.outages),
    // What the publishers measured is the flow's.
    latencyMicros: { ...latencyMicros, endToEnd: own.latencyMicros.endToEnd },
    histograms: { ...histograms, ...own.histograms },
    untimed: { ...untimed, endToEnd: 0, ...figures.untimed },
  };
  const circumstances = circumstancesOf([share.accounts], whole.missingShards, share.accounts.notes);
  const unaddressed = messages.published > 0 && facts.service.due === 0;
  return { name, queue, ...judge(measurements, { ...circumstances, unaddressed, member: true }), ...figures, ...facts };
}

export function describeFlow({ plan, view, views, paths }: SettledFlow, whole: Whole): FlowResult {
  const { run, window } = whole;
  const { workload } = plan;
  const figures = run.workload.flows
    ? figuresOf(paths, whole, run.workload.flows.length > 1 ? undefined : [whole.figures.histograms])
    : whole.figures;
  const alone = (run.workload.flows?.length ?? 1) === 1 && paths.length === 1 && paths[0]?.plan.sources.length === 1;
  const shares = paths
    .flatMap((path) => path.subscribers)
    .map((share) => ({ share, own: subscriberFigures(share, whole, alone) }));
  const unjudged = ({ share: { sources }, own }: (typeof shares)[number]) => ({
    name: sources[0].subscriber,
    queue: sources[0].queue,
    ...own,
  });
  if (!hasMembers(run.workload)) return { name: workload.name, ...figures, subscribers: shares.map(unjudged) };

  const measuredHere = { ...figures, workload, window };
  const kinds = LATENCY_KINDS.filter(
    (kind) => figures.latencyMicros[kind] && (kind !== 'confirm' || workload.publishers.confirms),
  );
  const untimed = recordOf(kinds, (kind) => {
    const timesDeliveries = kind === 'endToEnd' || kind === 'fromSend';
    return timesDeliveries && (workload.subscribers || plan.consumers === 0) ? 0 : countUntimed(measuredHere, kind);
  });
  const facts = {
    service: describeService(view.parts, paths, whole.figures),
    ...targetOf(plan, window),
    series: view.series,
  };
  const { targetRate: _ofTheRun, mirror: _mirror, replies: _replies, churn: _churn, ...common } = run;
  const flow: Measurements = {
    ...common,
    ...figures,
    ...facts,
    untimed: withoutZeros(untimed),
    workload,
    latencyComparable: plan.schedule !== undefined && workload.pattern !== 'backlog',
    generator: describeGenerator(view.parts, window),
    generatorLag: run.latencyMicros,
    outages: view.parts.flatMap((part) => part.outages),
  };
  const circumstances = {
    ...circumstancesOf(
      paths.map(({ accounts }) => accounts),
      whole.missingShards,
      describeIdleQueues(plan),
    ),
    member: true,
  };
  if (!workload.subscribers?.length)
    return {
      name: workload.name,
      ...judge(flow, circumstances),
      ...figures,
      untimed: flow.untimed,
      ...facts,
      subscribers: shares.map(unjudged),
    };

  const subscribers = shares.map(({ share, own }) =>
    judgeSubscriber(share, own, views.get(share.sources[0].subscriber) as View, flow, whole),
  );
  const { endToEnd = 0 } = addUntimed(subscribers);
  flow.untimed = withoutZeros({ ...untimed, endToEnd, fromSend: endToEnd });
  return {
    name: workload.name,
    ...judgeTogether(flow, circumstances, subscribers),
    ...figures,
    untimed: flow.untimed,
    ...facts,
    subscribers,
  };
}
