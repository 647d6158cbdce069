import { printable } from '../result/format.js';
import { headlineKind, leftOut, perSecond } from '../result/readings.js';
import type { Interval, Result, RunResult } from '../result/schema.js';
import { INTERVAL_COUNTS } from '../result/series.js';
import { brokerName } from '../result/text.js';

type Value = string | number | undefined;
type Row = Record<string, Value>;

const PERCENTILES = ['p50', 'p90', 'p99', 'p999', 'max'] as const;

export function field(value: Value): string {
  if (typeof value !== 'string') return value === undefined ? '' : String(Number(value.toFixed(3)));
  // A spreadsheet runs a cell that starts like a formula, even in quotes. Some split at a semicolon.
  const text = printable(value).replace(/(^|[;\n])(?=[\s"]*[=+\-@])/g, "$1'");
  return /[",;\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** The header is the keys of `model`. */
const toCsv = (rows: Row[], model = rows[0] as Row) =>
  [Object.keys(model), ...rows.map(Object.values)].map((row) => `${row.map(field).join(',')}\r\n`).join('');

const snakeCase = (key: string) => key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);

const columns = <Key extends string>(keys: readonly Key[], name: string, read: (key: Key) => Value): Row =>
  Object.fromEntries(keys.map((key) => [name.replace('*', snakeCase(key)), read(key)]));

const latencyColumns = ({ workload }: RunResult, latencies: Interval['latencyMicros']) => {
  const of = (kind: keyof typeof latencies) => (at: (typeof PERCENTILES)[number]) =>
    latencies[kind]?.count ? latencies[kind][at] : undefined;
  return {
    ...columns(PERCENTILES, 'latency_*_us', of(headlineKind(workload))),
    ...columns(['p50', 'p99'], 'confirm_*_us', of('confirm')),
    ...columns(['p99'], 'send_lag_*_us', of('sendLag')),
  };
};

const intervalRow = (run: RunResult, index: number, interval: Interval): Row => ({
  run: index + 1,
  name: run.name,
  start_s: interval.startMs / 1000,
  end_s: interval.endMs / 1000,
  phase: interval.phase,
  ...columns([...INTERVAL_COUNTS, 'backlog', 'disconnected'], '*', (key) => interval[key]),
  ...columns(['published', 'consumed'], '*_per_s', (key) => perSecond(interval, key)),
  ...latencyColumns(run, interval.latencyMicros),
  generator_busy: interval.busy,
  depth: interval.depth,
});

/** A row for each interval of each run. A result with no intervals still has the header. */
export const intervalsCsv = ({ runs }: Result): string =>
  toCsv(
    runs.flatMap((run, index) => run.series.map((interval) => intervalRow(run, index, interval))),
    intervalRow(runs[0] as RunResult, 0, { latencyMicros: {} } as Interval),
  );

/** A row for each run. */
export const runsCsv = ({ runs }: Result): string =>
  toCsv(
    runs.map((run, index) => ({
      run: index + 1,
      name: run.name,
      started_at: run.startedAt,
      broker: brokerName(run.broker),
      protocol: `AMQP ${run.protocol}`,
      verdict: run.verdict,
      limiter: run.limiter.kind,
      target_per_s: run.targetRate,
      ...columns(['published', 'consumed'], '*_per_s', (key) => run.rate[key]),
      ...latencyColumns(run, run.latencyMicros),
      ...columns(
        ['published', 'confirmed', 'refused', 'returned', 'inDoubt', 'consumed', 'queued', 'lost', 'duplicated'],
        '*',
        (key) => run.messages[key],
      ),
      withheld: run.messages.withheld,
      due: run.service?.due,
      failed: run.service?.failed,
      downtime_s: run.service && run.service.downtimeMs / 1000,
      latency_left_out_percent: leftOut(run) * 100,
    })),
  );
