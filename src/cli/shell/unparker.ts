/** What `unpark` does once its flags are read. A message leaves its queue only when its copy is confirmed. */
import { AmqpError, type Connection, type Consumer, type Delivery, type Publisher, type Session } from '../../index.js';
import { type Origin, originOf, unparkedCopy } from '../../patterns/copies.js';
import { checkIsLocatable, declareRetryExchange, retryExchangeOf } from '../../patterns/schedule.js';
import { causedBy } from '../../support/errors.js';
import { Pending } from '../../support/waiting.js';
import { onInterrupt, UsageError } from '../exit.js';
import { type BrokerFlags, dial } from './dial.js';
import { warn } from './terminal.js';

export interface UnparkFlags extends BrokerFlags {
  queue: string;
  to?: string;
  count?: number;
}

const IN_FLIGHT = 100;
/** Messages that were counted may since have expired, or gone to another consumer. */
const QUIET_MILLIS = 3000;
const OUTAGE_MILLIS = 60_000;

export async function unpark(flags: UnparkFlags): Promise<void> {
  if (flags.to === flags.queue) throw new UsageError('--to must name another queue than --queue');
  let mover: Mover | undefined;
  const connection = await dial(flags, 'unpark', 'the last messages may be moved twice', () =>
    mover?.allowForRepeats(),
  );
  try {
    const session = await connection.openSession();
    const count = await countToMove(session, flags);
    mover = new Mover(connection, flags);
    try {
      if (count > 0) await mover.run(session, count);
    } finally {
      process.stdout.write(`moved ${mover.moved} ${mover.moved === 1 ? 'message' : 'messages'}\n`);
    }
  } finally {
    await connection.close();
  }
}

/** Without a bound, messages that fail and are parked again would go round for ever. */
async function countToMove(session: Session, { queue, count }: UnparkFlags): Promise<number> {
  try {
    return Math.min((await session.checkQueue(queue)).messageCount, count ?? Infinity);
  } catch (error) {
    if (!['UNSUPPORTED', 'ACCESS_REFUSED'].includes((error as AmqpError).code)) throw error;
    if (count !== undefined) return count;
    throw new UsageError(
      `give --count, as the broker does not say how many messages are there: ${(error as Error).message}`,
    );
  }
}

class Mover {
  moved = 0;
  private readonly connection: Connection;
  private readonly flags: UnparkFlags;
  private readonly publishers = new Map<string, Promise<Publisher>>();
  private most = 0;
  private failure: unknown = undefined;

  constructor(connection: Connection, flags: UnparkFlags) {
    this.connection = connection;
    this.flags = flags;
  }

  /** A break may cut off the last acceptances. Those messages come again, and must not take the places of others. */
  allowForRepeats(): void {
    this.most = Math.min(this.most + IN_FLIGHT, this.flags.count ?? Infinity);
  }

  /** Stops at the first message that cannot be moved, and throws why. */
  async run(session: Session, count: number): Promise<void> {
    this.most = count;
    const ended = new Pending();
    const moving = new Set<Delivery>();
    const handler = async (delivery: Delivery): Promise<void> => {
      // Those from before a break do not count, as they come again.
      const taken = this.moved + [...moving].filter(({ pending }) => pending).length;
      if (taken >= this.most || this.failure !== undefined) return;
      moving.add(delivery);
      await this.move(delivery).catch((error) => {
        this.failure ??= error;
      });
      moving.delete(delivery);
      if (this.failure !== undefined || this.moved >= this.most) ended.resolve();
    };
    const prefetch = Math.min(count, IN_FLIGHT);
    const options = { settle: 'manual', prefetch, concurrency: prefetch } as const;
    const consumer = await session.consume({ queue: this.flags.queue }, handler, options);
    const watch = this.whenQuiet(consumer, moving, ended.resolve);
    const { signal, hurry } = onInterrupt();
    signal.onabort = () => ended.resolve();
    const loss = await Promise.race([ended.promise, consumer.closed]);
    clearInterval(watch);
    await consumer.close({ signal: hurry });
    if ((this.failure ?? loss) !== undefined) throw this.failure ?? loss;
    if (signal.aborted) warn('interrupted; the rest are still there');
  }

  /** Calls `stop` when no more messages come, or the broker stays away. */
  private whenQuiet(consumer: Consumer, moving: Set<Delivery>, stop: () => void): NodeJS.Timeout {
    let [attachedAt, activeAt, seen] = [Date.now(), Date.now(), 0];
    return setInterval(() => {
      const now = Date.now();
      if (consumer.attached) attachedAt = now;
      if (!consumer.attached || moving.size > 0 || this.moved > seen) activeAt = now;
      seen = this.moved;
      const isAway = now - attachedAt > OUTAGE_MILLIS;
      if (isAway) this.failure ??= new AmqpError('TIMEOUT', 'connection', 'the broker has been away for a minute');
      if (isAway || now - activeAt > QUIET_MILLIS) stop();
    }, QUIET_MILLIS / 10);
  }

  private async move(delivery: Delivery): Promise<void> {
    const { dialect } = this.connection;
    const origin = this.originOf(delivery);
    const { queue, routingKey: key = queue } = origin;
    // Sending to a queue by name would replace the key, by which the queue's dead-letter exchange may route.
    const viaFanout = dialect.delaysBy === 'waitQueues' && key !== queue;
    const copy = unparkedCopy(delivery, origin, dialect, viaFanout);
    try {
      await (await this.publisherFor(queue, viaFanout)).send(viaFanout ? { ...copy, key } : copy);
    } catch (error) {
      // After a break it is delivered again, and has its turn then.
      if (delivery.pending) throw causedBy(error, 'REFUSED', 'message', `a message could not be moved to '${queue}'`);
    }
    if (delivery.accept()) this.moved++;
  }

  private originOf({ message, routingKey }: Delivery): Origin {
    const { to, queue: parkedOn } = this.flags;
    const origin = originOf(message);
    if (to !== undefined) {
      const key = origin?.routingKey ?? (routingKey === parkedOn ? undefined : routingKey);
      return { queue: to, exchange: origin?.exchange, routingKey: key };
    }
    if (origin !== undefined && origin.queue !== parkedOn) return origin;
    throw new UsageError('a message does not say which queue it came from; name one with --to');
  }

  private publisherFor(queue: string, viaFanout: boolean): Promise<Publisher> {
    const name = `${viaFanout} ${queue}`;
    const opening = this.publishers.get(name) ?? this.openPublisher(queue, viaFanout);
    this.publishers.set(name, opening);
    return opening;
  }

  private async openPublisher(queue: string, viaFanout: boolean): Promise<Publisher> {
    const session = await this.connection.openSession();
    await checkIsLocatable(session, queue, 'Use a login that may');
    if (!viaFanout) return session.publisher({ queue });
    await declareRetryExchange(session, queue).catch((error: AmqpError) => {
      // A login that may not declare the exchange can still use it. If it is missing or unbound, the send says so.
      if (error.code !== 'ACCESS_REFUSED') throw error;
    });
    return session.publisher({ exchange: retryExchangeOf(queue) });
  }
}
