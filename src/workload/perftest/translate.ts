import { PREFIX_SIZE } from '../measure/stamp.js';
import { WorkloadError } from '../spec/error.js';
import { resolveWorkload } from '../spec/resolve.js';
import { MAX_CLIENTS, type TopologySpec, type Workload, type WorkloadSpec } from '../spec/schema.js';
import type { FlagName, Flags } from './flags.js';
import { pairsOf, patternNames, stepsOf, typed } from './values.js';

/** The most that the protocols, or the generator, allow: these stand for PerfTest's "no limit". */
const ANY_PREFETCH = 65_535;
const ANY_IN_FLIGHT = 1e6;
const STREAM_PREFETCH = 200;
const STREAM_ARGUMENTS = { 'x-max-length-bytes': 20e9, 'x-stream-max-segment-size-bytes': 500e6 };
const TEXT_PROPERTIES = [
  'contentType',
  'contentEncoding',
  'correlationId',
  'replyTo',
  'messageId',
  'type',
  'userId',
  'appId',
];

/** The flags that may be behind a key of the workload, for errors. */
const CULPRITS: Record<string, FlagName[]> = {
  broker: ['uris', 'uri', 'url'],
  protocol: ['protocol'],
  interval: ['interval'],
  'topology.exchangeType': ['type', 'exchange'],
  'topology.routingKey': ['routing-key'],
  'topology.bindingKey': ['routing-key'],
  'topology.queuePerConsumer': ['exchange'],
  'topology.extraQueues': ['queue', 'queue-pattern'],
  'topology.arguments': ['max-length-bytes', 'queue-args'],
  'publishers.count': ['producers'],
  'publishers.rate': ['variable-rate', 'rate', 'publishing-interval'],
  'publishers.messageSize': ['variable-size', 'size'],
  'publishers.properties': ['message-properties'],
  'consumers.count': ['consumers'],
  'consumers.acks': ['autoack'],
  'consumers.offset': ['stream-consumer-offset'],
};

function queueSettings(flags: Flags) {
  flags.atMostOne('quorum-queue', 'stream-queue');
  const { 'x-queue-type': named, ...given } = Object.fromEntries(pairsOf(flags, 'queue-args'));
  const shorthand = flags.has('quorum-queue') ? 'quorum' : flags.has('stream-queue') ? 'stream' : undefined;
  const mostBytes = flags.text('max-length-bytes');
  const settings: Record<string, string | number | boolean | undefined> = {
    ...(shorthand === 'stream' && STREAM_ARGUMENTS),
    ...Object.fromEntries(Object.entries(given).map(([key, value]) => [key, typed(value)])),
    ...(given['x-dead-letter-exchange'] === 'amq.default' && { 'x-dead-letter-exchange': '' }),
    ...(mostBytes !== undefined && { 'x-max-length-bytes': mostBytes === '0' ? undefined : mostBytes }),
    ...(flags.has('leader-locator') && { 'x-queue-leader-locator': flags.text('leader-locator') }),
  };
  const autoDelete = flags.text('auto-delete')?.toLowerCase() ?? 'true';
  if (autoDelete !== 'true' && autoDelete !== 'false') flags.refuse('auto-delete', 'expected true or false');
  return {
    queueType: (shorthand ?? named) as TopologySpec['queueType'],
    arguments: settings as TopologySpec['arguments'],
    lasting: shorthand !== undefined || autoDelete === 'false',
  };
}

function topologyOf(flags: Flags, consumers: number): TopologySpec {
  flags.atMostOne('queue', 'queue-pattern');
  const type = flags.text('type') ?? 'direct';
  const exchange = flags.text('exchange') ?? type;
  const isDefault = exchange === '' || exchange === 'amq.default';
  const key = flags.text('routing-key');
  const pattern = patternNames(flags);
  const names = pattern ?? flags.list('queue') ?? [];
  const { lasting, ...settings } = queueSettings(flags);
  const predeclared = flags.has('predeclared');
  if (flags.has('skip-binding-queues') && !predeclared && !isDefault)
    flags.refuse('skip-binding-queues', 'nothing would reach a new queue that is not bound: add -p');
  const common = {
    ...settings,
    exchange,
    // The broker's own exchanges have their types already.
    exchangeType: isDefault || (exchange.startsWith('amq.') && !flags.has('type')) ? undefined : type,
    routingKey: key,
    declare: !(predeclared && flags.has('skip-binding-queues')),
    reuse: predeclared,
    // A queue that never had a consumer is not auto-deleted. Other instances may be using the exchange.
    keep: names.length > 0 && (lasting || consumers === 0) ? true : 'exchange',
  } as TopologySpec;

  const [queue, ...extraQueues] = names;
  if (queue === undefined && consumers > 0) {
    if (predeclared) flags.refuse('predeclared', 'name the queue to consume with -u');
    return { ...common, queuePerConsumer: true };
  }
  if (queue === undefined) {
    if (!predeclared) flags.refuse('consumers', 'the messages would reach no queue: name one with -u, or add -p');
    return { ...common, declare: false, queue: isDefault ? key : undefined };
  }
  if (extraQueues.length === 0) return { ...common, queue };
  // Only a key for each queue keeps the queues apart. Otherwise every queue gets every message.
  const byKey = isDefault || !/^(amq\.)?(fanout|headers|match)$/i.test(common.exchangeType ?? exchange);
  const apart = pattern !== undefined && key === undefined && byKey;
  return apart ? { ...common, queue: '{n}', copies: names, spread: true } : { ...common, queue, extraQueues };
}

function messageOf(flags: Flags): WorkloadSpec['publishers'] {
  flags.atMostOne('body', 'size');
  flags.atMostOne('body', 'variable-size');
  const marks = flags.all('flag').flatMap((text) => text.split(','));
  const odd = marks.find((mark) => mark !== 'persistent' && mark !== 'mandatory');
  if (odd !== undefined) flags.refuse('flag', `expected persistent or mandatory, not "${odd}"`);
  let durable = marks.includes('persistent') || flags.has('quorum-queue') || flags.has('stream-queue');

  const properties: Record<string, string | undefined> = { contentType: flags.text('body-content-type') };
  const headers: [string, string | number | boolean][] = [];
  for (const [key, value] of pairsOf(flags, 'message-properties')) {
    if (key === 'timestamp' || key === 'clusterId') flags.refuse('message-properties', `${key} is not supported`);
    else if (key === 'deliveryMode') durable = value === '2';
    else if (key === 'expiration') properties.ttl = `${value}ms`;
    else if (key === 'priority' || TEXT_PROPERTIES.includes(key)) properties[key] = value;
    else headers.push([key, typed(value)]);
  }
  const message = { durable, properties, headers: Object.fromEntries(headers) };

  const [file, ...more] = flags.list('body') ?? [];
  if (more.length > 0) flags.refuse('body', 'only one file is supported');
  if (file !== undefined) return { ...message, body: { file } };
  const steps = stepsOf(flags, 'variable-size').map((step) => ({
    size: Math.max(PREFIX_SIZE, step.value),
    for: step.for,
  }));
  return { ...message, messageSize: steps.length > 0 ? steps : Math.max(PREFIX_SIZE, flags.number('size') ?? 0) };
}

/** PerfTest's rates are for each publisher, and ours for all together. */
function rateOf(flags: Flags, publishers: number): NonNullable<WorkloadSpec['publishers']>['rate'] {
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

function specOf(flags: Flags): WorkloadSpec {
  flags.atMostOne('uri', 'url');
  const clients = (name: FlagName, min: number) => flags.number(name, { min, max: MAX_CLIENTS }) ?? 1;
  const perPublisher = clients('producer-channel-count', 1);
  const publishers = clients('producers', 0) * perPublisher;
  const channels = clients('consumer-channel-count', 1);
  const consumers = clients('consumers', 0) * channels;
  const topology = topologyOf(flags, consumers);
  // Each of PerfTest's consumers reads all the queues of a list, and each of ours reads one.
  const queuesEach = flags.has('queue') ? 1 + (topology.extraQueues?.length ?? 0) : 1;
  const isStream = topology.queueType === 'stream';

  const confirm = flags.number('confirm', { min: -1, max: ANY_IN_FLIGHT }) ?? -1;
  const consumerRate = flags.number('consumer-rate', { min: -1, whole: false }) ?? -1;
  if (consumerRate === 0) flags.refuse('consumer-rate', 'use -y 0 to consume nothing, or leave it out for no limit');
  const workMicros = Math.max(flags.number('consumer-latency') ?? 0, 1e6 / consumerRate) * queuesEach;
  const seconds = flags.number('time');
  const toPublish = (flags.number('pmessages') ?? 0) * publishers;
  flags.number('multi-ack-every');
  return {
    name: flags.text('id') ?? 'perftest',
    broker: flags.list('uris') ?? flags.text('uri') ?? flags.text('url') ?? 'amqp://localhost',
    protocol: flags.text('protocol') ?? '0-9-1',
    topology,
    publishers: {
      ...messageOf(flags),
      count: publishers,
      sessionsPerConnection: perPublisher,
      rate: rateOf(flags, publishers),
      randomStartDelay: `${Math.max(0, flags.number('producer-random-start-delay', { min: -1 }) ?? 0)}s`,
      confirms: confirm >= 0,
      maxInFlight: confirm < 0 ? undefined : confirm || ANY_IN_FLIGHT,
    },
    consumers: {
      count: consumers * queuesEach,
      sessionsPerConnection: channels * queuesEach,
      prefetch: flags.number('qos', { max: ANY_PREFETCH }) || (isStream ? STREAM_PREFETCH : ANY_PREFETCH),
      acks: !flags.has('autoack'),
      handlerTime: `${Number(workMicros.toFixed(3))}us`,
      messages: (flags.number('cmessages') ?? 0) * consumers || undefined,
      offset: (flags.text('stream-consumer-offset') ?? (isStream ? 'next' : undefined)) as 'next' | undefined,
      foreign: flags.has('take-foreign') ? 'take' : 'perftest',
    },
    messages: toPublish || undefined,
    runFor: seconds ? `${seconds}s` : 'forever',
    drainFor: toPublish && !seconds ? 'forever' : `${Math.max(0, flags.number('shutdown-timeout', { min: -1 }) ?? 5)}s`,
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
        const culprit = CULPRITS[problem.path.slice(0, 2).join('.')]?.find((name) => flags.has(name));
        return culprit ? { origin: flags.spelling(culprit), path: [], message: problem.message } : problem;
      }),
    );
  }
}
