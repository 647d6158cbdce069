import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { startBroker } from '../../src/broker/index.js';
import { parseWorkloads } from '../../src/workload/index.js';
import { command, scratchFile } from '../support/program.js';
import { fakeApi } from '../workload/management/fake-api.js';

const FILE = 'test/fixtures/definitions.json';
const definitions = JSON.parse(readFileSync(FILE, 'utf8'));

test('a definitions file becomes a workload that runs beside the real queues, and none of them gets a message', async () => {
  const { code, stdout, stderr } = await command(['import', FILE, '--rate', '100']);
  expect(code, stderr).toBe(0);
  expect(stdout).toContain('# - the binding from the exchange "orders" to the exchange "catalogue"');
  const [workload] = parseWorkloads(stdout);
  expect(workload.flows.map(({ name }) => name)).toEqual(['orders', 'emails', 'catalogue', 'regions']);
  expect(workload.flows[0].subscribers).toMatchObject([
    { name: 'billing', queueType: 'quorum', bindingKey: 'order.*' },
    { name: 'billing.dead', deadLetterOf: 'billing' },
    { name: 'refunds', arguments: { 'x-max-length': 50_000 } },
    { name: 'failed_refunds', deadLetterOf: 'refunds' },
  ]);

  // This policy matches every name, and would move the run's rejected messages to a real queue.
  const everything = { ...definitions.policies[0], pattern: '' };
  const broker = await startBroker({ definitions: { ...definitions, policies: [everything] } });
  onTestFinished(() => broker.close());
  const rejecting = `${stdout}\nconsumers: { failureRate: 50%, onFailure: reject }\nmessages: 40\n`;
  const flags = ['--url', `${broker.url}/shop`, '--warmup', '0s', '--json'];
  const run = await command(['run', scratchFile('load.yaml', rejecting), ...flags]);
  expect(JSON.parse(run.stdout).runs[0].messages, run.stderr).toMatchObject({ published: 160, lost: 0 });
  for (const { name } of definitions.queues)
    expect((await broker.inspectQueue(name, { vhost: 'shop' })).messages, name).toHaveLength(0);
}, 60_000);

test('with a management URL it takes rates and consumers, by GET alone, and writes no password', async () => {
  const stats = (name, rate, consumers) => ({
    name,
    consumers,
    message_stats: { publish_details: { avg_rate: rate } },
  });
  const api = await fakeApi(() => [stats('billing', 80, 3), stats('refunds', 8, 1)]);
  const { stdout, stderr } = await command(['import', FILE, '--management', api.url, '--queues', 'billing$|^refunds']);
  expect(parseWorkloads(stdout)[0].flows).toMatchObject([
    { publishers: { rate: 80 }, subscribers: [{ consumers: { count: 3 } }, { consumers: { count: 1 } }] },
  ]);
  expect(api.requests).toMatchObject([{ method: 'GET', path: 'queues/shop' }]);
  expect(stdout + stderr).not.toContain('hunter');
}, 30_000);

test('it asks which virtual host, overwrites no file, and exits with 4 if the API refuses', async () => {
  const two = scratchFile('two.json', JSON.stringify({ queues: ['a', 'b'].map((vhost) => ({ name: 'q', vhost })) }));
  const api = await fakeApi(() => ({ raw: [401, ''] }));
  const refusals = [[two], [two, '--vhost', 'a', '--output', two], [api.url]];
  expect(await Promise.all(refusals.map((args) => command(['import', ...args])))).toMatchObject([
    { code: 3, stderr: expect.stringContaining('--vhost; those with queues are "a", "b"') },
    { code: 3, stderr: expect.stringContaining('EEXIST') },
    { code: 4, stderr: expect.stringContaining('refused access') },
  ]);
}, 30_000);
