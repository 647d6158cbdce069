// The broker's side of a report: charts on the run's own time axis, and the queues as the broker has them.
import { type Band, type Block, type Chart, chart, type Line, notes, table } from '../report/document.js';
import { union } from '../result/downtime.js';
import { formatCount, plural } from '../result/format.js';
import { greatest } from '../result/helpers.js';
import type { Interval, RunResult, Span } from '../result/schema.js';
import { describePolicy, formatBytes } from './findings.js';
import { joinSamples } from './history.js';
import type { BrokerSample, BrokerSide } from './schema.js';

const MOST_ROWS = 50;

export function leaderMarks({ management }: Pick<RunResult, 'management'>): Band[] {
  const times = new Set(management?.leaderChanges.map(({ atMs }) => atMs / 1e3));
  return [...times].map((at) => ({ from: at, to: at, kind: 'mark', label: 'new leader' }));
}

function troubleBands({ alarms, nodesDown }: BrokerSide): Band[] {
  const bands = (kind: Band['kind'], label: string, spans: Span[]) =>
    union(spans).map(({ fromMs, toMs }) => ({ from: fromMs / 1e3, to: toMs / 1e3, kind, label }));
  return [
    ...bands('recovery', 'node down', nodesDown),
    ...[...new Set(alarms.map(({ resource }) => resource))].flatMap((resource) =>
      bands(
        'outage',
        `${resource} alarm`,
        alarms.filter((alarm) => alarm.resource === resource),
      ),
    ),
  ];
}

/** For each interval, the worst of the samples taken in it. One without any gets the sample before it. */
function byInterval(series: readonly Interval[], samples: readonly BrokerSample[]): (BrokerSample | undefined)[] {
  let next = 0;
  return series.map(({ endMs }) => {
    const first = next;
    while ((samples[next]?.atMs ?? endMs) < endMs) next++;
    return next > first ? samples.slice(first, next).reduce(joinSamples) : samples[next - 1];
  });
}

/** `axis` is that of the run's own charts. */
export function brokerCharts({ management: side, series }: RunResult, axis: Pick<Chart, 'x' | 'bands'>): Chart[] {
  if (side === undefined) return [];
  const samples = byInterval(series, side.samples);
  const line = (label: string, read: (sample: BrokerSample) => number | undefined): Line => ({
    label,
    values: samples.map((sample) => (sample && read(sample)) ?? null),
  });
  const byNode = (key: 'memoryBytes' | 'diskFreeBytes') =>
    side.nodes.map(({ name }) => line(name, (sample) => sample[key][name]));
  const limits = (key: 'memoryLimitBytes' | 'diskLimitBytes') => side.nodes.flatMap((node) => node[key] ?? []);
  const guide = (limit: number): Line => ({ label: 'alarm limit', guide: true, values: samples.map(() => limit) });
  const common = {
    x: axis.x,
    bands: [
      ...(axis.bands ?? []).filter(({ kind }) => kind === 'unmeasured'),
      ...troubleBands(side),
      ...leaderMarks({ management: side }),
    ],
  };

  const memory = byNode('memoryBytes');
  const memoryLimit = Math.min(...limits('memoryLimitBytes'));
  const peak = greatest(memory, ({ values }) => greatest(values, (value) => value ?? 0));
  const diskLimit = Math.max(0, ...limits('diskLimitBytes'));
  return [
    ...chart({
      ...common,
      title: 'On the broker: messages',
      caption: "In the run's queues, by the management API. A quorum queue's counts can be 5 s old.",
      unit: 'count',
      lines: [line('ready', ({ ready }) => ready), line('unacknowledged', ({ unacknowledged }) => unacknowledged)],
    }),
    ...chart({
      ...common,
      title: 'On the broker: memory',
      caption: `Used by each node.${Number.isFinite(memoryLimit) ? ` An alarm is raised at ${formatBytes(memoryLimit)}.` : ''}`,
      unit: 'bytes',
      // A limit that is far away would flatten the lines.
      lines: [...memory, ...(memoryLimit < peak * 4 ? [guide(memoryLimit)] : [])],
    }),
    ...chart({
      ...common,
      title: 'On the broker: disk',
      caption: `Free on each node. An alarm is raised below ${formatBytes(diskLimit)}.`,
      unit: 'bytes',
      lines: [...byNode('diskFreeBytes'), guide(diskLimit)],
    }),
  ];
}

/** The deepest first. */
export function brokerQueues({ management: side }: RunResult): Block[] {
  const queues = (side?.queues ?? []).toSorted((a, b) => b.peakReady - a.peakReady);
  return [
    ...table({
      title: 'The queues, as the broker has them',
      head: ['Queue', 'Type', 'Leader', 'Policy', 'Most ready', 'Most unacknowledged'],
      words: [0, 1, 2, 3],
      rows: queues
        .slice(0, MOST_ROWS)
        .map((queue) => [
          queue.name,
          `${queue.type ?? 'unknown'}${queue.replicas ? `, ${plural(queue.replicas, 'replica')}` : ''}`,
          queue.leader ?? 'unknown',
          describePolicy(queue),
          queue.type === 'stream' ? '-' : formatCount(queue.peakReady),
          formatCount(queue.peakUnacknowledged),
        ]),
    }),
    ...notes(queues.length > MOST_ROWS ? [`The JSON result has all ${plural(queues.length, 'queue')}.`] : []),
  ];
}
