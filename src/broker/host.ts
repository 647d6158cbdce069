import { randomBytes } from 'node:crypto';
import type { Table } from '../codec/values.js';
import type { ExchangeSpec } from '../dialects/topology.js';
import type { Clock } from './clock.js';
import { headersOf } from './conversion.js';
import { checkEquivalent, checkExchangeSpec, checkName, checkNotReserved, checkQueueSpec } from './declarations.js';
import { type Binding, EXCHANGE_TYPES, Exchange, HEADER_MATCHES, isSameBinding } from './exchange.js';
import { isCycle, withDeath } from './history.js';
import type { Memory } from './memory.js';
import { Arrival, type Death, type Message, type Route } from './message.js';
import { Queue, type QueueHost, type QueueSpec } from './queue.js';
import { named, refuse } from './refusals.js';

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

/** The one virtual host: queues, exchanges and bindings, for both protocols. A `client` is the connection that asks. */
export class Host implements QueueHost {
  readonly memory: Memory;
  readonly clock: Clock;
  readonly queues = new Map<string, Queue>();
  readonly exchanges = new Map<string, Exchange>();
  /** By destination: the exchanges that have been bound to it, and with which keys. */
  private readonly sources = new WeakMap<Queue | Exchange, Map<Exchange, Set<string>>>();
  private readonly exclusiveQueues = new Set<Queue>();
  /** Rises with every change that could send a route elsewhere. */
  private version = 0;

  constructor(memory: Memory, clock: Clock) {
    this.clock = clock;
    this.memory = memory;
    for (const name of [...EXCHANGE_TYPES, 'match']) {
      const type = name === 'match' ? 'headers' : name;
      const spec = { type, durable: true, autoDelete: false, internal: false, arguments: {} };
      this.exchanges.set(`amq.${name}`, new Exchange(`amq.${name}`, spec));
    }
  }

  /** Returns whether any queue took the message. */
  publish(route: Route, arrival: Arrival): boolean {
    const queues = route.version === this.version ? route.queues : this.resolve(route, arrival.headers);
    for (let index = 0; index < queues.length; index++) (queues[index] as Queue).push(arrival, route);
    return queues.length > 0;
  }

  deadLetter(queue: Queue, message: Message, reason: Death['reason']): void {
    const { 'x-dead-letter-exchange': exchange, 'x-dead-letter-routing-key': key } = queue.spec.arguments;
    if (typeof exchange !== 'string' || (exchange !== '' && !this.exchanges.has(exchange))) return;
    const route = withDeath(message.route, queue.name, reason, this.clock.date(), exchange, key as string | undefined);
    const arrival = new Arrival(message.protocol);
    arrival.setHead(message.page.slab, message.start, message.split);
    arrival.setRest(message.page.slab, message.split, message.end);
    for (const target of this.follow(route, headersOf(message)).queues) {
      if (!isCycle(route, target.name)) target.push(arrival, route);
    }
  }

  findQueue(name: string): Queue {
    const queue = this.queues.get(name);
    if (queue === undefined) throw refuse('NOT_FOUND', `no ${named('queue', name)}`);
    return queue;
  }

  /** A queue that the client may use. */
  queue(name: string, client: object): Queue {
    const queue = this.findQueue(name);
    if (queue.owner !== undefined && queue.owner !== client) throw locked(name);
    return queue;
  }

  /** An empty name asks for a new one. */
  declareQueue(name: string, asked: QueueSpec, client: object): Queue {
    checkNotReserved('queue', name);
    const spec = checkQueueSpec(name, asked);
    if (this.queues.has(name)) {
      const queue = this.queue(name, client);
      if (queue.spec.exclusive !== spec.exclusive) throw locked(name);
      checkEquivalent('queue', name, queue.spec, spec);
      return queue;
    }
    const queue = new Queue(this, name || uniqueName('amq.gen'), spec, spec.exclusive ? client : undefined);
    this.queues.set(queue.name, queue);
    if (spec.exclusive) this.exclusiveQueues.add(queue);
    this.version++;
    return queue;
  }

  /** Returns how many messages went with it. A queue that is not there is as good as deleted. */
  deleteQueue(name: string, client: object, { ifUnused = false, ifEmpty = false } = {}): number {
    if (!this.queues.has(name)) return 0;
    const queue = this.queue(name, client);
    const { size } = queue;
    if (ifUnused && queue.consumers.length > 0) throw refuse('PRECONDITION_FAILED', `${named('queue', name)} in use`);
    if (ifEmpty && size > 0) throw refuse('PRECONDITION_FAILED', `${named('queue', name)} not empty`);
    this.dropQueue(queue);
    return size;
  }

  dropQueue(queue: Queue): void {
    if (queue.isDeleted) return;
    this.queues.delete(queue.name);
    this.exclusiveQueues.delete(queue);
    this.unbindAll(queue);
    queue.destroy();
  }

  /** Drops the exclusive queues of a client that has gone. */
  forget(client: object): void {
    for (const queue of this.exclusiveQueues) if (queue.owner === client) this.dropQueue(queue);
  }

  clear(): void {
    for (const queue of this.queues.values()) this.dropQueue(queue);
  }

  exchange(name: string): Exchange {
    checkNotDefault(name);
    const exchange = this.exchanges.get(name);
    if (exchange === undefined) throw refuse('NOT_FOUND', `no ${named('exchange', name)}`);
    return exchange;
  }

  checkPublishable(name: string): void {
    if (name !== '' && this.exchange(name).spec.internal) {
      throw refuse('ACCESS_REFUSED', `cannot publish to internal ${named('exchange', name)}`);
    }
  }

  declareExchange(name: string, spec: ExchangeSpec): void {
    checkNotDefault(name);
    checkExchangeSpec(name, spec);
    const existing = this.exchanges.get(name);
    if (existing !== undefined) {
      checkEquivalent('exchange', name, existing.spec, spec);
      return;
    }
    checkNotReserved('exchange', name);
    this.exchanges.set(name, new Exchange(name, spec));
    this.version++;
  }

  deleteExchange(name: string, ifUnused = false): void {
    checkNotDefault(name);
    checkNotReserved('exchange', name);
    const exchange = this.exchanges.get(name);
    if (exchange === undefined) return;
    if (ifUnused && exchange.bindingsByKey.size > 0) {
      throw refuse('PRECONDITION_FAILED', `${named('exchange', name)} in use`);
    }
    this.dropExchange(exchange);
  }

  bind(spec: BindingSpec, client: object): void {
    const source = this.exchange(spec.source);
    const match = spec.arguments['x-match'] ?? 'all';
    if (source.spec.type === 'headers' && !HEADER_MATCHES.includes(match as string)) {
      throw refuse('INVALID_ARGUMENT', `x-match must be one of ${HEADER_MATCHES.join(', ')}`);
    }
    const binding = this.bindingOf(spec, client);
    const sources = this.sources.get(binding.destination) ?? new Map<Exchange, Set<string>>();
    this.sources.set(
      binding.destination,
      sources.set(source, (sources.get(source) ?? new Set<string>()).add(binding.key)),
    );
    source.bind(binding);
    this.version++;
  }

  unbind(spec: BindingSpec, client: object): void {
    checkNotDefault(spec.source);
    const source = this.exchanges.get(spec.source);
    if (source === undefined || !(spec.to === 'queue' ? this.queues : this.exchanges).has(spec.destination)) return;
    const binding = this.bindingOf(spec, client);
    if (source.unbind((other) => isSameBinding(binding, other), [spec.key])) this.unbound(source);
  }

  private bindingOf({ to, destination, key, arguments: table }: BindingSpec, client: object): Binding {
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
    this.version++;
    for (const [source, keys] of this.sources.get(destination) ?? []) {
      if (source.unbind((binding) => binding.destination === destination, keys)) this.unbound(source);
    }
  }

  private unbound(source: Exchange): void {
    this.version++;
    if (source.spec.autoDelete && source.bindingsByKey.size === 0) this.dropExchange(source);
  }

  private resolve(route: Route, headers: Table = {}): readonly Queue[] {
    this.checkPublishable(route.exchange);
    const { queues, readsHeaders } = this.follow(route, headers);
    if (!readsHeaders) {
      route.queues = queues;
      route.version = this.version;
    }
    return queues;
  }

  /** Visits each exchange once, so a queue gets one copy however many ways lead to it, and cycles end. */
  private follow({ exchange, key }: Route, headers: Table): { queues: Queue[]; readsHeaders: boolean } {
    const startAt = (name: string) => (name === '' ? this.queues.get(key) : this.exchanges.get(name));
    const reached = new Set([startAt(exchange)]);
    let readsHeaders = false;
    for (const node of reached) {
      if (!(node instanceof Exchange)) continue;
      readsHeaders ||= node.spec.type === 'headers';
      const bindings = node.match(key, headers);
      const alternate = node.spec.arguments['alternate-exchange'];
      for (const { destination } of bindings) reached.add(destination);
      if (bindings.length === 0 && typeof alternate === 'string') reached.add(startAt(alternate));
    }
    return { queues: [...reached].filter((node) => node instanceof Queue), readsHeaders };
  }
}

function locked(name: string): Error {
  return refuse('RESOURCE_LOCKED', `cannot obtain exclusive access to locked ${named('queue', name)}`);
}

function checkNotDefault(name: string): void {
  if (name === '') throw refuse('ACCESS_REFUSED', 'operation not permitted on the default exchange');
}
