// What ActiveMQ Classic's mirrored queues cost: the example workload, flat out and then at a steady rate.
// Start both brokers with "node scripts/brokers.js start activemq activemq-mirror", and give their URLs.
import { fileURLToPath } from 'node:url';
import { flags, run } from './support.js';

const { plain, mirror, rate, warmup, duration } = flags({
  plain: '',
  mirror: '',
  rate: '500',
  warmup: '10s',
  duration: '20s',
});
if (!plain || !mirror) throw new Error('Give --plain URL and --mirror URL.');
const example = fileURLToPath(new URL('../../examples/workloads/activemq-mirror.yaml', import.meta.url));
const rows = {};
for (const pace of ['unlimited', rate]) {
  const runs = await run([example, '--rate', pace, '--warmup', warmup, '--duration', duration], {
    PLAIN_URL: plain,
    MIRROR_URL: mirror,
  });
  for (const { name, rate: rates, latencyMicros, messages, mirror: copies, verdict } of runs) {
    rows[`${name}, ${pace}`] = {
      'consumed/s': Math.round(rates.consumed),
      'p50 ms': latencyMicros.endToEnd.p50 / 1000,
      'p99 ms': latencyMicros.endToEnd.p99 / 1000,
      'mirror p99 ms': latencyMicros.mirror ? latencyMicros.mirror.p99 / 1000 : '-',
      lost: messages.lost + (copies?.lost ?? 0),
      verdict,
    };
  }
}
console.table(rows);
