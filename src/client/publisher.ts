/**
 * A send is written straight to the link if that has room and nothing waits before it. Otherwise it is encoded and waits
 * in the backlog, which `pump` empties as confirms, credit and the socket make room. Every send ends in `conclude`.
 */
import { type AnyMessage, checkFields, type Message } from '../codec/message.js';
import { checkTarget, describeEndpoint, type Target } from '../session/endpoints.js';
import {
  type Encoded,
  type Lost,
  type Obstacle,
  type OutgoingLink,
  type RemoteAttach,
  Send,
} from '../session/links.js';
import { AmqpError, abortedError, asAmqpError, causedBy } from '../support/errors.js';
import { checkSignal, onAbort } from '../support/signal.js';
import { Gate, noop, untilDeadline } from '../support/waiting.js';
import type { CallOptions, CloseOptions } from './api/common.js';
import type { Problem } from './api/connection.js';
import type { OnOutcome, Publisher, PublisherOptions, SendOptions } from './api/publisher.js';
import { announce, publishChannel } from './diagnostics.js';
import { encoderOf } from './formats.js';
import { problem } from './health.js';
import type { LinkHost } from './host.js';
import { type AnyPublisherOptions, checkPublisherOptions } from './publisher-options.js';
import { fieldsToSend } from './received-message.js';
import { Lifecycle } from './recovery/lifecycle.js';
import { SendBacklog } from './send-backlog.js';
import { inDoubt, notSent, settlePromise } from './send-outcome.js';
import { SendPacer } from './send-pacer.js';
import { SendRefusals } from './send-refusals.js';
import { UnconfirmedSends } from './unconfirmed-sends.js';

export class ClientPublisher implements Publisher {
  readonly target: Target;
  private readonly host: LinkHost;
  private readonly options: PublisherOptions;
  private readonly maxInFlight: number;
  private readonly atLeastOnce: boolean;
  private readonly mandatory: boolean;
  private readonly encode: ((message: AnyMessage) => AnyMessage) | undefined;
  private readonly lifecycle: Lifecycle<OutgoingLink>;
  private readonly backlog: SendBacklog;
  private refusals: SendRefusals | undefined = undefined;
  private pacer: SendPacer | undefined = undefined;
  private readonly progress = new Gate();
  /** The latest link. Even dead, it encodes what must wait. */
  private link!: OutgoingLink;
  /** The name by which that link knows the target queue. */
  private linkedQueue: string | undefined = undefined;
  private unanswered = 0;
  private unconfirmed: UnconfirmedSends | undefined = undefined;
  private expiry: NodeJS.Timeout | undefined = undefined;

  constructor(host: LinkHost, target: Target, options: AnyPublisherOptions) {
    checkTarget(target);
    const { maxInFlight, maxBufferedBytes } = checkPublisherOptions(options);
    this.host = host;
    this.target = { ...target };
    this.options = options;
    this.maxInFlight = maxInFlight;
    this.atLeastOnce = options.atLeastOnce === true;
    this.mandatory = options.mandatory !== false;
    const { encode, gzip = false } = options;
    this.encode = encode === undefined ? undefined : encoderOf(encode, gzip, host.connection.maxMessageSize);
    this.backlog = new SendBacklog(maxBufferedBytes);
    this.lifecycle = new Lifecycle(
      {
        scope: 'link',
        open: (lost, signal) => this.attach(lost, signal),
        discard: (link) => void link.close(),
        opened: (link) => this.adopt(link),
        refused: (error) => host.connection.report(error),
        gaveUp: (error) => {
          if (error.scope !== 'connection' && host.has(this)) host.connection.report(error);
          void this.end(error);
        },
      },
      host.connection.recovery,
    );
  }

  get closed(): Promise<AmqpError | undefined> {
    return this.lifecycle.closed;
  }

  get address(): string | undefined {
    return this.link.address;
  }

  get remoteAttach(): RemoteAttach | undefined {
    return this.lifecycle.current?.remoteAttach;
  }

  get inFlight(): number {
    return this.unanswered;
  }

  get waiting(): number {
    return this.backlog.size;
  }

  get heldBy(): Obstacle | 'window' | 'outage' | undefined {
    if (!this.isOpen) return 'outage';
    return this.link.obstacle ?? (this.unanswered < this.maxInFlight && this.backlog.size === 0 ? undefined : 'window');
  }

  get writable(): boolean {
    return this.heldBy === undefined;
  }

  send(message: Message, options?: SendOptions): Promise<void> {
    const send = new Send(settlePromise, undefined, options?.mandatory ?? this.mandatory);
    try {
      if (options?.signal) this.submitUntil(options.signal, message, send);
      else this.submit(message, send);
    } catch (error) {
      const invalid = asAmqpError(error, 'INVALID_ARGUMENT', 'message');
      return new Promise((resolve) => this.conclude(Object.assign(send, { context: resolve }), invalid));
    }
    // A send that was turned away has its promise already.
    if (send.context !== undefined) return send.context as Promise<void>;
    return new Promise((resolve) => {
      send.context = resolve;
    });
  }

  write<T = undefined>(message: Message, onOutcome: OnOutcome<T>, context?: T): boolean {
    return this.submit(message, new Send(onOutcome, context, this.mandatory)) && this.writable;
  }

  async ready({ signal }: CallOptions = {}): Promise<void> {
    while (!this.writable || this.lifecycle.isEnding) {
      if (this.lifecycle.isEnding) throw this.lifecycle.closedError;
      if (signal?.aborted) throw abortedError(signal, 'link');
      await this.progress.wait(signal);
    }
  }

  flush({ signal }: CallOptions = {}): Promise<void> {
    return this.flushUntil(signal);
  }

  close(options: CloseOptions = {}): Promise<void> {
    this.host.connection.endedLinks.closed(this);
    return this.lifecycle.close(options, async (deadline) => {
      await this.finish(deadline);
      await untilDeadline(deadline, this.end(undefined));
    });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  get description(): string {
    return `the publisher to ${describeEndpoint(this.target)}`;
  }

  get problem(): Problem | undefined {
    const { description, lifecycle } = this;
    if (lifecycle.state === 'recovering')
      return problem(this, 'recovering', `${description} is recovering`, lifecycle.error);
    return this.heldBy === 'alarm' ? problem(this, 'blocked', `${description} is held by a resource alarm`) : undefined;
  }

  /** Its link could be replaced with no send left in doubt. */
  get isIdle(): boolean {
    return this.isOpen && this.link.confirms && this.isFlushed;
  }

  async open(): Promise<void> {
    const { timeout, endedLinks } = this.host.connection;
    await this.lifecycle.start({ doing: 'opening a publisher', scope: 'link', timeout, signal: this.options.signal });
    endedLinks.opened(this);
  }

  /** The first half of closing: takes no more messages, and waits for the outcomes of the rest. */
  async finish(deadline: AbortSignal): Promise<void> {
    this.lifecycle.beginClosing();
    this.progress.open();
    await this.flushUntil(deadline).catch(noop);
  }

  async flushUntil(signal: AbortSignal | undefined): Promise<void> {
    while (!this.isFlushed) {
      if (signal?.aborted) throw abortedError(signal, 'link');
      await this.progress.wait(signal);
    }
    this.pacer?.releaseAll();
  }

  /** If the queue has come back under another name, drops the link, so that one is opened to that. */
  followQueue(): void {
    if (this.isOpen && this.isOutdated) void this.link.close();
  }

  /** Ends at once. `reason` is left out when the user asked for it. */
  async end(reason: AmqpError | undefined): Promise<void> {
    const { connection } = this.host;
    if (!this.host.forget(this)) return;
    const unfinished = this.unanswered + this.backlog.size;
    const closed = this.lifecycle.end(reason)?.close();
    clearTimeout(this.expiry);
    while (this.backlog.size > 0) this.abandon(this.backlog.shift() as Send, this.lifecycle.closedError);
    this.pacer?.releaseAll();
    this.progress.open();
    if (reason !== undefined && this.link !== undefined) connection.endedLinks.ended(this, reason);
    if (reason === undefined && unfinished > 0) {
      const message = `${this.description} closed at its deadline with ${unfinished} messages unconfirmed`;
      connection.report(new AmqpError('ABANDONED', 'link', message));
    }
    await closed;
  }

  /** Returns false if the message is turned away. */
  private submit(given: AnyMessage, send: Send): boolean {
    const message = this.encode === undefined ? fieldsToSend(given) : this.encode(given);
    const isBodyOnly = checkFields(message);
    if (!publishChannel.hasSubscribers) return this.dispatch(message, send, isBodyOnly);
    const event = { connection: this.host.connection.handle, publisher: this, message };
    return announce(event, send, (announced) => this.dispatch(announced, send, false));
  }

  private dispatch(message: AnyMessage, send: Send, isBodyOnly: boolean): boolean {
    if (this.lifecycle.isEnding) return this.refuse(send, 'closed');
    if (this.backlog.size > 0 || !this.hasRoom()) return this.enqueue(this.link.encode(message), send);
    if (this.atLeastOnce) {
      send.encoded = this.link.encode(message);
      this.link.writeEncoded(send.encoded, send);
    } else {
      this.link.write(message, send, isBodyOnly);
    }
    this.written(send);
    return true;
  }

  private refuse(send: Send, reason: 'full' | 'closed' | AbortSignal): false {
    this.refusals ??= new SendRefusals((each, error) => this.conclude(each, error));
    this.refusals.add(send, reason, () => {
      if (reason === 'closed') return this.lifecycle.closedError;
      if (reason !== 'full') return abortedError(reason, 'message');
      const full = `${this.backlog.size} sends are waiting, which is all that maxBufferedBytes allows; await ready()`;
      return new AmqpError('LIMIT_EXCEEDED', 'link', full, { retryable: true });
    });
    return false;
  }

  private enqueue(encoded: Encoded, send: Send): boolean {
    if (!this.backlog.hasRoomFor(encoded)) return this.refuse(send, 'full');
    send.encoded = encoded;
    this.backlog.push(send);
    if (this.isOpen) this.pump();
    else this.watchBacklog();
    return true;
  }

  private submitUntil(signal: AbortSignal, message: AnyMessage, send: Send): void {
    checkSignal(signal, 'message');
    const isTaken = signal.aborted ? this.refuse(send, signal) : this.submit(message, send);
    if (!isTaken) return;
    const { onOutcome } = send;
    const unwatch = onAbort(signal, () => {
      const aborted = abortedError(signal, 'message');
      if (this.backlog.withdraw(send)) this.abandon(send, aborted);
      else if (this.link.abort?.(send)) this.settled(send, send.wasSent ? inDoubt(aborted) : notSent(aborted));
      else this.conclude(send, inDoubt(aborted));
      send.encoded = undefined;
      send.onOutcome = noop;
      this.progress.open();
    });
    send.onOutcome = (error, context) => {
      unwatch();
      onOutcome(error, context);
    };
  }

  private get isOpen(): boolean {
    return this.lifecycle.current !== undefined;
  }

  private get isOutdated(): boolean {
    return 'queue' in this.target && this.host.connection.record.currentName(this.target.queue) !== this.linkedQueue;
  }

  private get isFlushed(): boolean {
    return this.unanswered + this.backlog.size === 0 && !(this.isOpen && this.link.unfinished);
  }

  private hasRoom(): boolean {
    return this.isOpen && this.unanswered < this.maxInFlight && this.link.writable;
  }

  private pump(): void {
    while (this.backlog.size > 0 && this.hasRoom()) {
      const send = this.backlog.shift() as Send;
      try {
        this.link.writeEncoded(send.encoded as Encoded, send);
        if (!this.atLeastOnce) send.encoded = undefined;
        this.written(send);
      } catch (error) {
        queueMicrotask(() => this.abandon(send, error as AmqpError));
      }
    }
    if (this.progress.isAwaited && (this.writable || this.isFlushed)) this.progress.open();
  }

  private written(send: Send): void {
    this.unanswered++;
    if (this.link.confirms) return;
    this.unconfirmed ??= new UnconfirmedSends((each) => this.settled(each, undefined));
    this.unconfirmed.add(send);
  }

  private settled(send: Send, error: AmqpError | undefined): void {
    this.unanswered--;
    if (this.backlog.size > 0 || this.progress.isAwaited) this.pump();
    const isPaced = error === undefined && send.onOutcome === settlePromise;
    if (isPaced && (this.pacer?.isHolding || this.isSocketBehind())) this.pace(send);
    else this.conclude(send, error);
  }

  private isSocketBehind(): boolean {
    return this.isOpen && this.link.obstacle === 'socket';
  }

  private pace(send: Send): void {
    this.pacer ??= new SendPacer(
      () => this.isSocketBehind(),
      (each) => this.conclude(each, undefined),
    );
    this.pacer.hold(send);
  }

  private conclude(send: Send, error: AmqpError | undefined): void {
    try {
      send.onOutcome(error, send.context as never);
    } catch (thrown) {
      this.host.connection.report(causedBy(thrown, 'HANDLER_FAILED', 'message', 'an outcome callback threw'));
    }
  }

  /** Gives up on a send that was waiting, perhaps to be sent a second time. */
  private abandon(send: Send, cause: AmqpError): void {
    this.conclude(send, send.wasSent ? inDoubt(cause) : notSent(cause));
  }

  private async attach(lost: Lost, signal: AbortSignal): Promise<OutgoingLink> {
    const group = await this.host.group(signal);
    const { confirm = true, name, properties, messageFormat } = this.options;
    const { record } = this.host.connection;
    const target = 'queue' in this.target ? { queue: record.currentName(this.target.queue) } : this.target;
    this.linkedQueue = 'queue' in target ? target.queue : undefined;
    return group.openOutgoing(
      { target, confirm, linkName: name, linkProperties: properties, messageFormat },
      {
        resumed: () => {
          this.pump();
          this.pacer?.resume();
        },
        settled: (send, error) => this.settled(send, error),
        ended: (cause, unanswered) => {
          const wasOpen = this.isOpen;
          lost(cause);
          this.detached(cause, unanswered, wasOpen);
        },
      },
      this.lifecycle.wasRefused,
    );
  }

  private adopt(link: OutgoingLink): void {
    this.link = link;
    clearTimeout(this.expiry);
    this.expiry = undefined;
    this.backlog.endBreak();
    this.followQueue();
    this.pump();
  }

  private detached(cause: AmqpError, unanswered: Send[], wasOpen: boolean): void {
    const isReplaced = cause.code === 'CLOSED' && wasOpen;
    const error = isReplaced ? new AmqpError('CLOSED_BY_PEER', 'link', 'the queue was replaced') : cause;
    // What the broker refused outright would only break the next link too.
    const resend = this.atLeastOnce && wasOpen && error.retryable;
    const resends = resend ? unanswered.filter((send) => send.encoded !== undefined) : [];
    for (const send of resends) send.wasSent = true;
    this.unanswered -= unanswered.length;
    if (wasOpen) this.backlog.beginBreak(resends);
    this.watchBacklog();
    const verdict = inDoubt(error.code === 'CLOSED' ? this.lifecycle.closedError : error);
    if (!resend) for (const send of unanswered) this.conclude(send, verdict);
    this.progress.open();
  }

  /** Turns away the sends that have waited out a break for too long. */
  private watchBacklog(): void {
    const since = this.backlog.oldestSince;
    const timeout = this.host.connection.recovery?.sendTimeout;
    if (this.expiry !== undefined || since === undefined || timeout === undefined) return;
    const expire = (): void => {
      const cause = new AmqpError(
        'TIMEOUT',
        'link',
        `the break outlasted ${timeout} ms: ${this.lifecycle.error?.message}`,
        { cause: this.lifecycle.error },
      );
      while ((this.backlog.oldestSince ?? Infinity) + timeout <= Date.now()) {
        this.abandon(this.backlog.shift() as Send, cause);
      }
      this.expiry = undefined;
      this.watchBacklog();
      this.progress.open();
    };
    this.expiry = setTimeout(expire, Math.max(since + timeout - Date.now(), 1));
  }
}
