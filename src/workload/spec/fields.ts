/** The kinds of value that a workload's keys take. They are apart from units.ts, so that reading a unit does not load zod. */
import { z } from 'zod';
import { parseProtocol } from './protocol.js';
import { millis, parseCount, parseRatio, parseSize } from './units.js';

function refuse(context: z.RefinementCtx, message: string): never {
  context.addIssue({ code: 'custom', message });
  return z.NEVER;
}

const scalar = (expected: string) => z.union([z.number(), z.string()], { error: `expected ${expected}` });

function numeric(parse: (text: string) => number, expected: string, min: number, max: number, whole: boolean) {
  return scalar(expected).transform((input, context) => {
    const value = typeof input === 'number' ? input : parse(input);
    if (Number.isNaN(value) || (whole && !Number.isInteger(value))) {
      return refuse(context, `expected ${expected}, not ${JSON.stringify(input)}`);
    }
    return value >= min && value <= max ? value : refuse(context, `${input} is out of range: use ${min} to ${max}`);
  });
}

export const count = (min: number, max = Number.MAX_SAFE_INTEGER) =>
  numeric(parseCount, 'a whole number, such as 500, 50_000 or 50k', min, max, true);

export const perSecond = (min: number) =>
  numeric((text) => parseCount(text.replace(/\/s$/, '')), 'messages a second, such as 500 or 50k', min, 1e9, false);

export const size = (max: number) => numeric(parseSize, 'a size, such as 512, 1KiB or 2MB', 0, max, true);

export const ratio = () => numeric(parseRatio, 'a share, such as 0.05 or 5%', 0, 1, false);

/** A share that stays as it was written, for `parseRatio`. A bare 1 is refused: it could be meant as 1% or as all. */
export const share = () =>
  scalar('a share, such as 0.5%').transform((input, context) => {
    const text = String(input).replace(/\s/g, '');
    const value = parseRatio(text);
    if (value >= 1 && !text.endsWith('%')) return refuse(context, `${text} has no unit: write ${text}% for percent`);
    if (value >= 0 && value <= 1) return text;
    return refuse(context, `expected a share from 0% to 100%, not ${JSON.stringify(input)}`);
  });

/** A duration stays text, so that a resolved workload is itself a valid workload. `millis` reads it. */
export const duration = ({ min = '0s', forever = false } = {}) =>
  scalar('a duration, such as 500ms, 10s or 2m').transform((input, context) => {
    const text = String(input).toLowerCase().replace(/[\s_]/g, '');
    const value = text === '0' ? 0 : millis(text);
    if (/^[\d.]+$/.test(text) && value !== 0) {
      return refuse(context, `${text} has no unit: write ${text}s for seconds or ${text}ms for milliseconds`);
    }
    if (Number.isNaN(value) || (value === Number.POSITIVE_INFINITY && !forever)) {
      return refuse(context, `expected a duration, such as 500ms, 10s or 2m, not ${JSON.stringify(input)}`);
    }
    if (value < millis(min)) return refuse(context, `${text} is too short: the least is ${min}`);
    return text === '0' ? '0s' : text;
  });

const normalised = (input: unknown) => (typeof input === 'string' ? input.trim().toLowerCase() : input);

/** One of a few words, in any letter case. */
export const word = <const Words extends readonly [string, ...string[]]>(...words: Words) =>
  z.preprocess((input: Words[number]) => normalised(input), z.enum(words));

/** True or false, also as the text that an environment variable gives. */
export const flag = () =>
  z
    .union([z.boolean(), z.string()], { error: 'expected true or false' })
    .transform(
      (input, context) =>
        z.stringbool().safeParse(String(input).trim()).data ?? refuse(context, 'expected true or false'),
    );

export const text = () => scalar('text').transform(String);

export const protocol = () =>
  z
    .union([z.enum(['0-9-1', '1.0']), z.number(), z.string()], { error: 'expected 0-9-1 or 1.0' })
    .transform(
      (input, context) =>
        parseProtocol(input) ?? refuse(context, `expected 0-9-1 or 1.0, not ${JSON.stringify(input)}`),
    );
