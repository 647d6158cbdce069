import type { Writable } from 'node:stream';
import type { WriteStream } from 'node:tty';
import { printable } from '../result/format.js';
import { formatInterval, formatRun, formatStart } from '../result/text.js';
import type { RunOptions } from '../run.js';
import { Panel } from './panel.js';

export interface View extends Required<Pick<RunOptions, 'onStart' | 'onInterval' | 'onRun'>> {
  /** Prints lines that stay. */
  say(text: string): void;
  close(): void;
}

export interface ViewOptions {
  /** One line for each interval, even on a terminal. */
  plain?: boolean;
  /** Nothing that stays, but for what is said. */
  brief?: boolean;
}

const ERASE_BELOW = '\r\x1b[J';
const WRAP_OFF = '\x1b[?7l';
const WRAP_ON = '\x1b[?7h';

/**
 * Between frames the cursor rests on an empty line above the panel. So an echoed ^C, another writer's line or a
 * resized window cannot make us lose count of lines: the next frame erases from wherever the cursor is.
 */
const frame = (lines: string[]) =>
  `${ERASE_BELOW}${WRAP_OFF}${lines.map((line) => `\n${line}`).join('')}${WRAP_ON}\r${'\x1b[A'.repeat(lines.length)}`;

/** Shows runs as they go: a panel redrawn in place on a terminal, and plain lines anywhere else. */
export function openView(stream: Writable, { plain, brief }: ViewOptions = {}): View {
  const terminal = stream as WriteStream;
  const live = !plain && terminal.isTTY && process.env.TERM !== 'dumb';
  let panel: Panel | undefined;

  const draw = () => {
    // A terminal that does not know its size reports 0.
    const lines = panel?.lines(terminal.columns || 80, terminal.hasColors());
    if (lines) stream.write(frame(lines.slice(0, (terminal.rows || 24) - 1)));
  };
  const say = (text: string) => {
    stream.write(`${panel ? ERASE_BELOW : ''}${printable(text)}\n`);
    draw();
  };
  const close = () => {
    if (panel) stream.write(ERASE_BELOW);
    panel = undefined;
    stream.off('resize', draw);
    process.off('exit', close);
  };
  return {
    say,
    close,
    onStart(start) {
      close();
      if (!brief) say(live ? formatStart(start) : `${formatStart(start)}\n`);
      if (!live) return;
      panel = new Panel(start.workload);
      stream.on('resize', draw);
      process.on('exit', close);
      draw();
    },
    onInterval(interval) {
      panel?.add(interval);
      if (live) draw();
      else if (!brief) say(formatInterval(interval));
    },
    onRun(run) {
      close();
      if (!brief) say(`\n${formatRun(run)}\n`);
    },
  };
}
