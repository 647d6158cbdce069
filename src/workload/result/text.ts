import type { RunStart } from '../engine/part.js';
import { describeTopology } from '../spec/builder.js';
import { formatCount, formatMicros, formatRate, formatShare, plural, printable } from './format.js';
import {
  type Figures,
  type Interval,
  LATENCY_KINDS,
  type LatencyKind,
  type Outage,
  type Receipts,
  type Result,
  type RunResult,
} from './schema.js';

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

export function formatStart({ runId, workload, broker, protocol }: RunStart): string {
  const { publishers, consumers } = workload;
  const { rate } = publishers;
  const pace = rate === 'unlimited' ? 'flat out' : typeof rate === 'number' ? `at ${formatRate(rate)}` : 'in steps';
  const clients = `${plural(publishers.count, 'publisher')}${publishers.count > 0 ? ` ${pace}` : ''}, ${plural(consumers.count, 'consumer')}`;
  return printable(
    `${workload.name}: AMQP ${protocol} on ${brokerName(broker)}; ${clients}\n${describeTopology(workload.topology).replaceAll('{run}', () => runId)}`,
  );
}

/** One line for one interval. */
export function formatInterval(interval: Interval): string {
  const { startMs, endMs, phase, latencyMicros, disconnected } = interval;
  const rate = (count: number) => formatRate((count * 1000) / (endMs - startMs)).padStart(11);
  const latency = latencyMicros.roundTrip ?? latencyMicros.endToEnd ?? latencyMicros.confirm;
  const at = (key: 'p50' | 'p99') => `${key} ${(latency ? formatMicros(latency[key]) : '-').padStart(7)}`;
  return [
    `${(endMs / 1000).toFixed(1).padStart(6)}s`,
    `published ${rate(interval.published)}`,
    `consumed ${rate(interval.consumed)}`,
    at('p50'),
    at('p99'),
    `backlog ${formatCount(Math.max(0, interval.backlog))}`,
    ...(phase === 'measure' ? [] : [`(${phase === 'warmup' ? 'warm-up' : phase})`]),
    ...(disconnected > 0 ? [`${disconnected} disconnected`] : []),
  ].join('  ');
}

/** The counts that are always shown, then those that are not zero. */
function counts(always: Record<string, number>, sometimes: Record<string, number>): string {
  const shown = [...Object.entries(always), ...Object.entries(sometimes).filter(([, count]) => count > 0)];
  return shown.map(([label, count]) => `${formatCount(count)} ${label}`).join(', ');
}

const formatReceipts = ({ consumed, lost, duplicated, queued, dropped, unaccounted, outOfOrder }: Receipts) =>
  counts(
    { consumed, lost, duplicated },
    { 'still queued': queued, dropped, 'unaccounted for': unaccounted, 'out of order': outOfOrder },
  );

function formatOutages(outages: readonly Outage[]): string[] {
  const rows = outages.map(({ client, lostAtMs, restoredAtMs, caughtUpAtMs }) => [
    client,
    ...[lostAtMs, restoredAtMs, caughtUpAtMs].map(secondsIn),
  ]);
  return abridged(table([['Outages', 'lost', 'back', 'caught up'], ...rows]), 'outage');
}

export const HEADLINES = ['published', 'consumed', 'p50', 'p99', 'max', 'lost'];

export function headlines({ rate, latencyMicros, messages }: Figures): string[] {
  const latency = latencyMicros.roundTrip ?? latencyMicros.endToEnd;
  const at = (key: 'p50' | 'p99' | 'max') => (latency.count > 0 ? formatMicros(latency[key]) : '-');
  return [
    formatRate(rate.published),
    formatRate(rate.consumed),
    at('p50'),
    at('p99'),
    at('max'),
    formatCount(messages.lost),
  ];
}

export function formatRun(run: RunResult): string {
  const { messages, rate, generator, backlogDrain } = run;
  const { published, confirmed, refused, returned, notSent, inDoubt } = messages;
  const protocols = run.protocol === run.consumerProtocol ? run.protocol : `${run.protocol} to ${run.consumerProtocol}`;
  const target = run.targetRate === undefined ? '' : ` of ${formatRate(run.targetRate)} asked for`;
  const facts = {
    Rate: `${formatRate(rate.published)} published${target}, ${formatRate(rate.consumed)} consumed, over ${secondsIn(run.window.endMs - run.window.startMs)}`,
    Sent: counts({ published, confirmed }, { refused, returned, 'not sent': notSent, 'in doubt': inDoubt }),
    Received: formatReceipts(messages),
    Mirror: run.mirror && formatReceipts(run.mirror),
    Replies: run.replies && formatReceipts(run.replies),
    Drain: backlogDrain && `${plural(backlogDrain.messages, 'message')} in ${secondsIn(backlogDrain.seconds * 1000)}`,
    Generator: `${formatShare(generator.busy)} busy, ${generator.cpuSeconds.toFixed(1)} s of CPU, ${formatCount(generator.peakRssBytes / 1024 ** 2)} MiB`,
    Clocks:
      run.clockErrorMicros !== undefined && `a latency may be wrong by up to ${formatMicros(run.clockErrorMicros)}`,
    Limit: run.limiter.text,
  };
  const latencies = LATENCY_KINDS.flatMap((kind) => {
    const latency = run.latencyMicros[kind];
    return latency?.count
      ? [
          [
            LATENCY_LABELS[kind],
            ...[latency.p50, latency.p90, latency.p99, latency.p999, latency.max].map(formatMicros),
          ],
        ]
      : [];
  });
  const sections = [
    [`${run.name}: ${run.verdict.toUpperCase()} (AMQP ${protocols} on ${brokerName(run.broker)})`],
    Object.entries(facts).flatMap(([label, text]) => (text ? `  ${label.padEnd(11)}${text}` : [])),
    latencies.length > 0 ? table([['Latency', 'p50', 'p90', 'p99', 'p99.9', 'max'], ...latencies]) : [],
    run.copies
      ? abridged(
          table([['Copies', ...HEADLINES], ...run.copies.map((copy) => [copy.queue, ...headlines(copy)])]),
          'row',
        )
      : [],
    run.outages.length > 0 ? formatOutages(run.outages) : [],
    run.evidence.map(({ outcome, text }) => `  ${outcome.padEnd(9)}${text}`),
  ];
  return printable(sections.flatMap((lines) => (lines.length > 0 ? lines.join('\n') : [])).join('\n\n'));
}

/** The runs of a suite, side by side. */
export function formatComparison({ runs }: Result): string {
  const rows = runs.map((run) => [run.name, run.protocol, ...headlines(run), run.limiter.kind, run.verdict]);
  return printable(table([['Run', 'AMQP', ...HEADLINES, 'limit', 'verdict'], ...rows]).join('\n'));
}

export function formatResult(result: Result): string {
  return [...result.runs.map(formatRun), ...(result.runs.length > 1 ? [formatComparison(result)] : [])].join('\n\n');
}
