// Our generator beside RabbitMQ's PerfTest, on one command line: persistent, mandatory, confirmed and acknowledged.
// Both are measured from outside and after a warm-up, by their CSV files and by /proc, so this needs Linux.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { start, status, stop } from '../../scripts/brokers/index.js';
import { perfTestArguments } from '../../scripts/brokers/perftest.js';
import { CLI, flags, mebibytes, withBroker } from './support.js';

const settings = flags({ on: 'embedded,rabbitmq', size: '16', warmup: '10', seconds: '10', rounds: '3' });
const [warmup, seconds, rounds] = [settings.warmup, settings.seconds, settings.rounds].map(Number);
const MICROS_IN_A_TICK = 10_000;

const perfTest = await perfTestArguments();
// Left alone the JVM sizes its heap by the machine, so it also runs with a small one. Each ratio is to the better.
const TOOLS = {
  amqpwire: [process.execPath, CLI, 'perftest'],
  PerfTest: ['java', ...perfTest],
  'PerfTest, 64 MiB heap': ['java', '-Xmx64m', '-XX:+UseSerialGC', ...perfTest],
};

function usageOf(pid) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ').slice(11, 13).map(Number);
  const report = readFileSync(`/proc/${pid}/status`, 'utf8');
  const [peak, files] = ['VmHWM', 'RssFile'].map((name) => new RegExp(`${name}:\\s+(\\d+)`).exec(report)[1] * 1024);
  return { at: performance.now(), cpuMicros: (user + system) * MICROS_IN_A_TICK, peak, files };
}

async function measure([program, ...prefix], url) {
  const folder = mkdtempSync(join(tmpdir(), 'amqpwire-bench-'));
  const csv = join(folder, 'rates.csv');
  writeFileSync(csv, '');
  const load = `-u bench-${randomUUID()} -s ${settings.size} -f persistent -f mandatory -c 1000 -q 1000 -A 100`;
  const args = [...prefix, '-h', url, '-o', csv, '-z', String(warmup + seconds + 2), ...load.split(' ')];
  const child = spawn(program, args, { stdio: ['ignore', 'ignore', 'pipe'] });
  const complaints = child.stderr.toArray();
  const closed = once(child, 'close');
  const rows = () => readFileSync(csv, 'utf8').split('\n').slice(1, -1);
  async function usageAfter(count) {
    while (rows().length < count) {
      if (child.exitCode !== null || child.signalCode) throw new Error(`${program} ended early: ${await complaints}`);
      await delay(20);
    }
    return usageOf(child.pid);
  }
  try {
    const [first, last] = [await usageAfter(warmup), await usageAfter(warmup + seconds)];
    const [code] = await closed;
    if (code !== 0) throw new Error(`${program} exited with ${code}: ${await complaints}`);
    const received = rows()
      .slice(warmup, warmup + seconds)
      .map((row) => Number(row.split(',')[6]));
    const rate = received.reduce((sum, each) => sum + each) / seconds;
    const cores = (last.cpuMicros - first.cpuMicros) / 1000 / (last.at - first.at);
    return { rate, cores, cpu: (cores * 1e6) / rate, memory: last.peak, files: last.files };
  } finally {
    child.kill();
    rmSync(folder, { recursive: true });
  }
}

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

async function compare(broker, { url }) {
  const samples = Object.fromEntries(Object.keys(TOOLS).map((name) => [name, []]));
  for (let round = 0; round < rounds; round++) {
    for (const [name, tool] of Object.entries(TOOLS)) samples[name].push(await measure(tool, url));
  }
  const of = (name, key) => median(samples[name].map((sample) => sample[key]));
  const rivals = Object.keys(TOOLS).slice(1);
  const ratio = (key, best) => (of('amqpwire', key) / best(...rivals.map((name) => of(name, key)))).toFixed(2);
  const row = (name) => ({
    'consumed/s': Math.round(of(name, 'rate')),
    'CPU %': Math.round(of(name, 'cores') * 100),
    'CPU µs a message': Number(of(name, 'cpu').toFixed(2)),
    'peak MiB': mebibytes(of(name, 'memory')),
    "of which the runtime's files": mebibytes(of(name, 'files')),
  });
  console.log(`\n${broker}: ${settings.size} bytes, the median of ${rounds} × ${seconds} s after ${warmup} s`);
  console.table(Object.fromEntries(Object.keys(TOOLS).map((name) => [name, row(name)])));
  console.log(
    `Against PerfTest's best: ${ratio('rate', Math.max)}× the rate, ` +
      `${ratio('cpu', Math.min)}× the CPU for a message, ${ratio('memory', Math.min)}× the memory.`,
  );
}

async function withRabbitMQ(use) {
  if (process.env.AMQPWIRE_RABBITMQ_URL) return use({ url: process.env.AMQPWIRE_RABBITMQ_URL });
  const wasRunning = status('rabbitmq');
  try {
    return await use(await start('rabbitmq'));
  } finally {
    if (!wasRunning) await stop('rabbitmq');
  }
}

for (const name of settings.on.split(',')) {
  if (name === 'embedded') await withBroker(undefined, (broker) => compare('The embedded broker', broker));
  else if (name === 'rabbitmq') await withRabbitMQ((broker) => compare('RabbitMQ', broker));
  else throw new Error(`--on takes embedded and rabbitmq, not "${name}"`);
}
