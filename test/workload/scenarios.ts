import { randomUUID } from 'node:crypto';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import amqplib from 'amqplib';
import { describe, expect, onTestFinished, test } from 'vitest';
import { resolveWorkload, runPart, runWorkload, summarize } from '../../src/workload/index.js';
import { partSchema, resultSchema } from '../../src/workload/result/schema.js';
import { startProxy } from '../support/proxy.js';

export const unique = () => `load-${randomUUID().slice(0, 8)}`;

/** Runs one workload. A busy machine may make the generator late, which these tests are not about. */
export async function runOne(spec, options = {}) {
  const result = await runWorkload({ ...spec, expect: { generatorLagBelow: 'forever', ...spec.expect } }, options);
  return resultSchema.parse(JSON.parse(JSON.stringify(result))).runs[0];
}

export const evidenceOf = (run) => run.evidence.map(({ outcome, text }) => `${outcome}: ${text}`).join('\n');

export function expectWhole(run, count) {
  expect(run.verdict, evidenceOf(run)).toBe('passed');
  expect(run.messages).toMatchObject({
    published: count,
    confirmed: count,
    consumed: count,
    lost: 0,
    duplicated: 0,
    queued: 0,
    inDoubt: 0,
  });
}

/** A function whose calls resolve to the time once there have been `count` of them. */
function barrier(count) {
  const waiting = [];
  return () =>
    new Promise((resolve) => {
      if (waiting.push(resolve) === count) for (const release of waiting) release(Date.now());
    });
}

/** Another client, to set the scene and to see what a run left behind. */
export async function witness(url) {
  const connection = await amqplib.connect(url, { noDelay: true });
  const channel = await connection.createConfirmChannel();
  const made = { queues: [], exchanges: [] };
  onTestFinished(async () => {
    for (const queue of made.queues) await channel.deleteQueue(queue);
    for (const exchange of made.exchanges) await channel.deleteExchange(exchange);
    await connection.close();
  });
  const probe = async (check) => {
    const scratch = await connection.createChannel();
    return check(scratch.on('error', () => {})).then(
      () => true,
      () => false,
    );
  };
  return {
    channel,
    /** A name for a queue that is deleted after the test. */
    name: () => made.queues[made.queues.push(unique()) - 1],
    async queue() {
      return (await channel.assertQueue(this.name())).queue;
    },
    async exchange(type) {
      const { exchange } = await channel.assertExchange(unique(), type);
      made.exchanges.push(exchange);
      return exchange;
    },
    async fanout(...queues) {
      const exchange = await this.exchange('fanout');
      for (const queue of queues) await channel.bindQueue(queue, exchange, '');
      return exchange;
    },
    hasQueue: (queue) => probe((scratch) => scratch.checkQueue(queue)),
    hasExchange: (exchange) => probe((scratch) => scratch.checkExchange(exchange)),
    async takeAll(queue) {
      const messages = [];
      for (let got = await channel.get(queue, { noAck: true }); got; got = await channel.get(queue, { noAck: true }))
        messages.push(got);
      return messages;
    },
  };
}

/** What must hold on any broker that has exchanges and queues. */
export function workloadScenarios(urlOf, protocol) {
  const run = (spec, options?) => runOne({ broker: urlOf(), protocol, ...spec }, options);

  describe('topology', () => {
    test.each([
      ['default', {}],
      ['direct', { bindingKey: 'k' }],
      ['topic', { bindingKey: 'order.*', routingKey: 'order.created' }],
      ['fanout', {}],
      ['headers', { bindingArguments: { 'x-match': 'all', tenant: 'blue' } }],
    ])('every message crosses a %s exchange, and what the run made is gone afterwards', async (exchangeType, keys) => {
      const other = await witness(urlOf());
      const queue = other.name();
      const result = await run({
        topology: { exchangeType, queue, ...keys },
        publishers: { count: 3, sessionsPerConnection: 2, messageSize: 16, headers: { tenant: 'blue' } },
        consumers: { count: 2, prefetch: 50 },
        messages: 1000,
      });
      expectWhole(result, 1000);
      expect(result).toMatchObject({ protocol, latencyComparable: false, messages: { outOfOrder: 0 } });
      expect(result.latencyMicros.endToEnd.count).toBe(1000);
      expect(await other.hasQueue(queue)).toBe(false);
      expect(await other.hasExchange(`amqpwire.${result.runId}`)).toBe(false);
    });

    test('copies are reported each and in total, with their mirrors apart, from one protocol to the other', async () => {
      const topology = { copies: 3, exchangeType: 'fanout', mirror: 'mirror.{run}' };
      const result = await run({
        topology,
        consumers: { protocol: protocol === '1.0' ? '0-9-1' : '1.0' },
        publishers: { messageSize: 5 },
        messages: 200,
      });
      expectWhole(result, 600);
      expect(result.mirror).toMatchObject({ consumed: 600, lost: 0 });
      expect(result.latencyMicros.mirror.count).toBe(600);
      expect(
        result.copies.map((copy) => [copy.messages.consumed, copy.mirror.consumed, copy.latencyMicros.endToEnd.count]),
      ).toEqual(Array(3).fill([200, 200, 200]));
    });

    test('with a queue for each consumer, each gets every message', async () => {
      const result = await run({
        topology: { exchangeType: 'direct', queuePerConsumer: true },
        consumers: { count: 3 },
        messages: 100,
      });
      expect(result.messages).toMatchObject({ published: 100, consumed: 300, lost: 0, duplicated: 0 });
    });

    test('a run whose messages reach nobody stops by itself, and says so', async () => {
      const other = await witness(urlOf());
      const [elsewhere, queue] = [await other.queue(), await other.queue()];
      const spec = (exchange) => ({
        topology: { declare: false, exchange, exchangeType: 'fanout', queue },
        publishers: { rate: 50 },
        runFor: 'forever',
      });
      const confirmed = run(spec(await other.fanout(elsewhere)));
      const returned = run({ ...spec(await other.fanout()), consumers: { count: 0 } });
      expect(evidenceOf(await confirmed)).toMatch(`but none came out of ${queue}`);
      expect(evidenceOf(await returned)).toMatch('invalid: Every message came back unroutable');
      expect(await confirmed).toMatchObject({ verdict: 'invalid', stop: { reason: 'unrouted' } });
    });

    test('declare: false makes no queue', async () => {
      const other = await witness(urlOf());
      const queue = other.name();
      await expect(run({ topology: { declare: false, queue } })).rejects.toThrow(`the queue ${queue} does not exist`);
      expect(await other.hasQueue(queue)).toBe(false);
      const exchange = unique();
      await expect(run({ topology: { declare: false, exchange }, consumers: { count: 0 } })).rejects.toThrow(exchange);
    });

    test('an exchange that the run made is deleted, unless the run is told to keep it', async () => {
      const other = await witness(urlOf());
      const [exchange, queue] = [unique(), other.name()];
      await run({ topology: { exchange, queue }, messages: 1 });
      expect(await other.hasExchange(exchange)).toBe(false);
      await run({ topology: { exchange, queue, keep: true }, messages: 1 });
      expect([await other.hasExchange(exchange), await other.hasQueue(queue)]).toEqual([true, true]);
      await other.channel.deleteExchange(exchange);
    });
  });

  describe('the ledger', () => {
    test.each([16, 100])('counts what a relay drops, repeats and reorders (%d bytes)', async (messageSize) => {
      const relay = await witness(urlOf());
      const [before, after] = [await relay.queue(), await relay.queue()];
      const forward = ({ content, properties }) =>
        relay.channel.sendToQueue(after, content, { correlationId: properties.correlationId });
      let heldBack;
      const tamper = (message) => {
        const sequence = message?.content.readUInt32BE(0);
        if (message === null || sequence % 100 === 10) return;
        if (sequence % 250 === 30) heldBack = message;
        else forward(message);
        if (sequence % 200 === 20) forward(message);
        if (sequence % 250 === 33) forward(heldBack);
      };
      await relay.channel.consume(before, tamper, { noAck: true });
      const topology = { declare: false, exchange: await relay.fanout(before), exchangeType: 'fanout', queue: after };
      // The drain would wait a minute for the ten that never come.
      const [hurry, arrived] = [new AbortController(), []];
      const onInterval = ({ consumed }) => arrived.push(...Array(consumed)) >= 990 && hurry.abort();
      const spec = { topology, publishers: { messageSize }, messages: 1000, interval: '100ms' };
      const result = await run(spec, { onInterval, hurry: hurry.signal });
      expect(result.messages).toMatchObject({
        confirmed: 1000,
        consumed: 990,
        lost: 10,
        duplicated: 5,
        outOfOrder: 4,
        queued: 0,
      });
      expect(result.verdict).toBe('failed');
    });

    test('a backlog is not a loss', async () => {
      const result = await run({ consumers: { prefetch: 5, handlerTime: '20ms' }, messages: 500, drainFor: '300ms' });
      expect(result.messages.queued).toBeGreaterThan(0);
      expect(result.messages).toMatchObject({ queued: 500 - result.messages.consumed, lost: 0 });
      expect(result.service.failed).toBe(0);
    });

    test.each([1, 2])('what was queued before a run of %d parts is not taken for its own backlog', async (count) => {
      const other = await witness(urlOf());
      const [queue, elsewhere] = [await other.queue(), await other.queue()];
      await run({ topology: { queue, declare: false }, consumers: { count: 0 }, messages: 1000 });
      const cutShort = async (boundQueue) => {
        const workload = resolveWorkload({
          broker: urlOf(),
          protocol,
          topology: { declare: false, exchange: await other.fanout(boundQueue), exchangeType: 'fanout', queue },
          publishers: { count: 2 },
          consumers: { count: 2, prefetch: 1, handlerTime: '100ms' },
          messages: 20,
          drainFor: '300ms',
          expect: { generatorLagBelow: 'forever' },
        });
        const [runId, ready, done] = [unique(), barrier(count), barrier(count)];
        const waitAt = async (name) => name === 'drained' && done();
        const part = (_, index) => runPart(workload, { runId, shard: { index, count }, startAt: ready, waitAt });
        return summarize(await Promise.all(Array.from({ length: count }, part)));
      };
      const astray = await cutShort(elsewhere);
      expect(astray).toMatchObject({ verdict: 'invalid', messages: { confirmed: 20, queued: 0, unaccounted: 20 } });
      expect(evidenceOf(astray)).toMatch('from before the run');
      expect((await cutShort(queue)).messages).toMatchObject({ queued: 20, unaccounted: 0, lost: 0 });
    });

    test('the backlog is the depth that the broker gives, also of what was there before', async () => {
      const other = await witness(urlOf());
      const topology = { queue: await other.queue(), declare: false };
      const fill = (spec) => run({ topology, consumers: { count: 0 }, interval: '100ms', ...spec });
      await fill({ messages: 300 });
      const result = await fill({ publishers: { rate: 10 }, messages: 15, expect: { backlogBelow: 300 } });
      expect(evidenceOf(result)).toMatch(/failed: The backlog reached 3\d\d, against below 300/);
    });

    test('messages that vanish from a queue that nobody consumes fail the run', async () => {
      const other = await witness(urlOf());
      const queue = await other.queue();
      let purged;
      const onInterval = ({ confirmed }) => {
        if (confirmed > 0) purged ??= other.channel.purgeQueue(queue);
      };
      const spec = { topology: { queue }, publishers: { rate: 50 }, consumers: { count: 0 }, interval: '100ms' };
      const result = await run({ ...spec, messages: 75 }, { onInterval });
      expect(result).toMatchObject({ verdict: 'failed', messages: { lost: (await purged).messageCount } });
      expect(evidenceOf(result)).toMatch('vanished from a queue that nobody consumed');

      await other.channel.consume(queue, () => {}, { noAck: true });
      expect(await run({ ...spec, messages: 5 })).toMatchObject({ verdict: 'passed', messages: { lost: 0 } });
    });

    test("a loss does not hide behind someone else's messages", async () => {
      const other = await witness(urlOf());
      const queue = await other.queue();
      const swap = async () => {
        await other.channel.purgeQueue(queue);
        for (let count = 0; count < 100; count++) other.channel.sendToQueue(queue, Buffer.from('invoice'));
        await other.channel.waitForConfirms();
      };
      let swapped;
      const onInterval = ({ depth }) => {
        if (depth > 0) swapped ??= swap();
      };
      const spec = { topology: { queue }, publishers: { rate: 20 }, consumers: { prefetch: 1, handlerTime: '1m' } };
      const result = await run({ ...spec, runFor: '2s', drainFor: '0s', interval: '100ms' }, { onInterval });
      await swapped;
      expect(result).toMatchObject({ verdict: 'invalid', messages: { queued: 0 } });
      expect(evidenceOf(result)).toMatch('may be messages that others sent during the run');
    });

    test('failing consumers requeue, or reject, without a loss or a duplicate', async () => {
      const requeued = await run({ consumers: { count: 2, failureRate: 0.3, handlerTime: '50us' }, messages: 500 });
      expectWhole(requeued, 500);
      expect(requeued.messages.handlerFailures).toBeGreaterThan(50);
      const { messages } = await run({ consumers: { failureRate: 0.3, onFailure: 'reject' }, messages: 500 });
      expect(messages).toMatchObject({
        dropped: messages.handlerFailures,
        consumed: 500 - messages.handlerFailures,
        lost: 0,
      });
    });

    test('three shards give one ledger and one histogram; without one the run is invalid', async () => {
      const workload = resolveWorkload({
        broker: urlOf(),
        protocol,
        publishers: { count: 2 },
        consumers: { count: 4, prefetch: 10 },
        messages: 3001,
      });
      const runId = unique();
      const startAt = barrier(3);
      const parts = await Promise.all(
        [0, 1, 2].map((index) => runPart(workload, { runId, shard: { index, count: 3 }, startAt })),
      );
      const result = summarize(parts.map((part) => partSchema.parse(JSON.parse(JSON.stringify(part)))));
      expectWhole(result, 3001);
      expect(result.latencyMicros.endToEnd.count).toBe(3001);
      expect(result.series.reduce((total, interval) => total + interval.consumed, 0)).toBe(3001);
      expect(summarize(parts.slice(0, 2))).toMatchObject({ verdict: 'invalid', messages: { lost: 0 } });
      expect(() => summarize([parts[0], parts[0]])).toThrow('shard 1/3 was given twice');
      expect(await (await witness(urlOf())).hasQueue(`amqpwire.${runId}`)).toBe(false);
    });
  });

  describe('load', () => {
    test('bodies have the sizes, contents and properties asked for; a later run consumes them', async () => {
      const other = await witness(urlOf());
      const topology = { queue: other.name() };
      const fill = (publishers) => run({ topology, publishers, consumers: { count: 0 }, messages: 60 });
      const properties = { contentType: 'text/plain', priority: 3 };
      const filled = await fill({
        messageSize: [{ size: 0 }, { size: 12 }, { size: 300 }],
        body: 'random',
        durable: false,
        properties,
        headers: { a: 1 },
      });
      expect(filled).toMatchObject({ verdict: 'passed', messages: { confirmed: 60, queued: 60, lost: 0 } });
      const messages = await other.takeAll(topology.queue);
      expect(new Set(messages.map(({ content }) => content.length))).toEqual(new Set([0, 12, 300]));
      for (const [sequence, { content, properties: got }] of messages.entries()) {
        expect(got).toMatchObject({ ...properties, headers: { a: 1 } });
        expect(got.deliveryMode).not.toBe(2);
        if (content.length > 0) expect(content.readUInt32BE(0)).toBe(sequence);
        if (content.length > 0) expect(Math.abs(Number(content.readBigUInt64BE(4)) - Date.now())).toBeLessThan(60_000);
        if (content.length === 300) expect(new Set(content).size).toBeGreaterThan(100);
      }

      const file = join(mkdtempSync(join(tmpdir(), 'body-')), 'order.json');
      const order = JSON.stringify({ order: 1, lines: ['a long enough body to have room for a stamp'] });
      writeFileSync(file, order);
      await fill({ body: { file } });
      const consumed = await run({ topology, publishers: { count: 0 }, consumers: { count: 2 }, messages: 50 });
      expect(consumed).toMatchObject({ verdict: 'passed', messages: { consumed: 50 } });
      expect((await other.takeAll(topology.queue)).map(({ content }) => String(content))).toEqual(
        Array(10).fill(order),
      );
    });

    test('a paced run sends exactly what is due, and measures from the end of the warm-up', async () => {
      const rate = [
        { rate: 1000, for: '200ms' },
        { rate: 0, for: '100ms' },
      ];
      const result = await run({ publishers: { count: 3, rate }, warmup: '300ms', runFor: '400ms', interval: '100ms' });
      expectWhole(result, 500);
      expect(result.latencyMicros.endToEnd.count).toBe(300);
      expect(result.series.slice(0, 7).map(({ endMs, phase }) => `${endMs} ${phase}`)).toEqual(
        [1, 2, 3, 4, 5, 6, 7].map((n) => `${n * 100} ${n <= 3 ? 'warmup' : 'measure'}`),
      );
    });

    test('a backlog is filled before anything is consumed, and its drain is timed', async () => {
      const result = await run({
        pattern: 'backlog',
        messages: 200,
        publishers: { rate: 1000 },
        consumers: { handlerTime: '1ms' },
        interval: '10ms',
      });
      expectWhole(result, 200);
      expect(result.series.filter(({ endMs, consumed }) => endMs < 190 && consumed > 0 && endMs > 10)).toHaveLength(0);
      expect(result.backlogDrain.messages).toBe(200);
      expect(result.backlogDrain.seconds).toBeGreaterThanOrEqual(0.199);
    });

    test('a consumer works on as many messages at once as it is told', async () => {
      const result = await run({
        pattern: 'backlog',
        messages: 40,
        consumers: { handlerTime: '200ms', concurrency: 20 },
      });
      expect(result.backlogDrain.seconds).toBeGreaterThanOrEqual(0.4);
      expect(result.backlogDrain.seconds).toBeLessThan(7.9);
    });

    test('every request is answered, with no more unanswered than the window', async () => {
      const result = await run({
        pattern: 'request-reply',
        publishers: { count: 2, maxInFlight: 3, messageSize: 16 },
        consumers: { count: 2 },
        messages: 300,
        interval: '10ms',
      });
      expectWhole(result, 300);
      expect(result.replies).toMatchObject({ consumed: 300, lost: 0 });
      expect(result.latencyMicros.roundTrip.count).toBe(300);
      expect(Math.max(...result.series.map(({ backlog }) => backlog))).toBeLessThanOrEqual(6);
    });

    test('without confirms or acks, messages are still counted', async () => {
      const result = await run({
        publishers: { confirms: false },
        consumers: { acks: false, prefetch: 20, handlerTime: '20us' },
        messages: 2000,
      });
      expect(result.messages).toMatchObject({ published: 2000, confirmed: 0, consumed: 2000, lost: 0, inDoubt: 0 });
    });
  });

  describe('on a shared broker', () => {
    async function queueHolding(other, ...bodies) {
      const queue = await other.queue();
      for (const body of bodies) other.channel.sendToQueue(queue, Buffer.from(body));
      await other.channel.waitForConfirms();
      return queue;
    }

    test("someone else's messages are put back, and the run stops", async () => {
      const other = await witness(urlOf());
      const queue = await queueHolding(other, 'invoice 1', 'invoice 2');
      const result = await run({
        topology: { queue },
        consumers: { count: 2 },
        publishers: { rate: 10 },
        runFor: 'forever',
      });
      expect(result).toMatchObject({ verdict: 'invalid', stop: { reason: 'foreign' } });
      const bodies = (await other.takeAll(queue)).map(({ content }) => String(content));
      expect(bodies.filter((body) => body.startsWith('invoice')).sort()).toEqual(['invoice 1', 'invoice 2']);
    });

    test("they are taken when told, an earlier run's are not counted, and the queue and exchange stay", async () => {
      const other = await witness(urlOf());
      const queue = await queueHolding(other, 'junk');
      const topology = { queue, exchange: await other.fanout(), exchangeType: 'fanout' };
      await run({ topology, consumers: { count: 0 }, messages: 7 });
      const result = await run({ topology, consumers: { foreign: 'take' }, messages: 20 });
      expectWhole(result, 20);
      expect(result.messages).toMatchObject({ foreign: 1, otherRuns: 7 });
      expect([await other.hasQueue(queue), await other.hasExchange(topology.exchange)]).toEqual([true, true]);
    });

    test.each(['direct', 'topic', 'fanout', 'headers'])(
      'a binding to a %s exchange is removed if the run made it, and stays if it was there',
      async (exchangeType) => {
        const other = await witness(urlOf());
        const exchange = await other.exchange(exchangeType);
        const [bound, unbound] = [await other.queue(), await other.queue()];
        await other.channel.bindQueue(bound, exchange, 'k');
        const topology = { exchange, exchangeType, bindingKey: 'k', queue: bound, mirror: unbound };
        const result = await run({ topology, messages: 10 });
        expectWhole(result, 10);
        expect(result.mirror.consumed).toBe(10);
        other.channel.publish(exchange, 'k', Buffer.from('invoice'));
        await other.channel.waitForConfirms();
        expect([(await other.takeAll(bound)).length, (await other.takeAll(unbound)).length]).toEqual([1, 0]);
      },
    );

    test("a queue that is left for someone else's message fills no further", async () => {
      const other = await witness(urlOf());
      const [exchange, queue] = [await other.fanout(), other.name()];
      const send = (body) => other.channel.publish(exchange, '', Buffer.from(body));
      const topology = { exchange, exchangeType: 'fanout', queue };
      await run({ topology, publishers: { count: 0 }, runFor: 'forever' }, { onStart: () => send('during') });
      send('after');
      await other.channel.waitForConfirms();
      expect((await other.takeAll(queue)).map(({ content }) => String(content))).toEqual(['during']);
    });

    test('a run that fails in set-up keeps nothing', async () => {
      const other = await witness(urlOf());
      const topology = { exchange: await other.fanout(), exchangeType: 'topic', queue: other.name() };
      await expect(run({ topology, consumers: { count: 0 } })).rejects.toThrow('cannot declare the exchange');
      expect(await other.hasQueue(topology.queue)).toBe(false);
    });

    test("PerfTest's bodies are load messages when told, with their latency in milliseconds", async () => {
      const body = Buffer.alloc(12);
      body.writeBigUInt64BE(BigInt(Date.now() - 600_000), 4);
      const queue = await queueHolding(await witness(urlOf()), body);
      const result = await run({
        topology: { queue },
        publishers: { count: 0 },
        consumers: { foreign: 'perftest' },
        messages: 1,
      });
      expect(result.messages.consumed).toBe(1);
      expect(result.latencyMicros.endToEnd.p50 / 600e6).toBeCloseTo(1, 1);
    });
  });

  describe('trouble', () => {
    async function proxied() {
      const proxy = await startProxy(urlOf());
      onTestFinished(() => proxy.close());
      return proxy;
    }

    test("a stall shows at its full size, and is the broker's doing", async () => {
      const proxy = await proxied();
      const onInterval = ({ endMs }) => {
        if (endMs !== 100) return;
        proxy.stall();
        setTimeout(proxy.resume, 1000);
      };
      const spec = {
        broker: proxy.url,
        publishers: { rate: 2000, maxInFlight: 5, messageSize: 64 },
        messages: 2600,
        interval: '100ms',
      };
      const result = await run(spec, { onInterval });
      expectWhole(result, 2600);
      const { endToEnd, fromSend, ownLag } = result.latencyMicros;
      expect(endToEnd.p99).toBeGreaterThan(800e3);
      expect(Math.max(fromSend.p90, ownLag.p90)).toBeLessThan(endToEnd.p99 / 2);
      expect(result.generator.held.window).toBeGreaterThan(0.05);
    });

    test('a generator that falls behind makes the run invalid', async () => {
      const onInterval = ({ endMs }) =>
        endMs === 100 && Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 400);
      const spec = {
        publishers: { rate: 1000, maxInFlight: 10_000 },
        runFor: '600ms',
        interval: '100ms',
        expect: { generatorLagBelow: '100ms' },
      };
      expect(await run(spec, { onInterval })).toMatchObject({ verdict: 'invalid', limiter: { kind: 'generator' } });
    });

    test('a loss does not hide behind messages in doubt', async () => {
      const [proxy, other] = [await proxied(), await witness(urlOf())];
      const queue = await other.queue();
      const stop = new AbortController();
      let [stage, unconfirmed] = ['before', 0];
      const onInterval = async ({ published, confirmed, depth }) => {
        unconfirmed += published - confirmed;
        if (stage === 'before' && depth > 3) {
          stage = 'deaf';
          proxy.silence('toClient');
        } else if (stage === 'deaf' && unconfirmed > 10) {
          stage = 'stealing';
          await other.channel.get(queue, { noAck: true });
          proxy.cut();
          proxy.resume();
          stage = 'after';
        } else if (stage === 'after' && confirmed > 0) stop.abort();
      };
      const spec = { broker: proxy.url, topology: { queue }, publishers: { rate: 50 }, consumers: { count: 0 } };
      const goals = { errorRateBelow: '100%', noMessagesLost: true };
      const result = await run(
        { ...spec, runFor: 'forever', interval: '100ms', expect: goals },
        { onInterval, signal: stop.signal },
      );
      expect(result.verdict, evidenceOf(result)).toBe('invalid');
      expect(evidenceOf(result)).toMatch('may be messages that were in doubt');
    });

    test('the run goes on through an outage, and says when each client was gone, back and caught up', async () => {
      const proxy = await proxied();
      const stop = new AbortController();
      let [empty, healthy] = [0, 0];
      let stage = 'before';
      const onInterval = ({ consumed, disconnected, backlog, latencyMicros }) => {
        if (stage === 'before' && consumed > 0) {
          stage = 'down';
          proxy.refuse();
          proxy.cut();
        } else if (stage === 'down' && consumed === 0 && disconnected === 2 && ++empty === 3) {
          stage = 'after';
          proxy.refuse(false);
        } else if (
          stage === 'after' &&
          disconnected === 0 &&
          consumed > 0 &&
          backlog < 50 &&
          latencyMicros.sendLag &&
          ++healthy === 4
        ) {
          stop.abort();
        }
      };
      const spec = {
        broker: proxy.url,
        publishers: { rate: 200 },
        runFor: 'forever',
        interval: '100ms',
        expect: { errorRateBelow: '50%' },
      };
      const result = await run(spec, { onInterval, signal: stop.signal });
      expect(result, evidenceOf(result)).toMatchObject({
        verdict: 'passed',
        stop: { reason: 'interrupted' },
        messages: { lost: 0 },
      });
      const { published, confirmed, inDoubt, notSent, consumed, inDoubtConsumed } = result.messages;
      expect([published, consumed]).toEqual([confirmed + inDoubt + notSent, confirmed + inDoubtConsumed]);
      expect(result.outages.map(({ client }) => client).sort()).toEqual(['consumer 1', 'publisher 1']);
      for (const { lostAtMs, restoredAtMs, caughtUpAtMs } of result.outages) {
        expect(restoredAtMs).toBeGreaterThan(lostAtMs);
        expect(caughtUpAtMs).toBeGreaterThanOrEqual(restoredAtMs);
      }
      expect(await (await witness(urlOf())).hasQueue(`amqpwire.${result.runId}`)).toBe(false);
    });
  });
}
