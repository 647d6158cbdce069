import { z } from 'zod';
import { managementUrls } from '../management/url.js';
import { count, duration, flag, perSecond, protocol, ratio, share, size, text, word } from './fields.js';

export const MAX_MESSAGE_SIZE = 512 * 1024 ** 2;
export const MAX_CLIENTS = 100_000;
const MAX_COPIES = 10_000;
export const MAX_FLOWS = 1000;
export const MAX_KEYS = 100_000;

const scalar = () =>
  z.union([z.string(), z.number(), z.boolean()], { error: 'expected text, a number, true or false' });
const table = () => z.record(z.string(), scalar());
const stepTime = () => duration({ min: '1ms' });
const urls = () => z.union([z.string().trim().min(1), z.array(z.string().trim().min(1)).min(1)]);
const list = <Item extends z.ZodType>(item: Item) => z.array(item).min(1).max(1000);
const weight = () => count(1).optional();

const weighted = <Value extends z.ZodType>(value: Value) => list(z.strictObject({ value, weight: weight() }));
const keyRange = () =>
  z.strictObject({
    keys: count(1, MAX_KEYS),
    pattern: text().optional().describe('{key} stands for the number, from 1. Left out: the number alone.'),
    skew: z.coerce.number<number | string>().min(0).max(10).optional().describe("Zipf's exponent. Left out: even."),
  });
const varied = <Value extends z.ZodType>(value: Value) => z.union([value, weighted(value), keyRange()]);
const queueType = () => word('classic', 'quorum', 'stream');

export const topologySchema = z.strictObject({
  exchange: text().optional().describe('Left out: the default exchange, or one named for the run if a type is given.'),
  exchangeType: z
    .union([word('default', 'direct', 'topic', 'fanout', 'headers'), z.templateLiteral(['x-', z.string()])], {
      error: "expected default, direct, topic, fanout, headers, or a plugin's type such as x-random",
    })
    .optional(),
  exchangeArguments: table().optional(),
  queue: text()
    .optional()
    .describe('Left out: a queue named for the run. {run} stands for the run id, {n} for the copy.'),
  queueType: queueType().default('classic'),
  bindingKey: text().optional(),
  routingKey: text().optional().describe("Left out: the binding key, or on the default exchange the queue's name."),
  arguments: table().default({}).describe("The queue's arguments, such as x-max-length."),
  bindingArguments: table().default({}).describe('What a headers exchange matches.'),
  mirror: text().optional().describe('A second queue that should get a copy of every message.'),
  declare: flag().default(true).describe('False uses what exists and declares nothing.'),
  reuse: flag().optional().describe('Take a queue or exchange that exists as it is, and declare only what is missing.'),
  exclusive: flag().optional().describe("The queue belongs to its consumers' connection, and goes with it."),
  keep: z
    .union([word('exchange'), flag()])
    .optional()
    .describe('Leave what the run declared on the broker, or only the exchange.'),
  copies: z
    .union([count(1, MAX_COPIES), z.array(text()).min(1).max(MAX_COPIES)])
    .default(1)
    .describe('Paths to run at once: how many, or what {n} stands for in each.'),
  spread: flag()
    .default(false)
    .describe('Deal the clients, rate and messages over the copies, not all of them to each.'),
  queuePerConsumer: flag().default(false).describe('Give each consumer a queue of its own, bound in the same way.'),
  extraQueues: z
    .array(text())
    .max(MAX_COPIES)
    .optional()
    .describe('More queues that get every message. The consumers are dealt over all the queues.'),
});

const clients = {
  count: count(0, MAX_CLIENTS).default(1),
  sessionsPerConnection: count(1, 65_535)
    .default(1)
    .describe('How many of them share a connection, with a session each.'),
  protocol: protocol().optional(),
  broker: urls().optional().describe("Left out: the workload's."),
  startAfter: duration().optional().describe('They start this long after the run does.'),
  transactionSize: count(1, 1e6).optional().describe('Commit after this many messages, or after 100 ms.'),
};

const publishersSchema = z.strictObject({
  ...clients,
  rate: z
    .union([
      word('unlimited'),
      perSecond(1e-6),
      z.array(z.strictObject({ rate: perSecond(0), for: stepTime() })).min(1),
    ])
    .default('unlimited')
    .describe('Messages a second from all the publishers together, or steps, which loop.'),
  arrivals: word('steady', 'poisson').default('steady'),
  randomStartDelay: duration().default('0s').describe('Each publisher starts up to this much later.'),
  messageSize: z
    .union([
      size(MAX_MESSAGE_SIZE),
      z
        .array(
          z.strictObject({ size: size(MAX_MESSAGE_SIZE), weight: count(1).optional(), for: stepTime().optional() }),
        )
        .min(1)
        .max(1000),
    ])
    .optional()
    .describe('Body bytes: one size, a mix of { size, weight }, or looping steps of { size, for }.'),
  body: z
    .union([
      word('zeros', 'random', 'json'),
      z.strictObject({ file: text() }),
      list(z.strictObject({ file: text(), weight: weight(), contentType: text().optional() })),
    ])
    .default('zeros'),
  routingKey: varied(text()).optional().describe('One key, a mix of { value, weight }, or { keys, pattern, skew }.'),
  replay: text().optional().describe('A capture from receive --json, whose sizes, keys and headers are sent.'),
  mandatory: flag().optional().describe('False lets the broker drop a message that reaches no queue.'),
  durable: flag().default(true),
  confirms: flag().default(true),
  maxInFlight: count(1, 1e6).default(1000).describe('The most unconfirmed messages, for each publisher.'),
  properties: z
    .strictObject({
      contentType: text(),
      contentEncoding: text(),
      messageId: text(),
      correlationId: text(),
      replyTo: text(),
      userId: text(),
      priority: z.union([count(0, 255), weighted(count(0, 255))]),
      ttl: duration(),
      type: text(),
      appId: text(),
      subject: text(),
      groupId: text(),
      clusterId: text(),
      timestamp: z.iso.datetime({ offset: true }),
    })
    .partial()
    .default({}),
  headers: z.record(z.string(), varied(scalar())).default({}),
});

const consumersSchema = z.strictObject({
  ...clients,
  startEvery: duration().optional().describe('They start one after another, this far apart.'),
  prefetch: count(1, 65_535).default(1000),
  acks: flag().default(true).describe('False lets the broker forget a message as it sends it.'),
  handlerTime: z
    .union([duration(), list(z.strictObject({ value: duration(), weight: weight(), for: stepTime().optional() }))])
    .default('0s')
    .describe('Simulated work for each message: one time, a mix of { value, weight }, or steps of { value, for }.'),
  arguments: table().optional().describe('0-9-1: consumer arguments. 1.0: link properties.'),
  exclusive: flag().optional().describe('0-9-1: no other consumer may use the queue.'),
  filter: table().optional().describe('1.0: take only the messages that have these headers.'),
  pollEvery: duration().optional().describe('0-9-1: fetch with basic.get, and wait this long after an empty answer.'),
  concurrency: count(1, 65_535).default(1).describe('How many messages each consumer works on at once.'),
  failureRate: ratio().default(0),
  onFailure: word('requeue', 'reject').default('requeue'),
  messages: count(1).optional().describe('The consumers stop after this many, shared equally among them.'),
  offset: z
    .union([word('first', 'last', 'next'), count(0), z.iso.datetime({ offset: true })])
    .optional()
    .describe('Where to start in a stream.'),
  foreign: word('stop', 'take', 'perftest')
    .default('stop')
    .describe("A message that no load run sent: put it back and stop, take it, or measure it as PerfTest's."),
});

const expectSchema = z.strictObject({
  throughputAtLeast: perSecond(0).optional().describe('Messages consumed a second; with no consumers, confirmed.'),
  p50Below: duration({ min: '1us' }).optional(),
  p99Below: duration({ min: '1us' }).optional(),
  p999Below: duration({ min: '1us' }).optional(),
  maxBelow: duration({ min: '1us' }).optional(),
  connectP99Below: duration({ min: '1us' }).optional().describe('The time that churn takes to open a connection.'),
  errorRateBelow: share()
    .optional()
    .describe('The share of the due messages that may be refused, returned, unsent, withheld or lost. Left out: 1%.'),
  downtimeBelow: duration({ min: '1ms' }).optional().describe('The total time without confirms or deliveries.'),
  backlogBelow: count(1).optional().describe('The greatest depth of the queue after the warm-up.'),
  noMessagesLost: flag()
    .optional()
    .describe('A loss fails the run unless this is false. True also demands that it be checked.'),
  noDuplicates: flag().default(false),
  inOrder: flag().default(false),
  generatorLagBelow: duration({ min: '1us', forever: true })
    .default('100ms')
    .describe("The run is invalid if the generator's own lag passes this at p99."),
});

const subscriberSchema = z.strictObject({
  name: text(),
  queue: text().optional().describe("Left out: the topology's queue, a dot and the subscriber's name."),
  queueType: queueType().optional(),
  arguments: table().optional(),
  bindingKey: z.union([text(), list(text())]).optional(),
  bindingArguments: table().optional(),
  deadLetterOf: text().optional().describe('The subscriber whose rejected and expired messages this one gets.'),
  consumers: consumersSchema.prefault({}),
  expect: expectSchema.prefault({}),
});

/** The keys that each flow has of its own. */
export const flowSchema = z.strictObject({
  name: text(),
  protocol: protocol().optional().describe('Left out: negotiated, 0-9-1 first.'),
  topology: topologySchema.prefault({}),
  publishers: publishersSchema.prefault({}),
  consumers: consumersSchema.prefault({}),
  subscribers: z
    .array(subscriberSchema)
    .max(MAX_COPIES)
    .optional()
    .describe("Queues with their own bindings, consumers and objectives, in place of the topology's queue."),
  churn: z
    .strictObject({ connections: perSecond(1e-6).optional(), sessions: perSecond(1e-6).optional() })
    .optional()
    .describe('How many to open and close each second, beside the clients.'),
  pattern: word('flow', 'backlog', 'request-reply')
    .default('flow')
    .describe('backlog fills the queue and then times its drain; request-reply answers every message.'),
  messages: count(1).optional().describe('Stop after publishing this many; with no publishers, after consuming them.'),
  expect: expectSchema.prefault({}),
});

const { expect, ...flowKeys } = flowSchema.shape;

/** One workload as it is written. `resolveWorkload` adds the defaults and checks that depend on several keys. */
export const workloadSchema = z.strictObject({
  ...flowKeys,
  name: text().default('run'),
  broker: urls().optional().describe('A URL, or several. Left out: the embedded broker.'),
  management: managementUrls.optional().describe("RabbitMQ's HTTP API, to sample during the run: a URL, or several."),
  heartbeat: duration().optional().describe('In whole seconds; 0s turns it off.'),
  recovery: z
    .union([z.literal(false), z.strictObject({ minDelay: stepTime(), maxDelay: stepTime() })])
    .optional()
    .describe('The pause between attempts to reconnect. False ends the run when a connection is lost.'),
  seed: count(0, 2 ** 32 - 1)
    .optional()
    .describe('For all that varies by chance. Left out: made from the run id.'),
  stopWhenIdle: duration({ min: '100ms' }).optional().describe('End once nothing is sent or delivered for this long.'),
  warmup: duration().default('0s'),
  runFor: duration({ min: '1ms', forever: true })
    .optional()
    .describe('The measured time, after the warm-up; or forever.'),
  drainFor: duration({ forever: true })
    .optional()
    .describe('The longest wait for the consumers once publishing has ended.'),
  interval: duration({ min: '10ms' }).default('1s').describe('The step of the time series.'),
  expect,
  flows: z
    .array(flowSchema)
    .min(1)
    .max(MAX_FLOWS)
    .optional()
    .describe('Loads that run at the same time. Each merges over the top level.'),
});

type Parsed = z.output<typeof workloadSchema>;
type With<T, Keys extends keyof T> = Omit<T, Keys> & { [Key in Keys]-?: NonNullable<T[Key]> };

export type TopologySpec = z.input<typeof topologySchema>;
export type Topology = With<Parsed['topology'], 'exchange' | 'exchangeType' | 'queue' | 'bindingKey' | 'routingKey'>;

type Buildable<Spec> = Omit<Spec, 'topology'> & { topology?: TopologySpec | { toJSON(): TopologySpec } };

/** A workload as people write it, in TypeScript or in a file. */
export type WorkloadSpec = Buildable<Omit<z.input<typeof workloadSchema>, 'flows'>> & {
  flows?: Buildable<z.input<typeof flowSchema>>[];
};

/** A workload with variations, which merge over it and run in turn. */
export type SuiteSpec = WorkloadSpec & { workloads?: WorkloadSpec[] };

export type Subscriber = With<z.output<typeof subscriberSchema>, 'queue' | 'queueType' | 'arguments'>;

export type Flow = Omit<z.output<typeof flowSchema>, 'topology' | 'subscribers'> & {
  topology: With<Topology, 'keep'>;
  subscribers?: Subscriber[] | undefined;
};

/** A workload with every default filled in. It is plain data, and a valid `WorkloadSpec`. */
export type Workload = Omit<With<Parsed, 'runFor' | 'drainFor'>, keyof Flow | 'flows'> &
  Flow & { flows?: Flow[] | undefined };
