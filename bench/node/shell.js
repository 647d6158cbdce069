// `amqpwire send` and `receive` through a pipe, beside ./shell-rival.js. The figure is the whole process's, start-up included.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { messagesOf } from '../messages.js';

const LINES = 200_000;
const REPORT_CPU = `data:text/javascript,import { writeSync } from 'node:fs';
  process.on('exit', () => writeSync(3, JSON.stringify(process.cpuUsage())));`;

async function runCommand(spec, command, use) {
  const { client, url, protocol, queue } = spec;
  const args =
    client === 'amqpwire'
      ? [join(import.meta.dirname, '../../dist/cli/main.js'), ...command, '--url', url, '--protocol', protocol]
      : [join(import.meta.dirname, 'shell-rival.js'), JSON.stringify({ ...spec, count: LINES })];
  const start = performance.now();
  const child = spawn(process.execPath, ['--import', REPORT_CPU, ...args, '--queue', queue], {
    stdio: ['pipe', 'pipe', 'inherit', 'pipe'],
  });
  const [{ user, system }, [code]] = await Promise.all([json(child.stdio[3]), once(child, 'close'), use(child)]);
  if (code !== 0) throw new Error(`the command exited with ${code}`);
  return { messages: LINES, total: LINES, cpuMicros: user + system, wallMicros: (performance.now() - start) * 1000 };
}

export const sendLines = (_client, spec) =>
  runCommand(spec, ['send'], ({ stdin }) => stdin.end(`${messagesOf(spec)[0].body}\n`.repeat(LINES)));

export const receiveLines = (_client, spec) =>
  runCommand(spec, ['receive', '--count', String(LINES)], async ({ stdout }) => {
    let bytes = 0;
    for await (const { length } of stdout) bytes += length;
    if (bytes !== LINES * (spec.size + 1)) throw new Error(`${bytes} bytes are not ${LINES} lines`);
  });
