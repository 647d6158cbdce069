import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parseWorkloads, runWorkload } from '../../src/workload/index.js';
import { rabbitmq, startRabbit } from '../support/brokers.js';
import { command } from '../support/program.js';

const STATISTICS = `
management.disable_stats = false
management_agent.disable_metrics_collector = false
collect_statistics_interval = 500
`;
const definitions = JSON.parse(readFileSync('test/fixtures/definitions.json', 'utf8'));

describe.skipIf(!rabbitmq.managed)("RabbitMQ's management API", () => {
  let node;
  let management;
  const broker = () => `${node.url}/shop`;
  beforeAll(async () => {
    node = await startRabbit({ config: STATISTICS });
    const grant = (user, may) => ({ user, vhost: 'shop', configure: may, write: may, read: may });
    await node.api('POST', 'definitions', {
      ...definitions,
      // This user can change nothing.
      users: [{ name: 'watcher', password: 'hunter2', tags: ['monitoring'] }],
      permissions: [grant('guest', '.*'), grant('watcher', '^$')],
    });
    management = node.managementUrl.replace('//', '//watcher:hunter2@');
  }, 180_000);
  afterAll(() => node?.stop());

  test("a loss is put down to the queue's policy, and the node's memory and disk are read", async () => {
    await node.api('PUT', 'policies/shop/short', { pattern: '^short', definition: { 'max-length': 5 } });
    // A node tells its figures only some seconds after it has started.
    await expect
      .poll(() => node.api('GET', 'nodes'), { timeout: 30_000, interval: 250 })
      .toMatchObject([{ mem_used: expect.any(Number), disk_free: expect.any(Number) }]);
    const topology = { queue: 'short.{run}' };
    const spec = { broker: broker(), management, topology, pattern: 'backlog', messages: 50, drainFor: '3s' } as const;
    const [run] = (await runWorkload(spec)).runs;
    expect(run.messages.lost).toBe(45);
    expect(run.evidence.find(({ check }) => check === 'policies').text).toContain('short (max-length: 5)');
    expect(run.management).toMatchObject({ queues: [{ type: 'classic', leader: node.nodeName }], unanswered: [] });
    const { memoryBytes, diskFreeBytes } = run.management.samples.at(-1);
    expect(Math.min(memoryBytes[node.nodeName], diskFreeBytes[node.nodeName])).toBeGreaterThan(1e7);
  }, 60_000);

  test('an imported workload has the live consumer counts and rates, and leaves the real queues empty', async () => {
    const stop = new AbortController();
    const topology = { queue: 'emails', declare: false };
    const real = runWorkload(
      { broker: broker(), topology, publishers: { rate: 50 }, consumers: { count: 3 }, runFor: 'forever' },
      { signal: stop.signal },
    );
    const emails = () => node.api('GET', 'queues/shop/emails?msg_rates_age=60&msg_rates_incr=5');
    await expect
      .poll(async () => (await emails()).message_stats?.publish_details.avg_rate, { timeout: 60_000, interval: 500 })
      .toBeGreaterThan(1);
    const { stdout, stderr } = await command(['import', management]);
    stop.abort();
    await real;
    const [workload] = parseWorkloads(stdout, { overrides: { broker: broker(), warmup: '0s', runFor: '1s' } });
    const flow = workload.flows.find(({ name }) => name === 'emails');
    expect(flow.consumers.count, stderr).toBe(3);
    expect(stdout).toContain('x-max-length: 50000');
    expect(flow.publishers.rate).toBeGreaterThan(0.1);

    const [run] = (await runWorkload(workload)).runs;
    expect(run.messages).toMatchObject({ lost: 0, confirmed: run.messages.published });
    expect(run.flows).toHaveLength(4);
    const queues = await node.api('GET', 'queues/shop?disable_stats=true&enable_queue_totals=true');
    expect(Object.fromEntries(queues.map(({ name, messages }) => [name, messages ?? 0]))).toEqual(
      Object.fromEntries(definitions.queues.map(({ name }) => [name, 0])),
    );
  }, 120_000);

  test('an alarm is named with its node and its resource', async () => {
    const stop = new AbortController();
    let alarmed;
    const spec = { broker: broker(), management, protocol: '1.0', publishers: { rate: 50 }, runFor: 'forever' };
    const raise = async () => {
      await node.setMemoryAlarm(true);
      await expect
        .poll(() => node.api('GET', 'health/checks/alarms').catch(() => 'on'), { timeout: 20_000 })
        .toBe('on');
      stop.abort();
    };
    const { runs } = await runWorkload(
      { ...spec, drainFor: '1s' },
      { signal: stop.signal, onStart: () => (alarmed = raise()) },
    );
    await alarmed;
    expect(runs[0].management.alarms).toMatchObject([{ node: node.nodeName, resource: 'memory', ongoing: true }]);
    expect(runs[0].evidence).toContainEqual(expect.objectContaining({ check: 'alarms', outcome: 'failed' }));
  }, 120_000);
});
