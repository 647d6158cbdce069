// A refusal harms nothing beside it, though on 0-9-1 the broker answers one by closing the whole channel.
import { describe, expect, test } from 'vitest';
import { rabbitmq, uniqueName } from '../support/brokers.js';
import { eventually, numbers, outcomeOf, PROTOCOLS, textOf, watched } from '../support/recovery.js';
import { READ_ONLY, witnessed } from '../support/witness.js';

describe.skipIf(!rabbitmq.managed).each(PROTOCOLS)('RabbitMQ over %s', (protocol) => {
  // Over 1.0 it is the link that is refused, before anything is sent.
  const refusal = protocol === '0-9-1' ? 'REFUSED' : 'NOT_FOUND';

  async function sendNowhere(session) {
    const publisher = await session.publisher({ exchange: uniqueName('missing'), key: 'any' });
    await publisher.send({ body: 'x' }).finally(() => publisher.close());
  }

  test('a handler that catches a refused send on its own session runs once', async () => {
    const witness = await witnessed();
    const { session } = await watched(rabbitmq.url, { protocol });
    const { exchange, queue, dead } = await witness.deadLettering('quorum');
    await witness.fill({ exchange, key: 'order.paid' }, ['first', 'second']);
    const runs = [];
    const consumer = await session.consume({ queue }, async (delivery) => {
      runs.push([textOf(delivery), await outcomeOf(sendNowhere(session))]);
    });
    await eventually(() => expect(runs.length).toBeGreaterThanOrEqual(2));
    await consumer.close();

    expect(runs).toEqual([
      ['first', refusal],
      ['second', refusal],
    ]);
    expect([await witness.ready(queue), await witness.ready(dead)]).toEqual([0, 0]);
  });

  test.each([65_536, 4096])('refused sends beside a consumer of %i-byte messages cost it nothing', async (size) => {
    const witness = await witnessed();
    const { session, states, errors } = await watched(rabbitmq.url, { protocol });
    const queue = await witness.queue();
    const count = 600;
    await witness.fill(
      queue,
      numbers(count).map((number) => String(number).padEnd(size)),
    );
    const handled = [];
    const outcomes = [];
    const handler = async (delivery) => {
      if (handled.push(Number(textOf(delivery))) % 100 === 1) outcomes.push(await outcomeOf(sendNowhere(session)));
    };
    const consumer = await session.consume({ queue }, handler, { prefetch: 200 });
    await eventually(() => expect(handled.length).toBeGreaterThanOrEqual(count));
    await consumer.close();

    expect(handled).toEqual(numbers(count));
    expect(outcomes).toEqual(Array(6).fill(refusal));
    expect(states).not.toContain('recovering');
    expect(errors.filter(({ scope }) => scope === 'connection')).toEqual([]);
    expect(await witness.ready(queue)).toBe(0);
  });

  test.each([
    ['a consumer of a missing queue', (session) => session.consume({ queue: uniqueName('missing') }, () => {})],
    ['a check of a missing queue', (session) => session.checkQueue(uniqueName('missing'))],
  ])('%s takes no delivery from a consumer on the same session', async (_, refused) => {
    const witness = await witnessed();
    const { session } = await watched(rabbitmq.url, { protocol });
    const queue = await witness.queue('quorum');
    await witness.fill(queue, ['held']);
    const loop = session.messages({ queue });
    const { value: delivery } = await loop.next();
    await expect(refused(session)).rejects.toMatchObject({ code: 'NOT_FOUND' });
    expect(delivery.accept()).toBe(true);
    await loop.close();
    expect(await witness.ready(queue)).toBe(0);
  });

  test('a send that the login may not make takes no delivery from a consumer on the same session', async () => {
    const witness = await witnessed();
    const { session } = await watched((await witness.login(READ_ONLY)).url, { protocol });
    const [queue, exchange] = [await witness.queue('quorum'), await witness.exchange()];
    await witness.fill(queue, ['held']);
    const loop = session.messages({ queue });
    const { value: delivery } = await loop.next();
    const sent = session.publisher({ exchange, key: 'any' }).then((publisher) => publisher.send({ body: 'x' }));
    expect(await outcomeOf(sent)).toMatch(/REFUSED$/);
    expect(delivery.accept()).toBe(true);
    await loop.close();
    expect(await witness.ready(queue)).toBe(0);
  });

  test('2,000 consuming sessions fit on one connection', async () => {
    const witness = await witnessed();
    const { connection } = await watched(rabbitmq.url, { protocol });
    const queue = await witness.queue();
    await Promise.all(numbers(2000).map(async () => (await connection.openSession()).consume({ queue }, () => {})));
    expect(await witness.consumers(queue)).toBe(2000);
    await connection.close();
  });
});
