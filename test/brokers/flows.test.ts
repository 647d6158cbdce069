import { describe, expect, test } from 'vitest';
import { runWorkload } from '../../src/workload/index.js';
import { artemis, rabbitmq } from '../support/brokers.js';

async function runOn(broker, spec) {
  const { runs } = await runWorkload({ broker, seed: 1, expect: { generatorLagBelow: 'forever' }, ...spec });
  const counts = Object.fromEntries(runs[0].flows[0].subscribers.map(({ name, messages }) => [name, messages]));
  return { ...runs[0], counts };
}

const regions = { headers: { region: [{ value: 'eu' }, { value: 'us' }] } };

describe.skipIf(!rabbitmq.available).each(['0-9-1', '1.0'])('RabbitMQ over %s', (protocol) => {
  const run = (spec) => runOn(rabbitmq.url, { protocol, ...spec });

  test('routes as the ledger expects, to every type of queue', async () => {
    const keys = ['a.b', 'a', 'a.b.c', 'b.b', 'a b/é'].map((value) => ({ value }));
    const { verdict, counts } = await run({
      messages: 300,
      publishers: { routingKey: keys },
      subscribers: [
        { name: 'all', bindingKey: '#' },
        { name: 'quorum', queueType: 'quorum', bindingKey: ['a.*', '*'] },
        { name: 'stream', queueType: 'stream', bindingKey: 'a.#', consumers: { count: 2 } },
      ],
    });
    expect([verdict, counts.all.consumed]).toEqual(['passed', 300]);
    expect([counts.quorum.consumed, counts.stream.consumed]).toEqual([
      counts.quorum.published,
      2 * counts.stream.published,
    ]);
    expect(counts.quorum.published).toBeLessThan(250);
  });

  test('what expires is found in the dead-letter queue, and is not lost', async () => {
    const { verdict, counts } = await run({
      messages: 50,
      subscribers: [
        { name: 'late', arguments: { 'x-message-ttl': 100 }, consumers: { startAfter: '1s' } },
        { name: 'dead', deadLetterOf: 'late' },
      ],
      expect: { generatorLagBelow: 'forever', noMessagesLost: true },
    });
    expect([verdict, counts.late.dropped, counts.dead.consumed]).toEqual(['passed', 50, 50]);
  });
});

describe.skipIf(!rabbitmq.available)('RabbitMQ', () => {
  test("a plugin's exchange gives each message to one of the subscribers", async () => {
    const { verdict, counts } = await runOn(rabbitmq.url, {
      messages: 200,
      topology: { exchangeType: 'x-local-random' },
      subscribers: [{ name: 'a' }, { name: 'b' }],
    });
    expect([verdict, counts.a.consumed + counts.b.consumed, counts.a.consumed > 0]).toEqual(['passed', 200, true]);
  });

  test('a filter on a stream leaves the other messages out of the ledger', async () => {
    const { verdict, counts } = await runOn(rabbitmq.url, {
      protocol: '1.0',
      messages: 200,
      topology: { queueType: 'stream' },
      publishers: regions,
      subscribers: ['eu', 'us'].map((region) => ({ name: region, consumers: { filter: { region } } })),
    });
    expect([verdict, counts.eu.consumed + counts.us.consumed]).toEqual(['passed', 200]);
  });

  test('transactions, polling and consumer arguments', async () => {
    const { verdict, counts } = await runOn(rabbitmq.url, {
      messages: 105,
      publishers: { transactionSize: 10 },
      subscribers: [
        { name: 'a', consumers: { transactionSize: 10, arguments: { 'x-priority': 5 } } },
        { name: 'b', consumers: { pollEvery: '10ms' } },
      ],
    });
    expect([verdict, counts.a.consumed, counts.b.consumed]).toEqual(['passed', 105, 105]);
  });
});

test.skipIf(!artemis.available)('on Artemis a filter is a selector', async () => {
  const spec = { protocol: '1.0', messages: 100, publishers: regions, consumers: { filter: { region: 'eu' } } };
  const { verdict, messages } = await runOn(artemis.url, spec);
  expect([verdict, messages.lost, messages.consumed > 20, messages.consumed < 80]).toEqual(['passed', 0, true, true]);
});
