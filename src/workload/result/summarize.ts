import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import { isDeepStrictEqual } from 'node:util';
import { seedOf } from '../engine/random.js';
import { withBrokerSide } from '../management/findings.js';
import { WorkloadError } from '../spec/error.js';
import { hasMembers, withoutBrokers } from '../spec/flows.js';
import { describeIdleQueues, type FlowPlan, planOf } from '../spec/plan.js';
import { describeGenerator, describeService, figuresOf, type Window as Span, seconds } from './figures.js';
import { greatest, invalidates, sum, worstOf } from './helpers.js';
import type { Measurements } from './limiter.js';
import { addUntimed, circumstancesOf, describeFlow, settleFlows, targetOf } from './members.js';
import { type BrokerNode, FORMAT, type Part, type Result, type RunResult } from './schema.js';
import { mergeSeries } from './series.js';
import { judge, judgeTogether } from './verdict.js';

const FORMAT_1_NOTE =
  'These shards are of format 1, which records neither gaps in service nor idle consumers. Downtime and withheld messages are unknown.';

function spanning(spans: readonly Span[]): Span {
  const real = spans.some((span) => seconds(span) > 0) ? spans.filter((span) => seconds(span) > 0) : spans;
  return { startMs: -greatest(real, (span) => -span.startMs), endMs: greatest(real, (span) => span.endMs) };
}

/** Extends a span to n / rate. Two messages at 1/s are sent one second apart, which would otherwise read as 2/s. */
function toEndOfSchedule(span: Span, { stop }: Part, { workload, schedule, toPublish, delayMicros }: FlowPlan): Span {
  const { rate, arrivals } = workload.publishers;
  const steady = typeof rate === 'number' && arrivals === 'steady';
  if (!schedule || !steady || stop.reason !== 'count' || !Number.isFinite(toPublish) || seconds(span) <= 0) return span;
  return { ...span, endMs: Math.max(span.endMs, Math.round(delayMicros + schedule.timeOf(toPublish)) / 1000) };
}

function checkParts(parts: readonly Part[]): Part {
  const [first] = parts;
  if (first === undefined) throw new WorkloadError('there are no parts to merge');
  const settings = ({ workload }: Part) => JSON.parse(JSON.stringify(withoutBrokers(workload)));
  const indexes = new Set<number>();
  for (const part of parts) {
    const which = `shard ${part.shard.index + 1}/${part.shard.count}`;
    if (part.runId !== first.runId)
      throw new WorkloadError(`the parts are of different runs: ${first.runId} and ${part.runId}`);
    if (part.shard.count !== first.shard.count || part.shard.index >= part.shard.count) {
      throw new WorkloadError(`${which} does not belong to a run of ${first.shard.count} shards`);
    }
    if (!isDeepStrictEqual(settings(part), settings(first)))
      throw new WorkloadError(`${which} ran a different workload`);
    if (indexes.has(part.shard.index)) throw new WorkloadError(`${which} was given twice`);
    indexes.add(part.shard.index);
  }
  return first;
}

/** A node has answered if it let any part in. */
function joinNodes(parts: readonly Part[]): BrokerNode[] {
  const nodes = new Map<string, BrokerNode>();
  for (const one of parts.flatMap((part) => part.nodes ?? []))
    if (one.error === undefined || !nodes.has(one.node)) nodes.set(one.node, one);
  return [...nodes.values()];
}

/** Makes a run's result from its parts. Histograms are added and ledgers reconciled, so one part or many give the same figures. */
export function summarize(parts: readonly Part[]): RunResult {
  const first = checkParts(parts);
  const { workload, runId, shard, startedAt, broker, protocols } = first;
  const plan = planOf(workload, runId);
  // A part without publishers hears only a little later that a count has been reached.
  const publishing = parts.filter((part) => part.publishers > 0);
  const extended = (span: Span) => plan.flows.reduce((longest, flow) => toEndOfSchedule(longest, first, flow), span);
  const window = extended(spanning((publishing.length > 0 ? publishing : parts).map((part) => part.window)));
  const consuming = spanning(parts.map((part) => part.consumeWindow));
  const consumeWindow = workload.pattern === 'backlog' ? consuming : extended(consuming);
  const windows = { window, consumeWindow };
  const series = mergeSeries(parts.map((part) => part.series));
  const settled = settleFlows(parts, plan.flows, series);
  const paths = settled.flatMap((flow) => flow.paths);
  const total = figuresOf(
    paths,
    windows,
    parts.map((part) => part.histograms),
  );

  const run: Measurements = {
    name: workload.name,
    protocol: plan.publishers > 0 ? protocols.publishers : protocols.consumers,
    consumerProtocol: protocols.consumers,
    service: describeService(parts, paths, total),
    ...total,
    latencyComparable: plan.dueBefore !== undefined && workload.pattern !== 'backlog',
    ...targetOf(plan, window),
    seed: seedOf(workload, runId),
    runId,
    startedAt,
    window,
    stop: (
      parts.find(({ stop }) => invalidates(stop)) ??
      parts.find(({ stop }) => stop.reason === 'interrupted' || stop.reason === 'full') ??
      first
    ).stop,
    broker,
    generator: describeGenerator(parts, window),
    outages: parts.flatMap((part) => part.outages).sort((a, b) => a.lostAtMs - b.lostAtMs),
    series,
    workload,
  };
  const nodes = joinNodes(parts);
  if (nodes.length > 0) run.nodes = nodes;
  if (paths.length > 1 && !workload.flows)
    run.copies = paths.map((path) => ({ queue: path.plan.queue, ...figuresOf([path], windows) }));
  if (workload.pattern === 'backlog')
    run.backlogDrain = {
      messages: total.messages.consumed,
      seconds: seconds(consumeWindow),
      rate: total.rate.consumed,
    };
  // A latency is read off two clocks, so the two worst errors can add up.
  const clockErrors = parts.flatMap((part) => part.clockErrorMicros ?? []).sort((a, b) => b - a);
  if (clockErrors.length > 0) run.clockErrorMicros = sum(clockErrors.slice(0, 2), (error) => error);

  const present = new Set(parts.map((part) => part.shard.index));
  const missingShards = Array.from({ length: shard.count }, (_, index) => index).filter((index) => !present.has(index));
  const flows = settled.map((flow) => describeFlow(flow, { ...windows, run, figures: total, missingShards }));
  const named = hasMembers(workload);
  const circumstances = circumstancesOf(
    paths.map(({ accounts }) => accounts),
    missingShards,
    [
      ...(named ? [] : plan.flows.flatMap(describeIdleQueues)),
      ...new Set(parts.flatMap((part) => part.notes)),
      ...(first.format === 1 ? [FORMAT_1_NOTE] : []),
    ],
  );
  if (named) run.untimed = addUntimed(flows);
  if (first.format !== 1) run.flows = flows;
  const members = workload.flows ? flows : workload.subscribers?.length ? flows[0]?.subscribers : undefined;
  const judgement = members ? judgeTogether(run, circumstances, members) : judge(run, circumstances);
  const { name, protocol, ...rest } = run;
  return withBrokerSide({ name, protocol, ...judgement, ...rest }, parts);
}

/** A result for which more runs were `planned` than made does not pass. */
export function toResult(runs: RunResult[], planned = runs.length): Result {
  const skipped = planned - runs.length;
  const { version } = createRequire(import.meta.url)('amqpwire/package.json');
  return {
    format: FORMAT,
    verdict: skipped > 0 ? 'invalid' : worstOf(runs.map((run) => run.verdict)),
    tool: {
      version,
      node: process.version,
      platform: `${process.platform}-${process.arch}`,
      cpus: availableParallelism(),
    },
    runs,
    ...(skipped > 0 && { skipped }),
  };
}
