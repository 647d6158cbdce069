// The small languages inside PerfTest's flags.
import { readFileSync } from 'node:fs';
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

export const tableOf = (flags: Flags, name: FlagName): Record<string, string | number | boolean> =>
  Object.fromEntries(pairsOf(flags, name).map(([key, value]) => [key, typed(value)]));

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

export function fileNames(flags: Flags): string[] | undefined {
  const file = flags.text('queue-file');
  if (file === undefined) return undefined;
  let text: string;
  try {
    text = new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(file));
  } catch (error) {
    return flags.refuse('queue-file', `cannot read ${file} as UTF-8 text: ${(error as Error).message}`);
  }
  const names = text.split(/[\r\n]/).flatMap((line) => line.trim() || []);
  if (names.length === 0 || names.length > MOST_QUEUES)
    flags.refuse('queue-file', `expected 1 to ${MOST_QUEUES} names`);
  return names;
}

/** The seconds in a duration of ISO 8601, of the units that Java takes. */
export function isoSeconds(flags: Flags, name: FlagName): number | undefined {
  const text = flags.text(name);
  if (text === undefined) return undefined;
  const [, ...parts] = /^P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)(?:\.\d+)?S)?)?$/i.exec(text.trim()) ?? [];
  const seconds = [86_400, 3600, 60, 1].reduce((total, unit, at) => total + unit * Number(parts[at] ?? 0), 0);
  return seconds || flags.refuse(name, `expected a duration such as PT10M30S or P5DT8H, not "${text}"`);
}
