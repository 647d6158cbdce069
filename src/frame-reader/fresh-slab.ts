import { Slab } from '../codec/slab.js';

/** As large as glibc will heed. Twice this is more than the batches in which V8 frees slabs. */
const DECOY_BYTES = 31 * 2 ** 20;

let bytesUntilBusy = 2 * DECOY_BYTES;

/**
 * Memory to read into. glibc hands a freed batch of slabs back to the kernel, which then has to fault and zero each
 * page again: a third of the cost of a large message. It keeps up to twice the largest block that it has seen freed,
 * so a process that reads much drops one large block, once. That is never touched, and so takes no memory.
 */
export function freshSlab(size: number): Slab {
  if (bytesUntilBusy > 0 && bytesUntilBusy <= size) Buffer.allocUnsafeSlow(DECOY_BYTES);
  bytesUntilBusy = Math.max(bytesUntilBusy - size, 0);
  return Slab.allocate(size);
}
