import { createHash } from 'node:crypto';
import type { PartOptions } from '../engine/part.js';
import { until } from '../engine/waiting.js';
import { withManagement } from '../management/watch.js';
import type { Part, Shard } from '../result/schema.js';
import { WorkloadError } from '../spec/error.js';
import { withoutBrokers } from '../spec/flows.js';
import type { Workload } from '../spec/schema.js';
import { ControlQueue } from './control-queue.js';
import { type CoordinatorOptions, Follower, Leader, replySchema, reportSchema, STAGE } from './coordinator.js';
import { onThreads } from './threads.js';

const TICK_MS = 100;
const JOIN_TIMEOUT_MS = 300_000;
/** A shard whose clock is ahead may think that the start time has passed when it has not. */
const LEAST_WAIT_MS = 10_000;
const LEAVE_TIMEOUT_MS = 5000;

/** The shards never came together, so nothing was measured. */
export class ShardError extends Error {
  override readonly name = 'ShardError';
}

export interface ShardOptions extends Pick<PartOptions, 'runId' | 'signal' | 'hurry' | 'onStart' | 'onInterval'> {
  /** Counted from 0. */
  shard: Shard;
  threads?: number;
  /** Epoch milliseconds on the first shard's clock. Left out, the run starts when every shard is ready. */
  startAt?: number;
  /** Milliseconds to wait for the other shards, when there is no start time. */
  joinTimeout?: number;
}

const digestOf = (workload: Workload, ...more: unknown[]) =>
  createHash('sha256')
    .update(JSON.stringify([withoutBrokers(workload), more]))
    .digest('base64');

/** Runs one machine's share of a workload, in step with the others, and resolves to a part for each thread. */
export async function runShard(workload: Workload, options: ShardOptions): Promise<Part[]> {
  const { runId, shard, threads = 1, startAt, joinTimeout = JOIN_TIMEOUT_MS, signal, hurry } = options;
  if (workload.broker === undefined) throw new WorkloadError('shards need a broker that they all reach: give its URL');
  const execute = withManagement(onThreads(threads));
  const deadline = startAt === undefined ? Date.now() + joinTimeout : Math.max(startAt, Date.now() + LEAST_WAIT_MS);
  const controlQueue = await ControlQueue.open(workload, runId, shard.index);
  const stopping = new AbortController();
  const setup: CoordinatorOptions = {
    shard,
    startAt,
    settings: digestOf(workload, shard.count, threads, startAt),
    send: (to, message) => controlQueue.send(to, message),
    onStop: () => stopping.abort(),
  };
  const coordinator = shard.index === 0 ? new Leader(setup) : new Follower(setup);
  const tick = () => {
    if (signal?.aborted) coordinator.stop();
    coordinator.tick();
  };

  const reach = (stage: number, orElse: () => boolean) => {
    coordinator.stage = stage;
    tick();
    return until(() => coordinator.commonStage >= stage || orElse());
  };
  const throwIfHopeless = () => {
    if (coordinator instanceof Follower && coordinator.disagrees)
      throw new WorkloadError('shard 1 was given another workload, shard count, thread count or start time');
    if (coordinator.stopping) throw new ShardError('the run was stopped before it began');
    if (Date.now() > deadline)
      throw new ShardError(`gave up waiting for ${coordinator.waitingFor} of the run ${runId}`);
    return false;
  };

  let timer: NodeJS.Timeout | undefined;
  try {
    if (coordinator instanceof Leader) await controlQueue.listen(reportSchema, (report) => coordinator.receive(report));
    else await controlQueue.listen(replySchema, (reply) => coordinator.receive(reply));
    timer = setInterval(tick, TICK_MS);
    await until(() => coordinator.offset !== undefined || throwIfHopeless());
    const parts = await execute(workload, {
      ...options,
      signal: stopping.signal,
      clockOffsetMicros: coordinator.offset?.micros,
      shareOutstanding(own) {
        coordinator.outstanding = own;
        return coordinator.othersOutstanding;
      },
      async startAt() {
        await reach(STAGE.ready, throwIfHopeless);
        return coordinator.startAt as number;
      },
      waitAt(barrier, invalidated) {
        if (invalidated) coordinator.stop();
        return reach(STAGE[barrier], () => hurry?.aborted === true);
      },
    });
    return shard.count === 1 ? parts : parts.map((part) => ({ ...part, clockErrorMicros: coordinator.clockError }));
  } catch (error) {
    // Without this shard the run is invalid, so the others need not go on.
    coordinator.stop();
    throw error;
  } finally {
    const lastMoment = Date.now() + LEAVE_TIMEOUT_MS;
    const unheard = timer === undefined || coordinator.offset === undefined;
    await reach(STAGE.leaving, () => unheard || hurry?.aborted === true || Date.now() > lastMoment);
    clearInterval(timer);
    await controlQueue.close();
  }
}
