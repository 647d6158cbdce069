import { formatCount, formatRate, printable } from '../../workload/result/format.js';

const PROGRESS_INTERVAL = 200;
const CLEAR_LINE = '\r\x1b[K';
let isProgressShown = false;

export function warn(words: string): void {
  process.stderr.write(`${isProgressShown ? CLEAR_LINE : ''}amqpwire: ${printable(words)}\n`);
}

/** Keeps a count on the terminal's last line. Returns what ends that. */
export function showProgress(verb: string, count: () => number): () => void {
  const start = performance.now();
  const line = () => {
    const rate = (count() * 1000) / (performance.now() - start);
    return `${CLEAR_LINE}${formatCount(count())} ${verb}, ${formatRate(rate)}`;
  };
  const timer = setInterval(() => {
    isProgressShown = true;
    process.stderr.write(line());
  }, PROGRESS_INTERVAL);
  return () => {
    clearInterval(timer);
    if (isProgressShown) process.stderr.write(`${line()}\n`);
    isProgressShown = false;
  };
}
