import { expect, onTestFinished, test } from 'vitest';
import { startBroker } from '../../src/broker/index.js';
import { consumeBatches, deathsOf, retryPolicy } from '../../src/index.js';
import { eventually, onEmbeddedBroker, Site } from '../support/site.js';
import { batchScenarios, orderScenarios, queueRuleScenarios } from './batches-and-order.js';
import { fail, scheduleScenarios } from './schedule.js';

onEmbeddedBroker((site) => {
  scheduleScenarios(site);
  batchScenarios(site);
  orderScenarios(site);
  queueRuleScenarios(site);

  test('a delivery that is failed while its handler goes on is neither accepted nor run twice at once', async () => {
    const [queue, parkOn, events] = [await site.queue(['x']), await site.queue(), []];
    const handler = async (delivery) => {
      events.push('start');
      delivery.fail(new Error('no'));
      for (let step = 0; step < 5; step++) await new Promise(setImmediate);
      events.push('end');
    };
    const retry = retryPolicy({ parkOn, attempts: 2, backoff: 0 });
    await (await site.open()).session.consume({ queue }, handler, { retry, concurrency: 2 });
    await site.take(parkOn, 1);
    expect(events).toEqual(['start', 'end', 'start', 'end']);
  });

  test('a schedule is refused where the broker cannot hold a message back', async () => {
    const { session } = await site.open({ dialect: { delaysBy: undefined } });
    const retry = retryPolicy({ schedule: ['1s'], finally: 'reject' });
    await expect(session.consume({ queue: 'q' }, fail, { retry })).rejects.toMatchObject({ code: 'UNSUPPORTED' });
  });

  test.each([
    [{ messageTtl: '1s' }, 'messageTtl must be a whole number'],
    [{ overflow: 'reject' }, 'overflow must be one of'],
    [{ deadLetterExchange: null }, 'deadLetterExchange must be a string'],
    [{ maxLength: 1, arguments: { 'x-max-length': 2 } }, 'not both'],
    [{ type: 'quorum', deadLetterStrategy: 'at-least-once' }, "needs overflow: 'reject-publish'"],
    [{ type: 'quorum', overflow: 'reject-publish-dlx' }, 'a quorum queue has no'],
  ])('the queue options %j are refused', async (options, words) => {
    await expect((await site.open()).session.declareQueue('q', options)).rejects.toThrow(words);
  });

  test.each([
    [{ maxSize: 0 }, 'maxSize must be'],
    [{ maxWait: '1s' }, 'maxWait must be'],
    [{ prefetch: 10 }, 'can never fill a batch of 100'],
    [{ settle: 'none' }, 'cannot be settled otherwise'],
    [{ size: 5 }, '"size" is not known'],
  ])('the batch options %j are refused', async (options, words) => {
    await expect(consumeBatches((await site.open()).session, { queue: 'q' }, fail, options)).rejects.toThrow(words);
  });
});

test('each delay of a schedule is waited out, in a queue that is named for it', async () => {
  const broker = await startBroker();
  onTestFinished(() => broker.close());
  const site = new Site(broker.url, '0-9-1');
  const [queue, parkOn] = [await site.queue(['x']), await site.queue()];
  const retry = retryPolicy({ schedule: [60_000, '1.5h', '48h'], parkOn });
  await (await site.open()).session.consume({ queue }, fail, { retry });
  const depth = async (name) => (await broker.inspectQueue(name)).messages.length;
  for (const [name, minutes] of Object.entries({ '1m': 1, '90m': 90, '2d': 2880 })) {
    await eventually(() => depth(`${queue}.wait.${name}`)).toBe(1);
    await broker.advanceClock((minutes - 0.5) * 60_000);
    expect(await depth(`${queue}.wait.${name}`)).toBe(1);
    await broker.advanceClock(30_000);
  }
  await eventually(() => depth(parkOn)).toBe(1);
});

test.each([
  [{ schedule: [] }, 'a list of delays'],
  [{ schedule: '10s' }, 'a list of delays'],
  [{ schedule: ['10'] }, 'each delay'],
  [{ schedule: ['1M'] }, 'each delay'],
  [{ schedule: [0] }, 'each delay'],
  [{ schedule: ['400d'] }, 'up to a year'],
  [{ schedule: ['1s'], attempts: 3 }, 'not both'],
  [{ declare: false }, 'needs a schedule'],
])('the retry options %j are refused', (options, words) => {
  expect(() => retryPolicy({ parkOn: 'p', ...options })).toThrow(words);
});

test('deaths that a sender made up are left out, or filled in', () => {
  for (const history of [undefined, 'text', 7, { queue: 'q' }]) {
    expect(deathsOf({ headers: { 'x-death': history } })).toEqual([]);
  }
  const entries = [null, 1, [], { queue: 1, reason: 'expired' }, { queue: 'q', reason: 'expired', 'routing-keys': 1 }];
  expect(deathsOf({ headers: { 'x-death': entries } })).toEqual([
    { queue: 'q', reason: 'expired', count: 1, time: undefined, exchange: '', routingKeys: [] },
  ]);
});
