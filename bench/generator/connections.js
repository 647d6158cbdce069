// Many quiet clients: half publish one message a second each, and half consume. The aim: 5,000 in under 500 MiB.
// The limit on open files (ulimit -n) must be above the number of connections.
import { cpuPercent, flags, mebibytes, run, withBroker } from './support.js';

const { url, connections, duration } = flags({ url: '', connections: '5000', duration: '20s' });
const each = Math.ceil(Number(connections) / 2);
const rows = {};
await withBroker(url, async (broker) => {
  for (const protocol of ['0-9-1', '1.0']) {
    const clients = ['--publishers', each, '--consumers', each, '--rate', each];
    const [result] = await run(['--url', broker.url, '--protocol', protocol, ...clients, '--duration', duration]);
    rows[protocol] = {
      'peak MiB': mebibytes(result.generator.peakRssBytes),
      'CPU %': cpuPercent(result),
      'consumed/s': Math.round(result.rate.consumed),
      'p99 ms': result.latencyMicros.endToEnd.p99 / 1000,
      verdict: result.verdict,
    };
  }
});
console.table(rows);
