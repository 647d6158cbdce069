import { describe, expect, onTestFinished, test } from 'vitest';
import { wire } from '../../src/index.js';
import { recoveryScenarios } from '../client/recovery-scenarios.js';
import { Accounts } from '../support/accounts.js';
import { activemq, artemis, rabbitmq, uniqueName } from '../support/brokers.js';
import { eventually, numbers, PROTOCOLS, proxied, textOf, watched } from '../support/recovery.js';

function rawOffset(protocol, offset) {
  const name = 'rabbitmq:stream-offset-spec';
  const custom = { [name]: wire.described(name, offset) };
  return protocol === '1.0' ? { filter: { custom } } : { arguments: { 'x-stream-offset': offset } };
}

describe.skipIf(!rabbitmq.available).each(PROTOCOLS)('RabbitMQ over %s', (protocol) => {
  recoveryScenarios(() => rabbitmq.url, protocol);

  describe('a stream consumer', () => {
    async function stage(options = {}) {
      const { session: witness } = await watched(rabbitmq.url, { protocol });
      const { name: queue } = await witness.declareQueue(uniqueName('stream'), { type: 'stream' });
      onTestFinished(() => witness.deleteQueue(queue));
      const publisher = await witness.publisher({ queue });
      const append = (bodies) => Promise.all(bodies.map((body) => publisher.send({ body: String(body) })));
      return { queue, append, ...(await proxied(rabbitmq.url, { protocol, ...options })) };
    }

    test('resumes at the first message that it had not settled', async () => {
      const { session, queue, append, bounce } = await stage();
      await append(numbers(300));
      const settled = [];
      const cutAt = new Set([0, 7, 150]);
      for await (const delivery of session.messages({ queue }, { offset: 'first', prefetch: 20 })) {
        if (cutAt.delete(delivery.offset)) await bounce();
        if (delivery.accept()) settled.push(Number(textOf(delivery)));
        if (settled.length === 300) break;
      }
      expect([settled, cutAt.size]).toEqual([numbers(300), 0]);
    });

    test.each([
      ["from 'next'", (_, queue) => [{ queue }, { offset: 'next' }]],
      ["from 'last'", (_, queue) => [{ queue }, { offset: 'last' }]],
      ['that declared it', (session, queue) => session.declareQueue(queue, { type: 'stream' }).then(() => [{ queue }])],
      ['that did not declare it', (_, queue) => [{ queue }]],
      ["from 'next' in the broker's own terms", (_, queue) => [{ queue }, rawOffset(protocol, 'next')]],
      ['by address', (_, queue) => [{ address: protocol === '1.0' ? `/queues/${queue}` : queue }]],
    ])('%s misses nothing though it had had nothing', async (_how, argumentsFor) => {
      const { session, queue, append, sever, mend } = await stage();
      const loop = session.messages(...(await argumentsFor(session, queue)));
      await loop.ready();
      await sever();
      for (const body of ['a', 'b']) await append([body]);
      await mend();
      await loop.ready();
      await append(['c']);
      expect(textOf((await loop.next()).value)).toBe('a');
    });

    test.each([0, 1])('misses nothing beside a classic queue, with %d channel numbers to spare', async (spare) => {
      const channelMax = (protocol === '1.0' ? 3 : 4) + spare;
      const { connection, session, queue, append, sever, mend } = await stage({ channelMax });
      const { session: witness } = await watched(rabbitmq.url, { protocol });
      const { name: classic } = await witness.declareQueue(uniqueName('idle'));
      onTestFinished(() => witness.deleteQueue(classic));
      const sessions = [session, ...(await Promise.all(numbers(3).map(() => connection.openSession())))];
      const loops = sessions.map((each, index) => each.messages({ queue: index === 0 ? classic : queue }));
      await Promise.all(loops.map((loop) => loop.ready()));
      await sever();
      await append(['during']);
      await (await witness.publisher({ queue: classic })).send({ body: 'during' });
      await mend();
      await Promise.all(loops.map((loop) => loop.ready()));
      await append(['after']);
      for (const loop of loops) expect(textOf((await loop.next()).value)).toBe('during');
    });

    test("keeps an offset that is given in the broker's own terms", async () => {
      const { session, queue, append } = await stage();
      await session.declareQueue(queue, { type: 'stream' });
      await append(['old']);
      const loop = session.messages({ queue }, rawOffset(protocol, 'first'));
      await loop.ready();
      await append(['new']);
      expect(textOf((await loop.next()).value)).toBe('old');
    });
  });

  test.each(['classic', 'quorum'])(
    'asking if a %s queue is a stream disturbs nothing, and is done once',
    async (type) => {
      const { session: witness } = await watched(rabbitmq.url, { protocol });
      const { name: queue } = await witness.declareQueue(uniqueName('idle'), { type });
      onTestFinished(() => witness.deleteQueue(queue));
      let opened = 0;
      const trace = ({ direction, frame }) => {
        if (direction === 'out' && /^(channel.open|begin)$/.test((frame.method ?? frame.performative)?.kind)) opened++;
      };
      const { session, bounce, errors } = await proxied(rabbitmq.url, { protocol, trace });
      const loop = session.messages({ queue });
      await loop.ready();
      const sessionsOpened = [];
      for (const _ of numbers(2)) {
        opened = 0;
        await bounce();
        await loop.ready();
        sessionsOpened.push(opened);
      }
      await (await witness.publisher({ queue })).send({ body: 'x' });
      expect((await loop.next()).value.redelivered).toBe(false);
      expect(sessionsOpened).toEqual([3, 2]);
      expect(errors.map(({ code }) => code)).toEqual(['CONNECTION_LOST', 'CONNECTION_LOST']);
    },
  );
});

for (const broker of [activemq, artemis]) {
  describe.skipIf(!broker.available)(broker.name, () => {
    test('nothing confirmed is lost across cuts', async () => {
      const { session, proxy } = await proxied(broker.url, { protocol: '1.0' });
      const queue = uniqueName('cut');
      const accounts = new Accounts(600);
      await session.consume({ queue }, ({ message }) => accounts.received(message.body), { prefetch: 20 });
      const publishers = [
        await session.publisher({ queue }),
        await session.publisher({ queue }, { atLeastOnce: true }),
      ];
      for (const cut of numbers(6)) {
        proxy.cutAfter(1000 + 333 * cut, cut % 2 ? 'toBroker' : 'toClient');
        for (const number of numbers(100)) accounts.send(publishers[number % 2]);
        await eventually(() => expect(proxy.counts.cuts).toBe(cut + 1));
        await Promise.all(publishers.map((publisher) => publisher.flush().then(() => publisher.ready())));
        await accounts.drained();
      }
      expect(accounts.totals()).toMatchObject({ sent: 600, ...Accounts.CLEAN });
      expect(accounts.totals((number) => number % 2 === 1).confirmed).toBe(300);
    });

    test('a delivery from before a cut cannot be settled, and comes again', async () => {
      const { session, bounce } = await proxied(broker.url, { protocol: '1.0' });
      const queue = uniqueName('stale');
      await (await session.publisher({ queue })).send({ body: 'x' });
      const loop = session.messages({ queue });
      const { value: old } = await loop.next();
      await bounce();
      const { value: again } = await loop.next();
      expect([old.accept(), textOf(again), again.accept()]).toEqual([false, 'x', true]);
    });

    test('a temporary queue is made afresh', async () => {
      const { session, bounce } = await proxied(broker.url, { protocol: '1.0' });
      const loop = session.messages({ dynamic: true });
      await loop.ready();
      await bounce();
      await loop.ready();
      await (await session.publisher({ address: loop.address })).send({ body: 'x' });
      const { value: delivery } = await loop.next();
      expect([textOf(delivery), delivery.accept()]).toEqual(['x', true]);
    });
  });
}
