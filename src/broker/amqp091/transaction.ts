import { Pages } from '../memory.js';
import { IncomingMessage, type Message, type Route } from '../message.js';
import type { Queue } from '../queue.js';
import { refuse } from '../refusals.js';
import type { Channel } from './channel.js';
import type { Settlement } from './deliveries.js';

/** What a channel has published and settled since its last commit. As on RabbitMQ, a message is routed when it comes. */
export class Transaction {
  /** By delivery tag. The deliveries stay unacknowledged until the commit. */
  readonly settlements = new Map<number, Settlement>();
  private readonly messages: {
    message: Message;
    queues: readonly Queue[];
    mandatory: boolean;
    ttl: number | undefined;
  }[] = [];
  private readonly channel: Channel;
  private readonly pages: Pages;

  constructor(channel: Channel) {
    this.channel = channel;
    this.pages = new Pages(channel.connection.vhost.memory);
  }

  publish(queues: readonly Queue[], incoming: IncomingMessage, route: Route, mandatory: boolean): void {
    const message = this.pages.store(incoming, route);
    this.messages.push({ message, queues, mandatory, ttl: incoming.ttl });
  }

  /** A queue that refuses a message does not undo the rest. */
  commit(): void {
    const { publishes, deliveries } = this.channel;
    let isWhole = true;
    for (const { message, queues, mandatory, ttl } of this.messages) {
      const remaining = queues.filter((queue) => !queue.isDeleted);
      const outcome = publishes.push(remaining, IncomingMessage.from(message, ttl), message.route, mandatory);
      isWhole &&= outcome !== 'refused';
    }
    for (const [tag, settlement] of this.settlements) deliveries.apply(tag, settlement);
    this.clear();
    if (!isWhole) throw refuse('PRECONDITION_FAILED', 'partial tx completion');
  }

  clear(): void {
    for (const { message } of this.messages.splice(0)) this.pages.release(message);
    this.settlements.clear();
  }
}
