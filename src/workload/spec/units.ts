const COUNT_UNITS = { '': 1, k: 1e3, m: 1e6 };
const SIZE_UNITS = {
  '': 1,
  b: 1,
  k: 1e3,
  kb: 1e3,
  kib: 1024,
  m: 1e6,
  mb: 1e6,
  mib: 1024 ** 2,
  gb: 1e9,
  gib: 1024 ** 3,
};
const TIME_UNITS = { us: 1e-3, µs: 1e-3, ms: 1, s: 1e3, sec: 1e3, m: 60e3, min: 60e3, h: 3600e3, d: 86_400e3 };
const RATIO_UNITS = { '': 1, '%': 0.01 };

/** "1_500 ms" in the given units, or NaN. A comma is refused: 1,500 means two things around the world. */
function quantity(text: string, units: Record<string, number>): number {
  const [, digits, unit = ''] =
    /^(-?(?:\d[\d_]*(?:\.\d+)?|\.\d+)(?:e[+-]?\d+)?)\s*(\D*)$/.exec(text.trim().toLowerCase()) ?? [];
  if (digits === undefined || !Object.hasOwn(units, unit)) return Number.NaN;
  // Fifteen digits undo the binary rounding that would make 1.1k 1100.0000000000002.
  return Number((Number(digits.replaceAll('_', '')) * (units[unit] as number)).toPrecision(15));
}

/** Milliseconds in a duration of a resolved workload; Infinity for "forever". */
export function millis(duration: string): number {
  return duration === 'forever' ? Number.POSITIVE_INFINITY : quantity(duration, TIME_UNITS);
}

export const parseCount = (text: string): number => quantity(text, COUNT_UNITS);
export const parseSize = (text: string): number => quantity(text, SIZE_UNITS);
export const parseRatio = (text: string): number => quantity(text, RATIO_UNITS);
