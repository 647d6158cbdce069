import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { startBroker } from '../../src/broker/index.js';
import { eventually, Site, scratchFolder } from '../support/site.js';
import { compileService, launchService } from './order-service.js';

beforeAll(compileService, 60_000);

async function vacantUrl() {
  const broker = await startBroker();
  await broker.close();
  return broker.url;
}

test('the order service waits for its broker, traces an order, and stops on SIGTERM', async () => {
  const [url, LEDGER_FILE] = [await vacantUrl(), join(scratchFolder(), 'ledger')];
  const service = launchService({ AMQP_URL: url, LEDGER_FILE }, { traced: true });
  await eventually(() => service.lines().join()).toContain('CONNECT_FAILED');
  expect(await service.health()).toBe(503);
  const broker = await startBroker({ port: Number(new URL(url).port) });
  onTestFinished(() => broker.close());
  await eventually(service.health).toBe(200);

  const order = '{"id":"a1","cents":250}';
  await new Site(url, '0-9-1').cli(['send', '--exchange', 'shop', '--key', 'order.placed', order]).ended;
  await eventually(() => service.lines().join()).toContain("name: 'process shop.ledger'");
  service.child.kill('SIGTERM');
  const { code, lines } = await service.ended;
  expect([code, lines.at(-1), readFileSync(LEDGER_FILE, 'utf8')]).toEqual([0, 'stopped', `${order}\n`]);
});

test('the order service stops on SIGTERM while it waits for its broker', async () => {
  const service = launchService({ AMQP_URL: await vacantUrl() });
  await eventually(() => service.lines().join()).toContain('CONNECT_FAILED');
  service.child.kill('SIGTERM');
  expect(await service.ended).toMatchObject({ code: 0, stderr: '' });
});
