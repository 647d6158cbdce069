import type { Protocol } from '../codec/message.js';
import { SessionGroup } from '../connection/session-group.js';
import type { CallOptions } from '../dialects/topology.js';
import type { BrokerInfo } from '../session/carrier.js';
import type { Source, Target } from '../session/endpoints.js';
import type { Transaction } from '../session/links.js';
import { AmqpError, causedBy, invalidArgument } from '../support/errors.js';
import { checkKeys, checkRange, checkTypes } from '../support/options.js';
import { type Signal, Stop } from '../support/signal.js';
import { type CloseOptions, noop, untilDeadline, within } from '../support/waiting.js';
import type { Consumer } from './consumer.js';
import type { ConsumeOptions, MessagesOptions, QueueDeclaration } from './consumer-options.js';
import { Delivery, type DeliveryOwner } from './delivery.js';
import { type Handler, HandlerConsumer } from './handler-consumer.js';
import type { LinkHost, SessionHost } from './host.js';
import { MessageStream } from './message-stream.js';
import { Publisher } from './publisher.js';
import type { PublisherOptions } from './publisher-options.js';
import { Lifecycle, type Lost } from './recovery/lifecycle.js';
import { shutDown } from './shutdown.js';
import { TopologyCalls } from './topology-calls.js';

export interface SessionOptions extends CallOptions {
  /** Sends and accepts take effect only at `commit`. A send then resolves once it is part of the transaction. */
  transactional?: boolean | undefined;
}

/** Even with recovery off, a session outlives a channel that the broker closed over one bad call. */
const REOPENING = { minDelay: 100, maxDelay: 5000, refusalTimeout: 0 };

/** Publishers and consumers that open and close together. Any number of sessions share a connection. */
export class Session<P extends Protocol = Protocol> extends TopologyCalls {
  /** @internal */
  readonly publishers = new Set<Publisher>();
  /** @internal */
  readonly consumers = new Set<Consumer>();
  private readonly options: SessionOptions;
  private readonly lifecycle: Lifecycle<SessionGroup>;
  private readonly linkHost: LinkHost;
  /** The break that cut the present transaction in two. */
  private interruption: AmqpError | undefined = undefined;
  private sharedPrefetch = 0;

  /** @internal */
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
      session: this as Session,
      group: (signal) => this.lifecycle.get(signal),
      has: (handle) => this.publishers.has(handle as Publisher) || this.consumers.has(handle as Consumer),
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

  /** The number of the session's first channel, which its first publisher or consumer takes. None during a break. */
  get channel(): number | undefined {
    return this.lifecycle.current?.channel;
  }

  /** Resolves when the session has closed: to nothing if it was asked to, else to the reason. */
  get closed(): Promise<AmqpError | undefined> {
    return this.lifecycle.closed;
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
    const owner: DeliveryOwner = {
      presettled,
      isStream: false,
      settled: noop,
      failed: (delivery) => delivery.modify({ failed: true }),
    };
    return this.callGroup('getting a message', options, async (group, abandoned) => {
      let delivery: Delivery | undefined;
      let failure: AmqpError | undefined;
      await group.get(this.current(queue), presettled, {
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
    return this.callGroup('recovering', options, async (group) => {
      await Promise.all(group.channels('recover').map((channel) => channel.recover()));
    });
  }

  /** 0-9-1: limits the unsettled deliveries of all this session's consumers together. Call it before opening them. */
  qos(prefetch: number, options: CallOptions = {}): Promise<void> {
    return this.callGroup('setting the prefetch', options, async (group) => {
      await group.qos(checkRange('prefetch', prefetch, 0, 65_535, 'session'));
      this.sharedPrefetch = prefetch;
    });
  }

  /** 0-9-1: asks the broker to stop or restart deliveries on this session. RabbitMQ does not stop. */
  flow(active: boolean, options: CallOptions = {}): Promise<void> {
    return this.callGroup('setting the flow', options, async (group) => {
      await Promise.all(group.channels('flow').map((channel) => channel.flow(active)));
    });
  }

  /** Stops deliveries, waits for running handlers and then for pending confirms until the deadline, and closes. */
  close(options: CloseOptions = {}): Promise<void> {
    return this.lifecycle.close(options, (deadline) => shutDown(() => [this as Session], deadline));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** @internal */
  async open(): Promise<void> {
    const { signal } = this.options;
    await this.lifecycle.start({ doing: 'opening a session', scope: 'session', timeout: this.host.timeout, signal });
  }

  /** @internal Frees a channel number for another session, or returns nothing if it cannot now. */
  shrink(): Promise<void> | undefined {
    const areIdle = [...this.publishers].every((publisher) => publisher.isIdle);
    const awaitsReplies = [...this.consumers].some(({ source }) => 'directReplyTo' in source);
    return areIdle && !awaitsReplies ? this.lifecycle.current?.shrink() : undefined;
  }

  /** @internal Ends at once. `reason` is left out when the user asked for it. */
  async end(reason: AmqpError | undefined, deadline?: Signal): Promise<void> {
    const links = Promise.all([...this.consumers, ...this.publishers].map((handle) => handle.end(reason)));
    const group = this.lifecycle.end(reason);
    if (deadline !== undefined && !deadline.aborted) await untilDeadline(deadline, links);
    this.host.forget(this as Session);
    await group?.close();
  }

  protected async call<T>(doing: string, options: CallOptions, work: (signal: Signal) => Promise<T>): Promise<T> {
    if (this.lifecycle.isClosed) throw this.lifecycle.closedError;
    const abandoned = new Stop();
    try {
      const wait = { doing, scope: 'session', timeout: this.host.timeout, signal: options.signal } as const;
      return await within(wait, () => work(abandoned));
    } catch (error) {
      abandoned.abort();
      throw error;
    }
  }

  private async attach(lost: Lost, signal: Signal): Promise<SessionGroup> {
    const group = new SessionGroup(await this.host.channelSource(signal), lost, this.sharedPrefetch);
    await group.open(this.options.transactional === true);
    return group;
  }

  private async openLink<T extends Publisher | Consumer>(handle: T, handles: Set<T>): Promise<void> {
    handles.add(handle);
    try {
      if (this.lifecycle.isClosed) throw this.lifecycle.closedError;
      await handle.open();
    } catch (error) {
      void handle.end(error as AmqpError);
      throw error;
    }
  }

  private callGroup<T>(
    doing: string,
    options: CallOptions,
    work: (group: SessionGroup, abandoned: Signal) => Promise<T>,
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
