import { randomBytes } from 'node:crypto';
import { readFileSync, statSync } from 'node:fs';
import { type Body, viewOf } from '../measure/stamp.js';
import { WorkloadError } from '../spec/error.js';
import { MAX_MESSAGE_SIZE, type Workload } from '../spec/schema.js';
import { millis } from '../spec/units.js';
import { Picker, type Random } from './random.js';

/** Random bodies take turns, so that a store that compresses across messages gains little. */
const RANDOM_POOL_BYTES = 4 * 1024 ** 2;
const MOST_RANDOM_BODIES = 1024;

export const bodyOf = (bytes: Buffer, stamped = true): Body => ({ bytes, view: viewOf(bytes), stamped });

export function readBodyFile(file: string): Buffer {
  try {
    if (statSync(file).size > MAX_MESSAGE_SIZE) throw new Error(`${file} is larger than 512 MiB`);
    return readFileSync(file);
  } catch (cause) {
    throw new WorkloadError([{ path: ['publishers', 'body', 'file'], message: (cause as Error).message }], { cause });
  }
}

/** A JSON object of exactly `size` bytes, or of 2 if that is less, with random keys and values. */
export function randomJson(size: number): Buffer {
  // A member is "key":"value", with a comma before all but the first.
  const members: string[] = [];
  for (let left = size - 1; left >= 7; ) {
    const length = left < 39 ? left : 32;
    const text = randomBytes(length)
      .toString('hex')
      .slice(0, length - 6);
    members.push(`"${text.slice(0, 10)}":"${text.slice(10)}"`);
    left -= length;
  }
  return Buffer.from(`{${members.join(',')}}`.padEnd(size));
}

export const bodyFiles = ({
  body,
}: Workload['publishers']): { file: string; weight?: number; contentType?: string }[] =>
  typeof body === 'object' ? [body].flat() : [];

/** The bodies that a flow's publishers share. The client copies a body as it takes it, so they can be stamped in place. */
export class Bodies {
  /** For each size or file, the bodies that take turns. */
  readonly #pools: Picker<Body[]>;
  #turn = 0;

  /** The run's `flows` share the memory for random bodies. */
  constructor(publishers: Workload['publishers'], flows: number) {
    const { body, messageSize = 0, properties } = publishers;
    const files = bodyFiles(publishers);
    const sizes = Array.isArray(messageSize) ? messageSize : [{ size: messageSize }];
    const pool = (size: number) => {
      if (body === 'zeros') return [bodyOf(Buffer.alloc(size))];
      const length = Math.ceil(Math.min(MOST_RANDOM_BODIES, RANDOM_POOL_BYTES / sizes.length / size) / flows);
      return Array.from({ length }, () =>
        body === 'json' ? bodyOf(randomJson(size), false) : bodyOf(randomBytes(size)),
      );
    };
    this.#pools = new Picker<Body[]>(
      files.length > 0
        ? {
            values: files.map(({ file, contentType = properties.contentType }) => [
              { ...bodyOf(readBodyFile(file), false), contentType },
            ]),
            weights: files.map(({ weight = 1 }) => weight),
          }
        : {
            values: sizes.map(({ size }) => pool(size)),
            weights: sizes.map((entry) => (entry.for === undefined ? (entry.weight ?? 1) : millis(entry.for) * 1000)),
            timed: sizes[0]?.for !== undefined,
          },
    );
  }

  /** The body for a message that is due `elapsed` microseconds into the run. */
  next(random: Random, elapsed: number): Body {
    const pool = this.#pools.pick(random, elapsed);
    if (pool.length === 1) return pool[0] as Body;
    this.#turn = (this.#turn + 1) & 0xffffff;
    return pool[this.#turn % pool.length] as Body;
  }
}
