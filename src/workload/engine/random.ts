import { tagOf } from '../measure/stamp.js';
import type { Workload } from '../spec/schema.js';
import type { Choices } from '../spec/varied.js';

/** The shards of a run share its id, so they agree on a seed that nobody gave. */
export const seedOf = ({ seed }: Workload, runId: string): number => seed ?? tagOf(runId, 0) >>> 0;

/** SplitMix32. Each client has its own, so what it draws does not depend on timing, threads or shards. */
export class Random {
  #state: number;

  constructor(seed: number, role: string, index: number) {
    this.#state = tagOf(`${seed}/${role}`, index);
  }

  /** From 0 up to, but without, 1. */
  next(): number {
    this.#state = (this.#state + 0x9e3779b9) | 0;
    let mixed = Math.imul(this.#state ^ (this.#state >>> 16), 0x21f0aaad);
    mixed = Math.imul(mixed ^ (mixed >>> 15), 0x735a2d97);
    return ((mixed ^ (mixed >>> 15)) >>> 0) / 2 ** 32;
  }

  /** An exponential wait with a mean of 1. */
  exponential(): number {
    return -Math.log(1 - this.next());
  }
}

/** Chooses among values by their weights: by chance, or by the time if the weights are the lengths of looping steps. */
export class Picker<Value> {
  readonly values: readonly Value[];
  /** Running totals of the weights. */
  readonly #bounds: Float64Array;
  readonly #total: number;
  readonly #timed: boolean;

  constructor({ values, weights, timed = false }: Choices<Value> & { timed?: boolean }) {
    let total = 0;
    this.#bounds = Float64Array.from(weights, (weight) => {
      total += weight;
      return total;
    });
    this.values = values;
    this.#total = total;
    this.#timed = timed;
  }

  index(random: Random, elapsed = 0): number {
    let low = 0;
    let high = this.#bounds.length - 1;
    if (high === 0) return 0;
    const point = this.#timed ? elapsed % this.#total : random.next() * this.#total;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (point < (this.#bounds[middle] as number)) high = middle;
      else low = middle + 1;
    }
    return low;
  }

  pick(random: Random, elapsed = 0): Value {
    return this.values[this.index(random, elapsed)] as Value;
  }
}
