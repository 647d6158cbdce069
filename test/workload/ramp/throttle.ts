import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { onTestFinished } from 'vitest';

/** Large enough for the frames around a body to be under 1% of it. */
export const MESSAGE_SIZE = 20_000;

/** A relay that lets about `rate` messages of `MESSAGE_SIZE` a second through to the broker. Resolves to its URL. */
export async function startThrottle(brokerUrl: string, rate: number) {
  const url = new URL(brokerUrl);
  const broker = { host: url.hostname, port: Number(url.port), noDelay: true };
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect(broker);
    // Each chunk's time is fixed as it arrives, so a late timer on a busy machine costs the link none of its capacity.
    let freeAt = 0;
    let passed = Promise.resolve();
    client.on('data', (chunk) => {
      freeAt = Math.max(freeAt, performance.now()) + (chunk.length * 1000) / (rate * MESSAGE_SIZE);
      const due = freeAt;
      passed = passed.then(async () => {
        if (due > performance.now()) await sleep(due - performance.now());
        upstream.write(chunk);
      });
    });
    client.on('close', () => passed.then(() => upstream.destroy()));
    pipeline(upstream, client).catch(() => {});
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close());
  url.host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  return url.href;
}
