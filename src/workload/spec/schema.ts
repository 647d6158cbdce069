import { z } from 'zod';
import { managementUrls } from '../management/url.js';
import { count, duration, flag, perSecond, protocol, ratio, share, size, text, word } from './fields.js';

export const MAX_MESSAGE_SIZE = 512 * 1024 ** 2;
export const MAX_CLIENTS = 100_000;
const MAX_COPIES = 10_000;

const table = () =>
  z.record(
    z.string(),
    z.union([z.string(), z.number(), z.boolean()], { error: 'expected text, a number, true or false' }),
  );
const stepTime = () => duration({ min: '1ms' });

export const topologySchema = z.strictObject({
  exchange: text().optional().describe('Left out: the default exchange, or one named for the run if a type is given.'),
  exchangeType: word('default', 'direct', 'topic', 'fanout', 'headers').optional(),
  queue: text()
    .optional()
    .describe('Left out: a queue named for the run. {run} stands for the run id, {n} for the copy.'),
  queueType: word('classic', 'quorum', 'stream').default('classic'),
  bindingKey: text().optional(),
  routingKey: text().optional().describe("Left out: the binding key, or on the default exchange the queue's name."),
  arguments: table().default({}).describe("The queue's arguments, such as x-max-length."),
  bindingArguments: table().default({}).describe('What a headers exchange matches.'),
  mirror: text().optional().describe('A second queue that should get a copy of every message.'),
  declare: flag().default(true).describe('False uses what exists and declares nothing.'),
  reuse: flag().optional().describe('Take a queue or exchange that exists as it is, and declare only what is missing.'),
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
  body: z.union([word('zeros', 'random'), z.strictObject({ file: text() })]).default('zeros'),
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
      priority: count(0, 255),
      ttl: duration(),
      type: text(),
      appId: text(),
      subject: text(),
      groupId: text(),
    })
    .partial()
    .default({}),
  headers: table().default({}),
});

const consumersSchema = z.strictObject({
  ...clients,
  prefetch: count(1, 65_535).default(1000),
  acks: flag().default(true).describe('False lets the broker forget a message as it sends it.'),
  handlerTime: duration().default('0s').describe('Simulated work for each message.'),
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

/** One workload as it is written. `resolveWorkload` adds the defaults and checks that depend on several keys. */
export const workloadSchema = z.strictObject({
  name: text().default('run'),
  broker: z
    .union([z.string().trim().min(1), z.array(z.string().trim().min(1)).min(1)])
    .optional()
    .describe('A URL, or several. Left out: the embedded broker.'),
  management: managementUrls.optional().describe("RabbitMQ's HTTP API, to sample during the run: a URL, or several."),
  protocol: protocol().optional().describe('Left out: negotiated, 0-9-1 first.'),
  topology: topologySchema.prefault({}),
  publishers: publishersSchema.prefault({}),
  consumers: consumersSchema.prefault({}),
  pattern: word('flow', 'backlog', 'request-reply')
    .default('flow')
    .describe('backlog fills the queue and then times its drain; request-reply answers every message.'),
  messages: count(1).optional().describe('Stop after publishing this many; with no publishers, after consuming them.'),
  warmup: duration().default('0s'),
  runFor: duration({ min: '1ms', forever: true })
    .optional()
    .describe('The measured time, after the warm-up; or forever.'),
  drainFor: duration({ forever: true })
    .optional()
    .describe('The longest wait for the consumers once publishing has ended.'),
  interval: duration({ min: '10ms' }).default('1s').describe('The step of the time series.'),
  expect: expectSchema.prefault({}),
});

type Parsed = z.output<typeof workloadSchema>;
type With<T, Keys extends keyof T> = Omit<T, Keys> & { [Key in Keys]-?: NonNullable<T[Key]> };

export type TopologySpec = z.input<typeof topologySchema>;
export type Topology = With<Parsed['topology'], 'exchange' | 'exchangeType' | 'queue' | 'bindingKey' | 'routingKey'>;

/** A workload as people write it, in TypeScript or in a file. */
export type WorkloadSpec = Omit<z.input<typeof workloadSchema>, 'topology'> & {
  topology?: TopologySpec | { toJSON(): TopologySpec };
};

/** A workload with variations, which merge over it and run in turn. */
export type SuiteSpec = WorkloadSpec & { workloads?: WorkloadSpec[] };

/** A workload with every default filled in. It is plain data, and a valid `WorkloadSpec`. */
export type Workload = Omit<With<Parsed, 'runFor' | 'drainFor'>, 'topology'> & { topology: With<Topology, 'keep'> };
