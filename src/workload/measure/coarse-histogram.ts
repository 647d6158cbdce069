import type { Percentiles } from '../result/schema.js';

const STEPS_IN_A_DOUBLING = 32;
/** 2^45 microseconds is past the longest latency that is recorded. */
const BUCKETS = 46 * STEPS_IN_A_DOUBLING;
const LEVELS = Object.entries({ p50: 0.5, p75: 0.75, p90: 0.9, p95: 0.95, p99: 0.99, p999: 0.999, p9999: 0.9999 });

const bucketOf = (micros: number) => Math.ceil(Math.log2(micros + 1) * STEPS_IN_A_DOUBLING);

/**
 * One interval's latencies of one subscriber, with percentiles that are up to 2.2% high. HdrHistogram makes a pass for
 * each percentile, and reading a thousand of those every second would stall the load. This makes one short pass.
 */
export class CoarseHistogram {
  readonly #counts = new Uint32Array(BUCKETS);
  #count = 0;
  #sum = 0;
  #min = Number.POSITIVE_INFINITY;
  #max = 0;

  add(micros: number, count: number): void {
    (this.#counts[bucketOf(micros)] as number) += count;
    this.#count += count;
    this.#sum += micros * count;
    this.#min = Math.min(this.#min, micros);
    this.#max = Math.max(this.#max, micros);
  }

  /** Empties it. Undefined if it was empty. */
  take(): Percentiles | undefined {
    const [count, min, max] = [this.#count, this.#min, this.#max];
    if (count === 0) return undefined;
    const mean = Math.round(this.#sum / count);
    const percentiles = { count, min, mean, p50: 0, p75: 0, p90: 0, p95: 0, p99: 0, p999: 0, p9999: 0, max };
    const first = bucketOf(min);
    let bucket = first - 1;
    let seen = 0;
    for (const [name, share] of LEVELS) {
      while (seen < share * count) seen += this.#counts[++bucket] ?? count;
      percentiles[name as keyof Percentiles] = Math.min(max, Math.round(2 ** (bucket / STEPS_IN_A_DOUBLING) - 1));
    }
    this.#counts.fill(0, first, bucketOf(max) + 1);
    this.#count = this.#sum = this.#max = 0;
    this.#min = Number.POSITIVE_INFINITY;
    return percentiles;
  }
}
