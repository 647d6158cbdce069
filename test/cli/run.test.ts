import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { startBroker } from '../../src/broker/index.js';
import { client, ownBroker } from '../embedded-broker/support.js';
import { startProxy } from '../support/proxy.js';

async function amqpwire(args, { env = {}, onOutput = (_child, _text) => {} } = {}) {
  const child = spawn(process.execPath, ['dist/cli/main.js', 'run', ...args], {
    env: { ...process.env, AMQP_URL: '', ...env },
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  const output = { stdout: '', stderr: '' };
  for (const stream of ['stdout', 'stderr']) {
    child[stream].setEncoding('utf8').on('data', (text) => {
      output[stream] += text;
      onOutput(child, text);
    });
  }
  const [code] = await once(child, 'close');
  return { code, ...output };
}

function file(text) {
  const path = join(mkdtempSync(join(tmpdir(), 'workload-')), 'load.yaml');
  writeFileSync(path, text);
  return path;
}

test.each(['0-9-1', '1.0'])(
  'without a URL it runs %s on the embedded broker, and --json prints the result alone',
  async (protocol) => {
    const { code, stdout, stderr } = await amqpwire([
      '--protocol',
      protocol,
      '--publishers',
      '2',
      '--messages',
      '2k',
      '--size',
      '16',
      '--json',
    ]);
    expect(code, stderr).toBe(0);
    expect(JSON.parse(stdout)).toMatchObject({
      format: 2,
      verdict: 'passed',
      runs: [
        {
          protocol,
          broker: { embedded: true },
          messages: { published: 2000, confirmed: 2000, consumed: 2000, lost: 0, duplicated: 0 },
        },
      ],
    });
    expect(stderr).toContain("the embedded broker's figures");
  },
);

test('a missed objective exits 1, and a run that measured nothing 2', async () => {
  const missed = await amqpwire([file('messages: 100\nexpect: { p99Below: 1us }')]);
  expect(missed).toMatchObject({ code: 1, stdout: expect.stringMatching(/failed +End-to-end p99 was/) });
  expect((await amqpwire(['--messages', '10', '--warmup', '1h'])).code).toBe(2);
});

test.each([
  [['--duration', '10'], '--duration: 10 has no unit'],
  [['--rate', 'fast'], '--rate: expected messages a second'],
  [['--protocol', '0.8'], 'Use 0-9-1 or 1.0'],
  [['--uri=amqp://u:hunter2@host'], 'unknown option'],
  [['--url', 'u:hunter2@host'], '--url: expected a URL'],
  [['no-such-file.yaml'], 'cannot read no-such-file.yaml'],
  [[file('publishers:\n  rat: 5')], 'load.yaml:2: publishers.rat: unknown key; did you mean rate?'],
])('%j exits 3', async (args, message) => {
  const { code, stdout, stderr } = await amqpwire([...args, '--json']);
  expect({ code, stdout, stderr }).toEqual({ code: 3, stdout: '', stderr: expect.stringContaining(message) });
  expect(stderr).not.toContain('hunter2');
});

test('a broker that cannot be reached exits 4, without its password', async () => {
  const broker = await startBroker();
  const proxy = await startProxy(broker.url);
  onTestFinished(() => Promise.all([proxy.close(), broker.close()]));
  proxy.refuse();
  const { code, stderr } = await amqpwire([], { env: { AMQP_URL: `amqp://u:hunter2@127.0.0.1:${proxy.port}` } });
  expect(code).toBe(4);
  expect(stderr).not.toContain('hunter2');
});

test('--dry-run prints the workload: flags over the file, the file over AMQP_URL, no password', async () => {
  const path = file('broker: amqp://u:hunter2@from-file\npublishers: { count: 3, rate: 5 }');
  const { code, stdout } = await amqpwire([path, '--rate', '2k', '--no-confirms', '--dry-run'], {
    env: { AMQP_URL: 'amqp://from-env' },
  });
  expect(code).toBe(0);
  expect(parse(stdout)).toMatchObject({
    broker: expect.stringContaining('from-file'),
    publishers: { count: 3, rate: 2000, confirms: false },
    topology: { declare: true },
  });
  expect(stdout).not.toContain('hunter2');
});

const endless = file(
  'runFor: forever\ninterval: 50ms\npublishers: { rate: 500 }\nexpect: { generatorLagBelow: forever }',
);

test.each(['SIGINT', 'SIGTERM', 'SIGHUP'])('%s drains and reports', async (signal) => {
  const onOutput = (child, text) => !child.killed && /consumed +[1-9]/.test(text) && child.kill(signal);
  const { code, stdout } = await amqpwire([endless, '--json'], { onOutput });
  const [{ stop, messages }] = JSON.parse(stdout).runs;
  expect([code, stop.reason, messages.consumed]).toEqual([0, 'interrupted', messages.published]);
});

test('a hang-up that takes the output with it still cleans up, and keeps the result', async () => {
  const { url } = await ownBroker();
  const { session } = await client(url, '0-9-1');
  const out = mkdtempSync(join(tmpdir(), 'results-'));
  const onOutput = (child, text) => {
    if (!/consumed +[1-9]/.test(text)) return;
    child.stdout.destroy();
    child.stderr.destroy();
    child.kill('SIGHUP');
  };
  const { code } = await amqpwire([endless, '--url', url, '--queue', 'made', '--out', out], { onOutput });
  expect([code, readdirSync(out).length]).toEqual([0, 1]);
  await expect(session.checkQueue('made')).rejects.toMatchObject({ code: 'NOT_FOUND' });
});
