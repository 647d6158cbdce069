import { type Connection, connect, type Protocol } from '../../index.js';
import { formatCount, formatRate, printable } from '../../workload/result/format.js';
import { traceIf } from '../trace.js';

export interface BrokerFlags {
  url?: string;
  protocol?: Protocol;
  trace?: boolean;
}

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

/** `afterBreak` says what a reconnect means for this command's messages. */
export function dial(flags: BrokerFlags, command: string, afterBreak: string): Promise<Connection> {
  let isBroken = false;
  return connect(flags.url || 'amqp://localhost', {
    protocol: flags.protocol,
    name: `amqpwire ${command}`,
    trace: traceIf(flags),
    // What ends a link ends the command, which says why.
    onError: () => {},
    onBlocked: (reason) => warn(reason === undefined ? 'the alarm is over' : `waiting out a broker alarm: ${reason}`),
    onStateChange(state, error) {
      if (state === 'recovering' && !isBroken) warn(`reconnecting: ${error?.message}`);
      if (state === 'open' && isBroken) warn(`reconnected; ${afterBreak}`);
      isBroken = state === 'recovering';
    },
  });
}
