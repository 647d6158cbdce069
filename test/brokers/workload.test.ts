import { readFileSync } from 'node:fs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { connect } from '../../src/index.js';
import { parseWorkloads } from '../../src/workload/index.js';
import { describeRoute } from '../../src/workload/result/text.js';
import { activemq, artemis, rabbitmq, startActiveMQMirror, startRabbit } from '../support/brokers.js';
import { evidenceOf, expectWhole, runOne, unique, witness, workloadScenarios } from '../workload/scenarios.js';

const example = (name, options) => parseWorkloads(readFileSync(`examples/workloads/${name}.yaml`, 'utf8'), options);

describe.skipIf(!rabbitmq.available).each(['0-9-1', '1.0'])('RabbitMQ over %s', (protocol) => {
  const run = (spec) => runOne({ broker: rabbitmq.url, protocol, ...spec });

  workloadScenarios(() => rabbitmq.url, protocol);

  test('messages that the broker refuses are no throughput', async () => {
    const result = await run({
      topology: { arguments: { 'x-max-length': 1, 'x-overflow': 'reject-publish' } },
      publishers: { rate: 1000 },
      consumers: { count: 0 },
      messages: 200,
      expect: { throughputAtLeast: 20 },
    });
    expect(result).toMatchObject({ verdict: 'failed', messages: { confirmed: 1, refused: 199 } });
  });

  test.each([
    ['a burst', { messages: 50, consumers: { prefetch: 1, handlerTime: '300ms' } }],
    ['a flow', { publishers: { rate: 200 }, runFor: '600ms', consumers: { prefetch: 2, handlerTime: '20ms' } }],
  ])('what expires from %s behind a slow consumer is not lost', async (_name, spec) => {
    const { messages } = await run({ topology: { arguments: { 'x-message-ttl': 100 } }, interval: '50ms', ...spec });
    expect(messages.dropped).toBeGreaterThan(0);
    expect(messages.lost).toBe(0);
  });

  test('a quorum queue, with a backlog left in it', async () => {
    const topology = { queueType: 'quorum' };
    const whole = await run({ topology, messages: 1000 });
    expectWhole(whole, 1000);
    expect(whole.broker).toMatchObject({
      product: 'RabbitMQ',
      version: expect.stringMatching(/^4\./),
      embedded: false,
    });
    const { messages } = await run({
      topology,
      consumers: { prefetch: 50, handlerTime: '20ms' },
      messages: 500,
      drainFor: '200ms',
    });
    expect(messages).toMatchObject({ queued: 500 - messages.consumed, lost: 0 });
  });

  test('every consumer of a stream reads all of it', async () => {
    const result = await run({ topology: { queueType: 'stream' }, consumers: { count: 2 }, messages: 500 });
    expect(result).toMatchObject({
      verdict: 'passed',
      messages: { confirmed: 500, consumed: 1000, duplicated: 0, lost: 0 },
    });
  });

  test('what a length limit drops or refuses is not lost', async () => {
    const limited = (more) =>
      run({ pattern: 'backlog', topology: { arguments: { 'x-max-length': 100, ...more } }, messages: 300 });
    const dropping = await limited({});
    expect(evidenceOf(dropping)).toMatch('note: The run cannot tell whether a message was lost');
    expect(dropping).toMatchObject({
      verdict: 'passed',
      messages: { confirmed: 300, consumed: 100, dropped: 200, lost: 0 },
    });
    const { messages } = await limited({ 'x-overflow': 'reject-publish' });
    expect(messages).toMatchObject({ confirmed: 100, refused: 200, consumed: 100, dropped: 0, lost: 0 });
  });

  test('a full queue that refuses most messages fails, unless the workload means it to', async () => {
    const spec = {
      topology: { arguments: { 'x-max-length': 5, 'x-overflow': 'reject-publish' } },
      publishers: { rate: 300 },
      consumers: { prefetch: 1, handlerTime: '50ms' },
      runFor: '1s',
    };
    const refused = await run({ ...spec, expect: { p99Below: '1m' } });
    expect(evidenceOf(refused)).toMatch(
      /failed: \d+ of 300 due messages failed.*\nfailed: End-to-end p99 was not below/s,
    );
    expect(refused.service.failures.refused).toBe(300 - refused.messages.consumed);
    expect((await run({ ...spec, expect: { errorRateBelow: '100%' } })).verdict).toBe('passed');
  });

  test("an existing queue's type is the broker's word, and a stream has no depth", async () => {
    const other = await witness(rabbitmq.url);
    const existing = async (type) => {
      const { queue } = await other.channel.assertQueue(other.name(), { arguments: { 'x-queue-type': type } });
      return { topology: { queue, declare: false }, publishers: { rate: 50 }, messages: 20, interval: '100ms' };
    };
    expect(describeRoute(await run(await existing('quorum')))).toMatch(/-> quorum queue \S+ \(existing\)$/);
    const stream = await existing('stream');
    expect((await run(stream)).series.filter(({ depth }) => depth !== undefined)).toEqual([]);
    await expect(run({ ...stream, consumers: { count: 2 } })).rejects.toThrow('is a stream: set topology.queueType');
  });

  test('a queue that exists with other settings is refused, and left alone', async () => {
    const other = await witness(rabbitmq.url);
    const queue = await other.queue();
    await expect(run({ topology: { queue, queueType: 'quorum' } })).rejects.toThrow(
      /cannot declare the queue.*--no-declare/s,
    );
    expect(await other.hasQueue(queue)).toBe(true);
  });
});

// Over 1.0, RabbitMQ tells the depth of anyone's exclusive queue.
test.skipIf(!rabbitmq.available)("a refusal to tell a queue's depth is passed on in the broker's words", async () => {
  const other = await witness(rabbitmq.url);
  const { queue } = await other.channel.assertQueue(unique(), { exclusive: true });
  const topology = { declare: false, exchange: await other.fanout(queue), queue };
  const evidence = evidenceOf(
    await runOne({ broker: rabbitmq.url, protocol: '0-9-1', topology, consumers: { count: 0 }, messages: 5 }),
  );
  expect(evidence).toMatch(/would not tell the depth of .*exclusive access/);
  expect(evidence).not.toMatch(/did not answer|vanished/);
});

describe.each([activemq, artemis])('$name', (broker) => {
  const run = (spec) => runOne({ broker: broker.url, ...spec });

  test.skipIf(!broker.available).each([16, 2048])('carries %d-byte messages', async (messageSize) => {
    const result = await run({
      publishers: { count: 2, messageSize },
      consumers: { count: 2, prefetch: 50, failureRate: 0.02 },
      messages: 300,
    });
    expectWhole(result, 300);
    expect(result.protocol).toBe('1.0');
  });

  test.skipIf(!broker.available)('answers requests', async () => {
    expect((await run({ pattern: 'request-reply', messages: 50 })).replies).toMatchObject({ consumed: 50, lost: 0 });
  });

  test.skipIf(!broker.available)("gets someone else's message back", async () => {
    const connection = await connect(broker.url, { protocol: '1.0' });
    onTestFinished(() => connection.close());
    const session = await connection.openSession();
    const queue = unique();
    await (await session.publisher({ queue })).send({ body: 'invoice' });
    expect((await run({ topology: { queue }, publishers: { count: 0 } })).stop.reason).toBe('foreign');
    const kept = await new Promise((resolve) =>
      session.consume({ queue }, ({ message }) => resolve(String(message.body))),
    );
    expect(kept).toBe('invoice');
  });

  test.skipIf(!broker.available)('refuses a queue type that it does not have', async () => {
    await expect(run({ topology: { queueType: 'quorum' } })).rejects.toThrow(/name only a queue|leave out the type/);
  });
});

test.skipIf(!activemq.managed)(
  'the mirror example gets a copy of every message, and only where the broker mirrors',
  async () => {
    const mirroring = await startActiveMQMirror();
    onTestFinished(mirroring.stop);
    const overrides = { messages: 300, warmup: '0s', runFor: 'forever' };
    const [plain, mirrored] = example('activemq-mirror', {
      env: { PLAIN_URL: activemq.url, MIRROR_URL: mirroring.url },
      overrides,
    });
    expectWhole(await runOne(plain), 300);
    const result = await runOne(mirrored);
    expectWhole(result, 300);
    expect(result.mirror).toMatchObject({ consumed: 300, lost: 0, duplicated: 0 });
    expect(result.latencyMicros.mirror.count).toBe(300);
    expect(evidenceOf(await runOne({ ...mirrored, broker: activemq.url }))).toMatch(
      /invalid: .*none came out of MIR.COPY/,
    );
  },
  120_000,
);

test.skipIf(!rabbitmq.managed)(
  'a drill on a node of its own: an alarm is named, and a crash loses only what was transient',
  async () => {
    const node = await startRabbit();
    onTestFinished(node.stop);

    /** Runs each spec until `trouble`, which begins once all are publishing, has passed. */
    async function through(trouble, specs) {
      const stop = new AbortController();
      const latest = specs.map(() => undefined);
      const all = (test) => vi.waitUntil(() => latest.every((interval) => interval && test(interval)), 60_000);
      const runs = specs.map((spec, index) =>
        runOne(
          { broker: node.url, runFor: 'forever', interval: '100ms', ...spec },
          { signal: stop.signal, onInterval: (interval) => latest.splice(index, 1, interval) },
        ),
      );
      await all(({ confirmed }) => confirmed > 0);
      await trouble(all);
      await all(({ confirmed, disconnected }) => confirmed > 0 && disconnected === 0);
      stop.abort();
      return Promise.all(runs);
    }

    // The queues outlive the first drill: a quorum queue that is declared just before a crash may never answer again.
    const steady = ['0-9-1', '1.0'].map((protocol) => ({
      protocol,
      topology: { queue: `drill-${protocol}`, queueType: 'quorum', keep: true },
      publishers: { rate: 500, maxInFlight: 50 },
      // These runs are stopped as soon as the broker is back, so much of what fell due is in doubt or unsent.
      expect: { errorRateBelow: '100%' },
    }));
    const alarm = async (all) => {
      await node.setMemoryAlarm(true);
      await all(({ published }) => published === 0);
      await node.setMemoryAlarm(false);
    };
    // AMQP 1.0 has no word for an alarm: RabbitMQ just closes the session's window.
    expect((await through(alarm, steady)).map(({ limiter }) => limiter.kind)).toEqual([
      'alarm',
      expect.stringMatching(/alarm|credit/),
    ]);

    const transient = {
      publishers: { rate: 100, durable: false },
      consumers: { prefetch: 1, handlerTime: '1s' },
      drainFor: '0s',
    };
    const crash = async () => {
      await node.kill();
      await node.restart();
    };
    const [over091, over10, lossy] = await through(crash, [...steady, transient]);
    for (const run of [over091, over10]) {
      expect(run, evidenceOf(run)).toMatchObject({
        verdict: 'passed',
        messages: { lost: 0, queued: 0 },
        limiter: { kind: 'outage' },
      });
      expect(run.outages).toHaveLength(2);
    }
    expect(lossy.verdict).toBe('failed');
    expect(lossy.messages.lost).toBeGreaterThan(0);
  },
  180_000,
);
