import { AmqpError, type Connection, type Session } from '../../index.js';
import { WorkloadError } from '../spec/error.js';
import { isNamedForRun } from '../spec/topology.js';
import { dial, hangUp } from './client.js';
import type { Path, Source } from './path.js';
import type { RunState } from './run-state.js';
import { within } from './waiting.js';

const ANSWER_TIMEOUT_MS = 10_000;

export type QueueState = { messageCount: number; consumerCount: number } | 'missing' | 'unsupported' | 'unreachable';

const hasCode = (error: unknown, ...codes: string[]) => error instanceof AmqpError && codes.includes(error.code);

/** The broker's refusal of what the workload asks for is a fault of the workload; anything else passes through. */
export function asWorkloadError(error: unknown, doing: string): unknown {
  if (
    !hasCode(
      error,
      'NOT_FOUND',
      'PRECONDITION_FAILED',
      'ACCESS_REFUSED',
      'RESOURCE_LOCKED',
      'NOT_ALLOWED',
      'UNSUPPORTED',
      'INVALID_ARGUMENT',
    )
  )
    return error;
  const hint =
    hasCode(error, 'PRECONDITION_FAILED') && doing.startsWith('declare')
      ? '; to use what exists as it is, set topology.declare to false (--no-declare)'
      : '';
  return new WorkloadError(`cannot ${doing}: ${(error as Error).message}${hint}`, { cause: error });
}

/** Declares the topology, looks at its queues and removes what it made, on a connection that no alarm will block. */
export class Admin {
  readonly connection: Connection;
  readonly #run: RunState;
  readonly #session: Session;
  readonly #madeQueues = new Set<string>();
  readonly #madeExchanges = new Set<string>();
  readonly #knownExchanges = new Set<string>();
  /** ActiveMQ and Artemis make a queue on first use, and tell nothing of it. */
  #managed = true;
  #unreachableUntil = 0;

  private constructor(run: RunState, connection: Connection, session: Session) {
    this.#run = run;
    this.connection = connection;
    this.#session = session;
  }

  static async open(run: RunState): Promise<Admin> {
    const { protocol, publishers, consumers } = run.workload;
    const connection = await dial(run, 'topology', protocol ?? publishers.protocol ?? consumers.protocol, 0);
    try {
      return new Admin(run, connection, await connection.openSession());
    } catch (error) {
      await hangUp(connection);
      throw error;
    }
  }

  /** Whether the broker can say how many messages a source holds. A stream keeps what has been read. */
  get knowsDepth(): boolean {
    return this.#managed && this.#run.workload.topology.queueType !== 'stream';
  }

  async inspect(queue: string): Promise<QueueState> {
    if (!this.#managed) return this.connection.state === 'open' ? 'unsupported' : 'unreachable';
    // One silence is waited out once, not once for each of a thousand queues.
    if (Date.now() < this.#unreachableUntil) return 'unreachable';
    try {
      const state = await within(ANSWER_TIMEOUT_MS, this.#session.checkQueue(queue));
      if (state) return state;
      this.#unreachableUntil = Date.now() + ANSWER_TIMEOUT_MS;
    } catch (error) {
      if (hasCode(error, 'NOT_FOUND')) return 'missing';
      if (hasCode(error, 'ACCESS_REFUSED', 'RESOURCE_LOCKED')) return 'unsupported';
      if (hasCode(error, 'UNSUPPORTED')) this.#managed = false;
    }
    return this.#managed ? 'unreachable' : 'unsupported';
  }

  async prepare(path: Path): Promise<void> {
    if (!this.#run.workload.topology.declare && path.plan.exchange !== '' && (await this.#lacks(path.plan.exchange))) {
      throw new WorkloadError(`the exchange ${path.plan.exchange} does not exist, and topology.declare is false`);
    }
    for (const source of path.sources) {
      const state = await this.inspect(source.queue);
      if (state === 'unreachable') throw new AmqpError('TIMEOUT', 'connection', 'the broker did not answer');
      if (!this.#managed) return this.#checkUnmanaged(path);
      const { topology } = this.#run.workload;
      if (topology.declare || source.kind === 'replies' || (topology.queuePerConsumer && source.kind === 'queue')) {
        await this.#declare(path, source, state === 'missing');
      } else if (state === 'missing' && (path.plan.consumers > 0 || path.plan.exchange === '')) {
        throw new WorkloadError(`the queue ${source.queue} does not exist, and topology.declare is false`);
      }
      if (typeof state === 'object') this.#noteEarlierUse(source, state);
    }
  }

  /** Deletes only what this run made, and no queue that is in use or may hold someone else's messages. */
  async cleanUp(paths: readonly Path[]): Promise<void> {
    const { workload, notes, shard } = this.#run;
    let allGone = true;
    for (const path of paths) {
      for (const source of path.sources) {
        if (workload.topology.keep === true && source.kind !== 'replies') continue;
        if (!this.#madeQueues.delete(source.queue)) continue;
        const why = await this.#remove(path, source);
        allGone &&= why === undefined;
        if (why && shard.count === 1) notes.add(`The queue ${source.queue} was left on the broker: ${why}.`);
      }
    }
    for (const exchange of allGone && !workload.topology.keep ? this.#madeExchanges : []) {
      await within(ANSWER_TIMEOUT_MS, this.#session.deleteExchange(exchange)).catch((error: Error) => {
        if (!hasCode(error, 'NOT_FOUND'))
          notes.add(`The exchange ${exchange} was left on the broker: ${error.message}.`);
      });
    }
  }

  close(): Promise<void> {
    return hangUp(this.connection);
  }

  /** A queue that is named for the run is the run's, whichever shard declared it. */
  #isPrivate(kind: Source['kind'], name: string): boolean {
    const { queue, mirror = '', extraQueues } = this.#run.workload.topology;
    if (extraQueues?.includes(name)) return false;
    return kind === 'replies' || isNamedForRun(kind === 'mirror' ? mirror : queue);
  }

  #checkUnmanaged({ plan }: Path): void {
    const { exchange, queueType, arguments: settings, declare, keep } = this.#run.workload.topology;
    const { product } = this.connection.broker;
    if (exchange !== '' || (declare && (queueType !== 'classic' || Object.keys(settings).length > 0))) {
      throw new WorkloadError(
        `${product} has no exchanges, queue types or queue arguments that a client can declare: name only a queue`,
      );
    }
    if (declare && keep !== true && plan === this.#run.plan.paths[0]) {
      this.#run.notes.add(
        `${product} makes a queue on first use and lets no client delete it, so ${plan.queue} may remain.`,
      );
    }
  }

  #noteEarlierUse(source: Source, { messageCount, consumerCount }: Exclude<QueueState, string>): void {
    // The other shards' doings cannot be told from a stranger's.
    if (this.#run.shard.count > 1 || !this.knowsDepth) return;
    source.depthBefore = messageCount;
    if (consumerCount > 0) source.end.doubt = `consumers outside the run read ${source.queue} too`;
  }

  async #declare({ plan }: Path, { kind, queue }: Source, isNew: boolean): Promise<void> {
    const { topology } = this.#run.workload;
    const { exchange, bindingKey } = plan;
    if (kind === 'mirror' && exchange === '') {
      throw new WorkloadError(
        'topology.mirror: on this broker a mirror is a second bound queue, so name an exchange or an exchangeType',
      );
    }
    let doing = `declare the queue ${queue}`;
    try {
      const settings = kind === 'replies' ? {} : { type: topology.queueType, arguments: topology.arguments };
      if (isNew || !topology.reuse) await this.#session.declareQueue(queue, settings);
      if (isNew || this.#isPrivate(kind, queue)) this.#madeQueues.add(queue);
      if (kind === 'replies' || exchange === '') return;
      doing = `declare the exchange ${exchange}`;
      if (topology.declare) await this.#declareExchange(exchange);
      doing = `bind ${queue} to ${exchange}`;
      await this.#session.bindQueue({ queue, exchange, key: bindingKey, arguments: topology.bindingArguments });
    } catch (error) {
      throw asWorkloadError(error, doing);
    }
  }

  /** False if the broker cannot tell. */
  #lacks(exchange: string): Promise<boolean> {
    return this.#session.checkExchange(exchange).then(
      () => false,
      (error) => hasCode(error, 'NOT_FOUND'),
    );
  }

  async #declareExchange(exchange: string): Promise<void> {
    const { topology } = this.#run.workload;
    if (exchange.startsWith('amq.') || this.#knownExchanges.has(exchange) || topology.exchangeType === 'default')
      return;
    const isNew = await this.#lacks(exchange);
    if (isNew || !topology.reuse) await this.#session.declareExchange(exchange, { type: topology.exchangeType });
    this.#knownExchanges.add(exchange);
    if (isNew || isNamedForRun(topology.exchange)) this.#madeExchanges.add(exchange);
  }

  /** Says why not, if the queue stays. */
  async #remove(path: Path, { queue, kind, received }: Source): Promise<string | undefined> {
    const { shard } = this.#run;
    const state = await this.inspect(queue);
    if (state === 'missing') return undefined;
    if (typeof state === 'string') return 'the broker did not answer';
    if (state.consumerCount > 0) return 'it still has consumers';
    const ours = path.published * shard.count - (shard.count === 1 && this.knowsDepth ? received.consumed : 0);
    const holdsOthers =
      this.#run.stopped?.reason === 'foreign'
        ? received.foreign > 0
        : !this.#isPrivate(kind, queue) && state.messageCount > ours;
    if (holdsOthers) return 'it holds messages that this run did not send';
    return within(ANSWER_TIMEOUT_MS, this.#session.deleteQueue(queue)).then(
      () => undefined,
      (error: Error) => error.message,
    );
  }
}
