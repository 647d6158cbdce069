// The small languages inside PerfTest's flags.
import type { FlagName, Flags } from './flags.js';

const MOST_QUEUES = 10_000;

/** `k=v,k=v`, from every use of the flag. */
export function pairsOf(flags: Flags, name: FlagName): [string, string][] {
  const entries = flags.all(name).flatMap((text) => text.split(',').filter((entry) => entry.trim() !== ''));
  return entries.map((entry) => {
    const [, key = '', value = ''] = /^([^=]+)=(.*)$/s.exec(entry.trim()) ?? [];
    return key ? [key.trim(), value.trim()] : flags.refuse(name, `expected KEY=VALUE, not "${entry}"`);
  });
}

/** PerfTest sends whole numbers, true and false as such, and all else as text. */
export function typed(value: string): string | number | boolean {
  if (/^-?\d+$/.test(value) && Number.isSafeInteger(Number(value))) return Number(value);
  return value === 'true' || value === 'false' ? value === 'true' : value;
}

/** `VALUE:SECONDS`, from every use of the flag. */
export function stepsOf(flags: Flags, name: FlagName): { value: number; for: string }[] {
  return flags.all(name).map((text) => {
    const [, value, seconds] = /^(\d+):(\d+)$/.exec(text.trim()) ?? [];
    if (!Number(seconds)) flags.refuse(name, `expected VALUE:SECONDS, such as 100:60, not "${text}"`);
    return { value: Number(value), for: `${seconds}s` };
  });
}

/** The names that a pattern in Java's format stands for. */
export function patternNames(flags: Flags): string[] | undefined {
  const pattern = flags.text('queue-pattern');
  const [from, to] = [flags.number('queue-pattern-from'), flags.number('queue-pattern-to')];
  if (pattern === undefined && from === undefined && to === undefined) return undefined;
  if (pattern === undefined || from === undefined || to === undefined)
    return flags.refuse('queue-pattern', 'give all three of -qp, -qpf and -qpt');
  if (to < from || to - from >= MOST_QUEUES)
    flags.refuse('queue-pattern-to', `expected a number from ${from} to ${from + MOST_QUEUES - 1}`);
  const [, before, zeros, after] = /^([^%]*)%(0\d{1,2})?[ds]([^%]*)$/.exec(pattern) ?? [];
  if (before === undefined) flags.refuse('queue-pattern', 'expected one %d, such as q-%d or q-%03d');
  const nameOf = (number: number) => `${before}${String(number).padStart(Number(zeros ?? 0), '0')}${after}`;
  return Array.from({ length: to - from + 1 }, (_, index) => nameOf(from + index));
}
