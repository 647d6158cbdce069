import { brokerQueues } from '../../management/report.js';
import { lengthOf } from '../../result/downtime.js';
import {
  formatCount,
  formatDuration,
  formatMicros,
  formatPercent,
  formatRate,
  formatShare,
  plural,
} from '../../result/format.js';
import { sum } from '../../result/helpers.js';
import { describeFailures } from '../../result/objectives.js';
import { headlineKind, headlineSide, leftOut } from '../../result/readings.js';
import type { Receipts, RunResult } from '../../result/schema.js';
import {
  brokerName,
  complaints,
  describeChurn,
  describeRoute,
  HEADLINES,
  headlines,
  LATENCY_COLUMNS,
  LATENCY_LABELS,
  latencyRows,
  timeline,
} from '../../result/text.js';
import { flatten, membersOf } from '../../result/views.js';
import { formatWorkloads } from '../../spec/file.js';
import { flowsOf, hasMembers, hasPublishers } from '../../spec/flows.js';
import { describeHandlerTime, meanHandlerMs } from '../../spec/varied.js';
import { type Block, type Cell, notes, type Table, type Tile, table } from '../document.js';
import { disconnections, runPercentiles, timeCharts } from './charts.js';
import { memberBlocks } from './members.js';

const MOST_ROWS = 50;
const MOST_FLOWS_LISTED = 20;

const measuredFor = ({ window }: RunResult) => formatDuration(window.endMs - window.startMs);
const disconnectedFor = (run: RunResult) => formatDuration(sum(disconnections(run), lengthOf));

const evidenceFor = ({ evidence }: RunResult, check: string) => evidence.filter((one) => one.check === check);

/** Whether the run showed that it lost nothing, in every flow and subscriber. */
function noneLost(run: RunResult): boolean {
  const found = [...evidenceFor(run, 'noMessagesLost'), ...evidenceFor(run, 'lossUnknown')];
  return found.length > 0 && found.every(({ outcome }) => outcome === 'passed');
}

/** How the service fared, in the words of the charts' bands. */
function interruptions(run: RunResult): string {
  const { service, outages } = run;
  if (service?.gaps.length) {
    const { startMs, endMs } = run.window;
    const within = sum(service.gaps, ({ fromMs, toMs }) =>
      Math.max(0, Math.min(toMs, endMs) - Math.max(fromMs, startMs)),
    );
    const outside = service.downtimeMs - within;
    const rest = outside >= 100 ? `, ${formatDuration(outside)} of it in the warm-up or the drain` : '';
    return `, with ${formatDuration(service.downtimeMs)} of downtime${rest}`;
  }
  if (outages.length === 0) return '';
  return service
    ? `, through ${plural(outages.length, 'lost connection')}`
    : `, with clients disconnected for ${disconnectedFor(run)}`;
}

export function summarizeRun(run: RunResult): string {
  // The table below the summary lists every flow and subscriber that did not pass.
  const reasons = complaints(run).slice(0, hasMembers(run.workload) ? 2 : undefined);
  if (run.verdict === 'invalid') return `This run gives no verdict on the broker. ${reasons.join(' ')}`;
  const { service, messages } = run;
  const side = headlineSide(run.workload);
  const broker = brokerName(run.broker).replace(/^the /, 'The ');
  const rate = formatRate(run.rate[side]).replace('/s', ' messages a second');
  const period = run.backlogDrain ? 'from a backlog' : `for ${measuredFor(run)}`;
  const tolerated = (check: string) =>
    evidenceFor(run, check).filter(({ outcome }) => outcome !== run.verdict || outcome === 'passed');
  // Format 1 has no count of failures. A reader must still not take a message that was never confirmed for delivered.
  const unconfirmed =
    messages.refused + messages.returned + messages.notSent + messages.inDoubt + messages.missedSchedule;
  return [
    ...reasons,
    `${broker} ${side === 'consumed' ? 'delivered' : 'took'} ${service?.gaps.length ? 'an average of ' : ''}${rate} ${period}${interruptions(run)}.`,
    ...(service?.failed && tolerated('errorRateBelow').length > 0 ? [`${describeFailures(service)}.`] : []),
    ...(hasMembers(run.workload)
      ? noneLost(run)
        ? ['No confirmed message was lost.']
        : []
      : [...tolerated('noMessagesLost'), ...tolerated('dropped'), ...tolerated('lossUnknown')].map(({ text }) => text)),
    ...(!service && unconfirmed > 0 ? [`${plural(unconfirmed, 'due message')} got no confirm.`] : []),
  ].join(' ');
}

function serviceTiles(run: RunResult): Tile[] {
  const { service, outages } = run;
  const connections = `${plural(outages.length, 'connection')} lost`;
  if (!service)
    return outages.length > 0 ? [{ label: 'Disconnected', value: disconnectedFor(run), detail: connections }] : [];
  const tone = (...checks: string[]) =>
    checks.some((check) => evidenceFor(run, check).some(({ outcome }) => outcome === 'failed')) ? 'failed' : undefined;
  const failed: Tile = {
    label: 'Messages failed',
    value: formatPercent(service.errorRate),
    detail: `${formatCount(service.failed)} of ${formatCount(service.due)} due`,
    tone: service.failed === 0 ? 'passed' : tone('errorRateBelow'),
  };
  const downtime: Tile = {
    label: 'Downtime',
    value: formatDuration(service.downtimeMs),
    detail: `${plural(service.gaps.length, 'gap')}, ${connections}`,
    tone: tone('downtimeBelow', 'service'),
  };
  return [...(service.due > 0 ? [failed] : []), ...(service.gaps.length + outages.length > 0 ? [downtime] : [])];
}

function tiles(run: RunResult): Tile[] {
  const { messages, workload, targetRate } = run;
  const side = headlineSide(workload);
  const kind = headlineKind(workload);
  const latency = run.latencyMicros[kind];
  const absent = leftOut(run);
  const fansOut = flowsOf(workload).some(({ subscribers = [] }) => subscribers.length > 1);
  const percentile = (at: 'p50' | 'p99', label: string): Tile => ({
    // "99% within" would be untrue of a figure that leaves some messages out.
    label: absent > 0 ? `${at} latency` : label,
    value: latency?.count ? formatMicros(latency[at]) : '-',
    detail: [
      run.latencyComparable
        ? `${LATENCY_LABELS[kind]}${absent > 0 ? '' : `, ${at}`}`
        : 'not comparable: no set rate, or a backlog',
      ...(absent > 0 ? [`leaves out ${formatPercent(absent)}`] : []),
    ].join('; '),
  });
  const lost = sum([messages, run.mirror, run.replies], (receipts) => receipts?.lost ?? 0);
  const known = noneLost(run);
  const confirms = flowsOf(workload).every(({ publishers }) => publishers.confirms);
  return [
    {
      label: 'Throughput',
      value: formatRate(run.rate[side]),
      detail:
        targetRate === undefined
          ? `${side}, flat out`
          : `${fansOut ? 'over all subscribers; publishers ' : ''}asked for ${formatRate(targetRate)}`,
    },
    percentile('p50', 'Median latency'),
    percentile('p99', '99% within'),
    ...serviceTiles(run),
    {
      label: 'Messages lost',
      value: known || lost > 0 ? formatCount(lost) : 'unknown',
      detail: hasPublishers(workload)
        ? `of ${confirms ? `${formatCount(messages.confirmed)} confirmed` : `${formatCount(messages.published)} sent`}`
        : 'the run has no publishers',
      tone: lost > 0 ? 'failed' : known ? 'passed' : undefined,
    },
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
    'Withheld from idle consumers': 'withheld',
    'Dropped, as asked': 'dropped',
    'Unaccounted for': 'unaccounted',
    Lost: 'lost',
    Duplicated: 'duplicated',
    'Out of order': 'outOfOrder',
  };
  const queues = Object.entries({ Messages: messages, Mirror: mirror, Replies: replies }).flatMap(([name, receipts]) =>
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
      head: ['Over the whole run', ...queues.map(({ name }) => name)],
      rows: Object.entries(received).map(([label, key]) => [
        label,
        ...queues.map(({ receipts }) => (key === 'lost' || key === 'withheld' ? alarming : formatCount)(receipts[key])),
      ]),
    }),
  ];
}

const abridged = (contents: Omit<Table, 'kind'>): Block[] => [
  ...table({ ...contents, rows: contents.rows.slice(0, MOST_ROWS) }),
  ...notes(
    contents.rows.slice(MOST_ROWS).length ? [`The JSON result has all ${plural(contents.rows.length, 'row')}.`] : [],
  ),
];

/** The settings that matter most, and then all of them. For a ramp, `run` is its first step. */
export function settingsBlocks(run: RunResult, ramp = false): Block[] {
  const { workload, generator } = run;
  const { publishers, consumers } = workload;
  const size = typeof publishers.messageSize === 'number' ? plural(publishers.messageSize, 'byte') : 'various sizes';
  const work =
    meanHandlerMs(consumers) > 0
      ? `; ${describeHandlerTime(consumers)} of simulated work, ${formatCount(consumers.concurrency)} at a time`
      : '';
  const goals = Object.entries(workload.expect).filter(([key, value]) => value && key !== 'generatorLagBelow');
  const facts = {
    Broker: [brokerName(run.broker), ...[workload.broker ?? []].flat()].join(', '),
    Route: describeRoute(run),
    ...(!workload.flows && {
      Publishers: `${formatCount(publishers.count)} on AMQP ${run.protocol}; ${typeof publishers.body === 'object' ? 'a file' : size}, ${publishers.durable ? 'durable' : 'transient'}, ${publishers.confirms ? 'with' : 'without'} confirms`,
      ...(!workload.subscribers && {
        Consumers: `${formatCount(consumers.count)} on AMQP ${run.consumerProtocol}; prefetch ${formatCount(consumers.prefetch)}${work}`,
      }),
      Objectives:
        goals.map(([key, value]) => `${key}: ${value}`).join(', ') ||
        `none given${workload.subscribers ? ' for the flow as a whole' : ''}`,
    }),
    ...(run.churn && { Churn: describeChurn(run.churn) }),
    ...(run.seed !== undefined && !ramp && { Seed: String(run.seed) }),
    ...(ramp
      ? { 'Each step': `${workload.runFor}, after a warm-up of ${workload.warmup}` }
      : { Measured: `${measuredFor(run)}, after a warm-up of ${formatDuration(run.window.startMs)}` }),
    Generator: `${ramp ? '' : `${formatShare(generator.busy)} busy, on `}${plural(generator.parts, 'thread')}`,
  };
  return [
    ...table({ title: 'Setup', head: [], words: [0, 1], rows: Object.entries(facts) }),
    {
      kind: 'section',
      title: ramp ? "The first step's workload, as resolved" : 'The workload, as resolved',
      folded: true,
      blocks:
        flatten(membersOf(run)).length > MOST_FLOWS_LISTED
          ? notes(['It is too long for this page. The JSON result has it.'])
          : [{ kind: 'code', text: formatWorkloads([workload]) }],
    },
  ];
}

export function runBlocks(run: RunResult): Block[] {
  const { throughput, latency, backlog, churn, broker } = timeCharts(run);
  const members = memberBlocks(run, runBlocks);
  const clocks = run.clockErrorMicros;
  const remarks = [
    ...(run.limiter.kind === 'none' ? [] : [run.limiter.text]),
    ...(clocks === undefined ? [] : [`The clocks differ, so a latency may be wrong by up to ${formatMicros(clocks)}.`]),
  ].filter((text) => !run.evidence.some((one) => one.text.includes(text)));
  return [
    { kind: 'tiles', tiles: tiles(run) },
    ...members.overview,
    ...throughput,
    ...latency,
    ...churn,
    ...broker,
    ...runPercentiles(run),
    ...backlog,
    {
      kind: 'findings',
      title: 'Evidence for the verdict',
      findings: [...run.evidence, ...remarks.map((text) => ({ outcome: 'note' as const, text }))],
    },
    ...abridged({ title: 'Timeline', head: [], words: [1], rows: timeline(run) }),
    ...brokerQueues(run),
    ...ledger(run),
    ...table({ title: 'Latency in the measured window', head: ['', ...LATENCY_COLUMNS], rows: latencyRows(run) }),
    ...abridged({
      title: 'Copies',
      head: ['Queue', ...HEADLINES],
      rows: (run.copies ?? []).map((copy) => [copy.queue, ...headlines(run, copy)]),
    }),
    ...members.details,
    ...settingsBlocks(run),
  ];
}
