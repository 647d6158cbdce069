import { getEventListeners } from 'node:events';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { startBroker } from '../../src/broker/index.js';
import { connect } from '../../src/index.js';
import { Accounts } from '../support/accounts.js';
import { eventually, liveBytes, numbers, PROTOCOLS, proxied, watched, watchResources } from '../support/recovery.js';
import { recoveryScenarios } from './recovery-scenarios.js';

const INSTANT = { minDelay: 1, maxDelay: 1, refusalTimeout: 0 };
const MIB = 2 ** 20;

let broker;
beforeAll(async () => {
  broker = await startBroker();
});
afterAll(() => broker.close());

describe.each(PROTOCOLS)('over %s', (protocol) => {
  recoveryScenarios(() => broker.url, protocol);

  test.each(['toBroker', 'toClient'] as const)('a recovery may itself be cut anywhere, %s', async (direction) => {
    const { session, proxy, errors } = await proxied(broker.url, { protocol, recovery: INSTANT });
    const accounts = new Accounts(100_000);
    const { name: queue } = await session.declareQueue(`cut-${protocol}-${direction}`);
    const { name: own } = await session.declareQueue('', { exclusive: true });
    await session.bindQueue({ queue: own, exchange: 'amq.direct', key: queue });
    const consumers = [
      await session.consume({ queue }, ({ message }) => accounts.received(message.body)),
      await session.consume({ queue: own }, () => {}),
    ];
    const publisher = await session.publisher({ queue }, { atLeastOnce: true });
    const viaBinding = await session.publisher({ exchange: 'amq.direct', key: queue }, { atLeastOnce: true });
    const exchange = async () => {
      accounts.send(publisher);
      await Promise.all([publisher.flush(), viaBinding.send({ body: 'x' }), ...consumers.map((each) => each.ready())]);
      // Takes the accepts to the broker, or redeliveries would make each recovery longer than the last.
      await viaBinding.send({ body: 'x' });
    };
    // A stride no longer than the shortest frame puts a cut inside each one.
    for (let bytes = 1; ; bytes += 11) {
      const { cuts } = proxy.counts;
      proxy.cut();
      proxy.cutAfter(bytes, direction);
      await exchange();
      if (proxy.counts.cuts === cuts) break;
    }
    proxy.resume();
    await accounts.drained();
    expect(proxy.counts.cuts).toBeGreaterThan(30);
    expect(accounts.totals()).toMatchObject({ confirmed: accounts.sent, ...Accounts.CLEAN });
    expect(errors.filter(({ scope }) => scope !== 'connection')).toEqual([]);
  });

  test('a broker that comes back empty is given what open sessions had declared', async () => {
    const first = await startBroker();
    const { session } = await watched(first.url, { protocol });
    await session.declareExchange('orders', { type: 'topic' });
    await session.declareQueue('jobs');
    await session.bindQueue({ queue: 'jobs', exchange: 'orders', key: 'order.*' });
    const publisher = await session.publisher({ exchange: 'orders', key: 'order.new' }, { atLeastOnce: true });
    await first.close();
    const second = await startBroker({ port: Number(new URL(first.url).port) });
    onTestFinished(() => second.close());
    await publisher.send({ body: 'x' });
    expect(await session.checkQueue('jobs')).toMatchObject({ messageCount: 1 });
  });

  test('100,000 sends on a closed publisher are each refused as never sent, and cost no memory', async () => {
    const { session } = await watched(broker.url, { protocol });
    const publisher = await session.publisher({ queue: (await session.declareQueue('closed')).name });
    await publisher.close();
    let refused = 0;
    const count = (error) => error.code === 'NOT_SENT' && refused++;
    const sendMany = async (times) => {
      for (let left = times; left > 0; left--) await publisher.send({ body: 'x' }).catch(count);
      return (await liveBytes()).heap;
    };
    const before = await sendMany(5000);
    expect((await sendMany(95_000)) - before).toBeLessThan(MIB);
    expect(refused).toBe(100_000);
  });

  test('10,000 links that are opened and lost under one signal leave no listener, timer or memory', async () => {
    const { signal } = new AbortController();
    const resources = watchResources();
    const options = { protocol, recovery: INSTANT, signal, onError() {} };
    const connection = await resources.run(() => connect(broker.url, options));
    onTestFinished(() => connection.close());
    const session = await connection.openSession({ signal });
    const sessions = await Promise.all(numbers(100).map(() => connection.openSession({ signal })));
    const loseLinks = async (rounds) => {
      for (const round of numbers(rounds)) {
        // The health check remembers the last consumer to end on each of up to 100 queues.
        const { name: queue } = await session.declareQueue(`lost-${round % 10}`, { signal });
        const consumers = await Promise.all(sessions.map((each) => each.consume({ queue }, () => {}, { signal })));
        expect(getEventListeners(signal, 'abort')).toHaveLength(1);
        await session.deleteQueue(queue, { signal });
        for (const { closed } of consumers) expect((await closed).code).toBe('NOT_FOUND');
      }
      return (await liveBytes()).heap;
    };
    const before = await resources.run(() => loseLinks(20));
    expect((await resources.run(() => loseLinks(80))) - before).toBeLessThan(MIB);
    expect(getEventListeners(signal, 'abort')).toEqual([]);
    // The connection's own socket and heartbeat.
    await eventually(() => expect(resources.live()).toEqual({ timers: 1, sockets: 1 }));
  }, 120_000);
});
