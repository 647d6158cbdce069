import { headlineKind, headlineSide } from '../../live/readings.js';
import { formatCount, formatMicros, formatRate, formatShare, plural } from '../../result/format.js';
import { sum } from '../../result/helpers.js';
import { LATENCY_KINDS, type Receipts, type RunResult } from '../../result/schema.js';
import { brokerName, HEADLINES, headlines, LATENCY_LABELS, secondsIn } from '../../result/text.js';
import { describeTopology } from '../../spec/builder.js';
import { formatWorkloads } from '../../spec/file.js';
import { type Block, type Cell, notes, type Table, type Tile, table } from '../document.js';
import { downtime, runPercentiles, timeCharts } from './charts.js';

const MOST_ROWS = 50;

function duration(seconds: number): string {
  if (seconds < 120) return `${Number(seconds.toPrecision(3))} s`;
  return seconds < 7200 ? `${Number((seconds / 60).toFixed(1))} min` : `${Number((seconds / 3600).toFixed(1))} h`;
}

const measuredFor = ({ window }: RunResult) => duration((window.endMs - window.startMs) / 1000);
const downFor = (run: RunResult) => duration(sum(downtime(run), ({ from, to }) => to - from));
const checksLoss = ({ workload }: RunResult) => workload.publishers.count > 0 && workload.consumers.count > 0;

/** Why a run did not pass. */
export const complaints = ({ evidence, verdict }: RunResult): string[] =>
  verdict === 'passed' ? [] : evidence.filter(({ outcome }) => outcome === verdict).map(({ text }) => text);

export function summarizeRun(run: RunResult): string {
  if (run.verdict === 'invalid') return `These figures say nothing about the broker. ${complaints(run).join(' ')}`;
  const side = headlineSide(run.workload);
  const broker = brokerName(run.broker).replace(/^the /, 'The ');
  const rate = formatRate(run.rate[side]).replace('/s', ' messages a second');
  const outages = downtime(run).length;
  const { inDoubt } = run.messages;
  const said = (check: string, outcome: string) =>
    run.evidence.filter((one) => one.check === check && one.outcome === outcome).map(({ text }) => text);
  return [
    ...complaints(run),
    `${broker} ${side === 'consumed' ? 'delivered' : 'took'} ${rate}`.concat(
      run.backlogDrain ? ' from a backlog' : ` for ${measuredFor(run)}`,
      outages > 0 ? `, through ${outages === 1 ? 'an outage' : plural(outages, 'outage')} of ${downFor(run)}` : '',
      outages > 1 ? ' in all.' : '.',
    ),
    // A message that the broker never confirmed is not lost, but a reader must not take it for delivered.
    ...said('noMessagesLost', 'passed').map((text) =>
      inDoubt > 0 ? `No confirmed message was lost; ${formatCount(inDoubt)} more got no answer.` : text,
    ),
    ...said('noMessagesLost', 'note'),
  ].join(' ');
}

function tiles(run: RunResult): Tile[] {
  const { messages, workload, targetRate, outages } = run;
  const side = headlineSide(workload);
  const kind = headlineKind(workload);
  const latency = run.latencyMicros[kind];
  const percentile = (at: 'p50' | 'p99', label: string): Tile => ({
    label,
    value: latency?.count ? formatMicros(latency[at]) : '-',
    detail: run.latencyComparable ? `${LATENCY_LABELS[kind]}, ${at}` : 'not comparable: no set rate, or a backlog',
  });
  const total = (key: keyof Receipts) => sum([messages, run.mirror, run.replies], (books) => books?.[key] ?? 0);
  const known = checksLoss(run) && total('unaccounted') === 0;
  return [
    {
      label: 'Throughput',
      value: formatRate(run.rate[side]),
      detail: targetRate === undefined ? `${side}, flat out` : `asked for ${formatRate(targetRate)}`,
    },
    percentile('p50', 'Median latency'),
    percentile('p99', '99% within'),
    {
      label: 'Messages lost',
      value: known || total('lost') > 0 ? formatCount(total('lost')) : 'unknown',
      detail: checksLoss(run)
        ? `of ${formatCount(messages.confirmed || messages.published)} ${messages.confirmed ? 'confirmed' : 'sent'}`
        : 'needs publishers and consumers',
      tone: total('lost') > 0 ? 'failed' : known ? 'passed' : undefined,
    },
    ...(outages.length > 0
      ? [{ label: 'Downtime', value: downFor(run), detail: `${plural(outages.length, 'connection')} lost` }]
      : []),
  ];
}

function ledger({ messages, mirror, replies }: RunResult): Table[] {
  const alarming = (count: number): Cell => (count > 0 ? { text: formatCount(count), tone: 'failed' } : '0');
  const sent = {
    Published: messages.published,
    'Confirmed by the broker': messages.confirmed,
    Refused: messages.refused,
    'Returned as unroutable': messages.returned,
    'Never sent': messages.notSent,
    'In doubt: no answer came': messages.inDoubt,
    'Due, but not published': messages.missedSchedule,
  };
  const received: Record<string, keyof Receipts> = {
    Consumed: 'consumed',
    'Still queued': 'queued',
    'Dropped, as asked': 'dropped',
    'Unaccounted for': 'unaccounted',
    Lost: 'lost',
    Duplicated: 'duplicated',
    'Out of order': 'outOfOrder',
  };
  const books = Object.entries({ Messages: messages, Mirror: mirror, Replies: replies }).flatMap(([name, receipts]) =>
    receipts ? { name, receipts } : [],
  );
  return [
    ...table({
      title: 'Ledger: sent',
      half: true,
      head: ['Over the whole run', 'Messages'],
      rows: Object.entries(sent).map(([label, count]) => [label, formatCount(count)]),
    }),
    ...table({
      title: 'Ledger: received',
      half: true,
      head: ['Over the whole run', ...books.map(({ name }) => name)],
      rows: Object.entries(received).map(([label, key]) => [
        label,
        ...books.map(({ receipts }) => (key === 'lost' ? alarming : formatCount)(receipts[key])),
      ]),
    }),
  ];
}

const latencies = ({ latencyMicros }: RunResult) =>
  table({
    title: 'Latency in the measured window',
    head: ['', 'p50', 'p90', 'p99', 'p99.9', 'max'],
    rows: LATENCY_KINDS.flatMap((kind) => {
      const { count, p50 = 0, p90 = 0, p99 = 0, p999 = 0, max = 0 } = latencyMicros[kind] ?? {};
      return count ? [[LATENCY_LABELS[kind], ...[p50, p90, p99, p999, max].map(formatMicros)]] : [];
    }),
  });

const abridged = (contents: Omit<Table, 'kind'>): Block[] => [
  ...table({ ...contents, rows: contents.rows.slice(0, MOST_ROWS) }),
  ...notes(
    contents.rows.slice(MOST_ROWS).length ? [`The JSON result has all ${plural(contents.rows.length, 'row')}.`] : [],
  ),
];

function setup(run: RunResult): Table[] {
  const { workload, generator } = run;
  const { publishers, consumers } = workload;
  const size = typeof publishers.messageSize === 'number' ? plural(publishers.messageSize, 'byte') : 'various sizes';
  const facts = {
    Broker: [brokerName(run.broker), ...[workload.broker ?? []].flat()].join(', '),
    Route: describeTopology(workload.topology).replaceAll('{run}', () => run.runId),
    Publishers: `${formatCount(publishers.count)} on AMQP ${run.protocol}; ${typeof publishers.body === 'object' ? 'a file' : size}, ${publishers.durable ? 'durable' : 'transient'}, ${publishers.confirms ? 'with' : 'without'} confirms`,
    Consumers: `${formatCount(consumers.count)} on AMQP ${run.consumerProtocol}; prefetch ${formatCount(consumers.prefetch)}`,
    Measured: `${measuredFor(run)}, after a warm-up of ${duration(run.window.startMs / 1000)}`,
    Generator: `${formatShare(generator.busy)} busy, on ${plural(generator.parts, 'thread')}`,
  };
  return table({ title: 'Setup', head: [], words: [0, 1], rows: Object.entries(facts) });
}

export function runBlocks(run: RunResult): Block[] {
  const { throughput, latency, backlog } = timeCharts(run);
  const clocks = run.clockErrorMicros;
  const remarks = [
    ...(run.limiter.kind === 'none' ? [] : [run.limiter.text]),
    ...(clocks === undefined ? [] : [`The clocks differ, so a latency may be wrong by up to ${formatMicros(clocks)}.`]),
  ].filter((text) => !run.evidence.some((one) => one.text.includes(text)));
  return [
    { kind: 'tiles', tiles: tiles(run) },
    ...throughput,
    ...latency,
    ...runPercentiles(run),
    ...backlog,
    {
      kind: 'findings',
      title: 'Evidence for the verdict',
      findings: [...run.evidence, ...remarks.map((text) => ({ outcome: 'note' as const, text }))],
    },
    ...ledger(run),
    ...latencies(run),
    ...abridged({
      title: 'Outages',
      head: ['Client', 'Lost at', 'Back at', 'Caught up at'],
      rows: run.outages.map(({ client, lostAtMs, restoredAtMs, caughtUpAtMs }) => [
        client,
        ...[lostAtMs, restoredAtMs, caughtUpAtMs].map(secondsIn),
      ]),
    }),
    ...abridged({
      title: 'Copies',
      head: ['Queue', ...HEADLINES],
      rows: (run.copies ?? []).map((copy) => [copy.queue, ...headlines(copy)]),
    }),
    ...setup(run),
    {
      kind: 'section',
      title: 'The workload, as resolved',
      folded: true,
      blocks: [{ kind: 'code', text: formatWorkloads([run.workload]) }],
    },
  ];
}
