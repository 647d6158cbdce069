import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import {
  type AnyMessage,
  type CloseOptions,
  type Connection,
  type ConnectionEvent,
  type Consumer,
  type Delivery,
  type Message,
  type Protocol,
  type Publisher,
  type ReceivedMessage,
  type Session,
  type Target,
  withWireTypes,
} from '../client/index.js';
import { AmqpError, abortedError, causedBy, closedError, invalidArgument } from '../support/errors.js';
import { checkKeys, checkRange } from '../support/options.js';
import { onAbort } from '../support/signal.js';
import { Gate, MAX_TIMER, underOneDeadline } from '../support/waiting.js';
import { exclusiveQueue } from './queues.js';
import { errorIn } from './remote-error.js';

export interface RequesterOptions {
  /** Milliseconds to wait for each reply. 30 s unless told. */
  timeout?: number | undefined;
  /** How many requests may await a reply. 10,000 unless told. */
  maxPending?: number | undefined;
  /** With false, replies come through a temporary queue even on RabbitMQ. */
  directReplyTo?: boolean | undefined;
}

export interface RequestOptions {
  timeout?: number | undefined;
  signal?: AbortSignal | undefined;
}

/** Sends requests, any number at once, and matches each reply to its own. */
export interface Requester<P extends Protocol = Protocol> extends AsyncDisposable {
  /** Requests that await a reply. */
  readonly pending: number;
  /** Resolves when the requester has closed: to nothing if it was asked to, else to the reason. */
  readonly closed: Promise<AmqpError | undefined>;
  /** Resolves to the reply. Rejects as REMOTE_FAILED, TIMEOUT or ABORTED, or as a send does. */
  request(message: Message<P>, options?: RequestOptions): Promise<ReceivedMessage>;
  /** Takes no more requests, waits for the replies to the rest until the deadline, and closes. */
  close(options?: CloseOptions): Promise<void>;
}

interface Call {
  readonly id: string;
  readonly timeout: number;
  readonly deadline: number;
  readonly resolve: (reply: ReceivedMessage) => void;
  readonly reject: (error: unknown) => void;
  unwatch: (() => void) | undefined;
}

/** One timer serves every call. It looks them over no more often than this, in milliseconds. */
const SWEEP_SPACING = 10;

/** Opens a session of its own, with a publisher on `target` and a private address for the replies. */
export async function openRequester<P extends Protocol = Protocol>(
  connection: Connection & { protocol: P },
  target: Target,
  options: RequesterOptions = {},
): Promise<Requester<P>> {
  checkKeys('requester options', options, ['timeout', 'maxPending', 'directReplyTo'], 'link');
  const { timeout = 30_000, maxPending = 10_000, directReplyTo = true } = options;
  checkRange('timeout', timeout, 1, MAX_TIMER, 'link');
  checkRange('maxPending', maxPending, 1, 65_535, 'link');
  const session = await (connection as Connection).openSession();
  try {
    let requester: PendingRequests | undefined;
    const replies = await consumeReplies(session, directReplyTo, maxPending, (reply) => requester?.replied(reply));
    const publisher = await session.publisher(target, { maxInFlight: maxPending });
    requester = new PendingRequests(connection, session, publisher, replies, timeout, maxPending);
    return requester;
  } catch (error) {
    await session.close();
    throw error;
  }
}

async function consumeReplies(
  session: Session,
  direct: boolean,
  maxPending: number,
  handler: (reply: Delivery) => void,
): Promise<Consumer> {
  // Over 1.0, RabbitMQ drops a direct reply that finds no credit, and credit is topped up only when half is used.
  const options = { settle: 'none', prefetch: Math.min(2 * maxPending, 65_535), closeOrder: 2 } as const;
  const is10 = session.protocol === '1.0';
  if (direct && session.dialect.directReplyTo.includes(session.protocol)) {
    return session.consume({ directReplyTo: true }, handler, options);
  }
  return session.consume(is10 ? { dynamic: true } : exclusiveQueue(), handler, options);
}

class PendingRequests implements Requester {
  readonly closed: Promise<AmqpError | undefined>;
  private readonly session: Session;
  private readonly publisher: Publisher;
  private readonly replies: Consumer;
  private readonly timeout: number;
  private readonly maxPending: number;
  private readonly calls = new Map<string, Call>();
  /** Held here, not in the publisher, since the reply address is known only once they can go. */
  private readonly unsent = new Map<Call, AnyMessage>();
  private readonly idle = new Gate();
  private readonly prefix = `${Math.random().toString(36).slice(2, 10)}-`;
  private count = 0;
  private isPumping = false;
  private timer: NodeJS.Timeout | undefined = undefined;
  private nextSweep = Infinity;
  private refusal: AmqpError | undefined = undefined;

  constructor(
    connection: Connection,
    session: Session,
    publisher: Publisher,
    replies: Consumer,
    timeout: number,
    maxPending: number,
  ) {
    this.session = session;
    this.publisher = publisher;
    this.replies = replies;
    this.timeout = timeout;
    this.maxPending = maxPending;
    const watch = (message: unknown): void => {
      const { connection: subject, event, error } = message as ConnectionEvent;
      if (subject === connection && event === 'recovering') this.failSent(error);
    };
    subscribe('amqpwire:connection', watch);
    this.closed = Promise.race([replies.closed, publisher.closed]).then(async (reason) => {
      unsubscribe('amqpwire:connection', watch);
      this.end(reason ?? closedError('link'));
      await session.close();
      return reason;
    });
  }

  get pending(): number {
    return this.calls.size;
  }

  request(message: Message, options?: RequestOptions): Promise<ReceivedMessage> {
    return new Promise((resolve, reject) => {
      const timeout = this.admit(message, options);
      const signal = options?.signal;
      const id = this.prefix + this.count++;
      const call: Call = { id, timeout, deadline: performance.now() + timeout, resolve, reject, unwatch: undefined };
      if (this.unsent.size === 0 && this.isReady) this.write(call, message);
      else this.defer(call, message);
      this.calls.set(id, call);
      if (signal !== undefined) call.unwatch = onAbort(signal, () => this.fail(call, abortedError(signal, 'message')));
      if (call.deadline < this.nextSweep) this.sweepAt(call.deadline);
    });
  }

  close(options: CloseOptions = {}): Promise<void> {
    this.refusal ??= closedError('link');
    return underOneDeadline(options, async (deadline) => {
      while (this.calls.size > 0 && !deadline.signal.aborted) await this.idle.wait(deadline.signal);
      await this.session.close(deadline);
    });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** A reply that comes too late, or twice, has no call. */
  replied({ message }: Delivery): void {
    const call = this.calls.get(message.correlationId as string);
    if (call === undefined) return;
    const error = errorIn(message);
    this.forget(call);
    if (error === undefined) call.resolve(message);
    else call.reject(error);
  }

  private get isReady(): boolean {
    return this.replies.attached && this.publisher.writable;
  }

  /** Returns the call's timeout, or throws why it cannot be made. */
  private admit(message: AnyMessage, options: RequestOptions | undefined): number {
    if (this.refusal !== undefined) throw notSent(this.refusal);
    if (this.calls.size >= this.maxPending) {
      const full = `${this.calls.size} requests await replies, which is all that maxPending allows`;
      throw notSent(new AmqpError('LIMIT_EXCEEDED', 'link', full, { retryable: true }));
    }
    if (typeof message !== 'object' || message === null || message instanceof Uint8Array) {
      throw invalidArgument('a request is a message, such as { body }');
    }
    if (options === undefined) return this.timeout;
    checkKeys('request options', options, ['timeout', 'signal'], 'message');
    if (options.signal?.aborted) throw abortedError(options.signal, 'message');
    return checkRange('timeout', options.timeout ?? this.timeout, 1, MAX_TIMER, 'message');
  }

  /** Nobody would hear the answer to a request that outlived its call or the broker, so by default it does neither. */
  private write(call: Call, message: AnyMessage): void {
    const request = { durable: false, ttl: call.timeout, ...message };
    request.correlationId = call.id;
    request.replyTo = this.replies.address;
    const { protocol, dialect } = this.session;
    const adapted = protocol === '1.0' ? dialect.adaptRequest?.(request) : undefined;
    this.publisher.write(adapted ?? request, this.onOutcome, call);
  }

  private readonly onOutcome = (error: AmqpError | undefined, call: Call): void => {
    if (error !== undefined) this.fail(call, error);
  };

  /** The caller may reuse the message and its body as soon as `request` returns. */
  private defer(call: Call, message: AnyMessage): void {
    const copy = { ...message };
    if (copy.body instanceof Uint8Array) copy.body = Buffer.from(copy.body);
    if (copy.headers !== undefined) copy.headers = withWireTypes(copy.headers);
    this.unsent.set(call, copy);
    // A link that has closed for good ends the requester, and every call with it.
    if (!this.isPumping) this.pump().catch(() => {});
  }

  private async pump(): Promise<void> {
    this.isPumping = true;
    while (this.unsent.size > 0) {
      await this.replies.ready();
      await this.publisher.ready();
      for (const [call, message] of this.unsent) {
        if (!this.isReady) break;
        this.unsent.delete(call);
        try {
          this.write(call, message);
        } catch (error) {
          this.fail(call, error);
        }
      }
    }
    this.isPumping = false;
  }

  private sweepAt(time: number): void {
    clearTimeout(this.timer);
    this.nextSweep = time;
    this.timer = setTimeout(() => this.sweep(), Math.min(Math.ceil(time - performance.now()), MAX_TIMER));
  }

  private sweep(): void {
    const now = performance.now();
    let earliest = Infinity;
    for (const call of this.calls.values()) {
      if (call.deadline > now) earliest = Math.min(earliest, call.deadline);
      else {
        const what = this.unsent.has(call) ? 'the request could not be sent' : 'no reply came';
        this.fail(call, new AmqpError('TIMEOUT', 'message', `${what} within ${call.timeout} ms`));
      }
    }
    this.nextSweep = Infinity;
    if (earliest < Infinity) this.sweepAt(Math.max(earliest, now + SWEEP_SPACING));
  }

  /** Their reply address has gone, so waiting longer would not help. */
  private failSent(cause: AmqpError | undefined): void {
    const meaning = `no reply can come, and the request may or may not have been handled: ${cause?.message}`;
    const error = new AmqpError('IN_DOUBT', 'message', meaning, { cause });
    for (const call of this.calls.values()) if (!this.unsent.has(call)) this.fail(call, error);
  }

  private end(reason: AmqpError): void {
    this.refusal ??= reason;
    clearTimeout(this.timer);
    this.failSent(reason);
    for (const call of this.unsent.keys()) this.fail(call, notSent(reason));
  }

  private fail(call: Call, error: unknown): void {
    this.unsent.delete(call);
    this.forget(call);
    call.reject(error);
  }

  private forget(call: Call): void {
    this.calls.delete(call.id);
    call.unwatch?.();
    if (this.calls.size === 0) this.idle.open();
  }
}

function notSent(cause: AmqpError): AmqpError {
  return causedBy(cause, 'NOT_SENT', 'message', 'the request was not sent');
}
