import { describe, expect, onTestFinished, test } from 'vitest';
import {
  deathsOf,
  exclusiveQueue,
  json,
  retryHistory,
  retryPolicy,
  text,
  wire,
  withWireTypes,
} from '../../src/index.js';
import { eventually, type Site } from '../support/site.js';

export const fail = () => {
  throw new RangeError('no luck');
};

/** Deletes what a schedule declares for a queue, when the test ends. */
export function cleanUpAfter(site: Site, queue, schedule) {
  if (site.isJms) return;
  onTestFinished(() =>
    site.withSession(async (session) => {
      for (const name of new Set(schedule.map((delay) => `${queue}.wait.${delay}`))) {
        await session.deleteQueue(name);
        await session.deleteExchange(name);
      }
      await session.deleteExchange(`${queue}.retry`);
    }),
  );
}

/** A quorum queue on a topic exchange, whose dead letters go by their key through another. */
export async function shop(site: Site, rules = {}) {
  const [exchange, deadLetterExchange, dead] = [site.name(), site.name(), await site.queue()];
  const queue = await site.queue([], { type: 'quorum', deadLetterExchange, ...rules });
  await site.withSession(async (session) => {
    for (const name of [exchange, deadLetterExchange]) await session.declareExchange(name, { type: 'topic' });
    await session.bindQueue({ queue, exchange, key: 'order.#' });
    await session.bindQueue({ queue: dead, exchange: deadLetterExchange, key: 'order.#' });
  });
  const place = (...bodies) => site.send({ exchange, key: 'order.paid' }, bodies);
  return { queue, exchange, dead, place };
}

export const depthOf = (site: Site, queue) =>
  site.withSession(async (session) => (await session.checkQueue(queue)).messageCount);

export function scheduleScenarios(site: Site) {
  async function consumeWith(queue, handler, retry, options = {}, url = site.url) {
    cleanUpAfter(site, queue, retry.schedule);
    const opened = await site.open({}, url);
    const all = { decode: text, retry: retryPolicy(retry), ...options };
    return { ...opened, consumer: await opened.session.consume({ queue }, handler, all) };
  }

  describe('a retry schedule', () => {
    test('runs the handler after each delay, and then parks the message whole', async () => {
      const message = { body: 'x', messageId: 'm', durable: false, ttl: 60_000, headers: { size: wire.short(2) } };
      const [queue, parkOn] = [await site.queue([message]), await site.queue()];
      const runs = [];
      const handler = ({ message }) => fail(runs.push({ at: Date.now(), history: retryHistory(message) }));
      const { consumer } = await consumeWith(queue, handler, { schedule: ['50ms', '300ms'], parkOn });
      const [{ message: parked }] = await site.take(parkOn, 1);
      expect(runs.map(({ history }) => history?.attempts)).toEqual([undefined, 1, 2]);
      expect(runs[2].history).toMatchObject({ queue, error: 'RangeError: no luck' });
      // No sooner than asked, give or take the rounding of two clocks.
      expect(runs[2].at - runs[1].at).toBeGreaterThan(290);
      expect(parked).toMatchObject({ body: Buffer.from('x'), messageId: 'm', durable: true });
      expect(withWireTypes(parked.headers)).toMatchObject({ size: wire.short(2), 'parked-attempts': 3 });
      expect([parked.ttl, parked.headers['retry-ttl'] > 0, retryHistory(parked)]).toEqual([undefined, true, undefined]);
      await consumer.close();
      expect(await site.left(queue)).toEqual([]);
    });

    test('a hundred waiting failures keep no good message out of a prefetch of 1', async () => {
      const [queue, parkOn] = [await site.queue([...Array(100).fill('bad'), 'good']), await site.queue()];
      const seen = [];
      const handler = ({ value }) => (value === 'bad' ? fail() : seen.push(value));
      const { connection } = await consumeWith(queue, handler, { schedule: ['1h'], parkOn }, { prefetch: 1 });
      await eventually(() => seen).toEqual(['good']);
      expect(connection.health().ok).toBe(true);
    });

    test('the count survives a new process for each attempt, whose close waits for the copy', async () => {
      const [queue, parkOn] = [await site.queue(['x']), await site.queue()];
      const attempts = [];
      for (let run = 0; run < 3; run++) {
        const handler = ({ message }) => {
          void connection.close();
          fail(attempts.push(retryHistory(message)?.attempts ?? 0));
        };
        const { connection } = await consumeWith(queue, handler, { schedule: ['20ms', '20ms'], parkOn });
        await connection.closed;
      }
      expect(attempts).toEqual([0, 1, 2]);
      expect([await site.left(queue), await site.left(parkOn)]).toEqual([[], ['x']]);
    });

    test('a break while the message waits costs no attempt', async () => {
      const [queue, parkOn, proxy] = [await site.queue(['x', 'marker']), await site.queue(), await site.proxy()];
      const attempts = [];
      const handler = ({ value, message, redelivered }) => {
        if (value === 'x') fail(attempts.push(retryHistory(message)?.attempts ?? 0));
        if (!redelivered && proxy.counts.connections === 1) proxy.cut();
      };
      await consumeWith(queue, handler, { schedule: ['300ms', '20ms'], parkOn }, { prefetch: 1 }, proxy.url);
      await site.take(parkOn, 1);
      expect([attempts, proxy.counts.connections]).toEqual([[0, 1, 2], 2]);
    });

    test("another queue's count, or a senseless one, is not believed", async () => {
      const [queue, parkOn] = [await site.queue(), await site.queue()];
      const counted = (from, count) => ({ body: '', headers: { 'retry-queue': from, 'retry-attempts': count } });
      await site.send({ queue }, [counted('other', 1), counted(queue, -9), counted(queue, 'many')]);
      let runs = 0;
      await consumeWith(queue, () => fail(runs++), { schedule: ['10ms'], parkOn });
      await site.take(parkOn, 3);
      expect(runs).toBe(6);
    });

    test('what cannot be decoded, or is not worth retrying, skips the schedule', async () => {
      const [queue, parkOn] = [await site.queue(['{', '1']), await site.queue()];
      await consumeWith(queue, fail, { schedule: ['1h'], parkOn, retryIf: () => false }, { decode: json });
      const parked = await site.take(parkOn, 2);
      expect(parked.map(({ message }) => message.headers['parked-stage']).sort()).toEqual(['decode', 'handler']);
    });

    test('is refused with orderBy, and on a source that is no lasting queue', async () => {
      const [queue, { session }] = [await site.queue(), await site.open()];
      const retry = retryPolicy({ schedule: ['1s'], finally: 'reject' });
      await expect(session.consume({ queue }, fail, { retry, orderBy: () => 1 })).rejects.toThrow('orderBy forbids');
      await expect(session.consume({ address: queue }, fail, { retry })).rejects.toThrow('a source that is a queue');
      if (!site.isJms) await expect(session.consume(exclusiveQueue(), fail, { retry })).rejects.toThrow('outlives');
    });

    test('unpark moves what is parked back, with all its attempts, and only once', async () => {
      const [queue, parkOn] = [await site.queue(['a', 'b', 'c']), await site.queue()];
      let runs = 0;
      await consumeWith(queue, () => fail(runs++), { schedule: ['10ms'], parkOn });
      await eventually(() => depthOf(site, parkOn)).toBe(3);
      expect(await site.cli(['unpark', '--queue', parkOn]).ended).toMatchObject({
        code: 0,
        lines: ['moved 3 messages'],
      });
      await eventually(() => runs).toBe(12);
      await eventually(() => depthOf(site, parkOn)).toBe(3);
    });

    test('unpark leaves a message that names no queue, unless it is told one', async () => {
      const [queue, parkOn] = [await site.queue(), await site.queue(['a', 'b', 'c'])];
      const refused = await site.cli(['unpark', '--queue', parkOn]).ended;
      expect(refused).toMatchObject({ code: 3, lines: ['moved 0 messages'], stderr: expect.stringContaining('--to') });
      expect((await site.cli(['unpark', '--queue', parkOn, '--to', queue, '--count', '2']).ended).code).toBe(0);
      expect([await site.left(queue), await site.left(parkOn)]).toEqual([['a', 'b'], ['c']]);
    });

    test('unpark outlives a break, and loses nothing', async () => {
      const [queue, proxy, seen] = [await site.queue(), await site.proxy(), new Set()];
      const headers = { 'parked-queue': queue };
      const parkOn = await site.queue(Array.from({ length: 500 }, (_, index) => ({ body: String(index), headers })));
      const handler = ({ value }) => seen.add(value).size === 1 && proxy.counts.connections === 1 && proxy.cut();
      await (await site.open()).session.consume({ queue }, handler, { decode: text, prefetch: 500 });
      const { code, stderr } = await site.cli(['unpark', '--queue', parkOn], { env: { AMQP_URL: proxy.url } }).ended;
      expect([code, stderr]).toEqual([0, expect.stringContaining('reconnected')]);
      await eventually(() => seen.size).toBe(500);
      expect(await site.left(parkOn)).toEqual([]);
    });

    if (site.isJms) return;

    test('a message that is rejected after seven waits reaches a topic dead-letter queue, by its first key', async () => {
      const { queue, exchange, dead, place } = await shop(site, { deliveryLimit: 2 });
      await place('x');
      const routes = [];
      const handler = (delivery) => {
        routes.push(`${retryHistory(delivery.message)?.exchange ?? delivery.exchange} ${delivery.routingKey}`);
        return routes.length <= 7 ? fail() : delivery.reject();
      };
      const { consumer } = await consumeWith(queue, handler, { schedule: Array(9).fill('10ms'), finally: 'reject' });
      const [{ message, routingKey }] = await site.take(dead, 1);
      expect([routes, routingKey]).toEqual([Array(8).fill(`${exchange} order.paid`), 'order.paid']);
      expect(deathsOf(message)[0]).toMatchObject({ queue, reason: 'rejected', count: 1, routingKeys: ['order.paid'] });
      await consumer.close();
      expect([await site.left(queue), await site.left(dead)]).toEqual([[], []]);
    });

    test('a retry reaches no other queue of the first exchange', async () => {
      const { queue, exchange, dead, place } = await shop(site);
      const other = await site.queue();
      await site.withSession((session) => session.bindQueue({ queue: other, exchange, key: '#' }));
      await place('x');
      await consumeWith(queue, fail, { schedule: ['10ms'], finally: 'reject' });
      await site.take(dead, 1);
      expect(await site.left(other)).toEqual(['x']);
    });

    test.each(['parked', 'rejected'])('a message that was %s and moved back keeps its key', async (fate) => {
      const { queue, exchange, dead, place } = await shop(site);
      const parkOn = fate === 'parked' ? await site.queue() : dead;
      await place('x');
      const retry = retryPolicy({ attempts: 1, ...(fate === 'parked' ? { parkOn } : { finally: 'reject' }) });
      const { session } = await site.open();
      const consumer = await session.consume({ queue }, fail, { retry });
      await eventually(() => depthOf(site, parkOn)).toBe(1);
      await consumer.close();
      cleanUpAfter(site, queue, []);
      expect((await site.cli(['unpark', '--queue', parkOn]).ended).lines).toEqual(['moved 1 message']);
      const { value: back } = await session.messages({ queue }).next();
      expect(retryHistory(back.message)).toEqual({ queue, exchange, routingKey: 'order.paid', attempts: 0 });
      back.reject();
      expect((await site.take(dead, 1))[0].routingKey).toBe('order.paid');
    });

    test('unpark keeps a message whose queue has gone', async () => {
      const parkOn = await site.queue([{ body: 'x', headers: { 'parked-queue': site.name() } }]);
      const { code, stderr } = await site.cli(['unpark', '--queue', parkOn]).ended;
      expect([code, stderr]).toEqual([1, expect.stringContaining('could not be moved')]);
      expect(await site.left(parkOn)).toEqual(['x']);
    });

    test.each(['deleteQueue', 'deleteExchange'])('a wait queue is made again after %s', async (remove) => {
      const { queue, dead, place } = await shop(site, { deliveryLimit: 0 });
      let runs = 0;
      const { errors } = await consumeWith(queue, () => fail(runs++), { schedule: ['10ms'], finally: 'reject' });
      await site.withSession((session) => session[remove](`${queue}.wait.10ms`));
      await place('x');
      const [{ message }] = await site.take(dead, 1);
      expect([runs, deathsOf(message)[0].reason]).toEqual([2, 'rejected']);
      expect(errors.map(({ message }) => message)).toContainEqual(expect.stringContaining('the retry policy failed'));
    });

    test('while its wait queue is full, a message is kept, and no delivery limit drops it', async () => {
      const [queue, parkOn] = [await site.queue([], { type: 'quorum', deliveryLimit: 0 }), await site.queue()];
      const wait = `${queue}.wait.1h`;
      await site.withSession(async (session) => {
        await session.declareQueue(wait, { maxLength: 1, overflow: 'reject-publish' });
        await session.declareExchange(wait, { type: 'fanout' });
        await session.bindQueue({ queue: wait, exchange: wait });
      });
      await site.send({ queue: wait }, ['first']);
      await site.send({ queue }, ['x']);
      let runs = 0;
      const retry = { schedule: ['1h'], parkOn, declare: false };
      const { connection, errors } = await consumeWith(queue, () => fail(runs++), retry, { prefetch: 1 });
      await eventually(() => errors.filter(({ cause }) => cause?.code === 'REFUSED').length).toBeGreaterThan(2);
      expect(connection.health().problems).toMatchObject([{ reason: 'stalled' }]);
      const taken = await site.take(wait, 2);
      expect([taken.map(({ message }) => String(message.body)), runs]).toEqual([['first', 'x'], 1]);
      await eventually(() => connection.health().ok).toBe(true);
    });

    test('a missing queue, or a missing wait queue that may not be declared, fails the opening', async () => {
      const [queue, missing, { session }] = [await site.queue(), site.name(), await site.open()];
      const consume = (name, declare) =>
        session.consume({ queue: name }, fail, {
          retry: retryPolicy({ schedule: ['1s'], finally: 'reject', declare }),
        });
      await expect(consume(queue, false)).rejects.toThrow(`${queue}.wait.1s`);
      await expect(consume(missing, true)).rejects.toMatchObject({ code: 'NOT_FOUND' });
      await expect(session.checkQueue(`${missing}.wait.1s`)).rejects.toMatchObject({ code: 'NOT_FOUND' });
    });
  });
}
