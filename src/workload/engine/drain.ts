// The end of a run. After publishing has stopped, `drain` waits for the remaining confirms and deliveries. It ends when
// the ledger is complete, when the broker has nothing more to give, or at `drainFor`. Once the consumers have closed,
// and the broker has taken back what they held, `recordFinalDepth` asks what is left in each queue.
import { setTimeout as sleep } from 'node:timers/promises';
import { greatest, sum } from '../result/helpers.js';
import type { Workload } from '../spec/schema.js';
import { millis } from '../spec/units.js';
import type { Admin } from './admin.js';
import type { ClientGroup } from './client-group.js';
import { doneBy, type Path, type Source } from './path.js';
import type { RunState } from './run-state.js';
import { until } from './waiting.js';

// How long the consumers must have had nothing before the drain ends, in microseconds.
/** Every message has arrived, but a duplicate may still follow. */
const QUIET_WHEN_COMPLETE = 30e3;
/** The broker says that the queues are empty. */
const QUIET_WHEN_EMPTY = 1e6;
/** The broker cannot say. */
const QUIET_WHEN_UNKNOWN = 5e6;
/** After an outage, in one of several parts. Their counts add up, but a duplicate could be masking a missing message. */
const QUIET_IN_A_PART = 10e6;
const QUIET_AT_MOST = 60e6;

/** A wait this long for a confirm or a delivery counts as an outage, although no connection broke. */
const STALL_MICROS = 2e6;
const DRAIN_AFTER_INTERRUPT = 10e6;

export interface DrainOptions {
  /** Stops publishing, and shortens the drain to 10 s. */
  signal?: AbortSignal | undefined;
  /** Ends the drain at once. */
  hurry?: AbortSignal | undefined;
  /** Tells the other parts this one's count of outstanding messages, and returns the sum of theirs as last heard. */
  shareOutstanding?(own: number): number;
}

function isComplete(path: Path): boolean {
  if (path.sharesOut && path.outstanding() > 0) return false;
  return path.sources.every((source) => {
    const { id, readers, sent, deadLetters, deadLetterOf } = source;
    if (deadLetters?.readers) return source.received.consumed + doneBy(deadLetters) >= sent.taken;
    if (readers === 0) return true;
    const counted = path.sharesOut || deadLetterOf !== undefined;
    return doneBy(source) >= sent.taken && (counted || path.ledger.reconcile(id).missing === 0);
  });
}

/** What this part has had confirmed, less what it has consumed. Over all parts it adds up to what is still to arrive. */
const outstandingIn = (paths: readonly Path[]): number =>
  sum(paths, (path) =>
    path.sharesOut
      ? path.outstanding()
      : sum(path.sources, (source) => (source.consumers === 0 ? 0 : source.sent.taken - doneBy(source))),
  );

/** Whether the workload sets a limit by which the broker may drop messages. */
function mayDrop({ topology, publishers, consumers }: Workload): boolean {
  const has = (name: string) => name in topology.arguments;
  const dropsHead = (topology.arguments['x-overflow'] ?? 'drop-head') === 'drop-head';
  return (
    (dropsHead && (has('x-max-length') || has('x-max-length-bytes'))) ||
    has('x-message-ttl') ||
    publishers.properties.ttl !== undefined ||
    (consumers.failureRate > 0 && (has('x-delivery-limit') || topology.queueType === 'quorum'))
  );
}

const mayLose = ({ sources }: Path): boolean => sources.some(({ workload }) => mayDrop(workload));

/** Whether a connection broke, or the broker stalled. */
const wasDisturbed = (run: RunState, { paths, sources }: ClientGroup): boolean =>
  run.outages.length > 0 || [...paths, ...sources].some(({ silences }) => silences.longestWait >= STALL_MICROS);

/** Notes, for each queue, whether its consumers were ready for more and had been given nothing for a while. */
function recordIdleness(run: RunState, { paths, receivers }: ClientGroup): void {
  const now = run.clock.now();
  run.noticePause(now);
  const occupied = new Set(receivers.filter((one) => one.working).map(({ source }) => source));
  const willing = new Set(receivers.filter((one) => !one.finished).map(({ source }) => source));
  for (const path of paths) {
    for (const source of path.sources.filter(({ readers }) => readers > 0)) {
      const quiet = now - Math.max(source.lastDeliveryAt, source.sent.lastTakenAt, run.awakeSince, source.startedAt);
      source.end.idle = willing.has(source) && !occupied.has(source) && quiet >= QUIET_WHEN_EMPTY;
    }
  }
}

/** With no publishers there is no ledger of what should arrive, so the broker is asked whether idle consumers had cause. */
async function recordStarvation(admin: Admin, { paths }: ClientGroup): Promise<void> {
  for (const { sources } of paths.filter(({ flow }) => flow.publishers === 0)) {
    for (const source of sources.filter(({ end }) => end.idle)) {
      const { lastDeliveryAt, hasDepth, queue } = source;
      const answer = await admin.inspect(queue);
      const waiting =
        answer.kind === 'found' && hasDepth && answer.messageCount > 0 && answer.consumerCount <= source.consumers;
      if ((waiting || answer.kind === 'unavailable') && source.lastDeliveryAt === lastDeliveryAt)
        source.end.starved = true;
    }
  }
}

/** What the broker says of the queues: that one has messages or cannot be reached, that others read them, or neither. */
async function lookAtQueues(admin: Admin, paths: readonly Path[]): Promise<'waiting' | 'shared' | 'empty'> {
  let shared = false;
  for (const { sources } of paths) {
    for (const { queue, hasDepth, end, consumers } of sources.filter(({ readers }) => readers > 0)) {
      const answer = await admin.inspect(queue);
      if (answer.kind === 'unavailable' || (answer.kind === 'found' && hasDepth && answer.messageCount > 0))
        return 'waiting';
      shared ||= end.doubt !== undefined || (answer.kind === 'found' && answer.consumerCount > consumers);
    }
  }
  return shared ? 'shared' : 'empty';
}

/** True if the broker had nothing more for the consumers when it ended. */
export async function drain(
  run: RunState,
  clients: ClientGroup,
  admin: Admin,
  options: DrainOptions,
): Promise<boolean> {
  const { signal, hurry, shareOutstanding } = options;
  const { senders, churners } = clients;
  // A flow without publishers has nothing to wait for.
  const paths = clients.paths.filter(({ flow }) => flow.publishers > 0);
  const sources = paths.flatMap((path) => path.sources.filter(({ readers }) => readers > 0));
  const receivers = clients.receivers.filter(({ path }) => path.flow.publishers > 0);
  const workers = receivers.filter(({ source }) => source.kind === 'queue');
  const alone = run.shard.count === 1;
  const began = run.clock.now();
  const shortestQuiet = sources.every(({ hasDepth }) => hasDepth) ? QUIET_WHEN_EMPTY : QUIET_WHEN_UNKNOWN;
  let deadline = began + millis(run.workload.drainFor) * 1000;
  let connectedSince = began;
  let checkLedgerAt = 0;
  let checkQueuesAt = 0;
  /** The time of the last activity, as it was when the broker was found to have nothing more. */
  let emptyAfter: number | undefined;

  const lastActivity = () =>
    Math.max(
      began,
      greatest(sources, (source) => source.lastDeliveryAt),
      greatest(senders, (sender) => sender.lastOutcomeAt),
    );

  await until(async () => {
    const now = run.clock.now();
    run.noticePause(now);
    if (signal?.aborted) deadline = Math.min(deadline, now + DRAIN_AFTER_INTERRUPT);
    if (run.disconnected > 0) connectedSince = now;
    const own = outstandingIn(paths);
    const missing = alone || (shareOutstanding !== undefined && own + shareOutstanding(own) > 0);
    const activeAt = lastActivity();
    const idle = now - activeAt;
    const working = receivers.some((receiver) => receiver.working);
    const unconfirmed = senders.some((sender) => sender.pending > 0);
    if (hurry?.aborted || now >= deadline || (idle >= QUIET_AT_MOST && !working)) return true;
    if (run.invalidated) return !unconfirmed || idle >= QUIET_WHEN_EMPTY;
    if (unconfirmed || churners.some((churner) => churner.working)) return false;
    if (receivers.length === 0) return true;
    if (workers.length > 0 && workers.every((worker) => worker.finished)) return true;
    if (working) return false;

    const quiet = Math.min(idle, now - connectedSince, now - run.awakeSince);
    if (alone && quiet >= QUIET_WHEN_COMPLETE && now >= checkLedgerAt) {
      checkLedgerAt = now + QUIET_WHEN_COMPLETE;
      if (paths.every(isComplete)) {
        emptyAfter = activeAt;
        return true;
      }
    }
    if (quiet < shortestQuiet || now < checkQueuesAt) return false;
    const queues = await lookAtQueues(admin, paths);
    // If the answer was slow the broker had stalled, and deliveries may be right behind it.
    const prompt = run.clock.now() - now < QUIET_WHEN_EMPTY;
    checkQueuesAt = run.clock.now() + QUIET_WHEN_EMPTY;
    emptyAfter = queues !== 'waiting' && prompt ? activeAt : undefined;
    if (emptyAfter !== lastActivity()) return false;
    // A queue looks empty while the broker holds its messages for a consumer that is stalled or gone, and those may yet
    // come. So missing messages are given up before the deadline only if something else is likely to have taken them.
    if (wasDisturbed(run, clients)) return !missing && quiet >= QUIET_IN_A_PART;
    return (
      !missing ||
      queues === 'shared' ||
      (alone ? paths.every((path) => isComplete(path) || mayLose(path)) : paths.some(mayLose))
    );
  });
  shareOutstanding?.(outstandingIn(paths));
  recordIdleness(run, clients);
  if (!hurry?.aborted) await recordStarvation(admin, clients);
  return emptyAfter === lastActivity();
}

/** A quorum queue takes a moment to get back what closed consumers held. */
const RECOUNTS = 5;
const RECOUNT_DELAY_MS = 100;

/** Notes how the run left a queue. The consumers must have closed. */
export async function recordFinalDepth(
  run: RunState,
  admin: Admin,
  path: Path,
  source: Source,
  exhausted: boolean,
): Promise<void> {
  const { end, queue, depthBefore, hasDepth } = source;
  const alone = run.shard.count === 1;
  const untraced = path.sharesOut || source.deadLetterOf !== undefined;
  // What such a queue lacks shows only once all the ledgers are joined, so its depth is always asked for.
  const missing = untraced ? Math.max(1, path.outstanding()) : path.ledger.reconcile(source.id).missing;
  end.exhausted = exhausted || (source.readers === 0 && !alone);
  if (depthBefore > 0) end.depthBefore = depthBefore;
  const giveUpAt = run.clock.now() + QUIET_WHEN_UNKNOWN;
  for (let count = 0; count < RECOUNTS && (missing > 0 || !alone); count++) {
    const answer = await admin.inspect(queue);
    if (count === 0 || answer.kind === 'found') end.atMs = run.elapsedMs();
    if (answer.kind === 'unavailable') end.unavailable = answer.why;
    if (answer.kind === 'missing' && hasDepth) end.gone = true;
    if (answer.kind !== 'found' || !hasDepth) return;
    // Messages that were sent without confirms may still be on their way in.
    const filling = !source.workload.publishers.confirms && answer.messageCount > (end.depth ?? answer.messageCount);
    if (filling && run.clock.now() < giveUpAt) count = 0;
    end.depth = answer.messageCount;
    end.consumersLeft = answer.consumerCount > 0;
    if ((exhausted && answer.consumerCount === 0) || (alone && end.depth >= missing + depthBefore)) return;
    if (count < RECOUNTS - 1) await sleep(RECOUNT_DELAY_MS);
  }
}
