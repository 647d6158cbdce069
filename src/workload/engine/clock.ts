import { performance } from 'node:perf_hooks';

const READINGS_SHARED = 16;
const settled = Promise.resolve();

/** Whole microseconds since the epoch, from a source that never steps. */
export class Clock {
  readonly #origin: number;
  #recent = 0;
  #usesLeft = 0;
  #expiring = false;

  constructor(offsetMicros = 0) {
    this.#origin = Math.round(performance.timeOrigin * 1000 + offsetMicros);
  }

  now(): number {
    return this.#origin + Math.floor(performance.now() * 1000);
  }

  /** The time, at most a few messages old: those that came in one socket read share a reading. */
  recent(): number {
    if (this.#usesLeft-- > 0) return this.#recent;
    this.#recent = this.now();
    this.#usesLeft = READINGS_SHARED - 1;
    if (!this.#expiring) {
      this.#expiring = true;
      settled.then(this.#expire);
    }
    return this.#recent;
  }

  readonly #expire = (): void => {
    this.#usesLeft = 0;
    this.#expiring = false;
  };
}
