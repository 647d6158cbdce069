// Makes a workload's flow of one exchange and its queues. This file is what keeps the run off the real queues: every
// name is the run's own, and only those arguments are copied that are known to name nothing on the broker.
import { greatest, sum } from '../result/helpers.js';
import { wantedHeaders } from '../spec/routing.js';
import { type FlowLayout, type Member, quote } from './layout.js';
import { fitRates, keyFor, matcherOf, routesAs } from './routing.js';
import { type Exchange, groupBy, type Queue, settingOf, type Table } from './system.js';

/** The longest list of keys that a workload takes. */
const MOST_KEYS = 1000;
const LONGEST_NAME = 150;
/** A flow that sent nothing would measure nothing. */
const IDLE_RATE = 0.1;
/** The run declares no such exchange, so what is sent on to it is dropped. */
const NOWHERE = 'amqpwire.nowhere';

/** Without the x- that they have as arguments, as a policy has them. */
const QUEUE_SETTINGS = [
  ...['message-ttl', 'max-length', 'max-length-bytes', 'overflow', 'max-priority', 'single-active-consumer'],
  ...['delivery-limit', 'quorum-initial-group-size', 'queue-leader-locator', 'queue-mode', 'queue-version'],
  ...['max-age', 'stream-max-segment-size-bytes', 'stream-filter-size-bytes', 'initial-cluster-size'],
];
const EXPRESSED_OTHERWISE = ['queue-type', 'dead-letter-exchange', 'dead-letter-routing-key'];
const EXCHANGE_SETTINGS = ['x-delayed-type', 'hash-header', 'hash-property'];

/** A part of the file, with the lines of comment that go above it. */
export interface Commented {
  value: Table;
  comments: string[];
}

export interface ImportedFlow extends Commented {
  subscribers: Commented[];
}

export interface Context {
  /** For a flow whose rate is not known. */
  rate: number;
  policiesForward: boolean;
  queueName(real: string): string;
  flowName(real: string): string;
  leaveOut(what: string): void;
}

/** Gives each real name one that is distinct, fits in 255 bytes, and holds nothing that a workload would expand. */
export function namer(): (real: string) => string {
  const taken = new Set<string>();
  return (real) => {
    const stem = real.replace(/[^\w.-]/g, '_').slice(0, LONGEST_NAME);
    let name = stem;
    for (let number = 2; taken.has(name); number++) name = `${stem}-${number}`;
    taken.add(name);
    return name;
  };
}

const ownName = (name: string) => `amqpwire.{run}.${name}`;
const rounded = (rate: number) => Number(rate.toPrecision(3));
const rateOf = ({ queue }: Member) => queue.activity?.rate ?? 0;
const isScalar = (value: unknown) => ['string', 'number', 'boolean'].includes(typeof value);

/** Undefined if none are left, so that the key is left out. */
function scalars(entries: [string, unknown][]): Table | undefined {
  const kept = entries.filter(([, value]) => isScalar(value));
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

/** A policy matches real names, so what it sets becomes an argument. */
function queueArguments(queue: Queue, hasDeadLetterQueue: boolean, context: Context): Table | undefined {
  for (const key of [...Object.keys(queue.arguments), ...Object.keys(queue.policy)]) {
    if (![...QUEUE_SETTINGS, ...EXPRESSED_OTHERWISE].includes(key.replace(/^x-/, '')))
      context.leaveOut(`the queue setting ${quote(key)}`);
  }
  const guarded = context.policiesForward && !hasDeadLetterQueue && queue.type !== 'stream';
  return scalars([
    ...QUEUE_SETTINGS.map((key): [string, unknown] => [`x-${key}`, settingOf(queue, key)]),
    ['x-dead-letter-exchange', guarded ? NOWHERE : undefined],
  ]);
}

function describeQueue(queue: Queue, hasDeadLetterQueue: boolean, context: Context) {
  const name = context.queueName(queue.name);
  const { activity, type } = queue;
  const isKnown = ['classic', 'quorum', 'stream'].includes(type);
  if (!isKnown) context.leaveOut(`the queue type ${quote(type)}`);
  return {
    name,
    settings: {
      queue: ownName(name),
      queueType: isKnown ? type : 'classic',
      arguments: queueArguments(queue, hasDeadLetterQueue, context),
    },
    consumers: activity && { count: activity.consumers },
    comments: [
      ...(name === queue.name ? [] : [`Stands for ${quote(queue.name)}.`]),
      ...(activity ? [`The real queue got ${rounded(activity.rate)} messages a second.`] : []),
    ],
  };
}

function bindingOf(exchange: Exchange, { queue, bindings }: Member, context: Context): Table {
  const routing = routesAs(exchange);
  if (routing === 'headers') {
    if (bindings.length > 1) context.leaveOut(`all but one of the bindings of ${quote(queue.name)}`);
    return { bindingArguments: scalars(Object.entries(bindings[0]?.arguments ?? {})) };
  }
  if (exchange.type === 'fanout') return {};
  const keys = [...new Set(bindings.map((binding) => binding.routing_key))];
  if (keys.length > MOST_KEYS) context.leaveOut(`all but ${MOST_KEYS} of the bindings of ${quote(queue.name)}`);
  return { bindingKey: keys.length === 1 ? keys[0] : keys.slice(0, MOST_KEYS) };
}

/** One key for each binding, weighted so that each queue gets its share. */
function keyedTraffic(exchange: Exchange, members: Member[], context: Context): Table & { rate: number } {
  const bound = members.map(({ bindings }) => bindings.slice(0, MOST_KEYS));
  const busiestFirst = members
    .map((_, at) => at)
    .sort((a, b) => rateOf(members[b] as Member) - rateOf(members[a] as Member));
  const all = [...new Set(busiestFirst.flatMap((at) => bound[at]?.map((one) => keyFor(exchange, one)) ?? []))];
  if (all.length > MOST_KEYS) context.leaveOut(`all but ${MOST_KEYS} of the routing keys of ${quote(exchange.name)}`);
  const keys = all.slice(0, MOST_KEYS);
  const matchers = bound.map((bindings) => matcherOf(exchange, bindings));
  const reaches = keys.map((key) => matchers.flatMap((matches, at) => (matches(key) ? at : [])));
  const rates = fitRates(reaches, members.map(rateOf));
  const rate = sum(rates, (one) => one);
  const mix = keys
    .map((value, at) => ({ value, weight: rate > 0 ? Math.round(((rates[at] as number) / rate) * 10_000) : 1 }))
    .filter(({ weight }) => weight > 0);
  return { rate, routingKey: mix.length === 1 ? mix[0]?.value : mix };
}

/** Each header takes the values that the bindings ask for. A mix of them may match no binding. */
function headersTraffic(members: Member[]): Table {
  const wanted = members.flatMap(({ bindings }) => wantedHeaders(bindings[0]?.arguments ?? {}).entries);
  const byName = groupBy(
    wanted.filter(([, value]) => isScalar(value)),
    ([name]) => name,
  );
  const headers = [...byName].map(([name, entries]) => {
    const values = [...new Set(entries.map(([, value]) => value))].slice(0, MOST_KEYS);
    return [name, values.length === 1 ? values[0] : values.map((value) => ({ value }))];
  });
  return { headers: Object.fromEntries(headers), mandatory: false };
}

function trafficOf({ exchange, members }: FlowLayout, context: Context): Table & { rate: number } {
  const routing = exchange && routesAs(exchange);
  if (exchange && (routing === 'direct' || routing === 'topic')) return keyedTraffic(exchange, members, context);
  if (routing === 'one') return { rate: sum(members, rateOf), routingKey: { keys: MOST_KEYS } };
  return { rate: greatest(members, rateOf), ...(routing === 'headers' && headersTraffic(members)) };
}

function publishersOf(layout: FlowLayout, context: Context): Commented {
  const traffic = trafficOf(layout, context);
  const isMeasured = layout.members.some(({ queue }) => queue.activity);
  const sizes = layout.members.flatMap(({ queue }) => queue.activity?.messageSize ?? []);
  return {
    value: {
      ...traffic,
      rate: isMeasured ? Math.max(IDLE_RATE, rounded(traffic.rate)) : context.rate,
      messageSize: sizes.length > 0 ? Math.round(sum(sizes, (size) => size) / sizes.length) : undefined,
    },
    comments: isMeasured && traffic.rate < IDLE_RATE ? ['It was idle, so this is the least rate.'] : [],
  };
}

export function flowOf(layout: FlowLayout, context: Context): ImportedFlow {
  const { exchange, members } = layout;
  const [first] = members as [Member];
  const name = context.flowName((exchange ?? first.queue).name);
  const publishers = publishersOf(layout, context);
  if (exchange === undefined && first.deadLetters === undefined) {
    const { settings, consumers, comments } = describeQueue(first.queue, false, context);
    return {
      value: { name, topology: settings, publishers: publishers.value, consumers },
      comments: ['A queue on the default exchange.', ...comments, ...publishers.comments],
      subscribers: [],
    };
  }

  const subscribers = members.flatMap((member): Commented[] => {
    const own = describeQueue(member.queue, member.deadLetters !== undefined, context);
    const dead = member.deadLetters && describeQueue(member.deadLetters, false, context);
    const binding = exchange ? bindingOf(exchange, member, context) : {};
    const entry = ({ name, settings, consumers, comments }: typeof own, more: Table) => ({
      value: { name, ...settings, ...more, consumers },
      comments,
    });
    return [entry(own, binding), ...(dead ? [entry(dead, { deadLetterOf: own.name })] : [])];
  });
  const exchangeArguments = scalars([
    ...EXCHANGE_SETTINGS.map((key): [string, unknown] => [key, exchange?.arguments[key]]),
    ['alternate-exchange', context.policiesForward ? NOWHERE : undefined],
  ]);
  return {
    value: {
      name,
      topology: { exchange: ownName(name), exchangeType: exchange?.type ?? 'fanout', exchangeArguments },
      publishers: publishers.value,
    },
    comments: [
      exchange
        ? `The exchange ${quote(exchange.name)}.`
        : 'A queue on the default exchange. Here it has an exchange, since it has a dead-letter queue.',
      ...publishers.comments,
    ],
    subscribers,
  };
}
