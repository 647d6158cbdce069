import { describe, expect, test } from 'vitest';
import { consumeBatches, deathsOf, json, retryPolicy, sharedQueue, text } from '../../src/index.js';
import { eventually, type Site } from '../support/site.js';
import { fail, shop } from './schedule.js';

const numbers = (count) => Array.from({ length: count }, (_, index) => String(index));
const valuesOf = (deliveries) => deliveries.map(({ value }) => value);
const turn = () => new Promise(setImmediate);
const NEVER = 3_600_000;

function gate() {
  let open;
  return Object.assign(new Promise((resolve) => (open = resolve)), { open });
}

export function batchScenarios(site: Site) {
  async function batchesOf(bodies, handler, options, url = site.url) {
    const queue = await site.queue(bodies);
    const opened = await site.open({}, url);
    const consumer = await consumeBatches(opened.session, { queue }, handler, { decode: text, ...options });
    return { ...opened, queue, consumer };
  }

  describe('batches', () => {
    test('full ones go at once, one at a time and in order, and a close commits the rest', async () => {
      const batches = [];
      let [running, decoded] = [0, 0];
      const handler = async (deliveries) => {
        running++;
        await turn();
        batches.push([running--, ...valuesOf(deliveries)]);
      };
      const decode = (body) => ++decoded && String(body);
      const { queue, connection, errors } = await batchesOf(numbers(8), handler, {
        maxSize: 3,
        maxWait: NEVER,
        decode,
      });
      await eventually(() => [batches.length, decoded]).toEqual([2, 8]);
      await connection.close();
      expect(batches.map(String)).toEqual(['1,0,1,2', '1,3,4,5', '1,6,7']);
      expect([await site.left(queue), errors]).toEqual([[], []]);
    });

    test('one that is not full goes after the wait', async () => {
      const seen = [];
      await batchesOf(numbers(2), (deliveries) => seen.push(...valuesOf(deliveries)), { maxWait: 20 });
      await eventually(() => seen).toEqual(['0', '1']);
    });

    test('as many run at once as the concurrency says', async () => {
      const commit = gate();
      let started = 0;
      await batchesOf(numbers(12), () => ++started && commit, { maxSize: 2, maxWait: NEVER, concurrency: 3 });
      await eventually(() => started).toBe(3);
      commit.open();
      await eventually(() => started).toBe(6);
    });

    test('nothing is accepted before the commit', async () => {
      let started = false;
      const handler = () => {
        started = true;
        return gate();
      };
      const { queue, consumer } = await batchesOf(numbers(3), handler, { maxSize: 3, maxWait: NEVER });
      await eventually(() => started).toBe(true);
      await consumer.close({ timeout: 50 });
      expect((await site.left(queue)).sort()).toEqual(numbers(3));
    });

    test('some can be failed and the rest accepted, however long the commit then takes', async () => {
      const [parkOn, batches] = [await site.queue(), []];
      const handler = async (deliveries) => {
        batches.push(valuesOf(deliveries).join());
        deliveries.find(({ value }) => value === '1').fail(new Error('no'));
        for (let step = 0; step < 5; step++) await turn();
      };
      const retry = retryPolicy({ parkOn, attempts: 2, backoff: 0 });
      const { queue, consumer } = await batchesOf(numbers(3), handler, { maxSize: 3, maxWait: 500, retry });
      expect(String((await site.take(parkOn, 1))[0].message.body)).toBe('1');
      await consumer.close();
      expect([batches, await site.left(queue)]).toEqual([['0,1,2', '1'], []]);
    });

    test('a throw fails them all, but for those that are settled', async () => {
      const parkOn = await site.queue();
      const retry = retryPolicy({ parkOn, attempts: 1 });
      const handler = ([first]) => fail(first.accept());
      const { queue, consumer, errors } = await batchesOf(numbers(3), handler, { maxSize: 3, maxWait: NEVER, retry });
      await eventually(() => errors.length).toBe(3);
      await consumer.close();
      expect([await site.left(parkOn), await site.left(queue)]).toEqual([['1', '2'], []]);
    });

    test('after a break, no batch holds a message twice', async () => {
      const [proxy, batches] = [await site.proxy(), []];
      let decoded = 0;
      const options = { maxSize: 10, maxWait: NEVER, decode: (body) => ++decoded && String(body) };
      const handler = (deliveries) => batches.push(valuesOf(deliveries).sort());
      const { queue, consumer } = await batchesOf(numbers(3), handler, options, proxy.url);
      await eventually(() => decoded).toBe(3);
      proxy.cut();
      await eventually(() => decoded).toBe(6);
      await consumer.close();
      expect([batches, await site.left(queue)]).toEqual([[numbers(3)], []]);
    });
  });
}

export function orderScenarios(site: Site) {
  /** The key of 'a1' is 'a'. */
  async function inOrder(bodies, handler, options = {}, url = site.url) {
    const queue = await site.queue(bodies);
    const opened = await site.open({}, url);
    const all = { decode: text, concurrency: 2, orderBy: ({ value }) => value[0], retryDelay: { max: 5 }, ...options };
    return { ...opened, queue, consumer: await opened.session.consume({ queue }, handler, all) };
  }

  describe('order by key', () => {
    test('those that wait for a slow one take no handler from other keys', async () => {
      const [slow, started] = [gate(), []];
      await inOrder(['a1', 'a2', 'a3', 'b1', 'b2'], ({ value }) => started.push(value) && value === 'a1' && slow);
      await eventually(() => started).toEqual(['a1', 'b1', 'b2']);
      slow.open();
      await eventually(() => started).toEqual(['a1', 'b1', 'b2', 'a2', 'a3']);
    });

    test('a failing message keeps its place, while other keys go on', async () => {
      const done = [];
      let failures = 0;
      const handler = ({ value }) => {
        if (value === 'a1' && (++failures < 4 || !done.includes('b2'))) fail();
        done.push(value);
      };
      await inOrder(['a1', 'a2', 'b1', 'b2'], handler);
      await eventually(() => done).toEqual(['b1', 'b2', 'a1', 'a2']);
    });

    test('the next one runs once a failing one is parked', async () => {
      const [parkOn, runs] = [await site.queue(), []];
      const retry = retryPolicy({ parkOn, attempts: 3, backoff: 5 });
      await inOrder(['a1', 'a2', 'a3'], ({ value }) => runs.push(value) && value === 'a1' && fail(), { retry });
      await eventually(() => runs).toEqual(['a1', 'a1', 'a1', 'a2', 'a3']);
    });

    test('one key that fills the prefetch behind a failure is a stall', async () => {
      const { connection } = await inOrder(['a1', 'a2', 'a3', 'b1'], fail, { prefetch: 3 });
      await eventually(() => connection.health().problems).toMatchObject([{ reason: 'stalled' }]);
    });

    test('a close starts none that wait, and gives them back in order', async () => {
      const [slow, started] = [gate(), []];
      const handler = ({ value }) => started.push(value) && slow;
      const { queue, consumer } = await inOrder(['a1', 'a2', 'a3', 'b1'], handler);
      await eventually(() => started).toEqual(['a1', 'b1']);
      const closed = consumer.close();
      slow.open();
      await closed;
      expect([started.length, await site.left(queue)]).toEqual([2, ['a2', 'a3']]);
    });

    test('a handler from before a break keeps its key', async () => {
      const [proxy, slow, events] = [await site.proxy(), gate(), []];
      const handler = async ({ value }) => {
        events.push(value);
        if (events.length === 1) await slow.then(() => events.push('finished'));
      };
      let keyed = 0;
      const orderBy = () => ++keyed && 'a';
      await inOrder(['a1', 'a2'], handler, { orderBy }, proxy.url);
      await eventually(() => keyed).toBe(2);
      proxy.cut();
      await eventually(() => keyed).toBe(4);
      slow.open();
      await eventually(() => events).toEqual(['a1', 'finished', 'a1', 'a2']);
    });

    test('a break frees the key of one that waits to be tried again', async () => {
      const [proxy, runs] = [await site.proxy(), []];
      const handler = ({ value }) => runs.push(value) === 1 && fail();
      await inOrder(['a1', 'a2'], handler, { retryDelay: { min: NEVER } }, proxy.url);
      await eventually(() => runs).toEqual(['a1']);
      proxy.cut();
      await eventually(() => runs).toEqual(['a1', 'a1', 'a2']);
    });

    test('with manual settling, a key is held until its delivery is settled', async () => {
      const held = [];
      await inOrder(['a1', 'a2', 'b1'], (delivery) => held.push(delivery), { settle: 'manual' });
      await eventually(() => valuesOf(held)).toEqual(['a1', 'b1']);
      held[0].accept();
      await eventually(() => valuesOf(held)).toEqual(['a1', 'b1', 'a2']);
    });

    test('a key that cannot be compared fails its message as undecodable', async () => {
      const [parkOn, seen] = [await site.queue(), []];
      const options = { decode: json, orderBy: ({ value }) => value, retry: retryPolicy({ parkOn }) };
      await inOrder(['{}', 'null', '1'], ({ value }) => seen.push(value), options);
      expect((await site.take(parkOn, 1))[0].message.headers['parked-error']).toContain('orderBy must give text');
      await eventually(() => seen).toEqual([null, 1]);
    });

    test('300 messages on 7 keys stay in order through failures', async () => {
      const [done, busy, failed] = [[], new Set(), new Set()];
      let [overlaps, most] = [0, 0];
      const handler = async ({ value }) => {
        overlaps += Number(busy.has(value % 7));
        most = Math.max(most, busy.add(value % 7).size);
        for (let step = 0; step <= value % 5; step++) await turn();
        busy.delete(value % 7);
        if (value % 11 === 0 && !failed.has(value)) fail(failed.add(value));
        done.push(value);
      };
      await inOrder(numbers(300), handler, { decode: json, orderBy: ({ value }) => value % 7, concurrency: 4 });
      await eventually(() => done.length).toBe(300);
      const byKey = (values) => values.toSorted((a, b) => (a % 7) - (b % 7));
      expect([byKey(done), overlaps, most]).toEqual([byKey(numbers(300).map(Number)), 0, 4]);
    });
  });
}

export function queueRuleScenarios(site: Site) {
  describe('named queue options', () => {
    test.each([
      ['expired', { messageTtl: 0 }, () => {}],
      ['maxlen', { maxLength: 1 }, () => {}],
      ['maxlen', { maxLengthBytes: 1 }, () => {}],
      ['rejected', {}, (delivery) => delivery.reject()],
      ['delivery_limit', { deliveryLimit: 1 }, (delivery) => delivery.modify({ failed: true })],
    ])('a death as %s, by %j, is in the history', async (reason, rules, handler) => {
      const { queue, exchange, dead, place } = await shop(site, rules);
      await place('x', 'y');
      if (handler.length > 0) await (await site.open()).session.consume({ queue }, handler);
      const [{ message }] = await site.take(dead, 1);
      const death = { queue, reason, count: 1, time: expect.any(Date), exchange, routingKeys: ['order.paid'] };
      expect(deathsOf(message)).toEqual([death]);
    });

    test('a shared queue takes them', async () => {
      const [queue, { session }, seen] = [site.name(), await site.open(), []];
      const source = sharedQueue(queue, { maxPriority: 5, singleActiveConsumer: true, expires: 30 * 86_400_000 });
      await source.declare(session);
      await site.send(
        { queue },
        [1, 5, 3].map((priority) => ({ body: String(priority), priority })),
      );
      for (const name of ['first', 'second']) {
        await session.consume(source, ({ message }) => seen.push(`${name} ${message.body}`), { prefetch: 1 });
      }
      await eventually(() => seen).toEqual(['first 5', 'first 3', 'first 1']);
    });
  });
}
