import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  combine,
  decodeHistogram,
  encodeHistogram,
  LatencyLog,
  Recorder,
} from '../../../src/workload/measure/histogram.js';
import { Series } from '../../../src/workload/result/series.js';

function record(values, measured = () => true) {
  const log = new LatencyLog();
  const recorder = new Recorder(log, false);
  for (const value of values) recorder.record(value, measured(value));
  recorder.flush();
  let interval;
  log.roll((histogram) => {
    interval = encodeHistogram(histogram);
  });
  const total = encodeHistogram(log.total);
  log.destroy();
  return { interval, total };
}

test('added histograms give the percentiles of all the values, to three digits', () => {
  const values = fc.array(fc.oneof(fc.nat(3), fc.nat(5000), fc.nat(1e10)), { minLength: 1 });
  fc.assert(
    fc.property(fc.array(values, { minLength: 1, maxLength: 4 }), (parts) => {
      const all = parts.flat().sort((a, b) => a - b);
      const { encoded, percentiles } = combine(parts.map((part) => record(part).total));
      expect(decodeHistogram(encoded).totalCount).toBe(all.length);
      for (const [key, share] of Object.entries({ min: 1e-9, p50: 0.5, p99: 0.99, max: 1 })) {
        const exact = all[Math.ceil(share * all.length) - 1];
        expect(Math.abs(percentiles[key] - exact)).toBeLessThanOrEqual(exact / 1000);
      }
    }),
    { numRuns: 60 },
  );
});

test('the warm-up is in the interval but not in the total, and a negative latency counts as zero', () => {
  const { interval, total } = record([900, 900, 5, 5, -3], (value) => value !== 900);
  expect(combine([interval]).percentiles).toMatchObject({ count: 5, max: 900 });
  expect(combine([total]).percentiles).toMatchObject({ count: 3, min: 0, max: 5 });
});

test('a long series grows coarser, and keeps every count', () => {
  const series = new Series(3);
  const counts = {
    published: 1,
    confirmed: 0,
    refused: 0,
    returned: 0,
    consumed: 0,
    mirrored: 0,
    disconnected: 0,
    busy: 0,
  };
  const histograms = { endToEnd: record([7]).total };
  for (let at = 0; at < 40; at++)
    series.push({
      ...counts,
      startMs: at,
      endMs: at + 1,
      phase: 'measure',
      backlog: at,
      outstanding: at,
      histograms,
      latencyMicros: {},
    });
  expect(series.intervals().map(({ published }) => published)).toEqual([1, 1, 1, 10, 10, 10, 7]);
  expect(series.intervals()[3]).toMatchObject({
    startMs: 3,
    endMs: 13,
    backlog: 12,
    latencyMicros: { endToEnd: { count: 10 } },
  });
});
