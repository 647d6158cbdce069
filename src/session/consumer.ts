import { AmqpError, asAmqpError, causedBy, closedError, invalidArgument, messageOf, withoutStack } from '../errors.js';
import {
  type AnyConsumeOptions,
  checkConsumeOptions,
  type Decoder,
  type QueueDeclaration,
} from './consumer-options.js';
import { Delivery } from './delivery.js';
import { checkSource, type Source } from './endpoints.js';
import { type Failure, FailureDesk, isWornOut } from './failure.js';
import type { LinkHost } from './host.js';
import type { CreditControl, IncomingLink, LinkState } from './links.js';
import type { ReceivedMessage } from './received-message.js';
import { probeStream, StreamPosition, startOf } from './stream-position.js';
import { Fifo } from './support/fifo.js';
import { Keeper, type Lost } from './support/keeper.js';
import { checkRange } from './support/options.js';
import { onAbort, type Signal } from './support/signal.js';
import { beforeDeadline, type CloseOptions, Gate, noop, Pending, untilDeadline, within } from './support/waiting.js';
import type { CallOptions } from './topology.js';

export interface ConsumerCloseOptions extends CloseOptions {
  /** Also ends the durable subscription, and discards what it holds. */
  unsubscribe?: boolean | undefined;
}

/** Keeps a link to a source open, and holds its deliveries until a handler or a loop takes them. */
export abstract class Consumer {
  readonly source: Source | QueueDeclaration;
  /** @internal */
  readonly presettled: boolean;
  protected readonly buffered = new Fifo<Delivery>();
  /** Whether deliveries may be handed out now. */
  protected flowing = false;
  protected readonly idle = new Gate();
  private readonly host: LinkHost;
  private readonly options: AnyConsumeOptions;
  private readonly decode: Decoder<unknown> | undefined;
  private readonly keeper: Keeper<IncomingLink>;
  private readonly ended = new Pending<AmqpError | undefined>();
  private state: 'opening' | 'open' | 'closing' | 'closed' = 'opening';
  private isPaused = false;
  private link: IncomingLink | undefined = undefined;
  private queueName: string | undefined = undefined;
  private position: StreamPosition | undefined = undefined;
  /** When it first attached, while nothing has shown whether its source is a stream. */
  private unsureSince: Date | undefined = undefined;
  private hasReceived = false;
  /** Redeliveries come first on a new link, so only until something fresh comes are they looked at. */
  private mayBeWorn = true;
  private desk: FailureDesk | undefined = undefined;
  private closing: Promise<void> | undefined = undefined;
  private unwatch = noop;

  /** @internal */
  constructor(host: LinkHost, source: Source | QueueDeclaration, options: AnyConsumeOptions) {
    if (!isDeclaration(source)) checkSource(source);
    checkConsumeOptions(options, host.connection.protocol);
    this.host = host;
    this.source = source;
    this.options = options;
    this.decode = options.decode;
    this.presettled = options.settle === 'none' || 'directReplyTo' in source;
    this.keeper = new Keeper(
      {
        scope: 'link',
        open: (lost, signal) => this.attach(lost, signal),
        discard: (link) => void link.close(false),
        opened: (link) => this.adopt(link),
        lost: (error) => this.detached(error),
        isPatient: () => host.connection.isRestoring,
        repair: ({ code }) => (code === 'NOT_FOUND' ? host.connection.restoreAutoDeleted() : undefined),
        gaveUp: (error) => this.fail(error),
      },
      host.connection.recovery,
    );
  }

  /** Resolves when the consumer has closed: to nothing if it was asked to, else to the reason. */
  get closed(): Promise<AmqpError | undefined> {
    return this.ended.promise;
  }

  /** What to put in `replyTo` to reach this consumer. For a temporary queue it changes after a break. */
  get address(): string | undefined {
    return this.link?.address;
  }

  /** The queue that is consumed, if the source is one. */
  get queue(): string | undefined {
    return this.queueName;
  }

  /** False during a break, and after closing. */
  get attached(): boolean {
    return this.keeper.current !== undefined;
  }

  get paused(): boolean {
    return this.isPaused;
  }

  /** Resolves when the consumer is attached, after waiting out any break. */
  async ready({ signal }: CallOptions = {}): Promise<void> {
    await this.keeper.get(signal);
  }

  /** Hands out nothing more until `resume`. What has already been prefetched stays here. */
  pause(): void {
    this.isPaused = true;
    this.keeper.current?.pause();
    this.updateFlow();
  }

  resume(): void {
    this.isPaused = false;
    if (this.state !== 'closing') this.keeper.current?.resume();
    this.updateFlow();
  }

  /** 1.0, with `credit: 'manual'`: lets the broker send `count` more messages. Credit does not outlive a break. */
  grant(count: number): void {
    if (this.options.credit !== 'manual') throw invalidArgument("grant needs the option credit: 'manual'", 'link');
    this.keeper.current?.credit?.grant(checkRange('credit', count, 1, 2 ** 30, 'link'));
  }

  /** 1.0: has the broker send what it has, within the credit, and give the rest of the credit up. */
  drain(options: CallOptions = {}): Promise<void> {
    return this.askLink('draining a link', options, (credit) => credit.drain());
  }

  /** 1.0: asks the broker how it sees the link. */
  echo(options: CallOptions = {}): Promise<LinkState> {
    return this.askLink('waiting for an echo', options, (credit) => credit.echo());
  }

  /** Stops deliveries and waits for running handlers until the deadline. What is unsettled goes back to the queue. */
  close(options: ConsumerCloseOptions = {}): Promise<void> {
    this.closing ??= beforeDeadline(options, async (deadline) => {
      await this.finish(deadline);
      await untilDeadline(deadline, this.end(undefined, options.unsubscribe));
    });
    return this.closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Whether any delivery is in the user's hands. */
  protected abstract get busy(): boolean;

  /** Hands out a delivery that has just come, or returns false to have it buffered. */
  protected abstract offer(delivery: Delivery): boolean;

  /** Hands out buffered deliveries. */
  protected abstract dispatch(): void;

  /** @internal */
  async open(): Promise<void> {
    const { signal } = this.options;
    const { timeout } = this.host.connection;
    await this.keeper.start({ doing: 'opening a consumer', scope: 'link', timeout, signal });
    if (this.state !== 'opening') return;
    this.unwatch = onAbort(signal, () => void this.close());
    if (signal?.aborted) void this.close();
    // The caller must hold the consumer before its handler first runs.
    setImmediate(() => {
      if (this.state === 'opening') this.state = 'open';
      this.updateFlow();
    });
  }

  /** @internal */
  async finish(deadline: Signal): Promise<void> {
    if (this.state !== 'closed') this.state = 'closing';
    this.updateFlow();
    await untilDeadline(deadline, this.keeper.current?.stop());
    while ((this.busy || (this.flowing && this.buffered.size > 0)) && !deadline.aborted) await this.idle.wait(deadline);
    await untilDeadline(deadline, this.desk?.close());
  }

  /** @internal Ends at once. `reason` is left out when the user asked for it. */
  end(reason: AmqpError | undefined, unsubscribe = false): Promise<void> | undefined {
    if (this.state === 'closed') return undefined;
    this.state = 'closed';
    this.flowing = false;
    this.buffered.drain();
    this.unwatch();
    void this.desk?.close();
    this.setQueue(undefined);
    this.host.forget(this);
    this.ended.resolve(reason);
    this.idle.open();
    return this.keeper.stop(reason ?? closedError('link'))?.close(unsubscribe);
  }

  /** @internal */
  settled(delivery: Delivery): void {
    this.position?.settled(delivery);
  }

  /** @internal */
  failed(delivery: Delivery, error: unknown, stage: Failure['stage'] = 'handler'): void {
    if (this.desk?.has(delivery)) return;
    const [code, what] =
      stage === 'decode' ? (['DECODE_FAILED', 'decoder'] as const) : (['HANDLER_FAILED', 'handler'] as const);
    const message = `a ${what} failed: ${messageOf(error)}`;
    this.report(withoutStack(() => new AmqpError(code, 'message', message, { cause: error })));
    if (!delivery.pending) return;
    const facts = { delivery, error, stage, queue: this.queueName, isStream: this.position !== undefined };
    this.refer(delivery, (desk) => desk.handle(facts));
  }

  /** Returns false if the delivery failed here, and must not be handed out. */
  protected prepare(delivery: Delivery): boolean {
    if (this.decode === undefined) return true;
    try {
      delivery.value = this.decode(delivery.message.body, delivery.message);
      return true;
    } catch (error) {
      this.failed(delivery, error, 'decode');
      if (this.presettled) delivery.settle('accept');
      return false;
    }
  }

  /** Whether a failure has taken the delivery out of the handler's hands. */
  protected hasFailed(delivery: Delivery): boolean {
    return this.desk?.has(delivery) === true;
  }

  private delivered(link: IncomingLink, message: ReceivedMessage, receipt: number): void {
    const delivery = new Delivery(this, link, message, receipt);
    if (!this.hasReceived) {
      this.hasReceived = true;
      if (StreamPosition.appliesTo(delivery)) this.position ??= new StreamPosition(undefined);
    }
    this.position?.delivered(delivery);
    if (!this.mayBeWorn || !this.renewed(delivery)) this.accept(delivery);
  }

  /** The next in line is left alone, so that a limit still stops a message that brings its consumer down. */
  private renewed(delivery: Delivery): boolean {
    const { queueName: queue } = this;
    this.mayBeWorn = delivery.deliveryCount > 0 && !this.options.browse;
    const mustWait = this.busy || this.buffered.size > 0 || this.state === 'closing';
    if (!this.mayBeWorn || !mustWait || queue === undefined || !isWornOut(delivery, this.host.connection.broker)) {
      return false;
    }
    this.refer(delivery, (desk) => desk.renew(delivery, queue));
    return true;
  }

  private refer(delivery: Delivery, ask: (desk: FailureDesk) => Promise<boolean>): void {
    delivery.message.restore();
    this.desk ??= new FailureDesk(this.host.connection, this.options.retry, (problem) => this.report(problem));
    void ask(this.desk).then((again) => {
      if (again) this.accept(delivery);
    });
  }

  private accept(delivery: Delivery): void {
    if (!this.flowing || this.buffered.size > 0 || !this.offer(delivery)) this.buffered.push(delivery);
  }

  /** What the broker has already forgotten is handled even while closing, as it would otherwise be lost. */
  private updateFlow(): void {
    this.flowing = this.state === 'closing' ? this.presettled : this.state === 'open' && !this.isPaused;
    this.dispatch();
  }

  private async attach(lost: Lost, signal: Signal): Promise<IncomingLink> {
    const { connection, session } = this.host;
    await this.host.protocolSession(signal);
    if (this.link !== undefined && this.queueName !== undefined) await connection.probeQueue(this.queueName, signal);
    const given = isDeclaration(this.source) ? { queue: await this.runDeclaration(this.source, session) } : this.source;
    if ('queue' in given && !signal.aborted) this.setQueue(given.queue);
    if (this.unsureSince !== undefined && !this.hasReceived) {
      if (await probeStream(connection, given, signal)) this.position = new StreamPosition(this.unsureSince);
      this.unsureSince = undefined;
    }
    const protocolSession = await this.host.protocolSession(signal);
    const source = 'queue' in given ? { queue: connection.record.currentName(given.queue) } : given;
    const { options, presettled } = this;
    const start = startOf(connection, given, options);
    if (start.offset !== undefined) this.position ??= new StreamPosition(start.offset);
    const offset = this.position?.rewind();
    const startedAt = new Date();
    try {
      const link = await protocolSession.openIncoming(
        { ...options, source, offset, presettled, prefetch: options.prefetch ?? 100 },
        { delivered: (from, message, receipt) => this.delivered(from, message, receipt), lost },
      );
      this.position?.pinToTime(startedAt);
      if (start.isUnsure && this.link === undefined) this.unsureSince = startedAt;
      return link;
    } catch (error) {
      // An offset in a header made this look like a stream, and the broker says that it is not one.
      const { code } = error as AmqpError;
      if (code === 'PRECONDITION_FAILED' || code === 'UNSUPPORTED') this.position = undefined;
      throw error;
    }
  }

  private async runDeclaration(declaration: QueueDeclaration, session: LinkHost['session']): Promise<string> {
    try {
      const queue = await declaration.declare(session, this.queueName);
      if (typeof queue !== 'string' || queue === '')
        throw invalidArgument("declare must return the queue's name", 'link');
      return queue;
    } catch (error) {
      throw asAmqpError(error, 'HANDLER_FAILED', 'link');
    }
  }

  private setQueue(name: string | undefined): void {
    const { record } = this.host.connection;
    if (name !== undefined) record.consumerOpened(name);
    if (this.queueName !== undefined) record.consumerClosed(this.queueName);
    this.queueName = name;
  }

  private adopt(link: IncomingLink): void {
    this.link = link;
    if (this.isPaused || this.state === 'closing') link.pause();
  }

  private detached(error: AmqpError): void {
    if (!this.presettled) this.buffered.drain();
    this.mayBeWorn = true;
    // A message that is too large for us would only come again.
    if (error.scope === 'link' && error.code === 'LIMIT_EXCEEDED') this.fail(error);
    else if (error.scope === 'link' && this.host.connection.recovery !== undefined) this.report(error);
  }

  private fail(error: AmqpError): void {
    void this.end(error);
    if (error.scope !== 'connection') this.report(error);
  }

  private report(error: AmqpError): void {
    const { connection } = this.host;
    try {
      if (this.options.onError === undefined) connection.report(error);
      else this.options.onError(error);
    } catch (thrown) {
      connection.report(causedBy(thrown, 'HANDLER_FAILED', 'link', 'onError threw'));
    }
  }

  private askLink<T>(doing: string, { signal }: CallOptions, ask: (credit: CreditControl) => Promise<T>): Promise<T> {
    return within({ doing, scope: 'link', timeout: this.host.connection.timeout, signal }, async () => {
      const { credit } = await this.keeper.get(signal);
      if (credit === undefined) throw new AmqpError('UNSUPPORTED', 'link', 'only AMQP 1.0 has link credit');
      return ask(credit);
    });
  }
}

function isDeclaration(source: Source | QueueDeclaration): source is QueueDeclaration {
  return typeof (source as QueueDeclaration | undefined)?.declare === 'function';
}
