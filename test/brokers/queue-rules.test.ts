// The queue's rules apply, and another client on the same queue sees nothing odd.
import { setTimeout as delay } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { exclusiveQueue, retryPolicy } from '../../src/index.js';
import { artemis, rabbitmq, uniqueName } from '../support/brokers.js';
import { eventually, numbers, PROTOCOLS, proxied, textOf, watched } from '../support/recovery.js';
import { artemisWitness, READ_ONLY, texts, witnessed } from '../support/witness.js';

const retryDelay = { min: 1, max: 5 };

/** A handler that throws on its first `failures` runs and then does `finale`. `runs` has what it was given. */
function failing(failures, finale = (_delivery) => {}) {
  const runs = [];
  const handler = (delivery) => {
    if (runs.push(delivery) <= failures) throw new Error('not yet');
    finale(delivery);
  };
  return { runs, handler };
}

describe.skipIf(!rabbitmq.managed).each(PROTOCOLS)('RabbitMQ over %s', (protocol) => {
  describe.each([
    ['every permission', {}],
    ['a login that may only read', READ_ONLY],
  ])('with %s', (_, permissions) => {
    async function setUp() {
      const witness = await witnessed();
      const { url } = await witness.login(permissions);
      return { witness, ...(await watched(url, { protocol })) };
    }

    test('a message that fails seven times and is then rejected is dead-lettered, under its own key', async () => {
      const { witness, session } = await setUp();
      const { exchange, queue, dead } = await witness.deadLettering('quorum');
      await witness.fill({ exchange, key: 'order.paid' }, ['42'], { messageId: 'id', headers: { tenant: 'blue' } });
      const { runs, handler } = failing(7, (delivery) => delivery.reject());
      await session.consume({ queue }, handler, { retryDelay });

      const [{ fields, properties, content }] = await witness.expectLeft(dead, 1);
      expect(runs).toHaveLength(8);
      expect([fields.routingKey, String(content), properties.messageId]).toEqual(['order.paid', '42', 'id']);
      expect(properties.headers['x-death']).toMatchObject([{ reason: 'rejected', exchange, count: 1 }]);
      const added = Object.keys(properties.headers).filter(
        (name) => !/^x-(\w+-death-|death$|delivery-count$)/.test(name),
      );
      expect(added).toEqual(['tenant']);
    });

    test.each(['an argument', 'a policy'])('each delivery limit from 1 to 10, as %s, is met exactly', async (means) => {
      const { witness, session } = await setUp();
      const limits = numbers(10, 1);
      const failUnder = async (limit) => {
        const name = uniqueName('limited');
        if (means === 'a policy') await witness.policy(name, { 'delivery-limit': limit });
        const table = means === 'a policy' ? {} : { 'x-delivery-limit': limit };
        const { exchange, queue, dead } = await witness.deadLettering('quorum', table, name);
        await witness.fill({ exchange, key: 'order.paid' }, ['42']);
        const { runs, handler } = failing(Infinity);
        await session.consume({ queue }, handler, { retryDelay });
        const [{ properties }] = await witness.expectLeft(dead, 1);
        return { reason: properties.headers['x-first-death-reason'], counts: runs.map((run) => run.deliveryCount) };
      };
      expect(await Promise.all(limits.map(failUnder))).toEqual(
        limits.map((limit) => ({ reason: 'delivery_limit', counts: numbers(limit + 1) })),
      );
    });

    test('the stock limit of 20 outlasts 60 quick failures, and no copy is made', async () => {
      const { witness, session } = await setUp();
      const { exchange, queue, dead } = await witness.deadLettering('quorum');
      await witness.fill({ exchange, key: 'order.paid' }, ['42']);
      const { runs, handler } = failing(60);
      const consumer = await session.consume({ queue }, handler, { retryDelay });
      await eventually(() => expect(runs).toHaveLength(61));
      await consumer.close();

      // A copy would count from 0 again.
      const counts = runs.map((run) => run.deliveryCount);
      expect(counts).toEqual(counts.toSorted((a, b) => a - b));
      expect(runs.at(-1)).toMatchObject({ exchange, routingKey: 'order.paid' });
      expect([await witness.ready(queue), await witness.ready(dead)]).toEqual([0, 0]);
    });

    test('40 loops that each take one message from a quorum queue get all 40, in order', async () => {
      const { witness, session } = await setUp();
      const queue = await witness.queue('quorum');
      await witness.fill(queue, texts(40));
      const taken = [];
      for (const _ of numbers(40)) {
        for await (const delivery of session.messages({ queue })) {
          taken.push(textOf(delivery));
          delivery.accept();
          break;
        }
      }
      expect(taken).toEqual(texts(40));
      expect(await witness.ready(queue)).toBe(0);
    });

    test.each(['classic', 'quorum'])('a retry policy can end by rejecting, on a %s queue', async (type) => {
      const { witness, session } = await setUp();
      const { exchange, queue, dead } = await witness.deadLettering(type);
      await witness.fill({ exchange, key: 'order.paid' }, ['42']);
      const { runs, handler } = failing(Infinity);
      await session.consume({ queue }, handler, { retry: retryPolicy({ attempts: 3, backoff: 1, finally: 'reject' }) });

      const [{ fields, properties }] = await witness.expectLeft(dead, 1);
      expect(runs).toHaveLength(3);
      expect([fields.routingKey, properties.headers['x-first-death-reason']]).toEqual(['order.paid', 'rejected']);
    });
  });

  test.each(['classic', 'quorum'])(
    'equal messages on a %s queue do not lengthen one another’s delays',
    async (type) => {
      const witness = await witnessed();
      const { session } = await watched(rabbitmq.url, { protocol });
      const queue = await witness.queue(type);
      await witness.fill(queue, Array(40).fill('the same'));
      let handled = 0;
      const failOnce = ({ redelivered }) => {
        if (!redelivered) throw new Error('not yet');
        handled++;
      };
      // One delay that doubled for them all would reach the hour.
      await session.consume({ queue }, failOnce, { prefetch: 40, retryDelay: { min: 1, max: 3_600_000 } });
      await eventually(() => expect(handled).toBe(40));
    },
  );

  test.each([1, 10])('%i busy handlers have 15 more messages waiting for them', async (concurrency) => {
    const witness = await witnessed();
    const { session } = await watched(rabbitmq.url, { protocol });
    const queue = await witness.queue('quorum');
    await witness.fill(queue, texts(100));
    await session.consume({ queue }, () => new Promise(() => {}), { concurrency });
    await witness.expectLeft(queue, 100 - concurrency - 15);
  });

  describe('a consumer that cannot handle takes nothing on a new link', () => {
    /** Five breaks would take every prefetched message past the limit of two. */
    async function breakRepeatedly(begin) {
      const witness = await witnessed();
      const { session, bounce } = await proxied(rabbitmq.url, { protocol });
      const { exchange, queue, dead } = await witness.deadLettering('quorum', { 'x-delivery-limit': 2 });
      const handled = new Set();
      const fill = () => witness.fill({ exchange, key: 'order.paid' }, texts(10));
      const goOn = await begin({ session, queue, fill, handle: (delivery) => void handled.add(textOf(delivery)) });
      for (const _ of numbers(5)) {
        await bounce();
        // Time for a new link to take what it should not.
        await delay(100);
        await eventually(async () => expect(await witness.ready(queue)).toBe(10));
      }
      goOn();
      await eventually(() => expect(handled).toEqual(new Set(texts(10))));
      expect(await witness.ready(dead)).toBe(0);
    }

    test('while it is paused', () =>
      breakRepeatedly(async ({ session, queue, fill, handle }) => {
        const consumer = await session.consume({ queue }, handle);
        consumer.pause();
        await fill();
        return () => consumer.resume();
      }));

    test('while all its handlers are stuck', () =>
      breakRepeatedly(async ({ session, queue, fill, handle }) => {
        const releases = [];
        const stickTwice = (delivery) =>
          releases.length < 2 ? new Promise((release) => releases.push(release)) : handle(delivery);
        await session.consume({ queue }, stickTwice, { concurrency: 2 });
        await fill();
        await eventually(() => expect(releases).toHaveLength(2));
        return () => releases.map((release) => release());
      }));

    test('while the body of its loop is stuck', () =>
      breakRepeatedly(async ({ session, queue, fill, handle }) => {
        const loop = session.messages({ queue });
        await fill();
        await loop.next();
        return async () => {
          for await (const delivery of loop) if (delivery.accept()) handle(delivery);
        };
      }));
  });

  test('a stream cannot take a message back, and requeue says so', async () => {
    const witness = await witnessed();
    const { session } = await watched(rabbitmq.url, { protocol });
    const queue = await witness.queue('stream');
    await witness.fill(queue, texts(40));
    const answers = [];
    // More than a prefetch of them, so the consumer must also go on.
    await session.consume({ queue }, (delivery) => void answers.push(delivery.requeue()), { offset: 'first' });
    await eventually(() => expect(answers).toEqual(Array(40).fill(false)));
  });

  test('pausing a presettled consumer keeps its auto-delete queue, and what comes meanwhile', async () => {
    const witness = await witnessed();
    const { session, errors } = await watched(rabbitmq.url, { protocol });
    const exchange = await witness.exchange('fanout');
    const handled = [];
    const handler = (delivery) => void handled.push(textOf(delivery));
    const consumer = await session.consume(exclusiveQueue({ bind: { exchange } }), handler, { settle: 'none' });
    consumer.pause();
    await session.checkExchange(exchange);
    await witness.fill({ exchange, key: '' }, texts(5));
    expect(handled).toEqual([]);
    consumer.resume();
    await eventually(() => expect(handled).toEqual(texts(5)));
    expect(errors).toEqual([]);
  });
});

test.skipIf(!artemis.managed)('Artemis: a queue on an address of another name keeps a message that fails', async () => {
  const witness = await witnessed(artemisWitness);
  const { session } = await watched(artemis.url, { protocol: '1.0' });
  const address = uniqueName('address');
  const queue = await witness.queue({ address });
  await witness.fill(address, ['42']);
  const { runs, handler } = failing(6);
  await session.consume({ queue }, handler, { retryDelay });
  await eventually(() => expect(runs.map(textOf)).toEqual(Array(7).fill('42')));
  await eventually(async () => expect(await witness.count(queue)).toBe(0));
});
