import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import { isDeepStrictEqual } from 'node:util';
import { NO_VALUES } from '../measure/histogram.js';
import { WorkloadError } from '../spec/error.js';
import { describeIdleQueues, type Plan, planOf } from '../spec/plan.js';
import { type Accounts, historyOf, settleAccounts } from './accounts.js';
import { findGaps, lengthOf } from './downtime.js';
import { addUp, greatest, invalidates, recordOf, sum, worstOf } from './helpers.js';
import type { Measurements } from './limiter.js';
import {
  type BrokerNode,
  type Figures,
  FORMAT,
  type Histograms,
  HOLDS,
  type Part,
  type Result,
  type RunResult,
  type Service,
} from './schema.js';
import { mergeHistograms, mergeSeries } from './series.js';
import { judge } from './verdict.js';

type Span = Part['window'];

const FORMAT_1_NOTE =
  'These shards are of format 1, which records neither gaps in service nor idle consumers. Downtime and withheld messages are unknown.';

const seconds = ({ startMs, endMs }: Span) => (endMs - startMs) / 1000;
const perSecond = (count: number, span: Span) =>
  seconds(span) > 0 ? Math.round((count / seconds(span)) * 1000) / 1000 : 0;

function spanning(spans: readonly Span[]): Span {
  const real = spans.some((span) => seconds(span) > 0) ? spans.filter((span) => seconds(span) > 0) : spans;
  return { startMs: -greatest(real, (span) => -span.startMs), endMs: greatest(real, (span) => span.endMs) };
}

/** Extends a span to n / rate. Two messages at 1/s are sent one second apart, which would otherwise read as 2/s. */
function toEndOfSchedule(span: Span, { workload, stop }: Part, { schedule, toPublish }: Plan): Span {
  const { rate, arrivals } = workload.publishers;
  const steady = typeof rate === 'number' && arrivals === 'steady';
  if (!schedule || !steady || stop.reason !== 'count' || !Number.isFinite(toPublish) || seconds(span) <= 0) return span;
  return { ...span, endMs: Math.max(span.endMs, Math.round(schedule.timeOf(toPublish)) / 1000) };
}

function checkParts(parts: readonly Part[]): Part {
  const [first] = parts;
  if (first === undefined) throw new WorkloadError('there are no parts to merge');
  // Shards may reach one broker by different addresses.
  const settings = ({ workload }: Part) =>
    JSON.parse(JSON.stringify({ ...workload, broker: undefined, management: undefined }));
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

function latencies(all: readonly Histograms[]): Pick<Figures, 'histograms' | 'latencyMicros'> {
  const { histograms, latencyMicros } = mergeHistograms(all);
  const always = recordOf(['endToEnd', 'fromSend', 'confirm', 'sendLag', 'ownLag'], () => NO_VALUES);
  return { latencyMicros: { ...always, ...latencyMicros }, histograms };
}

function describeGenerator(parts: readonly Part[], window: Span): RunResult['generator'] {
  const processes = [...new Set(parts.map(({ usage }) => usage.processId))].map((id) =>
    parts.filter(({ usage }) => usage.processId === id),
  );
  const publisherMs = sum(parts, (part) => part.publishers) * seconds(window) * 1000;
  const share = (ms: number) => (publisherMs > 0 ? Math.min(1, Math.round((ms / publisherMs) * 1000) / 1000) : 0);
  return {
    parts: parts.length,
    busy: greatest(parts, (part) => part.busy),
    ...recordOf(['cpuSeconds', 'peakRssBytes'], (key) =>
      sum(processes, (threads) => greatest(threads, ({ usage }) => usage[key])),
    ),
    held: recordOf(HOLDS, (hold) => share(sum(parts, (part) => part.heldMs[hold]))),
  };
}

function describeService(parts: readonly Part[], accounts: readonly Accounts[], total: Figures): Service {
  const failures = addUp(accounts.map((one) => one.failures));
  const due = total.messages.published + total.messages.missedSchedule;
  const failed = sum(Object.values(failures), (count) => count);
  const gaps = findGaps(
    parts,
    accounts.map(({ starved }) => starved),
    total,
  );
  const downtimeMs = Math.round(sum(gaps, lengthOf));
  return { due, failed, errorRate: due > 0 ? failed / due : 0, failures, downtimeMs, gaps };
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
  const window = toEndOfSchedule(
    spanning((publishing.length > 0 ? publishing : parts).map((part) => part.window)),
    first,
    plan,
  );
  const consuming = spanning(parts.map((part) => part.consumeWindow));
  const consumeWindow = workload.pattern === 'backlog' ? consuming : toEndOfSchedule(consuming, first, plan);
  const series = mergeSeries(parts.map((part) => part.series));
  const history = historyOf(series, parts);

  const paths = plan.paths.map((path, index) => {
    const own = parts.map((part) => part.paths[index] as Part['paths'][number]);
    const accounts = settleAccounts(parts, index, path, history);
    return {
      queue: path.queue,
      accounts,
      measured: addUp(own.map(({ measured }) => measured)),
      histograms: own.map(({ histograms }) => histograms),
    };
  });
  const figuresOf = (some: typeof paths, histograms: Histograms[]): Figures => {
    const measured = addUp(some.map((path) => path.measured));
    const receipts = (key: 'mirror' | 'replies') =>
      some[0]?.accounts[key] && { [key]: addUp(some.flatMap(({ accounts }) => accounts[key] ?? [])) };
    return {
      messages: addUp(some.map(({ accounts }) => accounts.messages)),
      rate: recordOf(['published', 'confirmed', 'consumed', 'publishedBytes'], (key) =>
        perSecond(measured[key], key === 'consumed' ? consumeWindow : window),
      ),
      ...receipts('mirror'),
      ...receipts('replies'),
      ...latencies(histograms),
    };
  };
  const total = figuresOf(
    paths,
    parts.map((part) => part.histograms),
  );

  const accounts = paths.map((path) => path.accounts);
  const run: Measurements = {
    name: workload.name,
    protocol: plan.publishers > 0 ? protocols.publishers : protocols.consumers,
    consumerProtocol: protocols.consumers,
    service: describeService(parts, accounts, total),
    ...total,
    latencyComparable: plan.schedule !== undefined && workload.pattern !== 'backlog',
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
  if (plan.schedule) {
    run.targetRate = perSecond(
      plan.schedule.positionAt(window.endMs * 1000) - plan.schedule.positionAt(window.startMs * 1000),
      window,
    );
  }
  if (paths.length > 1)
    run.copies = paths.map((path) => ({ queue: path.queue, ...figuresOf([path], path.histograms) }));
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
  const judgement = judge(run, {
    missingShards: Array.from({ length: shard.count }, (_, index) => index).filter((index) => !present.has(index)),
    doubts: [...new Set(accounts.flatMap(({ doubts }) => doubts))].slice(0, 5),
    blindSpots: [...new Set(accounts.flatMap(({ blindSpots }) => blindSpots))],
    notes: [
      ...describeIdleQueues(plan),
      ...new Set(parts.flatMap((part) => part.notes)),
      ...(first.format === 1 ? [FORMAT_1_NOTE] : []),
    ],
  });
  const { name, protocol, ...rest } = run;
  return { name, protocol, ...judgement, ...rest };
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
