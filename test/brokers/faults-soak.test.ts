// Steady traffic on both protocols, with sockets cut and links opened and closed. `npm run soak` is the long form.
import { setTimeout as delay } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { connect } from '../../src/index.js';
import { Accounts } from '../support/accounts.js';
import { rabbitmq, uniqueName } from '../support/brokers.js';
import { startProxy } from '../support/proxy.js';
import { eventually, isLongForm, liveBytes, numbers, PROTOCOLS, QUICK, watchResources } from '../support/recovery.js';

const { periods, periodMillis, pause } = isLongForm
  ? { periods: 20, periodMillis: 60_000, pause: 1000 }
  : { periods: 6, periodMillis: 1000, pause: 0 };
const BATCH = 100;
const MIB = 2 ** 20;

async function startService(proxy, protocol) {
  const connection = await connect(proxy.url, { protocol, recovery: QUICK, onError() {} });
  const session = await connection.openSession();
  const queue = uniqueName('soak');
  const signal = new AbortController().signal;
  const accounts = new Accounts(500_000);
  const counts = { cuts: 0, links: 0 };
  await session.declareQueue(queue);
  const consumer = await session.consume({ queue }, ({ message }) => accounts.received(message.body));
  const publisher = await session.publisher({ queue }, { atLeastOnce: true });

  /** A short-lived session with a private queue, a loop and a publisher, which must all come through a cut. */
  async function round() {
    const visitor = await connection.openSession({ signal });
    const { name } = await visitor.declareQueue('', { exclusive: true, autoDelete: true });
    await visitor.bindQueue({ queue: name, exchange: 'amq.direct', key: name });
    const loop = visitor.messages({ queue: name }, { signal });
    const caller = await visitor.publisher({ exchange: 'amq.direct', key: name }, { atLeastOnce: true, signal });
    await loop.ready();
    for (const _ of numbers(BATCH)) accounts.send(publisher);
    proxy.cutAfter(1 + ((counts.cuts * 397) % 4000), counts.cuts % 2 ? 'toBroker' : 'toClient');
    for (const _ of numbers(BATCH)) accounts.send(publisher);
    await publisher.flush();
    await accounts.drained();
    expect(proxy.counts.cuts).toBe(++counts.cuts);
    await Promise.all([consumer.ready(), loop.ready(), caller.ready()]);
    // RabbitMQ refuses a message that also reaches the old queue while that is being deleted.
    await eventually(() => caller.send({ body: 'hello' }, { signal }));
    for await (const delivery of loop) if (delivery.accept()) break;
    await visitor.close();
    counts.links += 2;
  }

  async function stop() {
    await consumer.close();
    await session.deleteQueue(queue);
    await connection.close();
  }
  return { round, stop, accounts, counts };
}

test.skipIf(!rabbitmq.available)(
  'through reconnects and links opening and closing, the heap, timers and sockets stay flat',
  { timeout: periods * periodMillis + 120_000 },
  async () => {
    const proxies = await Promise.all(PROTOCOLS.map(() => startProxy(rabbitmq.url)));
    onTestFinished(() => Promise.all(proxies.map((proxy) => proxy.close())));
    const resources = watchResources();
    const services = await resources.run(() => Promise.all(PROTOCOLS.map((each, i) => startService(proxies[i], each))));
    const samples = [];
    for (let period = 0; period < periods; period++) {
      const end = Date.now() + periodMillis;
      while (Date.now() < end) {
        await resources.run(() => Promise.all(services.map((service) => service.round())));
        await delay(pause);
      }
      // At rest, each connection has its socket and its heartbeat.
      await eventually(() => expect(resources.live()).toEqual({ timers: 2, sockets: 2 }));
      samples.push({ ...(await liveBytes()), ...resources.live() });
      if (isLongForm) console.log(`minute ${period + 1}`, JSON.stringify(samples.at(-1)));
    }
    await resources.run(() => Promise.all(services.map((service) => service.stop())));
    await eventually(() => expect(resources.live()).toEqual({ timers: 0, sockets: 0 }));

    for (const [index, { accounts, counts }] of services.entries()) {
      if (isLongForm) console.log(PROTOCOLS[index], { ...accounts.totals(), ...counts });
      expect(accounts.totals()).toMatchObject({ confirmed: accounts.sent, ...Accounts.CLEAN });
    }
    const [warm, last] = [samples[periods >> 2], samples.at(-1)];
    expect(last.heap - warm.heap).toBeLessThan(MIB);
    expect(last.buffers - warm.buffers).toBeLessThan(2 * MIB);
  },
);
