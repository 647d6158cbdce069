// The generator's memory at each tenth of a long run, after a collection. It should be flat.
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { resolveWorkload, runWorkload } from 'amqpwire/workload';
import { flags, mebibytes, withBroker } from './support.js';

setFlagsFromString('--expose-gc');
const collect = runInNewContext('gc');
const { url, messages, protocol } = flags({ url: '', messages: '100m', protocol: '0-9-1' });
const tenth = resolveWorkload({ messages }).messages / 10;
const rows = [];
let consumed = 0;

function onInterval(interval) {
  consumed += interval.consumed;
  if (consumed < (rows.length + 1) * tenth) return;
  collect();
  const { rss, heapUsed } = process.memoryUsage();
  rows.push({ consumed, 'resident MiB': mebibytes(rss), 'heap MiB': Math.round(heapUsed / 2 ** 20 / 0.1) / 10 });
}

await withBroker(url, async (broker) => {
  const spec = {
    broker: broker.url,
    protocol,
    messages,
    publishers: { count: 2, messageSize: 16 },
    consumers: { count: 4 },
  };
  const [run] = (await runWorkload(spec, { onInterval })).runs;
  console.table(rows);
  console.log(`${run.verdict}: ${run.messages.consumed} consumed, ${run.messages.lost} lost`);
});
