// Handlers that keep throwing or never get their turn, on brokers that drop a message after so many deliveries.
import { setTimeout as delay } from 'node:timers/promises';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { activemq, artemis, rabbitmq, uniqueName } from '../support/brokers.js';
import { eventually, numbers, PROTOCOLS, proxied, textOf, watched } from '../support/recovery.js';

const FAILURES = 45;

/** Fails `FAILURES` times on a virtual clock, and resolves to every attempt and to what was reported. */
async function failRepeatedly(session, queue) {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'] });
  onTestFinished(() => void vi.useRealTimers());
  const [attempts, reports] = [[], []];
  const onError = (error) => {
    reports.push(error);
    queueMicrotask(() => vi.advanceTimersToNextTimer());
  };
  let consumer;
  await new Promise((succeeded) => {
    const handler = (delivery) => {
      attempts.push({ delivery, at: Date.now() });
      if (attempts.length <= FAILURES) throw new Error('not yet');
      succeeded(undefined);
    };
    consumer = session.consume({ queue }, handler, { onError });
  });
  vi.useRealTimers();
  await (await consumer).close();
  expect(reports.map(({ message }) => message)).toEqual(Array(FAILURES).fill('a handler failed: not yet'));
  const delays = attempts.slice(1).map(({ at }, index) => at - attempts[index].at);
  for (const [index, waited] of delays.entries()) {
    const ceiling = Math.min(200 * 2 ** index, 30_000);
    expect(waited).toBeGreaterThanOrEqual(ceiling / 2 - 1);
    expect(waited).toBeLessThanOrEqual(ceiling + 1);
  }
  return attempts.map(({ delivery }) => delivery);
}

async function expectEmpty(session, queue) {
  await (await session.publisher({ queue })).send({ body: 'sentinel' });
  for await (const delivery of session.messages({ queue })) {
    delivery.accept();
    return expect(textOf(delivery)).toBe('sentinel');
  }
}

describe.skipIf(!rabbitmq.available).each(PROTOCOLS)('a quorum queue over %s', (protocol) => {
  async function declare(table = {}) {
    const { session } = await watched(rabbitmq.url, { protocol });
    const { name: queue } = await session.declareQueue(uniqueName('failing'), { type: 'quorum', arguments: table });
    onTestFinished(() => session.deleteQueue(queue));
    return { session, queue };
  }

  test('keeps a message through twice its limit of failures, once and unchanged', async () => {
    const [{ session, queue }, { queue: bystander }] = [await declare(), await declare()];
    await session.bindQueue({ queue, exchange: 'amq.direct', key: queue });
    const message = { body: 'x', messageId: 'id', contentType: 'text/plain', headers: { big: 2n ** 60n } };
    const { session: sender } = await watched(rabbitmq.url, { protocol: '0-9-1' });
    const publisher = await sender.publisher({ exchange: 'amq.direct', key: queue });
    await publisher.send({ ...message, headers: { ...message.headers, CC: [bystander] } });
    const deliveries = await failRepeatedly(session, queue);
    expect(Math.max(...deliveries.map(({ deliveryCount }) => deliveryCount))).toBe(5);
    expect(deliveries.at(-1)).toMatchObject({ exchange: 'amq.direct', routingKey: queue });
    expect(deliveries.at(-1).message.toObject()).toMatchObject({ ...message, body: Buffer.from('x'), durable: true });
    await expectEmpty(session, queue);
    await expectEmpty(session, bystander);
  });

  test.each(['cut', 'closed'])('keeps it when each consumer is %s before its delay is over', async (ending) => {
    const { session: witness, queue } = await declare({ 'x-delivery-limit': 7 });
    await (await witness.publisher({ queue })).send({ body: 'x' });
    const { session, bounce } = await proxied(rabbitmq.url, { protocol });
    const counts = [];
    const handler = ({ deliveryCount }) => {
      counts.push(deliveryCount);
      throw new Error('no');
    };
    let consumer = await session.consume({ queue }, handler);
    for (let seen = 0; counts.length < 20; seen = counts.length) {
      if (seen > 0 && ending === 'cut') await bounce();
      else if (seen > 0) consumer = await consumer.close().then(() => session.consume({ queue }, handler));
      // What comes with a high count is copied, and the copy comes at once.
      await eventually(() => expect(counts.length > seen && counts.at(-1) <= 5).toBe(true), 5000);
    }
    expect(Math.max(...counts)).toBeLessThan(8);
  });
});

for (const broker of [artemis, activemq]) {
  test.skipIf(!broker.available)(`${broker.name} keeps a message through ${FAILURES} failures`, async () => {
    const { session } = await watched(broker.url, { protocol: '1.0' });
    const queue = uniqueName('failing');
    // Artemis accepts and drops a second message with this header's value.
    const headers = { _AMQ_DUPL_ID: queue, kept: 1 };
    await (await session.publisher({ queue })).send({ body: 'x', messageId: queue, headers });
    const { message } = (await failRepeatedly(session, queue)).at(-1);
    expect([String(message.body), message.messageId, message.headers.kept]).toEqual(['x', queue, 1]);
    await expectEmpty(session, queue);
  });
}

const limited = [
  [rabbitmq, '0-9-1'],
  [rabbitmq, '1.0'],
  [artemis, '1.0'],
] as const;
for (const [broker, protocol] of limited) {
  test.skipIf(!broker.available).each(['cut', 'closed'])(
    `${broker.name} over ${protocol} keeps what waits in the prefetch of consumers that are %s after one message`,
    async (ending) => {
      const { session, bounce } = await proxied(broker.url, { protocol });
      const queue = uniqueName('prefetched');
      if (broker === rabbitmq) {
        await session.declareQueue(queue, { type: 'quorum' });
        onTestFinished(() => session.deleteQueue(queue));
      }
      const publisher = await session.publisher({ queue });
      await Promise.all(numbers(30).map((number) => publisher.send({ body: String(number) })));
      const seen = new Set();
      let loop = session.messages({ queue });
      while (seen.size < 30) {
        const { value: delivery } = await loop.next();
        seen.add(Number(textOf(delivery)));
        delivery.accept();
        // Stands for the rest of a slow job, during which the broker fills the prefetch.
        await delay(50);
        if (ending === 'cut') await bounce();
        else loop = await loop.close().then(() => session.messages({ queue }));
      }
      expect(seen).toEqual(new Set(numbers(30)));
    },
  );
}
