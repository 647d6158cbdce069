import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fitRates } from '../../../src/workload/import/routing.js';
import { importSystem } from '../../../src/workload/import/write.js';
import { parseWorkloads } from '../../../src/workload/index.js';
import { planOf } from '../../../src/workload/spec/plan.js';

const queue = (name, more = {}) => ({ name, type: 'classic', arguments: {}, policy: {}, ...more });
const busy = (name, rate, consumers = 1) => queue(name, { activity: { rate, consumers } });
const exchange = (name, type, settings = {}) => ({ name, type, arguments: settings });
const bind = (source, destination, routing_key = '', settings = {}) => ({
  source,
  destination,
  destination_type: 'queue',
  routing_key,
  arguments: settings,
});

function imported(system) {
  const { text, leftOut } = importSystem({ vhost: '/', exchanges: [], bindings: [], ...system }, 10);
  const [workload] = parseWorkloads(text, { env: {} });
  return { text, leftOut, workload, flows: workload.flows };
}

test('keys are weighted so that each queue gets the rate that it really had', () => {
  const { flows } = imported({
    queues: [busy('all', 100, 4), busy('paid', 30), busy('idle', 0, 0)],
    exchanges: [exchange('orders', 'topic')],
    bindings: [bind('orders', 'all', '#'), bind('orders', 'paid', 'order.paid'), bind('orders', 'idle', 'stock.*')],
  });
  expect(flows[0].publishers).toMatchObject({
    rate: 100,
    routingKey: [
      { value: 'any', weight: 7000 },
      { value: 'order.paid', weight: 3000 },
    ],
  });
  expect(flows[0].subscribers.map(({ consumers }) => consumers.count)).toEqual([4, 1, 0]);
});

test('rates that no mix of keys explains are met halfway', () => {
  expect(fitRates([[0, 1]], [10, 20])).toEqual([15]);
});

test.each([
  ['fanout', {}, 20],
  ['x-consistent-hash', {}, 40],
  ['x-delayed-message', { 'x-delayed-type': 'direct' }, 20],
])('two queues at 20 a second behind a %s exchange', (type, settings, rate) => {
  const { flows } = imported({
    queues: [busy('a', 20), busy('b', 20)],
    exchanges: [exchange('x', type, settings)],
    bindings: [bind('x', 'a', '1'), bind('x', 'b', '1')],
  });
  expect(flows).toMatchObject([{ topology: { exchangeType: type }, publishers: { rate } }]);
});

test('of a retry loop, the queue with the TTL is the dead-letter queue, and the way back is said to be left out', () => {
  const { flows, leftOut } = imported({
    queues: [
      queue('wait', { arguments: { 'x-message-ttl': 5000, 'x-dead-letter-exchange': 'main' } }),
      queue('work', { arguments: { 'x-dead-letter-exchange': 'retry' } }),
    ],
    exchanges: [exchange('main', 'fanout'), exchange('retry', 'fanout')],
    bindings: [bind('main', 'work'), bind('retry', 'wait')],
  });
  expect(flows).toMatchObject([{ subscribers: [{ name: 'work' }, { name: 'wait', deadLetterOf: 'work' }] }]);
  expect(leftOut).toEqual(['the dead-lettering of "wait"']);
});

test('a policy becomes arguments, and of two limits the lower holds', () => {
  const policy = { 'max-length': 5, overflow: 'reject-publish', 'federation-upstream': 'far' };
  const { flows, leftOut } = imported({
    queues: [queue('q', { arguments: { 'x-max-length': 9, 'x-overflow': 'drop-head' }, policy })],
  });
  expect(flows[0].topology.arguments).toEqual({ 'x-max-length': 5, 'x-overflow': 'drop-head' });
  expect(leftOut).toEqual(['the queue setting "federation-upstream"']);
});

test('more flows than a workload takes are refused with the way out', () => {
  const queues = Array.from({ length: 1001 }, (_, index) => queue(`q${index}`));
  expect(() => imported({ queues })).toThrow(/1001 flows.*--queues/);
});

test("whatever a system's names, the workload is valid, has each queue once, and names only what is the run's own", () => {
  const odd = ['{run}', '{n}', '$' + '{HOME}', 'a\nbroker: amqp://x', 'a\u2028b', '1.10', 'null', 'é'.repeat(120)];
  const names = ['a', 'b', 'a.b', 'a b', 'a_b', 'amq.topic', ...odd];
  const name = fc.constantFrom(...names);
  const settings = fc.record(
    { 'x-dead-letter-exchange': fc.oneof(name, fc.constant('')), 'x-dead-letter-routing-key': name },
    { requiredKeys: [] },
  );
  const unique = (item) => fc.uniqueArray(item, { selector: (one: { name: string }) => one.name, minLength: 1 });
  const type = fc.constantFrom('direct', 'topic', 'fanout', 'headers', 'x-random');
  const key = fc.constantFrom('', '#', '*', 'a.*.#', ...names);
  const system = fc.record({
    queues: unique(fc.tuple(name, settings).map(([one, given]) => queue(one, { arguments: given }))),
    exchanges: unique(
      fc.tuple(name, type, name).map(([one, is, to]) => exchange(one, is, { 'alternate-exchange': to })),
    ),
    bindings: fc.array(fc.tuple(name, name, key, name).map(([from, to, by, tag]) => bind(from, to, by, { tag }))),
    policiesForward: fc.boolean(),
  });
  fc.assert(
    fc.property(system, (given) => {
      const { workload } = imported(given);
      const { paths } = planOf(workload, 'id');
      const sources = paths.flatMap((path) => path.sources);
      expect(workload.broker).toBeUndefined();
      expect(new Set(sources.map((source) => source.queue)).size).toBe(given.queues.length);
      const named = [
        ...paths.flatMap(({ exchange, workload }) => [
          exchange || undefined,
          workload.topology.exchangeArguments?.['alternate-exchange'],
        ]),
        ...sources.flatMap(({ queue, workload }) => [queue, workload.topology.arguments['x-dead-letter-exchange']]),
      ];
      for (const one of named.filter((one) => one !== undefined))
        expect(one).toMatch(/^amqpwire\.(nowhere|id\.[\w.-]{1,200})$/);
    }),
    { seed: 1, numRuns: 100 },
  );
}, 30_000);
