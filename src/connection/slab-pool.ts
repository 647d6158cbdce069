import { Slab } from '../codec/slab.js';

/** Written slabs by the power of two of their size. The pool is held weakly, so a burst's memory is given back. */
let pool = new WeakRef<Slab[][]>([]);

function shelf(power: number): Slab[] {
  let shelves = pool.deref();
  if (shelves === undefined) {
    shelves = [];
    pool = new WeakRef(shelves);
  }
  shelves[power] ??= [];
  return shelves[power];
}

function powerFor(size: number): number {
  return 32 - Math.clz32(size - 1);
}

export function takeSlab(size: number): Slab {
  const power = powerFor(size);
  return shelf(power).pop() ?? Slab.allocate(2 ** power);
}

export function returnSlab(slab: Slab): void {
  if (slab.bytes.length > 0) shelf(powerFor(slab.bytes.length)).push(slab);
}
