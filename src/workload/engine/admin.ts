import { AmqpError, type Connection, connect, type QueueBinding, type Session } from '../../index.js';
import { isConsumer } from '../result/helpers.js';
import type { Part } from '../result/schema.js';
import { WorkloadError } from '../spec/error.js';
import { EVERY_KEY } from '../spec/routing.js';
import { isNamedForRun } from '../spec/topology.js';
import { closeConnection, connectOptions } from './client.js';
import { doneBy, type Path, type Source } from './path.js';
import type { RunState } from './run-state.js';
import { within } from './waiting.js';

const ANSWER_TIMEOUT_MS = 10_000;
const IN_USE = 'it still has consumers';

type Found = { kind: 'found'; messageCount: number; consumerCount: number };

/** What the broker said of a queue. `refused` will not change; `unavailable` may, as when the queue's node is down. */
export type QueueAnswer =
  Found | { kind: 'missing' | 'unsupported' } | { kind: 'refused' | 'unavailable'; why: string; error?: unknown };

const NO_ANSWER = { kind: 'unavailable', why: 'the broker did not answer' } as const;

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

function cannotCheck(queue: string, error: unknown): unknown {
  const silence = `the broker said nothing of the queue ${queue} for 10 s; RabbitMQ does that while the queue's node is down`;
  if (error === undefined) return new AmqpError('TIMEOUT', 'connection', silence);
  if (!(error instanceof AmqpError) || error.scope === 'connection') return error;
  return new WorkloadError(`cannot check the queue ${queue}: ${error.message}`, { cause: error });
}

function queueSettings({ workload: { topology }, deadLetters }: Source) {
  const deadLettering = deadLetters && { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': deadLetters.queue };
  return { type: topology.queueType, arguments: { ...topology.arguments, ...deadLettering } };
}

function bindingKeysOf({ plan, traffic }: Path, { bindingKeys }: Source): string[] {
  const sent = traffic.keys.length > 0 ? traffic.keys : [plan.routingKey];
  return bindingKeys.flatMap((key) => (key === EVERY_KEY ? sent : key));
}

/** No other connection may touch an exclusive queue, so its consumer declares it, and the run never learns its depth. */
export async function declareExclusive(session: Session, path: Path, source: Source): Promise<void> {
  const { queue, workload } = source;
  const { exchange } = path.plan;
  try {
    await session.declareQueue(queue, { ...queueSettings(source), exclusive: true });
    for (const key of exchange === '' ? [] : bindingKeysOf(path, source))
      await session.bindQueue({ queue, exchange, key, arguments: workload.topology.bindingArguments });
  } catch (error) {
    throw asWorkloadError(error, `declare the exclusive queue ${queue}`);
  }
}

/** Declares the topology, looks at its queues and removes what it made, on a connection that no alarm will block. */
export class Admin {
  readonly connection: Connection;
  readonly #run: RunState;
  readonly #session: Session;
  readonly #madeQueues = new Set<string>();
  readonly #madeExchanges = new Set<string>();
  /** By queue. */
  readonly #madeBindings = new Map<string, QueueBinding[]>();
  readonly #knownExchanges = new Set<string>();
  /** False for a broker that makes a queue on first use and tells nothing of it, as ActiveMQ does. */
  #managed = true;
  #unreachableUntil = 0;
  #existingType: string | undefined;

  private constructor(run: RunState, connection: Connection, session: Session) {
    this.#run = run;
    this.connection = connection;
    this.#session = session;
  }

  static async open(run: RunState): Promise<Admin> {
    const { protocol, publishers, consumers } = run.plan.flows[0]?.workload ?? run.workload;
    const wanted =
      run.workload.protocol ??
      (run.plan.flows.length > 1 ? undefined : (protocol ?? publishers.protocol ?? consumers.protocol));
    const connection = await connect(run.workload.broker ?? [], connectOptions(run, 'topology', wanted));
    try {
      return new Admin(run, connection, await connection.openSession());
    } catch (error) {
      await closeConnection(connection);
      throw error;
    }
  }

  /** What `prepare` has learnt of the broker's queues. */
  get findings(): Pick<Part['broker'], 'declarations' | 'queueType'> {
    return {
      ...(!this.#managed && { declarations: false }),
      ...(this.#existingType && { queueType: this.#existingType }),
    };
  }

  /** Asks about a queue, and waits for as long as the client does. */
  async check(queue: string): Promise<QueueAnswer> {
    if (!this.#managed) return this.connection.state === 'open' ? { kind: 'unsupported' } : NO_ANSWER;
    try {
      const { messageCount, consumerCount } = await this.#session.checkQueue(queue);
      return { kind: 'found', messageCount, consumerCount };
    } catch (error) {
      const { message: why, retryable } = error as AmqpError;
      // RabbitMQ also says NOT_FOUND of a queue whose node is down. The client marks that as retryable.
      if (hasCode(error, 'NOT_FOUND') && !retryable) return { kind: 'missing' };
      if (hasCode(error, 'ACCESS_REFUSED', 'RESOURCE_LOCKED')) return { kind: 'refused', why, error };
      if (!hasCode(error, 'UNSUPPORTED')) return { kind: 'unavailable', why, error };
      this.#managed = false;
      return { kind: 'unsupported' };
    }
  }

  /** Like `check`, but gives up after 10 s. That wait is made once, and not again for each of a thousand queues. */
  async inspect(queue: string): Promise<QueueAnswer> {
    if (Date.now() < this.#unreachableUntil) return NO_ANSWER;
    const answer = await within(ANSWER_TIMEOUT_MS, this.check(queue));
    if (answer === undefined) this.#unreachableUntil = Date.now() + ANSWER_TIMEOUT_MS;
    return answer ?? NO_ANSWER;
  }

  async prepare(path: Path): Promise<void> {
    const { notes } = this.#run;
    const { topology } = path.plan.workload;
    if (!topology.declare && path.plan.exchange !== '' && (await this.#lacks(path.plan.exchange))) {
      throw new WorkloadError(`the exchange ${path.plan.exchange} does not exist, and topology.declare is false`);
    }
    if ((path.sources.length === 0 || topology.exclusive) && topology.declare) {
      await this.#declareExchange(path.plan).catch((error) => {
        throw asWorkloadError(error, `declare the exchange ${path.plan.exchange}`);
      });
    }
    for (const source of path.sources) {
      const { topology } = source.workload;
      if (topology.exclusive && source.kind !== 'replies') continue;
      const declares =
        topology.declare || source.kind === 'replies' || (topology.queuePerConsumer && source.kind === 'queue');
      // A run that only publishes to an existing exchange need not name a queue, and then knows of none.
      if (!declares && isNamedForRun(topology.queue) && source.kind === 'queue') continue;
      const answer = await this.inspect(source.queue);
      if (answer.kind === 'unavailable') throw cannotCheck(source.queue, answer.error);
      if (!this.#managed) return this.#checkUnmanaged(path);
      if (declares) await this.#declare(path, source, answer.kind === 'missing');
      else if (answer.kind === 'missing' && (source.consumers > 0 || path.plan.exchange === '')) {
        throw new WorkloadError(`the queue ${source.queue} does not exist, and topology.declare is false`);
      }
      const isFirst = source === path.sources[0] && path.plan === this.#run.plan.paths[0];
      if (isFirst && answer.kind === 'found' && (!declares || topology.reuse)) await this.#learnType(source);
      const exists = answer.kind === 'found' || (declares && answer.kind === 'missing');
      // Copies are alike, but flows and subscribers are not.
      const learnt = isFirst || source.workload === this.#run.workload ? this.#existingType : undefined;
      // A stream keeps what has been read, so its count is no depth.
      source.hasDepth = exists && ((learnt ?? topology.queueType) !== 'stream' || source.kind === 'replies');
      if (answer.kind === 'found' && source.hasDepth) this.#noteEarlierUse(source, answer);
      if (answer.kind === 'refused' && isFirst)
        notes.add(`The broker would not tell the depth of ${source.queue}: ${answer.why}.`);
    }
  }

  /**
   * Deletes only what this run made, and no queue that is in use or may hold someone else's messages. A run that was
   * `abandoned` before its first message has nothing worth keeping.
   */
  async cleanUp(paths: readonly Path[], abandoned = false): Promise<void> {
    const { notes, shard } = this.#run;
    const staying = new Set<string>();
    for (const path of paths) {
      const keep = !abandoned && path.plan.workload.topology.keep;
      if (keep) staying.add(path.plan.exchange);
      for (const source of path.sources) {
        if (keep === true && source.kind !== 'replies') continue;
        const made = this.#madeQueues.delete(source.queue);
        const why = made ? await this.#remove(path, source) : undefined;
        // A queue that stays must not go on filling, unless other shards are still reading it.
        if (!made || (why && (why !== IN_USE || shard.count === 1))) await this.#unbind(source.queue);
        if (why) staying.add(path.plan.exchange);
        if (why && shard.count === 1) notes.add(`The queue ${source.queue} was left on the broker: ${why}.`);
      }
    }
    for (const exchange of [...this.#madeExchanges].filter((name) => !staying.has(name))) {
      await within(ANSWER_TIMEOUT_MS, this.#session.deleteExchange(exchange)).catch((error: Error) => {
        if (!hasCode(error, 'NOT_FOUND'))
          notes.add(`The exchange ${exchange} was left on the broker: ${error.message}.`);
      });
    }
  }

  close(): Promise<void> {
    return closeConnection(this.connection);
  }

  /** A queue that is named for the run is the run's, whichever shard declared it. */
  #isPrivate({ kind, queue: name, workload }: Source): boolean {
    const { queue, mirror = '', extraQueues } = workload.topology;
    if (extraQueues?.includes(name)) return false;
    return kind === 'replies' || isNamedForRun(kind === 'mirror' ? mirror : queue);
  }

  #checkUnmanaged({ plan }: Path): void {
    const { exchange, queueType, arguments: settings, declare, keep } = plan.workload.topology;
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

  /** Only the first queue is asked about, because over 0-9-1 the broker logs each question as an error. */
  async #learnType({ queue, workload }: Source): Promise<void> {
    const { topology, consumers } = workload;
    this.#existingType = await within(
      ANSWER_TIMEOUT_MS,
      this.#session.queueType(queue).catch(() => undefined),
    );
    // Each reader of a stream gets every message, which the ledger of a queue would count as duplicates.
    if (this.#existingType === 'stream' && topology.queueType !== 'stream' && consumers.count > 1)
      throw new WorkloadError(`${queue} is a stream: set topology.queueType to stream (--queue-type stream)`);
  }

  #noteEarlierUse(source: Source, { messageCount, consumerCount }: Found): void {
    source.depthBefore = messageCount;
    // The other shards' consumers cannot be told from a stranger's.
    if (consumerCount > 0 && this.#run.shard.count === 1)
      source.end.doubt = `consumers outside the run read ${source.queue} too`;
  }

  async #declare(path: Path, source: Source, isNew: boolean): Promise<void> {
    const { plan } = path;
    const { kind, queue, workload } = source;
    const { topology } = workload;
    const { exchange } = plan;
    // A broker with topics takes no bindings, so there its own configuration must feed the mirror.
    const { protocol, dialect } = this.connection;
    if (kind === 'mirror' && exchange === '' && !(protocol === '1.0' && dialect.hasTopics)) {
      throw new WorkloadError(
        'topology.mirror: on this broker a mirror is a second bound queue, so name an exchange or an exchangeType',
      );
    }
    let doing = `declare the queue ${queue}`;
    try {
      const settings = kind === 'replies' ? {} : queueSettings(source);
      if (isNew || !topology.reuse) await this.#session.declareQueue(queue, settings);
      if (isNew || (this.#isPrivate(source) && topology.keep !== true)) this.#madeQueues.add(queue);
      if (kind === 'replies' || exchange === '') return;
      doing = `declare the exchange ${exchange}`;
      if (topology.declare) await this.#declareExchange(plan);
      doing = `bind ${queue} to ${exchange}`;
      for (const key of bindingKeysOf(path, source)) await this.#bind(source, exchange, key);
    } catch (error) {
      throw asWorkloadError(error, doing);
    }
  }

  /**
   * The broker does not say whether a binding already existed, so removing ours could remove someone else's. An extra
   * argument makes ours a separate binding that routes the same way, and that one is safe to remove.
   */
  async #bind({ queue, workload }: Source, exchange: string, key: string): Promise<void> {
    const { runId, shard, notes } = this.#run;
    const { bindingArguments, keep, reuse } = workload.topology;
    const surelyNew = this.#madeQueues.has(queue) || this.#madeExchanges.has(exchange);
    // A reused exchange may be of a type that reads its bindings' arguments, or vanish with its last binding.
    const marked = !surelyNew && keep !== true && !reuse && !String(bindingArguments['x-match']).endsWith('-with-x');
    const mark = marked && { 'x-amqpwire-run': `${runId}/${shard.index + 1}` };
    const binding = { queue, exchange, key, arguments: { ...bindingArguments, ...mark } };
    await this.#session.bindQueue(binding);
    if (!this.#madeBindings.has(queue)) this.#madeBindings.set(queue, []);
    if (marked || (surelyNew && !reuse)) this.#madeBindings.get(queue)?.push(binding);
    else if (!surelyNew) notes.add(`The queue ${queue} stays bound to ${exchange} with the key "${key}".`);
  }

  async #unbind(queue: string): Promise<void> {
    const bindings = this.#madeBindings.get(queue) ?? [];
    this.#madeBindings.delete(queue);
    for (const binding of bindings) await this.#unbindOne(binding);
  }

  async #unbindOne(binding: QueueBinding): Promise<void> {
    const gone = this.#session.unbindQueue(binding).then(
      () => true,
      (error) => hasCode(error, 'NOT_FOUND'),
    );
    const patience = Date.now() < this.#unreachableUntil ? 0 : ANSWER_TIMEOUT_MS;
    const answer = await within(patience, gone);
    if (answer === undefined && patience > 0) this.#unreachableUntil = Date.now() + ANSWER_TIMEOUT_MS;
    if (!answer)
      this.#run.notes.add(`The run's binding of ${binding.queue} to ${binding.exchange} could not be removed.`);
  }

  /** False if the broker cannot tell. */
  #lacks(exchange: string): Promise<boolean> {
    return this.#session.checkExchange(exchange).then(
      () => false,
      (error) => hasCode(error, 'NOT_FOUND'),
    );
  }

  async #declareExchange({ exchange, workload: { topology } }: Path['plan']): Promise<void> {
    if (exchange.startsWith('amq.') || this.#knownExchanges.has(exchange) || topology.exchangeType === 'default')
      return;
    const isNew = await this.#lacks(exchange);
    if (isNew || !topology.reuse)
      await this.#session.declareExchange(exchange, {
        type: topology.exchangeType,
        arguments: topology.exchangeArguments,
      });
    this.#knownExchanges.add(exchange);
    if (isNew || (isNamedForRun(topology.exchange) && !topology.keep)) this.#madeExchanges.add(exchange);
  }

  /** Says why not, if the queue stays. */
  async #remove(path: Path, source: Source): Promise<string | undefined> {
    const { queue, received, hasDepth, workload } = source;
    const { shard, outages } = this.#run;
    const state = await this.inspect(queue);
    if (state.kind !== 'found') return 'why' in state ? state.why : undefined;
    // RabbitMQ goes on counting the consumers of a node that died. On the run's own queue, those are ours.
    const lost = outages.filter(isConsumer).length;
    const stale = shard.count === 1 && this.#isPrivate(source) ? lost * workload.consumers.sessionsPerConnection : 0;
    if (state.consumerCount > stale) return IN_USE;
    const neverQueued = path.ledger.total((sent) => sent.returned + sent.notSent);
    const left = hasDepth ? doneBy(source) : 0;
    const ours = shard.count === 1 ? path.sent.published - neverQueued - left : path.sent.published * shard.count;
    const { foreign, acks } = workload.consumers;
    const putBack = received.foreign > 0 && foreign !== 'take' && acks && hasDepth;
    if (putBack || (!this.#isPrivate(source) && state.messageCount > ours))
      return 'it holds messages that this run did not send';
    return within(ANSWER_TIMEOUT_MS, this.#session.deleteQueue(queue)).then(
      (count) => (count === undefined ? NO_ANSWER.why : undefined),
      (error: Error) => error.message,
    );
  }
}
