import type { AddressInfo } from 'node:net';
import { connect, type Protocol } from 'amqpwire';
import { startBroker } from 'amqpwire/broker';
import { describe, expect, onTestFinished, test } from 'vitest';
import { serveHealth } from '../src/health.js';
import { type Backend, Declined, Order } from '../src/orders.js';
import { startService } from '../src/service.js';
import { EVENTS, PARKED } from '../src/topology.js';

const [SECOND, MINUTE, HOUR] = [1000, 60_000, 3_600_000];
const eventually = <T>(read: () => T) => expect.poll(read, { timeout: 20_000, interval: 10 });

/** A broker, and a backend that notes what it is asked to do, once `before` has let that through. */
async function openShop(protocol: Protocol, before: Partial<Backend> = {}) {
  const broker = await startBroker();
  onTestFinished(() => broker.close());
  const done = { charges: [] as string[], notices: [] as string[], ledger: [] as string[], log: [] as string[] };
  const backend: Backend = {
    async charge(order) {
      await before.charge?.(order);
      done.charges.push(order.id);
    },
    async notify(event, order) {
      await before.notify?.(event, order);
      done.notices.push(`${order.id} ${event}`);
    },
    async record(orders) {
      await before.record?.(orders);
      done.ledger.push(...orders.map(({ id }) => id));
    },
  };
  async function dial() {
    const connection = await connect(broker.url, { protocol, onError() {} });
    onTestFinished(() => connection.close({ timeout: 0 }));
    return connection;
  }
  async function start() {
    const connection = await dial();
    await startService(connection, { backend, schedule: ['10s', '1m', '1h'], log: (line) => done.log.push(line) });
    return connection;
  }
  const service = await start();
  const session = await (await dial()).openSession();
  const events = await session.publisher({ exchange: EVENTS }, { encode: Order });
  const publish = (key: string, id: string) => events.send({ key, value: { id, cents: 250 } });
  const messagesIn = async (queue: string) => (await broker.inspectQueue(queue)).messages;
  const depth = async (queue: string) => (await messagesIn(queue)).length;
  const unsettled = async (queue: string) => (await broker.inspectQueue(queue)).unsettledCount;
  return { broker, service, session, done, start, publish, messagesIn, depth, unsettled };
}

const failure = () => Promise.reject(new Error('the provider is away'));

function gate() {
  let open = (): void => {};
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return { opened, open };
}

describe.each<Protocol>(['0-9-1', '1.0'])('over %s', (protocol) => {
  test('an order is charged, entered in the ledger, and told to its customer', async () => {
    const { publish, done } = await openShop(protocol);
    await publish('order.placed', 'a');
    const notices = ['a order.placed', 'a order.paid'];
    await eventually(() => done).toEqual({ charges: ['a'], ledger: ['a'], notices, log: [] });
  });

  test('a charge is tried for over an hour, across restarts, and then parked', async () => {
    let attempts = 0;
    const charge = () => failure().finally(() => attempts++);
    const { broker, service, start, publish, depth, messagesIn } = await openShop(protocol, { charge });
    await publish('order.placed', 'a');
    let running = service;
    for (const [name, delay] of Object.entries({ '10s': 10 * SECOND, '1m': MINUTE, '1h': HOUR })) {
      await eventually(() => depth(`shop.billing.wait.${name}`)).toBe(1);
      await running.close();
      running = await start();
      await broker.advanceClock(delay);
    }
    await eventually(() => messagesIn(PARKED)).toMatchObject([
      { properties: { headers: { 'parked-attempts': 4, 'parked-exchange': EVENTS } } },
    ]);
    expect(attempts).toBe(4);
  });

  test('orders that wait for the provider hold up no others, and go through once it is back', async () => {
    let isAway = true;
    const charge = async ({ id }: Order) => (isAway && id !== 'cash' ? failure() : undefined);
    const { broker, publish, done } = await openShop(protocol, { charge });
    await Promise.all(Array.from({ length: 100 }, (_, index) => publish('order.placed', `card-${index}`)));
    await publish('order.placed', 'cash');
    await eventually(() => done.ledger).toEqual(['cash']);
    isAway = false;
    await eventually(() => broker.advanceClock(10 * SECOND).then(() => done.ledger.length)).toBe(101);
    expect(done.log).toContain('charging card-0 again, after Error: the provider is away');
  });

  test('a declined order, and what is no order, are parked at once', async () => {
    const charge = () => Promise.reject(new Declined());
    const { session, publish, depth } = await openShop(protocol, { charge });
    await publish('order.placed', 'a');
    await (await session.publisher({ exchange: EVENTS, key: 'order.placed' })).send({ body: '{"id":"b","cents":-1}' });
    await eventually(() => depth(PARKED)).toBe(2);
  });

  test("a notice that fails holds up its own order's, and no other's", async () => {
    const other = gate();
    let hasFailed = false;
    async function notify(event: string, { id }: Order): Promise<void> {
      if (id === 'b') return other.open();
      if (event !== 'order.packed' || hasFailed) return;
      hasFailed = true;
      await other.opened.then(failure);
    }
    const { publish, done } = await openShop(protocol, { notify });
    await Promise.all([publish('order.packed', 'a'), publish('order.shipped', 'a'), publish('order.packed', 'b')]);
    await eventually(() => done.notices).toEqual(['b order.packed', 'a order.packed', 'a order.shipped']);
  });

  test('a notice that is a day old is logged, and not sent', async () => {
    const { broker, service, start, publish, done } = await openShop(protocol);
    await service.close();
    await publish('order.shipped', 'a');
    await broker.advanceClock(25 * HOUR);
    await start();
    await eventually(() => done.log).toEqual(['a notice of order.shipped was not sent: expired']);
    expect(done.notices).toEqual([]);
  });

  test('a stop waits for the ledger, and leaves nothing to repeat', async () => {
    const [writing, disk] = [gate(), gate()];
    const record = () => {
      writing.open();
      return disk.opened;
    };
    const { service, publish, done, depth } = await openShop(protocol, { record });
    await publish('order.placed', 'a');
    await writing.opened;
    const closed = service.close();
    setImmediate(disk.open);
    await closed;
    expect([done.ledger, await depth('shop.billing'), await depth('shop.ledger')]).toEqual([['a'], 0, 0]);
  });

  test('an order that is being charged when the network breaks still reaches the ledger', async () => {
    const provider = gate();
    const { broker, publish, done, unsettled } = await openShop(protocol, { charge: () => provider.opened });
    await publish('order.placed', 'a');
    await eventually(() => unsettled('shop.billing')).toBe(1);
    await broker.cutConnections();
    provider.open();
    await eventually(() => done.ledger).toContain('a');
  });
});

test('the health endpoint shows an alarm on the broker, and its end', async () => {
  const provider = gate();
  const { broker, service, publish, done } = await openShop('0-9-1', { charge: () => provider.opened });
  const server = await serveHealth('127.0.0.1', 0, () => service);
  onTestFinished(() => void server.close());
  const status = async () => (await fetch(`http://127.0.0.1:${(server.address() as AddressInfo).port}/health`)).status;
  expect(await status()).toBe(200);
  await publish('order.placed', 'a');
  await broker.raiseAlarm();
  provider.open();
  await eventually(status).toBe(503);
  await broker.clearAlarm();
  await eventually(status).toBe(200);
  await eventually(() => done.ledger).toEqual(['a']);
});
