/** The small containers under the per-message path, each against the obvious slow way of doing its job. */
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { Slab } from '../../src/codec/slab.js';
import { Assembly } from '../../src/session/assembly.js';
import { Fifo } from '../../src/support/fifo.js';
import { IdTable } from '../../src/support/id-table.js';
import { Window } from '../../src/support/window.js';

const steps = (...kinds) =>
  fc.array(fc.tuple(fc.constantFrom(...kinds), fc.nat(), fc.nat(40)), { maxLength: 200, size: 'max' });

describe('Window', () => {
  const kinds = ['put', 'put', 'put', 'skip', 'take', 'take newest', 'miss', 'each', 'drain and refill', 'take odd'];

  it('behaves as a sorted map, wherever its numbers start', () => {
    const starts = fc.constantFrom(0, 2 ** 31 - 9, 2 ** 32 - 9, 2 ** 45);
    fc.assert(
      fc.property(starts, steps(...kinds), (start, script) => {
        const window = new Window();
        const model = new Map();
        let next = start;
        const put = (gap) => {
          next += gap;
          window.put(next, { number: next });
          model.set(next, { number: next++ });
        };
        const take = (number) => {
          expect(window.take(number)).toEqual(model.get(number));
          model.delete(number);
        };
        for (const [kind, pick, width] of script) {
          const held = [...model.keys()];
          const some = held[pick % held.length] ?? next;
          const inRange = [...model].filter(([number]) => number >= some - 1 && number <= some + width);
          if (kind === 'put') put(0);
          else if (kind === 'skip') put(pick % 2 ? width : pick);
          else if (kind === 'take') take(some);
          else if (kind === 'take newest') take(next - 1);
          else if (kind === 'miss') take(some + width - 20);
          else if (kind === 'take odd') {
            const odd = [...model].filter(([number]) => number % 2 === 1);
            expect(window.takeWhere(({ number }) => number % 2 === 1)).toEqual(odd);
            for (const [number] of odd) model.delete(number);
          } else {
            const visited = [];
            const last = Math.min(some + width, next - 1);
            window.each(some - 1, last, (number, value) => {
              visited.push([number, value]);
              if (kind === 'each') return;
              take(number);
              put(0);
            });
            expect(visited).toEqual(inRange);
          }
          expect(window.size).toBe(model.size);
          expect(window.oldest).toBe(model.keys().next().value ?? window.next);
        }
      }),
    );
  });

  it('needs no room for the span between one that lingers and the rest', () => {
    const window = new Window();
    window.put(0, 'lingers');
    for (let number = 1; number < 100_000; number++) {
      window.put(number, 'passes');
      window.take(number - 3 || -1);
    }
    expect([window.size, window.oldest]).toEqual([4, 0]);
    expect(window.ring.length).toBeLessThanOrEqual(16);
  });
});

it('Fifo behaves as an array', () => {
  fc.assert(
    fc.property(steps('push', 'push', 'shift', 'shift', 'drain'), (script) => {
      const fifo = new Fifo();
      const model = [];
      for (const [kind, pick, count] of script) {
        const items = Array.from({ length: pick % 500 === 1 ? 5000 : count }, (_, index) => pick + index);
        if (kind === 'push') {
          for (const item of items) fifo.push(item);
          model.push(...items);
        } else if (kind === 'shift') expect(items.map(() => fifo.shift())).toEqual(items.map(() => model.shift()));
        else expect(fifo.drain()).toEqual(model.splice(0));
        expect([fifo.size, fifo.peek()]).toEqual([model.length, model[0]]);
      }
    }),
    { numRuns: 50 },
  );
});

it('IdTable always offers the lowest free number', () => {
  fc.assert(
    fc.property(fc.nat(1), steps('add', 'add', 'delete'), (least, script) => {
      const table = new IdTable(least);
      const used = new Set();
      for (const [kind, , offset] of script) {
        let lowest = least;
        while (used.has(lowest)) lowest++;
        expect(table.free).toBe(lowest);
        if (kind === 'add') table.set(lowest, used.add(lowest));
        else if (used.delete(least + offset)) table.delete(least + offset);
      }
      expect(table.values()).toHaveLength(used.size);
    }),
    { numRuns: 50 },
  );
});

it.each([1, 7, 300, 100_000])('Assembly joins pieces of %i bytes', (size) => {
  const whole = Buffer.alloc(size > 300 ? size * 5 : size * 3000, 'abcdefghijk');
  const slab = new Slab(whole);
  const assembly = new Assembly();
  for (let at = 0; at < whole.length; at += size) assembly.add(slab, at, at + size);
  expect(assembly.join().bytes.equals(whole)).toBe(true);
});

it('an Assembly takes no memory on the word of a peer that sends next to nothing', () => {
  const piece = Slab.allocate(4096);
  const assembly = new Assembly(2 ** 27);
  for (let count = 0; count < 100; count++) assembly.add(piece, 0, 4096);
  expect(assembly.isCopying).toBe(false);
  for (let count = 0; count < 28; count++) assembly.add(piece, 0, 4096);
  expect(assembly.isCopying).toBe(true);
});
