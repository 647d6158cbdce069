/** What happens to a message whose handler or decoder threw. */
import type { AnyMessage } from '../codec/message.js';
import { type Table, withWireTypes } from '../codec/values.js';
import { type AmqpError, causedBy } from '../errors.js';
import type { BrokerInfo } from './carrier.js';
import type { Delivery } from './delivery.js';
import type { SessionHost } from './host.js';
import type { Publisher } from './publisher.js';
import type { Session } from './session.js';
import { type Backoff, delay } from './support/keeper.js';
import { noop, sleep } from './support/waiting.js';

export interface Failure {
  readonly delivery: Delivery;
  /** What was thrown. */
  readonly error: unknown;
  readonly stage: 'decode' | 'handler';
  /** How often this consumer has seen this message fail, this time included. */
  readonly failures: number;
  /** The queue that the message came from, if the source is one. */
  readonly queue: string | undefined;
  /** A stream does not deliver a message again when it is put back. */
  readonly isStream: boolean;
  /** Fires when the consumer closes. What is then unsettled goes back to the broker. */
  readonly signal: AbortSignal;
  /** Sends to a queue, confirmed, on a session apart from the consumer's, which a refusal cannot harm. */
  forward(queue: string, message: AnyMessage): Promise<void>;
}

export interface FailurePolicy {
  /** Settles the delivery, or resolves to `'again'` to have it handled again. If it throws, the default applies. */
  handle(failure: Failure): Promise<'again' | undefined>;
}

const RETRY_BACKOFF: Backoff = { minDelay: 200, maxDelay: 30_000 };
/** Well short of the counts at which brokers drop a message by default: 10 on Artemis, 20 on a quorum queue. */
const SPARE_DELIVERIES = 5;
/** The counts at which a message that has only ever waited in a prefetch is close to those limits. */
const WORN_OUT: Partial<Record<BrokerInfo['kind'], number>> = { rabbitmq: 15, artemis: 7 };
const REMEMBERED_FAILURES = 10_000;
/** The broker's count, and what would have a copy dropped as a duplicate or routed elsewhere too. */
const NOT_COPIED = ['x-delivery-count', '_AMQ_DUPL_ID', 'x-deduplication-header', 'CC', 'x-cc'];

/** The default: back to the queue after a growing delay, and never discarded. */
async function requeueLater(failure: Failure): Promise<'again' | undefined> {
  const { delivery, queue, signal } = failure;
  const isCopiable = queue !== undefined && !failure.isStream && isReadable(delivery);
  const pause = (): Promise<void> => sleep(delay(RETRY_BACKOFF, failure.failures), signal);
  // Breaks and restarts have added to the count, and during a delay they could use up the rest.
  const isUrgent = isCopiable && delivery.deliveryCount > SPARE_DELIVERIES;
  if (!isUrgent) await pause();
  if (signal.aborted || !delivery.pending) return undefined;
  if (failure.isStream) return 'again';
  // The count may be among what cannot be read.
  const hasSpare = isReadable(delivery) ? delivery.deliveryCount < SPARE_DELIVERIES : !delivery.redelivered;
  if (hasSpare) {
    delivery.modify({ failed: true });
    return undefined;
  }
  if (!isCopiable) return 'again';
  // A fresh copy at the end of the queue starts the broker's count again.
  await failure.forward(queue, copyOf(delivery)).catch(async (error) => {
    if (isUrgent) await pause();
    throw error;
  });
  delivery.accept();
  return undefined;
}

function isReadable({ message }: Delivery): boolean {
  try {
    message.toObject();
    return true;
  } catch {
    return false;
  }
}

function copiable(table: Table): Table {
  return Object.fromEntries(Object.entries(withWireTypes(table)).filter(([name]) => !NOT_COPIED.includes(name)));
}

/** The message, with the route by which it first came. */
function copyOf({ message, exchange, routingKey }: Delivery): AnyMessage {
  const route = exchange ? { 'x-original-exchange': exchange, 'x-original-routing-key': routingKey } : {};
  const annotations = message.annotations && { annotations: copiable(message.annotations) };
  return { ...message.toObject(), ...annotations, headers: { ...copiable(message.headers), ...route } };
}

/** Each break and each close counts as a delivery of all that was prefetched, though no handler saw it. */
export function isWornOut(delivery: Delivery, broker: BrokerInfo): boolean {
  return delivery.deliveryCount >= (WORN_OUT[broker.kind] ?? Infinity) && delivery.pending && isReadable(delivery);
}

/** Applies a consumer's policy to its failures. */
export class FailureDesk {
  private readonly connection: SessionHost;
  private readonly policy: FailurePolicy | undefined;
  private readonly report: (error: AmqpError) => void;
  private readonly closing = new AbortController();
  private readonly counts = new Map<string, number>();
  private readonly inHand = new Map<Delivery, Promise<unknown>>();
  private readonly publishers = new Map<string, Promise<Publisher>>();
  private session: Promise<Session> | undefined = undefined;

  constructor(connection: SessionHost, policy: FailurePolicy | undefined, report: (error: AmqpError) => void) {
    this.connection = connection;
    this.policy = policy;
    this.report = report;
  }

  has(delivery: Delivery): boolean {
    return this.inHand.has(delivery);
  }

  /** Resolves to true if the delivery should be handled again. */
  handle(facts: Pick<Failure, 'delivery' | 'error' | 'stage' | 'queue' | 'isStream'>): Promise<boolean> {
    const { delivery, error, stage, queue, isStream } = facts;
    const verdict = this.decide({
      delivery,
      error,
      stage,
      queue,
      isStream,
      failures: this.count(delivery),
      signal: this.closing.signal,
      forward: (to, message) => this.forward(to, message),
    });
    return this.hold(delivery, verdict);
  }

  /** Replaces a worn-out delivery by a fresh copy. Resolves to true if it should be handled after all. */
  renew(delivery: Delivery, queue: string): Promise<boolean> {
    const verdict = this.forward(queue, copyOf(delivery)).then(
      () => void delivery.accept(),
      (error: AmqpError) => {
        this.report(causedBy(error, error.code, 'message', 'a message near its delivery limit could not be renewed'));
        return 'again' as const;
      },
    );
    return this.hold(delivery, verdict);
  }

  /** Cuts every delay short, and waits for the copies that are on their way. */
  async close(): Promise<void> {
    this.closing.abort();
    await Promise.all(this.inHand.values());
    await this.session?.then((session) => session.close(), noop);
  }

  private async hold(delivery: Delivery, verdict: Promise<'again' | undefined>): Promise<boolean> {
    this.inHand.set(delivery, verdict);
    const again = (await verdict) === 'again';
    this.inHand.delete(delivery);
    return again && delivery.pending && !this.closing.signal.aborted;
  }

  private async decide(failure: Failure): Promise<'again' | undefined> {
    for (const policy of [this.policy, { handle: requeueLater }]) {
      try {
        if (policy !== undefined) return await policy.handle(failure);
      } catch (error) {
        if (failure.signal.aborted) break;
        this.report(causedBy(error, 'HANDLER_FAILED', 'message', 'a failed message could not be passed on'));
      }
    }
    return 'again';
  }

  /** A redelivery is known by its id and body, since most queues keep no count. */
  private count({ message }: Delivery): number {
    let key = '';
    try {
      key = process.getBuiltinModule('node:crypto').hash('sha1', message.body, 'base64');
      key += String(message.messageId).slice(0, 255);
    } catch {
      // What can be read of an undecodable message must do.
    }
    const count = (this.counts.get(key) ?? 0) + 1;
    this.counts.delete(key);
    this.counts.set(key, count);
    if (this.counts.size > REMEMBERED_FAILURES) this.counts.delete(this.counts.keys().next().value as string);
    return count;
  }

  private async forward(queue: string, message: AnyMessage): Promise<void> {
    this.session ??= this.connection.openSession();
    const { session } = this;
    const publisher = this.publishers.get(queue) ?? session.then((opened) => opened.publisher({ queue }));
    this.publishers.set(queue, publisher);
    const forget = (): void => void this.publishers.delete(queue);
    const opened = await publisher.catch(async (error) => {
      forget();
      await session.catch(() => {
        this.session = undefined;
      });
      throw error;
    });
    await opened.send(message).catch((error: AmqpError) => {
      if (error.code === 'NOT_SENT') {
        forget();
        void opened.close();
      }
      throw error;
    });
  }
}
