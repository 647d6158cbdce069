import fc from 'fast-check';
import { expect, test } from 'vitest';
import { changeBetween, criticalT } from '../../../src/workload/compare/statistics.js';
import { compareResults, renderComparison } from '../../../src/workload/index.js';
import { ramp, single, suite } from '../results.js';

test.each([
  [1, 12.706],
  [2, 4.303],
  [4, 2.776],
  [10, 2.228],
  [30, 2.042],
  [1000, 1.962],
])("Student's t for %d degrees of freedom is the tables' %d", (freedom, t) => {
  expect(criticalT(freedom)).toBeCloseTo(t, 3);
});

test('the interval holds the true change 19 times in 20, even when the sides vary unequally', () => {
  const uniform = fc.sample(fc.noBias(fc.integer({ min: 1, max: 2 ** 30 })), { numRuns: 20_000, seed: 1 });
  const next = () => uniform.pop() / 2 ** 30;
  const normal = () => Math.sqrt(-2 * Math.log(next())) * Math.cos(2 * Math.PI * next());
  const runs = (mean, spread) => Array.from({ length: 5 }, () => mean * Math.exp(spread * normal()));
  const held = Array.from({ length: 1000 }, () => changeBetween(runs(100, 0.05), runs(120, 0.15)).interval).filter(
    ([low, high]) => low <= 0.2 && high >= 0.2,
  );
  expect(held.length).toBeGreaterThan(930);
  expect(held.length).toBeLessThan(970);
});

/** One variation, run once for each of the rates. */
function repeats(rates, change = (_run, _index) => {}) {
  const runs = rates.map((consumed, index) => {
    const [run] = single('classic').runs;
    run.rate.consumed = consumed;
    change(run, index);
    return run;
  });
  return { ...suite(), runs };
}

const named = (...results) => results.map((result, index) => ({ label: 'abc'[index], result }));
const compare = (before, after, options = { threshold: 0.05 }) => compareResults(named(before, after), options);

test.each([
  ['a clear drop', [1000, 1010, 990], [800, 810, 790], 'worse', 'failed'],
  ['a clear drop within the threshold', [1000, 1001, 999], [970, 971, 969], 'worse', 'passed'],
  ['a clear gain', [1000, 1010, 990], [1200, 1210, 1190], 'better', 'passed'],
  ['a drop that the noise swamps', [1000, 1400, 700], [900, 1200, 600], 'noise', 'passed'],
  ['identical runs', [1000, 1000], [1000, 1000], 'noise', 'passed'],
  ['a difference finer than we measure', [1000, 1000], [999, 999], 'noise', 'passed'],
  ['a drop between single runs', [1000], [800], 'untested', 'failed'],
  ['a drop to nothing', [1000, 1010], [0, 0], 'worse', 'failed'],
])('%s', (_, before, after, finding, verdict) => {
  const comparison = compare(repeats(before), repeats(after));
  expect([comparison.pairs[0].differences[0].finding, comparison.verdict]).toEqual([finding, verdict]);
});

test('latency is worse when it rises, and only a threshold or a chosen figure makes that a failure', () => {
  const before = repeats([200, 200]);
  const after = repeats([200, 200], (run) => {
    run.latencyMicros.endToEnd.p99 *= 2;
  });
  expect(compare(before, after).pairs[0].differences[2]).toMatchObject({
    figure: 'p99',
    change: expect.closeTo(1),
    finding: 'worse',
    regression: true,
  });
  expect(compare(after, before).verdict).toBe('passed');
  expect(compare(before, after, {}).verdict).toBe('passed');
  expect(compare(before, after, { threshold: 0.05, figures: ['p50'] }).verdict).toBe('passed');
});

test('a new loss is a regression at any threshold', () => {
  const lossy = repeats([200, 200], (run, index) => Object.assign(run.messages, { lost: index }));
  const results = named(repeats([200, 200]), lossy);
  const comparison = compareResults(results, { threshold: 1 });
  expect(comparison.verdict).toBe('failed');
  expect(renderComparison(results, comparison, 'text')).toContain(
    'A regression past 100%. classic in b against classic in a: 1 message lost.',
  );
});

test('invalid runs are left out, and a side with no other cannot pass', () => {
  const partly = repeats([1, 200, 200], (run, index) => index === 0 && Object.assign(run, { verdict: 'invalid' }));
  expect(compare(repeats([200, 200]), partly)).toMatchObject({
    verdict: 'passed',
    pairs: [{ candidate: { runs: 2 }, notes: ['classic in b: 1 invalid run left out.'] }],
  });
  expect(compare(repeats([200]), { ...partly, runs: partly.runs.slice(0, 1) }).verdict).toBe('invalid');
});

test('the latency of a flat-out run is not compared', () => {
  const flatOut = repeats([200], (run) => Object.assign(run, { latencyComparable: false }));
  const { differences } = compare(repeats([200]), flatOut).pairs[0];
  expect(differences.map(({ finding }) => finding)).toEqual(['untested', 'incomparable', 'incomparable']);
});

test('the settings that differ are named, the broker and the generator among them', () => {
  const after = repeats([200], (run) => {
    run.broker.version = '5.0.0';
    run.workload.consumers.prefetch = 1;
    run.workload.topology.arguments = { 'x-max-length': 5 };
  });
  after.tool.cpus = 64;
  expect(compare(repeats([200]), after).pairs[0].settings).toEqual([
    { key: 'consumers.prefetch', baseline: '100', candidate: '1' },
    { key: 'product', baseline: 'RabbitMQ 4.2.5', candidate: 'RabbitMQ 5.0.0' },
    { key: 'generator.cpus', baseline: '2', candidate: '64' },
    { key: 'topology.arguments.x-max-length', baseline: undefined, candidate: '5' },
  ]);
});

test('variations meet their namesakes across files, and the first variation within one', () => {
  const labels = ({ pairs }) => pairs.map(({ baseline, candidate }) => `${baseline.label} / ${candidate.label}`);
  const reversed = { ...suite(), runs: suite().runs.reverse() };
  expect(labels(compare(suite(), reversed))).toEqual(['quorum in a / quorum in b', 'classic in a / classic in b']);
  expect(labels(compareResults(named(suite())))).toEqual(['classic / quorum']);
  expect(labels(compare(single('classic'), single('quorum')))).toEqual(['classic in a / quorum in b']);
  expect(compare(suite(), single('classic'))).toMatchObject({ verdict: 'invalid', unmatched: ['quorum in a'] });
  expect(() => compareResults(named(single()))).toThrow('nothing to compare');
});

test("ramps are compared by their limits, if those are the broker's", () => {
  const slower = ramp();
  slower.ramps[0].rate = 150;
  expect(compare(ramp(), slower)).toMatchObject({
    verdict: 'failed',
    pairs: [{ differences: [{ figure: 'throughput', change: expect.closeTo(-0.25) }], settings: [] }],
  });
  slower.ramps[0].ceiling = 'generator';
  expect(compare(ramp(), slower).verdict).toBe('invalid');
  expect(compare(ramp(), single()).verdict).toBe('invalid');
});
