import { combine } from '../measure/histogram.js';
import { greatest, recordOf, sum } from './helpers.js';
import { type Histograms, type Interval, LATENCY_KINDS, type Percentiles } from './schema.js';

/** After each this many intervals the series keeps them ten times as coarse, so a run of weeks still fits in memory. */
export const INTERVALS_AT_EACH_WIDTH = 3600;

export const INTERVAL_COUNTS = ['published', 'confirmed', 'refused', 'returned', 'consumed', 'mirrored'] as const;

/** `outstanding` can be negative: a delivery can overtake its confirm, and a part can consume what another sent. */
export const backlogOf = (
  outstanding: number,
  depth?: number,
): Pick<Interval, 'backlog' | 'depth' | 'outstanding'> => ({
  backlog: depth ?? Math.max(0, outstanding),
  ...(depth !== undefined && { depth }),
  outstanding,
});

/** Adds histograms kind by kind. */
export function mergeHistograms(all: readonly Histograms[]): Pick<Interval, 'histograms' | 'latencyMicros'> {
  const merged: Pick<Interval, 'histograms' | 'latencyMicros'> = { histograms: {}, latencyMicros: {} };
  for (const kind of LATENCY_KINDS) {
    const encoded = all.flatMap((histograms) => histograms[kind] ?? []);
    if (encoded.length > 0)
      ({ encoded: merged.histograms[kind], percentiles: merged.latencyMicros[kind] } = combine(encoded));
  }
  return merged;
}

/** Percentiles cannot be added. Without histograms, the worst of each is an upper bound on the true one. */
export function worstLatencies(all: readonly Interval['latencyMicros'][]): Interval['latencyMicros'] {
  const worst: Interval['latencyMicros'] = {};
  for (const kind of LATENCY_KINDS) {
    const some = all.flatMap((latencies) => latencies[kind] ?? []);
    if (some.length <= 1) {
      if (some[0]) worst[kind] = some[0];
      continue;
    }
    const count = sum(some, (one) => one.count);
    worst[kind] = {
      ...recordOf(Object.keys(some[0] as Percentiles) as (keyof Percentiles)[], (key) =>
        greatest(some, (one) => one[key]),
      ),
      count,
      min: -greatest(some, (one) => -one.min),
      mean: Math.round(sum(some, (one) => one.mean * one.count) / count),
    };
  }
  return worst;
}

/** Joins the same interval from each of a run's parts. `outstanding` is the run's total, including parts that have ended. */
export function mergeIntervals(intervals: readonly Interval[], outstanding: number): Interval {
  const [first] = intervals as [Interval];
  const backlog = backlogOf(outstanding, intervals.findLast(({ depth }) => depth !== undefined)?.depth);
  if (intervals.length === 1) return { ...first, ...backlog };
  const merged = mergeHistograms(intervals.map(({ histograms }) => histograms));
  return {
    startMs: first.startMs,
    endMs: greatest(intervals, ({ endMs }) => endMs),
    phase: intervals.some(({ phase }) => phase === 'measure') ? 'measure' : first.phase,
    ...recordOf([...INTERVAL_COUNTS, 'disconnected'], (key) => sum(intervals, (interval) => interval[key])),
    ...backlog,
    busy: greatest(intervals, ({ busy }) => busy),
    histograms: merged.histograms,
    latencyMicros: { ...worstLatencies(intervals.map(({ latencyMicros }) => latencyMicros)), ...merged.latencyMicros },
  };
}

export function mergeSeries(all: readonly (readonly Interval[])[]): Interval[] {
  return Array.from({ length: greatest(all, (series) => series.length) }, (_, index) =>
    mergeIntervals(
      all.flatMap((series) => series[index] ?? []),
      sum(all, (series) => (series[index] ?? series.at(-1))?.outstanding ?? 0),
    ),
  );
}

export class Series {
  readonly #intervals: Interval[] = [];
  readonly #atEachWidth: number;
  /** How many intervals the last entry holds. */
  #held = Number.POSITIVE_INFINITY;

  constructor(atEachWidth = INTERVALS_AT_EACH_WIDTH) {
    this.#atEachWidth = atEachWidth;
  }

  push(interval: Interval): void {
    const index = this.#intervals.length - 1;
    const last = this.#intervals[index];
    if (last === undefined || this.#held >= 10 ** Math.floor(index / this.#atEachWidth)) {
      this.#intervals.push(interval);
      this.#held = 1;
      return;
    }
    this.#intervals[index] = {
      ...mergeIntervals([last, interval], interval.outstanding),
      // The greater backlog, so that an objective on it still sees the peak.
      ...(last.backlog > interval.backlog && { backlog: last.backlog, depth: last.depth }),
      disconnected: Math.max(last.disconnected, interval.disconnected),
    };
    this.#held++;
  }

  intervals(): Interval[] {
    return this.#intervals;
  }
}
