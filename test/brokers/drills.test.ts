import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import amqplib from 'amqplib';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { parseWorkloads } from '../../src/workload/index.js';
import { rabbitmq, startRabbitCluster } from '../support/brokers.js';
import { covered, gapsOf, MODES, startDrill } from '../workload/drills/drill.js';
import { generatedDrills } from '../workload/drills/generated.js';
import { evidenceOf, unique } from '../workload/scenarios.js';

describe.skipIf(!rabbitmq.available)('through a relay to RabbitMQ', () => generatedDrills(() => rabbitmq.url, 6, 2));

/** Allowed for the edges of a gap: an interval at each. */
const EDGES_MS = 500;

// The drills run in this order, and the last leaves the cluster broken.
describe.skipIf(!rabbitmq.managed)('drills on a cluster of three', { timeout: 240_000 }, () => {
  let cluster;
  beforeAll(async () => {
    cluster = await startRabbitCluster(3);
  }, 240_000);
  afterAll(() => cluster?.stop());

  /** A queue whose home, or leader, is the first node. */
  async function queueOnFirstNode(queueType) {
    const connection = await amqplib.connect(cluster.urls[0]);
    const settings = { 'x-queue-type': queueType, 'x-queue-leader-locator': 'client-local' };
    const { queue } = await (await connection.createChannel()).assertQueue(unique(), { arguments: settings });
    await connection.close();
    return { queue, queueType, declare: false };
  }

  /** Starts the workload in each mode, on alternate protocols, and resolves once all are flowing. */
  async function startAll(queueType, spec, modes: readonly string[] = MODES) {
    const drills = [];
    for (const [index, mode] of modes.entries()) {
      const load = { publishers: { count: 3, rate: 60, messageSize: 64 }, consumers: { count: 3 }, runFor: 'forever' };
      const topology = await queueOnFirstNode(queueType);
      drills.push(
        startDrill({ ...load, protocol: index === 1 ? '1.0' : '0-9-1', drainFor: '5s', ...spec, topology }, mode),
      );
    }
    await Promise.all(drills.map((drill) => drill.flowing()));
    return drills;
  }

  /** Resolves once each drill has printed four intervals running with deliveries, after this call. */
  const recovered = (drills) =>
    Promise.all(
      drills.flatMap(({ programs }) =>
        programs.map(
          ({ child }) =>
            new Promise((resolve) => {
              let text = '';
              child.stderr.on('data', (more) => {
                text += more;
                if (/(.*published +[1-9].*consumed +[1-9].*backlog \S+\n){4}/.test(text)) resolve(undefined);
              });
            }),
        ),
      ),
    );

  function stopAll(drills) {
    for (const drill of drills) drill.signal('SIGINT');
    return Promise.all(drills.map(({ ended }) => ended));
  }

  const others = () => cluster.urls.slice(1);

  test('a frozen leader is downtime, though no connection breaks', async () => {
    const { pid } = cluster.nodes[0].processes.server;
    const drills = await startAll('quorum', { broker: cluster.urls[0], expect: { downtimeBelow: '2s' } });
    onTestFinished(() => void process.kill(pid, 'SIGCONT'));
    process.kill(pid, 'SIGSTOP');
    const from = Date.now();
    await sleep(3000);
    const to = Date.now();
    process.kill(pid, 'SIGCONT');
    await recovered(drills);
    for (const { run, code, text } of await stopAll(drills)) {
      expect([code, run.outages, run.messages.lost], text).toEqual([1, [], 0]);
      expect(covered(gapsOf(run), from, to), text).toBeGreaterThan(to - from - EDGES_MS);
      expect(evidenceOf(run)).toMatch(/failed: Downtime was/);
    }
  });

  test('when a node is killed, its classic queue is down until it is back, and the shipped drill rides it out', async () => {
    const [first] = cluster.nodes;
    const [NODE_2, NODE_1, NODE_3] = cluster.urls;
    const text = readFileSync('examples/workloads/failover-drill.yaml', 'utf8');
    const [{ broker, expect: goals }] = parseWorkloads(text, { env: { NODE_1, NODE_2, NODE_3 } });
    // This load is lighter and briefer than the drill's, so one message in doubt is a larger share of it.
    const lenient = {
      ...goals,
      errorRateBelow: '5%',
      downtimeBelow: '1m',
      p99Below: '1m',
      generatorLagBelow: 'forever',
    };
    const classic = await startAll('classic', { broker: others() });
    const quorum = await startAll('quorum', { broker, expect: lenient, drainFor: '10s' }, MODES.slice(0, 2));
    await first.kill();
    const from = Date.now();
    await sleep(1000);
    const restarted = Date.now();
    await first.restart();
    await recovered([...classic, ...quorum]);

    const results = await stopAll([...classic, ...quorum]);
    for (const { run, code, text } of results.slice(0, classic.length)) {
      expect(code, text).toBe(1);
      expect(covered(gapsOf(run), from, restarted + 1000), text).toBeGreaterThan(restarted + 1000 - from - EDGES_MS);
      expect(run.limiter.text).toContain('There was no service for');
    }
    for (const { run, code, text } of results.slice(classic.length)) {
      expect([code, run.messages.lost], text).toEqual([0, 0]);
      expect(run.outages).toMatchObject(
        Array(2).fill({ node: new URL(first.url).host, movedTo: new URL(NODE_3).host }),
      );
    }
  });

  test('a memory alarm that never clears fails the run', async () => {
    const drills = await startAll('classic', { broker: cluster.urls[0], drainFor: '1s' });
    await cluster.nodes[0].setMemoryAlarm(true);
    onTestFinished(() => cluster.nodes[0].setMemoryAlarm(false));
    // Over 1.0 the broker takes what it has already granted a window for.
    await Promise.all(drills.map(({ programs }) => programs[0].printed(/(consumed +0\/s.*\n.*){8}$/)));
    for (const { run, code, text } of await stopAll(drills)) {
      expect(code, text).toBe(1);
      expect(evidenceOf(run)).toMatch('failed: The run ended without service: no confirms');
      expect(run.service.failed).toBe(run.service.due - run.messages.consumed);
    }
  });

  test('two nodes that die for good fail the run, whatever the latency of what got through', async () => {
    const drills = await startAll('quorum', { broker: cluster.urls[0], drainFor: '1s', expect: { maxBelow: '1m' } });
    await Promise.all(cluster.nodes.slice(1).map((node) => node.kill()));
    const from = Date.now();
    await sleep(3000);
    const to = Date.now();
    for (const { run, code, text } of await stopAll(drills)) {
      expect(code, text).toBe(1);
      expect(covered(gapsOf(run), from, to), text).toBeGreaterThan(to - from - EDGES_MS);
      expect(evidenceOf(run)).toMatch('failed: The run ended without service');
      expect(evidenceOf(run)).toMatch('failed: End-to-end max was not below 1m');
      expect(run.limiter.text).not.toContain('The schedule was kept');
    }
  });
});
