import { setTimeout as sleep } from 'node:timers/promises';
import { greatest } from '../result/helpers.js';
import { millis } from '../spec/units.js';
import type { Admin } from './admin.js';
import type { ClientGroup } from './client-group.js';
import type { Path, Source } from './path.js';
import type { RunState } from './run-state.js';
import { until } from './waiting.js';

/** How long the consumers must have had nothing: when all is accounted for, since a duplicate may follow; */
const QUIET_WHEN_COMPLETE = 30e3;
/** when the broker says that the queue is empty; when it cannot say; and whatever it says. */
const QUIET_WHEN_EMPTY = 1e6;
const QUIET_WHEN_UNKNOWN = 5e6;
const QUIET_AT_MOST = 60e6;
const DRAIN_AFTER_INTERRUPT = 10e6;

export interface DrainSignals {
  signal?: AbortSignal | undefined;
  hurry?: AbortSignal | undefined;
}

function isComplete(path: Path): boolean {
  return path.sources.every(({ id, readers, received }) => {
    if (readers === 0) return true;
    return received.consumed + received.rejected >= path.taken && path.ledger.reconcile(id).missing === 0;
  });
}

/** Waits for the outcomes and deliveries that are still to come. True if the consumers were left with nothing to take. */
export async function drain(
  run: RunState,
  clients: ClientGroup,
  admin: Admin,
  { signal, hurry }: DrainSignals,
): Promise<boolean> {
  const { senders, receivers, workers, sources, paths } = clients;
  const began = run.clock.now();
  let deadline = began + millis(run.workload.drainFor) * 1000;
  let connectedSince = began;
  let askAgainAt = 0;
  let exhausted = false;

  const lastActivity = () =>
    Math.max(
      began,
      greatest(sources, (source) => source.lastDeliveryAt),
      greatest(senders, (sender) => sender.lastOutcomeAt),
    );
  const allEmpty = async () => {
    for (const { queue } of sources) {
      const state = await admin.inspect(queue);
      if (state === 'unreachable' || (admin.knowsDepth && typeof state === 'object' && state.messageCount > 0))
        return false;
    }
    return true;
  };

  await until(async () => {
    const now = run.clock.now();
    if (signal?.aborted) deadline = Math.min(deadline, now + DRAIN_AFTER_INTERRUPT);
    if (run.disconnected > 0) connectedSince = now;
    const activeAt = lastActivity();
    const idle = now - activeAt;
    const working = receivers.some((receiver) => receiver.working);
    const unconfirmed = senders.some((sender) => sender.pending > 0);
    if (hurry?.aborted || now >= deadline || (idle >= QUIET_AT_MOST && !working)) return true;
    if (run.invalidated) return !unconfirmed || idle >= QUIET_WHEN_EMPTY;
    if (unconfirmed) return false;
    if (receivers.length === 0 || run.plan.publishers === 0) return true;
    if (workers.length > 0 && workers.every((worker) => worker.finished)) return true;
    if (working) return false;

    const quiet = Math.min(idle, now - connectedSince);
    if (run.shard.count === 1 && quiet >= QUIET_WHEN_COMPLETE && now >= askAgainAt) {
      exhausted = paths.every(isComplete);
      askAgainAt = now + QUIET_WHEN_COMPLETE;
    }
    if (!exhausted && quiet >= (admin.knowsDepth ? QUIET_WHEN_EMPTY : QUIET_WHEN_UNKNOWN)) {
      // If the answer was slow the broker had stalled, and deliveries may be right behind it.
      exhausted = (await allEmpty()) && lastActivity() === activeAt && run.clock.now() - now < QUIET_WHEN_EMPTY;
      if (!exhausted) connectedSince = run.clock.now();
    }
    return exhausted;
  });
  return exhausted;
}

/** A quorum queue takes a moment to get back what closed consumers held. */
const RECOUNTS = 5;
const RECOUNT_DELAY_MS = 100;

/** Notes how the run left a source, once the consumers have gone. */
export async function recordFinalDepth(
  run: RunState,
  admin: Admin,
  path: Path,
  source: Source,
  exhausted: boolean,
): Promise<void> {
  const { end, queue, depthBefore } = source;
  const alone = run.shard.count === 1;
  const { missing } = path.ledger.reconcile(source.id);
  end.exhausted = exhausted || (source.readers === 0 && !alone);
  if (depthBefore > 0) end.depthBefore = depthBefore;
  for (let count = 0; count < RECOUNTS && (missing > 0 || !alone); count++) {
    const state = await admin.inspect(queue);
    end.atMs = run.elapsedMs();
    if (state === 'unreachable') end.doubt = 'the broker could not be reached at the end';
    // Among shards, a queue that is gone was deleted by the last one out.
    if (state === 'missing' && alone) end.depth = 0;
    if (typeof state === 'string' || !admin.knowsDepth) return;
    end.depth = state.messageCount;
    if ((exhausted && state.consumerCount === 0) || (alone && end.depth >= missing + depthBefore)) return;
    if (count < RECOUNTS - 1) await sleep(RECOUNT_DELAY_MS);
    else if (state.consumerCount > 0) end.doubt = `consumers outside the run read ${queue} too`;
  }
}
