import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startBroker } from '../../src/broker/index.js';
import { formatResult, resolveWorkload, runWorkload } from '../../src/workload/index.js';
import { describeRoute, formatStart } from '../../src/workload/result/text.js';
import { evidenceOf, runOne, workloadScenarios } from './scenarios.js';

let broker;
beforeAll(async () => {
  broker = await startBroker();
});
afterAll(() => broker.close());

describe.each(['0-9-1', '1.0'])('over %s', (protocol) => workloadScenarios(() => broker.url, protocol));

test('Poisson arrivals keep the rate but not the spacing', async () => {
  const run = await runOne({
    broker: broker.url,
    publishers: { count: 2, rate: 4000, arrivals: 'poisson' },
    runFor: '500ms',
  });
  expect(Math.abs(run.messages.published + run.messages.missedSchedule - 2000)).toBeLessThan(300);
});

test('a count of messages is never reported as faster than the rate that it was sent at', async () => {
  const { rate } = await runOne({ broker: broker.url, publishers: { rate: 5 }, messages: 2 });
  expect(Math.max(rate.published, rate.consumed)).toBeLessThanOrEqual(5);
});

test('a handler time that rules out the rate is named as the cause', async () => {
  const spec = { publishers: { rate: 1000 }, consumers: { count: 2, handlerTime: '100ms' } };
  const run = await runOne({ broker: broker.url, ...spec, runFor: '500ms', interval: '100ms', drainFor: '0s' });
  expect(run.limiter.text).toMatch('they can handle 20/s on any broker');
});

test('a URL that cannot be used is refused before any variation runs', async () => {
  const workloads = [{ broker: broker.url }, { broker: 'amqp://load:hun/ter@127.0.0.1' }];
  await expect(runWorkload({ workloads })).rejects.toThrow(/^workloads\[1\].broker: not a valid URL/);
});

test('a run that ends within its warm-up measured nothing', async () => {
  const run = await runOne({ broker: broker.url, messages: 10, warmup: '1h' });
  expect(run).toMatchObject({ verdict: 'invalid', messages: { consumed: 10 }, rate: { consumed: 0 } });
});

test('variations run in turn and are shown side by side, with no password and no control character', async () => {
  const url = Object.assign(new URL(broker.url), { username: 'load', password: 'hunter2' }).href;
  const workloads = [{ name: 'fine\u001b[2J' }, { name: 'strict', expect: { maxBelow: '1us' } }];
  const result = await runWorkload({ broker: url, messages: 10, workloads });
  expect([result.verdict, ...result.runs.map(({ verdict }) => verdict)]).toEqual(['failed', 'passed', 'failed']);
  const text = formatResult(result);
  expect(text).toMatch(/fine.* passed\n +strict .* failed$/);
  expect(text).not.toContain('\u001b');
  expect(text + JSON.stringify(result)).not.toContain('hunter2');
});

test('queues that get no load are named, before the run and after it', async () => {
  const spec = { topology: { copies: ['a', 'b', 'c'], queue: '{run}.{n}', spread: true }, consumers: { count: 3 } };
  const starts = [];
  const run = await runOne(
    { broker: broker.url, ...spec, messages: 5 },
    { runId: 'r', onStart: (start) => starts.push(start) },
  );
  for (const text of [formatStart(starts[0]), evidenceOf(run)])
    expect(text).toContain('2 of 3 queues get no load (r.b, r.c)');
});

test.each([
  [{ copies: 2 }, {}, 'default exchange -> classic queue amqpwire.r.1 and 1 more'],
  [{ queue: 'q', declare: false }, {}, 'default exchange -> queue q (existing)'],
  [{ queue: 'q', reuse: true }, {}, 'default exchange -> queue q'],
  [{ queue: 'q' }, { declarations: false }, 'default exchange -> queue q'],
  [{ exchange: 'x', routingKey: 'k', declare: false }, {}, '"k" -> exchange x (existing)'],
])('the route of %j names only what is known', (topology, broker, route) => {
  const workload = resolveWorkload({ topology, consumers: { count: 0 } });
  expect(describeRoute({ runId: 'r', workload, broker })).toBe(route);
});

test('a suite that is stopped between its runs does not pass', async () => {
  const stop = new AbortController();
  const suite = { broker: broker.url, messages: 1, workloads: [{}, {}] };
  const result = await runWorkload(suite, { signal: stop.signal, onRun: () => stop.abort() });
  expect(result).toMatchObject({ verdict: 'invalid', skipped: 1, runs: [{ verdict: 'passed' }] });
});
