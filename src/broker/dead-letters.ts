import { Timer } from './clock.js';
import { headersAndTtlOf } from './conversion.js';
import { isCycle, routeAfterDeath } from './history.js';
import type { Pages } from './memory.js';
import { type DeathReason, IncomingMessage, type Message } from './message.js';
import type { Queue } from './queue.js';
import type { VirtualHost } from './virtual-host.js';

/** RabbitMQ's default for `dead_letter_worker_publisher_confirm_timeout`. */
const RETRY_MILLIS = 180_000;

/**
 * Passes on the messages that one queue gives up. One that no queue takes is dropped, unless the strategy is
 * at-least-once: then it is kept, out of the consumers' reach, and tried again later.
 */
export class DeadLetters {
  private readonly vhost: VirtualHost;
  private readonly queue: Queue;
  private readonly pages: Pages;
  private readonly kept: [Message, DeathReason][] = [];
  private readonly retry: Timer;

  constructor(vhost: VirtualHost, queue: Queue, pages: Pages) {
    this.vhost = vhost;
    this.queue = queue;
    this.pages = pages;
    this.retry = new Timer(vhost.clock, () => {
      for (const [message, reason] of this.kept.splice(0)) this.send(message, reason);
    });
  }

  get size(): number {
    return this.kept.length;
  }

  send(message: Message, reason: DeathReason): void {
    const { settings, isDeleted } = this.queue;
    const exchange = settings.deadLetterExchange;
    const isDone = isDeleted || exchange === undefined || this.publish(message, reason, exchange);
    if (isDone || !settings.deadLettersAtLeastOnce) {
      this.pages.release(message);
    } else {
      this.kept.push([message, reason]);
      this.retry.setBy(this.vhost.clock.now() + RETRY_MILLIS);
    }
  }

  purge(): void {
    this.retry.clear();
    for (const [message] of this.kept.splice(0)) this.pages.release(message);
  }

  /** Returns whether it reached a queue, and none refused it. */
  private publish(message: Message, reason: DeathReason, exchange: string): boolean {
    const { router, clock } = this.vhost;
    const { name, settings } = this.queue;
    const { headers, ttl } = headersAndTtlOf(message);
    const death = { queue: name, reason, time: clock.date(), ttl };
    const route = routeAfterDeath(message.route, death, exchange, settings.deadLetterKey);
    const queues = router.follow(route, headers).queues.filter((queue) => !isCycle(route, queue.name));
    return router.push(queues, IncomingMessage.from(message), route) === 'accepted';
  }
}
