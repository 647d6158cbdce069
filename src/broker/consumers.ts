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

/** One queue's consumers, and which of them gets the next message. */
export class Consumers {
  /** In the order in which they came. */
  readonly all = new Set<Consumer>();
  private readonly settings: QueueSettings;
  /** Those that may be given messages, grouped by priority, highest first. Worked out again after each change. */
  private groups: Consumer[][] | undefined = undefined;
  /** For each group, whose turn it is. It outlasts a change, so that the turn does not go back to the oldest consumer. */
  private readonly turns: number[] = [];
  /** The one that gets the messages, on a queue with `x-single-active-consumer`. */
  private active: Consumer | undefined = undefined;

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
    const { groups, turns } = this;
    for (let index = 0; groups !== undefined && index < groups.length; index++) {
      const group = groups[index] as Consumer[];
      let turn = turns[index] ?? 0;
      for (let left = group.length; left > 0; left--) {
        if (turn >= group.length) turn = 0;
        const consumer = group[turn++] as Consumer;
        if (!consumer.isReady) continue;
        turns[index] = turn;
        return consumer;
      }
    }
    return undefined;
  }

  /** Undefined while a single active consumer is giving way to a better one, which waits until all is settled. */
  private group(isSettled: boolean): Consumer[][] | undefined {
    if (this.settings.singleActiveConsumer) {
      const preferred = this.preferred();
      if (preferred === undefined) return [];
      if (this.settings.isQuorum && preferred.priority > (this.active as Consumer).priority) {
        if (!isSettled) return undefined;
        this.active = preferred;
      }
      return [[this.active as Consumer]];
    }
    const all = [...this.all];
    const priorities = [...new Set(all.map(({ priority }) => priority))].sort((one, other) => other - one);
    return priorities.map((priority) => all.filter((each) => each.priority === priority));
  }

  /** The oldest consumer. A quorum queue looks at priority first. */
  private preferred(): Consumer | undefined {
    const all = [...this.all];
    return (this.settings.isQuorum ? all.sort((one, other) => other.priority - one.priority) : all)[0];
  }
}
