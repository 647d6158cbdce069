// The file that PerfTest writes for -o, column for column.

import { field } from '../report/csv.js';
import { perSecond } from '../result/readings.js';
import type { Interval, Percentiles } from '../result/schema.js';
import type { Workload } from '../spec/schema.js';

type Unit = 'ms' | 'µs';

const RATES = ['published', 'returned', 'confirmed', 'nacked', 'received'];
const QUANTILES = { min: 'min', p50: 'median', p75: '75th p.', p95: '95th p.', p99: '99th p.' };

export function csvHeader(unit: Unit): string {
  const latencies = (kind: string) => Object.values(QUANTILES).map((name) => `${name} ${kind} latency (${unit})`);
  const rates = RATES.map((name) => `${name} (msg/s)`);
  return `${['id', 'time (s)', ...rates, ...latencies('consumer'), ...latencies('confirm')].join(',')}\n`;
}

/** A column that does not apply to the run stays empty. */
export function csvRow(interval: Interval, { name, publishers, consumers }: Workload, unit: Unit): string {
  const publishes = publishers.count > 0;
  const confirms = publishes && publishers.confirms;
  const rate = (count: Parameters<typeof perSecond>[1], applies: boolean) =>
    applies ? Math.round(perSecond(interval, count)) : undefined;
  const latencies = (latency: Percentiles | undefined) =>
    (Object.keys(QUANTILES) as (keyof typeof QUANTILES)[]).map(
      (at) => latency && Math.round(latency[at] / (unit === 'ms' ? 1000 : 1)),
    );
  const row = [
    name,
    interval.endMs / 1000,
    rate('published', publishes),
    rate('returned', confirms),
    rate('confirmed', confirms),
    rate('refused', confirms),
    rate('consumed', consumers.count > 0),
    ...latencies(interval.latencyMicros.endToEnd),
    ...latencies(confirms ? interval.latencyMicros.confirm : undefined),
  ];
  return `${row.map((value) => field(value)).join(',')}\n`;
}
