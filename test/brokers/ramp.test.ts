import { test } from 'vitest';
import { resolveSuite, runRamp } from '../../src/workload/index.js';
import { rabbitmq } from '../support/brokers.js';
import { expectLimit, MESSAGE_SIZE, startThrottle, unlessFrozen } from '../workload/ramp/throttle.js';

test.runIf(rabbitmq.available)(
  'starting above the limit of a throttled link to RabbitMQ, a ramp comes down to within 5% of it',
  { timeout: 300_000 },
  async () => {
    const workloads = resolveSuite({
      broker: await startThrottle(rabbitmq.url, 110),
      protocol: '1.0',
      publishers: { messageSize: MESSAGE_SIZE, durable: false },
      runFor: '2s',
      expect: { generatorLagBelow: 'forever' },
    });
    expectLimit(await runRamp(workloads, { from: 200, precision: 0.03, execute: unlessFrozen }), 110);
  },
);
