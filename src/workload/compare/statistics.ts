import { sum } from '../result/helpers.js';

const CONFIDENCE = 0.95;
/** Histograms keep three digits, so runs that agree to the digit are still not known more exactly than this. */
const RESOLUTION = 0.002;
const SLICES = 2000;

/**
 * The t within which 95% of Student's distribution lies, for any degrees of freedom from 1 up. With t = √ν·tan θ
 * its density is proportional to cos^(ν-1) θ, which is bounded, and is summed here over a quarter turn.
 */
export function criticalT(freedom: number): number {
  const width = Math.PI / 2 / SLICES;
  const slices = Array.from({ length: SLICES }, (_, index) => Math.cos((index + 0.5) * width) ** (freedom - 1));
  let left = CONFIDENCE * sum(slices, (slice) => slice);
  let index = 0;
  while (left > (slices[index] as number)) left -= slices[index++] as number;
  return Math.sqrt(freedom) * Math.tan((index + left / (slices[index] as number)) * width);
}

/** Rates and latencies vary by a factor, not by an amount, so the statistics are of their logarithms. */
function describe(values: readonly number[]) {
  const logs = values.map((value) => Math.log(Math.max(value, 1e-3)));
  const mean = sum(logs, (log) => log) / logs.length;
  const freedom = logs.length - 1;
  return { mean, freedom, varianceOfMean: sum(logs, (log) => (log - mean) ** 2) / freedom / logs.length };
}

export const geometricMean = (values: readonly number[]): number => Math.exp(describe(values).mean);

export interface Change {
  /** 0.1 is a rise of 10%. */
  change: number;
  /** The 95% confidence interval, when each side has at least two values. */
  interval?: [low: number, high: number];
}

/** The change from one geometric mean to another, with Welch's interval, which lets the sides vary unequally. */
export function changeBetween(before: readonly number[], after: readonly number[]): Change {
  const [a, b] = [describe(before), describe(after)];
  const difference = b.mean - a.mean;
  const change = Math.expm1(difference);
  if (a.freedom === 0 || b.freedom === 0) return { change };
  const variance = a.varianceOfMean + b.varianceOfMean;
  const freedom = variance ** 2 / (a.varianceOfMean ** 2 / a.freedom + b.varianceOfMean ** 2 / b.freedom);
  const margin = Math.max(RESOLUTION, variance > 0 ? criticalT(freedom) * Math.sqrt(variance) : 0);
  return { change, interval: [Math.expm1(difference - margin), Math.expm1(difference + margin)] };
}
