import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { startBroker } from '../../../src/broker/index.js';
import { resolveSuite, resolveWorkload, runRamp } from '../../../src/workload/index.js';
import { conclude } from '../../../src/workload/ramp/ramp.js';
import { search } from '../../../src/workload/ramp/search.js';
import { judgeStep } from '../../../src/workload/ramp/step.js';
import { startProxy } from '../../support/proxy.js';
import { single } from '../results.js';
import { expectLimit, MESSAGE_SIZE, startThrottle, unlessFrozen } from './throttle.js';

const RANGE = { from: 1000, to: 1e9, floor: 3, precision: 0.02 };

async function searched(holds, range = {}) {
  const tried = [];
  const { held, failed } = await search({ ...RANGE, ...range }, async (rate) => {
    tried.push(rate);
    return { rate, held: holds(rate, tried.length), conclusive: false };
  });
  return { held: held?.rate, failed: failed?.rate, tried };
}

test('the search brackets any limit to its precision, whichever one step has a hiccup', async () => {
  const limits = fc.double({ min: 3, max: 1e7, noNaN: true });
  await fc.assert(
    fc.asyncProperty(limits, fc.nat(20), async (limit, unlucky) => {
      const { held, failed } = await searched((rate, step) => rate <= limit && step !== unlucky);
      expect(held).toBeLessThanOrEqual(limit);
      expect(failed).toBeGreaterThan(limit);
      expect(failed / held).toBeLessThanOrEqual(1.0201);
    }),
  );
});

test('the search stays within its range', async () => {
  expect(await searched(() => true, { to: 5000 })).toEqual({ held: 5000, tried: [1000, 2000, 4000, 5000] });
  expect(await searched(() => false, { floor: 100 })).toEqual({ failed: 100, tried: [1000, 1000, 250, 250, 100, 100] });
});

/** Judges ten seconds in which the wait, in milliseconds, follows `waitAt`. */
function outcomeOf(waitAt, change = (_run) => {}) {
  const [run] = single('classic').runs;
  run.window = { startMs: 0, endMs: 10_000 };
  run.series = Array.from({ length: 20 }, (_, index) => {
    const wait = waitAt(index / 2);
    const latencyMicros = wait === undefined ? {} : { endToEnd: { p50: wait * 1000, p95: wait * 1000 } };
    return { startMs: index * 500, endMs: index * 500 + 500, latencyMicros };
  });
  change(run);
  return judgeStep(run, 0, 200).step.outcome;
}

const steady = () => 5;
const growing = (second) => second * 20;
const found = (outcome) => (run) => run.evidence.push({ check: 'p99Below', outcome, text: '' });
const tailGrows = (share) => (run) => {
  for (const { startMs, latencyMicros } of run.series) latencyMicros.endToEnd.p95 += startMs * 1000 * share;
};
const counted = (messages) => (run) => Object.assign(run.messages, messages);

test.each([
  ['a steady wait', 'held', steady],
  ['a long but steady wait', 'held', () => 900],
  ['a stall at the very end', 'held', (second) => (second >= 9 ? 800 : 5)],
  ['a rate 2% past the limit', 'backlog', growing],
  ['growth behind a cold start', 'backlog', (second) => (second < 1 ? 900 : growing(second))],
  [
    'growth behind a stall in the warm-up',
    'backlog',
    (second) => (second < 0.5 ? 5 : 900),
    (run) => Object.assign(run.window, { startMs: 1000 }),
  ],
  ['a tail that drifts', 'held', steady, tailGrows(0.02)],
  ['one queue in ten falling behind', 'backlog', steady, tailGrows(0.05)],
  ['deliveries that cease', 'backlog', (second) => (second < 5 ? 5 : undefined)],
  ['a queue that drops its overflow', 'backlog', steady, counted({ dropped: 50 })],
  ['a queue that refuses its overflow', 'backlog', steady, counted({ refused: 50 })],
  ['a starved publisher', 'backlog', steady, counted({ missedSchedule: 50 })],
  [
    'a backlog behind simulated work',
    'consumers',
    growing,
    (run) => Object.assign(run.workload.consumers, { handlerTime: '6ms' }),
  ],
  ['a missed objective', 'objective', steady, found('failed')],
  ['an objective missed through our own lag', 'generator', steady, found('invalid')],
  ['a generator behind its schedule', 'generator', growing, (run) => Object.assign(run.limiter, { kind: 'generator' })],
  ['a backlog before a saturated generator', 'generator', growing, (run) => Object.assign(run.generator, { busy: 1 })],
])('%s: %s', (_, outcome, waitAt, change?) => {
  expect(outcomeOf(waitAt, change)).toBe(outcome);
});

const held = { rate: 1000 };
const failed = (outcome) => ({ rate: 1020, outcome, text: '' });

test.each([
  [{ held, failed: failed('backlog') }, undefined, 'passed', 'The highest rate that held is 1,000/s.'],
  [{ held, failed: failed('generator') }, undefined, 'passed', "That ceiling is the generator's"],
  [{ held, cut: 'It was stopped by request.' }, undefined, 'invalid', 'did not finish'],
  [{ held }, undefined, 'passed', 'The limit is at least 1,000/s.'],
  [{ held, failed: failed('objective') }, 2000, 'failed', 'The objective of 2,000/s was not reached.'],
  [{ held, failed: failed('generator') }, 2000, 'invalid', 'The limit is at least'],
  [{ failed: failed('objective') }, undefined, 'failed', 'No rate held.'],
  [{ held, failed: failed('objective'), lost: true }, undefined, 'failed', 'Messages were lost'],
])('ending %# is judged', (ending, throughputAtLeast, verdict, text) => {
  expect(conclude(resolveWorkload({ expect: { throughputAtLeast } }), ending)).toMatchObject({
    verdict,
    text: expect.stringContaining(text),
  });
});

test.each([
  [{ consumers: { count: 0 } }, {}, 'both publishers and consumers'],
  [{ messages: 10 }, {}, 'not a count'],
  [{ runFor: 'forever' }, {}, 'not forever'],
  [{ pattern: 'backlog' }, {}, 'cannot be backlog'],
  [{ publishers: { rate: [{ rate: 5, for: '1s' }] } }, {}, 'sets the rate itself'],
  [{}, { from: 200, to: 100 }, 'cannot start at 200/s and end at 100/s'],
  [{}, { from: 1 }, 'needs at least 3/s'],
  [{}, { precision: 0 }, 'precision'],
])('%j with %j is refused before any step', async (spec, options, why) => {
  const onStart = () => expect.unreachable();
  await expect(runRamp(resolveSuite({ workloads: [spec] }), { ...options, onStart })).rejects.toThrow(why);
});

async function broker() {
  const started = await startBroker();
  onTestFinished(() => started.close());
  return started.url;
}

const PATIENT = { generatorLagBelow: 'forever' };

test('against a throttled relay it lands within 5%, and drains every step', { timeout: 300_000 }, async () => {
  const workloads = resolveSuite({
    broker: await startThrottle(await broker(), 150),
    topology: { queue: 'shared', keep: true },
    publishers: { messageSize: MESSAGE_SIZE },
    runFor: '1.5s',
    expect: PATIENT,
  });
  // The first step is frozen through its last third. Judged, it would send the search astray.
  let hasFrozen = false;
  const onInterval = ({ endMs }) => {
    if (hasFrozen || endMs < 1100) return;
    hasFrozen = true;
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1000);
  };
  const result = await runRamp(workloads, { from: 100, precision: 0.03, onInterval, execute: unlessFrozen });
  for (const { messages } of result.runs)
    expect(messages).toMatchObject({ consumed: messages.published, otherRuns: 0 });
  expectLimit(result, 150);
});

test('rates are totals over the copies, and a broker that goes away leaves the steps so far', async () => {
  const proxy = await startProxy(await broker());
  onTestFinished(() => proxy.close());
  const workloads = resolveSuite({ broker: proxy.url, topology: { copies: 2 }, runFor: '500ms', expect: PATIENT });
  const { verdict, ramps, runs } = await runRamp(workloads, { from: 100, onStep: () => proxy.refuse() });
  expect(runs.map(({ targetRate }) => targetRate)).toEqual([100]);
  expect(verdict).toBe('invalid');
  expect(ramps).toMatchObject([{ ceiling: 'unfinished', steps: [{ rate: 100 }] }]);
});

test("a generator that cannot keep its schedule is not taken for the broker's limit", async () => {
  const workloads = resolveSuite({ broker: await broker(), runFor: '500ms', expect: { generatorLagBelow: '1us' } });
  const { ramps } = await runRamp(workloads, { from: 60 });
  expect(ramps).toMatchObject([
    { verdict: 'invalid', ceiling: 'generator', text: expect.stringContaining("generator's") },
  ]);
});

test('an interrupted step is not judged, and no other follows', async () => {
  const stop = new AbortController();
  const workloads = resolveSuite({ broker: await broker(), workloads: [{}, {}] });
  const { ramps, runs } = await runRamp(workloads, { signal: stop.signal, onInterval: () => stop.abort() });
  expect(runs).toHaveLength(1);
  expect(ramps).toMatchObject([{ verdict: 'invalid', steps: [], text: expect.stringContaining('stopped by request') }]);
});
