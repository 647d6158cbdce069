import type { z } from 'zod';
import type { Problem } from './error.js';
import type { Topology, topologySchema, Workload } from './schema.js';
import { parseCount, parseSize } from './units.js';

/** What the run makes for itself is named after the run. */
const RUN_NAME = 'amqpwire.{run}';

const BUILT_IN_EXCHANGES = new Map<string, Topology['exchangeType']>([
  ['amq.topic', 'topic'],
  ['amq.fanout', 'fanout'],
  ['amq.headers', 'headers'],
  ['amq.match', 'headers'],
]);

/** Brokers want these as numbers, and a file may say 50k or take them from the environment. */
const NUMERIC_ARGUMENT = /^x-(max-length|message-ttl|expires|max-priority|delivery-limit|.*-bytes|.*-size)$/;

export const isNamedForRun = (name: string): boolean => name.includes('{run}');

function topicMatches(pattern: readonly string[], words: readonly string[]): boolean {
  // reached[i]: the pattern so far can take exactly the first i words.
  let reached = Array.from({ length: words.length + 1 }, (_, taken) => taken === 0);
  for (const part of pattern) {
    const before = reached;
    const first = before.indexOf(true);
    reached = before.map((_, taken) =>
      part === '#'
        ? first >= 0 && taken >= first
        : before[taken - 1] === true && (part === '*' || part === words[taken - 1]),
    );
  }
  return reached.at(-1) === true;
}

function checkRouting(
  { exchangeType, queue, bindingKey, routingKey }: Topology,
  refuse: (key: string, message: string) => void,
) {
  if (exchangeType === 'default') {
    const why = `the default exchange routes by queue name, so only "${queue}" reaches the queue; remove the key or name an exchange`;
    if (routingKey !== queue && routingKey !== bindingKey) refuse('routingKey', `"${routingKey}" cannot route: ${why}`);
    if (bindingKey !== queue) refuse('bindingKey', `"${bindingKey}" cannot route: ${why}`);
  } else if (exchangeType === 'direct' && routingKey !== bindingKey) {
    refuse(
      'routingKey',
      `"${routingKey}" cannot route: a direct exchange needs it to equal the binding key "${bindingKey}"`,
    );
  } else if (exchangeType === 'topic' && !topicMatches(bindingKey.split('.'), routingKey.split('.'))) {
    refuse('routingKey', `"${routingKey}" cannot route: it does not match the binding key "${bindingKey}"`);
  }
}

/** Fills in the names and keys, and adds to `problems` whatever could not work. */
export function resolveTopology(given: z.output<typeof topologySchema>, problems: Problem[]): Topology {
  const refuse = (key: string, message: string) => problems.push({ path: ['topology', ...key.split('/')], message });
  const named = given.exchange === 'amq.default' ? '' : given.exchange;
  const exchangeType = given.exchangeType ?? (named ? (BUILT_IN_EXCHANGES.get(named) ?? 'direct') : 'default');
  const isDefault = exchangeType === 'default';
  const queue = given.queue || RUN_NAME;
  const bindingKey = given.bindingKey ?? (isDefault ? queue : (given.routingKey ?? queue));
  const topology = {
    ...given,
    exchange: named ?? (isDefault ? '' : RUN_NAME),
    exchangeType,
    queue,
    bindingKey,
    routingKey: given.routingKey ?? bindingKey,
    arguments: { ...given.arguments },
  };

  if (isDefault !== (topology.exchange === '')) {
    refuse(
      'exchangeType',
      isDefault ? `"${named}" is not the default exchange` : `the default exchange cannot be ${exchangeType}`,
    );
  }
  checkRouting(topology, refuse);
  for (const [name, value] of Object.entries(given.arguments)) {
    if (name === 'x-queue-type') refuse(`arguments/${name}`, 'set topology.queueType instead');
    if (typeof value !== 'string' || !NUMERIC_ARGUMENT.test(name)) continue;
    const number = name.endsWith('-bytes') ? parseSize(value) : parseCount(value);
    if (Number.isInteger(number)) topology.arguments[name] = number;
    else refuse(`arguments/${name}`, `expected a whole number, not "${value}"`);
  }
  if (!given.declare && !isDefault && isNamedForRun(topology.exchange))
    refuse('exchange', 'with declare: false, name the exchange that exists');
  if (given.mirror === queue || given.mirror === '') refuse('mirror', 'name a second queue');
  if (given.queuePerConsumer && isDefault)
    refuse('queuePerConsumer', 'the default exchange reaches one queue only: name an exchange');
  if (given.extraQueues?.length) {
    if (isDefault) refuse('extraQueues', 'the default exchange reaches one queue only: name an exchange');
    if (given.queuePerConsumer || given.copies !== 1) refuse('extraQueues', 'leave out copies and queuePerConsumer');
    if (new Set([queue, given.mirror, '', ...given.extraQueues]).size < given.extraQueues.length + 3)
      refuse('extraQueues', 'each queue needs a name of its own');
  }
  if (Array.isArray(given.copies) && new Set(given.copies).size < given.copies.length)
    refuse('copies', 'each copy needs a name of its own');
  return topology;
}

/** One copy of the topology, with its real names. */
export interface PathNames {
  exchange: string;
  queue: string;
  bindingKey: string;
  routingKey: string;
  mirror: string | undefined;
}

export const countCopies = ({ copies }: Topology): number => (typeof copies === 'number' ? copies : copies.length);

/** The names of each copy. A name without {n} gets it at the end, so that no message strays into another copy. */
export function pathNames({ topology }: Workload, runId: string): PathNames[] {
  const { copies, exchange, exchangeType, queue, bindingKey, routingKey, mirror } = topology;
  const labels = typeof copies === 'number' ? Array.from({ length: copies }, (_, index) => String(index + 1)) : copies;
  const own = (name: string) => (labels.length === 1 || name.includes('{n}') ? name : `${name}.{n}`);
  const key = (name: string) => (name === queue ? own(name) : name);
  const apartByKey = exchangeType !== 'fanout' && exchangeType !== 'headers' && key(bindingKey).includes('{n}');
  return labels.map((label) => {
    const fill = (name: string) => name.replace(/\{n\}|\{run\}/g, (field) => (field === '{n}' ? label : runId));
    return {
      exchange: fill(apartByKey ? exchange : own(exchange)),
      queue: fill(own(queue)),
      bindingKey: fill(key(bindingKey)),
      routingKey: fill(key(routingKey)),
      mirror: mirror === undefined ? undefined : fill(own(mirror)),
    };
  });
}
