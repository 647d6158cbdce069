import { expect, test } from 'vitest';
import { resolveWorkload, topology } from '../../../src/workload/index.js';
import { planOf } from '../../../src/workload/spec/plan.js';

const resolved = (given) => resolveWorkload({ topology: given }).topology;

test.each([
  [{ queue: 'q' }, { exchange: '', exchangeType: 'default', routingKey: 'q', queueType: 'classic' }],
  [
    { queue: 'q', exchange: 'x' },
    { exchangeType: 'direct', bindingKey: 'q', routingKey: 'q' },
  ],
  [{ exchange: 'x', bindingKey: 'k' }, { routingKey: 'k' }],
  [
    { exchange: 'amq.topic', routingKey: 'a.b' },
    { exchangeType: 'topic', bindingKey: 'a.b' },
  ],
  [
    { exchangeType: 'fanout', bindingKey: 'a', routingKey: 'b' },
    { exchange: 'amqpwire.{run}', routingKey: 'b' },
  ],
])('%j resolves to %j', (given, expected) => expect(resolved(given)).toMatchObject(expected));

test.each([
  ['a.*', 'a.b', true],
  ['a.*', 'a', false],
  ['a.*', 'a.b.c', false],
  ['a.#', 'a', true],
  ['#.c', 'a.b.c', true],
  ['a.#.c.#', 'a.c.b.c', true],
  ['#.*.x', 'x', false],
  [`${'#.'.repeat(40)}z`, 'a.'.repeat(60), false],
])('the topic binding %s takes %s: %s', (bindingKey, routingKey, routes) => {
  const resolving = expect(() => resolved({ exchangeType: 'topic', bindingKey, routingKey }));
  if (routes) resolving.not.toThrow();
  else resolving.toThrow(`topology.routingKey: "${routingKey}" cannot route`);
});

test.each([
  [{ topology: { queue: 'q', routingKey: 'other' } }, 'topology.routingKey: "other" cannot route'],
  [{ topology: { queue: 'q', bindingKey: 'other' } }, 'topology.bindingKey: "other" cannot route'],
  [{ topology: { exchange: 'x', bindingKey: 'a', routingKey: 'b' } }, 'topology.routingKey: "b" cannot route'],
  [
    { topology: { exchangeType: 'headers', bindingArguments: { a: 1 } }, publishers: { headers: { a: 2 } } },
    'publishers.headers',
  ],
  [{ topology: { exchange: '', exchangeType: 'topic' } }, 'the default exchange cannot be topic'],
  [{ topology: { declare: false } }, 'name the queue that exists'],
  [{ topology: { queue: 'q' }, consumers: { acks: false } }, 'cannot be put back'],
  [{ publishers: { count: 0 }, consumers: { count: 0 } }, 'nothing to run'],
  [{ publishers: { count: 100 }, topology: { copies: 5000 } }, 'past the limit'],
  [{ publishers: { count: 0 }, expect: { noMessagesLost: true } }, 'only with publishers'],
  [{ publishers: { messageSize: 16, properties: { correlationId: 'c' } } }, 'carries the stamp'],
  [{ publishers: { count: 0 }, expect: { errorRateBelow: '1%' } }, 'no message falls due'],
  [{ expect: { errorRateBelow: 1 } }, 'write 1% for percent'],
  [{ expect: { errorRateBelow: '101%' } }, 'from 0% to 100%'],
  [{ publishers: { arrivals: 'poisson' } }, 'need a rate'],
])('%j is refused', (spec, message) => expect(() => resolveWorkload(spec)).toThrow(message));

test('the builder gives what the same keys would, and can be read back and printed', () => {
  const base = topology().exchange('orders', 'topic').queue('orders.new');
  const built = base.quorum().boundTo('orders', 'order.created').argument('x-max-length', 5);
  expect(resolved(built)).toEqual(
    resolved({
      exchange: 'orders',
      exchangeType: 'topic',
      queue: 'orders.new',
      queueType: 'quorum',
      bindingKey: 'order.created',
      arguments: { 'x-max-length': 5 },
    }),
  );
  expect(built.resolve().routingKey).toBe('order.created');
  expect(`${built}`).toBe(
    '"order.created" -> topic exchange orders -> "order.created" -> quorum queue orders.new (x-max-length=5)',
  );
  expect(base.resolve().queueType).toBe('classic');
  expect(built.classic().useExisting().resolve()).toMatchObject({ queueType: 'classic', declare: false });
  expect(() => built.routingKey('invoice').resolve()).toThrow('"invoice" cannot route');
  expect(() => base.boundTo('invoices', 'k')).toThrow('one exchange');
});

test('copies share an exchange only where their keys keep them apart', () => {
  const names = (given) =>
    planOf(resolveWorkload({ topology: given }), 'r').paths.map(
      (path) => `${path.exchange} ${path.routingKey} ${path.queue}`,
    );
  expect(names({ copies: 2 })).toEqual([' amqpwire.r.1 amqpwire.r.1', ' amqpwire.r.2 amqpwire.r.2']);
  expect(names({ copies: ['a', 'b'], exchange: 'x', queue: 'q-{n}' })).toEqual(['x q-a q-a', 'x q-b q-b']);
  expect(names({ copies: 2, exchange: 'x', queue: 'q', bindingKey: 'k' })).toEqual(['x.1 k q.1', 'x.2 k q.2']);
  expect(names({ copies: 2, exchange: 'x', exchangeType: 'fanout', queue: 'q' })).toEqual([
    'x.1 q.1 q.1',
    'x.2 q.2 q.2',
  ]);
});

test('each copy has all the clients, unless they are spread', () => {
  const publishers = (spread) =>
    planOf(resolveWorkload({ topology: { copies: 3, spread }, publishers: { count: 4 } }), 'r').paths.map(
      (path) => path.publishers,
    );
  expect(publishers(false)).toEqual([4, 4, 4]);
  expect(publishers(true)).toEqual([2, 1, 1]);
});
