import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Schedule } from '../../../src/workload/spec/schedule.js';

test('message n is due at n / rate, however late in the run', () => {
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 1e6 }), fc.nat(1e9), (rate, n) => {
      expect(Math.abs(new Schedule(rate).timeOf(n) - (n * 1e6) / rate)).toBeLessThan(1);
    }),
  );
  expect(new Schedule(0.25).timeOf(3)).toBe(12e6);
});

test('steps follow each other, pause at rate 0, and loop', () => {
  const schedule = new Schedule([
    { rate: 2, for: '1s' },
    { rate: 0, for: '3s' },
    { rate: 4, for: '500ms' },
  ]);
  expect([0, 1, 2, 3, 4, 5].map((n) => schedule.timeOf(n) / 1e6)).toEqual([0, 0.5, 4, 4.25, 4.5, 5]);
  expect([0.5, 2, 4.25, 9].map((seconds) => schedule.positionAt(seconds * 1e6))).toEqual([1, 2, 3, 8]);
});
