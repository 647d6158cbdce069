import type { Message } from './message.js';
import type { QueueSettings } from './queue-arguments.js';

export interface Consumer {
  readonly priority: number;
  /** Whether prefetch or credit, and the socket, have room for a message. */
  readonly isReady: boolean;
  /** The message is the consumer's until it gives it to the queue's `remove`, `requeue` or `discard`. */
  deliver(message: Message): void;
  queueDeleted(): void;
}

/** Consumers of one priority, which take turns. */
interface Group {
  readonly members: Consumer[];
  turn: number;
}

/** One queue's consumers, and which of them gets the next message. */
export class Consumers {
  /** In the order in which they came. */
  readonly all = new Set<Consumer>();
  private readonly settings: QueueSettings;
  /** Those that may be given messages, highest priority first. Worked out again after each change. */
  private groups: Group[] | undefined = undefined;
  /** The one that gets the messages, on a queue with `x-single-active-consumer`. */
  private active: Consumer | undefined = undefined;
  private lastServed: Consumer | undefined = undefined;

  constructor(settings: QueueSettings) {
    this.settings = settings;
  }

  add(consumer: Consumer): void {
    this.all.add(consumer);
    this.active ??= consumer;
    this.groups = undefined;
  }

  /** Returns whether it was there. */
  delete(consumer: Consumer): boolean {
    const wasThere = this.all.delete(consumer);
    if (consumer === this.active) this.active = undefined;
    if (this.settings.singleActiveConsumer) this.active ??= this.preferred();
    this.groups = undefined;
    return wasThere;
  }

  /** The next consumer with room. `isSettled` says that no consumer holds a message of the queue. */
  next(isSettled: boolean): Consumer | undefined {
    this.groups ??= this.group(isSettled);
    const { groups = [] } = this;
    for (let index = 0; index < groups.length; index++) {
      const group = groups[index] as Group;
      const { members } = group;
      for (let left = members.length; left > 0; left--) {
        if (group.turn >= members.length) group.turn = 0;
        const consumer = members[group.turn++] as Consumer;
        if (!consumer.isReady) continue;
        this.lastServed = consumer;
        return consumer;
      }
    }
    return undefined;
  }

  /** Undefined while a single active consumer is giving way to a better one, which waits until all is settled. */
  private group(isSettled: boolean): Group[] | undefined {
    if (this.settings.singleActiveConsumer) {
      const preferred = this.preferred();
      if (preferred === undefined) return [];
      if (this.settings.isQuorum && preferred.priority > (this.active as Consumer).priority) {
        if (!isSettled) return undefined;
        this.active = preferred;
      }
      return [{ members: [this.active as Consumer], turn: 0 }];
    }
    // Starting after the last one served keeps the turns fair while other consumers come and go.
    const byAge = [...this.all];
    const next = byAge.indexOf(this.lastServed as Consumer) + 1;
    const all = [...byAge.slice(next), ...byAge.slice(0, next)];
    const priorities = [...new Set(all.map(({ priority }) => priority))].sort((one, other) => other - one);
    return priorities.map((priority) => ({ members: all.filter((each) => each.priority === priority), turn: 0 }));
  }

  /** The oldest consumer. A quorum queue looks at priority first. */
  private preferred(): Consumer | undefined {
    const all = [...this.all];
    return (this.settings.isQuorum ? all.sort((one, other) => other.priority - one.priority) : all)[0];
  }
}
