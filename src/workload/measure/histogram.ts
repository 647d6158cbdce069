import hdr, { type Histogram } from 'hdr-histogram-js';
import type { Percentiles } from '../result/schema.js';
import { WorkloadError } from '../spec/error.js';
import { CoarseHistogram } from './coarse-histogram.js';

/** A latency beyond a year is a broken clock or stamp, and must not size the histogram. */
const LONGEST_MICROS = 365 * 86_400e6;

export const NO_VALUES: Percentiles = Object.freeze({
  count: 0,
  min: 0,
  mean: 0,
  p50: 0,
  p75: 0,
  p90: 0,
  p95: 0,
  p99: 0,
  p999: 0,
  p9999: 0,
  max: 0,
});

/** The WebAssembly build records four times as fast, but its memory is ours to `destroy`. */
export function fastHistogram(digits: 2 | 3 = 3): Histogram {
  hdr.initWebAssemblySync();
  return hdr.build({ useWebAssembly: true, bitBucketSize: 64, numberOfSignificantValueDigits: digits });
}

export const encodeHistogram = (histogram: Histogram): string => hdr.encodeIntoCompressedBase64(histogram);

export const decodeHistogram = (encoded: string): Histogram => hdr.decodeFromCompressedBase64(encoded, 64);

export function addHistograms(encoded: readonly string[]): Histogram {
  const sum = hdr.build({ bitBucketSize: 64 });
  for (const one of encoded) sum.add(decodeHistogram(one));
  return sum;
}

/** Like `addHistograms`, for those that come from a file. */
export function readHistograms(encoded: readonly string[]): Histogram {
  try {
    return addHistograms(encoded);
  } catch (cause) {
    throw new WorkloadError('the result has a damaged histogram', { cause });
  }
}

export function percentilesOf(histogram: Histogram): Percentiles {
  if (histogram.totalCount === 0) return NO_VALUES;
  const at = (percentile: number) => histogram.getValueAtPercentile(percentile);
  return {
    count: histogram.totalCount,
    min: at(0),
    mean: Math.round(histogram.mean),
    p50: at(50),
    p75: at(75),
    p90: at(90),
    p95: at(95),
    p99: at(99),
    p999: at(99.9),
    p9999: at(99.99),
    max: at(100),
  };
}

/** The sum of one or more encoded histograms. */
export function combine(encoded: readonly string[]): { encoded: string; percentiles: Percentiles } {
  hdr.initWebAssemblySync();
  const decode = (text: string) => hdr.decodeFromCompressedBase64(text, 64, true);
  const sum = decode(encoded[0] as string);
  sum.autoResize = true;
  for (const text of encoded.slice(1)) {
    const addend = decode(text);
    sum.add(addend);
    addend.destroy();
  }
  const result = {
    encoded: encoded.length === 1 ? (encoded[0] as string) : encodeHistogram(sum),
    percentiles: percentilesOf(sum),
  };
  sum.destroy();
  return result;
}

/** One kind of latency in one thread: the current interval's values, and all those of the measured window. */
export class LatencyLog {
  readonly total = fastHistogram();
  readonly #measured = fastHistogram();
  readonly #unmeasured = fastHistogram();

  add(micros: number, count: number, measured: boolean): void {
    (measured ? this.#measured : this.#unmeasured).recordValueWithCount(micros, count);
  }

  /** Ends the interval, and lends its histogram to `read` if it has values. */
  roll(read?: (interval: Histogram) => void): void {
    const measured = this.#measured;
    if (measured.totalCount > 0) this.total.add(measured);
    if (this.#unmeasured.totalCount > 0) {
      measured.add(this.#unmeasured);
      this.#unmeasured.reset();
    }
    if (measured.totalCount === 0) return;
    read?.(measured);
    measured.reset();
  }

  destroy(): void {
    for (const histogram of [this.total, this.#measured, this.#unmeasured]) histogram.destroy();
  }
}

/** Records every message's latency. A batch of messages shares its clock readings, so runs of one value are counted first. */
export class Recorder {
  /** One path's or queue's own values, when there are several. Two digits keep a thousand of them small. */
  #own: Histogram | undefined;
  /** Those of the current interval, for a time series of its own. */
  readonly #recent: CoarseHistogram | undefined;
  readonly #log: LatencyLog;
  readonly #keepOwn: boolean;
  #micros = 0;
  #count = 0;
  #measured = false;

  constructor(log: LatencyLog, keepOwn: boolean, keepRecent = false) {
    this.#recent = keepRecent ? new CoarseHistogram() : undefined;
    this.#log = log;
    this.#keepOwn = keepOwn;
  }

  record(micros: number, measured: boolean): void {
    if (micros !== this.#micros || measured !== this.#measured) {
      this.flush();
      this.#micros = micros;
      this.#measured = measured;
    }
    this.#count++;
  }

  flush(): void {
    if (this.#count === 0) return;
    // Another machine's clock may be ahead of ours.
    const micros = this.#micros > 0 ? Math.min(Math.round(this.#micros), LONGEST_MICROS) : 0;
    this.#log.add(micros, this.#count, this.#measured);
    if (this.#keepOwn && this.#measured) {
      this.#own ??= fastHistogram(2);
      this.#own.recordValueWithCount(micros, this.#count);
    }
    this.#recent?.add(micros, this.#count);
    this.#count = 0;
  }

  /** Makes its own histogram now, with room for a second. Making and growing a thousand in mid-run would stall the load. */
  prepare(): void {
    if (!this.#keepOwn) return;
    this.#own = fastHistogram(2);
    this.#own.recordValue(1e6);
    this.#own.reset();
  }

  /** The values since the last call, if there are any. */
  takeRecent(): Percentiles | undefined {
    return this.#recent?.take();
  }

  /** Its own values, encoded. This frees its memory, so it can be called once. */
  takeOwn(): string | undefined {
    const encoded = this.#own?.totalCount ? encodeHistogram(this.#own) : undefined;
    this.#own?.destroy();
    this.#own = undefined;
    return encoded;
  }
}
