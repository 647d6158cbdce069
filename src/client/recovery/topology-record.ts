import { plain } from '../../codec/values.js';
import type { BindingSpec, ExchangeSpec, QueueSpec, Topology } from '../../dialects/topology.js';
import type { AmqpError } from '../../support/errors.js';

/** A task may stick if it names a queue that could be on a node that is down. */
export type Administer = <T>(task: (topology: Topology) => Promise<T>, mayStick?: boolean) => Promise<T>;
export type Step = (administer: Administer) => Promise<void>;
/** Anything may have gone with a connection. With a consumer, only its queue and auto-delete exchanges. */
export type Loss = 'connection' | { consumerOf: string };

const FIRST_SWEEP = 100;

interface Declared<Spec> {
  spec: Spec;
  /** The open sessions that have declared it. */
  owners: Set<object>;
}

interface DeclaredQueue extends Declared<QueueSpec> {
  serverNamed: boolean;
  /** Its name on the broker now, which for a server-named queue changes with each connection. */
  current: string;
  usedAt: number;
}

function declaredBy<Spec>(owner: object, spec: Spec, earlier: Declared<Spec> | undefined): Declared<Spec> {
  return { spec, owners: (earlier?.owners ?? new Set()).add(owner) };
}

function outlivesBreak(spec: QueueSpec | ExchangeSpec): boolean {
  const isExclusive = 'exclusive' in spec && spec.exclusive;
  return spec.durable && !spec.autoDelete && !isExclusive && spec.arguments['x-expires'] === undefined;
}

function keyOf({ source, destination, to, key, arguments: table }: BindingSpec): string {
  const { inspect } = process.getBuiltinModule('node:util');
  const options = { sorted: true, depth: null, maxArrayLength: null, maxStringLength: null };
  return JSON.stringify([source, destination, to, key, inspect(table, options)]);
}

/**
 * What a connection's sessions have declared, to be declared again after a break. Queues go by the name that the user
 * was first given. What the broker keeps by itself is remembered only while a session that declared it is open.
 */
export class TopologyRecord {
  private readonly exchanges = new Map<string, Declared<ExchangeSpec>>();
  private readonly queues = new Map<string, DeclaredQueue>();
  private readonly bindings = new Map<string, Declared<BindingSpec>>();
  private readonly consumerCounts = new Map<string, number>();
  private readonly renameListeners = new Map<object, () => void>();
  private sweepAt = FIRST_SWEEP;

  currentName(queue: string): string {
    return this.queues.get(queue)?.current ?? queue;
  }

  /** Undefined for a queue that is not on record. */
  isStream(queue: string): boolean | undefined {
    const declared = this.queues.get(queue);
    return declared && declared.spec.arguments['x-queue-type'] === 'stream';
  }

  isAutoDelete(queue: string): boolean {
    return this.queues.get(queue)?.spec.autoDelete === true;
  }

  isSingleActive(queue: string): boolean {
    return this.queues.get(queue)?.spec.arguments['x-single-active-consumer'] === true;
  }

  /** Whether the queue goes with its last consumer or with its connection. */
  isTemporary(queue: string): boolean {
    return this.isAutoDelete(queue) || this.queues.get(queue)?.spec.exclusive === true;
  }

  current(binding: BindingSpec): BindingSpec {
    return binding.to === 'queue' ? { ...binding, destination: this.currentName(binding.destination) } : binding;
  }

  queueDeclared(name: string, spec: QueueSpec, serverNamed: boolean, owner: object): void {
    const earlier = this.queues.get(name);
    const renewed = { ...declaredBy(owner, spec, earlier), usedAt: Date.now() };
    this.queues.set(name, Object.assign(earlier ?? { serverNamed, current: name }, renewed));
    if (this.queues.size > this.sweepAt) this.forgetExpired();
  }

  exchangeDeclared(name: string, spec: ExchangeSpec, owner: object): void {
    this.exchanges.set(name, declaredBy(owner, spec, this.exchanges.get(name)));
  }

  bound(spec: BindingSpec, owner: object): void {
    const key = keyOf(spec);
    this.bindings.set(key, declaredBy(owner, spec, this.bindings.get(key)));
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
    const declared = this.queues.get(queue);
    if (declared === undefined) return;
    declared.usedAt = Date.now();
    if (left === 0 && declared.spec.autoDelete) this.queueDeleted(queue);
  }

  /** `onRename` is called whenever a queue has been declared again under another name. */
  sessionOpened(session: object, onRename: () => void): void {
    this.renameListeners.set(session, onRename);
  }

  sessionClosed(session: object): void {
    this.renameListeners.delete(session);
    const isOrphaned = ({ owners }: Declared<unknown>): boolean => owners.delete(session) && owners.size === 0;
    for (const declared of [this.exchanges, this.queues]) {
      for (const [name, each] of declared) if (isOrphaned(each) && outlivesBreak(each.spec)) declared.delete(name);
    }
    for (const [key, binding] of this.bindings) {
      if (!isOrphaned(binding)) continue;
      if (this.endsOf(binding.spec).every((end) => end === undefined || outlivesBreak(end.spec)))
        this.bindings.delete(key);
    }
  }

  /** One step for each declaration, in an order that works. A step does nothing once its subject has been deleted. */
  replay(loss: Loss): Step[] {
    this.forgetExpired();
    const isLost = (declared: Declared<QueueSpec | ExchangeSpec> | undefined): boolean => {
      if (loss === 'connection') return true;
      if (declared === undefined) return false;
      return 'type' in declared.spec ? declared.spec.autoDelete : declared === this.queues.get(loss.consumerOf);
    };
    const steps: Step[] = [];
    for (const [name, exchange] of this.exchanges) {
      if (!isLost(exchange)) continue;
      steps.push((administer) =>
        administer(async (topology) => {
          if (this.exchanges.has(name)) await topology.declareExchange(name, exchange.spec);
        }),
      );
    }
    for (const [name, queue] of this.queues) {
      if (isLost(queue)) steps.push((administer) => this.restoreQueue(name, queue, loss, administer));
    }
    for (const [key, { spec }] of this.bindings) {
      if (!this.endsOf(spec).some(isLost)) continue;
      steps.push((administer) =>
        administer(async (topology) => {
          if (this.bindings.has(key)) await topology.bind(this.current(spec));
        }),
      );
    }
    return steps;
  }

  private async restoreQueue(name: string, queue: DeclaredQueue, loss: Loss, administer: Administer): Promise<void> {
    const { serverNamed, current, spec } = queue;
    // A broker's own names cannot be declared, so one that is still there is kept. Asking may cost the channel.
    const mayRemain = serverNamed && !(spec.exclusive && loss === 'connection');
    if (mayRemain && (await administer((topology) => exists(topology, current), !spec.exclusive))) return;
    await administer(async (topology) => {
      if (!this.queues.has(name) || queue.current !== current) return;
      queue.current = (await topology.declareQueue(serverNamed ? '' : name, spec)).name;
      if (queue.current !== current) for (const listener of this.renameListeners.values()) listener();
    }, !spec.exclusive && !serverNamed);
  }

  private endsOf({ source, to, destination }: BindingSpec): (Declared<QueueSpec | ExchangeSpec> | undefined)[] {
    return [this.exchanges.get(source), (to === 'queue' ? this.queues : this.exchanges).get(destination)];
  }

  /** A queue that has gone unused for its `x-expires` was meant to go. */
  private forgetExpired(): void {
    const now = Date.now();
    for (const [name, { spec, usedAt }] of this.queues) {
      const lease = Number(plain(spec.arguments['x-expires'] ?? Infinity));
      if (now - usedAt > lease && !this.consumerCounts.has(name)) this.queueDeleted(name);
    }
    this.sweepAt = 2 * this.queues.size + FIRST_SWEEP;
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
