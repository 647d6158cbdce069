import type { Interval, LatencyKind } from '../result/schema.js';
import type { INTERVAL_COUNTS } from '../result/series.js';
import type { Workload } from '../spec/schema.js';

export const perSecond = (interval: Interval, count: (typeof INTERVAL_COUNTS)[number]): number =>
  (interval[count] * 1000) / (interval.endMs - interval.startMs);

/** The latency that a workload's objectives are about. */
export const headlineKind = ({ pattern, consumers }: Workload): LatencyKind =>
  pattern === 'request-reply' ? 'roundTrip' : consumers.count > 0 ? 'endToEnd' : 'confirm';

/** The rate that they are about. */
export const headlineSide = ({ consumers }: Workload) => (consumers.count > 0 ? 'consumed' : 'published');
