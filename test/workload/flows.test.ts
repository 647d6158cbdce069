import { once } from 'node:events';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startBroker } from '../../src/broker/index.js';
import { connect } from '../../src/index.js';
import { randomJson } from '../../src/workload/engine/bodies.js';
import { Picker, Random } from '../../src/workload/engine/random.js';
import {
  compareResults,
  formatWorkloads,
  onThreads,
  parseResult,
  parseWorkloads,
  renderReport,
  resolveWorkload,
  runRamp,
  runWorkload,
  serveMetrics,
} from '../../src/workload/index.js';
import { CoarseHistogram } from '../../src/workload/measure/coarse-histogram.js';
import { withoutPasswords } from '../../src/workload/spec/resolve.js';
import { choicesOf } from '../../src/workload/spec/varied.js';
import { startRelay } from './drills/relay.js';

let broker;
beforeAll(async () => {
  broker = await startBroker();
});
afterAll(() => broker.close());

const PATIENT = { generatorLagBelow: 'forever' };
const resultOf = (spec, options?) =>
  runWorkload({ broker: broker.url, seed: 7, ...spec, expect: { ...PATIENT, ...spec.expect } }, options);
const runOf = async (spec, options?) => (await resultOf(spec, options)).runs[0];
const byName = (list, read) => Object.fromEntries(list.map((one) => [one.name, read(one)]));
const consumed = (flow) => byName(flow.subscribers, ({ messages }) => messages.consumed);

function fileWith(name, text) {
  const file = join(mkdtempSync(join(tmpdir(), 'flows-')), name);
  writeFileSync(file, text);
  return file;
}

/** Runs `use` on a session of another connection. */
async function aside(use, protocol = '0-9-1') {
  const connection = await connect(broker.url, { protocol });
  try {
    return await use(await connection.openSession());
  } finally {
    await connection.close();
  }
}

async function takeAll(session, queue) {
  const taken = [];
  for (let one = await session.get(queue, { settle: 'none' }); one; one = await session.get(queue, { settle: 'none' }))
    taken.push(one);
  await session.deleteQueue(queue);
  return taken;
}

const orders = {
  name: 'orders',
  messages: 400,
  publishers: {
    count: 2,
    routingKey: [
      { value: 'order.paid', weight: 3 },
      { value: 'order.refunded', weight: 1 },
    ],
  },
  subscribers: [
    { name: 'billing', bindingKey: 'order.*', consumers: { count: 2 } },
    { name: 'paid', bindingKey: 'order.paid' },
    { name: 'refunds', bindingKey: ['order.refunded', 'order.cancelled'] },
  ],
};
const twoFlows = { flows: [orders, { name: 'exports', messages: 5, publishers: { messageSize: '64KiB' } }] };

describe.each(['0-9-1', '1.0'])('over %s', (protocol) => {
  test('each subscriber gets, and is held to, the messages that its bindings select', async () => {
    const run = await runOf({ protocol, ...twoFlows });
    const { billing, paid, refunds } = consumed(run.flows[0]);
    expect([run.verdict, billing, paid + refunds, run.flows[1].messages.consumed]).toEqual(['passed', 400, 400, 5]);
    expect(Math.abs(refunds - 100)).toBeLessThan(35);
    expect(run.flows[0].subscribers[2]).toMatchObject({
      verdict: 'passed',
      messages: { published: refunds, lost: 0 },
      latencyMicros: { endToEnd: { count: refunds } },
    });
  });

  test('a headers exchange routes by headers that vary', async () => {
    const run = await runOf({
      protocol,
      messages: 200,
      topology: { exchangeType: 'headers' },
      publishers: { headers: { region: [{ value: 'eu' }, { value: 'us' }] } },
      subscribers: ['eu', 'us'].map((region) => ({ name: region, bindingArguments: { region } })),
    });
    const { eu, us } = consumed(run.flows[0]);
    expect([run.verdict, eu + us, eu > 50, us > 50]).toEqual(['passed', 200, true, true]);
  });

  test('a dead-letter queue gets what was rejected', async () => {
    const run = await runOf({
      protocol,
      messages: 200,
      subscribers: [
        { name: 'work', consumers: { failureRate: '20%', onFailure: 'reject' } },
        { name: 'dead', deadLetterOf: 'work' },
      ],
    });
    const [work, dead] = run.flows[0].subscribers;
    expect(work.messages.rejected).toBeGreaterThan(10);
    expect([run.verdict, dead.messages.consumed, dead.messages.lost]).toEqual(['passed', work.messages.rejected, 0]);
  });

  test('churn opens connections and sessions on its schedule, and times them', async () => {
    const churn = { connections: 20, sessions: 40 };
    const run = await runOf({
      protocol,
      runFor: '500ms',
      publishers: { rate: 20 },
      churn,
      expect: { connectP99Below: '1us' },
    });
    expect(run.churn).toEqual({ connections: 10, sessions: 20, failed: 0 });
    expect(run.latencyMicros).toMatchObject({ connect: { count: 10 }, openSession: { count: 20 } });
    expect(run.verdict).not.toBe('passed');
  });
});

test('one seed gives the same traffic on one thread and on two, and the result records it', async () => {
  const [alone, threaded] = [await runOf(twoFlows), await runOf(twoFlows, { execute: onThreads(2) })];
  expect([threaded.verdict, threaded.seed, consumed(threaded.flows[0])]).toEqual([
    'passed',
    7,
    consumed(alone.flows[0]),
  ]);
  expect(consumed((await runOf({ ...twoFlows, seed: 8 })).flows[0])).not.toEqual(consumed(alone.flows[0]));
});

test('a small subscriber that loses messages fails the run by name, and its neighbours pass', async () => {
  const subscribers = [
    orders.subscribers[0],
    { name: 'refunds', bindingKey: 'order.refunded', consumers: { startAfter: '1s' } },
  ];
  let purged: Promise<number> | undefined;
  const onInterval = ({ confirmed }) => {
    if (confirmed > 0) purged ??= aside((session) => session.purgeQueue('amqpwire.thief.orders.refunds'));
  };
  const spec = { interval: '100ms', drainFor: '3s', flows: [{ ...orders, subscribers }] };
  const run = await runOf(spec, { runId: 'thief', onInterval });
  const [billing, refunds] = run.flows[0].subscribers;
  expect([run.verdict, billing.verdict, refunds.verdict]).toEqual(['failed', 'passed', 'failed']);
  expect([billing.messages.lost, refunds.messages.lost]).toEqual([0, await purged]);
  expect(run.evidence.find(({ outcome }) => outcome === 'failed').text).toMatch(/^orders: refunds: /);
});

test('a slow subscriber misses its own objective, and comes first in every report', async () => {
  const metrics = await serveMetrics({ port: 0 });
  const result = await resultOf(
    {
      messages: 40,
      interval: '100ms',
      publishers: { rate: 400 },
      subscribers: [
        { name: 'quick' },
        { name: '<slow>', consumers: { handlerTime: '20ms' }, expect: { p99Below: '100ms' } },
      ],
    },
    { onInterval: metrics.onInterval },
  );
  const scraped = await (await fetch(metrics.url)).text();
  await metrics.close();
  const [quick, slow] = result.runs[0].flows[0].subscribers;
  expect([result.verdict, quick.verdict, slow.verdict, slow.limiter.kind]).toEqual([
    'failed',
    'passed',
    'failed',
    'consumers',
  ]);
  expect(scraped).toContain('amqpwire_subscriber_consumed_total{run="run",flow="run",subscriber="<slow>"} 40');
  const reread = parseResult(JSON.stringify(result));
  expect(reread.runs[0].flows).toEqual(result.runs[0].flows);
  expect(renderReport(reread, 'text')).toMatch(/Worst first.*\n +<slow> +failed.*\n +quick +passed/);
  expect(renderReport(reread, 'html')).not.toContain('<slow>');
});

test("a subscriber's consumers can have a broker of their own, and its downtime is its own", async () => {
  const relay = await startRelay(broker.url);
  const subscribers = [
    { name: 'near' },
    { name: 'far', consumers: { broker: relay.url }, expect: { downtimeBelow: '500ms' } },
  ];
  const onStart = () => void setTimeout(relay.begin('stall', ['consumer']), 3600);
  const run = await runOf({ messages: 40, publishers: { rate: 100 }, subscribers }, { onStart });
  await relay.close();
  expect(relay.record.delivered.size).toBe(40);
  const [near, far] = run.flows[0].subscribers;
  expect([near.verdict, far.verdict]).toEqual(['passed', 'failed']);
  expect(far.service.downtimeMs - near.service.downtimeMs).toBeGreaterThan(500);
});

test('churn that cannot connect fails the run', async () => {
  const server = createServer((socket) => socket.destroy());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const publishers = { count: 0, broker: `amqp://127.0.0.1:${server.address().port}` };
  const run = await runOf({ runFor: '250ms', publishers, consumers: { count: 0 }, churn: { connections: 20 } });
  server.close();
  expect(run).toMatchObject({ verdict: 'failed', churn: { connections: 5, failed: 5 } });
});

test('a workload without flows is one flow, with a subscriber for each queue', async () => {
  const run = await runOf({ messages: 10, topology: { exchangeType: 'fanout', mirror: 'copy.{run}' } }, { runId: 'r' });
  expect(consumed(run.flows[0])).toEqual({ 'amqpwire.r': 10, 'copy.r': 10 });
  expect(run.flows[0].subscribers.map(({ latencyMicros }) => latencyMicros.endToEnd.count)).toEqual([10, 10]);
});

test('compare matches flows and subscribers by name, in any order', async () => {
  const baseline = await resultOf(twoFlows);
  const candidate = await resultOf({
    flows: [twoFlows.flows[1], { ...orders, subscribers: orders.subscribers.slice(0, 2) }],
  });
  const { pairs, unmatched } = compareResults([
    { label: 'a', result: baseline },
    { label: 'b', result: candidate },
  ]);
  const names = ['run', 'exports of run', 'orders of run', 'orders/billing of run', 'orders/paid of run'];
  expect(pairs.map((pair) => [pair.baseline.label, pair.candidate.label])).toEqual(
    names.map((name) => [`${name} in a`, `${name} in b`]),
  );
  expect(unmatched).toEqual(['orders/refunds of run in a']);
});

test.each([
  [undefined, [300, 100]],
  ['b', [150, 400]],
])('a ramp scales all the flows in proportion, or only one: %s', async (flow, rates) => {
  const flows = [150, 50].map((rate, at) => ({ name: 'ab'[at], publishers: { rate } }));
  const workload = resolveWorkload({ broker: broker.url, runFor: '500ms', expect: PATIENT, flows });
  const { runs } = await runRamp([workload], { from: 400, to: 400, flow, signal: AbortSignal.timeout(5000) });
  expect(runs[0].workload.flows.map(({ publishers }) => publishers.rate)).toEqual(rates);
});

test.each([
  ['transactions', { publishers: { transactionSize: 7 }, consumers: { transactionSize: 7, prefetch: 20 } }],
  ['polling', { consumers: { pollEvery: '5ms', handlerTime: [{ value: '0s', weight: 9 }, { value: '1ms' }] } }],
  ['late starts', { publishers: { startAfter: '300ms' }, consumers: { startAfter: '900ms', exclusive: true } }],
  [
    'many keys',
    { topology: { exchangeType: 'direct' }, publishers: { routingKey: { keys: 20, skew: 1 }, body: 'json' } },
  ],
])('%s: every message arrives once, and none stays behind', async (name, { topology, ...spec }) => {
  const run = await runOf({ messages: 50, ...spec, topology: { ...topology, queue: name, keep: true } });
  expect(run).toMatchObject({ verdict: 'passed', messages: { confirmed: 50, consumed: 50, duplicated: 0 } });
  expect(await aside((session) => session.deleteQueue(name))).toBe(0);
});

test('a run can publish to no queue, and can end when it is idle', async () => {
  const run = await runOf({ messages: 20, subscribers: [], publishers: { mandatory: false } });
  expect(run).toMatchObject({ verdict: 'passed', messages: { confirmed: 20 } });
  await runOf({ messages: 20, topology: { queue: 'idle' }, consumers: { count: 0 } });
  const reader = await runOf({ stopWhenIdle: '300ms', topology: { queue: 'idle' }, publishers: { count: 0 } });
  expect(reader).toMatchObject({ verdict: 'passed', messages: { consumed: 20 } });
});

describe('a capture', () => {
  const lines = [
    { body: 'é'.repeat(50), headers: { tenant: 'a', n: { $long: 7 }, CC: ['real'] }, delivery: { routingKey: 'a.1' } },
    { body: { $binary: 'AAEC' }, priority: 3, delivery: { routingKey: 'b.2' } },
  ].map((line) => JSON.stringify(line));

  test.each([
    ['plain', `${lines.join('\n')}\n`],
    ['with a BOM, CRLF and empty lines', `\ufeff${lines.join('\r\n\r\n ')}`],
  ])('is replayed with its sizes, keys and headers, but not its bodies: %s', async (_, text) => {
    const publishers = { replay: fileWith('capture.jsonl', text) };
    await runOf({ messages: 3, publishers, topology: { queue: 'replayed' }, consumers: { count: 0 } });
    const taken = await aside((session) => takeAll(session, 'replayed'));
    const first = ['a.1', 100, { tenant: 'a', n: 7 }, undefined];
    const seen = taken.map(({ routingKey, message }) => [
      routingKey,
      message.body.length,
      { ...message.headers },
      message.priority,
    ]);
    expect(seen).toEqual([first, ['b.2', 3, {}, 3], first]);
    expect(taken[0].message.body.includes('éé')).toBe(false);
  });

  test.each([
    ['\n', /holds no message/],
    [`${lines[0]}\nsecret text`, /capture.jsonl:2: expected one JSON object a line, as receive --json writes them$/],
    ['{"body":"","priority":"2"}', /:1: its priority is not a number/],
    ['{"headers":{}}', /:1: it has no body/],
    [Buffer.from('\ufeff{}', 'utf16le'), /save it as UTF-8/],
  ])('that cannot be read is refused with the cause: %#', (text, message) =>
    expect(runOf({ publishers: { replay: fileWith('capture.jsonl', text) } })).rejects.toThrow(message),
  );
});

test('a skew follows Zipf, and steps follow the time', () => {
  const [picker, random, counts] = [new Picker(choicesOf({ keys: 4, skew: 1 })), new Random(1, '', 0), [0, 0, 0, 0]];
  for (let draw = 0; draw < 100_000; draw++) counts[picker.index(random)]++;
  expect(counts.map((count) => Math.round(count / 1000))).toEqual([48, 24, 16, 12]);
  const steps = new Picker({ values: ['a', 'b'], weights: [10, 5], timed: true });
  expect([0, 9, 10, 14, 15].map((time) => steps.pick(random, time)).join('')).toBe('aabba');
});

test("an interval's percentiles are never low, and at most 2.2% high", () => {
  const histogram = new CoarseHistogram();
  for (const step of [1000, 7]) {
    for (let rank = 1; rank <= 1000; rank++) histogram.add(rank * step, 2);
    const { count, min, max, p50, p99 } = histogram.take();
    expect([count, min, max]).toEqual([2000, step, 1000 * step]);
    for (const ratio of [p50 / (500 * step), p99 / (990 * step)]) expect(ratio >= 1 && ratio <= 1.022).toBe(true);
  }
  expect(histogram.take()).toBeUndefined();
});

test('a JSON body has exactly the size asked for', () => {
  for (let size = 2; size < 200; size++) {
    const body = randomJson(size);
    expect([body.length, typeof JSON.parse(body.toString())]).toEqual([size, 'object']);
  }
});

describe('a file with flows', () => {
  const file = `
broker: amqp://load:hunter2@a
publishers: { rate: 10, broker: "amqp://load:hunter2@b" }
consumers: { prefetch: 5 }
flows:
  - name: one
    expect: { p99Below: 1s, throughputAtLeast: 5 }
    subscribers: [{ name: s, consumers: { count: 2, broker: "amqp://load:hunter2@c" } }]
  - { name: two, publishers: { body: { file: /body } } }
`;

  test('hands settings down, shows no password, and reads back as it is printed', () => {
    const workloads = parseWorkloads(file);
    const [subscriber] = workloads[0].flows[0].subscribers;
    expect(subscriber).toMatchObject({ queue: 'amqpwire.{run}.one.s', consumers: { count: 2, prefetch: 5 } });
    expect([subscriber.expect.p99Below, subscriber.expect.throughputAtLeast]).toEqual(['1s', undefined]);
    const printed = formatWorkloads(workloads);
    expect(printed).not.toContain('hunter2');
    expect(parseWorkloads(printed)).toEqual(workloads.map(withoutPasswords));
  });

  test('tells of an inherited mistake once, on its own line', () => {
    expect(() => parseWorkloads(file.replace('prefetch: 5', 'prefetch: x'))).toThrow(
      /^workload:4: consumers.prefetch: [^\n]*$/,
    );
  });

  test.each([
    ['flows: [{ name: a }, { name: a }]', 'two flows are called "a"'],
    ['{ topology: { queue: q }, flows: [{ name: a }, { name: b }] }', 'the queue q is used twice'],
    [
      '{ topology: { exchange: e, exchangeType: fanout }, flows: [{ name: a }, { name: b }] }',
      'could reach the queues of',
    ],
    ['flows: [{ name: a, runFor: 1s }]', 'flows[0].runFor: unknown key; did you mean runFor?'],
    ['{ publishers: { routingKey: x }, subscribers: [{ name: s, bindingKey: y }] }', '"x" cannot route'],
    ['subscribers: [{ name: s, deadLetterOf: t }]', 'no subscriber is called "t"'],
    ['{ topology: { exchange: "" }, publishers: { routingKey: orders } }', 'name an exchange'],
    ['consumers: { filter: { region: eu } }', 'filters need protocol: 1.0'],
  ])('refuses %s', (text, message) => expect(() => parseWorkloads(text)).toThrow(message));
});
