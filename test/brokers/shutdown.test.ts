// What a close finishes, what it gives back, and what it says of the rest.
import { setTimeout as delay } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { openRequester, sharedQueue } from '../../src/index.js';
import { rabbitmq } from '../support/brokers.js';
import { eventually, outcomeOf, PROTOCOLS, proxied, textOf, watched } from '../support/recovery.js';
import { bodiesOf, texts, witnessed } from '../support/witness.js';

const abandoned = (errors) => errors.filter(({ code }) => code === 'ABANDONED');

/** A handler whose runs all wait for `release`, and then do `rest`. */
function held(rest = (_delivery) => {}) {
  const started = [];
  let release;
  const released = new Promise((resolve) => {
    release = resolve;
  });
  const handler = async (delivery) => {
    started.push(textOf(delivery));
    await released;
    await rest(delivery);
  };
  return { handler, release, started, hasStarted: (count) => eventually(() => expect(started).toHaveLength(count)) };
}

describe.skipIf(!rabbitmq.managed).each(PROTOCOLS)('RabbitMQ over %s', (protocol) => {
  async function setUp(type, count) {
    const witness = await witnessed();
    const queue = await witness.queue(type);
    await witness.fill(queue, texts(count));
    return { witness, queue, ...(await watched(rabbitmq.url, { protocol })) };
  }

  describe.each(['connection', 'session', 'consumer'])('closing the %s', (closing) => {
    test.each(['classic', 'quorum'])(
      'keeps what 100 handlers finish, and returns the rest of a %s queue in order',
      async (type) => {
        const { witness, queue, connection, session, errors } = await setUp(type, 150);
        await session.consume({ queue: await witness.queue() }, () => {});
        const { handler, release, started, hasStarted } = held();
        const consumer = await session.consume({ queue }, handler, { concurrency: 100 });
        await hasStarted(100);
        const closed = { connection, session, consumer }[closing].close();
        release();
        await closed;

        expect(started).toEqual(texts(100));
        expect(bodiesOf(await witness.expectLeft(queue, 50))).toEqual(texts(50, 100));
        expect(errors).toEqual([]);
      },
    );

    test.each(['classic', 'quorum'])('passes a single-active-consumer %s queue to the next in order', async (type) => {
      const witness = await witnessed();
      const { connection, session, errors } = await watched(rabbitmq.url, { protocol });
      const table = { 'x-single-active-consumer': true };
      const queue = await witness.queue(type, table);
      await witness.fill(queue, texts(40));
      const { handler, release, hasStarted } = held();
      const consumer = await session.consume(sharedQueue(queue, { type, arguments: table }), handler);
      await hasStarted(1);
      const next = [];
      await witness.channel.consume(queue, (message) => message && next.push(message), { noAck: true });
      const closed = { connection, session, consumer }[closing].close();
      // Time for the next consumer to begin too soon.
      await delay(100);
      release();
      await closed;

      await eventually(() => expect(next).toHaveLength(39));
      expect(bodiesOf(next)).toEqual(texts(39, 1));
      expect(errors).toEqual([]);
      if (closing === 'consumer') await (await session.publisher({ queue })).send({ body: 'the session goes on' });
    });

    test('reports a handler that awaits the close as a likely cause of the deadline', async () => {
      const { witness, queue, connection, session, errors } = await setUp('quorum', 3);
      const { handler, release, hasStarted } = held(() => handle.close({ timeout: 100 }));
      const handle = { connection, session, consumer: await session.consume({ queue }, handler) }[closing];
      await hasStarted(1);
      release();
      await handle.closed;

      expect(abandoned(errors).map(({ message }) => message)).toEqual([expect.stringContaining('close()')]);
      expect(bodiesOf(await witness.expectLeft(queue, 3))).toEqual(texts(3));
    });
  });

  test.each(['connection', 'session'])(
    'nothing more is opened once a closing %s awaits its confirms',
    async (closing) => {
      const witness = await witnessed();
      const queue = await witness.queue();
      const { connection, session, proxy, errors } = await proxied(rabbitmq.url, { protocol });
      const publisher = await session.publisher({ queue });
      proxy.stall('toClient');
      const sent = outcomeOf(publisher.send({ body: 'x' }));
      const closed = { connection, session }[closing].close();
      await new Promise(setImmediate);
      // Nothing would wait for their handlers or their confirms.
      const late = [session.consume({ queue }, () => {}), session.publisher({ queue })];
      if (closing === 'connection') late.push(connection.openSession());
      expect(await Promise.all(late.map(outcomeOf))).toEqual(late.map(() => 'CLOSED'));
      proxy.resume();
      await closed;

      expect(await sent).toBe('confirmed');
      expect(errors).toEqual([]);
    },
  );

  test('a handler can still make a request while the connection closes', async () => {
    const { witness, queue, connection, session } = await setUp('quorum', 1);
    const service = await witness.queue();
    const answer = (request) => {
      const { replyTo, correlationId } = request?.properties ?? {};
      // A 1.0 client's reply address is a path.
      const to = replyTo && decodeURIComponent(replyTo.replace('/queues/', ''));
      if (to) witness.channel.sendToQueue(to, Buffer.from('answer'), { correlationId });
    };
    await witness.channel.consume(service, answer, { noAck: true });
    const requester = await openRequester(connection, { queue: service });
    const replies = [];
    const { handler, release, hasStarted } = held(async () => {
      await delay(100);
      replies.push(String((await requester.request({ body: 'question' })).body));
    });
    await session.consume({ queue }, handler);
    await hasStarted(1);
    const closed = connection.close();
    release();
    await closed;

    expect(replies).toEqual(['answer']);
    expect(await witness.ready(queue)).toBe(0);
  });

  test('a handler can still use a publisher of another session while the connection closes', async () => {
    const { witness, queue, connection, session } = await setUp('quorum', 1);
    const results = await witness.queue('quorum');
    const publisher = await (await connection.openSession()).publisher({ queue: results });
    const outcomes = [];
    const { handler, release, hasStarted } = held(async () => {
      await delay(100);
      outcomes.push(await outcomeOf(publisher.send({ body: 'result' })));
    });
    await session.consume({ queue }, handler);
    await hasStarted(1);
    const closed = connection.close();
    release();
    await closed;

    expect(outcomes).toEqual(['confirmed']);
    expect([await witness.ready(queue), await witness.ready(results)]).toEqual([0, 1]);
  });

  test('at the deadline, what was finished stays finished, and what was not is reported and goes back', async () => {
    const { witness, queue, connection, session, errors } = await setUp('quorum', 10);
    const { handler, release, hasStarted } = held((delivery) => Number(textOf(delivery)) >= 3 && new Promise(() => {}));
    await session.consume({ queue }, handler, { concurrency: 5 });
    await hasStarted(5);
    const closed = connection.close({ timeout: 500 });
    release();
    await closed;

    expect(abandoned(errors).map(({ message }) => message)).toEqual([expect.stringMatching(/\b2\b/)]);
    expect(bodiesOf(await witness.expectLeft(queue, 7))).toEqual(texts(7, 3));
  });

  test('closing a slow presettled consumer counts what it could not handle', async () => {
    const { witness, queue, session, errors } = await setUp('classic', 5000);
    let handled = 0;
    const handler = () => delay(20).then(() => handled++);
    const consumer = await session.consume({ queue }, handler, { settle: 'none', prefetch: 1000 });
    await eventually(() => expect(handled).toBeGreaterThan(1));
    await consumer.close({ timeout: 500 });
    await eventually(async () => expect(await witness.consumers(queue)).toBe(0));
    // The handler that was running at the deadline ends.
    await delay(50);

    const dropped = 5000 - handled - (await witness.ready(queue));
    expect(dropped).toBeGreaterThan(0);
    expect(abandoned(errors).map(({ message }) => message.replaceAll(',', ''))).toContainEqual(
      expect.stringMatching(new RegExp(`\\b${dropped}\\b`)),
    );
  });
});
