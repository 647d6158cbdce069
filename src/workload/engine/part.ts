// Runs one part of a workload: all of it, or the share of one thread or machine. A part connects and declares, publishes
// until the run stops, drains, asks the broker what is left, and cleans up. It only records; `summarize` joins the parts'
// records and judges them.
import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import type { Protocol, TraceEvent } from '../../index.js';
import { encodeHistogram } from '../measure/histogram.js';
import { greatest, recordOf, sum } from '../result/helpers.js';
import {
  FORMAT,
  type Histograms,
  HOLDS,
  LATENCY_KINDS,
  type LiveInterval,
  type Part,
  type Shard,
} from '../result/schema.js';
import { WorkloadError } from '../spec/error.js';
import { withoutPasswords } from '../spec/resolve.js';
import type { Workload } from '../spec/schema.js';
import { Admin } from './admin.js';
import { ClientGroup } from './client-group.js';
import { Depths } from './depths.js';
import { type DrainOptions, drain, recordFinalDepth } from './drain.js';
import { KIND_OF_SOURCE, type Path, type Tally, takeHistograms } from './path.js';
import { RunState } from './run-state.js';
import { Sampler, shareBusy, workedMicros } from './sampler.js';
import { inParallel, until } from './waiting.js';
import { Watchdog } from './watchdog.js';

/** Time to schedule the first messages before they are due. */
const LEAD_MICROS = 5000;
const LATEST_START_MICROS = 1e6;
/** How long after the end a message that fell due before it may still be sent. */
const GRACE_MICROS = 1e6;
const WATCH_MS = 50;

export interface RunStart {
  runId: string;
  workload: Workload;
  broker: Part['broker'];
  protocol: Protocol;
}

/** Where the parts of a run wait for each other: when publishing has ended, and when the consumers have gone. */
export type Barrier = 'published' | 'drained';

export interface PartOptions extends DrainOptions {
  /** The parts of one run share it. */
  runId: string;
  embedded?: boolean;
  shard?: Shard;
  /** Epoch milliseconds. A function is called once this part is ready. */
  startAt?: number | (() => Promise<number>);
  /** Resolves once every part has reached the barrier. A part whose run is invalid says so, and the others stop too. */
  waitAt?(barrier: Barrier, invalidated: boolean): Promise<void>;
  /** Added to this part's clock, and how wrong that may leave it. */
  clockOffsetMicros?: number;
  clockErrorMicros?: number;
  /** Hears of every frame, with the name of its connection. */
  trace?: ((event: TraceEvent, connection: string) => void) | undefined;
  onStart?(start: RunStart): void;
  onInterval?(interval: LiveInterval, workload: Workload): void;
}

/** The counters at one moment: each path's, and after them those of its sources. A rate is the difference of two. */
function snapshot(run: RunState, { paths }: ClientGroup) {
  const counts = paths.map((path) => {
    const read = ({ published, publishedBytes, taken }: Tally, consumed: number) => ({
      published,
      publishedBytes,
      confirmed: path.flow.workload.publishers.confirms ? Math.min(taken, published) : 0,
      consumed,
    });
    return [read(path.sent, path.consumed), ...path.sources.map(({ sent, received }) => read(sent, received.consumed))];
  });
  return { at: run.clock.now(), worked: workedMicros(run), counts };
}
type Snapshot = ReturnType<typeof snapshot>;

/** Begins at `start`, and returns when publishing has ended, with the counters at each end of the measured window. */
async function publish(run: RunState, clients: ClientGroup): Promise<[Snapshot, Snapshot]> {
  let first = run.measureFrom === run.start ? { ...snapshot(run, clients), at: run.start } : undefined;
  const openWindow = () => {
    first ??= snapshot(run, clients);
  };
  run.pacer.at(run.measureFrom, { wakeAt: 0, run: openWindow });
  if (Number.isFinite(run.end)) run.pacer.at(run.end, { wakeAt: 0, run: () => run.stop('time') });
  for (const one of [...clients.senders, ...clients.churners]) one.start();
  await run.stopping;

  const last = snapshot(run, clients);
  // The watchdog notices a finished count a little after the last outcome.
  if (run.stopped?.reason === 'count' && clients.senders.length > 0 && Number.isFinite(run.plan.toPublish)) {
    last.at = Math.max(
      run.start,
      greatest(clients.senders, (sender) => sender.lastOutcomeAt),
    );
  }
  const graceEnd = run.clock.now() + GRACE_MICROS;
  await until(() => run.invalidated || run.clock.now() >= graceEnd || !clients.senders.some((sender) => sender.owes));
  for (const sender of clients.senders) sender.halt();
  return [first && first.at < last.at ? first : last, last];
}

async function measure(run: RunState, clients: ClientGroup, admin: Admin, options: PartOptions, startInfo: RunStart) {
  const { workload, plan, clock } = run;
  const isBacklog = workload.pattern === 'backlog';
  // Consumers with nobody to wait for must not start on what is queued before the clock does.
  const consumersFirst = !isBacklog && plan.publishers > 0;
  if (consumersFirst) await clients.startReceivers();
  const startAt = typeof options.startAt === 'function' ? await options.startAt() : options.startAt;
  options.onStart?.(startInfo);
  run.begin(startAt === undefined ? clock.now() + LEAD_MICROS : Math.round(startAt * 1000));
  const late = clock.now() - run.start;
  if (late > LATEST_START_MICROS) {
    run.stop('late-start', `Shard ${run.shard.index + 1} was ready ${(late / 1e6).toFixed(1)} s after the start time.`);
  }

  const cpuBefore = process.cpuUsage();
  const depths = new Depths(run, admin, clients.paths);
  for (const path of clients.paths) path.silences.start(run.start);
  const sampler = new Sampler(run, clients, depths, (interval) => {
    try {
      options.onInterval?.(interval, startInfo.workload);
    } catch (error) {
      run.stop('client-failed', `onInterval threw: ${error}`);
    }
  });
  const waitAt = async (barrier: Barrier) => options.waitAt?.(barrier, run.invalidated);
  // A part that has done its share of a count goes on for as long as the others need it.
  const watchdog = new Watchdog(run, clients, () => waitAt('published').then(() => run.stop('count')));
  const startConsuming = async () => {
    if (!consumersFirst && !run.invalidated) await clients.startReceivers();
    watchdog.consuming = true;
    for (const receiver of clients.receivers) {
      const { source, delayMicros } = receiver;
      if (delayMicros > 0) receiver.startLate();
      else {
        source.startedAt = Math.max(run.start, clock.now());
        source.silences.start(source.startedAt);
      }
    }
  };
  const watch = setInterval(() => watchdog.check(), WATCH_MS);
  try {
    const publishing = publish(run, clients);
    if (!consumersFirst) await until(() => run.stopped !== undefined || clock.now() >= run.start);
    if (!isBacklog) await startConsuming();
    const [first, last] = await publishing;
    await waitAt('published');
    const consumeFrom = isBacklog ? snapshot(run, clients) : first;
    if (isBacklog) await startConsuming();
    const exhausted = await drain(run, clients, admin, options);
    const endedAt = clock.now();
    const { user, system } = process.cpuUsage(cpuBefore);
    clearInterval(watch);
    depths.stop();
    run.pacer.close();
    await clients.close();
    sampler.finish(endedAt);

    // With a fixed number of messages, the last one's arrival ends the consumers' window.
    const lastDeliveryAt = greatest(clients.sources, (source) => (source.kind === 'queue' ? source.lastDeliveryAt : 0));
    const toTheLast = (isBacklog || run.stopped?.reason === 'count') && (isBacklog || first !== last);
    const consumeTo = toTheLast ? { ...snapshot(run, clients), at: Math.max(consumeFrom.at, lastDeliveryAt) } : last;
    await waitAt('drained');
    const ends = clients.paths.flatMap((path) => path.sources.map((source) => ({ path, source })));
    await inParallel(ends, 16, ({ path, source }) => recordFinalDepth(run, admin, path, source, exhausted));
    return {
      first,
      last,
      consumeFrom,
      consumeTo,
      endedAt,
      sampler,
      cpuSeconds: (user + system) / 1e6,
    };
  } finally {
    clearInterval(watch);
    depths.stop();
  }
}

function describePart(run: RunState, clients: ClientGroup, measured: Awaited<ReturnType<typeof measure>>) {
  const { first, last, consumeFrom, consumeTo, endedAt, sampler, cpuSeconds } = measured;
  const span = (from: Snapshot, to: Snapshot) => ({ startMs: run.elapsedMs(from.at), endMs: run.elapsedMs(to.at) });
  const nodes = run.nodes.list();
  const heldIn = (paths: readonly Path[]) =>
    recordOf(HOLDS, (hold) => sum(paths, (path) => path.heldMicros[hold]) / 1000);
  const histograms: Histograms = {};
  for (const kind of LATENCY_KINDS) {
    const { total } = run.logs[kind];
    if (total.totalCount > 0) histograms[kind] = encodeHistogram(total);
  }
  return {
    shard: run.shard,
    startedAt: new Date(run.start / 1000).toISOString(),
    // Nothing falls due after the end, however late the counters were read.
    window: span(first, { ...last, at: Math.max(first.at, Math.min(last.at, run.end)) }),
    consumeWindow: span(consumeFrom, consumeTo),
    stop: run.stopped ?? { reason: 'time' as const },
    outages: run.outages,
    pauses: run.pauses,
    ...(nodes.length > 0 && { nodes }),
    series: sampler.whole.series.intervals(),
    members: sampler.members.map(({ subject: { series, paths }, ...names }) => ({
      ...names,
      series: series.intervals(),
      publishers: sum(paths, (path) => path.requesters.size),
      heldMs: heldIn(paths),
    })),
    histograms,
    paths: clients.paths.map((path, index) => {
      const measuredAt = (place: number) =>
        recordOf(['published', 'confirmed', 'publishedBytes', 'consumed'], (key) => {
          const read = ({ counts }: Snapshot) => counts[index]?.[place]?.[key] ?? 0;
          return key === 'consumed' ? read(consumeTo) - read(consumeFrom) : read(last) - read(first);
        });
      return {
        ledger: path.ledger.encode(),
        measured: measuredAt(0),
        peakBacklog: Math.max(
          0,
          greatest(path.queues, (source) => source.peakBacklog),
        ),
        missedSchedule: path.missedSchedule,
        sources: Object.fromEntries(path.sources.map(({ id, end }) => [id, end])),
        silences: Object.fromEntries(
          [
            ...(path.requesters.size > 0 ? [{ id: 'confirms', silences: path.silences }] : []),
            ...path.sources.filter(({ readers }) => readers > 0),
          ].map(({ id, silences }) => [id, silences.finish(endedAt, (time) => run.elapsedMs(time))]),
        ),
        histograms: takeHistograms(path.latency),
        bySource: Object.fromEntries(
          path.sources.map(({ id, kind, sent, peakBacklog, latency }, at) => [
            id,
            {
              measured: measuredAt(at + 1),
              dueInWindow: sent.dueInWindow,
              peakBacklog,
              histograms: takeHistograms({ [KIND_OF_SOURCE[kind]]: latency }),
            },
          ]),
        ),
        ...(path.churn && { churn: path.churn }),
      };
    }),
    publishers: clients.senders.length,
    heldMs: heldIn(clients.paths),
    busy: shareBusy(last.worked - first.worked, last.at - first.at),
    usage: {
      processId: `${hostname()}/${process.pid}`,
      cpuSeconds,
      peakRssBytes: process.resourceUsage().maxRSS * 1024,
    },
  };
}

export const newRunId = (): string => randomUUID().slice(0, 8);

/** Runs one shard of a workload on this thread: connects, declares, publishes, drains and cleans up. */
export async function runPart(workload: Workload, options: PartOptions): Promise<Part> {
  const { runId, signal, shard = { index: 0, count: 1 }, embedded = false, clockErrorMicros } = options;
  if (workload.broker === undefined) throw new WorkloadError('a part of a run needs a broker that all the parts share');
  const run = new RunState(workload, runId, shard, options.clockOffsetMicros);
  run.trace = options.trace;
  let clients: ClientGroup;
  try {
    clients = new ClientGroup(run);
  } catch (error) {
    run.destroy();
    throw error;
  }
  const interrupt = () => run.stop('interrupted');
  signal?.addEventListener('abort', interrupt);
  if (signal?.aborted) interrupt();
  let admin: Admin | undefined;
  try {
    admin = await Admin.open(run);
    const {
      protocol,
      broker: { product = 'an unknown broker', version = '' },
    } = admin.connection;
    const sample = run.plan.flows[0]?.workload ?? workload;
    const protocols = recordOf(
      ['publishers', 'consumers'],
      (side) => sample[side].protocol ?? sample.protocol ?? protocol,
    );
    run.nodes.answered(admin.connection.url);
    run.nodes.probe(protocol, `amqpwire ${workload.name} probe`);
    for (const path of clients.paths) if (!run.stopped) await admin.prepare(path);
    const broker = { product, version, embedded, ...admin.findings };
    const shared = { runId, workload: withoutPasswords(workload), broker };
    await clients.connect(protocol);
    const measured = await measure(run, clients, admin, options, {
      ...shared,
      protocol: protocols[run.plan.publishers > 0 ? 'publishers' : 'consumers'],
    });
    await admin.cleanUp(clients.paths);
    return {
      format: FORMAT,
      ...shared,
      protocols,
      ...describePart(run, clients, measured),
      notes: [...run.notes],
      ...(clockErrorMicros !== undefined && { clockErrorMicros }),
    };
  } catch (error) {
    run.stop('client-failed');
    await clients.close();
    await admin?.cleanUp(clients.paths, shard.count === 1 && clients.paths.every((path) => path.sent.published === 0));
    throw error;
  } finally {
    signal?.removeEventListener('abort', interrupt);
    run.destroy();
    await admin?.close();
  }
}
