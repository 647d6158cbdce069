import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Ledger } from '../../../src/workload/measure/ledger.js';
import { SequenceSet } from '../../../src/workload/measure/sequence-set.js';

/** Runs of numbers, long enough to fill pages, in any order. */
const numbers = fc
  .array(fc.tuple(fc.nat(12_000), fc.nat(5000)), { maxLength: 5 })
  .map((runs) => runs.flatMap(([from, length]) => Array.from({ length }, (_, at) => 2 ** 33 + from + at)));

function setOf(members) {
  const set = new SequenceSet();
  return { set, fresh: members.filter((member) => set.add(member)) };
}

test('a sequence set agrees with Set on membership, overlap and union, also after a trip through JSON', () => {
  fc.assert(
    fc.property(numbers, numbers, (left, right) => {
      const { set, fresh } = setOf(left);
      const model = new Set(left);
      expect(fresh.join()).toBe([...model].join());
      const other = SequenceSet.fromJSON(JSON.parse(JSON.stringify(setOf(right).set)));
      expect(set.overlap(other)).toBe([...new Set(right)].filter((member) => model.has(member)).length);
      set.addAll(other);
      expect(set.size).toBe(new Set([...left, ...right]).size);
      expect(right.some((member) => set.add(member))).toBe(false);
    }),
    { numRuns: 60 },
  );
});

test('its size in memory follows the gaps, not the messages', () => {
  const set = new SequenceSet();
  for (let sequence = 0; sequence < 2 ** 23; sequence++) if (sequence !== 5000) set.add(sequence ^ 0xff);
  expect(set.size).toBe(2 ** 23 - 1);
  expect(set.openPages).toBe(1);
  expect(JSON.stringify(set).length).toBeLessThan(400);
});

test('ledgers of two parts reconcile: a message that both consumed is a duplicate, one that neither did is missing', () => {
  const part = (taken, consumed) => {
    const ledger = new Ledger(9);
    for (const sequence of taken) ledger.publisher(0).taken.add(sequence);
    for (const sequence of consumed) ledger.source('q').from(9, 0).sequences.add(sequence);
    ledger.source('q').consumed = consumed.length;
    return ledger.encode();
  };
  const whole = new Ledger(9);
  whole.absorb(part([0, 1, 2, 3], [0, 1]));
  whole.absorb(part([], [1, 3, 4]));
  expect(whole.source('q')).toMatchObject({ consumed: 4, duplicated: 1 });
  expect(whole.reconcile('q')).toEqual({ missing: 1, untaken: 1, inDoubtUnseen: 0 });
});

test('order is judged for each consumer, and across the wrap of 32 bits', () => {
  const seen = new Ledger(0).source('q').from(0, 0);
  const arrivals = [
    [0, 5],
    [7, 1],
    [0, 6],
    [0, 4],
    [7, 2],
    [3, 2 ** 32 - 2],
    [3, 2 ** 32 + 1],
    [3, 2 ** 32 - 1],
  ];
  expect(arrivals.map(([consumer, sequence]) => Number(seen.isLate(consumer, sequence))).join('')).toBe('00010001');
});

test('a refused message that arrives anyway does not stand in for one that is in doubt', () => {
  const ledger = new Ledger(7);
  const sent = Object.assign(ledger.publisher(0), { published: 2, refused: 1 });
  sent.failed.add(0);
  ledger.source('queue').from(7, 0).sequences.add(0);
  const copy = new Ledger(7);
  copy.absorb(ledger.encode());
  expect(copy.reconcile('queue')).toEqual({ missing: 0, untaken: 1, inDoubtUnseen: 1 });
});
