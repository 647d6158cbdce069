import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { compileService, launchService } from '../examples/order-service.js';
import { rabbitmq, startRabbit } from '../support/brokers.js';
import { eventually, Site, scratchFolder } from '../support/site.js';

/** Takes 10 ms over a request. It fails the first charge of every fifth order, and every charge while `isAway`. */
async function startBackend() {
  const backend = { url: '', isAway: false, charges: [], notices: [], refused: new Set() };
  const server = createServer(async (request, response) => {
    const { event, id } = await json(request);
    const isRefused = event === 'charge' && (backend.isAway || (id % 5 === 0 && !backend.refused.has(id)));
    if (isRefused) backend.refused.add(id);
    else if (event === 'charge') backend.charges.push(id);
    else backend.notices.push(`${id} ${event}`);
    setTimeout(() => response.writeHead(isRefused ? 503 : 200).end(), 10);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return Object.assign(backend, { url: `http://127.0.0.1:${server.address().port}` });
}

const sorted = (ids) => ids.toSorted((a, b) => Number.parseInt(a, 10) - Number.parseInt(b, 10));

describe.runIf(rabbitmq.managed)('the order service', () => {
  let node;
  beforeAll(async () => {
    [node] = await Promise.all([startRabbit(), compileService()]);
  });
  afterAll(() => node?.stop());

  test('repeats no order across ten SIGTERMs, and loses none when the broker is killed', async ({ annotate }) => {
    const [backend, LEDGER_FILE] = [await startBackend(), join(scratchFolder(), 'ledger')];
    writeFileSync(LEDGER_FILE, '');
    const ledger = () => [...readFileSync(LEDGER_FILE, 'utf8').matchAll(/"id":"(\d+)"/g)].map(([, id]) => id);
    const env = { AMQP_URL: node.url, BACKEND_URL: backend.url, LEDGER_FILE, RETRY_SCHEDULE: '500ms,2s,2s,2s,2s,2s' };
    let starts = 0;
    const start = () => launchService({ ...env, AMQP_PROTOCOL: starts++ % 2 === 0 ? '0-9-1' : '1.0' });
    const stop = async (service) => {
      service.child.kill('SIGTERM');
      expect(await service.ended).toMatchObject({ code: 0, stderr: '' });
    };

    let service = start();
    await eventually(service.health).toBe(200);
    const { session } = await new Site(node.url, '0-9-1').open();
    const publisher = await session.publisher({ exchange: 'shop', key: 'order.placed' }, { atLeastOnce: true });
    const placed = [];
    const place = (count) =>
      Promise.all(
        Array.from({ length: count }, () => {
          const id = String(placed.length);
          placed.push(id);
          return publisher.send({ body: JSON.stringify({ id, cents: 250 }) });
        }),
      );

    const unfinishedAtStops = [];
    for (let stops = 0; stops < 10; stops++) {
      const before = backend.charges.length;
      const placing = place(150);
      await eventually(() => backend.charges.length).toBeGreaterThan(before + 40);
      await stop(service);
      unfinishedAtStops.push(placed.length - ledger().length);
      await placing;
      service = start();
    }
    const notices = placed.flatMap((id) => [`${id} order.placed`, `${id} order.paid`]);
    await eventually(() => new Set(ledger()).size).toBe(placed.length);
    await eventually(() => new Set(backend.notices).size).toBe(notices.length);
    await stop(service);
    expect(Math.min(...unfinishedAtStops)).toBeGreaterThan(0);
    expect(sorted(backend.charges)).toEqual(placed);
    expect(sorted(ledger())).toEqual(placed);
    expect(sorted(backend.notices)).toEqual(notices);
    for (const queue of ['billing', 'ledger', 'notices']) {
      expect(await session.checkQueue(`shop.${queue}`)).toMatchObject({ messageCount: 0 });
    }

    // The broker dies with orders in wait queues, in handlers and on their way to it.
    service = start();
    await eventually(service.health).toBe(200);
    backend.isAway = true;
    await place(100);
    await eventually(async () => (await session.checkQueue('shop.billing.wait.2s')).messageCount).toBeGreaterThan(50);
    backend.isAway = false;
    const before = backend.charges.length;
    await place(200);
    const placing = place(200);
    await eventually(() => backend.charges.length).toBeGreaterThan(before + 20);
    await node.kill();
    await eventually(service.health).toBe(503);
    await node.restart();
    await placing;
    await eventually(() => sorted([...new Set(ledger())])).toEqual(placed);
    await eventually(service.health).toBe(200);
    await stop(service);
    expect(new Set(backend.charges).size).toBe(placed.length);
    const repeats = backend.charges.length - placed.length;
    await annotate(`${placed.length} orders; unfinished at each stop: ${unfinishedAtStops}; charged again: ${repeats}`);
  }, 180_000);
});
