import { greatest } from '../result/helpers.js';
import { hasMembers } from '../spec/flows.js';
import type { FlowPlan } from '../spec/plan.js';
import { millis } from '../spec/units.js';
import type { ClientGroup } from './client-group.js';
import type { Path, Source } from './path.js';
import type { RunState } from './run-state.js';

const PATIENCE_MICROS = 3e6;
const BUSY_MICROS = 100e3;

const unreadReason = (queue: string, taken: number): string =>
  `The broker took ${taken} messages, but none came out of ${queue}. Check that it is bound to where they go, and that nothing else reads it.`;

const returnedReason = ({ plan: { exchange, routingKey }, traffic }: Path): string =>
  `Every message came back unroutable: no queue is bound to ${exchange || 'the default exchange'} for the key "${traffic.keys[0] ?? routingKey}".`;

/** Stops a run that has nothing left to do, or whose messages reach nobody. */
export class Watchdog {
  /** Whether the consumers have been started. */
  consuming = false;
  readonly #run: RunState;
  readonly #clients: ClientGroup;
  readonly #onCount: () => void;
  #counted = false;
  readonly #suspectSince = new Map<object, number>();

  constructor(run: RunState, clients: ClientGroup, onCount: () => void) {
    this.#run = run;
    this.#clients = clients;
    this.#onCount = onCount;
  }

  check(): void {
    const run = this.#run;
    const { senders, paths } = this.#clients;
    run.noticePause(run.clock.now());
    if (
      run.stopped === undefined &&
      !this.#counted &&
      (this.#isIdle() || run.plan.flows.every((flow) => this.#countReached(flow)))
    ) {
      this.#counted = true;
      this.#onCount();
    }
    const blocked = !this.consuming && senders.some((sender) => sender.heldBy === 'alarm');
    if (this.#persists(this, blocked))
      run.stop('full', 'The broker raised a resource alarm before the backlog was complete.');
    for (const path of paths) {
      const returned = path.sent.taken === 0 && path.sent.returned > 0;
      if (this.#persists(path, returned)) run.stop('unrouted', returnedReason(path));
      for (const source of path.sources) {
        if (this.#persists(source, this.#isUnread(source)))
          run.stop('unrouted', unreadReason(source.queue, source.sent.taken));
      }
    }
  }

  #countReached(flow: FlowPlan): boolean {
    const { clock, start } = this.#run;
    const { publishers, toPublish, toConsume, schedule, delayMicros, workload } = flow;
    if (publishers > 0 && Number.isFinite(toPublish)) {
      const senders = this.#clients.senders.filter((sender) => sender.flow === flow);
      // A shard without publishers follows the schedule of those that have them.
      if (senders.length === 0) return clock.now() >= start + delayMicros + (schedule?.timeOf(toPublish - 1) ?? 0);
      return senders.every((sender) => sender.finished && sender.pending === 0);
    }
    if (!Number.isFinite(toConsume) || workload.pattern === 'backlog') return false;
    return this.#clients.workers.every((worker) => worker.finished || worker.path.flow !== flow);
  }

  #isIdle(): boolean {
    const { workload, clock, start, disconnected, awakeSince } = this.#run;
    if (workload.stopWhenIdle === undefined || disconnected > 0) return false;
    const { senders, receivers, sources } = this.#clients;
    if (senders.some(({ pending }) => pending > 0) || receivers.some(({ working }) => working)) return false;
    const activeAt = Math.max(
      start,
      awakeSince,
      greatest(senders, (sender) => Math.max(sender.lastOutcomeAt, start + sender.flow.delayMicros)),
      greatest(sources, (source) => Math.max(source.lastDeliveryAt, this.consuming ? source.startedAt : 0)),
    );
    return clock.now() - activeAt >= millis(workload.stopWhenIdle) * 1000;
  }

  #isUnread(source: Source): boolean {
    const { shard, disconnected, clock } = this.#run;
    const { received, sent, workload } = source;
    if (received.consumed + received.handlerFailures > 0 || source.readers === 0) return false;
    if (!this.consuming || source.kind === 'replies' || source.indirect || disconnected > 0) return false;
    // Among many subscribers, a stall soon catches one before its first message. Bindings that the run made need no check.
    if (hasMembers(this.#run.workload) && workload.topology.declare && !workload.topology.reuse) return false;
    // The consumers may not have started, or be busy with a slow first message, or with what an earlier run left.
    const pauseMicros = millis(workload.consumers.pollEvery ?? '0s') * 1000;
    const busyUntil = source.lastDeliveryAt + source.longestWorkMicros + BUSY_MICROS;
    if (clock.now() < Math.max(busyUntil, source.startedAt + pauseMicros)) return false;
    // A few messages may all go to other shards' consumers, and with a single active consumer every one does.
    if (shard.count === 1) return sent.taken > 0;
    const { arguments: settings } = workload.topology;
    return sent.taken > source.consumers * workload.consumers.prefetch && !settings['x-single-active-consumer'];
  }

  #persists(subject: object, suspect: boolean): boolean {
    if (!suspect) {
      this.#suspectSince.delete(subject);
      return false;
    }
    const now = this.#run.clock.now();
    const since = this.#suspectSince.get(subject) ?? now;
    this.#suspectSince.set(subject, since);
    return now - since >= PATIENCE_MICROS;
  }
}
