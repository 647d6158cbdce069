import { createHash } from 'node:crypto';
import type { PartOptions } from '../engine/part.js';
import { until } from '../engine/waiting.js';
import type { Part, Shard } from '../result/schema.js';
import { WorkloadError } from '../spec/error.js';
import type { Workload } from '../spec/schema.js';
import { Follower, Leader, replySchema, reportSchema, type Seat, STAGE } from './council.js';
import { Mailbox } from './mailbox.js';
import { onThreads } from './threads.js';

const BEAT_MS = 100;
const JOIN_TIMEOUT_MS = 300_000;
/** A shard whose clock is ahead may think that the start time has passed when it has not. */
const LEAST_WAIT_MS = 10_000;
const FAREWELL_MS = 5000;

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

/** Shards may reach one broker by different addresses. */
const digestOf = (workload: Workload, ...more: unknown[]) =>
  createHash('sha256')
    .update(JSON.stringify([{ ...workload, broker: undefined }, more]))
    .digest('base64');

/** Runs one machine's share of a workload, in step with the others, and resolves to a part for each thread. */
export async function runShard(workload: Workload, options: ShardOptions): Promise<Part[]> {
  const { runId, shard, threads = 1, startAt, joinTimeout = JOIN_TIMEOUT_MS, signal, hurry } = options;
  if (workload.broker === undefined) throw new WorkloadError('shards need a broker that they all reach: give its URL');
  const execute = onThreads(threads);
  const deadline = startAt === undefined ? Date.now() + joinTimeout : Math.max(startAt, Date.now() + LEAST_WAIT_MS);
  const mailbox = await Mailbox.open(workload, runId, shard.index);
  const stopping = new AbortController();
  const seat: Seat = {
    shard,
    startAt,
    settings: digestOf(workload, shard.count, threads, startAt),
    post: (to, letter) => mailbox.post(to, letter),
    onStop: () => stopping.abort(),
  };
  const member = shard.index === 0 ? new Leader(seat) : new Follower(seat);
  const beat = () => {
    if (signal?.aborted) member.stop();
    member.beat();
  };

  const reach = (stage: number, orElse: () => boolean) => {
    member.stage = stage;
    beat();
    return until(() => member.common >= stage || orElse());
  };
  const refuseToWait = () => {
    if (member instanceof Follower && member.disagrees)
      throw new WorkloadError('shard 1 was given another workload, shard count, thread count or start time');
    if (member.stopping) throw new ShardError('the run was stopped before it began');
    if (Date.now() > deadline) throw new ShardError(`gave up waiting for ${member.absent} of the run ${runId}`);
    return false;
  };

  let timer: NodeJS.Timeout | undefined;
  try {
    if (member instanceof Leader) await mailbox.listen(reportSchema, (report) => member.hear(report));
    else await mailbox.listen(replySchema, (reply) => member.hear(reply));
    timer = setInterval(beat, BEAT_MS);
    await until(() => member.offset !== undefined || refuseToWait());
    const parts = await execute(workload, {
      ...options,
      signal: stopping.signal,
      clockOffsetMicros: member.offset?.micros,
      async startAt() {
        await reach(STAGE.ready, refuseToWait);
        return member.startAt as number;
      },
      meet(meeting, spoiled) {
        if (spoiled) member.stop();
        return reach(STAGE[meeting], () => hurry?.aborted === true);
      },
    });
    return shard.count === 1 ? parts : parts.map((part) => ({ ...part, clockErrorMicros: member.clockError }));
  } catch (error) {
    // Without this shard the run is invalid, so the others need not go on.
    member.stop();
    throw error;
  } finally {
    const lastMoment = Date.now() + FAREWELL_MS;
    const unheard = timer === undefined || member.offset === undefined;
    await reach(STAGE.leaving, () => unheard || hurry?.aborted === true || Date.now() > lastMoment);
    clearInterval(timer);
    await mailbox.close();
  }
}
