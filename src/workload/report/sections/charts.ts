import type { Histogram } from 'hdr-histogram-js';
import { headlineKind, perSecond } from '../../live/readings.js';
import { addHistograms } from '../../measure/histogram.js';
import { greatest } from '../../result/helpers.js';
import type { Interval, RunResult } from '../../result/schema.js';
import { LATENCY_LABELS } from '../../result/text.js';
import { WorkloadError } from '../../spec/error.js';
import { planOf } from '../../spec/plan.js';
import { millis } from '../../spec/units.js';
import { type Band, type Chart, chart, type Line } from '../document.js';

type Span = { from: number; to: number };

const POINTS_FOR_EACH_NINE = 20;
const MOST_NINES = 6;

function joined(spans: Span[]): Span[] {
  const merged: Span[] = [];
  for (const span of spans.toSorted((a, b) => a.from - b.from)) {
    const last = merged.at(-1);
    if (last && span.from <= last.to) last.to = Math.max(last.to, span.to);
    else merged.push({ ...span });
  }
  return merged;
}

const endOf = ({ series, window }: RunResult) => Math.max(series.at(-1)?.endMs ?? 0, window.endMs);

/** The seconds in which at least one connection was down. */
export const downtime = (run: RunResult): Span[] =>
  joined(
    run.outages.map(({ lostAtMs, restoredAtMs = endOf(run) }) => ({ from: lostAtMs / 1e3, to: restoredAtMs / 1e3 })),
  );

function bandsOf(run: RunResult): Band[] {
  const recoveries = run.outages.flatMap(({ restoredAtMs: from, caughtUpAtMs: to }) =>
    from === undefined || to === undefined ? [] : { from: from / 1e3, to: to / 1e3 },
  );
  const bands: Band[] = [
    { from: 0, to: run.window.startMs / 1e3, kind: 'unmeasured', label: 'warm-up' },
    { from: run.window.endMs / 1e3, to: endOf(run) / 1e3, kind: 'unmeasured', label: 'drain' },
    ...joined(recoveries).map((span): Band => ({ ...span, kind: 'recovery', label: 'catching up' })),
    ...downtime(run).map((span): Band => ({ ...span, kind: 'outage', label: 'outage' })),
  ];
  return bands.filter(({ from, to }) => to > from);
}

export function timeCharts(run: RunResult): Record<'throughput' | 'latency' | 'backlog', Chart[]> {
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
  const rates = (['published', 'consumed', 'mirrored', 'refused', 'returned'] as const)
    .filter((count) => series.some((interval) => interval[count] > 0))
    .map((count) => line(count, (interval) => (isSliver(interval) ? undefined : perSecond(interval, count))));
  const { schedule } = planOf(workload, run.runId);
  const due = ({ startMs, endMs }: Interval) =>
    schedule && endMs <= window.endMs
      ? ((schedule.positionAt(endMs * 1e3) - schedule.positionAt(startMs * 1e3)) * 1e3) / (endMs - startMs)
      : undefined;
  const kind = headlineKind(workload);
  const { p99Below } = workload.expect;
  return {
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
      caption: `${kind === 'confirm' ? 'From the send to the confirm' : `From when a message was due until ${kind === 'roundTrip' ? 'its reply' : 'it'} arrived`}, on a logarithmic scale.`,
      unit: 'micros',
      lines: [
        ...(['p50', 'p99', 'max'] as const).map((at) => line(at, ({ latencyMicros }) => latencyMicros[kind]?.[at])),
        line('p99 objective', () => (p99Below ? millis(p99Below) * 1e3 : undefined), true),
      ],
    }),
    backlog: chart({
      ...common,
      title: 'Backlog',
      caption: 'Messages that the broker had taken and not yet delivered.',
      unit: 'count',
      half: true,
      lines: [line('backlog', ({ backlog }) => (workload.publishers.count > 0 ? backlog : undefined))],
    }),
  };
}

export function readHistograms(encoded: readonly string[]): Histogram {
  try {
    return addHistograms(encoded);
  } catch (cause) {
    throw new WorkloadError('the result has a damaged histogram', { cause });
  }
}

/** Each curve is of the sum of its histograms. Along the axis, 1 is 90%, 2 is 99%, and so on. */
export function percentileChart(curves: { label: string; histograms: string[] }[], half?: boolean): Chart[] {
  const read = curves.map(({ label, histograms }) => ({ label, histogram: readHistograms(histograms) }));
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

export const runPercentiles = ({ histograms }: RunResult): Chart[] =>
  percentileChart(
    (['endToEnd', 'confirm', 'mirror', 'roundTrip'] as const).map((kind) => ({
      label: LATENCY_LABELS[kind],
      histograms: [histograms[kind] ?? []].flat(),
    })),
    true,
  );
