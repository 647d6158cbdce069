// Settings that may differ from one message to the next.
import type { Workload } from './schema.js';
import { millis } from './units.js';

export type Scalar = string | number | boolean;
export type Varied<Value> =
  | Value
  | { value: Value; weight?: number | undefined }[]
  | { keys: number; pattern?: string | undefined; skew?: number | undefined };

export interface Choices<Value> {
  values: Value[];
  weights: number[];
}

/** Every value that a setting can take, and how likely each is. */
export function choicesOf<Value extends Scalar>(varied: Varied<Value>): Choices<Value | string> {
  if (typeof varied !== 'object') return { values: [varied], weights: [1] };
  if (Array.isArray(varied))
    return { values: varied.map(({ value }) => value), weights: varied.map(({ weight = 1 }) => weight) };
  const { keys, pattern = '{key}', skew = 0 } = varied;
  const values = Array.from({ length: keys }, (_, index) => pattern.replaceAll('{key}', String(index + 1)));
  return { values, weights: values.map((_, index) => (index + 1) ** -skew) };
}

/** The consumers' times of simulated work, in milliseconds. If they are `timed` steps, the weights are microseconds. */
export function handlerTimes({ handlerTime }: Workload['consumers']): Choices<number> & { timed: boolean } {
  const entries = typeof handlerTime === 'string' ? [{ value: handlerTime }] : handlerTime;
  return {
    values: entries.map(({ value }) => millis(value)),
    weights: entries.map((entry) => (entry.for === undefined ? (entry.weight ?? 1) : millis(entry.for) * 1000)),
    timed: entries[0]?.for !== undefined,
  };
}

export const longestHandlerMs = (consumers: Workload['consumers']): number =>
  Math.max(...handlerTimes(consumers).values);

/** The mean over the messages that a busy consumer handles. In steps, the quick ones handle more of them. */
export function meanHandlerMs(consumers: Workload['consumers']): number {
  const { values, weights, timed } = handlerTimes(consumers);
  const total = (of: (ms: number) => number) =>
    values.reduce((sum, ms, at) => sum + of(ms) * (weights[at] as number), 0);
  return timed ? total(() => 1) / total((ms) => 1 / ms) : total((ms) => ms) / total(() => 1);
}

export const describeHandlerTime = (consumers: Workload['consumers']): string =>
  typeof consumers.handlerTime === 'string'
    ? consumers.handlerTime
    : `a mean of ${Number(meanHandlerMs(consumers).toPrecision(3))}ms`;
