import type { Histogram } from 'hdr-histogram-js';
import { brokerCharts, leaderMarks } from '../../management/report.js';
import { readHistograms } from '../../measure/histogram.js';
import { union } from '../../result/downtime.js';
import { formatPercent } from '../../result/format.js';
import { greatest } from '../../result/helpers.js';
import { headlineKind, leftOut, perSecond } from '../../result/readings.js';
import type { Interval, RunResult, Span } from '../../result/schema.js';
import { LATENCY_LABELS } from '../../result/text.js';
import { hasConsumers, hasPublishers } from '../../spec/flows.js';
import { planOf } from '../../spec/plan.js';
import { millis } from '../../spec/units.js';
import { type Band, type Chart, chart, type Line } from '../document.js';

const POINTS_FOR_EACH_NINE = 20;
const MOST_NINES = 6;

const endOf = ({ series, window, service }: RunResult) =>
  Math.max(series.at(-1)?.endMs ?? 0, window.endMs, service?.gaps.at(-1)?.toMs ?? 0);

/** When at least one connection was down. It is all that format 1 knows of downtime. */
export const disconnections = (run: RunResult): Span[] =>
  union(run.outages.map(({ lostAtMs, restoredAtMs = endOf(run) }) => ({ fromMs: lostAtMs, toMs: restoredAtMs })));

export function bandsOf(run: RunResult): Band[] {
  const bands = (kind: Band['kind'], label: string, spans: Span[]) =>
    spans.map(({ fromMs, toMs }) => ({ from: fromMs / 1e3, to: toMs / 1e3, kind, label }));
  const recoveries = run.outages.flatMap(({ lostAtMs, caughtUpAtMs, restoredAtMs = endOf(run) }) => ({
    fromMs: lostAtMs,
    toMs: caughtUpAtMs ?? restoredAtMs,
  }));
  return [
    ...bands('unmeasured', 'warm-up', [{ fromMs: 0, toMs: run.window.startMs }]),
    ...bands('unmeasured', 'drain', [{ fromMs: run.window.endMs, toMs: endOf(run) }]),
    ...bands('recovery', 'reconnecting', union(recoveries)),
    ...(run.service
      ? bands('outage', 'no service', run.service.gaps)
      : bands('outage', 'disconnected', disconnections(run))),
    ...leaderMarks(run),
  ].filter(({ from, to, kind }) => to > from || kind === 'mark');
}

/** The sentence that goes with a chart of percentiles. */
const leavesOut = (share: number): string =>
  share > 0 ? ` It leaves out the ${formatPercent(share)} that never got that far.` : '';

export function timeCharts(run: RunResult): Record<'throughput' | 'latency' | 'backlog' | 'churn' | 'broker', Chart[]> {
  const { series, workload, window } = run;
  const line = (label: string, read: (interval: Interval) => number | undefined, guide?: boolean): Line => ({
    label,
    guide,
    values: series.map((interval) => read(interval) ?? null),
  });
  const common = {
    x: { label: 'Time', unit: 'seconds' as const, values: series.map(({ startMs, endMs }) => (startMs + endMs) / 2e3) },
    bands: bandsOf(run),
  };
  // The last interval may be a sliver, in which a handful of messages would make any rate at all.
  const isSliver = ({ startMs, endMs }: Interval) => startMs > 0 && endMs - startMs < millis(workload.interval) / 4;
  const rates = (['published', 'confirmed', 'consumed', 'mirrored', 'refused', 'returned'] as const)
    .filter((count) => series.some((interval) => interval[count] > 0))
    // In a healthy run, the confirms would only lie under the other lines.
    .filter((count) => count !== 'confirmed' || !hasConsumers(workload) || run.service?.gaps.length)
    .map((count) => line(count, (interval) => (isSliver(interval) ? undefined : perSecond(interval, count))));
  // A subscriber may get only a share of what its flow is asked for.
  const { dueBefore } = 'queue' in run ? { dueBefore: undefined } : planOf(workload, run.runId);
  const due = ({ startMs, endMs }: Interval) =>
    dueBefore && endMs <= window.endMs
      ? ((dueBefore(endMs * 1e3) - dueBefore(startMs * 1e3)) * 1e3) / (endMs - startMs)
      : undefined;
  const kind = headlineKind(workload);
  const { p99Below } = workload.expect;
  const hasDepth = series.some(({ depth }) => depth !== undefined);
  return {
    broker: brokerCharts(run, common),
    throughput: chart({
      ...common,
      title: 'Throughput',
      caption: 'Messages a second.',
      unit: 'rate',
      lines: [...rates, line('asked for', due, true)],
    }),
    latency: chart({
      ...common,
      title: 'Latency',
      caption: `${kind === 'confirm' ? 'From the send to the confirm' : `From when a message was due until ${kind === 'roundTrip' ? 'its reply' : 'it'} arrived`}, on a logarithmic scale.${leavesOut(leftOut(run))}`,
      unit: 'micros',
      lines: [
        ...(['p50', 'p99', 'max'] as const).map((at) => line(at, ({ latencyMicros }) => latencyMicros[kind]?.[at])),
        line('p99 objective', () => (p99Below ? millis(p99Below) * 1e3 : undefined), true),
      ],
    }),
    churn: chart({
      ...common,
      title: 'Time to connect',
      caption: 'From when a connection or a session was due until it was open, on a logarithmic scale.',
      unit: 'micros',
      lines: (['connect', 'openSession'] as const).flatMap((kind) =>
        (['p50', 'p99'] as const).map((at) =>
          line(`${LATENCY_LABELS[kind]}, ${at}`, ({ latencyMicros }) => latencyMicros[kind]?.[at]),
        ),
      ),
    }),
    backlog: chart({
      ...common,
      title: 'Backlog',
      caption: hasDepth
        ? 'The depth leaves out what consumers had prefetched.'
        : "By the run's own count: the broker gave no depth.",
      unit: 'count',
      half: true,
      lines: [
        ...(hasDepth ? [line('queue depth', ({ depth }) => depth)] : []),
        line('confirmed, not consumed', ({ outstanding }) =>
          hasPublishers(workload) ? Math.max(0, outstanding) : undefined,
        ),
        line('objective', () => workload.expect.backlogBelow, true),
      ],
    }),
  };
}

/** Each curve is of the sum of its histograms. Along the axis, 1 is 90%, 2 is 99%, and so on. */
export function percentileChart(
  curves: { label: string; histograms: string[]; leftOut: number }[],
  half?: boolean,
): Chart[] {
  const read = curves.map(({ label, histograms, leftOut }) => ({
    label: leftOut > 0 ? `${label} (${formatPercent(leftOut)} left out)` : label,
    histogram: readHistograms(histograms),
  }));
  // A thousand messages say nothing about one in ten thousand.
  const ninesIn = ({ totalCount }: Histogram) => Math.min(MOST_NINES, Math.log10(totalCount));
  const length = Math.floor(greatest(read, ({ histogram }) => ninesIn(histogram)) * POINTS_FOR_EACH_NINE) + 1;
  const values = Array.from({ length }, (_, index) => index / POINTS_FOR_EACH_NINE);
  return chart({
    title: 'Latency by percentile',
    caption: 'The share of the messages that took no longer than this.',
    x: { label: 'Percentile', unit: 'nines', values },
    unit: 'micros',
    half,
    lines: read.map(({ label, histogram }) => ({
      label,
      values: values.map((nines) =>
        nines <= ninesIn(histogram) ? histogram.getValueAtPercentile(100 - 100 / 10 ** nines) : null,
      ),
    })),
  });
}

export const runPercentiles = (run: RunResult): Chart[] =>
  percentileChart(
    (['endToEnd', 'confirm', 'mirror', 'roundTrip'] as const).map((kind) => ({
      label: LATENCY_LABELS[kind],
      histograms: [run.histograms[kind] ?? []].flat(),
      leftOut: leftOut(run, kind),
    })),
    true,
  );
