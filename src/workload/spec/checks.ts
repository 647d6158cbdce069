// The checks of a workload that span several keys.
import { STAMP_SIZE } from '../measure/stamp.js';
import type { KeyPath, Problem } from './error.js';
import { flowsOf, hasConsumers, subscriberOf } from './flows.js';
import { keyMatcher, routingOf, wantedHeaders } from './routing.js';
import { type Flow, MAX_CLIENTS, type Subscriber, type Workload } from './schema.js';
import { countCopies, isNamedForRun } from './topology.js';
import { millis } from './units.js';
import { choicesOf } from './varied.js';

/** Whether it is wrong, where, and what to say. */
type Conflict = [boolean, string, string];

const problemsIn = (all: Conflict[], prefix: KeyPath = []): Problem[] =>
  all.flatMap(([wrong, path, message]) => (wrong ? { path: [...prefix, ...path.split('.')], message } : []));

/** Every size that a message of this workload can have; none when the bodies come from files or a capture. */
export function messageSizes({ messageSize = [] }: Workload['publishers']): number[] {
  return typeof messageSize === 'number' ? [messageSize] : messageSize.map((entry) => entry.size);
}

function headersCanMatch({ topology, publishers }: Workload): boolean {
  const { entries, any } = wantedHeaders(topology.bindingArguments);
  return entries[any ? 'some' : 'every'](([name, wanted]) => {
    const header = publishers.headers[name];
    return header !== undefined && choicesOf(header).values.some((value) => value === wanted);
  });
}

const mixesTimes = (entries: readonly { weight?: unknown; for?: unknown }[]) =>
  entries.some((entry) => entry.for) && entries.some((entry) => entry.weight || !entry.for);

/** For a flow with one queue, or for one subscriber. */
function conflicts(workload: Workload): Conflict[] {
  const { topology, publishers, consumers, pattern, expect } = workload;
  const { rate, messageSize, properties } = publishers;
  const sizes = Array.isArray(messageSize) ? messageSize : [];
  const fromFile = typeof publishers.body === 'object';
  const protocol = consumers.protocol ?? workload.protocol;
  const queues = 1 + (topology.extraQueues?.length ?? 0);
  const isStream = topology.queueType === 'stream';
  const readsOthers =
    consumers.count > 0 && !topology.queuePerConsumer && (queues > 1 || !isNamedForRun(topology.queue));
  const latencyGoal = (['p50Below', 'p99Below', 'p999Below', 'maxBelow'] as const).find((key) => expect[key]);
  return [
    [consumers.count > 0 && consumers.count < queues, 'consumers.count', `${queues} queues need a consumer each`],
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
        workload.subscribers === undefined &&
        isNamedForRun(topology.queue) &&
        consumers.count + Number(topology.exchange === '') > 0 &&
        !topology.queuePerConsumer,
      'topology.queue',
      'with declare: false, name the queue that exists',
    ],
    [
      topology.exchangeType === 'headers' &&
        publishers.count > 0 &&
        publishers.replay === undefined &&
        !headersCanMatch(workload),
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
      mixesTimes(sizes),
      'publishers.messageSize',
      'give every size a time (for), or none; weights do not go with times',
    ],
    [
      Array.isArray(consumers.handlerTime) && mixesTimes(consumers.handlerTime),
      'consumers.handlerTime',
      'give every value a time (for), or none; weights do not go with times',
    ],
    [consumers.filter !== undefined && protocol !== '1.0', 'consumers.filter', 'filters need protocol: 1.0'],
    [consumers.exclusive === true && protocol === '1.0', 'consumers.exclusive', 'only 0-9-1 has exclusive consumers'],
    [
      consumers.pollEvery !== undefined && (protocol === '1.0' || isStream),
      'consumers.pollEvery',
      'polling needs 0-9-1, and a queue that is not a stream',
    ],
    [
      consumers.transactionSize !== undefined && (!consumers.acks || pattern === 'request-reply'),
      'consumers.transactionSize',
      'transactions need acks, and do not go with request-reply',
    ],
    [fromFile && messageSize !== undefined, 'publishers.messageSize', 'a file is sent whole, so it sets the size'],
    [
      properties.correlationId !== undefined &&
        (fromFile ||
          publishers.body === 'json' ||
          publishers.replay !== undefined ||
          messageSizes(publishers).some((size) => size < STAMP_SIZE)),
      'publishers.properties.correlationId',
      `it carries the stamp when the body is a file, JSON, replayed or under ${STAMP_SIZE} bytes`,
    ],
    [!consumers.acks && consumers.failureRate > 0, 'consumers.failureRate', 'a message cannot be failed without acks'],
    [
      pattern === 'request-reply' && consumers.onFailure === 'reject',
      'consumers.onFailure',
      'a rejected request would never be answered: use requeue',
    ],
    [
      topology.exclusive === true && (topology.queueType !== 'classic' || !topology.declare || consumers.count === 0),
      'topology.exclusive',
      'an exclusive queue is a classic one that a consumer declares',
    ],
    [
      topology.exclusive === true && !topology.queuePerConsumer && consumers.sessionsPerConnection < consumers.count,
      'topology.exclusive',
      'only one connection may read the queue: set consumers.sessionsPerConnection to consumers.count',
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

const keysOf = ({ publishers, topology }: Flow): string[] =>
  publishers.count === 0 || publishers.replay !== undefined
    ? []
    : choicesOf(publishers.routingKey ?? topology.routingKey).values;

function reachesSomeone({ topology, subscribers }: Flow): (key: string) => boolean {
  if (subscribers?.length === 0) return () => false;
  const keys = (subscribers ?? [topology]).flatMap(({ bindingKey }) => bindingKey ?? []);
  return keyMatcher(routingOf(topology), keys);
}

function flowConflicts(flow: Workload): Conflict[] {
  const { topology, publishers, subscribers, pattern, expect, churn } = flow;
  const { routingKey, replay } = publishers;
  const ownKeys = routingKey !== undefined || replay !== undefined;
  const mustRoute = (ownKeys || subscribers) && publishers.mandatory !== false && !expect.errorRateBelow;
  const reaches = reachesSomeone(flow);
  const stray =
    mustRoute && topology.declare && !topology.reuse ? keysOf(flow).find((key) => !reaches(key)) : undefined;
  const several = topology.mirror !== undefined || topology.queuePerConsumer || topology.extraQueues !== undefined;
  return [
    [
      stray !== undefined,
      routingKey === undefined ? 'topology.routingKey' : 'publishers.routingKey',
      `"${stray}" cannot route: it matches no binding key. If that is meant, set publishers.mandatory to false`,
    ],
    [
      subscribers !== undefined && (several || topology.copies !== 1),
      'subscribers',
      'leave out copies, mirror, extraQueues and queuePerConsumer, and name each queue as a subscriber',
    ],
    [
      subscribers !== undefined && pattern === 'request-reply',
      'pattern',
      'request-reply has one queue: leave out subscribers',
    ],
    [
      publishers.count === 0 && !hasConsumers(flow) && !churn?.connections && !churn?.sessions,
      'publishers.count',
      'with no publishers and no consumers there is nothing to run',
    ],
    [
      (publishers.count === 0 || !hasConsumers(flow)) && pattern !== 'flow',
      'pattern',
      `${pattern} needs both publishers and consumers`,
    ],
    [ownKeys && topology.copies !== 1, 'topology.copies', 'copies share one routing key: use flows'],
    [
      routingOf(topology) === 'one' && several,
      'topology.exchangeType',
      'it gives each message to one queue: use subscribers',
    ],
    [
      replay !== undefined &&
        (routingKey !== undefined || publishers.messageSize !== undefined || publishers.body !== 'zeros'),
      'publishers.replay',
      'the capture sets the keys and sizes: leave out routingKey, messageSize and body',
    ],
    [
      [routingKey, ...Object.values(publishers.headers)].some(
        (varied) => typeof varied === 'object' && !Array.isArray(varied) && varied.pattern?.includes('{key}') === false,
      ),
      'publishers',
      'a pattern needs {key}, which stands for the number',
    ],
    [
      publishers.transactionSize !== undefined && !publishers.confirms,
      'publishers.confirms',
      'in a transaction the commit is the confirm',
    ],
    [
      publishers.transactionSize !== undefined && pattern === 'request-reply',
      'publishers.transactionSize',
      'request-reply does not use transactions',
    ],
    [
      publishers.count > 0 && millis(publishers.startAfter ?? '0s') >= millis(flow.warmup) + millis(flow.runFor),
      'publishers.startAfter',
      'the run would be over by then',
    ],
    [
      expect.connectP99Below !== undefined && !churn?.connections,
      'expect.connectP99Below',
      'it needs churn.connections',
    ],
  ];
}

function subscriberConflicts(
  { name, deadLetterOf, bindingKey }: Subscriber,
  index: number,
  all: Subscriber[],
): Conflict[] {
  const first = (same: (other: Subscriber) => boolean) => all.findIndex(same) === index;
  const isDeadLetter = deadLetterOf !== undefined;
  const origin = isDeadLetter ? all.find((other) => other.name === deadLetterOf) : undefined;
  return [
    [!first((other) => other.name === name), 'name', `two subscribers are called "${name}"`],
    [isDeadLetter && !origin, 'deadLetterOf', `no subscriber is called "${deadLetterOf}"`],
    [
      origin?.deadLetterOf !== undefined || origin?.queueType === 'stream',
      'deadLetterOf',
      'it must name a bound classic or quorum queue',
    ],
    [
      isDeadLetter && !first((other) => other.deadLetterOf === deadLetterOf),
      'deadLetterOf',
      `"${deadLetterOf}" has a dead-letter queue already`,
    ],
    [isDeadLetter && bindingKey !== undefined, 'bindingKey', 'a dead-letter queue is not bound'],
  ];
}

export function checkFlow(flow: Workload): Problem[] {
  const { subscribers } = flow;
  const own = problemsIn(flowConflicts(flow));
  if (!subscribers?.length) return [...own, ...problemsIn(conflicts(flow))];
  const each = subscribers.flatMap((subscriber, index) => {
    const place = ['subscribers', index];
    const found = problemsIn(conflicts(subscriberOf(flow, subscriber)))
      // A subscriber that wants none of the flow's messages is merely idle.
      .filter(({ path }) => path.join('.') !== 'publishers.headers')
      .map(({ path: [section = '', ...rest], message }) => {
        if (section === 'topology') return { path: [...place, ...rest], message };
        const isOwn = section === 'consumers' || section === 'expect';
        return { path: [...(isOwn ? place : []), section, ...rest], message };
      });
    return [...found, ...problemsIn(subscriberConflicts(subscriber, index, subscribers), place)];
  });
  return [...own, ...each];
}

const queuesOf = ({ topology, subscribers }: Flow): string[] =>
  subscribers?.map(({ queue }) => queue) ?? [topology.queue, topology.mirror ?? [], topology.extraQueues ?? []].flat();

function countClients(flow: Flow): number {
  const consumers = (flow.subscribers ?? [flow]).reduce((sum, one) => sum + one.consumers.count, 0);
  return (flow.publishers.count + consumers) * (flow.topology.spread ? 1 : countCopies(flow.topology));
}

/** Each flow has a ledger of its own, so no message of one may reach a queue of another. */
export function checkAcrossFlows(workload: Workload): Problem[] {
  const flows = flowsOf(workload);
  const clients = flows.reduce((sum, flow) => sum + countClients(flow), 0);
  const queues = new Set<string>();
  const each = flows.flatMap((flow, index) => {
    const { exchange } = flow.topology;
    const taken =
      workload.flows || flow.subscribers
        ? queuesOf(flow).find((queue) => queues.size === queues.add(queue).size)
        : undefined;
    const neighbour = flows.find(
      (other) =>
        other !== flow &&
        exchange !== '' &&
        other.topology.exchange === exchange &&
        (flow.publishers.replay !== undefined || keysOf(flow).some(reachesSomeone(other))),
    );
    return problemsIn(
      [
        [flows.findIndex(({ name }) => name === flow.name) < index, 'name', `two flows are called "${flow.name}"`],
        [
          taken !== undefined,
          flow.subscribers ? 'subscribers' : 'topology.queue',
          `the queue ${taken} is used twice: each flow and subscriber needs its own`,
        ],
        [
          neighbour !== undefined,
          'topology.exchange',
          `the messages of "${flow.name}" could reach the queues of "${neighbour?.name}": use another exchange, or other keys`,
        ],
        [
          (flow.pattern === 'backlog') !== (workload.pattern === 'backlog'),
          'pattern',
          'a backlog is for all the flows: set it at the top level',
        ],
      ],
      workload.flows ? ['flows', index] : [],
    );
  });
  const tooMany = `${clients} clients in all is past the limit of ${MAX_CLIENTS}`;
  return [
    ...problemsIn([
      [clients > MAX_CLIENTS, 'publishers.count', tooMany],
      [
        !!workload.recovery && millis(workload.recovery.minDelay) > millis(workload.recovery.maxDelay),
        'recovery.maxDelay',
        'it is less than minDelay',
      ],
      [millis(workload.heartbeat ?? '0s') % 1000 !== 0, 'heartbeat', 'use whole seconds'],
    ]),
    ...each,
  ];
}
