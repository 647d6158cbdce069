import { describe, expect, test } from 'vitest';
import { exclusiveQueue, json, retryPolicy, sharedQueue, text, wire, withWireTypes } from '../../src/index.js';
import { eventually, type Site } from '../support/site.js';

export function streamInputScenarios(site: Site) {
  describe('queue declarations', () => {
    test('a shared queue keeps what is sent while its consumer is down', async () => {
      const queue = site.name();
      const { session } = await site.open();
      await (await session.consume(sharedQueue(queue), () => {})).close();
      await site.send({ queue }, ['kept']);
      const { value: delivery } = await session.messages(sharedQueue(queue), { decode: text }).next();
      expect(delivery.value).toBe('kept');
      delivery.accept();
    });

    test("a user's declaration runs again after a break", async () => {
      const queue = await site.queue();
      const proxy = await site.proxy();
      const { session } = await site.open({}, proxy.url);
      const runs = [];
      const declaration = { declare: async (_, previous) => (runs.push(previous) ? queue : '') };
      await session.consume(declaration, () => {});
      proxy.cut();
      await eventually(() => runs).toEqual([undefined, queue]);
    });

    if (site.isJms) {
      test('bindings are refused, not ignored, where the broker has none', async () => {
        const { session } = await site.open();
        const source = sharedQueue(site.name(), { bind: { exchange: 'orders' } });
        await expect(session.consume(source, () => {})).rejects.toMatchObject({ code: 'UNSUPPORTED' });
      });
      return;
    }

    test('a shared queue gets what matches any of its keys', async () => {
      const name = site.name();
      const { session } = await site.open();
      const seen = [];
      const bind = { exchange: name, exchangeType: 'topic', key: ['a.*', 'b.*'] };
      await session.consume(sharedQueue(name, { type: 'quorum', bind }), ({ routingKey }) => seen.push(routingKey));
      const publisher = await session.publisher({ exchange: name });
      for (const key of ['a.1', 'b.1']) await publisher.send({ body: '', key });
      await expect(publisher.send({ body: '', key: 'c.1' })).rejects.toMatchObject({ code: 'UNROUTABLE' });
      await eventually(() => seen).toEqual(['a.1', 'b.1']);
    });

    test('exclusive queues are private, come back after a break, and leave no queue behind', async () => {
      const exchange = site.name();
      const proxy = await site.proxy();
      const { session } = await site.open({}, proxy.url);
      const source = exclusiveQueue({ bind: { exchange, exchangeType: 'fanout' } });
      const seen = [[], []];
      const consumers = [];
      for (const bodies of seen) {
        consumers.push(await session.consume(source, ({ value }) => bodies.push(value), { decode: text }));
      }
      for (const connections of [2, 3]) {
        proxy.cut();
        await eventually(() => proxy.counts.connections).toBe(connections);
        await Promise.all(consumers.map((consumer) => consumer.ready()));
      }
      await site.send({ exchange }, ['both']);
      await eventually(() => seen).toEqual([['both'], ['both']]);
      await Promise.all(consumers.map((consumer) => consumer.close()));
      await eventually(() => site.send({ exchange }, ['none']).catch(({ code }) => code)).toBe('UNROUTABLE');
    });
  });

  describe('retries', () => {
    async function consumeWith(messages, handler, retry = {}, options = {}) {
      const [queue, parkOn] = [await site.queue(messages), await site.queue()];
      const { session, errors } = await site.open();
      const policy = retryPolicy({ parkOn, backoff: 1, ...retry });
      const consumer = await session.consume({ queue }, handler, { decode: text, retry: policy, ...options });
      return { queue, parkOn, consumer, errors };
    }
    const fail = () => {
      throw new RangeError('no luck');
    };

    test('a malformed message is parked whole and at once, and those behind it are handled', async () => {
      const values = [];
      const bad = { body: Buffer.of(0xff, 0), messageId: 'm', ttl: 60_000, headers: { size: wire.short(2) } };
      const { queue, parkOn, consumer, errors } = await consumeWith(
        [bad, '{"a":1}'],
        ({ value }) => values.push(value),
        {},
        { decode: json },
      );
      const [{ message }] = await site.take(parkOn, 1);
      expect([message.body, message.messageId, message.ttl]).toEqual([bad.body, 'm', undefined]);
      expect(withWireTypes(message.headers)).toMatchObject({
        size: wire.short(2),
        'parked-error': 'TypeError: the body is not UTF-8 text',
        'parked-stage': 'decode',
        'parked-attempts': 1,
        'parked-queue': queue,
      });
      await eventually(() => values).toEqual([{ a: 1 }]);
      expect(errors.map(({ code }) => code)).toEqual(['DECODE_FAILED']);
      await consumer.close();
      expect(await site.left(queue)).toEqual([]);
    });

    test('equal messages each get every attempt, with the backoff between', async () => {
      let runs = 0;
      const waits = [];
      const backoff = (attempt) => waits.push(attempt);
      const { parkOn } = await consumeWith(['same', 'same'], () => fail(runs++), { attempts: 3, backoff });
      const parked = await site.take(parkOn, 2);
      expect(parked.map(({ message }) => message.headers['parked-attempts'])).toEqual([3, 3]);
      expect(parked[0].message.headers['parked-error']).toBe('RangeError: no luck');
      expect([runs, waits.sort()]).toEqual([6, [1, 1, 2, 2]]);
    });

    test('a message that succeeds on a later attempt is not parked', async () => {
      let runs = 0;
      const { queue, parkOn, consumer } = await consumeWith(['x'], () => ++runs < 3 && fail(), { backoff: 0 });
      await eventually(() => runs).toBe(3);
      await consumer.close();
      expect([await site.left(queue), await site.left(parkOn)]).toEqual([[], []]);
    });

    test('an error that is not worth retrying parks the message at once', async () => {
      const { parkOn } = await consumeWith(['x'], fail, { retryIf: (error) => !(error instanceof RangeError) });
      expect((await site.take(parkOn, 1))[0].message.headers['parked-attempts']).toBe(1);
    });

    test('closing during a backoff gives the message back', async () => {
      const { queue, consumer, errors } = await consumeWith(['x'], fail, { backoff: 600_000 });
      await eventually(() => errors.length).toBe(1);
      await consumer.close();
      expect(await site.left(queue)).toEqual(['x']);
    });

    test('a loop settles later and in any order, and can fail a delivery', async () => {
      const [queue, parkOn] = [await site.queue(['1', '2', '3', '4']), await site.queue()];
      const { session } = await site.open();
      const held = [];
      for await (const delivery of session.messages({ queue }, { retry: retryPolicy({ parkOn, attempts: 1 }) })) {
        if (held.push(delivery) < 4) continue;
        held[3].accept();
        held[2].fail(new Error('no'));
        held[0].accept();
        expect(String((await site.take(parkOn, 1))[0].message.body)).toBe('3');
        break;
      }
      expect(await site.left(queue)).toEqual(['2']);
    });

    if (site.isJms) return;

    test('a message stays in its queue until the parked copy is confirmed', async () => {
      const parkOn = site.name();
      const { queue, consumer, errors } = await consumeWith(['x'], fail, { attempts: 1, parkOn });
      await eventually(() => errors.some(({ message }) => message.includes('the retry policy failed'))).toBe(true);
      await (await site.open()).session.declareQueue(parkOn);
      expect(String((await site.take(parkOn, 1))[0].message.body)).toBe('x');
      await consumer.close();
      expect(await site.left(queue)).toEqual([]);
    });

    test('a policy can end by rejecting, which dead-letters the message itself', async () => {
      const dead = await site.queue();
      const queue = await site.queue(['x'], {
        arguments: { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': dead },
      });
      let runs = 0;
      const retry = retryPolicy({ finally: 'reject', attempts: 3, backoff: 0 });
      await (await site.open()).session.consume({ queue }, () => fail(runs++), { retry });
      expect([String((await site.take(dead, 1))[0].message.body), runs]).toEqual(['x', 3]);
    });

    test("a quorum queue's count of deliveries survives a restart of the consumer", async () => {
      const [queue, parkOn] = [await site.queue(['x'], { type: 'quorum' }), await site.queue()];
      for (let restart = 0; restart < 2; restart++) {
        const { connection, session } = await site.open();
        await session.messages({ queue }).next();
        await connection.close({ timeout: 0 });
      }
      let runs = 0;
      const retry = retryPolicy({ parkOn, attempts: 4, backoff: 0 });
      await (await site.open()).session.consume({ queue }, () => fail(runs++), { retry });
      expect([(await site.take(parkOn, 1))[0].message.headers['parked-attempts'], runs]).toEqual([4, 2]);
    });
  });
}
