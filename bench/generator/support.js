import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { startBrokerProcess } from './broker-process.js';

export const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

/** The script's flags. Each takes a value and has the default given here. */
export function flags(defaults) {
  const options = Object.entries(defaults).map(([name, value]) => [name, { type: 'string', default: value }]);
  return parseArgs({ options: Object.fromEntries(options) }).values;
}

/** Runs `amqpwire run` in a process of its own, so that its CPU and memory are the generator's alone. */
export function run(args, env = {}) {
  return new Promise((resolve, reject) => {
    const options = { env: { ...process.env, ...env }, maxBuffer: 2 ** 30 };
    execFile(process.execPath, [CLI, 'run', '--json', ...args.map(String)], options, (error, stdout, stderr) => {
      if (stdout === '') reject(new Error(stderr, { cause: error }));
      else resolve(JSON.parse(stdout).runs);
    });
  });
}

/** Calls `use` with the broker at `url`, or else with an embedded one in a process of its own. */
export async function withBroker(url, use) {
  if (url) return use({ url });
  const broker = await startBrokerProcess();
  try {
    return await use(broker);
  } finally {
    broker.process.kill('SIGKILL');
  }
}

export const mebibytes = (bytes) => Math.round(bytes / 2 ** 20);

export const cpuPercent = ({ generator, series }) => Math.round((generator.cpuSeconds * 1e5) / series.at(-1).endMs);
