import { once } from 'node:events';
import { createServer } from 'node:http';
import { type AddressInfo, isIPv6 } from 'node:net';
import type { JsHistogram } from 'hdr-histogram-js';
import { Counter, Gauge, type Metric, Registry } from 'prom-client';
import { decodeHistogram } from '../measure/histogram.js';
import { perSecond } from '../result/readings.js';
import { type Interval, LATENCY_KINDS, type LiveInterval, type RunResult } from '../result/schema.js';
import { INTERVAL_COUNTS } from '../result/series.js';
import { WorkloadError } from '../spec/error.js';
import type { Workload } from '../spec/schema.js';

export interface MetricsOptions {
  /** 0 takes any free port. */
  port: number;
  /** Loopback, unless given. */
  host?: string;
  /** Also serve the names that PerfTest's Grafana dashboard reads, or the same with another prefix and more gauges. */
  perftest?: boolean | PerfTestMetrics;
  /** /metrics, unless given. */
  path?: string | undefined;
  /** For every metric. */
  labels?: Record<string, string>;
}

interface PerfTestMetrics {
  prefix?: string;
  gauges?: Record<string, number>;
}

/** Pass `onInterval` and `onRun` to a run. */
export interface MetricsServer {
  url: string;
  onInterval(interval: LiveInterval, workload: Workload): void;
  onRun(run: RunResult): void;
  close(): Promise<void>;
}

type Labels = Record<string, string | number>;
type Sample = { metricName?: string; labels: Labels; value: number };

const BUCKET_MICROS = [1e2, 1e3, 1e4, 1e5, 1e6, 1e7].flatMap((decade) => [decade, decade * 2.5, decade * 5]);
const PERFTEST_QUANTILES = { 0.5: 'p50', 0.75: 'p75', 0.95: 'p95', 0.99: 'p99' } as const;

/** prom-client's histograms and summaries take one value at a time. Ours are counted already, so we give the samples. */
function registerCounted(registry: Registry, type: string, name: string, help: string, samples: () => Sample[]): void {
  registry.registerMetric({ name, get: async () => ({ name, help, type, values: samples() }) } as unknown as Metric);
}

const totals = (name: string, labels: Labels, count: number, micros: number): Sample[] => [
  { metricName: `${name}_sum`, labels, value: micros / 1e6 },
  { metricName: `${name}_count`, labels, value: count },
];

class LatencyBuckets {
  readonly #labels: Labels;
  readonly #counts = Array<number>(BUCKET_MICROS.length + 1).fill(0);
  #micros = 0;

  constructor(labels: Labels) {
    this.#labels = labels;
  }

  add(encoded: string): void {
    const histogram = decodeHistogram(encoded) as JsHistogram;
    for (let index = 0, bucket = 0; index < histogram.countsArrayLength; index++) {
      const count = histogram.getCountAtIndex(index);
      if (count === 0) continue;
      const micros = histogram.valueFromIndex(index);
      while (micros > (BUCKET_MICROS[bucket] ?? Number.POSITIVE_INFINITY)) bucket++;
      (this.#counts[bucket] as number) += count;
      this.#micros += micros * count;
    }
  }

  samples(name: string): Sample[] {
    let value = 0;
    const buckets = this.#counts.map((count, index) => {
      const bound = BUCKET_MICROS[index];
      value += count;
      return { metricName: `${name}_bucket`, labels: { ...this.#labels, le: bound ? bound / 1e6 : '+Inf' }, value };
    });
    return [...buckets, ...totals(name, this.#labels, value, this.#micros)];
  }
}

function ownMetrics(registry: Registry): Pick<MetricsServer, 'onInterval' | 'onRun'> {
  const common = { labelNames: ['run'], registers: [registry] };
  const counter = (key: string) => new Counter({ name: `amqpwire_${key}_total`, help: `Messages ${key}.`, ...common });
  const gauge = (key: string, help: string) => new Gauge({ name: `amqpwire_${key}`, help, ...common });
  const counts = INTERVAL_COUNTS.map((key) => [key, counter(key)] as const);
  const levels = [
    [
      'backlog',
      gauge(
        'backlog_messages',
        "The queues' depth, or where the broker gives none, messages taken and not yet consumed.",
      ),
    ],
    ['disconnected', gauge('disconnected_connections', 'Connections that are down.')],
    ['busy', gauge('generator_busy_ratio', 'The share of the time for which the busiest generator thread works.')],
  ] as const;
  const latencies = new Map<string, LatencyBuckets>();
  const name = 'amqpwire_latency_seconds';
  registerCounted(registry, 'histogram', name, 'The latency of every message, by kind.', () =>
    [...latencies.values()].flatMap((buckets) => buckets.samples(name)),
  );
  return {
    onInterval(interval, { name: run }) {
      for (const [key, metric] of counts) metric.inc({ run }, interval[key]);
      for (const [key, metric] of levels) metric.set({ run }, interval[key]);
      for (const kind of LATENCY_KINDS) {
        const encoded = interval.histograms[kind];
        if (encoded === undefined) continue;
        const buckets = latencies.get(`${kind} ${run}`) ?? new LatencyBuckets({ run, kind });
        latencies.set(`${kind} ${run}`, buckets);
        buckets.add(encoded);
      }
    },
    onRun({ name: run }) {
      for (const [, metric] of levels) metric.remove({ run });
    },
  };
}

/** For each flow, or each subscriber. A thousand of them would be too many histograms, so their latencies are gauges. */
function memberMetrics(registry: Registry, noun: 'flow' | 'subscriber'): Pick<MetricsServer, 'onInterval' | 'onRun'> {
  const labelNames = noun === 'flow' ? ['run', 'flow'] : ['run', 'flow', 'subscriber'];
  const metric = (key: string, help: string) => ({
    name: `amqpwire_${noun}_${key}`,
    help,
    labelNames,
    registers: [registry],
  });
  const counts = (['published', 'confirmed', 'refused', 'consumed'] as const).map(
    (key) => [key, new Counter(metric(`${key}_total`, `Messages ${key}, for one ${noun}.`))] as const,
  );
  const backlog = new Gauge(metric('backlog_messages', `The backlog of one ${noun}.`));
  const latency = new Gauge({
    ...metric('latency_seconds', `Percentiles of one ${noun} in the last interval.`),
    labelNames: [...labelNames, 'kind', 'quantile'],
  });
  return {
    onInterval({ members = [] }, { name: run }) {
      latency.reset();
      for (const { flow, subscriber, interval } of members) {
        if ((subscriber === undefined) !== (noun === 'flow')) continue;
        const labels = { run, flow, ...(subscriber !== undefined && { subscriber }) };
        for (const [key, counter] of counts) counter.inc(labels, interval[key]);
        backlog.set(labels, interval.backlog);
        for (const [kind, { p50, p99 }] of Object.entries(interval.latencyMicros)) {
          latency.set({ ...labels, kind, quantile: 0.5 }, p50 / 1e6);
          latency.set({ ...labels, kind, quantile: 0.99 }, p99 / 1e6);
        }
      }
    },
    onRun() {
      for (const gauge of [backlog, latency]) gauge.reset();
    },
  };
}

/** As in PerfTest, the gauges are messages a second and the quantiles are recent: here, those of the last interval. */
function perftestMetrics(registry: Registry, options: PerfTestMetrics): (interval: Interval) => void {
  const { prefix = 'perftest_', gauges: fixed = {} } = options;
  for (const [name, value] of Object.entries(fixed))
    registerCounted(registry, 'gauge', `${prefix}${name}`, 'A fixed value.', () => [{ labels: {}, value }]);
  const gauges = (['published', 'confirmed', 'refused', 'returned', 'consumed'] as const).map((key) => {
    const name = `${prefix}${key === 'refused' ? 'nacked' : key}`;
    return [key, new Gauge({ name, help: `Messages ${key} a second.`, registers: [registry] })] as const;
  });
  let last: Interval | undefined;
  const summaries = (['endToEnd', 'confirm'] as const).map((kind) => {
    const name = `${prefix}${kind === 'confirm' ? 'confirm_' : ''}latency_seconds`;
    const total = { kind, count: 0, micros: 0 };
    registerCounted(registry, 'summary', name, `The ${kind} latency.`, () => [
      ...Object.entries(PERFTEST_QUANTILES).map(([quantile, at]) => ({
        labels: { quantile },
        value: (last?.latencyMicros[kind]?.[at] ?? 0) / 1e6,
      })),
      ...totals(name, {}, total.count, total.micros),
    ]);
    return total;
  });
  return (interval) => {
    last = interval;
    for (const [key, gauge] of gauges) gauge.set(perSecond(interval, key));
    for (const total of summaries) {
      const { count = 0, mean = 0 } = interval.latencyMicros[total.kind] ?? {};
      total.count += count;
      total.micros += count * mean;
    }
  };
}

/** Serves Prometheus metrics at /metrics. They advance once an interval, and cost nothing for each message. */
export async function serveMetrics(options: MetricsOptions): Promise<MetricsServer> {
  const { port, host, perftest, path = '/metrics', labels = {} } = options;
  const registry = new Registry();
  registry.setDefaultLabels(labels);
  const own = [ownMetrics(registry), memberMetrics(registry, 'flow'), memberMetrics(registry, 'subscriber')];
  const theirs = perftest ? perftestMetrics(registry, perftest === true ? {} : perftest) : undefined;
  const server = createServer(async (request, response) => {
    if (request.url?.split('?')[0] !== path) response.writeHead(404).end(`The metrics are at ${path}\n`);
    else response.writeHead(200, { 'content-type': registry.contentType }).end(await registry.metrics());
  });
  try {
    // An empty host would mean every interface.
    await once(server.listen(port, host || '127.0.0.1'), 'listening');
  } catch (cause) {
    throw new WorkloadError(`cannot serve metrics: ${(cause as Error).message}`, { cause });
  }
  const { address, port: bound } = server.address() as AddressInfo;
  return {
    url: `http://${isIPv6(address) ? `[${address}]` : address}:${bound}${path}`,
    onInterval(interval, workload) {
      for (const metrics of own) metrics.onInterval(interval, workload);
      theirs?.(interval);
    },
    onRun(run) {
      for (const metrics of own) metrics.onRun(run);
    },
    async close() {
      server.close().closeAllConnections();
      await once(server, 'close');
    },
  };
}
