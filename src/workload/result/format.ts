export const formatCount = (count: number): string => Math.round(count).toLocaleString('en-US');

export const formatRate = (rate: number): string => `${rate < 100 ? Number(rate.toPrecision(3)) : formatCount(rate)}/s`;

export const formatShare = (share: number): string => `${Math.round(share * 100)}%`;

/** Never rounds some to none, or most to all. */
export function formatPercent(share: number): string {
  const percent = share * 100;
  if (percent > 0 && percent < 0.001) return '<0.001%';
  return `${percent >= 99.95 && percent < 100 ? '>99.9' : Number(percent.toPrecision(3))}%`;
}

export function formatDuration(ms: number): string {
  const seconds = ms / 1000;
  if (seconds < 120) return `${Number(seconds.toPrecision(3))} s`;
  return seconds < 7200 ? `${Number((seconds / 60).toFixed(1))} min` : `${Number((seconds / 3600).toFixed(1))} h`;
}

/** Three significant digits, which is what the histograms keep. */
export function formatMicros(micros: number): string {
  const rounded = Number(micros.toPrecision(3));
  if (rounded < 1e3) return `${Math.round(rounded)} µs`;
  return rounded < 1e6 ? `${rounded / 1e3} ms` : `${rounded / 1e6} s`;
}

export const plural = (count: number, noun: string): string => `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`;

/** Names and a broker's words may hold control characters, which a terminal would obey. */
export const printable = (text: string): string => text.replace(/[^\P{Cc}\n]/gu, '\ufffd');
