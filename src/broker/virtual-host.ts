/**
 * A virtual host: queues, exchanges and bindings, for both protocols. Each method checks that the client may do what
 * it asks, and throws a refusal if not.
 */
import { randomBytes } from 'node:crypto';
import type { Table } from '../codec/values.js';
import type { ExchangeSpec } from '../dialects/topology.js';
import type { Clock } from './clock.js';
import { checkEquivalent, checkExchangeSpec, checkName, checkNotReserved, checkQueueSpec } from './declarations.js';
import type { Policy } from './definitions.js';
import { type Binding, EXCHANGE_TYPES, Exchange, HEADER_MATCHES, isSameBinding } from './exchange.js';
import type { Memory } from './memory.js';
import type { Route } from './message.js';
import { policyFor } from './policies.js';
import { Queue, type QueueSpec } from './queue.js';
import type { QueueType } from './queue-arguments.js';
import { label, refuse } from './refusals.js';
import { Router } from './router.js';
import type { Permissions } from './users.js';

/** The name that a 0-9-1 client consumes for direct reply-to, and the start of the name of each reply queue. */
export const DIRECT_REPLY_TO = 'amq.rabbitmq.reply-to';

/** The connection that asks. */
export interface Client {
  readonly permissions: Permissions;
}

export interface BindingSpec {
  source: string;
  to: 'queue' | 'exchange';
  destination: string;
  key: string;
  arguments: Table;
}

export function uniqueName(prefix: string): string {
  return `${prefix}-${randomBytes(16).toString('base64url')}`;
}

export class VirtualHost {
  readonly name: string;
  readonly memory: Memory;
  readonly clock: Clock;
  readonly router = new Router(this);
  readonly queues = new Map<string, Queue>();
  readonly exchanges = new Map<string, Exchange>();
  private readonly policies: readonly Policy[];
  private readonly defaultQueueType: string;
  /** By destination: the exchanges that have been bound to it, and with which keys. */
  private readonly sources = new WeakMap<Queue | Exchange, Map<Exchange, Set<string>>>();
  private readonly exclusiveQueues = new Set<Queue>();
  /** Takes and drops the direct replies whose requester has gone, which RabbitMQ confirms like any other. */
  private readonly lostReplies: Queue;

  constructor(
    name: string,
    memory: Memory,
    clock: Clock,
    policies: readonly Policy[] = [],
    defaultQueueType = 'classic',
  ) {
    this.name = name;
    this.memory = memory;
    this.clock = clock;
    this.policies = policies;
    this.defaultQueueType = defaultQueueType;
    for (const suffix of [...EXCHANGE_TYPES, 'match']) {
      const type = suffix === 'match' ? 'headers' : suffix;
      this.addExchange(`amq.${suffix}`, { type, durable: true, autoDelete: false, internal: false, arguments: {} });
    }
    this.lostReplies = this.newReplyQueue(false);
  }

  label(kind: 'queue' | 'exchange', name: string): string {
    return label(kind, name, this.name);
  }

  /** Where the default exchange sends a routing key. */
  queueForKey(key: string): Queue | undefined {
    return this.queues.get(key) ?? (isReplyQueue(key) ? this.lostReplies : undefined);
  }

  /** Any queue, even another client's exclusive one. */
  findQueue(name: string): Queue {
    const queue = this.queues.get(name);
    if (queue === undefined) throw refuse('NOT_FOUND', `no ${this.label('queue', name)}`);
    return queue;
  }

  /** A queue that is not exclusive to another client. */
  queue(name: string, client: Client): Queue {
    const queue = this.findQueue(name);
    if (queue.owner !== undefined && queue.owner !== client) throw locked(queue);
    return queue;
  }

  /** A queue that the client may consume from or purge. */
  readableQueue(name: string, client: Client): Queue {
    client.permissions.check('read', 'queue', name);
    return this.queue(name, client);
  }

  /** An empty name asks for a new one. */
  declareQueue(askedName: string, asked: QueueSpec, client: Client): Queue {
    const name = askedName || uniqueName('amq.gen');
    client.permissions.check('configure', 'queue', name);
    checkNotReserved('queue', askedName);
    const spec = checkQueueSpec(this.label('queue', name), asked, askedName === '' ? 'classic' : this.defaultQueueType);
    if (this.queues.has(name)) {
      const queue = this.queue(name, client);
      if (queue.spec.exclusive !== spec.exclusive) throw locked(queue);
      checkEquivalent(queue.label, queue.spec, spec);
      return queue;
    }
    checkMayForward(client, 'queue', name, spec.arguments['x-dead-letter-exchange']);
    const policy = policyFor(this.policies, spec.arguments['x-queue-type'] as QueueType, name);
    return this.addQueue(new Queue(this, name, spec, policy, spec.exclusive ? client : undefined));
  }

  /** A queue for direct reply-to, which lasts as long as its one consumer. It may keep what that has no room for. */
  declareReplyQueue(keepsMessages: boolean): Queue {
    return this.addQueue(this.newReplyQueue(keepsMessages));
  }

  /** Returns how many messages went with it. Deleting a queue that is not there succeeds. */
  deleteQueue(name: string, client: Client, { ifUnused = false, ifEmpty = false } = {}): number {
    client.permissions.check('configure', 'queue', name);
    if (!this.queues.has(name)) return 0;
    const queue = this.queue(name, client);
    queue.dispatch();
    const { size } = queue;
    if (ifUnused && queue.consumerCount > 0) throw refuse('PRECONDITION_FAILED', `${queue.label} in use`);
    if (ifEmpty && size > 0) throw refuse('PRECONDITION_FAILED', `${queue.label} not empty`);
    this.dropQueue(queue);
    return size;
  }

  /** Deletes a queue with no checks. */
  dropQueue(queue: Queue): void {
    if (queue.isDeleted) return;
    this.queues.delete(queue.name);
    this.exclusiveQueues.delete(queue);
    this.unbindAll(queue);
    queue.destroy();
  }

  dropExclusiveQueues(client: Client): void {
    for (const queue of this.exclusiveQueues) if (queue.owner === client) this.dropQueue(queue);
  }

  exchange(name: string): Exchange {
    checkNotDefault(name);
    const exchange = this.exchanges.get(name);
    if (exchange === undefined) throw refuse('NOT_FOUND', `no ${this.label('exchange', name)}`);
    return exchange;
  }

  checkPublishable(name: string): void {
    if (name !== '' && this.exchange(name).spec.internal) {
      throw refuse('ACCESS_REFUSED', `cannot publish to internal ${this.label('exchange', name)}`);
    }
  }

  checkMayPublish({ exchange, key }: Route, { permissions }: Client): void {
    permissions.check('write', 'exchange', exchange);
    if (this.exchanges.get(exchange)?.spec.type === 'topic') permissions.checkTopic('write', exchange, key);
  }

  declareExchange(name: string, spec: ExchangeSpec, client: Client): void {
    checkNotDefault(name);
    checkExchangeSpec(this.label('exchange', name), spec);
    client.permissions.check('configure', 'exchange', name);
    const existing = this.exchanges.get(name);
    if (existing !== undefined) {
      checkEquivalent(this.label('exchange', name), existing.spec, spec);
      return;
    }
    checkNotReserved('exchange', name);
    checkMayForward(client, 'exchange', name, spec.arguments['alternate-exchange']);
    this.addExchange(name, spec);
  }

  deleteExchange(name: string, client: Client, ifUnused = false): void {
    checkNotDefault(name);
    checkNotReserved('exchange', name);
    client.permissions.check('configure', 'exchange', name);
    const exchange = this.exchanges.get(name);
    if (exchange === undefined) return;
    if (ifUnused && exchange.bindingsByKey.size > 0) {
      throw refuse('PRECONDITION_FAILED', `${this.label('exchange', name)} in use`);
    }
    this.dropExchange(exchange);
  }

  bind(spec: BindingSpec, client: Client): void {
    this.checkMayBind(spec, client);
    const source = this.exchange(spec.source);
    const match = spec.arguments['x-match'] ?? 'all';
    if (source.spec.type === 'headers' && !HEADER_MATCHES.includes(match as string)) {
      throw refuse('INVALID_ARGUMENT', `x-match must be one of ${HEADER_MATCHES.join(', ')}`);
    }
    const binding = this.bindingOf(spec, client);
    const sources = this.sources.get(binding.destination) ?? new Map<Exchange, Set<string>>();
    sources.set(source, (sources.get(source) ?? new Set<string>()).add(binding.key));
    this.sources.set(binding.destination, sources);
    source.bind(binding);
    this.router.topologyChanged();
  }

  unbind(spec: BindingSpec, client: Client): void {
    this.checkMayBind(spec, client);
    const source = this.exchanges.get(spec.source);
    if (source === undefined || !(spec.to === 'queue' ? this.queues : this.exchanges).has(spec.destination)) return;
    const binding = this.bindingOf(spec, client);
    if (source.unbind((other) => isSameBinding(binding, other), [spec.key])) this.unbound(source);
  }

  private checkMayBind({ source, to, destination, key }: BindingSpec, { permissions }: Client): void {
    checkNotDefault(source);
    permissions.check('write', to, destination);
    permissions.check('read', 'exchange', source);
    if (this.exchanges.get(source)?.spec.type === 'topic') permissions.checkTopic('read', source, key);
  }

  /** Its owner is the virtual host, so that no client can consume, bind or delete it by name. */
  private newReplyQueue(keepsMessages: boolean): Queue {
    const spec = { durable: false, exclusive: false, autoDelete: true, arguments: { 'x-queue-type': 'classic' } };
    return new Queue(this, uniqueName(`${DIRECT_REPLY_TO}.to`), spec, keepsMessages ? {} : { 'max-length': 0 }, this);
  }

  private addQueue(queue: Queue): Queue {
    this.queues.set(queue.name, queue);
    if (queue.spec.exclusive) this.exclusiveQueues.add(queue);
    this.router.topologyChanged();
    return queue;
  }

  private addExchange(name: string, spec: ExchangeSpec): void {
    this.exchanges.set(name, new Exchange(name, spec, policyFor(this.policies, 'exchange', name)));
    this.router.topologyChanged();
  }

  private bindingOf({ to, destination, key, arguments: table }: BindingSpec, client: Client): Binding {
    return {
      destination: to === 'queue' ? this.queue(destination, client) : this.exchange(destination),
      key: checkName('the binding key', key),
      arguments: table,
    };
  }

  private dropExchange(exchange: Exchange): void {
    this.exchanges.delete(exchange.name);
    exchange.bindingsByKey.clear();
    this.unbindAll(exchange);
  }

  private unbindAll(destination: Queue | Exchange): void {
    this.router.topologyChanged();
    for (const [source, keys] of this.sources.get(destination) ?? []) {
      if (source.unbind((binding) => binding.destination === destination, keys)) this.unbound(source);
    }
  }

  private unbound(source: Exchange): void {
    this.router.topologyChanged();
    if (source.spec.autoDelete && source.bindingsByKey.size === 0) this.dropExchange(source);
  }
}

export function isReplyQueue(name: string): boolean {
  return name.startsWith(`${DIRECT_REPLY_TO}.`);
}

/** Naming a dead-letter exchange or an alternate exchange moves messages to it, and takes the permissions for that. */
function checkMayForward({ permissions }: Client, kind: 'queue' | 'exchange', name: string, exchange: unknown): void {
  if (typeof exchange !== 'string') return;
  permissions.check('read', kind, name);
  permissions.check('write', 'exchange', exchange);
}

function locked(queue: Queue): Error {
  return refuse('RESOURCE_LOCKED', `cannot obtain exclusive access to locked ${queue.label}`);
}

function checkNotDefault(name: string): void {
  if (name === '') throw refuse('ACCESS_REFUSED', 'operation not permitted on the default exchange');
}
