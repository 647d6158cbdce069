/**
 * Has the broker hold a failed message until its next attempt.
 *
 * On RabbitMQ the copy goes to a wait queue, expires there, and is dead-lettered back to the queue that it came from:
 *
 *   fanout `orders.wait.1m` -> queue `orders.wait.1m` -> fanout `orders.retry` -> queue `orders`
 *
 * The fanouts are there so that it keeps its routing key, which sending to a queue by name would replace. If it is
 * rejected later, the queue's own dead-letter exchange routes by that key. Each delay has its own wait queue, as only
 * the message at the head of a queue can expire. These are quorum queues, since no other kind keeps a dead letter
 * until the next queue has taken it.
 */

import { type Failure, type PolicyContext, type Session, wire } from '../client/index.js';
import { describe } from '../support/describe.js';
import { AmqpError, causedBy, invalidArgument, unsupported } from '../support/errors.js';
import { waitingCopy } from './copies.js';

/** Largest first. */
const UNITS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };
const LONGEST = 365 * UNITS.d;
const DELIVERY_TIME = 'x-opt-delivery-time';

function millisIn(delay: string | number): number {
  const [, digits, unit] = /^(\d+(?:\.\d+)?) ?(ms|s|m|h|d)$/.exec(String(delay).trim()) ?? [];
  const millis = typeof delay === 'number' ? delay : Math.round(Number(digits) * UNITS[unit as keyof typeof UNITS]);
  if (Number.isInteger(millis) && millis >= 1 && millis <= LONGEST) return millis;
  const forms = "milliseconds, or a time such as '500ms', '10s', '1m', '1h' or '2d', up to a year";
  throw invalidArgument(`each delay in a schedule must be ${forms}, not ${describe(delay)}`, 'link');
}

/** Equal delays get one name, however they were written. */
function waitQueueOf(queue: string, millis: number): string {
  const [unit, size] = Object.entries(UNITS).find(([, each]) => millis % each === 0) as [string, number];
  return `${queue}.wait.${millis / size}${unit}`;
}

/** The exchange through which messages come back to a queue with their own routing keys. */
export function retryExchangeOf(queue: string): string {
  return `${queue}.retry`;
}

export async function declareRetryExchange(session: Session, queue: string): Promise<void> {
  const exchange = retryExchangeOf(queue);
  // So that a misspelt queue leaves nothing behind.
  await session.checkQueue(queue);
  await session.declareExchange(exchange, { type: 'fanout' });
  await session.bindQueue({ queue, exchange });
}

async function declareWaitQueue(session: Session, queue: string, millis: number): Promise<void> {
  const name = waitQueueOf(queue, millis);
  await session.declareQueue(name, {
    type: 'quorum',
    messageTtl: millis,
    deadLetterExchange: retryExchangeOf(queue),
    deadLetterStrategy: 'at-least-once',
    overflow: 'reject-publish',
  });
  await session.declareExchange(name, { type: 'fanout' });
  await session.bindQueue({ queue: name, exchange: name });
}

/** Some brokers confirm and drop a message for a queue that is not at the address of its name, unless they can be asked. */
export async function checkIsLocatable(session: Session, queue: string, remedy: string): Promise<void> {
  if (session.dialect.locateQueue === undefined) return;
  await session.checkQueue(queue).catch((error: AmqpError) => {
    if (error.code === 'NOT_FOUND') return;
    if (error.code !== 'UNSUPPORTED') throw error;
    const meaning = `a copy for '${queue}' could be lost, as this login cannot ask for that queue's address. ${remedy}`;
    throw new AmqpError(error.code, 'link', `${meaning}. The cause: ${error.message}`, { cause: error });
  });
}

/** Returns the queue, if a schedule can work on it. */
function checkContext({ dialect, queue, isStream, isTemporary, isOrdered }: PolicyContext): string {
  const refuse = (why: string, make = invalidArgument): AmqpError =>
    make(`a retry schedule ${why}. Give attempts and backoff instead, which retry in place`, 'link');
  if (dialect.delaysBy === undefined) {
    throw refuse('needs a broker that can hold a message back, as RabbitMQ and Artemis can', unsupported);
  }
  if (queue === undefined) throw refuse('needs a source that is a queue');
  if (isStream) throw refuse("would add each failed message to the stream again, for all the stream's readers");
  if (isTemporary) throw refuse('needs a queue that outlives its consumer');
  if (isOrdered) throw refuse('lets later messages overtake a failed one, which orderBy forbids');
  return queue;
}

export class Schedule {
  readonly delays: readonly number[];
  private readonly declares: boolean;
  /** By session and queue, as one policy may serve many consumers. */
  private readonly repairs = new WeakMap<Session, Map<string, Promise<void>>>();

  constructor(delays: readonly (string | number)[], declares: boolean) {
    if (!Array.isArray(delays) || delays.length === 0) {
      throw invalidArgument("schedule must be a list of delays, such as ['10s', '1m', '1h']", 'link');
    }
    this.delays = Array.from(delays, millisIn);
    this.declares = declares;
  }

  async prepare(context: PolicyContext): Promise<void> {
    const { session, dialect } = context;
    const queue = checkContext(context);
    if (dialect.delaysBy === 'deliveryTime') {
      const remedy = 'If it is alone at an address of its own name, pass declare: false';
      return this.declares ? checkIsLocatable(session, queue, remedy) : undefined;
    }
    try {
      if (this.declares) await declareRetryExchange(session, queue);
      for (const millis of new Set(this.delays)) {
        if (this.declares) await declareWaitQueue(session, queue, millis);
        else await session.checkQueue(waitQueueOf(queue, millis));
      }
    } catch (error) {
      if (!(error instanceof AmqpError) || error.code !== 'ACCESS_REFUSED' || !this.declares) throw error;
      const meaning = 'this login may not set up the wait queues. Have them declared, and pass declare: false';
      throw causedBy(error, error.code, 'link', meaning);
    }
  }

  /** Returns what sends the copy, which comes back after the delay that follows this attempt. */
  sender(failure: Failure, attempt: number): () => Promise<void> {
    const queue = checkContext(failure);
    const millis = this.delays[attempt - 1] as number;
    if (failure.dialect.delaysBy === 'deliveryTime') {
      const copy = waitingCopy(failure, attempt, false);
      const annotations = { ...copy.annotations, [DELIVERY_TIME]: wire.long(Date.now() + millis) };
      return () => failure.forward(queue, { ...copy, annotations });
    }
    const copy = { ...waitingCopy(failure, attempt, true), key: failure.delivery.routingKey ?? queue };
    return () =>
      failure.forward({ exchange: waitQueueOf(queue, millis) }, copy).catch(async (error) => {
        // Someone may have deleted a part. The send's error says more than a failed repair's would.
        if (this.declares && !failure.signal.aborted) await this.repair(failure, queue).catch(() => {});
        throw error;
      });
  }

  /** Messages that fail together share one round of declarations. */
  private repair(failure: Failure, queue: string): Promise<void> {
    const running = this.repairs.get(failure.session) ?? new Map<string, Promise<void>>();
    const repair = running.get(queue) ?? this.prepare(failure).finally(() => running.delete(queue));
    this.repairs.set(failure.session, running.set(queue, repair));
    return repair;
  }
}
