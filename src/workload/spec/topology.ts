import type { z } from 'zod';
import type { Problem } from './error.js';
import { EVERY_KEY, keyMatcher, routingOf } from './routing.js';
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

type Refuse = (key: string, message: string) => void;

function checkRouting({ exchangeType, queue, bindingKey, routingKey }: Topology, refuse: Refuse) {
  if (exchangeType === 'default') {
    const why = `the default exchange routes by queue name, so only "${queue}" reaches the queue; remove the key or name an exchange`;
    if (routingKey !== queue && routingKey !== bindingKey) refuse('routingKey', `"${routingKey}" cannot route: ${why}`);
    if (bindingKey !== queue) refuse('bindingKey', `"${bindingKey}" cannot route: ${why}`);
  } else if (exchangeType === 'direct' && routingKey !== bindingKey) {
    refuse(
      'routingKey',
      `"${routingKey}" cannot route: a direct exchange needs it to equal the binding key "${bindingKey}"`,
    );
  } else if (exchangeType === 'topic' && !keyMatcher('topic', [bindingKey])(routingKey)) {
    refuse('routingKey', `"${routingKey}" cannot route: it does not match the binding key "${bindingKey}"`);
  }
}

/** Brokers want some of a queue's arguments as numbers. */
export function resolveArguments(given: Topology['arguments'], refuse: Refuse): Topology['arguments'] {
  const settings = { ...given };
  for (const [name, value] of Object.entries(given)) {
    if (name === 'x-queue-type') refuse(`arguments/${name}`, 'set topology.queueType instead');
    if (typeof value !== 'string' || !NUMERIC_ARGUMENT.test(name)) continue;
    const number = name.endsWith('-bytes') ? parseSize(value) : parseCount(value);
    if (Number.isInteger(number)) settings[name] = number;
    else refuse(`arguments/${name}`, `expected a whole number, not "${value}"`);
  }
  return settings;
}

/** The binding key that takes whatever is sent. To a consistent-hash exchange it is the queue's weight. */
export const catchAllKey = (topology: Topology): string =>
  topology.exchangeType === 'x-consistent-hash'
    ? '1'
    : { direct: EVERY_KEY, topic: '#', one: '', headers: '', every: '' }[routingOf(topology)];

/** What the rest of a flow means for its topology. */
export interface Setting {
  /** Set if the workload has flows, whose default names must differ. */
  flow?: string | undefined;
  /** The publishers choose the routing keys. */
  ownKeys?: boolean;
  hasSubscribers?: boolean;
}

/** Fills in the names and keys, and adds to `problems` whatever could not work. */
export function resolveTopology(
  given: z.output<typeof topologySchema>,
  problems: Problem[],
  { flow, ownKeys, hasSubscribers }: Setting = {},
): Topology {
  const runName = flow === undefined ? RUN_NAME : `${RUN_NAME}.${flow}`;
  const routed = ownKeys || hasSubscribers;
  const refuse = (key: string, message: string) => problems.push({ path: ['topology', ...key.split('/')], message });
  const named = given.exchange === 'amq.default' ? '' : given.exchange;
  const exchangeType =
    given.exchangeType ??
    (named ? (BUILT_IN_EXCHANGES.get(named) ?? 'direct') : routed && named === undefined ? 'topic' : 'default');
  const isDefault = exchangeType === 'default';
  const queue = given.queue || runName;
  const bindingKey = given.bindingKey ?? (isDefault ? queue : (given.routingKey ?? queue));
  const topology = {
    ...given,
    exchange: named ?? (isDefault ? '' : runName),
    exchangeType,
    queue,
    bindingKey,
    routingKey: given.routingKey ?? bindingKey,
    arguments: resolveArguments(given.arguments, refuse),
  };
  if (given.bindingKey === undefined && !isDefault && (routed || routingOf(topology) === 'one'))
    topology.bindingKey = catchAllKey(topology);

  if (isDefault !== (topology.exchange === '')) {
    refuse(
      'exchangeType',
      isDefault ? `"${named}" is not the default exchange` : `the default exchange cannot be ${exchangeType}`,
    );
  }
  if (!routed) checkRouting(topology, refuse);
  else if (isDefault) refuse('exchange', 'the default exchange reaches one queue only, by its name: name an exchange');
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
  const apartByKey = ['default', 'direct', 'topic'].includes(exchangeType) && key(bindingKey).includes('{n}');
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
