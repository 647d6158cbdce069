import { WorkloadError } from '../spec/error.js';

/** Short name, long name, what it takes (nothing, for a switch) and what it means. */
type Row = readonly [short: string, long: string, value: string, meaning: string];

const JAVA_ONLY = "no effect: it sizes Java's thread pools";

const PERFTEST_FLAGS = [
  ['h', 'uri', 'URL', 'the broker (amqp://localhost)'],
  ['H', 'uris', 'URL,...', 'several brokers'],
  ['x', 'producers', 'N', 'publishing connections (1)'],
  ['y', 'consumers', 'N', 'consuming connections (1)'],
  ['X', 'producer-channel-count', 'N', 'publishers on each connection (1)'],
  ['Y', 'consumer-channel-count', 'N', 'consumers on each connection (1)'],
  ['e', 'exchange', 'NAME', 'the exchange (named after its type)'],
  ['t', 'type', 'TYPE', "the exchange's type (direct)"],
  ['u', 'queue', 'NAME,...', 'the queues (one for each consumer)'],
  ['k', 'routing-key', 'KEY', "the key (the queue's name)"],
  ['qp', 'queue-pattern', 'PATTERN', 'queue names, such as q-%d or q-%03d'],
  ['qpf', 'queue-pattern-from', 'N', "the pattern's first number"],
  ['qpt', 'queue-pattern-to', 'N', 'and its last'],
  ['p', 'predeclared', '', 'use what exists as it is'],
  ['sb', 'skip-binding-queues', '', 'with -p, bind nothing'],
  ['ad', 'auto-delete', 'true|false', 'delete the queues afterwards (true)'],
  ['qa', 'queue-args', 'K=V,...', 'queue arguments; repeatable'],
  ['mlb', 'max-length-bytes', 'SIZE', "a queue's greatest size, such as 5gb"],
  ['ll', 'leader-locator', 'NAME', 'client-local or balanced'],
  ['qq', 'quorum-queue', '', 'quorum queues, kept, with persistent messages'],
  ['sq', 'stream-queue', '', 'streams, kept, with persistent messages and a prefetch of 200'],
  ['sco', 'stream-consumer-offset', 'OFFSET', 'first, last, next, a number or a time (next)'],
  ['r', 'rate', 'N', 'messages a second from each publisher (no limit)'],
  ['P', 'publishing-interval', 'SECONDS', "time between each publisher's messages"],
  ['vr', 'variable-rate', 'N:SECONDS', 'a step of the rate; repeatable, looping'],
  ['prsd', 'producer-random-start-delay', 'SECONDS', 'the longest random delay before a publisher starts'],
  ['c', 'confirm', 'N', 'the most unconfirmed messages (no confirms)'],
  ['ct', 'confirm-timeout', 'SECONDS', 'stop when confirms stay away this long (30)'],
  ['f', 'flag', 'FLAG', 'persistent or mandatory; repeatable'],
  ['s', 'size', 'BYTES', 'body size (12, also the least)'],
  ['vs', 'variable-size', 'BYTES:SECONDS', 'a step of the size; repeatable, looping'],
  ['B', 'body', 'FILE', 'send this file as the body'],
  ['T', 'body-content-type', 'TYPE', 'its content type'],
  ['mp', 'message-properties', 'K=V,...', 'properties; any other key is a header'],
  ['C', 'pmessages', 'N', 'messages from each publisher (no limit)'],
  ['D', 'cmessages', 'N', 'messages for each consumer (no limit)'],
  ['q', 'qos', 'N', 'prefetch (no limit)'],
  ['a', 'autoack', '', 'consume without acks'],
  ['A', 'multi-ack-every', 'N', 'no effect: acks are always batched'],
  ['L', 'consumer-latency', 'MICROSECONDS', 'simulated work for each message'],
  ['R', 'consumer-rate', 'N', 'the most messages a second for each consumer'],
  ['z', 'time', 'SECONDS', 'how long to run (no limit)'],
  ['st', 'shutdown-timeout', 'SECONDS', 'after -z or Ctrl-C, the longest wait for the consumers (5)'],
  ['i', 'interval', 'SECONDS', 'time between lines (1)'],
  ['d', 'id', 'NAME', "the run's name"],
  ['ms', 'use-millis', '', 'write the CSV in milliseconds; messages always carry them'],
  ['o', 'output-file', 'FILE', 'write a CSV row for each interval'],
  ['mpr', 'metrics-prometheus', '', 'serve /metrics'],
  ['mpp', 'metrics-prometheus-port', 'PORT', 'on this port (8080)'],
  ['hst', 'heartbeat-sender-threads', 'N', JAVA_ONLY],
  ['pst', 'producer-scheduler-threads', 'N', JAVA_ONLY],
  ['ctp', 'consumers-thread-pools', 'N', JAVA_ONLY],
  ['niot', 'nio-threads', 'N', JAVA_ONLY],
  ['niotp', 'nio-thread-pool', 'N', JAVA_ONLY],
  ['?', 'help', '', 'show this'],
] as const satisfies readonly Row[];

const OWN_FLAGS = [
  ['', 'protocol', 'VERSION', '0-9-1 or 1.0 (0-9-1)'],
  ['', 'url', 'URL', 'the same as --uri'],
  ['', 'threads', 'N', 'deal the connections over this many threads (1)'],
  ['', 'take-foreign', '', 'consume, for good, messages that no load tool sent'],
  ['', 'dry-run', '', 'print the workload as a file for `amqpwire run`, and connect to nothing'],
  ['', 'json', '', 'print the result, and nothing else, on standard output'],
  ['', 'plain', '', 'print plain lines, even on a terminal'],
  ['', 'trace', '', 'show every frame on standard error'],
  ['', 'out', 'DIR', 'keep the result as a new file in this directory'],
  ['', 'metrics-host', 'ADDRESS', 'where to serve the metrics (127.0.0.1)'],
] as const satisfies readonly Row[];

const FLAGS = [...PERFTEST_FLAGS, ...OWN_FLAGS];
const BY_NAME = new Map<string, (typeof FLAGS)[number]>(
  FLAGS.flatMap((row) => [row[0], row[1]].filter(Boolean).map((name) => [name, row] as const)),
);

export type FlagName = (typeof FLAGS)[number][1];

const spell = ([short, long]: Row) => (short ? `-${short}, --${long}` : `--${long}`);

export function describeFlags(): string {
  const list = (rows: readonly Row[]) => rows.map((row) => `  ${`${spell(row)} ${row[2]}`.padEnd(46)}${row[3]}`);
  return ["PerfTest's flags, with their defaults:", ...list(PERFTEST_FLAGS), '', 'Ours:', ...list(OWN_FLAGS)].join(
    '\n',
  );
}

/** A command line as PerfTest reads it: either name after one dash or two, and `-y0` or `--rate=5` in one word. */
export class Flags {
  readonly #given = new Map<FlagName, { as: string; values: string[] }>();

  constructor(args: readonly string[]) {
    const words = [...args];
    for (let word = words.shift(); word !== undefined; word = words.shift()) {
      const [, dashes, name = '', attached] = /^(--?)([a-z](?=\d+$)|[^=]+)=?(.*)$/is.exec(word) ?? [];
      if (dashes === undefined) throw new WorkloadError(`"${word}" is not a flag, and follows none that takes a value`);
      const as = `${dashes}${name}`;
      const row = BY_NAME.get(name);
      if (row === undefined)
        throw new WorkloadError(`${as} is not supported; \`amqpwire perftest --help\` lists what is`);
      const [, long, takes] = row;
      if (!takes && word !== as) throw new WorkloadError(`${as} takes no value`);
      const value = !takes || word !== as ? attached : words.shift();
      if (value === undefined || (word === as && /^--?[a-z]/i.test(value)))
        throw new WorkloadError(`${as} needs a value: ${as} ${takes}`);
      this.#given.set(long, { as, values: [...this.all(long), value] });
    }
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

  /** A word on each flag that was given and changes nothing here. */
  remarks(): string[] {
    const idle = FLAGS.filter(([, long, , meaning]) => this.has(long) && meaning.startsWith('no effect'));
    return idle.map(([, long, , meaning]) => `${this.spelling(long)} has ${meaning}.`);
  }
}
