import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished } from 'vitest';
import { onThisThread } from '../../../src/workload/run.js';

/** Large enough for the frames around a body to be under 1% of it. */
export const MESSAGE_SIZE = 20_000;
const LONGEST_METHOD = 2000;
const FROZEN_MS = 200;
const MOST_TRIES = 5;

/** A relay that lets about `rate` messages of `MESSAGE_SIZE` a second through each connection. Resolves to its URL. */
export async function startThrottle(brokerUrl: string, rate: number) {
  const url = new URL(brokerUrl);
  const broker = { host: url.hostname, port: Number(url.port), noDelay: true };
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect(broker);
    // The allowance runs from a connection's first message, and what a busy machine leaves unused can be used later.
    // Otherwise every pause of this process would lower the rate that the test takes as known.
    let freeAt: number | undefined;
    let passed = Promise.resolve();
    client.on('data', (chunk) => {
      if (chunk.length > LONGEST_METHOD) freeAt ??= performance.now();
      if (freeAt !== undefined) freeAt += (chunk.length * 1000) / (rate * MESSAGE_SIZE);
      const due = freeAt ?? 0;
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

/**
 * A ramp's `execute`. A step during which this process froze is run again, whatever it showed, since the relay had no
 * known rate then. If the machine never lets up, the last try is judged.
 */
export async function unlessFrozen(workload, options) {
  for (let tries = 1; ; tries++) {
    const delays = monitorEventLoopDelay();
    delays.enable();
    const parts = await onThisThread(workload, options).finally(() => delays.disable());
    if (delays.max / 1e6 < FROZEN_MS || tries === MOST_TRIES) return parts;
  }
}

export function expectLimit({ ramps: [ramp] }, rate: number) {
  const near = ramp.ceiling === 'backlog' && Math.abs(ramp.rate / rate - 1) < 0.05;
  expect(near, `${ramp.text} Tried ${ramp.steps.map((step) => `${step.rate}: ${step.outcome}`).join(', ')}`).toBe(true);
}
