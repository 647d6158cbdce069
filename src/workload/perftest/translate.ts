import { PREFIX_SIZE } from '../measure/stamp.js';
import { WorkloadError } from '../spec/error.js';
import { resolveWorkload } from '../spec/resolve.js';
import { routingOf } from '../spec/routing.js';
import { MAX_CLIENTS, MAX_KEYS, type Topology, type Workload, type WorkloadSpec } from '../spec/schema.js';
import type { FlagName, Flags } from './flags.js';
import { hasRandomKeys, offsetOf, type Queues, queuesOf } from './topology.js';
import { pairsOf, stepsOf, tableOf, typed } from './values.js';

type Publishers = NonNullable<WorkloadSpec['publishers']>;
type Consumers = NonNullable<WorkloadSpec['consumers']>;

/** The most that the protocols, or the generator, allow: these stand for PerfTest's "no limit". */
const ANY_PREFETCH = 65_535;
const ANY_IN_FLIGHT = 1e6;
const STREAM_PREFETCH = 200;
const TEXT_PROPERTIES = [
  'contentType',
  'contentEncoding',
  'correlationId',
  'replyTo',
  'messageId',
  'type',
  'userId',
  'appId',
  'clusterId',
  'timestamp',
];

/** The flags that may be behind a key of the workload, for errors. */
const CULPRITS: Record<string, FlagName[]> = {
  broker: ['uris', 'uri', 'url'],
  protocol: ['protocol'],
  interval: ['interval'],
  management: ['management'],
  'topology.exchange': ['random-routing-key', 'routing-key-cache-size', 'exchange'],
  'topology.exclusive': ['exclusive'],
  'topology.exchangeType': ['type', 'exchange'],
  'topology.routingKey': ['routing-key'],
  'topology.bindingKey': ['routing-key'],
  'topology.queuePerConsumer': ['exchange'],
  'topology.extraQueues': ['queue', 'queue-pattern', 'queue-file'],
  'topology.copies': ['queue-file'],
  'topology.arguments': ['max-length-bytes', 'stream-max-segment-size-bytes', 'queue-args'],
  'publishers.count': ['producers'],
  'publishers.rate': ['variable-rate', 'rate', 'publishing-interval'],
  'publishers.messageSize': ['variable-size', 'size'],
  'publishers.properties': ['message-properties'],
  'consumers.count': ['consumers'],
  'consumers.acks': ['autoack'],
  'consumers.offset': ['stream-consumer-offset', 'consumer-args'],
  'consumers.failureRate': ['nack'],
  'consumers.pollEvery': ['polling'],
  'consumers.transactionSize': ['ctxsize'],
};

const clients = (flags: Flags, name: FlagName, min: number) => flags.number(name, { min, max: MAX_CLIENTS }) ?? 1;

function messageOf(flags: Flags): Publishers {
  flags.atMostOne('body', 'size');
  flags.atMostOne('body', 'variable-size');
  const marks = flags.all('flag').flatMap((text) => text.split(','));
  const odd = marks.find((mark) => mark !== 'persistent' && mark !== 'mandatory');
  if (odd !== undefined) flags.refuse('flag', `expected persistent or mandatory, not "${odd}"`);
  let durable = marks.includes('persistent') || flags.has('quorum-queue') || flags.has('stream-queue');

  const isJson = flags.has('json-body') && !flags.has('body');
  const contentType = isJson ? 'application/json' : flags.text('body-content-type');
  const properties: Record<string, string | undefined> = { contentType };
  const headers: [string, string | number | boolean][] = [];
  for (const [key, value] of pairsOf(flags, 'message-properties')) {
    if (key === 'deliveryMode') durable = value === '2';
    else if (key === 'expiration') properties.ttl = `${value}ms`;
    else if (key === 'priority' || TEXT_PROPERTIES.includes(key)) properties[key] = value;
    else headers.push([key, typed(value)]);
  }
  const message = { durable, properties, headers: Object.fromEntries(headers) };

  const [first, ...more] = flags.list('body')?.map((file) => ({ file })) ?? [];
  if (first !== undefined) return { ...message, body: more.length > 0 ? [first, ...more] : first };
  const steps = stepsOf(flags, 'variable-size').map((step) => ({
    size: Math.max(PREFIX_SIZE, step.value),
    for: step.for,
  }));
  const messageSize = steps.length > 0 ? steps : Math.max(PREFIX_SIZE, flags.number('size') ?? 0);
  return { ...message, messageSize, body: isJson ? 'json' : undefined };
}

/** PerfTest's rates are for each publisher, and ours for all together. */
function rateOf(flags: Flags, publishers: number): Publishers['rate'] {
  flags.atMostOne('rate', 'publishing-interval', 'variable-rate');
  const steps = stepsOf(flags, 'variable-rate');
  const interval = flags.number('publishing-interval', { min: 1e-6, whole: false });
  const rate = flags.number('rate', { min: -1, whole: false }) ?? -1;
  if (publishers === 0) return 'unlimited';
  if (steps.length > 0) return steps.map((step) => ({ rate: step.value * publishers, for: step.for }));
  if (interval !== undefined) return publishers / interval;
  if (rate === 0)
    flags.refuse('rate', 'at 0 PerfTest publishes nothing: use -x 0 for that, or leave it out for no limit');
  return rate < 0 ? 'unlimited' : rate * publishers;
}

function publishersOf(flags: Flags, { topology, subscribers }: Queues): Publishers {
  const channels = clients(flags, 'producer-channel-count', 1);
  const count = clients(flags, 'producers', 0) * channels;
  const confirm = flags.number('confirm', { min: -1, max: ANY_IN_FLIGHT }) ?? -1;
  const transactionSize = flags.number('ptxsize', { max: ANY_IN_FLIGHT }) || undefined;
  if (transactionSize && confirm >= 0) flags.atMostOne('confirm', 'ptxsize');
  const keys = flags.number('routing-key-cache-size', { max: MAX_KEYS }) || MAX_KEYS;
  const isRandom = hasRandomKeys(flags);
  // A hash exchange finds a queue for any key.
  const mayStray = subscribers?.length === 0 || (isRandom && routingOf(topology as Topology) !== 'one');
  return {
    ...messageOf(flags),
    count,
    sessionsPerConnection: channels,
    rate: rateOf(flags, count),
    randomStartDelay: `${Math.max(0, flags.number('producer-random-start-delay', { min: -1 }) ?? 0)}s`,
    routingKey: isRandom ? { keys } : undefined,
    mandatory: mayStray ? flags.all('flag').join().includes('mandatory') : undefined,
    confirms: confirm >= 0 || transactionSize !== undefined,
    maxInFlight: transactionSize ?? (confirm < 0 ? undefined : confirm || ANY_IN_FLIGHT),
    transactionSize,
  };
}

/** PerfTest's consumer takes one message at a time, from whichever of its queues, and pauses after each basic.get. */
function handlerTimeOf(flags: Flags, queuesEach: number): Consumers['handlerTime'] {
  const rate = flags.number('consumer-rate', { min: -1, whole: false }) ?? -1;
  if (rate === 0) flags.refuse('consumer-rate', 'use -y 0 to consume nothing, or leave it out for no limit');
  const pauseMicros = flags.has('polling') ? pollingMs(flags) * 1000 : 0;
  const time = (micros: number) => `${Number((Math.max(micros + pauseMicros, 1e6 / rate) * queuesEach).toFixed(3))}us`;
  const steps = stepsOf(flags, 'variable-latency').map((step) => ({ value: time(step.value), for: step.for }));
  return steps.length > 0 ? steps : time(flags.number('consumer-latency') ?? 0);
}

const pollingMs = (flags: Flags) => Math.max(0, flags.number('polling-interval', { min: -1 }) ?? 0);

function consumersOf(flags: Flags, theirs: number, { topology, queuesEach, subscribers }: Queues): Consumers {
  const isStream = topology.queueType === 'stream';
  const prefetch = flags.number('qos', { max: ANY_PREFETCH }) || (isStream ? STREAM_PREFETCH : ANY_PREFETCH);
  const shared = flags.number('global-qos', { max: ANY_PREFETCH }) || Number.POSITIVE_INFINITY;
  const { 'x-stream-offset': _, ...settings } = tableOf(flags, 'consumer-args');
  const delay = flags.number('consumer-start-delay', { min: -1 }) ?? 0;
  const count = theirs * queuesEach;
  const channels = clients(flags, 'consumer-channel-count', 1) * queuesEach;
  return {
    count,
    // Only the connection that declared an exclusive queue may read it.
    sessionsPerConnection: topology.exclusive ? count : channels,
    prefetch: Math.min(prefetch, Math.ceil(shared / queuesEach)),
    acks: !flags.has('autoack'),
    handlerTime: handlerTimeOf(flags, queuesEach),
    arguments: Object.keys(settings).length > 0 ? settings : undefined,
    transactionSize: flags.number('ctxsize') || undefined,
    pollEvery: flags.has('polling') ? `${pollingMs(flags)}ms` : undefined,
    startAfter: delay > 0 ? `${delay}s` : undefined,
    startEvery: flags.has('slow-start') ? `${Number((1000 / queuesEach).toFixed(3))}ms` : undefined,
    // Without acks PerfTest has nothing to nack.
    failureRate: flags.has('nack') && !flags.has('autoack') ? 1 : undefined,
    onFailure: flags.boolean('requeue') === false ? 'reject' : 'requeue',
    messages: (subscribers ? 0 : (flags.number('cmessages') ?? 0) * theirs) || undefined,
    offset: (offsetOf(flags) ?? (isStream ? 'next' : undefined)) as 'next' | undefined,
    foreign: flags.has('take-foreign') ? 'take' : 'perftest',
  };
}

/** What the client takes from a URL's parameters goes there. */
function brokersOf(flags: Flags): string | string[] {
  flags.atMostOne('uri', 'url');
  const parameters = (url: string) =>
    Object.entries({
      frame_max: flags.number('framemax'),
      auth_mechanism: flags.has('sasl-external') && 'EXTERNAL',
      server_name_indication: /^(amqps|wss):/i.test(url) && flags.list('server-name-indication')?.[0],
    }).flatMap(([name, value]) => (value ? `${name}=${encodeURIComponent(value)}` : []));
  const complete = (url: string) =>
    parameters(url).reduce((text, pair) => `${text}${text.includes('?') ? '&' : '?'}${pair}`, url);
  return flags.list('uris')?.map(complete) ?? complete(flags.text('uri') ?? flags.text('url') ?? 'amqp://localhost');
}

function recoveryOf(flags: Flags): WorkloadSpec['recovery'] {
  if (flags.has('disable-connection-recovery')) return false;
  const text = flags.text('connection-recovery-interval')?.trim();
  if (text === undefined) return undefined;
  const [, least, most = least] = /^(\d+)(?:-(\d+))?$/.exec(text) ?? [];
  if (!(Number(least) >= 1 && Number(least) <= Number(most)))
    flags.refuse('connection-recovery-interval', `expected seconds, such as 5 or 30-60, not "${text}"`);
  return { minDelay: `${least}s`, maxDelay: `${most}s` };
}

function specOf(flags: Flags): WorkloadSpec {
  const theirs = clients(flags, 'consumers', 0) * clients(flags, 'consumer-channel-count', 1);
  const queues = queuesOf(flags, theirs);
  const publishers = publishersOf(flags, queues);
  const seconds = flags.number('time');
  const heartbeat = flags.number('heartbeat');
  const toPublish = (flags.number('pmessages') ?? 0) * Number(publishers.count);
  if (!['empty', 'idle', undefined].includes(flags.text('exit-when')))
    flags.refuse('exit-when', 'expected empty or idle');
  const neverEmpties = flags.has('nack') && flags.boolean('requeue') !== false;
  flags.number('multi-ack-every');
  return {
    name: flags.text('id') ?? 'perftest',
    broker: brokersOf(flags),
    management: flags.text('management'),
    protocol: flags.text('protocol') ?? '0-9-1',
    // To PerfTest, 0 leaves the choice to the broker.
    heartbeat: heartbeat ? `${heartbeat}s` : undefined,
    recovery: recoveryOf(flags),
    topology: queues.topology,
    publishers,
    consumers: consumersOf(flags, theirs, queues),
    subscribers: queues.subscribers,
    // Whoever asks for messages that are unroutable and mandatory means them to be returned.
    expect: publishers.mandatory ? { errorRateBelow: '100%' } : undefined,
    messages: toPublish || undefined,
    // After a count of messages, the drain waits for the queues to empty anyway.
    stopWhenIdle: flags.has('exit-when') && !toPublish ? '1s' : undefined,
    runFor: seconds ? `${seconds}s` : 'forever',
    drainFor:
      toPublish && !seconds && !neverEmpties
        ? 'forever'
        : `${Math.max(0, flags.number('shutdown-timeout', { min: -1 }) ?? 5)}s`,
    interval: `${flags.number('interval', { min: 0.01, whole: false }) ?? 1}s`,
  };
}

/** The workload that a PerfTest command line describes. An error names the flag that caused it. */
export function translate(flags: Flags): Workload {
  try {
    return resolveWorkload(specOf(flags));
  } catch (error) {
    if (!(error instanceof WorkloadError)) throw error;
    throw new WorkloadError(
      error.problems.map((problem) => {
        const path = problem.path.slice(problem.path[0] === 'subscribers' ? 2 : 0);
        const culprit = CULPRITS[path.slice(0, 2).join('.')]?.find((name) => flags.has(name));
        return culprit ? { origin: flags.spelling(culprit), path: [], message: problem.message } : problem;
      }),
    );
  }
}
