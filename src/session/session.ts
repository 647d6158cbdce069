import type { Protocol } from '../codec/message.js';
import { AmqpError, causedBy, closedError, invalidArgument } from '../errors.js';
import type { BrokerInfo } from './carrier.js';
import type { Consumer } from './consumer.js';
import type { ConsumeOptions, MessagesOptions, QueueDeclaration } from './consumer-options.js';
import { Delivery, type DeliveryOwner } from './delivery.js';
import type { Source, Target } from './endpoints.js';
import { type Handler, HandlerConsumer } from './handler-consumer.js';
import type { LinkHost, SessionHost } from './host.js';
import type { Channel091Calls, ProtocolSession, Transaction } from './links.js';
import { MessageStream } from './message-stream.js';
import { Publisher } from './publisher.js';
import type { PublisherOptions } from './publisher-options.js';
import { Keeper, type Lost } from './support/keeper.js';
import { checkKeys, checkRange, checkTypes } from './support/options.js';
import { type Signal, Stop } from './support/signal.js';
import { beforeDeadline, type CloseOptions, noop, Pending, untilDeadline, within } from './support/waiting.js';
import type { CallOptions } from './topology.js';
import { TopologyCalls } from './topology-calls.js';

export interface SessionOptions extends CallOptions {
  /** Sends and accepts take effect only at `commit`. A send then resolves once it is part of the transaction. */
  transactional?: boolean | undefined;
}

/** Even with recovery off, a session outlives a channel that the broker closed over one bad call. */
const REOPEN_BACKOFF = { minDelay: 100, maxDelay: 5000 };

/** A 0-9-1 channel or a 1.0 session. Any number of them share a connection. */
export class Session<P extends Protocol = Protocol> extends TopologyCalls {
  private readonly options: SessionOptions;
  private readonly keeper: Keeper<ProtocolSession>;
  private readonly linkHost: LinkHost;
  private readonly publishers = new Set<Publisher>();
  private readonly consumers = new Set<Consumer>();
  private readonly ended = new Pending<AmqpError | undefined>();
  private refusal: AmqpError | undefined = undefined;
  private closing: Promise<void> | undefined = undefined;
  private transaction: Transaction | undefined = undefined;
  /** The break that cut the present transaction in two. */
  private interruption: AmqpError | undefined = undefined;
  private channelPrefetch = 0;
  /** The broker closed this session alone, which ended its consumers and so their auto-delete queues. */
  private lostConsumers = false;

  /** @internal */
  constructor(host: SessionHost, options: SessionOptions) {
    super(host);
    checkKeys('session options', options, ['transactional', 'signal'], 'session');
    checkTypes(options, 'boolean', ['transactional'], 'session');
    this.options = options;
    this.keeper = new Keeper(
      {
        scope: 'session',
        open: (lost, signal) => this.attach(lost, signal),
        discard: (session) => void session.close(),
        lost: (error) => {
          this.interruption = error;
          this.lostConsumers = error.scope !== 'connection' && this.consumers.size > 0;
          // Not before the links have heard of it, or onError could write on the dead channel.
          if (this.lostConsumers) queueMicrotask(() => host.report(error));
        },
        gaveUp: (error) => void this.end(error),
      },
      host.recovery ?? REOPEN_BACKOFF,
    );
    this.linkHost = {
      connection: host,
      session: this as Session,
      protocolSession: (signal) => this.keeper.get(signal),
      forget: (handle) => this.publishers.delete(handle as Publisher) || this.consumers.delete(handle as Consumer),
    };
    host.record.sessionOpened(this, () => {
      for (const publisher of this.publishers) publisher.followQueue();
    });
  }

  get protocol(): P {
    return this.host.protocol as P;
  }

  get broker(): BrokerInfo {
    return this.host.broker;
  }

  /** The channel number in this session's frames, except during a break. */
  get channel(): number | undefined {
    return this.keeper.current?.channel;
  }

  /** @internal Its consumers' auto-delete queues may be gone until those are back. */
  get owesRestoration(): boolean {
    return this.lostConsumers && [...this.consumers].some((consumer) => !consumer.attached);
  }

  /** Resolves when the session has closed: to nothing if it was asked to, else to the reason. */
  get closed(): Promise<AmqpError | undefined> {
    return this.ended.promise;
  }

  async publisher(target: Target, options: PublisherOptions = {}): Promise<Publisher<P>> {
    if (options.atLeastOnce && this.options.transactional) {
      throw invalidArgument('atLeastOnce cannot be used in a transaction, which a break rolls back', 'link');
    }
    const publisher = new Publisher<P>(this.linkHost, target, options);
    await this.openLink(publisher as Publisher, this.publishers);
    return publisher;
  }

  async consume<T = unknown>(
    source: Source | QueueDeclaration,
    handler: Handler<T>,
    options?: ConsumeOptions<T, P>,
  ): Promise<Consumer> {
    const consumer = new HandlerConsumer(this.linkHost, source, handler as Handler, (options ?? {}) as ConsumeOptions);
    await this.openLink(consumer, this.consumers);
    return consumer;
  }

  /** Starts consuming at once. If that fails, the loop throws. */
  messages<T = unknown>(source: Source | QueueDeclaration, options?: MessagesOptions<T, P>): MessageStream<T> {
    const stream = new MessageStream(this.linkHost, source, (options ?? {}) as MessagesOptions<T>);
    this.openLink(stream, this.consumers).catch(noop);
    return stream;
  }

  /** Rejects as ROLLED_BACK if a break cut the transaction, and as IN_DOUBT if one cut the commit itself. */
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

  /** Undoes the sends since the last commit, and returns the deliveries accepted since to their queues. */
  rollback(options: CallOptions = {}): Promise<void> {
    return this.endTransaction('rolling back', options, (transaction) => transaction.rollback());
  }

  /** 0-9-1: takes one message, or resolves to nothing if the queue is empty. */
  get(
    queue: string,
    options: CallOptions & { settle?: 'manual' | 'none' | undefined } = {},
  ): Promise<Delivery | undefined> {
    const presettled = options.settle === 'none';
    const owner: DeliveryOwner = { presettled, settled: noop, failed: (delivery) => delivery.requeue() };
    return this.callChannel('getting a message', options, async (channel, abandoned) => {
      let delivery: Delivery | undefined;
      let failure: AmqpError | undefined;
      await channel.get(this.current(queue), presettled, {
        delivered: (link, message, receipt) => {
          delivery = new Delivery(owner, link, message, receipt);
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

  /** 0-9-1: has the broker requeue every delivery that is unsettled on this session. */
  recover(options: CallOptions = {}): Promise<void> {
    return this.callChannel('recovering', options, (channel) => channel.recover());
  }

  /** 0-9-1: limits the unsettled deliveries of all this session's consumers together. 0 lifts the limit. */
  qos(prefetch: number, options: CallOptions = {}): Promise<void> {
    return this.callChannel('setting the prefetch', options, async (channel) => {
      await channel.qos(checkRange('prefetch', prefetch, 0, 65_535, 'session'), true);
      this.channelPrefetch = prefetch;
    });
  }

  /** 0-9-1: asks the broker to stop or restart deliveries on this session. RabbitMQ does not stop. */
  flow(active: boolean, options: CallOptions = {}): Promise<void> {
    return this.callChannel('setting the flow', options, (channel) => channel.flow(active));
  }

  /** Stops deliveries, waits for running handlers and then for pending confirms until the deadline, and closes. */
  close(options: CloseOptions = {}): Promise<void> {
    this.closing ??= beforeDeadline(options, async (deadline) => {
      await this.finishConsuming(deadline);
      await this.finishPublishing(deadline);
      await untilDeadline(deadline, this.end(undefined));
    });
    return this.closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** @internal */
  async open(): Promise<void> {
    const { signal } = this.options;
    await this.keeper.start({ doing: 'opening a session', scope: 'session', timeout: this.host.timeout, signal });
  }

  /** @internal */
  async finishConsuming(deadline: Signal): Promise<void> {
    await Promise.all([...this.consumers].map((consumer) => consumer.finish(deadline)));
  }

  /** @internal */
  async finishPublishing(deadline: Signal): Promise<void> {
    this.refusal ??= closedError('session');
    await Promise.all([...this.publishers].map((publisher) => publisher.drain(deadline)));
  }

  /** @internal Ends at once. `reason` is left out when the user asked for it. */
  end(reason: AmqpError | undefined): Promise<void> | undefined {
    this.refusal ??= reason ?? closedError('session');
    for (const handle of [...this.consumers, ...this.publishers]) void handle.end(reason);
    const closed = this.keeper.stop(this.refusal)?.close();
    this.host.forget(this as Session);
    this.ended.resolve(reason);
    return closed;
  }

  protected async call<T>(doing: string, options: CallOptions, work: (signal: Signal) => Promise<T>): Promise<T> {
    if (this.refusal !== undefined) throw this.refusal;
    const abandoned = new Stop();
    try {
      const wait = { doing, scope: 'session', timeout: this.host.timeout, signal: options.signal } as const;
      return await within(wait, () => work(abandoned));
    } catch (error) {
      abandoned.abort();
      throw error;
    }
  }

  private async attach(lost: Lost, signal: Signal): Promise<ProtocolSession> {
    if (this.lostConsumers) await this.host.restoreAutoDeleted();
    const session = await this.host.openProtocolSession(lost, signal);
    try {
      if (this.options.transactional) this.transaction = await session.beginTransactions();
      if (this.channelPrefetch > 0) await session.only091?.qos(this.channelPrefetch, true);
      return session;
    } catch (error) {
      void session.close();
      throw error;
    }
  }

  private async openLink<T extends Publisher | Consumer>(handle: T, handles: Set<T>): Promise<void> {
    try {
      if (this.refusal !== undefined) throw this.refusal;
      handles.add(handle);
      await handle.open();
    } catch (error) {
      void handle.end(
        error === this.refusal || (error as AmqpError).code !== 'CLOSED' ? (error as AmqpError) : undefined,
      );
      throw error;
    }
  }

  private callChannel<T>(
    doing: string,
    options: CallOptions,
    work: (channel: Channel091Calls, abandoned: Signal) => Promise<T>,
  ): Promise<T> {
    return this.call(doing, options, async (signal) => {
      const { only091 } = await this.keeper.get(signal);
      if (only091 === undefined) throw new AmqpError('UNSUPPORTED', 'session', `${doing} like this needs AMQP 0-9-1`);
      return work(only091, signal);
    });
  }

  private endTransaction(
    doing: string,
    options: CallOptions,
    work: (transaction: Transaction, interruption: AmqpError | undefined) => Promise<void>,
  ): Promise<void> {
    return this.call(doing, options, async (signal) => {
      if (!this.options.transactional) throw invalidArgument('open the session with transactional: true', 'session');
      await Promise.all([...this.publishers].map((publisher) => publisher.flushUntil(signal)));
      await this.keeper.get(signal);
      const { interruption } = this;
      this.interruption = undefined;
      await work(this.transaction as Transaction, interruption);
    });
  }
}
