import { WorkloadError } from '../spec/error.js';
import { IDLE, OWN, REFUSED, type Row, WORKING } from './table.js';

const THEIRS = [...WORKING, ...IDLE, ...REFUSED];
const FLAGS = [...THEIRS, ...OWN];
type Flag = (typeof FLAGS)[number];
const BY_NAME = new Map<string, Flag>(
  FLAGS.flatMap((row) => [row[0], row[1]].filter(Boolean).map((name) => [name, row] as const)),
);

export type FlagName = Flag[1];
export type Environment = Readonly<Record<string, string | undefined>>;

const isFlag = (word: string) => /^--?[a-z?]/i.test(word);
const takesSeveral = ([, , takes]: Row) => takes.endsWith(' ...');

/** PerfTest reads no variable for --verbose. Those for help and the version would only be set by accident. */
const hasVariable = ([, long]: Row) => !/^(verbose.*|version|help|metrics-help|environment-variables)$/.test(long);

function variableOf([, long]: Row, environment: Environment): string {
  const prefix = environment.RABBITMQ_PERF_TEST_ENV_PREFIX?.trim().replace(/_?$/, '_').replace(/^_$/, '') ?? '';
  return `${prefix}${long.replaceAll('-', '_').toUpperCase()}`;
}

/** With an environment, PerfTest's flags are listed under the names of their variables. */
export function describeFlags(environment?: Environment): string {
  const spell = ([short, long]: Row) => (short ? `-${short}, --${long}` : `--${long}`);
  const line = (name: string, row: Row) => `  ${`${name} ${row[2]}`.padEnd(51)} ${row[3]}`;
  const theirs = (rows: readonly Row[]) =>
    environment
      ? rows.filter(hasVariable).map((row) => line(variableOf(row, environment), row))
      : rows.map((row) => line(spell(row), row));
  return [
    ["PerfTest's flags, with their defaults:", ...theirs(WORKING)],
    ['Accepted, with no effect:', ...theirs(IDLE)],
    ['Refused:', ...theirs(REFUSED)],
    ['Ours:', ...OWN.map((row) => line(spell(row), row))],
  ]
    .map((lines) => lines.join('\n'))
    .join('\n\n');
}

/** The start of a long name will do, if only one of PerfTest's begins so. */
function lookUp(name: string, dashes: string): Flag | undefined {
  const [only, other] = dashes === '--' ? THEIRS.filter(([, long]) => long.startsWith(name)) : [];
  return BY_NAME.get(name) ?? (other ? undefined : only);
}

/** Joins the flags that share a reason. */
function byReason(rows: readonly Row[], spelling: (name: FlagName) => string): [flags: string, reason: string][] {
  const names = (reason: string) => rows.filter((row) => row[3] === reason).map((row) => spelling(row[1] as FlagName));
  return [...new Set(rows.map((row) => row[3]))].map((reason) => [names(reason).join(', '), reason]);
}

/**
 * A command line as PerfTest reads it: either name after one dash or two, `-y0` or `--rate=5` in one word, and
 * environment variables, which win over the flags.
 */
export class Flags {
  readonly #given = new Map<FlagName, { as: string; values: string[] }>();
  readonly #variables: string[] = [];

  constructor(args: readonly string[], environment: Environment = {}) {
    const unknown = this.#readWords([...args]);
    this.#readVariables(environment);
    const refused = byReason(
      REFUSED.filter(([, long]) => this.has(long)),
      (name) => this.spelling(name),
    );
    if (unknown.length > 0) refused.push([unknown.join(', '), 'not known; `amqpwire perftest --help` lists what is']);
    if (refused.length > 0)
      throw new WorkloadError(refused.map(([origin, message]) => ({ origin, path: [], message })));
  }

  has(name: FlagName): boolean {
    return this.#given.has(name);
  }

  all(name: FlagName): string[] {
    return this.#given.get(name)?.values ?? [];
  }

  /** As in PerfTest, the first of several values counts. */
  text(name: FlagName): string | undefined {
    return this.all(name)[0];
  }

  list(name: FlagName): string[] | undefined {
    const items = this.text(name)?.split(',');
    return items?.map((item) => item.trim()).filter(Boolean);
  }

  number(name: FlagName, { min = 0, max = Number.MAX_SAFE_INTEGER, whole = true } = {}): number | undefined {
    const text = this.text(name)?.trim();
    if (text === undefined) return undefined;
    const value = (whole ? /^-?\d+$/ : /^-?\d*\.?\d+$/).test(text) ? Number(text) : Number.NaN;
    if (value >= min && value <= max) return value;
    const range = max === Number.MAX_SAFE_INTEGER ? `of ${min} or more` : `from ${min} to ${max}`;
    return this.refuse(name, `expected a ${whole ? 'whole ' : ''}number ${range}, not "${text}"`);
  }

  /** Refuses the first two of these that were both given. */
  atMostOne(...names: FlagName[]): void {
    const [one, other] = names.filter((name) => this.has(name));
    if (one && other) this.refuse(other, `it cannot be used with ${this.spelling(one)}`);
  }

  /** The flag as it was typed. */
  spelling(name: FlagName): string {
    return this.#given.get(name)?.as ?? `--${name}`;
  }

  refuse(name: FlagName, message: string): never {
    throw new WorkloadError([{ origin: this.spelling(name), path: [], message }]);
  }

  /** False, as Java reads it, is anything but true. Here a third word is taken for a mistake. */
  boolean(name: FlagName): boolean | undefined {
    const text = this.text(name)?.trim().toLowerCase();
    if (text !== undefined && text !== 'true' && text !== 'false') this.refuse(name, 'expected true or false');
    return text === undefined ? undefined : text === 'true';
  }

  /** A word on the variables that were read, and on the flags that were given and change nothing here. */
  remarks(): string[] {
    const idle = byReason(
      IDLE.filter(([, long]) => this.has(long)),
      (name) => this.spelling(name),
    );
    return [
      ...(this.#variables.length > 0 ? [`Taken from the environment: ${this.#variables.join(', ')}.`] : []),
      ...idle.map(([names, why]) => `${names} ${names.includes(',') ? 'have' : 'has'} no effect: ${why}.`),
    ];
  }

  /** Returns the flags that it does not know. */
  #readWords(words: string[]): string[] {
    const unknown: string[] = [];
    const next = (most: number) => {
      const flagAt = words.findIndex(isFlag);
      return words.splice(0, Math.min(most, flagAt < 0 ? words.length : flagAt));
    };
    for (let word = words.shift(); word !== undefined; word = words.shift()) {
      const [, dashes, name = '', attached = ''] = /^(--?)([a-z](?=\d+$)|[^=]+)=?(.*)$/is.exec(word) ?? [];
      if (dashes === undefined) throw new WorkloadError(`"${word}" is not a flag, and follows none that takes a value`);
      const as = `${dashes}${name}`;
      const row = lookUp(name, dashes);
      if (row === undefined) {
        unknown.push(as);
        next(words.length);
        continue;
      }
      const [, long, takes] = row;
      if (!takes && word !== as) throw new WorkloadError(`${as} takes no value`);
      const values = !takes || word !== as ? [attached] : next(takesSeveral(row) ? words.length : 1);
      // PerfTest lets -e alone stand for its default.
      if (values.length === 0 && long === 'exchange') continue;
      if (values.length === 0) throw new WorkloadError(`${as} needs a value: ${as} ${takes}`);
      this.#given.set(long, { as, values: [...this.all(long), ...values] });
    }
    return unknown;
  }

  #readVariables(environment: Environment): void {
    for (const row of THEIRS.filter(hasVariable)) {
      const [, long, takes] = row;
      const as = variableOf(row, environment);
      const value = environment[as];
      if (value === undefined) continue;
      this.#variables.push(as);
      if (!takes && value.toLowerCase() !== 'true') this.#given.delete(long);
      else this.#given.set(long, { as, values: takesSeveral(row) ? value.split(',') : [value] });
    }
  }
}
