import { expect, onTestFinished, test } from 'vitest';
import { serveMetrics } from '../../../src/workload/index.js';
import { encodeHistogram, fastHistogram, percentilesOf } from '../../../src/workload/measure/histogram.js';
import { single } from '../results.js';

const [run] = single().runs;

async function serve(options = {}) {
  const server = await serveMetrics({ port: 0, ...options });
  onTestFinished(() => server.close());
  const scrape = async () => {
    const lines = (await (await fetch(server.url)).text()).split('\n').filter((line) => /^\w/.test(line));
    return Object.fromEntries(lines.map((line) => [line.replace(/ \S+$/, ''), Number(line.split(' ').at(-1))]));
  };
  return { ...server, scrape };
}

/** Half a second in which 90 messages took 0.8 ms, 9 took 40 ms and one took 100 s. */
function interval() {
  const histogram = fastHistogram();
  histogram.recordValueWithCount(800, 90);
  histogram.recordValueWithCount(40_000, 9);
  histogram.recordValue(100e6);
  const latency = {
    histograms: { endToEnd: encodeHistogram(histogram) },
    latencyMicros: { endToEnd: percentilesOf(histogram) },
  };
  histogram.destroy();
  return {
    ...run.series[0],
    startMs: 0,
    endMs: 500,
    published: 120,
    refused: 5,
    consumed: 100,
    backlog: 15,
    ...latency,
  };
}

test('counters and histogram buckets add up over the intervals', async () => {
  const { onInterval, onRun, scrape } = await serve();
  for (const _ of [1, 2]) onInterval(interval(), run.workload);
  const series = (part, le = '') =>
    `amqpwire_latency_seconds_${part}{run="quorum",kind="endToEnd"${le && `,le="${le}"`}}`;
  const samples = await scrape();
  expect(samples).toMatchObject({
    'amqpwire_published_total{run="quorum"}': 240,
    'amqpwire_backlog_messages{run="quorum"}': 15,
    [series('bucket', '0.0005')]: 0,
    [series('bucket', '0.001')]: 180,
    [series('bucket', '0.025')]: 180,
    [series('bucket', '0.05')]: 198,
    [series('bucket', '50')]: 198,
    [series('bucket', '+Inf')]: 200,
    [series('count')]: 200,
    [series('sum')]: expect.closeTo(200.86, 0),
  });
  expect(Object.keys(samples).filter((name) => name.startsWith('perftest'))).toEqual([]);
  onRun(run);
  expect(Object.keys(await scrape())).not.toContain('amqpwire_backlog_messages{run="quorum"}');
});

test("PerfTest's names are rates a second and quantiles in seconds", async () => {
  const { onInterval, scrape } = await serve({ perftest: true });
  onInterval(interval(), run.workload);
  expect(await scrape()).toMatchObject({
    perftest_published: 240,
    perftest_confirmed: run.series[0].confirmed * 2,
    perftest_nacked: 10,
    perftest_returned: 0,
    perftest_consumed: 200,
    'perftest_latency_seconds{quantile="0.5"}': 0.0008,
    'perftest_latency_seconds{quantile="0.75"}': 0.0008,
    'perftest_latency_seconds{quantile="0.95"}': expect.closeTo(0.04, 3),
    'perftest_latency_seconds{quantile="0.99"}': expect.closeTo(0.04, 3),
    perftest_latency_seconds_count: 100,
    'perftest_confirm_latency_seconds{quantile="0.99"}': 0,
  });
});

test("a run's name cannot break out of its label", async () => {
  const { onInterval, scrape } = await serve();
  onInterval(interval(), { ...run.workload, name: 'a"} 1\nforged' });
  const names = Object.keys(await scrape());
  expect(names).toContain('amqpwire_latency_seconds_count{run="a\\"} 1\\nforged",kind="endToEnd"}');
  expect(names.filter((name) => !name.startsWith('amqpwire_'))).toEqual([]);
});

test('it listens on loopback, serves one path, and says when its port is taken', async () => {
  const url = new URL((await serve()).url);
  expect(url.hostname).toBe('127.0.0.1');
  expect((await fetch(url.origin)).status).toBe(404);
  await expect(serveMetrics({ port: Number(url.port) })).rejects.toThrow(/cannot serve metrics: .*EADDRINUSE/);
});
