// Plays one round: the client makes its calls in a process of its own, while this one breaks things and keeps the journal.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout as delay } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { startProxy } from '../../support/proxy.js';
import { now } from './journal.js';
import { unaccounted } from './judge.js';
import { planFor } from './plan.js';

const CLIENT = fileURLToPath(new URL('client.js', import.meta.url));
/** How long something that must happen is waited for. */
const PATIENCE = 30_000;

const NETWORK_FAULTS = {
  cut: (proxy) => proxy.cut(),
  async cutAfter(proxy, { bytes, direction, millis }) {
    proxy.cutAfter(bytes, direction);
    await delay(millis);
    proxy.resume();
  },
  async outage(proxy, { millis }) {
    proxy.refuse();
    proxy.cut();
    await delay(millis);
    proxy.refuse(false);
  },
  async strand(proxy, { millis }) {
    const tellBroker = proxy.strand();
    await delay(millis);
    tellBroker();
  },
  async stall(proxy, { direction, millis }) {
    proxy.stall(direction);
    await delay(millis);
    proxy.resume();
  },
};

async function until(isDone, patience = PATIENCE) {
  const end = now() + patience;
  while (!isDone() && now() < end) await delay(100);
  return isDone();
}

function startClient(settings, journal) {
  const child = spawn(process.execPath, [CLIENT, JSON.stringify(settings)]);
  let stderr = '';
  child.stderr.on('data', (text) => {
    stderr += text;
  });
  child.stdin.on('error', () => {});
  const waiting = [];
  createInterface(child.stdout).on('line', (line) =>
    line === 'next' ? waiting.shift()() : journal.push(JSON.parse(line)),
  );
  const closed = once(child, 'close');
  return {
    isRunning: () => child.exitCode === null,
    /** Resolves when the client is ready for another step, or has died. */
    tell(step) {
      child.stdin.write(`${JSON.stringify(step)}\n`);
      return Promise.race([new Promise((resolve) => waiting.push(resolve)), closed]);
    },
    kill: () => child.kill('SIGKILL'),
    /** At the end of its input the client closes its connection, and must then exit by itself. */
    async finish() {
      child.stdin.end();
      const timer = setTimeout(() => child.kill('SIGKILL'), PATIENCE);
      const [code, signal] = await closed;
      clearTimeout(timer);
      return { code, signal, stderr };
    },
  };
}

export async function playRound(seed, protocol, setStage) {
  const journal = [];
  const note = (event, facts) => journal.push({ at: now(), event, ...facts });
  const stage = await setStage((facts) => note('found', facts));
  const proxy = await startProxy(stage.url);
  const client = startClient({ ...stage, url: proxy.url, protocol }, journal);

  async function inflict(fault) {
    const entry = { at: now(), event: 'fault', kind: fault.kind, until: Infinity };
    journal.push(entry);
    await { ...NETWORK_FAULTS, ...stage.faults }[fault.kind](proxy, fault);
    entry.until = now();
  }

  /** With the faults over, the connection must be healthy, and each consumer must get through its queue. */
  async function drain() {
    const latest = () => journal.findLast(({ event }) => event === 'status');
    const backlog = () => unaccounted(journal).filter(({ queue }) => latest().consumed.includes(queue));
    const isDrained = () => {
      client.tell({ action: 'resumeAll' });
      return !client.isRunning() || (latest()?.health.ok && backlog().length === 0);
    };
    if (!(await until(isDrained))) note('undrained', { status: latest(), ids: backlog().map(({ id }) => id) });
  }

  try {
    const { steps, drains } = planFor(seed, stage);
    await until(() => journal.length > 0 || !client.isRunning());
    // Calls go on during a fault, but faults take turns.
    let faults = Promise.resolve();
    for (const step of steps) {
      if (step.action === 'fault') faults = faults.then(() => inflict(step));
      else await client.tell(step);
      await delay(step.wait);
    }
    if (drains) await faults.then(drain);
    note('exit', await client.finish());
    await faults;

    await stage.collect();
    await until(() => unaccounted(journal).length === 0, PATIENCE / 3);
    // Nothing is missing by now. What should not be there at all gets a moment to show.
    await delay(200);
    return { queues: stage.queues, journal: journal.toSorted((a, b) => a.at - b.at) };
  } finally {
    client.kill();
    await proxy.close();
    await stage.close();
  }
}
