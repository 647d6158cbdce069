// What recovery promises, for any broker that has RabbitMQ's topology: run on the embedded one and on the real one.
import { randomUUID } from 'node:crypto';
import { describe, expect, onTestFinished, test } from 'vitest';
import { connect } from '../../src/index.js';
import { startProxy } from '../support/proxy.js';
import {
  eventually,
  numbers,
  outcomeOf,
  proxied,
  QUICK,
  textOf,
  watched,
  watchResources,
} from '../support/recovery.js';

const fresh = () => `recovery-${randomUUID()}`;

export function recoveryScenarios(url: () => string, protocol) {
  /** A client behind a proxy, a durable queue, and a second client that no fault touches. */
  async function stage(options = {}) {
    const { session: witness } = await watched(url(), { protocol });
    const queue = fresh();
    await witness.declareQueue(queue);
    onTestFinished(() => witness.deleteQueue(queue));
    const inject = async (target, ...bodies) => {
      const publisher = await witness.publisher(target);
      for (const body of bodies) await publisher.send({ body });
      await publisher.close();
    };
    const depth = async () => (await witness.checkQueue(queue)).messageCount;
    return { witness, queue, inject, depth, ...(await proxied(url(), { protocol, ...options })) };
  }

  async function collect(session, queue, options?) {
    const bodies = [];
    const consumer = await session.consume({ queue }, (delivery) => void bodies.push(textOf(delivery)), options);
    return { consumer, bodies };
  }

  describe('redialling', () => {
    test('the state can be watched, and a break is reported once', async () => {
      const { connection, sever, mend, proxy, states, errors } = await stage();
      await sever();
      await eventually(() => expect(proxy.counts.refused).toBeGreaterThan(2));
      expect(connection).toMatchObject({ state: 'recovering', error: { retryable: true } });
      await mend();
      expect(connection).toMatchObject({ state: 'open', error: undefined });
      await connection.close();
      expect(await connection.closed).toBeUndefined();
      expect(states).toEqual(['recovering', 'open', 'closing', 'closed']);
      expect(errors).toMatchObject([{ code: 'CONNECTION_LOST', scope: 'connection' }]);
    });

    test('it goes round the list of URLs', async () => {
      const proxies = await Promise.all(numbers(3).map(() => startProxy(url())));
      onTestFinished(() => Promise.all(proxies.map((proxy) => proxy.close())));
      proxies[0].refuse();
      const urls = proxies.map((proxy) => proxy.url);
      const { connection, states } = await watched(urls, { protocol });
      for (const [round, [from, to]] of [proxies.slice(1), proxies.slice(1).reverse()].entries()) {
        expect(connection.url).toContain(`:${from.port}`);
        from.cut();
        await eventually(() => expect(states).toHaveLength(2 * round + 2));
        expect(connection.url).toContain(`:${to.port}`);
      }
    });

    test('a first connection is not retried', async () => {
      const proxy = await startProxy(url());
      onTestFinished(() => proxy.close());
      proxy.refuse();
      await expect(connect(proxy.url, { protocol, recovery: QUICK })).rejects.toMatchObject({ scope: 'connection' });
      expect(proxy.counts.refused).toBe(1);
    });

    test('with recovery off, every holder is told of the break', async () => {
      const { connection, session, queue, proxy } = await stage({ recovery: false });
      const publisher = await session.publisher({ queue });
      const loop = session.messages({ queue });
      await loop.ready();
      proxy.stall();
      const sent = publisher.send({ body: 'x' }).catch((error) => error);
      proxy.cut();
      await expect(loop.next()).rejects.toMatchObject({ code: 'CONNECTION_LOST' });
      for (const { closed } of [connection, session, publisher]) expect((await closed).code).toBe('CONNECTION_LOST');
      expect(await sent).toMatchObject({ code: 'IN_DOUBT', message: expect.stringContaining('connection was lost') });
      expect(await outcomeOf(publisher.send({ body: 'x' }))).toBe('NOT_SENT');
      expect(proxy.counts.connections).toBe(1);
    });

    test('a peer that goes silent is given up after two heartbeats', async () => {
      const { session, queue, proxy, errors } = await stage({ heartbeat: 1 });
      const publisher = await session.publisher({ queue }, { atLeastOnce: true });
      proxy.silence('toClient');
      const sent = publisher.send({ body: 'x' });
      await eventually(() => expect(errors).toMatchObject([{ code: 'HEARTBEAT_MISSED' }]));
      proxy.resume();
      proxy.cut();
      await sent;
    });
  });

  describe('handles', () => {
    test('a publisher, a consumer and a loop go on, even over a socket that trickles', async () => {
      const { session, queue, proxy, bounce } = await stage();
      const { name: other } = await session.declareQueue(fresh(), { autoDelete: true });
      const { bodies } = await collect(session, queue, { settle: 'none' });
      const loop = session.messages({ queue: other });
      const publishers = [await session.publisher({ queue }), await session.publisher({ queue: other })];
      for (const body of ['before', 'after', 'trickled']) {
        const next = loop.next();
        if (body !== 'before') await bounce();
        if (body === 'trickled') proxy.trickle(3, 0);
        for (const publisher of publishers) await publisher.send({ body });
        const { value: delivery } = await next;
        expect([textOf(delivery), delivery.accept()]).toEqual([body, true]);
        await eventually(() => expect(bodies).toContain(body));
        // The answer shows that the broker has the accept, which the next cut would otherwise lose.
        await publishers[0].send({ body: '' });
      }
      expect(bodies.filter(Boolean)).toEqual(['before', 'after', 'trickled']);
    });

    test('calls made during a break wait for its end', async () => {
      const { connection, session, queue, sever, mend } = await stage();
      await sever();
      const calls = [connection.openSession(), session.checkQueue(queue), collect(session, queue)];
      const opening = session.publisher({ queue });
      await mend();
      const [, info, { bodies }] = await Promise.all(calls);
      await (await opening).send({ body: 'x' });
      await eventually(() => expect([info.name, bodies]).toEqual([queue, ['x']]));
    });

    test('a paused consumer stays paused, and a closed one stays closed', async () => {
      const { session, witness, queue, inject, sever, mend } = await stage();
      const [paused, closed] = [await collect(session, queue), await collect(session, queue)];
      paused.consumer.pause();
      await sever();
      await closed.consumer.close();
      await mend();
      await paused.consumer.ready();
      await inject({ queue }, 'a', 'b');
      expect((await witness.checkQueue(queue)).consumerCount).toBeLessThan(2);
      expect(paused.bodies).toEqual([]);
      paused.consumer.resume();
      await eventually(() => expect([paused.bodies, closed.bodies]).toEqual([['a', 'b'], []]));
    });

    test('settling a delivery from before the break sends nothing, though its tag has been used again', async () => {
      const { connection, session, queue, inject, depth, bounce, proxy } = await stage();
      const loop = session.messages({ queue });
      await inject({ queue }, 'x');
      const { value: old } = await loop.next();
      await bounce();
      const { value: again } = await loop.next();
      await session.checkQueue(queue);
      const written = proxy.counts.toBroker;
      await session.checkQueue(queue);
      const costOfCheck = proxy.counts.toBroker - written;
      expect([old.pending, old.accept(), old.requeue(), old.reject()]).toEqual([false, false, false, false]);
      await session.checkQueue(queue);
      expect(proxy.counts.toBroker).toBe(written + 2 * costOfCheck);
      expect(again).toMatchObject({ pending: true, redelivered: true });
      await connection.close({ timeout: 100 });
      await eventually(async () => expect(await depth()).toBe(1));
    });

    test('the consumer of a deleted queue is told, and its neighbour goes on', async () => {
      const { session, witness, queue, inject, errors } = await stage();
      const { name: doomed } = await session.declareQueue(fresh());
      const { bodies } = await collect(session, queue);
      const loop = session.messages({ queue: doomed });
      await loop.ready();
      await witness.deleteQueue(doomed);
      await expect(loop.next()).rejects.toMatchObject({ code: 'NOT_FOUND' });
      expect(errors.at(-1).message).toContain(doomed);
      await inject({ queue }, 'x');
      await eventually(() => expect(bodies).toEqual(['x']));
    });

    test('a consumer that declares its queue makes it again when it is deleted', async () => {
      const { session, witness, queue, inject } = await stage();
      let declared = 0;
      const declare = async () => {
        await session.declareQueue(queue);
        declared++;
        return queue;
      };
      const loop = session.messages({ declare });
      await loop.ready();
      await witness.deleteQueue(queue);
      await eventually(() => expect(declared).toBe(2));
      await inject({ queue }, 'x');
      expect(textOf((await loop.next()).value)).toBe('x');
    });

    test('a publisher whose exchange is deleted is told, and takes no auto-delete queue down with it', async () => {
      const { session, witness, inject } = await stage();
      const [exchange, queue] = [fresh(), fresh()];
      await witness.declareExchange(exchange);
      await session.declareQueue(queue, { autoDelete: true });
      await session.bindQueue({ queue, exchange: 'amq.direct', key: queue });
      const { consumer, bodies } = await collect(session, queue);
      const publisher = await session.publisher({ exchange, key: 'k' });
      await witness.deleteExchange(exchange);
      expect(await outcomeOf(publisher.send({ body: 'x' }))).toMatch(/REFUSED|UNROUTABLE|NOT_SENT/);
      await consumer.ready();
      await inject({ exchange: 'amq.direct', key: queue }, 'y');
      await eventually(() => expect(bodies).toEqual(['y']));
    });
  });

  describe('declarations', () => {
    test.each([
      ['exclusive', fresh, { exclusive: true }],
      ['auto-delete', fresh, { autoDelete: true }],
      ['server-named exclusive', () => '', { exclusive: true }],
      ['server-named auto-delete', () => '', { autoDelete: true }],
    ])('a queue that is %s comes back with its bindings, before anything is sent', async (_kind, name, options) => {
      const { connection, session, witness, sever, mend, errors } = await stage();
      const [outer, inner] = [fresh(), fresh()];
      const setup = await connection.openSession();
      const { name: queue } = await setup.declareQueue(name(), options);
      for (const exchange of [outer, inner]) await setup.declareExchange(exchange, { autoDelete: true });
      await setup.bindExchange({ source: outer, destination: inner, key: 'k' });
      await setup.bindQueue({ queue, exchange: inner, key: 'k' });
      await setup.close();
      const { consumer, bodies } = await collect(session, queue);
      const publishers = [await session.publisher({ exchange: outer, key: 'k' }), await session.publisher({ queue })];
      for (const round of [1, 2]) {
        await sever();
        await eventually(() => expect(witness.checkExchange(outer)).rejects.toMatchObject({ code: 'NOT_FOUND' }));
        const sent = publishers.map((publisher) => publisher.send({ body: 'x' }));
        await mend();
        await Promise.all(sent);
        await eventually(() => expect(bodies).toHaveLength(2 * round));
      }
      await consumer.ready();
      expect(errors.map(({ code }) => code)).toEqual(['CONNECTION_LOST', 'CONNECTION_LOST']);
    });

    test('what was deleted or unbound stays so', async () => {
      const { session, witness, queue, bounce } = await stage();
      const binding = { queue, exchange: 'amq.direct', key: queue };
      const { name: gone } = await session.declareQueue(fresh(), { exclusive: true });
      await session.bindQueue(binding);
      await session.unbindQueue(binding);
      await session.deleteQueue(gone);
      await bounce();
      await expect(witness.checkQueue(gone)).rejects.toMatchObject({ code: 'NOT_FOUND' });
      const publisher = await session.publisher({ exchange: 'amq.direct', key: queue });
      expect(await outcomeOf(publisher.send({ body: 'x' }))).toBe('UNROUTABLE');
    });

    test('an exclusive queue that the broker still holds for the dead socket is waited for, alone', async () => {
      const { connection, session, queue, inject, proxy, errors } = await stage();
      const { name: held } = await session.declareQueue(fresh(), { exclusive: true });
      await session.bindQueue({ queue: held, exchange: 'amq.direct', key: held });
      const { consumer, bodies } = await collect(session, held);
      const publisher = await (await connection.openSession()).publisher({ queue }, { atLeastOnce: true });
      const release = proxy.strand();
      await eventually(() => expect(errors.map(({ code }) => code)).toContain('RESOURCE_LOCKED'));
      await publisher.send({ body: 'unaffected' });
      expect(consumer.attached).toBe(false);
      release();
      await consumer.ready();
      await eventually(() => inject({ exchange: 'amq.direct', key: held }, 'x'));
      await eventually(() => expect(bodies).toEqual(['x']));
    });

    test('an auto-delete queue that the broker deletes only after it was declared again still comes back', async () => {
      const { session, witness, proxy, inject, errors } = await stage();
      const { name: queue } = await session.declareQueue(fresh(), { autoDelete: true });
      let release;
      // Runs between the restoring of the queue and the consuming from it.
      const declare = async () => {
        const late = release;
        release = undefined;
        late?.();
        if (late) await eventually(() => expect(witness.checkQueue(queue)).rejects.toThrow());
        return queue;
      };
      const loop = session.messages({ declare });
      await loop.ready();
      release = proxy.strand();
      await eventually(() => expect(errors).not.toEqual([]));
      await loop.ready();
      await inject({ queue }, 'x');
      expect(textOf((await loop.next()).value)).toBe('x');
    });

    test('a declaration that is now refused is reported, and holds nothing else up', async () => {
      const { session, witness, queue, sever, mend, errors } = await stage();
      await session.declareQueue(queue);
      const publisher = await session.publisher({ queue });
      await sever();
      await witness.deleteQueue(queue);
      await witness.declareQueue(queue, { autoDelete: true });
      await mend();
      await publisher.send({ body: 'x' });
      expect(errors.map(({ code }) => code)).toEqual(['CONNECTION_LOST', 'PRECONDITION_FAILED']);
    });
  });

  describe('sends', () => {
    /** Leaves 1,000 sends with no answer: some written, and on 1.0 the rest waiting for credit. */
    async function withPendingConfirms(options) {
      const staged = await stage();
      const publisher = await staged.session.publisher({ queue: staged.queue }, options);
      await publisher.send({ body: 'first' });
      staged.proxy.stall('toClient');
      const outcomes = numbers(1000).map(() => []);
      const hear = (error, number) => outcomes[number].push(error?.code ?? 'confirmed');
      for (const number of outcomes.keys()) publisher.write({ body: String(number) }, hear, number);
      await eventually(async () => expect(await staged.depth()).toBe(1 + publisher.inFlight));
      return { ...staged, publisher, outcomes, inFlight: publisher.inFlight };
    }

    test('those in flight at the break are in doubt, once each, and the rest are sent after it', async () => {
      const { publisher, outcomes, inFlight, bounce, depth } = await withPendingConfirms({});
      await bounce();
      await publisher.flush();
      expect(outcomes).toEqual(numbers(1000).map((number) => [number < inFlight ? 'IN_DOUBT' : 'confirmed']));
      expect(await depth()).toBe(1001);
    });

    test('at least once, they are sent again, in order and ahead of later ones', async () => {
      const { session, queue, publisher, outcomes, inFlight, sever, mend } = await withPendingConfirms({
        atLeastOnce: true,
      });
      await sever();
      const last = publisher.send({ body: 'last' });
      await mend();
      await last;
      await publisher.flush();
      expect(outcomes).toEqual(numbers(1000).map(() => ['confirmed']));
      const { bodies } = await collect(session, queue);
      await eventually(() => expect(bodies.at(-1)).toBe('last'));
      expect(bodies).toEqual(['first', ...numbers(inFlight), ...numbers(1000), 'last'].map(String));
    });

    test('a wait that runs out tells "never sent" from "in doubt"', async () => {
      const { session, queue, proxy, sever, mend, depth } = await stage({ recovery: { ...QUICK, sendTimeout: 50 } });
      const publisher = await session.publisher({ queue }, { atLeastOnce: true });
      await publisher.send({ body: 'first' });
      proxy.silence('toBroker');
      const written = outcomeOf(publisher.send({ body: 'written' }));
      await sever();
      const error = await publisher.send({ body: 'unwritten' }).catch((thrown) => thrown);
      expect(error).toMatchObject({ code: 'NOT_SENT', cause: { code: 'TIMEOUT' } });
      expect(await written).toBe('IN_DOUBT');
      await mend();
      await publisher.ready();
      await publisher.send({ body: 'last' });
      expect(await depth()).toBe(2);
    });

    test('those made during a break wait within a bound on memory, and can be withdrawn', async () => {
      const { session, queue, sever, mend, depth } = await stage();
      const publisher = await session.publisher({ queue }, { maxBufferedBytes: 350_000 });
      await sever();
      const [body, controller] = [Buffer.alloc(100_000), new AbortController()];
      const outcomes = numbers(5).map((n) => outcomeOf(publisher.send({ body }, n === 1 ? controller : {})));
      expect(publisher).toMatchObject({ heldBy: 'outage', waiting: 3 });
      controller.abort();
      await mend();
      expect(await Promise.all(outcomes)).toEqual(['confirmed', 'NOT_SENT', 'confirmed', 'NOT_SENT', 'NOT_SENT']);
      expect(await depth()).toBe(2);
    });
  });

  describe('closing', () => {
    test('stops deliveries, and waits for a running handler and for what it sent', async () => {
      const { connection, session, witness, queue, inject } = await stage();
      const publisher = await (await connection.openSession()).publisher({ queue });
      const [handled, outcomes] = [[], []];
      let closed;
      await inject({ queue }, 'a', 'b', 'c');
      await session.consume({ queue }, async (delivery) => {
        closed = connection.close();
        await witness.checkQueue(queue);
        handled.push(textOf(delivery));
        publisher.write({ body: 'result' }, (error) => outcomes.push(error));
      });
      await connection.closed;
      await closed;
      expect([handled, outcomes]).toEqual([['a'], [undefined]]);
      const { bodies } = await collect(witness, queue);
      await eventually(() => expect(bodies.toSorted()).toEqual(['b', 'c', 'result']));
    });

    test.each(['consumer', 'session', 'connection'])('a handler or a loop can close its own %s', async (which) => {
      const { queue, inject, witness } = await stage();
      const never = { timeout: 3_600_000 };
      await inject({ queue }, 'a', 'b', 'c');
      const first = await watched(url(), { protocol });
      const handles = { ...first, consumer: undefined };
      handles.consumer = await first.session.consume({ queue }, async () => void handles[which].close(never), {
        prefetch: 1,
      });
      await handles[which].closed;
      const second = await watched(url(), { protocol });
      const consumer = second.session.messages({ queue }, { prefetch: 1 });
      for await (const delivery of consumer) {
        delivery.accept();
        await { ...second, consumer }[which].close(never);
      }
      const { bodies } = await collect(witness, queue);
      await eventually(() => expect(bodies).toEqual(['c']));
    });

    const troubles = {
      'all is well': () => {},
      'the socket has stalled': (proxy) => proxy.stall(),
      'the broker is away': async (proxy) => {
        proxy.refuse();
        proxy.cut();
        await eventually(() => expect(proxy.counts.refused).toBeGreaterThan(0));
      },
      'a redial hangs': async (proxy) => {
        proxy.stall();
        proxy.cut();
        await eventually(() => expect(proxy.counts.connections).toBeGreaterThan(2));
      },
    };
    test.each(Object.keys(troubles))('ends by its deadline and leaves nothing behind when %s', async (trouble) => {
      const { connection: unused, queue, inject, proxy } = await stage();
      await unused.close();
      await inject({ queue }, 'fails', 'hangs');
      const resources = watchResources();
      const outcomes = await resources.run(async () => {
        const connection = await connect(proxy.url, { protocol, recovery: QUICK, onError() {} });
        const session = await connection.openSession();
        const publisher = await session.publisher({ queue });
        const hanging = new Promise((started) =>
          session.consume({ queue }, (delivery) => {
            if (textOf(delivery) === 'fails') throw new Error('no');
            return new Promise(() => started(undefined));
          }),
        );
        await hanging;
        await troubles[trouble](proxy);
        const pending = [publisher.send({ body: 'x' }), session.checkQueue(queue), connection.openSession()];
        const settled = Promise.allSettled(pending);
        expect(resources.live().timers).toBeGreaterThan(0);
        await connection.close({ timeout: trouble === 'all is well' ? 1000 : 50 });
        return settled;
      });
      const status = trouble === 'all is well' ? 'fulfilled' : 'rejected';
      expect(outcomes).toMatchObject([{ status }, { status }, { status }]);
      await eventually(() => expect(resources.live()).toEqual({ timers: 0, sockets: 0 }), 5000);
    });
  });
}
