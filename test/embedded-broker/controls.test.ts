import { describe, expect, onTestFinished, test } from 'vitest';
import { startBroker, startBrokerThread } from '../../src/broker/index.js';
import { bodies, client, ownBroker, PROTOCOLS } from './support.js';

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
