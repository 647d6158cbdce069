import { describe, expect, test } from 'vitest';
import { bodies, client, eventually } from '../support.js';

const deathsOf = ({ message }) =>
  (message.annotations?.['x-opt-deaths'] ?? message.headers['x-death']).map((death) => death.value ?? death);

export function queueArgumentBehaviour(url, protocol) {
  async function open(type, table) {
    const ours = await client(url(), protocol);
    const dead = await ours.queue();
    const name = await ours.queue({
      type,
      arguments: { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': dead, ...table },
    });
    const take = async (queue, total) => (await ours.listen(queue)).until(total);
    /** One at a time, so that a refusal cannot overtake a message. */
    async function outcomesOf(...messages) {
      const outcomes = [];
      for (const message of messages)
        outcomes.push(
          await ours.send(name, message).then(
            () => 'ok',
            ({ code }) => code,
          ),
        );
      return outcomes;
    }
    return { ...ours, name, dead, take, outcomesOf };
  }

  describe.each(['classic', 'quorum'])('a %s queue', (type) => {
    test('expires a message by x-message-ttl, even if its own TTL is longer', async () => {
      const { name, dead, send, take } = await open(type, { 'x-message-ttl': 30 });
      await send(name, 'a', { body: 'b', ttl: 600_000 });
      const got = await take(dead, 2);
      expect(got.map(deathsOf)).toMatchObject(Array(2).fill([{ queue: name, reason: 'expired', count: 1 }]));
      const ownTtls = got.map(deathsOf).map(([death]) => death.ttl ?? death['original-expiration']);
      expect(ownTtls).toEqual([undefined, protocol === '1.0' ? 600_000 : '600000']);
    });

    test('expires a message by its own TTL, if that is shorter', async () => {
      const { name, dead, send, take, count } = await open(type, { 'x-message-ttl': 600_000 });
      await send(name, { body: 'short', ttl: 20 }, 'long');
      expect(bodies(await take(dead, 1))).toEqual(['short']);
      await eventually(() => count(name)).toBe(1);
    });

    test('is deleted when it has been unused for x-expires', async () => {
      const { name, session, dead, count, send } = await open(type, { 'x-expires': 500 });
      const publisher = await session.publisher({ exchange: '' });
      await send(name, 'lost');
      // Publishing does not count as use, as a passive declare would.
      await eventually(() => publisher.send({ key: name, body: 'a' }).catch(({ code }) => code)).toBe('UNROUTABLE');
      expect(await count(dead)).toBe(0);
    });

    test.each([{ 'x-max-length': 2 }, { 'x-max-length-bytes': 2500 }])('drops its head at %o', async (limit) => {
      const { name, dead, take, outcomesOf } = await open(type, limit);
      const sent = ['a', 'b', 'c', 'd'].map((letter) => letter.repeat(1000));
      expect(await outcomesOf(...sent)).toEqual(['ok', 'ok', 'ok', 'ok']);
      const dropped = await take(dead, 2);
      expect(bodies(dropped)).toEqual(sent.slice(0, 2));
      expect(deathsOf(dropped[0])).toMatchObject([{ reason: 'maxlen' }]);
      expect(bodies(await take(name, 2))).toEqual(sent.slice(2));
    });

    test('does not count against its limit what consumers hold', async () => {
      const { name, dead, send, listen, count } = await open(type, { 'x-max-length': 1 });
      const { until } = await listen(name);
      await send(name, 'first');
      await until(1);
      await send(name, 'a', 'b', 'c');
      expect(bodies(await until(4))).toEqual(['first', 'a', 'b', 'c']);
      expect(await count(dead)).toBe(0);
    });

    test('gives all its messages to a single active consumer, and then to the next', async () => {
      const { name, send, listen, session } = await open(type, { 'x-single-active-consumer': true });
      const [first, second] = [await listen(name), await listen(name)];
      await eventually(async () => (await session.checkQueue(name)).consumerCount).toBe(type === 'quorum' ? 1 : 2);
      await send(name, 'a', 'b', 'c');
      for (const delivery of await first.until(3)) delivery.accept();
      await first.consumer.close();
      await send(name, 'd');
      expect(bodies(await second.until(1))).toEqual(['d']);
    });
  });

  test('a message expires only at the head of its queue', async () => {
    const { name, dead, send, take, count, queue, listen } = await open('classic', {});
    const timed = await queue({
      arguments: { 'x-message-ttl': 50, 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': dead },
    });
    await send(name, 'lasting', { body: 'stuck', ttl: 1 });
    await send(timed, 'later');
    const { until } = await listen(dead);
    expect(bodies(await until(1))).toEqual(['later']);
    expect(await count(name)).toBe(2);
    expect(bodies(await take(name, 1))).toEqual(['lasting']);
    expect(bodies(await until(2))).toEqual(['later', 'stuck']);
  });

  test('with a TTL of 0, a message is delivered at once or never', async () => {
    const { name, dead, send, take, listen, count } = await open('classic', { 'x-message-ttl': 0 });
    await send(name, 'unheard');
    expect(bodies(await take(dead, 1))).toEqual(['unheard']);
    const { until } = await listen(name);
    await count(name);
    await send(name, 'heard');
    expect(bodies(await until(1))).toEqual(['heard']);
  });

  test.each([
    ['reject-publish', []],
    ['reject-publish-dlx', ['c']],
  ])('a full classic queue with %s refuses the newest', async (overflow, deadLetters) => {
    const { name, dead, takeAll, count, outcomesOf } = await open('classic', {
      'x-max-length': 2,
      'x-overflow': overflow,
    });
    expect(await outcomesOf('a', 'b', 'c')).toEqual(['ok', 'ok', 'REFUSED']);
    expect(bodies(await takeAll(name))).toEqual(['a', 'b']);
    expect(await outcomesOf('d')).toEqual(['ok']);
    await eventually(() => count(dead)).toBe(deadLetters.length);
    expect(bodies(await takeAll(dead))).toEqual(deadLetters);
  });

  test('a quorum queue with reject-publish refuses once it is over its limit', async () => {
    const { outcomesOf } = await open('quorum', { 'x-max-length': 2, 'x-overflow': 'reject-publish' });
    expect(await outcomesOf('a', 'b', 'c', 'd')).toEqual(['ok', 'ok', 'ok', 'REFUSED']);
  });

  test('a message that one queue refuses still reaches the others', async () => {
    const { name, dead, session, exchange, send, count } = await open('classic', {
      'x-max-length': 0,
      'x-overflow': 'reject-publish',
    });
    const fanout = await exchange('fanout');
    for (const queue of [name, dead]) await session.bindQueue({ queue, exchange: fanout });
    await expect(send({ exchange: fanout }, 'a')).rejects.toMatchObject({ code: 'REFUSED' });
    await eventually(() => count(dead)).toBe(1);
  });

  test('a classic queue delivers by priority, up to x-max-priority', async () => {
    const { name, send, takeAll } = await open('classic', { 'x-max-priority': 5 });
    await send(name, 'none', ...[0, 3, 5, 9, 1].map((priority) => ({ body: String(priority), priority })));
    expect(bodies(await takeAll(name))).toEqual(['5', '9', '3', '1', 'none', '0']);
  });

  test('a quorum queue delivers two messages of high priority for each normal one', async () => {
    const { name, send, take } = await open('quorum', {});
    await send(name, ...[0, 4, 1, 5, 6, 7, 8, 9].map((priority) => ({ body: String(priority), priority })));
    expect(bodies(await take(name, 8)).join('')).toBe('56078491');
  });

  test('a dead letter that would go round for ever is dropped, but not one that a consumer rejects', async () => {
    const { session, queue, exchange, send, listen, count } = await client(url(), protocol);
    const [toWait, toWork] = [await exchange('fanout'), await exchange('fanout')];
    const work = await queue({ arguments: { 'x-dead-letter-exchange': toWait } });
    const wait = await queue({ arguments: { 'x-dead-letter-exchange': toWork, 'x-message-ttl': 10 } });
    await session.bindQueue({ queue: wait, exchange: toWait });
    for (const name of [work, wait]) await session.bindQueue({ queue: name, exchange: toWork });
    const { until } = await listen(work);
    await send(work, 'a');
    (await until(1))[0].reject();
    (await until(2))[1].reject();
    expect(deathsOf((await until(3))[2])).toMatchObject([
      { queue: wait, reason: 'expired', count: 2 },
      { queue: work, reason: 'rejected', count: 2 },
    ]);
    expect(await count(wait)).toBe(0);
  });
}
