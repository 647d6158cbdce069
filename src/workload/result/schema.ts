import { z } from 'zod';
import { brokerSideSchema } from '../management/schema.js';
import { type Workload, workloadSchema } from '../spec/schema.js';

/**
 * - endToEnd: from when a message was due until a consumer starts on it
 * - fromSend: the same, from when it was really sent
 * - confirm: from the send to the broker's confirmation
 * - sendLag: from when it was due to the send
 * - ownLag: the part of sendLag that the broker did not cause
 * - mirror, roundTrip: from when it was due until its copy, or its reply, arrives
 * - connect, openSession: from when churn was due to open one until it was open
 */
export const LATENCY_KINDS = [
  'endToEnd',
  'fromSend',
  'confirm',
  'sendLag',
  'ownLag',
  'mirror',
  'roundTrip',
  'connect',
  'openSession',
] as const;
export const HOLDS = ['window', 'credit', 'socket', 'alarm', 'outage'] as const;

/** What this release writes. It reads format 1 too, whose missing fields are marked below. */
export const FORMAT = 2;

const format = z.literal([1, FORMAT]);
const number = z.number();
const numbers = <const Key extends string>(...keys: Key[]) =>
  z.object(Object.fromEntries(keys.map((key) => [key, number])) as Record<Key, z.ZodNumber>);

const span = numbers('fromMs', 'toMs');
const latencyKind = z.enum(LATENCY_KINDS);
const verdict = z.enum(['passed', 'failed', 'invalid']);
const protocol = z.enum(['0-9-1', '1.0']);
const percentiles = numbers('count', 'min', 'mean', 'p50', 'p75', 'p90', 'p95', 'p99', 'p999', 'p9999', 'max');
/** HdrHistogram's compressed V2 encoding in base64, of microseconds. A kind with no values is left out. */
const histograms = z.partialRecord(latencyKind, z.base64());
const workload = z.custom<Workload>((value) => workloadSchema.safeParse(value).success, 'not a workload');

/** Times that end in Ms count from the start of the run. Counts are of this interval alone. */
const interval = z
  .object({
    ...numbers('startMs', 'endMs', 'published', 'confirmed', 'refused', 'returned', 'consumed', 'mirrored').shape,
    phase: z.enum(['warmup', 'measure', 'drain']),
    /** At the interval's end: `depth` if the broker told it, and otherwise `outstanding`. */
    backlog: number,
    /** The messages that were ready in the queues, as the broker counted them. Not in format 1. */
    depth: number.optional(),
    /** Taken by the broker and not yet consumed, by the ledger. In one of several parts it can be negative. */
    outstanding: number.optional(),
    /** The share of the interval for which the busiest generator thread was working. */
    busy: number,
    disconnected: number,
    latencyMicros: z.partialRecord(latencyKind, percentiles),
    histograms,
  })
  .transform((read) => ({ ...read, outstanding: read.outstanding ?? read.backlog }));

const outage = z.object({
  client: z.string(),
  /** Whose client it was, in a workload that names flows or subscribers. */
  flow: z.string().optional(),
  subscriber: z.string().optional(),
  reason: z.string(),
  /** The host and port that it lost, and the one that it came back on. Not in format 1. */
  node: z.string().optional(),
  movedTo: z.string().optional(),
  lostAtMs: number,
  restoredAtMs: number.optional(),
  /** When it first handled a message that fell due after it was back. */
  caughtUpAtMs: number.optional(),
});

/** One of several listed brokers. `error` is set if it never let a connection in. */
const brokerNode = z.object({ node: z.string(), error: z.string().optional() });

/** Set if it was still going on when the run ended: the broker was refusing messages, or giving no answer. */
const atEnd = z.enum(['refusing', 'silent']).optional();

/** A time without service: something was waiting, and no confirm or no delivery came. */
const gap = z.object({ ...span.shape, missing: z.array(z.enum(['confirms', 'deliveries'])), atEnd });

export const FAILURES = ['refused', 'returned', 'neverSent', 'inDoubt', 'withheld', 'lost'] as const;

/** What became of the messages that fell due, over the whole run. */
const service = z.object({
  ...numbers('due', 'failed', 'errorRate', 'downtimeMs').shape,
  /** `failed`, by cause. */
  failures: numbers(...FAILURES),
  gaps: z.array(gap),
});

/** What one queue's consumers saw of the messages that the broker took. */
const receipts = z.object({
  ...numbers('consumed', 'queued', 'dropped', 'unaccounted', 'lost', 'duplicated', 'outOfOrder').shape,
  /** Left in the queue while its consumers were idle. Format 1 counts these as queued. */
  withheld: number.default(0),
  /** The part of `dropped` that the run's own consumers rejected. Format 1 does not tell it apart. */
  rejected: number.default(0),
});

const messages = z.object({
  ...numbers('published', 'confirmed', 'refused', 'returned', 'notSent', 'inDoubt').shape,
  ...receipts.shape,
  ...numbers('inDoubtConsumed', 'handlerFailures', 'otherRuns', 'foreign', 'missedSchedule').shape,
});

/** How many fell due, how many of those did not open, and why the first did not. */
const churn = z.object({ ...numbers('connections', 'sessions', 'failed').shape, reason: z.string().optional() });

const figures = z.object({
  messages,
  rate: numbers('published', 'confirmed', 'consumed', 'publishedBytes'),
  latencyMicros: z.object({
    endToEnd: percentiles,
    fromSend: percentiles,
    confirm: percentiles,
    sendLag: percentiles,
    ownLag: percentiles,
    mirror: percentiles.optional(),
    roundTrip: percentiles.optional(),
    connect: percentiles.optional(),
    openSession: percentiles.optional(),
  }),
  /** With flows or subscribers: how many values of the measured window each kind lacks, as its message never got that far. */
  untimed: z.partialRecord(latencyKind, number).optional(),
  churn: churn.optional(),
  mirror: receipts.optional(),
  replies: receipts.optional(),
  histograms,
});

const broker = z.object({
  product: z.string(),
  version: z.string(),
  embedded: z.boolean(),
  /** False if clients cannot declare queues there, so that their type is not the workload's to say. */
  declarations: z.boolean().optional(),
  /** The type of the first queue, if the run used one that existed and the broker told. */
  queueType: z.string().optional(),
});

/** Why publishing ended. The last four make the run invalid. */
const stop = z.object({
  reason: z.enum(['time', 'count', 'full', 'interrupted', 'foreign', 'unrouted', 'client-failed', 'late-start']),
  detail: z.string().optional(),
});

const evidence = z.object({
  /** The key in `expect`, or the name of a check that every run gets. */
  check: z.string(),
  outcome: z.enum(['passed', 'failed', 'invalid', 'note']),
  text: z.string(),
});

const limiter = z.object({ kind: z.enum(['none', 'generator', 'consumers', 'refusals', ...HOLDS]), text: z.string() });

/** A flow or a subscriber. The optional fields are there if the workload names flows or subscribers. */
const member = z.object({
  name: z.string(),
  verdict: verdict.optional(),
  evidence: z.array(evidence).optional(),
  limiter: limiter.optional(),
  service: service.optional(),
  ...figures.shape,
  targetRate: number.optional(),
  /** Without histograms. Of several parts, each percentile is the worst part's. */
  series: z.array(interval).optional(),
});

const subscriber = member.extend({ queue: z.string() });
const flow = member.extend({ subscribers: z.array(subscriber) });

export const runResultSchema = z.object({
  name: z.string(),
  /** The publishers' protocol; with no publishers, the consumers'. */
  protocol,
  consumerProtocol: protocol,
  verdict,
  evidence: z.array(evidence),
  limiter,
  /** Not in format 1. */
  service: service.optional(),
  ...figures.shape,
  /** Messages a second that the schedule asked for in the measured window. Absent from a flat-out run. */
  targetRate: number.optional(),
  /** False when there was no schedule to measure from, or the messages were made to wait. */
  latencyComparable: z.boolean(),
  copies: z.array(z.object({ queue: z.string(), ...figures.shape })).optional(),
  /** Not in format 1. */
  flows: z.array(flow).optional(),
  seed: number.optional(),
  backlogDrain: numbers('messages', 'seconds', 'rate').optional(),
  runId: z.string(),
  startedAt: z.iso.datetime(),
  window: numbers('startMs', 'endMs'),
  stop,
  broker,
  generator: z.object({
    ...numbers('parts', 'busy', 'cpuSeconds', 'peakRssBytes').shape,
    /** The share of the measured window for which the average publisher was held back, by cause. */
    held: numbers(...HOLDS),
  }),
  /** Set when the parts ran on different clocks: a latency may be wrong by this much. */
  clockErrorMicros: number.optional(),
  outages: z.array(outage),
  /** Only when the workload lists several brokers. */
  nodes: z.array(brokerNode).optional(),
  /** What the management API told, if the workload names one. */
  management: brokerSideSchema.optional(),
  series: z.array(interval),
  /** As resolved, without passwords. */
  workload,
});

const rampStep = z.object({
  /** Its index in `runs`. */
  run: z.int().min(0),
  /** Messages a second, over all copies: asked for, and carried. */
  rate: z.number().positive(),
  carried: number,
  latencyMicros: percentiles,
  outcome: z.enum(['held', 'backlog', 'consumers', 'objective', 'generator']),
  text: z.string(),
});

const ramp = z.object({
  name: z.string(),
  verdict,
  /** The one flow that was scaled, whose rates these are. */
  flow: z.string().optional(),
  /** The highest rate that held, if any did. */
  rate: number.optional(),
  /** What ended the search. After `consumers`, `generator`, `range` and `unfinished`, the broker may be able to do more. */
  ceiling: z.enum(['backlog', 'consumers', 'objective', 'generator', 'range', 'unfinished']),
  text: z.string(),
  steps: z.array(rampStep),
});

export const resultSchema = z.object({
  format,
  /** The worst of the runs' verdicts, or of the ramps': invalid, then failed, then passed. */
  verdict,
  tool: z.object({ version: z.string(), node: z.string(), platform: z.string(), cpus: number }),
  runs: z.array(runResultSchema).min(1),
  /** How many planned runs or ramps were never made, if any. The verdict is then not `passed`. */
  skipped: z.int().min(1).optional(),
  /** From `amqpwire ramp`, whose steps are the runs: one for each variation. */
  ramps: z.array(ramp).min(1).optional(),
});

const shard = z.object({ index: z.int().min(0), count: z.int().min(1) });

/** How a source's consumers left it. */
const sourceEnd = z.object({
  /** Messages in the queue afterwards, where the broker tells. */
  depth: number.optional(),
  /** Messages in it before the run, where there were any. */
  depthBefore: number.optional(),
  /** Whether the drain ended because the broker had nothing more to give, as opposed to being cut short. */
  exhausted: z.boolean(),
  /** Whether the consumers were ready for more and had been given nothing for a while. Absent if this part has none. */
  idle: z.boolean().optional(),
  /** In a run without publishers: the consumers were idle although the queue had messages, or could not be reached. */
  starved: z.boolean().optional(),
  /** The broker counted more consumers than the run has: during the run, and after the run's own had closed. */
  extraConsumers: z.boolean().optional(),
  consumersLeft: z.boolean().optional(),
  /** The queue no longer existed at the end; or, why the broker could not say. */
  gone: z.boolean().optional(),
  unavailable: z.string().optional(),
  /** Why a missing message need not be a lost one. */
  doubt: z.string().optional(),
  atMs: number,
});

/** A time in which one part got nothing. If something was waiting in it, `waitingFromMs` says since when. */
const silence = z.object({ ...span.shape, waitingFromMs: number.optional(), atEnd });

const measured = numbers('published', 'confirmed', 'consumed', 'publishedBytes');

/** What one thread or machine measured. `summarize` makes a run's result from all its parts. */
export const partSchema = z.object({
  format,
  ...runResultSchema.pick({
    runId: true,
    startedAt: true,
    window: true,
    stop: true,
    broker: true,
    outages: true,
    nodes: true,
    management: true,
    series: true,
    workload: true,
    histograms: true,
    clockErrorMicros: true,
  }).shape,
  shard,
  protocols: z.object({ publishers: protocol, consumers: protocol }),
  paths: z.array(
    z.object({
      /** Which sequence numbers met which end, compressed. */
      ledger: z.string(),
      /** Counted within the measured window. */
      measured,
      peakBacklog: number,
      missedSchedule: number,
      sources: z.record(z.string(), sourceEnd),
      /** Under `confirms` and under the id of each source that this part reads. Not in format 1. */
      silences: z.record(z.string(), z.array(silence)).default({}),
      /** Only when there are several paths. */
      histograms,
      /** By source. `dueInWindow` counts the messages for it that fell due after the warm-up. Not in format 1. */
      bySource: z
        .record(z.string(), z.object({ measured, ...numbers('dueInWindow', 'peakBacklog').shape, histograms }))
        .default({}),
      churn: churn.optional(),
    }),
  ),
  /** Each flow and each subscriber that the workload names. `publishers` and `heldMs` are the flow's. */
  members: z
    .array(
      z.object({
        flow: z.string(),
        subscriber: z.string().optional(),
        series: z.array(interval),
        publishers: number,
        heldMs: numbers(...HOLDS),
      }),
    )
    .default([]),
  /** The span of `measured.consumed`. It outlasts the window when the run is a count of messages or a backlog. */
  consumeWindow: numbers('startMs', 'endMs'),
  publishers: number,
  heldMs: numbers(...HOLDS),
  busy: number,
  /** Of the whole process, so threads of one process, which share `processId`, count once. */
  usage: z.object({ processId: z.string(), cpuSeconds: number, peakRssBytes: number }),
  /** When this part's own thread was not running, as on an overloaded machine. */
  pauses: z.array(span).default([]),
  notes: z.array(z.string()),
});

export type LatencyKind = (typeof LATENCY_KINDS)[number];
export type Hold = (typeof HOLDS)[number];
export type Verdict = z.infer<typeof verdict>;
export type Percentiles = z.infer<typeof percentiles>;
export type Histograms = z.infer<typeof histograms>;
export type Interval = z.infer<typeof interval>;
/** As a listener gets it: with the same interval of each flow and subscriber that the workload names. */
export type LiveInterval = Interval & {
  members?: { flow: string; subscriber?: string | undefined; interval: Interval }[];
};
export type Churn = z.infer<typeof churn>;
export type FlowResult = z.infer<typeof flow>;
export type SubscriberResult = z.infer<typeof subscriber>;
export type Outage = z.infer<typeof outage>;
export type Span = z.infer<typeof span>;
export type Gap = z.infer<typeof gap>;
export type Silence = z.infer<typeof silence>;
export type Service = z.infer<typeof service>;
export type BrokerNode = z.infer<typeof brokerNode>;
export type Receipts = z.infer<typeof receipts>;
export type MessageCounts = z.infer<typeof messages>;
export type Figures = z.infer<typeof figures>;
export type Stop = z.infer<typeof stop>;
export type Evidence = z.infer<typeof evidence>;
export type Limiter = z.infer<typeof limiter>;
export type Shard = z.infer<typeof shard>;
export type SourceEnd = z.infer<typeof sourceEnd>;
export type RunResult = z.infer<typeof runResultSchema>;
export type RampStep = z.infer<typeof rampStep>;
export type Ramp = z.infer<typeof ramp>;
export type Result = z.infer<typeof resultSchema>;
export type Part = z.infer<typeof partSchema>;
