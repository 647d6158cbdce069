import { afterAll, beforeAll, expect, test } from 'vitest';
import { startBroker } from '../../../src/broker/index.js';
import { AmqpError } from '../../../src/index.js';
import { onThreads, WorkloadError } from '../../../src/workload/index.js';
import { command } from '../../support/program.js';
import { startProxy } from '../../support/proxy.js';
import { evidenceOf, expectWhole, runOne, witness } from '../scenarios.js';

let broker;
beforeAll(async () => {
  broker = await startBroker();
});
afterAll(() => broker.close());

const run = (threads, spec, options = {}) =>
  runOne({ broker: broker.url, ...spec }, { execute: onThreads(threads), ...options });

test.concurrent.for(['0-9-1', '1.0'])(
  'three threads give one ledger, histogram and series over %s',
  async (protocol) => {
    const live = [];
    let starts = 0;
    const result = await run(
      3,
      { protocol, publishers: { count: 4, rate: 6000 }, consumers: { count: 2 }, messages: 3001, interval: '100ms' },
      { onInterval: (interval) => live.push(interval), onStart: () => starts++ },
    );
    expectWhole(result, 3001);
    expect(result).toMatchObject({ generator: { parts: 3 }, latencyMicros: { endToEnd: { count: 3001 } } });
    expect(result.clockErrorMicros).toBeUndefined();
    expect(starts).toBe(1);
    expect(live).toEqual(result.series);
  },
);

test('--threads works on the embedded broker, with more threads than connections', async () => {
  const { code, stdout, stderr } = await command(['run', '--threads', 3, '--messages', 2000, '--json']);
  expect(code, stderr).toBe(0);
  expectWhole(JSON.parse(stdout).runs[0], 2000);
});

test.concurrent('a thread that only publishes leaves the backlog to one that only consumes', async () => {
  expectWhole(await run(2, { pattern: 'backlog', messages: 5000 }), 5000);
});

test.concurrent('a consumer waits for a slow publisher on another thread', async () => {
  const publishers = {
    rate: [
      { rate: 100, for: '100ms' },
      { rate: 0, for: '1500ms' },
    ],
  };
  expectWhole(await run(2, { publishers, messages: 15 }), 15);
});

test.concurrent("publishers go on until another thread's consumers have their count", async () => {
  const result = await run(2, { publishers: { rate: 200 }, consumers: { messages: 100 } });
  expect(result.messages, evidenceOf(result)).toMatchObject({ consumed: 100, lost: 0 });
});

test.concurrent('replies find the thread that asked', async () => {
  const result = await run(2, { pattern: 'request-reply', publishers: { count: 2 }, messages: 400 });
  expect(result.replies, evidenceOf(result)).toMatchObject({ consumed: 400, lost: 0 });
});

test('an interrupt stops every thread, and the queue is removed', async () => {
  const stop = new AbortController();
  const onInterval = ({ consumed }) => consumed > 0 && stop.abort();
  const spec = { publishers: { count: 2, rate: 500 }, runFor: 'forever', interval: '50ms' };
  const result = await run(2, spec, { signal: stop.signal, onInterval });
  expectWhole(result, result.messages.published);
  expect(await (await witness(broker.url)).hasQueue(`amqpwire.${result.runId}`)).toBe(false);
});

test("a stranger's message on one thread stops the others, and stays in its queue", async () => {
  const other = await witness(broker.url);
  const queue = await other.queue();
  other.channel.sendToQueue(queue, Buffer.from('an order'));
  await other.channel.waitForConfirms();
  const result = await run(2, { topology: { queue }, publishers: { rate: 50 }, runFor: 'forever' });
  expect(result).toMatchObject({ verdict: 'invalid', stop: { reason: 'foreign' } });
  expect((await other.takeAll(queue)).map(({ content }) => `${content}`)).toContain('an order');
});

test('what a consumer outside the run takes is not called lost', async () => {
  const other = await witness(broker.url);
  const queue = await other.queue();
  await other.channel.consume(queue, () => {}, { noAck: true });
  const result = await run(2, { topology: { queue }, messages: 100 });
  expect(result.messages.lost).toBe(0);
  expect(evidenceOf(result)).toMatch(/invalid: .* unaccounted for: consumers outside the run/);
});

test('an error keeps its class on the way out of a thread', async () => {
  await expect(run(2, { topology: { queue: 'absent', declare: false } })).rejects.toThrow(WorkloadError);
  const proxy = await startProxy(broker.url);
  proxy.refuse();
  const error = await run(2, { broker: proxy.url }).catch((thrown) => thrown);
  await proxy.close();
  expect(error).toBeInstanceOf(AmqpError);
  expect(error.scope).toBe('connection');
});

test('a listener that throws ends the run', async () => {
  const onInterval = () => {
    throw new Error('no room');
  };
  const spec = { publishers: { rate: 50 }, runFor: 'forever', interval: '50ms' };
  await expect(run(2, spec, { onInterval })).rejects.toThrow('no room');
});
