import type { Protocol } from '../codec/message.js';
import { SessionGroup } from '../connection/session-group.js';
import type { BrokerInfo, Dialect } from '../dialects/dialect.js';
import type { Source, Target } from '../session/endpoints.js';
import type { Lost, Transaction } from '../session/links.js';
import { AmqpError, causedBy, invalidArgument } from '../support/errors.js';
import { checkKeys, checkRange, checkTypes } from '../support/options.js';
import { noop, untilDeadline, within } from '../support/waiting.js';
import type { CallOptions, CloseOptions } from './api/common.js';
import type { ConsumeOptions, Handler, MessagesOptions } from './api/consumer.js';
import type { QueueDeclaration, Session, SessionOptions } from './api/session.js';
import type { ClientConsumer } from './consumer.js';
import { ClientDelivery, type DeliveryOwner } from './delivery.js';
import { HandlerConsumer } from './handler-consumer.js';
import type { LinkHost, SessionHost } from './host.js';
import { ClientMessageStream } from './message-stream.js';
import { OrderedConsumer } from './ordered-consumer.js';
import { ClientPublisher } from './publisher.js';
import type { AnyPublisherOptions } from './publisher-options.js';
import { Lifecycle } from './recovery/lifecycle.js';
import { shutDown } from './shutdown.js';
import { TopologyCalls } from './topology-calls.js';

/** Even with recovery off, a session outlives a channel that the broker closed over one bad call. */
const REOPENING = { minDelay: 100, maxDelay: 5000, refusalTimeout: 0 };

export class ClientSession extends TopologyCalls implements Session {
  readonly publishers = new Set<ClientPublisher>();
  readonly consumers = new Set<ClientConsumer>();
  private readonly options: SessionOptions;
  private readonly lifecycle: Lifecycle<SessionGroup>;
  private readonly linkHost: LinkHost;
  /** The break that cut the present transaction in two. */
  private interruption: AmqpError | undefined = undefined;
  private sharedPrefetch = 0;

  constructor(host: SessionHost, options: SessionOptions) {
    super(host);
    checkKeys('session options', options, ['transactional', 'signal'], 'session');
    checkTypes(options, 'boolean', ['transactional'], 'session');
    this.options = options;
    this.lifecycle = new Lifecycle(
      {
        scope: 'session',
        open: (lost, signal) => this.attach(lost, signal),
        discard: (group) => void group.close(),
        lost: (error) => {
          this.interruption = error;
        },
        refused: (error) => host.report(error),
        gaveUp: (error) => void this.end(error),
      },
      host.recovery ?? REOPENING,
    );
    this.linkHost = {
      connection: host,
      session: this,
      group: (signal) => this.lifecycle.get(signal),
      has: (handle) => this.publishers.has(handle as ClientPublisher) || this.consumers.has(handle as ClientConsumer),
      forget: (handle) =>
        this.publishers.delete(handle as ClientPublisher) || this.consumers.delete(handle as ClientConsumer),
    };
    host.record.sessionOpened(this, () => {
      for (const publisher of this.publishers) publisher.followQueue();
    });
  }

  get protocol(): Protocol {
    return this.host.protocol;
  }

  get broker(): BrokerInfo {
    return this.host.broker;
  }

  get dialect(): Dialect {
    return this.host.dialect;
  }

  get channel(): number | undefined {
    return this.lifecycle.current?.channel;
  }

  get closed(): Promise<AmqpError | undefined> {
    return this.lifecycle.closed;
  }

  async publisher(target: Target, options: AnyPublisherOptions = {}): Promise<ClientPublisher> {
    if (options.atLeastOnce && this.options.transactional) {
      throw invalidArgument('atLeastOnce cannot be used in a transaction, which a break rolls back', 'link');
    }
    const publisher = new ClientPublisher(this.linkHost, target, options);
    await this.openLink(publisher, this.publishers);
    return publisher;
  }

  async consume<T = unknown>(
    source: Source | QueueDeclaration,
    handler: Handler<T>,
    options?: ConsumeOptions<T>,
  ): Promise<ClientConsumer> {
    const Kind = options?.orderBy === undefined ? HandlerConsumer : OrderedConsumer;
    const consumer = new Kind(this.linkHost, source, handler as Handler, (options ?? {}) as ConsumeOptions);
    await this.openLink(consumer, this.consumers);
    return consumer;
  }

  messages<T = unknown>(source: Source | QueueDeclaration, options?: MessagesOptions<T>): ClientMessageStream<T> {
    const stream = new ClientMessageStream(this.linkHost, source, (options ?? {}) as MessagesOptions<T>);
    this.openLink(stream, this.consumers).catch(noop);
    return stream;
  }

  commit(options: CallOptions = {}): Promise<void> {
    return this.endTransaction('committing', options, async (transaction, interruption) => {
      if (interruption !== undefined) {
        await transaction.rollback().catch(noop);
        const meaning = `the transaction was rolled back by a break: ${interruption.message}`;
        throw new AmqpError('ROLLED_BACK', 'session', meaning, { cause: interruption });
      }
      await transaction.commit().catch((error: AmqpError) => {
        if (this.interruption === undefined) throw error;
        this.interruption = undefined;
        throw causedBy(error, 'IN_DOUBT', 'session', 'the transaction may or may not have been committed');
      });
    });
  }

  rollback(options: CallOptions = {}): Promise<void> {
    return this.endTransaction('rolling back', options, (transaction) => transaction.rollback());
  }

  get(
    queue: string,
    options: CallOptions & { settle?: 'manual' | 'none' | undefined } = {},
  ): Promise<ClientDelivery | undefined> {
    const presettled = options.settle === 'none';
    const owner: DeliveryOwner = {
      presettled,
      isStream: false,
      settled: noop,
      failed: (delivery) => delivery.modify({ failed: true }),
    };
    return this.callGroup('getting a message', options, async (group, abandoned) => {
      let delivery: ClientDelivery | undefined;
      let failure: AmqpError | undefined;
      await group.get(this.current(queue), presettled, {
        delivered: (link, message, receipt) => {
          delivery = new ClientDelivery(owner, link, message, receipt);
        },
        lost: (error) => {
          failure = error;
        },
      });
      if (failure !== undefined) throw failure;
      if (presettled || abandoned.aborted) delivery?.settle('requeue');
      return delivery;
    });
  }

  recover(options: CallOptions = {}): Promise<void> {
    return this.callGroup('recovering', options, async (group) => {
      await Promise.all(group.channels('recover').map((channel) => channel.recover()));
    });
  }

  qos(prefetch: number, options: CallOptions = {}): Promise<void> {
    return this.callGroup('setting the prefetch', options, async (group) => {
      await group.qos(checkRange('prefetch', prefetch, 0, 65_535, 'session'));
      this.sharedPrefetch = prefetch;
    });
  }

  flow(active: boolean, options: CallOptions = {}): Promise<void> {
    return this.callGroup('setting the flow', options, async (group) => {
      await Promise.all(group.channels('flow').map((channel) => channel.flow(active)));
    });
  }

  close(options: CloseOptions = {}): Promise<void> {
    return this.lifecycle.close(options, (deadline) => shutDown(this.lifecycle, () => [this], deadline));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async open(): Promise<void> {
    const { signal } = this.options;
    await this.lifecycle.start({ doing: 'opening a session', scope: 'session', timeout: this.host.timeout, signal });
  }

  /** Call when a close has seen the last handler end. */
  beginFlushing(): void {
    this.lifecycle.beginFlushing();
  }

  /** Frees a channel number for another session, or returns nothing if it cannot now. */
  shrink(): Promise<void> | undefined {
    const areIdle = [...this.publishers].every((publisher) => publisher.isIdle);
    const awaitsReplies = [...this.consumers].some(({ source }) => 'directReplyTo' in source);
    return areIdle && !awaitsReplies ? this.lifecycle.current?.shrink() : undefined;
  }

  /** Ends at once. `reason` is left out when the user asked for it. */
  async end(reason: AmqpError | undefined, deadline?: AbortSignal): Promise<void> {
    const links = Promise.all([...this.consumers, ...this.publishers].map((handle) => handle.end(reason)));
    const group = this.lifecycle.end(reason);
    if (deadline !== undefined && !deadline.aborted) await untilDeadline(deadline, links);
    this.host.forget(this);
    await group?.close();
  }

  protected async call<T>(doing: string, options: CallOptions, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    if (this.lifecycle.isClosed) throw this.lifecycle.closedError;
    const abandoned = new AbortController();
    try {
      const wait = { doing, scope: 'session', timeout: this.host.timeout, signal: options.signal } as const;
      return await within(wait, () => work(abandoned.signal));
    } catch (error) {
      abandoned.abort();
      throw error;
    }
  }

  private async attach(lost: Lost, signal: AbortSignal): Promise<SessionGroup> {
    const group = new SessionGroup(await this.host.channelSource(signal), lost, this.sharedPrefetch);
    await group.open(this.options.transactional === true);
    return group;
  }

  private async openLink<T extends ClientPublisher | ClientConsumer>(handle: T, handles: Set<T>): Promise<void> {
    handles.add(handle);
    try {
      if (!this.lifecycle.mayOpenMore) throw this.lifecycle.closedError;
      await handle.open();
    } catch (error) {
      void handle.end(error as AmqpError);
      throw error;
    }
  }

  private callGroup<T>(
    doing: string,
    options: CallOptions,
    work: (group: SessionGroup, abandoned: AbortSignal) => Promise<T>,
  ): Promise<T> {
    return this.call(doing, options, async (signal) => work(await this.lifecycle.get(signal), signal));
  }

  private endTransaction(
    doing: string,
    options: CallOptions,
    work: (transaction: Transaction, interruption: AmqpError | undefined) => Promise<void>,
  ): Promise<void> {
    return this.call(doing, options, async (signal) => {
      if (!this.options.transactional) throw invalidArgument('open the session with transactional: true', 'session');
      await Promise.all([...this.publishers].map((publisher) => publisher.flushUntil(signal)));
      const { transaction } = await this.lifecycle.get(signal);
      const { interruption } = this;
      this.interruption = undefined;
      await work(transaction as Transaction, interruption);
    });
  }
}
