import { millis } from '../spec/units.js';
import type { ClientGroup } from './client-group.js';
import type { Path, Source } from './path.js';
import type { RunState } from './run-state.js';

const PATIENCE_MICROS = 3e6;
const BUSY_MICROS = 100e3;

const unreadReason = (queue: string, taken: number): string =>
  `The broker took ${taken} messages, but none came out of ${queue}. Check that it is bound to where they go, and that nothing else reads it.`;

const returnedReason = ({ exchange, routingKey }: Path['plan']): string =>
  `Every message came back unroutable: no queue is bound to ${exchange || 'the default exchange'} for the key "${routingKey}".`;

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
    if (run.stopped === undefined && !this.#counted && this.#countReached()) {
      this.#counted = true;
      this.#onCount();
    }
    const blocked = !this.consuming && senders.some((sender) => sender.heldBy === 'alarm');
    if (this.#persists(this, blocked))
      run.stop('full', 'The broker raised a resource alarm before the backlog was complete.');
    for (const path of paths) {
      const returned = path.taken === 0 && path.ledger.total((sent) => sent.returned) > 0;
      if (this.#persists(path, returned)) run.stop('unrouted', returnedReason(path.plan));
      for (const source of path.sources) {
        if (this.#persists(source, this.#isUnread(path, source)))
          run.stop('unrouted', unreadReason(source.queue, path.taken));
      }
    }
  }

  #countReached(): boolean {
    const { plan, clock, start, workload } = this.#run;
    const { senders, workers } = this.#clients;
    if (plan.publishers > 0 && Number.isFinite(plan.toPublish)) {
      // A shard without publishers follows the schedule of those that have them.
      if (senders.length === 0) return clock.now() >= start + (plan.schedule?.timeOf(plan.toPublish - 1) ?? 0);
      return senders.every((sender) => sender.finished && sender.pending === 0);
    }
    if (!Number.isFinite(plan.toConsume) || workload.pattern === 'backlog') return false;
    return workers.every((worker) => worker.finished);
  }

  #isUnread(path: Path, source: Source): boolean {
    const { shard, workload, disconnected, clock } = this.#run;
    const { consumed, handlerFailures } = source.received;
    if (!this.consuming || source.readers === 0 || source.kind === 'replies' || disconnected > 0) return false;
    // The consumers may be busy with a slow first message, or with what an earlier run left.
    const busyUntil = source.lastDeliveryAt + millis(workload.consumers.handlerTime) * 1000 + BUSY_MICROS;
    if (consumed + handlerFailures > 0 || clock.now() < busyUntil) return false;
    // A few messages may all go to other shards' consumers, and with a single active consumer every one does.
    if (shard.count === 1) return path.taken > 0;
    return (
      path.taken > path.plan.consumers * workload.consumers.prefetch &&
      !workload.topology.arguments['x-single-active-consumer']
    );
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
