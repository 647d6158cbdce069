// One run of one driver against its far end.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { commandOf } from './clients.js';
import { bodyBytes, messagesOf } from './messages.js';
import { startNullPeer } from './peer/index.js';
import { prepareQueue } from './rabbitmq.js';

const PATIENCE_MILLIS = 30_000;

/** The kernel's high-water mark. `getrusage` would not do: a child starts with its parent's mark. Linux only. */
function peakRss(pid) {
  const status = `/proc/${pid}/status`;
  return existsSync(status) ? 1024 * readFileSync(status, 'utf8').match(/VmHWM:\s*(\d+)/)[1] : undefined;
}

async function runDriver(spec, nodeArgs, check) {
  const [command, ...args] = commandOf(spec, nodeArgs);
  const driver = spawn(command, args, { timeout: PATIENCE_MILLIS + 6 * (spec.warmup + spec.measure) });
  const ended = Promise.all([text(driver.stderr), once(driver, 'close')]);
  try {
    for await (const line of createInterface(driver.stdout)) {
      // Anything else is V8's, asked for with --node-arg.
      if (!line.startsWith('{"')) console.error(line);
      else return await check({ peakRss: peakRss(driver.pid), ...JSON.parse(line) });
    }
    const [complaint, [code, signal]] = await ended;
    throw new Error(`the driver ${signal === 'SIGTERM' ? 'timed out' : `ended with ${signal ?? code}`}\n${complaint}`);
  } finally {
    driver.stdout.resume();
    driver.stdin.end();
    await ended;
  }
}

async function runEmbedded({ protocol, size, warmup, measure }, nodeArgs) {
  const flags = { protocol, size, warmup: `${warmup}ms`, duration: `${measure}ms` };
  const { stdout } = await promisify(execFile)(
    process.execPath,
    [...nodeArgs, join(import.meta.dirname, '../dist/cli/main.js'), 'run', '--json'].concat(
      Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`),
    ),
    { timeout: PATIENCE_MILLIS + warmup + measure },
  );
  return { rate: JSON.parse(stdout).runs[0].rate.consumed };
}

/** Resolves to the run's figures, or rejects if the driver failed or did not do what it reported. */
export async function measure(spec, nodeArgs) {
  if (spec.farEnd === 'embedded') return runEmbedded(spec, nodeArgs);
  const farEnd = await (spec.farEnd === 'rabbitmq' ? prepareQueue(spec) : startNullPeer(spec));
  try {
    return await runDriver({ ...spec, ...farEnd.spec }, nodeArgs, async (result) => {
      const { messages, total, bytes, cpuMicros, wallMicros } = result;
      if (messages === 0) throw new Error('the measured stretch held no messages');
      if (spec.job === 'consume' && !spec.isBare && bytes !== bodyBytes(messagesOf(spec), total))
        throw new Error(`${bytes} bytes are not the bodies of the first ${total} messages`);
      await farEnd.check(result);
      return cpuMicros ? { ...result, cpu: cpuMicros / messages, rate: (messages / wallMicros) * 1e6 } : result;
    });
  } finally {
    await farEnd.close();
  }
}
