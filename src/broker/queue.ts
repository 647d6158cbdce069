import type { Table } from '../codec/values.js';
import { Fifo } from '../support/fifo.js';
import { type Clock, Timer } from './clock.js';
import { type Memory, Pages } from './memory.js';
import { type Arrival, type Death, Message, type Route } from './message.js';
import { named, refuse } from './refusals.js';

/** What a message's object and its place in a ring take on the heap, and what a route takes. */
const MESSAGE_OVERHEAD = 128;
const ROUTE_OVERHEAD = 512;

export interface QueueSpec {
  durable: boolean;
  exclusive: boolean;
  autoDelete: boolean;
  arguments: Table;
}

export interface Consumer {
  /** Whether prefetch or credit, and the socket, have room for a message. */
  readonly isReady: boolean;
  /** The message is the consumer's until it gives it to `remove`, `requeue` or `discard`. */
  deliver(message: Message): void;
  queueDeleted(): void;
}

export interface QueueHost {
  readonly memory: Memory;
  readonly clock: Clock;
  deadLetter(queue: Queue, message: Message, reason: Death['reason']): void;
  dropQueue(queue: Queue): void;
}

export class Queue {
  readonly name: string;
  readonly spec: QueueSpec;
  /** The connection to which an exclusive queue belongs. */
  readonly owner: object | undefined;
  /** A quorum queue tells consumers how often a message has come back, and gives up on it in the end. */
  readonly isQuorum: boolean;
  readonly consumers: Consumer[] = [];
  /** The 1.0 links that publish straight to it, which end with it. */
  readonly publishers = new Set<{ queueDeleted(): void }>();
  isDeleted = false;
  private readonly host: QueueHost;
  private readonly pages: Pages;
  private readonly deliveryLimit: number;
  private readonly fresh = new Fifo<Message>();
  /** Messages that came back, which go before all others. When sorted, the oldest is last. */
  private readonly returned: Message[] = [];
  private isSorted = true;
  private nextPosition = 0;
  private recentRoute: Route | undefined = undefined;
  private turn = 0;
  private isAwake = false;
  private hasSoleConsumer = false;
  private stored = 0;
  private readonly messageTtl: number;
  private readonly expiry: Timer;
  private readonly unused: Timer;

  constructor(host: QueueHost, name: string, spec: QueueSpec, owner: object | undefined) {
    this.host = host;
    this.name = name;
    this.spec = spec;
    this.owner = owner;
    this.pages = new Pages(host.memory);
    this.isQuorum = spec.arguments['x-queue-type'] === 'quorum';
    const limit = Number(spec.arguments['x-delivery-limit'] ?? 20);
    this.deliveryLimit = this.isQuorum && limit >= 0 ? limit : Infinity;
    this.messageTtl = Number(spec.arguments['x-message-ttl'] ?? Infinity);
    this.expiry = new Timer(host.clock, () => this.dispatch());
    this.unused = new Timer(host.clock, () => host.dropQueue(this));
    this.touch();
  }

  /** Messages that wait for a consumer. */
  get size(): number {
    return this.fresh.size + this.returned.length;
  }

  get unsettledCount(): number {
    return this.stored - this.size;
  }

  /** The messages that wait, oldest first. */
  list(): Message[] {
    const fresh = this.fresh.drain();
    for (const message of fresh) this.fresh.push(message);
    return [...this.sortedReturns().toReversed(), ...fresh];
  }

  /** The queue has been used, so its `x-expires` starts again. */
  touch(): void {
    this.unused.clear();
    if (this.consumers.length > 0 || this.isDeleted) return;
    this.unused.setBy(this.host.clock.now() + Number(this.spec.arguments['x-expires'] ?? Infinity));
  }

  push(arrival: Arrival, route: Route): void {
    const size = arrival.headEnd - arrival.headStart + arrival.restEnd - arrival.restStart;
    const page = this.pages.claim(size, MESSAGE_OVERHEAD + (route === this.recentRoute ? 0 : ROUTE_OVERHEAD));
    this.recentRoute = route;
    const ttl = Math.min(arrival.ttl ?? Infinity, this.messageTtl);
    const expiresAt = ttl === Infinity ? undefined : this.host.clock.now() + ttl;
    this.fresh.push(new Message(arrival, route, page, this.nextPosition++, expiresAt));
    this.stored++;
    // A message with no time to live gets its one chance now.
    if (ttl === 0) this.dispatch(-Infinity);
    this.wake();
  }

  /** The next message, for a client that fetches one. */
  get(): Message | undefined {
    this.touch();
    this.dispatch();
    return this.shift();
  }

  remove(message: Message): void {
    this.stored--;
    this.pages.release(message.page);
  }

  requeue(message: Message, hasFailed: boolean): void {
    if (hasFailed) message.failures++;
    if (++message.returns > this.deliveryLimit || this.isDeleted) {
      this.discard(message, 'delivery_limit');
      return;
    }
    this.isSorted &&= message.position < (this.returned.at(-1)?.position ?? Infinity);
    this.returned.push(message);
    this.wake();
  }

  discard(message: Message, reason: Death['reason']): void {
    if (!this.isDeleted) this.host.deadLetter(this, message, reason);
    this.remove(message);
  }

  purge(): number {
    const { size } = this;
    while (this.size > 0) this.remove(this.shift() as Message);
    return size;
  }

  subscribe(consumer: Consumer, isSole = false): void {
    this.checkAdmits(isSole);
    this.hasSoleConsumer = isSole;
    this.consumers.push(consumer);
    this.touch();
    this.wake();
  }

  checkAdmits(isSole: boolean): void {
    if (this.consumers.length > 0 && (isSole || this.hasSoleConsumer)) {
      throw refuse('ACCESS_REFUSED', `${named('queue', this.name)} in exclusive use`);
    }
  }

  unsubscribe(consumer: Consumer): void {
    const index = this.consumers.indexOf(consumer);
    if (index < 0) return;
    this.consumers.splice(index, 1);
    this.touch();
    if (this.spec.autoDelete && this.consumers.length === 0) this.host.dropQueue(this);
  }

  /** For the host to call. */
  destroy(): void {
    this.isDeleted = true;
    this.expiry.clear();
    this.unused.clear();
    this.purge();
    for (const link of [...this.consumers.splice(0), ...this.publishers]) link.queueDeleted();
  }

  /** Dispatches once the frames that were read together have all been handled. */
  wake(): void {
    if (this.isAwake) return;
    this.isAwake = true;
    queueMicrotask(this.awake);
  }

  /** Deals messages to the consumers in turn, until none has room. As on RabbitMQ, they expire only at the head. */
  dispatch(time?: number): void {
    const { consumers } = this;
    let now = time;
    for (let unready = 0; this.size > 0; ) {
      const { expiresAt } = this.peek();
      if (expiresAt !== undefined) {
        now ??= this.host.clock.now();
        if (expiresAt <= now) {
          this.discard(this.shift() as Message, 'expired');
          continue;
        }
      }
      if (unready >= consumers.length) {
        if (expiresAt !== undefined) this.expiry.setBy(expiresAt);
        return;
      }
      if (this.turn >= consumers.length) this.turn = 0;
      const consumer = consumers[this.turn++] as Consumer;
      unready = consumer.isReady ? 0 : unready + 1;
      if (unready === 0) consumer.deliver(this.shift() as Message);
    }
  }

  private readonly awake = (): void => {
    this.isAwake = false;
    this.dispatch();
  };

  private peek(): Message {
    return (this.returned.length === 0 ? this.fresh.peek() : this.sortedReturns().at(-1)) as Message;
  }

  private shift(): Message | undefined {
    return this.returned.length === 0 ? this.fresh.shift() : this.sortedReturns().pop();
  }

  private sortedReturns(): Message[] {
    if (!this.isSorted) this.returned.sort((one, other) => other.position - one.position);
    this.isSorted = true;
    return this.returned;
  }
}
