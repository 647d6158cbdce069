import { randomBytes } from 'node:crypto';
import { readFileSync, statSync } from 'node:fs';
import { type Body, viewOf } from '../measure/stamp.js';
import { WorkloadError } from '../spec/error.js';
import { messageSizes } from '../spec/resolve.js';
import { MAX_MESSAGE_SIZE, type Workload } from '../spec/schema.js';
import { millis } from '../spec/units.js';

/** Random bodies take turns, so that a store that compresses across messages gains little. */
const RANDOM_POOL_BYTES = 4 * 1024 ** 2;
const MOST_RANDOM_BODIES = 1024;

const bodyOf = (bytes: Buffer, stamped = true): Body => ({ bytes, view: viewOf(bytes), stamped });

export function readBodyFile(file: string): Buffer {
  try {
    if (statSync(file).size > MAX_MESSAGE_SIZE) throw new Error(`${file} is larger than 512 MiB`);
    return readFileSync(file);
  } catch (cause) {
    throw new WorkloadError([{ path: ['publishers', 'body', 'file'], message: (cause as Error).message }], { cause });
  }
}

/** The bodies that a thread's publishers share. The client copies a body as it takes it, so they can be stamped in place. */
export class Bodies {
  /** For each size, the bodies that take turns. */
  readonly #pools: Body[][];
  /** Running totals of the sizes' weights, or of their times in microseconds. */
  readonly #bounds: number[];
  readonly #timed: boolean;
  #turn = 0;

  constructor(publishers: Workload['publishers']) {
    const { body, messageSize } = publishers;
    const sizes = messageSizes(publishers);
    const pool = (size: number) => {
      if (body === 'zeros') return [bodyOf(Buffer.alloc(size))];
      const length = Math.min(MOST_RANDOM_BODIES, Math.ceil(RANDOM_POOL_BYTES / sizes.length / size));
      return Array.from({ length }, () => bodyOf(randomBytes(size)));
    };
    this.#pools = typeof body === 'object' ? [[bodyOf(readBodyFile(body.file), false)]] : sizes.map(pool);
    const entries = Array.isArray(messageSize) ? messageSize : [];
    let total = 0;
    this.#bounds = entries.map((entry) => {
      total += entry.for === undefined ? (entry.weight ?? 1) : millis(entry.for) * 1000;
      return total;
    });
    this.#timed = entries[0]?.for !== undefined;
  }

  /** The body for a message that is due `elapsed` microseconds into the run. */
  next(elapsed: number): Body {
    let size = 0;
    if (this.#pools.length > 1) {
      const total = this.#bounds[this.#bounds.length - 1] as number;
      const point = this.#timed ? elapsed % total : Math.random() * total;
      while (point >= (this.#bounds[size] as number)) size++;
    }
    const pool = this.#pools[size] as Body[];
    if (pool.length === 1) return pool[0] as Body;
    this.#turn = (this.#turn + 1) & 0xffffff;
    return pool[this.#turn % pool.length] as Body;
  }
}
