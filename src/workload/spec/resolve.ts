import { redactUrl } from '../../index.js';
import { redactManagement } from '../management/url.js';
import { STAMP_SIZE } from '../measure/stamp.js';
import { type KeyPath, type Problem, WorkloadError } from './error.js';
import { explain } from './explain.js';
import { MAX_CLIENTS, type SuiteSpec, type Workload, type WorkloadSpec, workloadSchema } from './schema.js';
import { countCopies, isNamedForRun, resolveTopology } from './topology.js';
import { millis } from './units.js';

const DEFAULT_SIZE = 1024;
const SCHEME = /^(amqps?|wss?):\/\//i;

type Tree = Record<string, unknown>;
const isTree = (value: unknown): value is Tree => typeof value === 'object' && value !== null && !Array.isArray(value);
const plain = (value: unknown) => (isTree(value) && typeof value.toJSON === 'function' ? value.toJSON() : value);

/** Maps merge key by key; anything else, a list too, is replaced. A null, which is YAML's empty value, unsets. */
function merge(base: unknown, over: unknown): unknown {
  const top = plain(over);
  if (top === undefined) return base;
  if (!isTree(top)) return top ?? undefined;
  const merged = new Map(Object.entries(isTree(base) ? base : {}));
  for (const [key, value] of Object.entries(top)) merged.set(key, merge(merged.get(key), value));
  return Object.fromEntries([...merged].filter(([, value]) => value !== undefined));
}

/** Every size that a message of this workload can have; none when the body is a file. */
export function messageSizes({ messageSize = [] }: Workload['publishers']): number[] {
  return typeof messageSize === 'number' ? [messageSize] : messageSize.map((entry) => entry.size);
}

function headersMatch({ 'x-match': mode = 'all', ...wanted }: Tree, headers: Tree): boolean {
  const hits = Object.entries(wanted)
    .filter(([name]) => String(mode).endsWith('with-x') || !name.startsWith('x-'))
    .map(([name, value]) => headers[name] === value);
  return String(mode).startsWith('any') ? hits.includes(true) : !hits.includes(false);
}

/** The checks that span several keys, as: what is wrong, where, and what to say. */
function conflicts(workload: Workload): [boolean, string, string][] {
  const { topology, publishers, consumers, pattern, expect } = workload;
  const { rate, messageSize, properties } = publishers;
  const sizes = Array.isArray(messageSize) ? messageSize : [];
  const timed = sizes.filter((entry) => entry.for !== undefined);
  const fromFile = typeof publishers.body === 'object';
  const bothSides = publishers.count > 0 && consumers.count > 0;
  const clients = (publishers.count + consumers.count) * (topology.spread ? 1 : countCopies(topology));
  const queues = 1 + (topology.extraQueues?.length ?? 0);
  const isStream = topology.queueType === 'stream';
  const readsOthers =
    consumers.count > 0 && !topology.queuePerConsumer && (queues > 1 || !isNamedForRun(topology.queue));
  const latencyGoal = (['p50Below', 'p99Below', 'p999Below', 'maxBelow'] as const).find((key) => expect[key]);
  return [
    [clients === 0, 'publishers.count', 'with no publishers and no consumers there is nothing to run'],
    [clients > MAX_CLIENTS, 'publishers.count', `${clients} clients in all is past the limit of ${MAX_CLIENTS}`],
    [consumers.count > 0 && consumers.count < queues, 'consumers.count', `${queues} queues need a consumer each`],
    [!bothSides && pattern !== 'flow', 'pattern', `${pattern} needs both publishers and consumers`],
    [
      pattern === 'backlog' && workload.messages === undefined && workload.runFor === 'forever',
      'pattern',
      'a backlog needs an end: set messages or runFor',
    ],
    [
      pattern === 'request-reply' && (isStream || topology.queuePerConsumer || queues > 1),
      'pattern',
      'every consumer would answer each request: use one classic or quorum queue',
    ],
    [
      pattern === 'request-reply' && properties.replyTo !== undefined,
      'publishers.properties.replyTo',
      'request-reply sets this itself',
    ],
    [
      !topology.declare &&
        isNamedForRun(topology.queue) &&
        consumers.count + Number(topology.exchange === '') > 0 &&
        !topology.queuePerConsumer,
      'topology.queue',
      'with declare: false, name the queue that exists',
    ],
    [
      topology.exchangeType === 'headers' &&
        publishers.count > 0 &&
        !headersMatch(topology.bindingArguments, publishers.headers),
      'publishers.headers',
      'these cannot route: they do not match topology.bindingArguments',
    ],
    [
      Array.isArray(rate) && rate.every((step) => step.rate === 0),
      'publishers.rate',
      'at least one step needs a rate above 0',
    ],
    [rate === 'unlimited' && publishers.arrivals === 'poisson', 'publishers.arrivals', 'poisson arrivals need a rate'],
    [
      timed.length > 0 && (timed.length < sizes.length || sizes.some((entry) => entry.weight)),
      'publishers.messageSize',
      'give every size a time (for), or none; weights do not go with times',
    ],
    [fromFile && messageSize !== undefined, 'publishers.messageSize', 'a file is sent whole, so it sets the size'],
    [
      properties.correlationId !== undefined &&
        (fromFile || messageSizes(publishers).some((size) => size < STAMP_SIZE)),
      'publishers.properties.correlationId',
      `it carries the stamp when the body is a file or under ${STAMP_SIZE} bytes`,
    ],
    [!consumers.acks && consumers.failureRate > 0, 'consumers.failureRate', 'a message cannot be failed without acks'],
    [
      pattern === 'request-reply' && consumers.onFailure === 'reject',
      'consumers.onFailure',
      'a rejected request would never be answered: use requeue',
    ],
    [!consumers.acks && isStream, 'consumers.acks', 'a stream needs acks'],
    [
      !consumers.acks &&
        consumers.foreign === 'stop' &&
        (readsOthers || (topology.mirror !== undefined && !isNamedForRun(topology.mirror))),
      'consumers.acks',
      "without acks, someone else's message cannot be put back: set consumers.foreign to take, or leave the queue unnamed",
    ],
    [
      isStream && consumers.failureRate > 0 && consumers.onFailure === 'requeue',
      'consumers.failureRate',
      'a stream cannot requeue',
    ],
    [
      !isStream && consumers.offset !== undefined,
      'consumers.offset',
      'only a stream has offsets: set topology.queueType to stream',
    ],
    [
      consumers.count === 0 && latencyGoal !== undefined && !publishers.confirms,
      `expect.${latencyGoal}`,
      'with no consumers and no confirms there is no latency',
    ],
    [
      publishers.count === 0 && expect.noMessagesLost === true,
      'expect.noMessagesLost',
      'loss can be checked only with publishers',
    ],
    [
      publishers.count === 0 && expect.errorRateBelow !== undefined,
      'expect.errorRateBelow',
      'with no publishers no message falls due',
    ],
  ];
}

function checkBrokers(broker: Workload['broker'], problems: Problem[]): void {
  // The URL is never echoed, since it may hold a password.
  const urls = [broker ?? []].flat();
  const refuse = (message: string) => problems.push({ path: ['broker'], message });
  if (!urls.every((url) => SCHEME.test(url))) refuse('expected a URL, such as amqp://user:password@host');
  else if (!urls.every((url) => SCHEME.test(redactUrl(url))))
    refuse(
      'not a valid URL: check its port and parameters, and write @ / ? # % in a password or vhost as %40 %2F %3F %23 %25',
    );
}

/** Validates one workload and fills in its defaults. */
export function resolveWorkload(spec: WorkloadSpec): Workload {
  const parsed = workloadSchema.safeParse(merge({}, spec), { reportInput: true });
  if (!parsed.success) throw new WorkloadError(explain(parsed.error.issues));
  const problems: Problem[] = [];
  const given = parsed.data;
  const { publishers, consumers } = given;
  const topology = resolveTopology(given.topology, problems);
  const counted = given.messages !== undefined || consumers.messages !== undefined;
  const steps = Array.isArray(publishers.rate) ? publishers.rate : [];
  const stepsMs = steps.reduce((sum, step) => sum + millis(step.for), 0) - millis(given.warmup);
  const workload: Workload = {
    ...given,
    // Filling a named queue is pointless if the queue is then removed.
    topology: { ...topology, keep: topology.keep ?? (consumers.count === 0 && !isNamedForRun(topology.queue)) },
    publishers:
      typeof publishers.body === 'object'
        ? publishers
        : { ...publishers, messageSize: publishers.messageSize ?? DEFAULT_SIZE },
    runFor: given.runFor ?? (counted ? 'forever' : stepsMs > 0 ? `${stepsMs / 1000}s` : '10s'),
    drainFor: given.drainFor ?? (counted || given.pattern === 'backlog' ? 'forever' : '30s'),
  };
  checkBrokers(workload.broker, problems);
  for (const [wrong, path, message] of conflicts(workload))
    if (wrong) problems.push({ path: path.split('.'), message });
  if (problems.length > 0) throw new WorkloadError(problems);
  return workload;
}

export const valueAt = (tree: unknown, path: KeyPath): unknown =>
  path.reduce<unknown>(
    (node, key) => (typeof node === 'object' && node !== null ? (node as Tree)[key] : undefined),
    tree,
  );

/** Resolves each variation over the top level, with `overrides` over both. */
export function resolveSuite(spec: SuiteSpec, overrides: WorkloadSpec = {}): Workload[] {
  if (!isTree(spec))
    throw new WorkloadError('a workload is a set of keys and values, such as publishers: { rate: 1000 }');
  const { workloads, $schema: _forEditors, ...top } = spec as SuiteSpec & { $schema?: string };
  const base = merge({}, top);
  if (workloads === undefined) return [resolveWorkload(merge(base, overrides) as WorkloadSpec)];
  if (!Array.isArray(workloads) || workloads.length === 0 || !workloads.every(isTree)) {
    throw new WorkloadError([
      { path: ['workloads'], message: 'expected a list of variations, such as - name: quorum' },
    ]);
  }

  const problems: Problem[] = [];
  const resolved: Workload[] = [];
  workloads.forEach((variation: WorkloadSpec, index) => {
    const name = variation.name ?? `${top.name ?? 'run'}-${index + 1}`;
    try {
      if (resolved.some((earlier) => earlier.name === String(name))) {
        throw new WorkloadError([{ path: ['name'], message: `two variations are called "${name}"` }]);
      }
      resolved.push(resolveWorkload([variation, overrides, { name }].reduce(merge, base) as WorkloadSpec));
    } catch (error) {
      if (!(error instanceof WorkloadError)) throw error;
      for (const { path, message } of error.problems) {
        const inherited =
          valueAt(overrides, path) !== undefined ||
          (valueAt(variation, path) === undefined && valueAt(base, path) !== undefined);
        problems.push({ path: inherited ? path : ['workloads', index, ...path], message });
      }
    }
  });
  if (problems.length > 0) throw new WorkloadError(problems);
  return resolved;
}

export function withoutPasswords(given: Workload): Workload {
  const workload = given.management ? { ...given, management: redactManagement(given.management) } : given;
  const { broker } = workload;
  if (broker === undefined) return workload;
  return { ...workload, broker: typeof broker === 'string' ? redactUrl(broker) : broker.map((url) => redactUrl(url)) };
}
