import type { RunStart } from '../engine/part.js';
import { brokerEvents, describePeaks } from '../management/findings.js';
import { describeTopology } from '../spec/builder.js';
import { flowsOf, subscribersOf } from '../spec/flows.js';
import { describeIdleQueues, planOf } from '../spec/plan.js';
import { lengthOf } from './downtime.js';
import {
  formatCount,
  formatDuration,
  formatMicros,
  formatPercent,
  formatRate,
  formatShare,
  plural,
  printable,
} from './format.js';
import { sum } from './helpers.js';
import { describeFailures, describeGap } from './objectives.js';
import { headlineKind, leftOut } from './readings.js';
import {
  type Figures,
  type Interval,
  LATENCY_KINDS,
  type LatencyKind,
  type LiveInterval,
  type Receipts,
  type Result,
  type RunResult,
} from './schema.js';
import { flatten, type MemberView, membersOf, worstFirst } from './views.js';

export { formatCount, formatMicros, formatRate };

const MOST_ROWS = 20;

export const LATENCY_LABELS: Record<LatencyKind, string> = {
  endToEnd: 'end to end',
  fromSend: 'from the send',
  confirm: 'confirm',
  sendLag: 'send lag',
  ownLag: 'our own lag',
  mirror: 'mirror',
  roundTrip: 'round trip',
  connect: 'connect',
  openSession: 'open a session',
};

/** The first column is set left and the others right. */
function table(rows: readonly string[][]): string[] {
  const width = (column: number) => rows.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0);
  const widths = (rows[0] ?? []).map((_, column) => width(column));
  return rows.map(
    (row) =>
      `  ${row.map((cell, column) => cell[column === 0 ? 'padEnd' : 'padStart'](widths[column] ?? 0)).join('  ')}`,
  );
}

const abridged = (lines: string[], noun: string) =>
  lines.length > MOST_ROWS + 1
    ? [
        ...lines.slice(0, MOST_ROWS + 1),
        `  and ${plural(lines.length - MOST_ROWS - 1, `more ${noun}`)}, in the JSON result`,
      ]
    : lines;

export const secondsIn = (ms: number | undefined) => (ms === undefined ? '-' : `${(ms / 1000).toFixed(2)} s`);

export const brokerName = ({ product, version, embedded }: RunResult['broker']) =>
  embedded ? 'the embedded broker' : `${product} ${version}`.trim();

/** The way that a run's messages take, under the names that the broker knows. */
export function describeRoute({ runId, workload, broker }: Omit<RunStart, 'protocol'>): string {
  const { paths } = planOf(workload, runId);
  const { exchange, bindingKey, routingKey: fixedKey, mirror } = paths[0] as (typeof paths)[number];
  const { flows, subscribers, publishers } = workload;
  if (flows)
    return `${plural(flows.length, 'flow')} on ${plural(new Set(paths.flatMap(({ sources }) => sources.map(({ queue }) => queue))).size, 'queue')}`;
  const own = publishers.replay === undefined ? publishers.routingKey : 'replayed keys';
  const routingKey =
    typeof own === 'object' ? plural(Array.isArray(own) ? own.length : own.keys, 'key') : (own ?? fixedKey);
  if (subscribers)
    return `${own === undefined ? '' : `${routingKey} -> `}exchange ${exchange} -> ${plural(subscribers.length, 'subscriber')}`;
  const queues = paths.flatMap(({ sources }) =>
    sources.filter(({ kind }) => kind === 'queue').map(({ queue }) => queue),
  );
  const names = { exchange, bindingKey, routingKey, mirror };
  return describeTopology({ ...workload.topology, ...names }, [...new Set(queues)], broker);
}

export function formatStart(start: RunStart): string {
  const { runId, workload, broker, protocol } = start;
  const warnings = planOf(workload, runId)
    .flows.flatMap(describeIdleQueues)
    .map((text) => `\nWarning: ${text}`);
  const publishers = sum(flowsOf(workload), (flow) => flow.publishers.count);
  const consumers = sum(subscribersOf(workload), (one) => one.consumers.count);
  const { rate } = workload.publishers;
  const pace = rate === 'unlimited' ? 'flat out' : typeof rate === 'number' ? `at ${formatRate(rate)}` : 'in steps';
  const clients = `${plural(publishers, 'publisher')}${publishers > 0 && !workload.flows ? ` ${pace}` : ''}, ${plural(consumers, 'consumer')}`;
  return printable(
    `${workload.name}: AMQP ${protocol} on ${brokerName(broker)}; ${clients}\n${describeRoute(start)}${warnings.join('')}`,
  );
}

/** A tilde marks the run's own count, where the broker gave no depth. */
export const formatBacklog = ({ backlog, depth }: Interval): string =>
  `${depth === undefined ? '~' : ''}${formatCount(Math.max(0, backlog))}`;

const mainLatency = ({ latencyMicros }: Interval) =>
  latencyMicros.roundTrip ?? latencyMicros.endToEnd ?? latencyMicros.confirm;

/** The subscribers of an interval, and the flows that name none. The longest backlog comes first, then the slowest. */
export function furthestBehind({ members = [] }: LiveInterval, withFlows: boolean) {
  const split = new Set(members.flatMap(({ flow, subscriber }) => (subscriber === undefined ? [] : flow)));
  // A few messages are always on their way.
  const waiting = ({ outstanding, backlog }: Interval) => Math.floor(Math.max(outstanding, backlog) / 10);
  return members
    .filter(({ flow, subscriber }) => subscriber !== undefined || !split.has(flow))
    .map(({ flow, subscriber, interval }) => ({
      label: [withFlows && flow, subscriber].filter(Boolean).join('/') || flow,
      interval,
      p99: mainLatency(interval)?.p99,
    }))
    .sort(
      (a, b) =>
        waiting(b.interval) - waiting(a.interval) ||
        (b.p99 ?? 0) - (a.p99 ?? 0) ||
        b.interval.backlog - a.interval.backlog,
    );
}

/** One line for one interval. */
export function formatInterval(interval: LiveInterval): string {
  const { startMs, endMs, phase, disconnected } = interval;
  const [worst, another] = furthestBehind(interval, new Set(interval.members?.map(({ flow }) => flow)).size > 1);
  const rate = (count: number) => formatRate((count * 1000) / (endMs - startMs)).padStart(11);
  const latency = mainLatency(interval);
  const at = (key: 'p50' | 'p99') => `${key} ${(latency ? formatMicros(latency[key]) : '-').padStart(7)}`;
  return [
    `${(endMs / 1000).toFixed(1).padStart(6)}s`,
    `published ${rate(interval.published)}`,
    `consumed ${rate(interval.consumed)}`,
    at('p50'),
    at('p99'),
    `backlog ${formatBacklog(interval)}`,
    ...(['refused', 'returned'] as const).flatMap((key) =>
      interval[key] > 0 ? `${key} ${rate(interval[key]).trim()}` : [],
    ),
    ...(worst && another
      ? [`worst ${worst.label}${worst.p99 === undefined ? '' : ` (p99 ${formatMicros(worst.p99)})`}`]
      : []),
    ...(phase === 'measure' ? [] : [`(${phase === 'warmup' ? 'warm-up' : phase})`]),
    ...(disconnected > 0 ? [`${disconnected} disconnected`] : []),
  ].join('  ');
}

/** The counts that are always shown, then those that are not zero. */
function counts(always: Record<string, number>, sometimes: Record<string, number>): string {
  const shown = [...Object.entries(always), ...Object.entries(sometimes).filter(([, count]) => count > 0)];
  return shown.map(([label, count]) => `${formatCount(count)} ${label}`).join(', ');
}

const formatReceipts = ({ consumed, lost, duplicated, queued, withheld, dropped, unaccounted, outOfOrder }: Receipts) =>
  counts(
    { consumed, lost, duplicated },
    { 'still queued': queued, withheld, dropped, 'unaccounted for': unaccounted, 'out of order': outOfOrder },
  );

/** What happened to the service and to each connection, in order of time. */
export function timeline({ service, outages, nodes = [], management }: RunResult): [when: string, what: string][] {
  const gaps = (service?.gaps ?? []).map((gap) => ({
    atMs: gap.fromMs,
    text: `${describeGap(gap)} for ${formatDuration(lengthOf(gap))}${gap.atEnd ? ', to the end' : ''}`,
  }));
  const breaks = outages.map(({ client, node = 'its connection', movedTo, lostAtMs, restoredAtMs, caughtUpAtMs }) => {
    const back = movedTo === undefined || movedTo === node ? 'was back' : `moved to ${movedTo}`;
    const caughtUp = caughtUpAtMs === undefined ? '' : `, and had caught up at ${secondsIn(caughtUpAtMs)}`;
    const outcome =
      restoredAtMs === undefined ? ' and never came back' : `, ${back} at ${secondsIn(restoredAtMs)}${caughtUp}`;
    return { atMs: lostAtMs, text: `${client} lost ${node}${outcome}` };
  });
  const absent = nodes.flatMap(({ node, error }) => (error ? { atMs: 0, text: `${node} never let a client in` } : []));
  return [...absent, ...gaps, ...breaks, ...brokerEvents(management)]
    .sort((a, b) => a.atMs - b.atMs)
    .map(({ atMs, text }) => [secondsIn(atMs), text]);
}

export const LATENCY_COLUMNS = ['p50', 'p90', 'p99', 'p99.9', 'max', 'left out'];

export const latencyRows = (run: RunResult): string[][] =>
  LATENCY_KINDS.flatMap((kind) => {
    const { count, p50 = 0, p90 = 0, p99 = 0, p999 = 0, max = 0 } = run.latencyMicros[kind] ?? {};
    const values = [p50, p90, p99, p999, max].map(formatMicros);
    return count ? [[LATENCY_LABELS[kind], ...values, formatPercent(leftOut(run, kind))]] : [];
  });

export const HEADLINES = ['published', 'consumed', 'p50', 'p99', 'max', 'left out', 'lost'];

/** The main figures of a run, or of one of its copies. */
export function headlines(run: RunResult, figures: Figures = run): string[] {
  const { rate, latencyMicros, messages } = figures;
  const kind = headlineKind(run.workload);
  const latency = latencyMicros[kind];
  const at = (key: 'p50' | 'p99' | 'max') => (latency?.count ? formatMicros(latency[key]) : '-');
  return [
    formatRate(rate.published),
    formatRate(rate.consumed),
    at('p50'),
    at('p99'),
    at('max'),
    latency?.count ? formatPercent(leftOut(run, kind, figures)) : '-',
    formatCount(messages.lost),
  ];
}

export const MEMBER_COLUMNS = [
  'verdict',
  'published',
  'consumed',
  'p50',
  'p99',
  'left out',
  'lost',
  'peak backlog',
  'limit',
];

export function memberRow({ label, run }: MemberView): string[] {
  const figures = headlines(run).filter((_, at) => HEADLINES[at] !== 'max');
  const peak = run.series.reduce((most, { backlog, outstanding }) => Math.max(most, backlog, outstanding), 0);
  return [label, run.verdict, ...figures, formatCount(peak), run.limiter.kind];
}

export const describeChurn = ({ connections, sessions, failed }: NonNullable<RunResult['churn']>): string =>
  `${plural(connections, 'connection')} and ${plural(sessions, 'session')}, of which ${formatCount(failed)} did not open`;

export function formatRun(run: RunResult): string {
  const { messages, rate, generator, backlogDrain, service } = run;
  const { published, confirmed, refused, returned, notSent, inDoubt } = messages;
  const protocols = run.protocol === run.consumerProtocol ? run.protocol : `${run.protocol} to ${run.consumerProtocol}`;
  const target = run.targetRate === undefined ? '' : ` of ${formatRate(run.targetRate)} asked for`;
  const facts = {
    Rate: `${formatRate(rate.published)} published${target}, ${formatRate(rate.consumed)} consumed, over ${secondsIn(run.window.endMs - run.window.startMs)}`,
    Sent: counts({ published, confirmed }, { refused, returned, 'not sent': notSent, 'in doubt': inDoubt }),
    Received: formatReceipts(messages),
    Failed: service && service.due > 0 && (service.failed > 0 ? describeFailures(service) : 'none'),
    Downtime: service && service.gaps.length > 0 && formatDuration(service.downtimeMs),
    Mirror: run.mirror && formatReceipts(run.mirror),
    Replies: run.replies && formatReceipts(run.replies),
    Churn: run.churn && describeChurn(run.churn),
    Drain: backlogDrain && `${plural(backlogDrain.messages, 'message')} in ${secondsIn(backlogDrain.seconds * 1000)}`,
    Generator: `${formatShare(generator.busy)} busy, ${generator.cpuSeconds.toFixed(1)} s of CPU, ${formatCount(generator.peakRssBytes / 1024 ** 2)} MiB`,
    Broker: run.management && describePeaks(run.management),
    Clocks:
      run.clockErrorMicros !== undefined && `a latency may be wrong by up to ${formatMicros(run.clockErrorMicros)}`,
    Limit: run.limiter.text,
  };
  const latencies = latencyRows(run);
  const members = flatten(worstFirst(membersOf(run))).map(memberRow);
  const events = timeline(run).map(([when, what]) => `  ${when.padStart(9)}  ${what}`);
  const sections = [
    [`${run.name}: ${run.verdict.toUpperCase()} (AMQP ${protocols} on ${brokerName(run.broker)})`],
    Object.entries(facts).flatMap(([label, text]) => (text ? `  ${label.padEnd(11)}${text}` : [])),
    latencies.length > 0 ? table([['Latency', ...LATENCY_COLUMNS], ...latencies]) : [],
    members.length > 0 ? abridged(table([['Worst first', ...MEMBER_COLUMNS], ...members]), 'row') : [],
    run.copies
      ? abridged(
          table([['Copies', ...HEADLINES], ...run.copies.map((copy) => [copy.queue, ...headlines(run, copy)])]),
          'row',
        )
      : [],
    events.length > 0 ? abridged(['  Timeline', ...events], 'event') : [],
    run.evidence.map(({ outcome, text }) => `  ${outcome.padEnd(9)}${text}`),
  ];
  return printable(sections.flatMap((lines) => (lines.length > 0 ? lines.join('\n') : [])).join('\n\n'));
}

/** Why a run did not pass. */
export const complaints = ({ evidence, verdict }: RunResult): string[] =>
  verdict === 'passed' ? [] : evidence.filter(({ outcome }) => outcome === verdict).map(({ text }) => text);

/** One line for one run, as `--repeat` prints it. */
export function formatRunLine(run: RunResult, number: number, of: number): string {
  const values = headlines(run);
  const figures = HEADLINES.flatMap((label, at) =>
    label === 'max' ? [] : `${label} ${values[at]?.padStart(at < 2 ? 9 : at < 5 ? 7 : 1)}`,
  );
  const place = `${String(number).padStart(String(of).length)}/${of}`;
  return printable(
    [
      place,
      run.broker.embedded ? `${run.name} (embedded broker)` : run.name,
      ...figures,
      run.verdict.toUpperCase(),
      ...complaints(run).slice(0, 1),
    ].join('  '),
  );
}

export const describeSkipped = ({ skipped }: Result): string[] =>
  skipped ? [`The result is invalid, because ${plural(skipped, 'planned run')} did not take place.`] : [];

/** The runs of a suite, side by side. */
export function formatComparison({ runs }: Result): string {
  const rows = runs.map((run) => [run.name, run.protocol, ...headlines(run), run.limiter.kind, run.verdict]);
  return printable(table([['Run', 'AMQP', ...HEADLINES, 'limit', 'verdict'], ...rows]).join('\n'));
}

export function formatResult(result: Result): string {
  return [
    ...result.runs.map(formatRun),
    ...(result.runs.length > 1 ? [formatComparison(result)] : []),
    ...describeSkipped(result),
  ].join('\n\n');
}
