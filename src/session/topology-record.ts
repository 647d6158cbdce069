import { inspect } from 'node:util';
import type { AmqpError } from '../errors.js';
import type { BindingSpec, ExchangeSpec, QueueSpec, Topology } from './topology.js';

interface Declared<Spec> {
  spec: Spec;
  /** The session that declared it. */
  owner: object;
}

interface DeclaredQueue extends Declared<QueueSpec> {
  serverNamed: boolean;
  /** Its name on the broker now, which for a server-named queue changes with each connection. */
  current: string;
}

function outlivesBreak(spec: QueueSpec | ExchangeSpec): boolean {
  const isExclusive = 'exclusive' in spec && spec.exclusive;
  return spec.durable && !spec.autoDelete && !isExclusive && spec.arguments['x-expires'] === undefined;
}

function keyOf({ source, destination, to, key, arguments: table }: BindingSpec): string {
  const options = { sorted: true, depth: null, maxArrayLength: null, maxStringLength: null };
  return JSON.stringify([source, destination, to, key, inspect(table, options)]);
}

/**
 * What a connection's sessions have declared, to be declared again after a break. Queues go by the name that the user
 * was first given. What the broker keeps by itself is remembered only while the session that declared it is open.
 */
export class TopologyRecord {
  private readonly exchanges = new Map<string, Declared<ExchangeSpec>>();
  private readonly queues = new Map<string, DeclaredQueue>();
  private readonly bindings = new Map<string, Declared<BindingSpec>>();
  private readonly consumerCounts = new Map<string, number>();

  currentName(queue: string): string {
    return this.queues.get(queue)?.current ?? queue;
  }

  current(binding: BindingSpec): BindingSpec {
    return binding.to === 'queue' ? { ...binding, destination: this.currentName(binding.destination) } : binding;
  }

  queueDeclared(name: string, spec: QueueSpec, serverNamed: boolean, owner: object): void {
    this.queues.set(name, { serverNamed, current: name, ...this.queues.get(name), spec, owner });
  }

  exchangeDeclared(name: string, spec: ExchangeSpec, owner: object): void {
    this.exchanges.set(name, { spec, owner });
  }

  bound(spec: BindingSpec, owner: object): void {
    this.bindings.set(keyOf(spec), { spec, owner });
  }

  unbound(spec: BindingSpec): void {
    this.dropBindings([keyOf(spec)]);
  }

  queueDeleted(name: string): void {
    this.queues.delete(name);
    this.dropBindings(this.bindingsWhere(({ spec }) => spec.to === 'queue' && spec.destination === name));
  }

  exchangeDeleted(name: string): void {
    this.exchanges.delete(name);
    this.dropBindings(
      this.bindingsWhere(({ spec }) => spec.source === name || (spec.to === 'exchange' && spec.destination === name)),
    );
  }

  consumerOpened(queue: string): void {
    this.consumerCounts.set(queue, (this.consumerCounts.get(queue) ?? 0) + 1);
  }

  consumerClosed(queue: string): void {
    const left = (this.consumerCounts.get(queue) ?? 1) - 1;
    if (left > 0) this.consumerCounts.set(queue, left);
    else this.consumerCounts.delete(queue);
    if (left === 0 && this.queues.get(queue)?.spec.autoDelete) this.queueDeleted(queue);
  }

  sessionClosed(session: object): void {
    for (const declared of [this.exchanges, this.queues]) {
      for (const [name, { spec, owner }] of declared)
        if (owner === session && outlivesBreak(spec)) declared.delete(name);
    }
    const isTransient = (end: Declared<QueueSpec | ExchangeSpec> | undefined): boolean =>
      end !== undefined && !outlivesBreak(end.spec);
    for (const [key, { spec, owner }] of this.bindings) {
      const destination = (spec.to === 'queue' ? this.queues : this.exchanges).get(spec.destination);
      if (owner !== session || isTransient(destination) || isTransient(this.exchanges.get(spec.source))) continue;
      this.bindings.delete(key);
    }
  }

  /** One step for each declaration, in an order that works. */
  replay(): ((topology: Topology) => Promise<void>)[] {
    const queueStep = (name: string, queue: DeclaredQueue) => async (topology: Topology) => {
      if (!queue.serverNamed) {
        await topology.declareQueue(name, queue.spec);
      } else if (queue.spec.exclusive || !(await exists(topology, queue.current))) {
        queue.current = (await topology.declareQueue('', queue.spec)).name;
      }
    };
    return [
      ...[...this.exchanges].map(
        ([name, { spec }]) =>
          (topology: Topology) =>
            topology.declareExchange(name, spec),
      ),
      ...[...this.queues].map(([name, queue]) => queueStep(name, queue)),
      ...[...this.bindings.values()].map(
        ({ spec }) =>
          (topology: Topology) =>
            topology.bind(this.current(spec)),
      ),
    ];
  }

  private bindingsWhere(matches: (binding: Declared<BindingSpec>) => boolean): string[] {
    const keys: string[] = [];
    for (const [key, binding] of this.bindings) if (matches(binding)) keys.push(key);
    return keys;
  }

  /** An auto-delete exchange goes with its last binding. */
  private dropBindings(keys: string[]): void {
    const sources = new Set(keys.map((key) => this.bindings.get(key)?.spec.source));
    for (const key of keys) this.bindings.delete(key);
    for (const source of sources) {
      if (source === undefined || !this.exchanges.get(source)?.spec.autoDelete) continue;
      if (this.bindingsWhere(({ spec }) => spec.source === source).length === 0) this.exchangeDeleted(source);
    }
  }
}

function exists(topology: Topology, queue: string): Promise<boolean> {
  return topology.checkQueue(queue).then(
    () => true,
    (error: AmqpError) => (error.code === 'NOT_FOUND' && !error.retryable ? false : Promise.reject(error)),
  );
}
