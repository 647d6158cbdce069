import { expect, onTestFinished, test, vi } from 'vitest';
import { TopologyRecord } from '../../src/client/recovery/topology-record.js';
import { AmqpError } from '../../src/support/errors.js';

const [first, second] = [{}, {}];
const queue = (options = {}) => ({ durable: true, exclusive: false, autoDelete: false, arguments: {}, ...options });
const exchange = (options = {}) => ({ type: 'direct', durable: true, autoDelete: false, arguments: {}, ...options });
const binding = (source, destination, table = {}) => ({ source, destination, to: 'queue', key: '', arguments: table });

let last = Promise.resolve();
/** A connection runs its topology calls one at a time. */
function inTurn(work) {
  last = last.then(work);
  return last;
}

/** What the steps ask of a broker that still has the queues in `remaining`. */
async function run(steps, remaining = []) {
  const calls = [];
  const topology = {
    declareExchange: async (name) => calls.push(`exchange ${name}`),
    declareQueue: async (name) => ({ name: calls.push(`queue ${name}`.trim()) && (name || 'renamed') }),
    bind: async ({ source, destination }) => calls.push(`${source} > ${destination}`),
    checkQueue: async (name) => remaining.includes(name) || Promise.reject(new AmqpError('NOT_FOUND', 'session', name)),
  };
  for (const step of steps) await step((task) => inTurn(() => task(topology)));
  return calls;
}

const replayed = (record) => run(record.replay('connection'));

test('exchanges and queues come before bindings, and equal bindings are one', async () => {
  const record = new TopologyRecord();
  record.bound(binding('x', 'q', { a: 1, b: 2 }), first);
  record.bound(binding('x', 'q', { b: 2, a: 1 }), first);
  record.queueDeclared('q', queue(), false, first);
  record.exchangeDeclared('x', exchange(), first);
  expect(await replayed(record)).toEqual(['exchange x', 'queue q', 'x > q']);
});

test('a server-named queue is renamed only if it has gone, and its bindings follow', async () => {
  const record = new TopologyRecord();
  record.queueDeclared('given', queue({ autoDelete: true }), true, first);
  record.bound(binding('x', 'given'), first);
  expect(await run(record.replay('connection'), ['given'])).toEqual(['x > given']);
  expect(await replayed(record)).toEqual(['queue', 'x > renamed']);
  expect(record.currentName('given')).toBe('renamed');
});

test('two replays at once make one server-named queue', async () => {
  const record = new TopologyRecord();
  record.queueDeclared('given', queue({ autoDelete: true }), true, first);
  const calls = await Promise.all([
    run(record.replay({ consumerOf: 'given' })),
    run(record.replay({ consumerOf: 'given' })),
  ]);
  expect(calls.flat()).toEqual(['queue']);
});

test('after the loss of a consumer, only what is auto-delete is declared', async () => {
  const record = new TopologyRecord();
  record.queueDeclared('lasting', queue({ exclusive: true }), false, first);
  record.queueDeclared('fleeting', queue({ autoDelete: true }), false, first);
  for (const name of ['lasting', 'fleeting']) record.bound(binding('x', name), first);
  expect(await run(record.replay({ consumerOf: 'fleeting' }))).toEqual(['queue fleeting', 'x > fleeting']);
});

test('what is deleted while its step waits is not brought back', async () => {
  const record = new TopologyRecord();
  record.queueDeclared('q', queue(), false, first);
  record.exchangeDeclared('x', exchange(), first);
  record.bound(binding('x', 'q'), first);
  const steps = record.replay('connection');
  record.queueDeleted('q');
  record.exchangeDeleted('x');
  expect(await run(steps)).toEqual([]);
});

test('what the broker keeps is forgotten with the last session that declared it, and the rest is not', async () => {
  const record = new TopologyRecord();
  for (const session of [first, second]) {
    record.queueDeclared('kept', queue(), false, session);
    record.queueDeclared('own', queue({ exclusive: true }), false, session);
    for (const name of ['kept', 'own']) record.bound(binding('x', name), session);
  }
  record.sessionClosed(second);
  expect(await replayed(record)).toEqual(['queue kept', 'queue own', 'x > kept', 'x > own']);
  record.sessionClosed(first);
  expect(await replayed(record)).toEqual(['queue own', 'x > own']);
});

test('an auto-delete queue goes with its last consumer, and an auto-delete exchange with that binding', async () => {
  const record = new TopologyRecord();
  record.exchangeDeclared('x', exchange({ autoDelete: true }), first);
  record.queueDeclared('q', queue({ autoDelete: true }), false, first);
  record.bound(binding('x', 'q'), first);
  record.consumerOpened('q');
  record.consumerOpened('q');
  record.consumerClosed('q');
  expect(await replayed(record)).toHaveLength(3);
  record.consumerClosed('q');
  expect(await replayed(record)).toEqual([]);
});

test('queues that have expired unused are forgotten, with or without a break', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const record = new TopologyRecord();
  const expiring = queue({ arguments: { 'x-expires': 1500, 'x-queue-type': 'stream' } });
  record.consumerOpened('q0');
  for (let number = 0; number < 1000; number++) {
    vi.advanceTimersByTime(1000);
    record.queueDeclared(`q${number}`, expiring, false, first);
  }
  expect([record.isStream('q0'), record.isStream('q500')]).toEqual([true, undefined]);
  expect(await replayed(record)).toEqual(['queue q0', 'queue q998', 'queue q999']);
});
