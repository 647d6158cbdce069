import { describe, expect, onTestFinished, test } from 'vitest';
import { startBroker, startBrokerThread } from '../../src/broker/index.js';
import { bodies, client, eventually, ownBroker, PROTOCOLS } from './support.js';

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const expiringTo = (queue, ttl) => ({
  arguments: { 'x-message-ttl': ttl, 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': queue },
});

describe.each([startBroker, startBrokerThread].map((start) => [start.name, start]))('%s', (_name, start) => {
  test.each(PROTOCOLS)('a message published over %s waits an hour, in plain sight', async (protocol) => {
    const broker = await start();
    onTestFinished(broker.close);
    const { queue, send } = await client(broker.url, protocol);
    const work = await queue();
    const wait = await queue(expiringTo(work, HOUR));
    await send(wait, { body: 'later', messageId: 'm', headers: { n: 1 } });
    await broker.advanceClock(59 * MINUTE);
    const waiting = await broker.inspectQueue(wait);
    expect(waiting).toMatchObject({ name: wait, arguments: { 'x-message-ttl': HOUR }, consumerCount: 0 });
    expect(waiting.messages).toMatchObject([
      { body: Buffer.from('later'), routingKey: wait, properties: { messageId: 'm', headers: { n: 1 } } },
    ]);
    expect(Math.ceil(waiting.messages[0].expiresIn / MINUTE)).toBe(1);
    await broker.advanceClock(MINUTE);
    expect((await broker.inspectQueue(wait)).messages).toEqual([]);
    const [{ properties }] = (await broker.inspectQueue(work)).messages;
    expect(properties.headers['x-death']).toMatchObject([{ queue: wait, reason: 'expired', count: 1 }]);
    expect(Math.round((properties.headers['x-death'][0].time - Date.now()) / HOUR)).toBe(1);
  });

  test.each(PROTOCOLS)('over %s, a cut requeues what was held, and a client recovers', async (protocol) => {
    const broker = await start();
    onTestFinished(broker.close);
    const { queue, send, listen } = await client(broker.url, protocol, { recovery: {} });
    const name = await queue();
    const { until } = await listen(name);
    await send(name, 'a');
    await until(1);
    expect(await broker.cutConnections()).toBe(1);
    expect((await until(2)).map(({ redelivered }) => redelivered)).toEqual([false, true]);
  });

  test.each(PROTOCOLS)(
    'over %s, an alarm holds messages back until it is cleared, and consumers go on',
    async (protocol) => {
      const broker = await start();
      onTestFinished(broker.close);
      const [publishing, consuming] = [await client(broker.url, protocol), await client(broker.url, '0-9-1')];
      const name = await publishing.queue();
      const publisher = await publishing.session.publisher({ queue: name });
      await publisher.send({ body: 'before' });
      await broker.raiseAlarm();
      const confirmed = [];
      const sending = Promise.all(['a', 'b'].map((body) => publisher.send({ body }).then(() => confirmed.push(body))));
      await eventually(() => (protocol === '1.0' ? publisher.heldBy : publishing.connection.blocked)).toMatch(
        /alarm|memory/,
      );
      expect([bodies(await consuming.takeAll(name)), confirmed]).toEqual([['before'], []]);
      await broker.clearAlarm();
      await sending;
      expect(bodies(await consuming.takeAll(name))).toEqual(['a', 'b']);
    },
  );

  test('a control that cannot be obeyed says why', async () => {
    const broker = await start();
    onTestFinished(broker.close);
    await expect(broker.inspectQueue('none')).rejects.toMatchObject({ code: 'NOT_FOUND' });
    await expect(broker.advanceClock(-1)).rejects.toThrow('millis must be');
    await broker.close();
    await expect(broker.advanceClock(1)).rejects.toMatchObject({ code: 'CLOSED' });
  });
});

test('one move of the clock takes a message through each wait in turn, and no further', async () => {
  const broker = await ownBroker();
  const { queue, send, listen } = await client(broker.url, '0-9-1');
  const work = await queue({ arguments: { 'x-message-ttl': MINUTE } });
  const second = await queue(expiringTo(work, HOUR));
  const first = await queue(expiringTo(second, HOUR));
  const { until } = await listen(work);
  await send(first, 'a');
  await broker.advanceClock(1.5 * HOUR);
  expect(Math.ceil((await broker.inspectQueue(second)).messages[0].expiresIn / MINUTE)).toBe(30);
  await broker.advanceClock(5 * HOUR);
  expect(bodies(await until(1))).toEqual(['a']);
  expect(await broker.inspectQueue(work)).toMatchObject({ consumerCount: 1, unsettledCount: 1, messages: [] });
});

test('a queue expires only once it has been unused for the whole time', async () => {
  const broker = await ownBroker();
  const { queue, listen, count } = await client(broker.url, '0-9-1');
  const name = await queue({ arguments: { 'x-expires': HOUR } });
  const { consumer } = await listen(name);
  await broker.advanceClock(2 * HOUR);
  await consumer.close();
  await broker.advanceClock(59 * MINUTE);
  await count(name);
  await broker.advanceClock(59 * MINUTE);
  await broker.inspectQueue(name);
  await broker.advanceClock(MINUTE);
  await expect(broker.inspectQueue(name)).rejects.toMatchObject({ code: 'NOT_FOUND' });
});

test('a dead letter that must arrive at least once is kept until a queue takes it', async () => {
  const broker = await ownBroker();
  const { session, queue, send, count, takeAll } = await client(broker.url, '0-9-1');
  const table = { 'x-dead-letter-strategy': 'at-least-once', 'x-overflow': 'reject-publish' };
  const wait = await queue({ type: 'quorum', arguments: { ...expiringTo('late', MINUTE).arguments, ...table } });
  await send(wait, 'a');
  await broker.advanceClock(HOUR);
  await session.declareQueue('late');
  expect([await count(wait), await count('late')]).toEqual([0, 0]);
  await broker.advanceClock(3 * MINUTE);
  expect(bodies(await takeAll('late'))).toEqual(['a']);
});

test('two full queues that dead-letter to each other come to rest', async () => {
  const broker = await ownBroker();
  const { session, send, count } = await client(broker.url, '0-9-1');
  const size = 10_000;
  for (const [name, other] of ['ab', 'ba']) {
    await session.declareQueue(name, { arguments: { ...expiringTo(other, HOUR).arguments, 'x-max-length': size } });
    await send(name, ...Array(size).fill('old'));
  }
  await send('a', 'new');
  expect([await count('a'), await count('b')]).toEqual([size, size]);
});

test('a look into a queue lists by age, in any virtual host, and takes nothing', async () => {
  const broker = await ownBroker({ vhosts: ['shop'] });
  const { queue, send, takeAll } = await client(`${broker.url}/shop`, '1.0');
  const name = await queue({ arguments: { 'x-max-priority': 2 } });
  await send(name, 'old', { body: 'urgent', priority: 2 });
  const { messages } = await broker.inspectQueue(name, { vhost: 'shop' });
  expect(messages.map(({ body }) => String(body))).toEqual(['old', 'urgent']);
  expect(bodies(await takeAll(name))).toEqual(['urgent', 'old']);
  await expect(broker.inspectQueue(name)).rejects.toThrow("in vhost '/'");
  await expect(broker.inspectQueue(name, { vhost: 'other' })).rejects.toThrow("vhost 'other' not found");
});
