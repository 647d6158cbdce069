// `amqpwire send` and `receive` through a pipe, beside ./shell-rival.js. The figure is the whole process's, start-up included.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { messagesOf } from '../messages.js';

const REPORT_CPU = join(import.meta.dirname, 'shell-cpu.cjs');
// Where this is set, Node 20 parses a whole file of certificates as it starts, which takes longer than the rest of starting.
const env = { ...process.env, NODE_EXTRA_CA_CERTS: undefined };

const bytesIn = ({ count, size }) => count * (size + 1);

async function runCommand(spec, command, use) {
  const { client, url, protocol, queue, count } = spec;
  const args =
    client === 'amqpwire'
      ? [join(import.meta.dirname, '../../dist/cli/main.js'), ...command, '--url', url, '--protocol', protocol]
      : [join(import.meta.dirname, 'shell-rival.js'), JSON.stringify(spec)];
  const start = performance.now();
  const child = spawn(process.execPath, ['--require', REPORT_CPU, ...args, '--queue', queue], {
    stdio: ['pipe', 'pipe', 'inherit', 'pipe'],
    env,
  });
  const [{ user, system }, [code]] = await Promise.all([json(child.stdio[3]), once(child, 'close'), use(child)]);
  if (code !== 0) throw new Error(`the command exited with ${code}`);
  const wallMicros = (performance.now() - start) * 1000;
  // This process's memory is not the command's.
  return { messages: count, total: count, cpuMicros: user + system, wallMicros, peakRss: 'unknown' };
}

export const sendLines = (_client, spec) =>
  runCommand(spec, ['send'], ({ stdin }) => stdin.end(Buffer.alloc(bytesIn(spec), `${messagesOf(spec)[0].body}\n`)));

export const receiveLines = (_client, spec) =>
  runCommand(spec, ['receive', '--count', String(spec.count)], async ({ stdout }) => {
    let bytes = 0;
    for await (const { length } of stdout) bytes += length;
    if (bytes !== bytesIn(spec)) throw new Error(`${bytes} bytes are not ${spec.count} lines`);
  });
