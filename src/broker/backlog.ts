/**
 * The messages that wait in a queue, in the order in which consumers get them. A plain queue has one `FifoBacklog`.
 * A queue with priorities has one for each priority, and chooses between them.
 */
import { Fifo } from '../support/fifo.js';
import type { Message } from './message.js';
import type { QueueSettings } from './queue-arguments.js';

export interface Backlog {
  push(message: Message): void;
  /** Puts a message that was delivered back in its place. */
  requeue(message: Message): void;
  peek(): Message | undefined;
  shift(): Message | undefined;
  /** Every message, in no particular order. */
  list(): Message[];
}

export function backlogFor({ isQuorum, maxPriority }: QueueSettings): Backlog {
  if (isQuorum) return new QuorumBacklog();
  return maxPriority > 0 ? new PriorityBacklog(maxPriority) : new FifoBacklog();
}

class FifoBacklog implements Backlog {
  private readonly fresh = new Fifo<Message>();
  /** These go before all fresh ones. When sorted, the oldest is last. */
  private readonly requeued: Message[] = [];
  private isSorted = true;

  push(message: Message): void {
    this.fresh.push(message);
  }

  requeue(message: Message): void {
    this.isSorted &&= message.position < (this.requeued.at(-1)?.position ?? Infinity);
    this.requeued.push(message);
  }

  peek(): Message | undefined {
    return this.requeued.length === 0 ? this.fresh.peek() : this.sorted().at(-1);
  }

  shift(): Message | undefined {
    return this.requeued.length === 0 ? this.fresh.shift() : this.sorted().pop();
  }

  list(): Message[] {
    const fresh = this.fresh.drain();
    for (const message of fresh) this.fresh.push(message);
    return [...this.requeued, ...fresh];
  }

  private sorted(): Message[] {
    if (!this.isSorted) this.requeued.sort((one, other) => other.position - one.position);
    this.isSorted = true;
    return this.requeued;
  }
}

/** A classic queue with `x-max-priority`: the highest priority always goes first. */
class PriorityBacklog implements Backlog {
  private readonly highestFirst: FifoBacklog[];

  constructor(maxPriority: number) {
    this.highestFirst = Array.from({ length: maxPriority + 1 }, () => new FifoBacklog());
  }

  push(message: Message): void {
    this.backlogOf(message).push(message);
  }

  requeue(message: Message): void {
    this.backlogOf(message).requeue(message);
  }

  peek(): Message | undefined {
    return this.next()?.peek();
  }

  shift(): Message | undefined {
    return this.next()?.shift();
  }

  list(): Message[] {
    return this.highestFirst.flatMap((backlog) => backlog.list());
  }

  private backlogOf({ priority }: Message): FifoBacklog {
    return this.highestFirst[Math.max(this.highestFirst.length - 1 - priority, 0)] as FifoBacklog;
  }

  private next(): FifoBacklog | undefined {
    return this.highestFirst.find((backlog) => backlog.peek() !== undefined);
  }
}

/**
 * A quorum queue knows two priorities: high, which is above 4, and normal. Every third turn goes to whichever has the
 * older message, so that normal ones are not starved. Requeued messages go before both.
 */
class QuorumBacklog implements Backlog {
  private readonly requeued = new FifoBacklog();
  private readonly high = new FifoBacklog();
  private readonly normal = new FifoBacklog();
  private turn = 0;

  push(message: Message): void {
    (message.priority > 4 ? this.high : this.normal).push(message);
  }

  requeue(message: Message): void {
    this.requeued.requeue(message);
  }

  peek(): Message | undefined {
    return this.next().peek();
  }

  shift(): Message | undefined {
    const next = this.next();
    const message = next.shift();
    if (message !== undefined && next !== this.requeued) this.turn = (this.turn + 1) % 3;
    return message;
  }

  list(): Message[] {
    return [this.requeued, this.high, this.normal].flatMap((backlog) => backlog.list());
  }

  private next(): FifoBacklog {
    const { requeued, high, normal } = this;
    if (requeued.peek() !== undefined) return requeued;
    const firstHigh = high.peek();
    if (firstHigh === undefined) return normal;
    return this.turn === 2 && (normal.peek()?.position ?? Infinity) < firstHigh.position ? normal : high;
  }
}
