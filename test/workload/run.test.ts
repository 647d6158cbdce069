import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startBroker } from '../../src/broker/index.js';
import { formatResult, runWorkload } from '../../src/workload/index.js';
import { runOne, workloadScenarios } from './scenarios.js';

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
