import type { MetricsOptions } from '../workload/live/metrics.js';
import { UsageError } from './exit.js';

export interface MetricsFlags {
  metricsPort?: number;
  metricsHost?: string;
}

export async function startMetrics(
  { metricsPort: port, metricsHost: host }: MetricsFlags,
  more?: Partial<MetricsOptions>,
) {
  if (port === undefined && host !== undefined) throw new UsageError('--metrics-host needs --metrics-port');
  if (port === undefined) return undefined;
  const { serveMetrics } = await import('../workload/live/metrics.js');
  return serveMetrics({ ...more, port, host });
}
