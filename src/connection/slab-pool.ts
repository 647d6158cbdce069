/**
 * The slabs that outboxes write into. All connections share them, so that an idle connection holds none.
 * No user sees their memory.
 */
import { Slab } from '../codec/slab.js';

const ALWAYS_KEPT_BYTES = 2 * 2 ** 20;
const TRIM_AFTER_MILLIS = 2000;

/** Written slabs, by the power of two of their size. The last one returned is taken first, while it is still in cache. */
const freeLists: Slab[][] = Array.from({ length: 33 }, () => []);
let pooledBytes = 0;
/** The least that the pool has held since the last trim. That much went unused, and can be freed. */
let idleBytes = 0;
let trimming: NodeJS.Timeout | undefined;

function freeListFor(size: number): Slab[] {
  return freeLists[32 - Math.clz32(size - 1)] as Slab[];
}

export function takeSlab(size: number): Slab {
  const slab = freeListFor(size).pop();
  if (slab === undefined) return Slab.allocate(2 ** (32 - Math.clz32(size - 1)));
  pooledBytes -= slab.bytes.length;
  idleBytes = Math.min(idleBytes, pooledBytes);
  return slab;
}

export function returnSlab(slab: Slab): void {
  if (slab.bytes.length === 0) return;
  freeListFor(slab.bytes.length).push(slab);
  pooledBytes += slab.bytes.length;
  if (pooledBytes > ALWAYS_KEPT_BYTES && trimming === undefined) watchPool();
}

function watchPool(): void {
  idleBytes = pooledBytes;
  trimming = setTimeout(trim, TRIM_AFTER_MILLIS).unref();
}

/** Gives a burst's memory back, the largest slabs first. */
function trim(): void {
  const wanted = Math.max(pooledBytes - idleBytes, ALWAYS_KEPT_BYTES);
  for (const freeList of freeLists.toReversed()) {
    while (pooledBytes > wanted && freeList.length > 0) pooledBytes -= (freeList.pop() as Slab).bytes.length;
  }
  trimming = undefined;
  if (pooledBytes > ALWAYS_KEPT_BYTES) watchPool();
}
