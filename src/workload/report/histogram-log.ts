import { greatest } from '../result/helpers.js';
import { headlineKind } from '../result/readings.js';
import { LATENCY_KINDS, type Result } from '../result/schema.js';

const seconds = (ms: number) => (ms / 1000).toFixed(3);

/**
 * HdrHistogram's interval log, without the warm-up. Its tools read the lines without a tag unless told
 * otherwise, so those are the first variation's main latency.
 */
export function toHistogramLog({ runs, ramps }: Result): string {
  const start = -greatest(runs, ({ startedAt }) => -Date.parse(startedAt));
  const lines = runs.flatMap((run, index) => {
    const offset = Date.parse(run.startedAt) - start;
    const isFirst = ramps ? index === 0 : run.name === runs[0]?.name;
    const prefix = isFirst ? '' : `${run.name.replace(/[^\w.-]+/g, '_')}${ramps ? `.step${index + 1}` : ''}.`;
    return run.series.flatMap(({ startMs, endMs, phase, histograms, latencyMicros }) =>
      LATENCY_KINDS.flatMap((kind) => {
        const encoded = histograms[kind];
        if (encoded === undefined || phase === 'warmup') return [];
        const tag = isFirst && kind === headlineKind(run.workload) ? '' : `Tag=${prefix}${kind},`;
        const max = ((latencyMicros[kind]?.max ?? 0) / 1000).toFixed(3);
        return `${tag}${seconds(offset + startMs)},${seconds(endMs - startMs)},${max},${encoded}`;
      }),
    );
  });
  return `${[
    '#[Histogram log format version 1.3]',
    '#[Values are microseconds; Interval_Max is milliseconds]',
    `#[StartTime: ${seconds(start)} (seconds since epoch), ${new Date(start).toISOString()}]`,
    `#[BaseTime: ${seconds(start)} (seconds since epoch)]`,
    '"StartTimestamp","Interval_Length","Interval_Max","Interval_Compressed_Histogram"',
    ...lines,
  ].join('\n')}\n`;
}
