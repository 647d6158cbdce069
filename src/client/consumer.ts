/**
 * Keeps a link to a source open, and holds its deliveries until a handler or a loop takes them. `Failures` looks after
 * the messages that fail, and `ConsumerSource` after the queue and the place in a stream.
 */

import type { Protocol } from '../codec/message.js';
import type { QueueType } from '../dialects/topology.js';
import type { EncodedMessage } from '../session/encoded-message.js';
import type { LinkState, Settlement, Source } from '../session/endpoints.js';
import type { CreditControl, IncomingEvents, IncomingLink, Lost, RemoteAttach } from '../session/links.js';
import { AmqpError, causedBy, invalidArgument } from '../support/errors.js';
import { Fifo } from '../support/fifo.js';
import { checkRange } from '../support/options.js';
import { onAbort } from '../support/signal.js';
import { Gate, noop, Pending, untilDeadline, within } from '../support/waiting.js';
import type { CallOptions } from './api/common.js';
import type { Connection, Problem } from './api/connection.js';
import type { Consumer, ConsumerCloseOptions } from './api/consumer.js';
import type { Failure } from './api/delivery.js';
import type { Decoder } from './api/formats.js';
import type { QueueDeclaration } from './api/session.js';
import { type AnyConsumeOptions, type ConsumerSettings, consumerSettings } from './consumer-options.js';
import { ClientDelivery } from './delivery.js';
import { Failures } from './failure/failures.js';
import { decoderOf } from './formats.js';
import { problem } from './health.js';
import type { LinkHost } from './host.js';
import { ConsumerSource } from './recovery/consumer-source.js';
import { Lifecycle } from './recovery/lifecycle.js';
import type { StreamPosition } from './recovery/stream-position.js';

/** How long a new link waits for the handlers from before a break until that is reported. */
const PATIENCE_MILLIS = 1000;

export abstract class ClientConsumer implements Consumer {
  readonly source: Source | QueueDeclaration;
  /** As the user asked, or as the broker chose for the latest link. */
  presettled: boolean;
  readonly settings: ConsumerSettings;
  protected readonly buffered = new Fifo<ClientDelivery>();
  /** Whether deliveries may be handed out now. */
  protected flowing = false;
  private readonly idle = new Gate();
  private readonly closeBegun = new Pending();
  private readonly host: LinkHost;
  private readonly options: AnyConsumeOptions;
  private readonly decode: Decoder<unknown> | undefined;
  private readonly lifecycle: Lifecycle<IncomingLink>;
  private readonly consumed: ConsumerSource;
  private readonly position: StreamPosition;
  /** Made at the first failure. */
  private failures: Failures | undefined = undefined;
  private isPaused = false;
  /** Set while the link takes nothing, because work that the broker has taken back still fills every handler. */
  private withholding: NodeJS.Timeout | undefined = undefined;
  /** Set from the first delivery that the broker takes back to the end of that read. */
  private revocation: AmqpError | undefined = undefined;
  private latestAddress: string | undefined = undefined;
  private unwatch = noop;

  constructor(host: LinkHost, source: Source | QueueDeclaration, options: AnyConsumeOptions) {
    this.settings = consumerSettings(source, options, host.connection.protocol);
    this.host = host;
    this.source = source;
    this.options = options;
    this.decode = options.decode === undefined ? undefined : decoderOf(options.decode, host.connection.maxMessageSize);
    this.presettled = this.settings.presettled;
    this.consumed = new ConsumerSource(host, source, options, {
      report: (error) => this.report(error),
      changed: () => this.updateFlow(),
    });
    this.position = this.consumed.position;
    this.lifecycle = new Lifecycle(
      {
        scope: 'link',
        open: (lost, signal) => this.attach(lost, signal),
        discard: (link) => void link.close(false),
        opened: (link) => {
          this.latestAddress = link.address;
          this.adoptSettleMode(link);
          this.regulateLink();
        },
        lost: () => this.detached(),
        announceLoss: (error) => this.announceLoss(error),
        refused: (error) => this.report(error),
        gaveUp: (error) => this.fail(error),
      },
      host.connection.recovery,
    );
  }

  get protocol(): Protocol {
    return this.host.connection.protocol;
  }

  get connection(): Connection {
    return this.host.connection.handle;
  }

  get closed(): Promise<AmqpError | undefined> {
    return this.lifecycle.closed;
  }

  get closing(): Promise<void> {
    return this.closeBegun.promise;
  }

  get address(): string | undefined {
    return this.latestAddress;
  }

  get queue(): string | undefined {
    return this.consumed.name;
  }

  get remoteAttach(): RemoteAttach | undefined {
    return this.lifecycle.current?.remoteAttach;
  }

  get attached(): boolean {
    return this.lifecycle.current !== undefined;
  }

  get paused(): boolean {
    return this.isPaused;
  }

  async ready({ signal }: CallOptions = {}): Promise<void> {
    await this.lifecycle.get(signal);
  }

  pause(): void {
    this.isPaused = true;
    this.regulateLink();
    this.updateFlow();
  }

  resume(): void {
    this.isPaused = false;
    this.regulateLink();
    this.updateFlow();
  }

  grant(count: number): void {
    if (this.options.credit !== 'manual') throw invalidArgument("grant needs the option credit: 'manual'", 'link');
    this.lifecycle.current?.credit?.grant(checkRange('credit', count, 1, 2 ** 30, 'link'));
  }

  drain(options: CallOptions = {}): Promise<void> {
    return this.askLink('draining a link', options, (credit) => credit.drain());
  }

  echo(options: CallOptions = {}): Promise<LinkState> {
    return this.askLink('waiting for an echo', options, (credit) => credit.echo());
  }

  close(options: ConsumerCloseOptions = {}): Promise<void> {
    this.host.connection.endedLinks.closed(this);
    return this.lifecycle.close(options, async (deadline) => {
      await this.finish(deadline);
      await untilDeadline(deadline, this.end(undefined, options.unsubscribe));
    });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** How many deliveries are in the user's hands. */
  protected abstract get running(): number;

  /** When the oldest of those was handed out, or infinity if there is none. */
  protected abstract get runningSince(): number;

  /** Hands out a delivery that has just come, or returns false to have it buffered. */
  protected abstract offer(delivery: ClientDelivery): boolean;

  /** Hands out buffered deliveries. */
  protected abstract dispatch(): void;

  get description(): string {
    return `the consumer of ${this.consumed.description}`;
  }

  get problem(): Problem | undefined {
    const { description, lifecycle } = this;
    const stall = this.failures?.stall;
    const busyFor = Date.now() - this.runningSince;
    if (lifecycle.state === 'recovering')
      return problem(this, 'recovering', `${description} is recovering`, lifecycle.error);
    if (stall !== undefined) return problem(this, 'stalled', description, stall);
    if (busyFor > this.settings.stuckAfter || (this.withholding !== undefined && busyFor > PATIENCE_MILLIS)) {
      return problem(this, 'stuck', `${description} has been handling one message for ${Math.round(busyFor / 1000)} s`);
    }
    return undefined;
  }

  async open(): Promise<void> {
    const { signal } = this.options;
    const { timeout, endedLinks } = this.host.connection;
    await this.lifecycle.start({ doing: 'opening a consumer', scope: 'link', timeout, signal });
    if (this.lifecycle.isEnding) return;
    endedLinks.opened(this);
    this.unwatch = onAbort(signal, () => void this.close());
    if (signal?.aborted) void this.close();
    // The caller must hold the consumer before its handler first runs.
    setImmediate(() => this.updateFlow());
  }

  /** The first half of closing: stops deliveries, and waits for the work in hand. */
  async finish(deadline: AbortSignal): Promise<void> {
    this.lifecycle.beginClosing();
    this.closeBegun.resolve();
    this.updateFlow();
    await untilDeadline(deadline, this.lifecycle.current?.stop());
    while (this.hasWork && !deadline.aborted) await this.idle.wait(deadline);
    await untilDeadline(deadline, this.failures?.finish());
  }

  /** Ends at once. `reason` is left out when the user asked for it. */
  async end(reason: AmqpError | undefined, unsubscribe = false): Promise<void> {
    if (!this.host.forget(this)) return;
    const link = this.lifecycle.end(reason);
    const dropped = this.dropWaiting();
    this.closeBegun.resolve();
    this.flowing = false;
    clearTimeout(this.withholding);
    this.unwatch();
    this.idle.open();
    if (reason !== undefined && this.latestAddress !== undefined) this.host.connection.endedLinks.ended(this, reason);
    this.reportAbandoned(reason === undefined ? this.running : 0, this.presettled ? dropped : 0);
    this.consumed.use(undefined);
    await Promise.all([link?.close(unsubscribe), this.failures?.close()]);
  }

  get queueType(): QueueType | undefined {
    return this.consumed.type;
  }

  get isStream(): boolean {
    return this.position.isStream;
  }

  settled(delivery: ClientDelivery, settlement: Settlement): void {
    this.position.settled(delivery);
    // On a first delivery the count is the sender's, and a classic queue would bring it back unchanged.
    const isReturned = settlement !== 'accept' && settlement !== 'reject';
    if (isReturned && !delivery.redelivered && delivery.envelope.countHeader) this.consumed.askType();
    this.failures?.settled(delivery, settlement);
  }

  failed(delivery: ClientDelivery, error: unknown, stage: Failure['stage'] = 'handler'): void {
    this.failures ??= new Failures(this.host.connection, {
      policy: this.options.retry,
      backoff: this.settings.retryDelay,
      prefetch: this.settings.prefetch,
      heldBack: () => this.heldBack,
      report: (failure) => this.report(failure),
      again: (failed) => this.enqueue(failed),
    });
    this.failures.failed({ ...this.consumed.policyContext, delivery, error, stage });
  }

  /** Returns false if the delivery failed here, and must not be handed out. */
  protected prepare(delivery: ClientDelivery): boolean {
    if (this.decode === undefined) return true;
    try {
      delivery.value = this.decode(delivery.message.body, delivery.message);
      return true;
    } catch (error) {
      this.undecodable(delivery, error);
      return false;
    }
  }

  protected undecodable(delivery: ClientDelivery, error: unknown): void {
    this.failed(delivery, error, 'decode');
    if (this.presettled) delivery.settle('accept');
  }

  /** Forgets the deliveries that have not been handed out, and returns their number. */
  protected dropWaiting(): number {
    return this.buffered.drain().length;
  }

  /** Forgets the waiting deliveries that the broker has taken back. */
  protected dropRevoked(): void {
    for (const delivery of this.buffered.drain()) if (delivery.pending) this.buffered.push(delivery);
  }

  /** How many deliveries cannot be handed out until a failed one is done with. */
  protected get heldBack(): number {
    return 0;
  }

  /** Call when a handler or the loop has finished with a delivery. */
  protected freed(): void {
    if (this.running === 0) this.idle.open();
    if (this.withholding === undefined || this.isFull) return;
    clearTimeout(this.withholding);
    this.withholding = undefined;
    this.regulateLink();
  }

  protected get hasWork(): boolean {
    return this.running > 0 || (this.flowing && this.buffered.size > 0);
  }

  private get isFull(): boolean {
    return this.running >= this.settings.concurrency || this.buffered.size > 0;
  }

  private delivered(link: IncomingLink, message: EncodedMessage, receipt: number): void {
    const delivery = new ClientDelivery(this, link, message, receipt);
    this.position.delivered(delivery, this.consumed.askType);
    this.failures?.delivered(delivery);
    this.enqueue(delivery);
  }

  private enqueue(delivery: ClientDelivery): void {
    if (!this.flowing || this.buffered.size > 0 || !this.offer(delivery)) this.buffered.push(delivery);
  }

  /** What the broker has already forgotten is handled even while closing, as it would otherwise be lost. */
  private updateFlow(): void {
    const { isEnding, isClosed } = this.lifecycle;
    this.flowing = isEnding ? this.presettled && !isClosed : !this.isPaused && !this.consumed.isAskingType;
    this.dispatch();
  }

  private regulateLink(): void {
    const link = this.lifecycle.current;
    if (this.isPaused || this.withholding !== undefined || this.lifecycle.isEnding) link?.pause();
    else link?.resume();
  }

  private async attach(lost: Lost, signal: AbortSignal): Promise<IncomingLink> {
    const { loss, wasRefused } = this.lifecycle;
    const spec = {
      ...this.options,
      ...(await this.consumed.prepare(this.lifecycle, signal)),
      presettled: this.settings.presettled,
      prefetch: this.settings.prefetch,
      isPaused: loss !== undefined && (this.isPaused || this.isFull || this.lifecycle.isEnding),
    };
    const group = await this.host.group(signal);
    const startedAt = new Date();
    try {
      const events: IncomingEvents = {
        delivered: (link, message, receipt) => this.delivered(link, message, receipt),
        revoked: (why) => this.revoked(why),
        overruled: (error) => queueMicrotask(() => this.report(error)),
        lost,
      };
      const link = await group.openIncoming(spec, events, wasRefused);
      this.position.attached(startedAt);
      if (spec.isPaused && this.isFull) this.withhold('from before the break');
      return link;
    } catch (refusal) {
      this.position.refused(refusal as AmqpError);
      throw refusal;
    }
  }

  private adoptSettleMode({ presettled }: IncomingLink): void {
    if (presettled && !this.presettled && !this.options.browse) {
      const message = `the broker forgets each message as it sends it to ${this.description}, as with settle: 'none'`;
      queueMicrotask(() => this.report(new AmqpError('UNSUPPORTED', 'link', message)));
    }
    this.presettled = presettled;
  }

  /** While the handlers are busy, what the broker has taken back is left to other consumers. */
  private revoked(why: () => AmqpError): void {
    if (this.revocation !== undefined) return;
    const error = why();
    this.revocation = error;
    if (this.isFull) this.withhold('in hand');
    this.regulateLink();
    queueMicrotask(() => {
      this.revocation = undefined;
      this.failures?.revoked();
      this.dropRevoked();
      this.freed();
      this.report(error);
    });
  }

  private withhold(work: string): void {
    this.withholding ??= setTimeout(() => {
      const message = `${this.description} takes no messages until its work ${work} has finished`;
      if (!this.isPaused) this.report(new AmqpError('STALLED', 'link', message));
    }, PATIENCE_MILLIS);
  }

  private detached(): void {
    if (!this.presettled) this.dropWaiting();
    this.failures?.linkLost();
  }

  /** The connection reports its own breaks. */
  private announceLoss(error: AmqpError): void {
    // A message that is too large for us would only come again.
    if (error.scope === 'link' && error.code === 'LIMIT_EXCEEDED') this.fail(error);
    else if (error.scope !== 'connection' && !this.lifecycle.isClosed) this.report(error);
  }

  private fail(error: AmqpError): void {
    if (error.scope !== 'connection' && this.host.has(this)) this.report(error);
    void this.end(error);
  }

  private reportAbandoned(running: number, dropped: number): void {
    const report = (what: string): void =>
      this.report(new AmqpError('ABANDONED', 'link', `${this.description} ${what}`));
    if (dropped > 0) {
      report(`closed with ${dropped} messages unhandled. With settle: 'none' the broker had already forgotten them`);
    }
    if (running > 0) {
      const fate = this.presettled ? '' : ', which will be delivered again';
      const hint = 'A handler that awaits close() waits for itself; write void close() there';
      report(`closed at its deadline with ${running} messages still being handled${fate}. ${hint}`);
    }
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
      const { credit } = await this.lifecycle.get(signal);
      if (credit === undefined) throw new AmqpError('UNSUPPORTED', 'link', 'only AMQP 1.0 has link credit');
      return ask(credit);
    });
  }
}
