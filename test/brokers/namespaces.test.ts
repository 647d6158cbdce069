// Each shard runs in a network namespace of its own, which has nothing but a loopback. Its only way to the broker is a
// Unix socket, behind which a relay delays every byte and can cut the line.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { rabbitmq } from '../support/brokers.js';
import { scratchFile } from '../support/program.js';
import { merge } from '../workload/scale/shards.js';
import { unique } from '../workload/scenarios.js';

const DELAY_MS = 20;
const SKEW_MS = 5000;
const canIsolate = spawnSync('unshare', ['-Urn', 'ip', 'link', 'set', 'lo', 'up']).status === 0;

/** Runs in the namespace: leads its port 5672 to the Unix socket, and starts the shard. */
const ENTRY = `
const net = require('node:net');
const [path, ...args] = process.argv.slice(2);
net.createServer({ noDelay: true }, (near) => {
  const far = net.connect(path);
  for (const [from, to] of [[near, far], [far, near]]) from.on('error', () => {}).on('close', () => to.destroy()).pipe(to);
}).listen(5672, '127.0.0.1', () => {
  require('node:child_process').spawn(process.execPath, args, { stdio: 'inherit' }).on('exit', (code) => process.exit(code));
});`;

const SKEW = `
const { performance } = require('node:perf_hooks');
Object.defineProperty(performance, 'timeOrigin', { value: performance.timeOrigin + ${SKEW_MS} });
const { now } = Date;
Date.now = () => now() + ${SKEW_MS};`;

async function startLine(delayMs: number) {
  const { hostname, port } = new URL(rabbitmq.url);
  const path = `${scratchFile('line', '')}.sock`;
  const sockets = new Set<ReturnType<typeof connect>>();
  let downUntil = 0;
  const server = createServer((near) => {
    if (Date.now() < downUntil) return void near.destroy();
    const far = connect({ host: hostname, port: Number(port), noDelay: true });
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from);
      from.on('data', (chunk) => setTimeout(() => to.write(chunk), delayMs));
      from.on('error', () => {}).on('close', () => setTimeout(() => to.destroy(), delayMs));
    }
  });
  await once(server.listen(path), 'listening');
  const cut = (ms: number) => {
    downUntil = Date.now() + ms;
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(() => {
    cut(0);
    server.close();
  });
  return { path, cut };
}

function startShard(path: string, args: string[], env = {}) {
  const inside = [
    'sh',
    '-c',
    'ip link set lo up && exec "$@"',
    'sh',
    process.execPath,
    scratchFile('entry.cjs', ENTRY),
  ];
  const child = spawn('unshare', ['-Urn', ...inside, path, 'dist/cli/main.js', ...args], {
    env: { ...process.env, ...env },
    detached: true,
  });
  onTestFinished(() => void (child.exitCode === null && process.kill(-child.pid, 'SIGKILL')));
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) child[name].on('data', (chunk) => (output[name] += chunk));
  return { output, ended: once(child, 'close').then(() => output) };
}

test.skipIf(!rabbitmq.available || !canIsolate)(
  'shards in separate network namespaces keep one ledger and one clock through a delay and an outage',
  { timeout: 120_000 },
  async () => {
    const workload = {
      broker: Object.assign(new URL(rabbitmq.url), { host: '127.0.0.1:5672' }).href,
      runFor: '7s',
      expect: { generatorLagBelow: 'forever', errorRateBelow: '20%', noMessagesLost: true },
      flows: [
        {
          name: 'orders',
          publishers: { count: 2, rate: 200, routingKey: [{ value: 'paid', weight: 3 }, { value: 'refunded' }] },
          subscribers: [
            { name: 'billing', queueType: 'quorum', consumers: { count: 2 } },
            { name: 'refunds', bindingKey: 'refunded' },
          ],
        },
        { name: 'exports', publishers: { rate: 50 } },
      ],
    };
    const flags = ['run', scratchFile('load.json', JSON.stringify(workload)), '--run-id', unique(), '--shard'];
    const [near, far] = [await startLine(0), await startLine(DELAY_MS)];
    const skew = { NODE_OPTIONS: `--require ${scratchFile('skew.cjs', SKEW)}` };
    const shards = [startShard(near.path, [...flags, '1/2']), startShard(far.path, [...flags, '2/2'], skew)];
    await expect.poll(() => shards[1].output.stderr, { timeout: 60_000 }).toMatch(' 2.0s');
    far.cut(1500);

    const { run, text } = await merge(await Promise.all(shards.map(({ ended }) => ended)));
    if (process.env.AMQPWIRE_LONG) console.log(text);
    expect(run.verdict, text).toBe('passed');
    expect(run.flows.map(({ service }) => service.due)).toEqual([1400, 350]);
    expect(run.outages.length).toBeGreaterThan(0);
    for (const { messages } of run.flows.flatMap(({ subscribers }) => subscribers)) {
      expect(messages).toMatchObject({ lost: 0, unaccounted: 0, queued: 0 });
      expect(messages.consumed).toBe(messages.confirmed + messages.inDoubtConsumed);
    }
    // The exports' one publisher and one consumer are on different shards, so each message crosses the delay once.
    const { min } = run.flows[1].latencyMicros.endToEnd;
    expect(run.clockErrorMicros).toBeGreaterThanOrEqual((DELAY_MS - 1) * 1000);
    expect(min + run.clockErrorMicros).toBeGreaterThanOrEqual((DELAY_MS - 1) * 1000);
    expect([min > 0, min < (SKEW_MS * 1000) / 2]).toEqual([true, true]);
  },
);
