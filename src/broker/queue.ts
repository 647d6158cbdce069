/**
 * A queue. A message is copied in by `push` and waits in the backlog. `dispatch` gives it to a consumer, which ends
 * its stay with `remove`, `requeue` or `discard`. Dispatching is put off until all the frames of one read have been
 * handled, so whatever depends on the queue's length must dispatch first.
 */
import type { Table } from '../codec/values.js';
import { type Backlog, backlogFor } from './backlog.js';
import { Timer } from './clock.js';
import { type Consumer, Consumers } from './consumers.js';
import { DeadLetters } from './dead-letters.js';
import { Pages } from './memory.js';
import type { DeathReason, IncomingMessage, Message, Route } from './message.js';
import { type QueueSettings, queueSettings } from './queue-arguments.js';
import { refuse } from './refusals.js';
import type { VirtualHost } from './virtual-host.js';

export interface QueueSpec {
  durable: boolean;
  exclusive: boolean;
  autoDelete: boolean;
  arguments: Table;
}

export class Queue {
  readonly name: string;
  /** How errors name it. */
  readonly label: string;
  readonly spec: QueueSpec;
  readonly settings: QueueSettings;
  /** The only client that may use it, if it is exclusive. */
  readonly owner: object | undefined;
  /** The 1.0 links that publish straight to it, which end with it. */
  readonly publishers = new Set<{ queueDeleted(): void }>();
  isDeleted = false;
  /** Messages that wait for a consumer. */
  size = 0;
  /** Messages that consumers hold. */
  unsettledCount = 0;
  /** The bodies of the messages that wait, if it has limits. */
  private bytes = 0;
  private readonly vhost: VirtualHost;
  private readonly pages: Pages;
  private readonly backlog: Backlog;
  private readonly consumers: Consumers;
  private readonly deadLetters: DeadLetters;
  private readonly messageExpiry: Timer;
  private readonly queueExpiry: Timer;
  /** Whether it has a length limit or a TTL, which a plain queue need not check for each message. */
  private readonly hasLimits: boolean;
  private hasHadTtl = false;
  private isScheduled = false;
  private isDispatching = false;
  private hasExclusiveConsumer = false;

  constructor(vhost: VirtualHost, name: string, spec: QueueSpec, policy: Table, owner: object | undefined) {
    this.vhost = vhost;
    this.name = name;
    this.label = vhost.label('queue', name);
    this.spec = spec;
    this.settings = queueSettings(spec.arguments, policy);
    const { messageTtl, maxLength, maxBytes } = this.settings;
    this.hasLimits = Math.min(messageTtl, maxLength, maxBytes) !== Infinity;
    this.owner = owner;
    this.pages = new Pages(vhost.memory);
    this.backlog = backlogFor(this.settings);
    this.consumers = new Consumers(this.settings);
    this.deadLetters = new DeadLetters(vhost, this, this.pages);
    this.messageExpiry = new Timer(vhost.clock, () => this.dispatch());
    this.queueExpiry = new Timer(vhost.clock, () => vhost.dropQueue(this));
    this.touch();
  }

  get consumerCount(): number {
    return this.consumers.all.size;
  }

  /** What a declaration answers with. It counts as use. A quorum queue leaves out consumers that are not active. */
  declared(): { messageCount: number; consumerCount: number } {
    const { isQuorum, singleActiveConsumer } = this.settings;
    this.touch();
    this.dispatch();
    return {
      messageCount: this.size,
      consumerCount: Math.min(this.consumerCount, isQuorum && singleActiveConsumer ? 1 : Infinity),
    };
  }

  /** Returns false if the queue is full and refuses the message. */
  push(incoming: IncomingMessage, route: Route): boolean {
    if (this.hasLimits || incoming.ttl !== undefined) return this.pushWithinLimits(incoming, route);
    this.enqueue(this.pages.store(incoming, route));
    return true;
  }

  /** The next message, for a client that fetches one. */
  get(): Message | undefined {
    this.touch();
    this.dispatch();
    if (this.size === 0) return undefined;
    this.unsettledCount++;
    return this.shift();
  }

  remove(message: Message): void {
    this.settled();
    this.pages.release(message);
  }

  requeue(message: Message, hasFailed: boolean): void {
    if (hasFailed) message.failures++;
    if (++message.returns > this.settings.deliveryLimit || this.isDeleted) {
      this.discard(message, 'delivery_limit');
      return;
    }
    this.settled();
    this.backlog.requeue(message);
    this.count(message, 1);
    // A classic queue makes room before it delivers again, so a message that is requeued to a full one is dropped.
    if (!this.settings.isQuorum) this.dropOverflow();
    this.scheduleDispatch();
  }

  discard(message: Message, reason: DeathReason): void {
    this.settled();
    this.deadLetters.send(message, reason);
  }

  purge(): number {
    const { size } = this;
    while (this.size > 0) this.pages.release(this.shift());
    this.deadLetters.purge();
    return size;
  }

  /** The messages that wait, oldest first. */
  list(): Message[] {
    return this.backlog.list().sort((one, other) => one.position - other.position);
  }

  checkConsumable(isExclusive: boolean): void {
    const isShared = this.consumerCount > 0;
    if (isExclusive ? isShared || this.settings.singleActiveConsumer : isShared && this.hasExclusiveConsumer) {
      throw refuse('ACCESS_REFUSED', `${this.label} in exclusive use`);
    }
  }

  subscribe(consumer: Consumer, isExclusive = false): void {
    // A quorum queue takes no notice of the flag.
    const isHonoured = isExclusive && !this.settings.isQuorum;
    this.checkConsumable(isHonoured);
    this.hasExclusiveConsumer = isHonoured;
    this.consumers.add(consumer);
    this.touch();
    this.scheduleDispatch();
  }

  unsubscribe(consumer: Consumer): void {
    if (!this.consumers.delete(consumer)) return;
    this.touch();
    this.scheduleDispatch();
    if (this.spec.autoDelete && this.consumerCount === 0) this.vhost.dropQueue(this);
  }

  /** For the virtual host to call. */
  destroy(): void {
    this.isDeleted = true;
    this.messageExpiry.clear();
    this.queueExpiry.clear();
    this.purge();
    const consumers = [...this.consumers.all];
    for (const consumer of consumers) this.consumers.delete(consumer);
    for (const link of [...consumers, ...this.publishers]) link.queueDeleted();
  }

  scheduleDispatch(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    queueMicrotask(this.dispatchAsScheduled);
  }

  /** Delivers until no consumer has room, and then enforces the length limit. Messages expire as of `now`. */
  dispatch(now?: number): void {
    // A dead letter can come back here by way of other queues. The loops that are running will see it.
    if (this.isDispatching) return;
    this.isDispatching = true;
    try {
      this.deliver(now);
      this.dropOverflow();
    } finally {
      this.isDispatching = false;
    }
  }

  private readonly dispatchAsScheduled = (): void => {
    this.isScheduled = false;
    this.dispatch();
  };

  private pushWithinLimits(incoming: IncomingMessage, route: Route): boolean {
    const { overflow, messageTtl } = this.settings;
    if (overflow !== 'drop-head' && this.isFullFor(incoming)) {
      if (overflow === 'reject-publish-dlx') this.deadLetters.send(this.pages.store(incoming, route), 'maxlen');
      return false;
    }
    const message = this.pages.store(incoming, route);
    const ttl = Math.min(incoming.ttl ?? Infinity, messageTtl);
    if (ttl !== Infinity) {
      message.expiresAt = this.vhost.clock.now() + ttl;
      this.hasHadTtl = true;
    }
    this.enqueue(message);
    // With a TTL of 0, a message is delivered only if a consumer can take it now.
    if (ttl === 0) this.dispatch(-Infinity);
    else if (this.isOverLimit(0, 0)) this.dispatch();
    return true;
  }

  private enqueue(message: Message): void {
    this.backlog.push(message);
    this.count(message, 1);
    this.scheduleDispatch();
  }

  /** As on RabbitMQ, a message expires only when it is at the head. */
  private deliver(time: number | undefined): void {
    let now = time;
    while (this.size > 0) {
      const expiresAt = this.hasHadTtl ? this.backlog.peek()?.expiresAt : undefined;
      if (expiresAt !== undefined) {
        now ??= this.vhost.clock.now();
        if (expiresAt <= now) {
          this.deadLetters.send(this.shift(), 'expired');
          continue;
        }
      }
      const consumer = this.consumers.next(this.unsettledCount === 0);
      if (consumer === undefined) {
        if (expiresAt !== undefined) this.messageExpiry.setBy(expiresAt);
        return;
      }
      this.unsettledCount++;
      consumer.deliver(this.shift());
    }
  }

  private dropOverflow(): void {
    while (this.settings.overflow === 'drop-head' && this.isOverLimit(0, 0)) {
      this.deadLetters.send(this.shift(), 'maxlen');
      // The new head may expire sooner than the old one.
      this.scheduleDispatch();
    }
  }

  /** A classic queue refuses the message that would take it over its limit. A quorum queue refuses the next one. */
  private isFullFor({ restStart, restEnd }: IncomingMessage): boolean {
    const { isQuorum } = this.settings;
    const messages = isQuorum ? this.deadLetters.size : 1;
    const bytes = isQuorum ? 0 : restEnd - restStart;
    if (this.isOverLimit(messages, bytes)) this.dispatch();
    return this.isOverLimit(messages, bytes);
  }

  private isOverLimit(moreMessages: number, moreBytes: number): boolean {
    return this.size + moreMessages > this.settings.maxLength || this.bytes + moreBytes > this.settings.maxBytes;
  }

  /** The queue has been used, so the time of its `x-expires` starts again. It does not run while there are consumers. */
  private touch(): void {
    this.queueExpiry.clear();
    if (this.consumerCount === 0) this.queueExpiry.setBy(this.vhost.clock.now() + this.settings.expires);
  }

  private settled(): void {
    // A consumer of higher priority may be waiting to take over.
    if (--this.unsettledCount === 0 && this.settings.singleActiveConsumer) this.scheduleDispatch();
  }

  private shift(): Message {
    const message = this.backlog.shift() as Message;
    this.count(message, -1);
    return message;
  }

  private count({ split, end }: Message, change: 1 | -1): void {
    this.size += change;
    if (this.hasLimits) this.bytes += change * (end - split);
  }
}
