import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { startBroker } from '../../../src/broker/index.js';
import { startProxy } from '../../support/proxy.js';
import { evidenceOf, expectWhole, runOne, witness } from '../scenarios.js';
import { MODES, startDrill } from './drill.js';
import { generatedDrills } from './generated.js';
import { startRelay } from './relay.js';

let broker;
beforeAll(async () => {
  broker = await startBroker();
});
afterAll(() => broker.close());

async function relayed() {
  const relay = await startRelay(broker.url);
  onTestFinished(relay.close);
  return relay;
}

/** Resolves, to the function that ends the stall, once some more messages have been confirmed. */
async function stallConsumers({ begin, record: { confirmTimes } }) {
  const [end, enough] = [begin('stall', ['consumer']), confirmTimes.length + 10];
  await expect.poll(() => confirmTimes.length, { timeout: 30_000 }).toBeGreaterThan(enough);
  return end;
}

const LOAD = { publishers: { count: 2, rate: 100, messageSize: 64 }, consumers: { count: 2, prefetch: 20 } };
async function inEveryMode(drill) {
  const drills = MODES.map(drill);
  await Promise.allSettled(drills);
  await Promise.all(drills);
}

generatedDrills(() => broker.url, 6, 1);

describe('on one thread, on two, and in shards', { timeout: 120_000 }, () => {
  test('a run that is cut short of its length does not pass, and one without a length may', async () => {
    const stopped = async (mode, runFor) => {
      const drill = startDrill({ ...LOAD, broker: broker.url, runFor, expect: { p99Below: '1m' } }, mode);
      await drill.flowing();
      drill.signal('SIGTERM');
      return drill.ended;
    };
    await inEveryMode(async (mode) => {
      const { code, run } = await stopped(mode, '30m');
      expect(evidenceOf(run)).toMatch(/invalid: The run was stopped by request after .* short of its 30m/);
      expect([code, (await stopped(mode, 'forever')).code]).toEqual([2, 0]);
    });
  });

  test('messages that idle consumers never get fail the run, however few they are', () =>
    inEveryMode(async (mode) => {
      const relay = await relayed();
      const spec = {
        ...LOAD,
        broker: relay.url,
        runFor: 'forever',
        drainFor: '3s',
        expect: { errorRateBelow: '100%' },
      };
      const drill = startDrill(spec, mode);
      await drill.flowing();
      await stallConsumers(relay);
      drill.signal('SIGINT');
      const { run, code, text } = await drill.ended;
      expect(code, text).toBe(1);
      expect(run.messages.withheld, text).toBe(run.messages.confirmed - relay.record.delivered.size);
      expect(run.messages).toMatchObject({ queued: 0, lost: 0 });
      expect(evidenceOf(run)).toContain('failed: The run ended without service: no deliveries');
    }));

  test('the drain waits for a consumer that stalls just before the end, although the queue looks empty', () =>
    inEveryMode(async (mode) => {
      const relay = await relayed();
      const drill = startDrill({ ...LOAD, consumers: { count: 2 }, broker: relay.url, runFor: 'forever' }, mode);
      await drill.flowing();
      const end = await stallConsumers(relay);
      drill.signal('SIGINT');
      await Promise.any(drill.programs.map(({ printed }) => printed(/(\(drain\)\n.*){12}/)));
      end();
      const { run } = await drill.ended;
      expectWhole(run, run.messages.published);
    }));

  test('a healthy run passes although its process is frozen again and again, even at its end', () =>
    inEveryMode(async (mode) => {
      const drill = startDrill({ ...LOAD, broker: broker.url, runFor: '3s', drainFor: '1s' }, mode);
      let over = false;
      const ended = drill.ended.finally(() => {
        over = true;
      });
      await drill.flowing();
      for (let freezes = 0; freezes < 4 && !over; freezes++) {
        drill.signal('SIGSTOP');
        await sleep(1200);
        drill.signal('SIGCONT');
        await sleep(300);
      }
      const { run, text } = await ended;
      expectWhole(run, 300);
      expect(run.service.failed, text).toBe(0);
    }));
});

describe('in this process', () => {
  const run = (spec, options?) => runOne({ broker: broker.url, interval: '100ms', ...spec }, options);

  test('the drain waits for messages that the broker holds for a consumer that is gone', async () => {
    const proxy = await startProxy(broker.url);
    onTestFinished(proxy.close);
    let release;
    const onInterval = ({ consumed, phase, endMs }) => {
      // The broker is not told of the break, so it goes on delivering to the old consumer until well into the drain.
      if (consumed > 0) release ??= proxy.strand();
      if (phase === 'drain' && endMs >= 5000) release();
    };
    const spec = { publishers: { rate: 100 }, consumers: { prefetch: 20 }, expect: { errorRateBelow: '50%' } };
    const result = await run({ ...spec, broker: proxy.url, runFor: '2s' }, { onInterval });
    expect(result, evidenceOf(result)).toMatchObject({ verdict: 'passed', messages: { withheld: 0, unaccounted: 0 } });
    expect(result.service.gaps.at(-1)).toMatchObject({ missing: expect.arrayContaining(['deliveries']) });
    expect(result.service.gaps.at(-1).toMs).toBeGreaterThanOrEqual(5000);
  });

  test('a run that only consumes fails if it ends idle beside a queue with messages', async () => {
    const [relay, other] = [await relayed(), await witness(broker.url)];
    const topology = { queue: await other.queue(), declare: false };
    await run({ topology, consumers: { count: 0 }, messages: 300 });
    const spec = { broker: relay.url, topology, publishers: { count: 0 }, runFor: '4s' };
    const onInterval = ({ consumed }) => consumed > 0 && relay.begin('stall', ['consumer']);
    const starved = await run({ ...spec, consumers: { prefetch: 1, handlerTime: '20ms' } }, { onInterval });
    expect(evidenceOf(starved)).toContain('failed: The run ended without service: no deliveries');
    expect(await run({ ...spec, broker: broker.url, runFor: '2s' })).toMatchObject({ verdict: 'passed' });
  });

  test('the timeline names the node that each client lost and moved to, and one that never answered', async () => {
    const [first, second, dead] = [await relayed(), await relayed(), await relayed()];
    dead.begin('cut', ['other', 'publisher', 'consumer']);
    const stop = new AbortController();
    const onInterval = ({ consumed }) => {
      if (consumed > 0) first.begin('cut', ['publisher', 'consumer']);
      if (second.record.delivered.size > 5) stop.abort();
    };
    const spec = { broker: [first.url, dead.url, second.url], publishers: { rate: 100 }, runFor: 'forever' };
    const result = await run(spec, { onInterval, signal: stop.signal });
    expect(result.outages).toMatchObject(Array(2).fill({ node: first.node, movedTo: second.node }));
    expect(result.nodes).toEqual([
      { node: first.node },
      { node: dead.node, error: expect.any(String) },
      { node: second.node },
    ]);
    expect(evidenceOf(result)).toContain(`The listed node ${dead.node} never let a client in`);
  });

  test('neither a slow schedule, a pause in it, nor a slow handler is downtime', async () => {
    const rate = [
      { rate: 2, for: '1s' },
      { rate: 0, for: '3s' },
    ];
    const result = await run({ publishers: { rate }, consumers: { handlerTime: '2s', prefetch: 1 } });
    expectWhole(result, 2);
    // A busy machine can hold up the broker for a moment, but not for as long as these.
    expect(result.service.downtimeMs).toBeLessThan(1900);
  });

  test('one copy that is down is downtime, though the others go on', async () => {
    const other = await witness(broker.url);
    const [up, down] = [await other.queue(), await other.queue()];
    const exchange = await other.exchange('direct');
    for (const queue of [up, down]) await other.channel.bindQueue(queue, exchange, queue);
    let unbound;
    const onInterval = ({ consumed }) => {
      if (consumed > 2) unbound ??= other.channel.unbindQueue(down, exchange, down);
    };
    const topology = { declare: false, exchange, queue: '{n}', copies: [up, down] };
    const result = await run({ topology, publishers: { rate: 50 }, runFor: '3s' }, { onInterval });
    await unbound;
    expect(result).toMatchObject({ verdict: 'failed', limiter: { kind: 'refusals' } });
    expect(result.service.gaps.at(-1)).toMatchObject({ atEnd: 'refusing' });
    expect(result.service.failures.returned).toBe(150 - result.copies[1].messages.consumed);
  });
});
