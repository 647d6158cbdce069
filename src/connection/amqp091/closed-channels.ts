/**
 * The numbers of channels that the broker has closed.
 *
 * RabbitMQ goes on sending deliveries on such a channel until it has worked through to our `channel.close-ok`, and
 * nothing marks the last of them. They must neither break the connection nor reach a new channel of the same number.
 * So they are dropped, and the number is used again only when no other is free.
 */
import { METHOD_FRAME, PAYLOAD_OFFSET } from '../../codec/amqp091/frames.js';
import { methodCode } from '../../codec/amqp091/methods.js';
import type { IdTable } from '../../support/id-table.js';

const OPEN_OK = methodCode('channel.open-ok');
const CLOSE = methodCode('channel.close');
const CLOSE_OK = methodCode('channel.close-ok');

/** A channel that has this many closed after it has long been quiet. */
const MOST_REMEMBERED = 1024;

export class ClosedChannels {
  /** Oldest first. */
  private readonly numbers = new Set<number>();

  /** Sees every frame of a channel in use, and says whether it is left over from before the broker's close. */
  isLeftOver(number: number, type: number, view: DataView, start: number, end: number): boolean {
    const method =
      type === METHOD_FRAME && start + PAYLOAD_OFFSET + 4 < end ? view.getInt32(start + PAYLOAD_OFFSET) : 0;
    if (method === CLOSE) this.add(number);
    else if (method === OPEN_OK) this.numbers.delete(number);
    else return this.numbers.size > 0 && method !== CLOSE_OK && this.numbers.has(number);
    return false;
  }

  has(number: number): boolean {
    return this.numbers.has(number);
  }

  /** The lowest free number that the broker has not closed, or else the one that it closed longest ago. */
  choose(inUse: IdTable<unknown>, channelMax: number): number {
    const isFree = (number: number): boolean => inUse.get(number) === undefined;
    for (let number = inUse.free; number <= channelMax; number++) {
      if (isFree(number) && !this.numbers.has(number)) return number;
    }
    return [...this.numbers].find(isFree) as number;
  }

  private add(number: number): void {
    this.numbers.delete(number);
    this.numbers.add(number);
    if (this.numbers.size > MOST_REMEMBERED) this.numbers.delete(this.numbers.values().next().value as number);
  }
}
