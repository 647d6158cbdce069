import type { MetricsOptions } from '../live/metrics.js';
import type { FlagName, Flags } from './flags.js';
import { pairsOf } from './values.js';

/** What PerfTest's flags say of the metrics, but for where they are served. */
export function metricsOf(flags: Flags): Pick<MetricsOptions, 'path' | 'labels' | 'perftest'> {
  // PerfTest's metrics library makes dots into underscores for Prometheus too.
  const nameIn = (flag: FlagName, text: string) =>
    /^[a-z_][\w.-]*$/i.test(text) ? text.replace(/[.-]/g, '_') : flags.refuse(flag, `"${text}" is not a valid name`);
  const prefix = flags.text('metrics-prefix') ?? 'perftest_';
  const gauges = pairsOf(flags, 'exposed-metrics').map(([name, value]) =>
    value !== '' && Number.isFinite(Number(value))
      ? [nameIn('exposed-metrics', name), Number(value)]
      : flags.refuse('exposed-metrics', `expected a number, not "${value}"`),
  );
  const labels = pairsOf(flags, 'metrics-tags').map(([name, value]) => [nameIn('metrics-tags', name), value]);
  return {
    path: flags.text('metrics-prometheus-endpoint')?.replace(/^\/?/, '/'),
    labels: Object.fromEntries(labels),
    perftest: { prefix: prefix && nameIn('metrics-prefix', prefix), gauges: Object.fromEntries(gauges) },
  };
}
