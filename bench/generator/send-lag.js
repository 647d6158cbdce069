// How late the generator sends at a steady rate, and the CPU that it takes. The aim: p99 under 100 µs at 10,000 a second.
import { cpuPercent, flags, run, withBroker } from './support.js';

const { url, rate, duration } = flags({ url: '', rate: '10000', duration: '10s' });
const rows = {};
await withBroker(url, async (broker) => {
  for (const protocol of ['0-9-1', '1.0']) {
    const [result] = await run([
      '--url',
      broker.url,
      '--protocol',
      protocol,
      '--rate',
      rate,
      '--size',
      64,
      '--warmup',
      '2s',
      '--duration',
      duration,
    ]);
    const { ownLag, endToEnd } = result.latencyMicros;
    rows[protocol] = {
      'lag p50 µs': ownLag.p50,
      'lag p90 µs': ownLag.p90,
      'lag p99 µs': ownLag.p99,
      'end-to-end p50 µs': endToEnd.p50,
      'CPU %': cpuPercent(result),
      verdict: result.verdict,
    };
  }
});
console.table(rows);
