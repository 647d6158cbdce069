/** What `receive` does once its flags are read. */
import {
  type AmqpError,
  type Consumer,
  type Delivery,
  exclusiveQueue,
  type QueueDeclaration,
  type Session,
  type Source,
  type StreamOffset,
} from '../../index.js';
import { onInterrupt, UsageError } from '../exit.js';
import { type BrokerFlags, declaredIfMissing, dial } from './dial.js';
import { openOutput } from './output.js';
import { Printer } from './printer.js';
import { timeIn } from './tagged.js';
import { showProgress, warn } from './terminal.js';

export interface ReceiveFlags extends BrokerFlags {
  queue?: string;
  exchange?: string;
  key?: string[];
  address?: string;
  declare?: boolean;
  json?: boolean;
  count?: number;
  timeout?: number;
  duration?: number;
  peek?: boolean;
  force?: boolean;
  prefetch?: number;
  offset?: string;
}

const MAX_PREFETCH = 65_535;
const PEEK_TIMEOUT = 1000;
/** Well within RabbitMQ's consumer timeout. */
const LONGEST_HOLD = 10 * 60_000;

function checkFlags({ queue, exchange, key, address, declare, peek, force, count = 0 }: ReceiveFlags): void {
  if ((queue ?? exchange ?? address) === undefined)
    throw new UsageError('say what to read: --queue, --exchange or --address');
  if (key !== undefined && exchange === undefined) throw new UsageError('--key needs --exchange');
  if (declare && queue === undefined) throw new UsageError('--declare needs --queue');
  if (force && !peek) throw new UsageError('--force needs --peek');
  if (peek && count > MAX_PREFETCH) throw new UsageError(`--peek can show ${MAX_PREFETCH} messages at most`);
}

function sourceOf(
  { queue, exchange, key, address, declare }: ReceiveFlags,
  hasTopics: boolean,
): Source | QueueDeclaration {
  if (queue !== undefined) return declare ? declaredIfMissing(queue) : { queue };
  if (exchange === undefined) return { address: address as string };
  if (!hasTopics) return exclusiveQueue({ bind: { exchange, key: key ?? '#' } });
  if (key !== undefined) throw new UsageError('this broker has topics, which take no --key');
  return { exchange };
}

function offsetOf(text: string | undefined): StreamOffset | undefined {
  if (text === undefined || /^(first|last|next|\d+[YMDhms])$/.test(text)) return text;
  if (/^\d{1,18}$/.test(text)) return BigInt(text);
  if (text.includes('T')) return timeIn(text) as Date;
  throw new UsageError('--offset takes first, last, next, a number, an age such as 7D, or a time');
}

export async function receive(flags: ReceiveFlags): Promise<void> {
  checkFlags(flags);
  const offset = offsetOf(flags.offset);
  const { peek = false, json = false, count = peek ? MAX_PREFETCH : Infinity, duration } = flags;
  const prefetch = peek ? count : Math.min(count, flags.prefetch ?? 1000);
  const timeout = flags.timeout ?? (peek ? PEEK_TIMEOUT : undefined);
  const output = openOutput();

  const connection = await dial(flags, 'receive', 'the last messages may be printed again');
  let endProgress: (() => void) | undefined;
  try {
    const session = await connection.openSession();
    const hasTopics = session.protocol === '1.0' && session.dialect.hasTopics;
    const canBrowse = session.protocol === '1.0' && !session.dialect.lacks.includes('browse');
    const browse = peek && canBrowse && flags.exchange === undefined;
    if (peek && !canBrowse && !flags.force) await checkPeekIsFree(session, flags);
    // ActiveMQ sends no more while too many are held. Like Artemis, it does not count what a close gives back.
    const holdFor = canBrowse ? 200 : LONGEST_HOLD;
    const printer = new Printer({ json, peek, count, prefetch, holdFor, timeout, duration }, output);
    const onError = (error: AmqpError) => warn(error.message);
    const options = { settle: 'manual', prefetch, offset, onError, ...(browse && { browse }) } as const;
    const consumer = await session.consume(sourceOf(flags, hasTopics), (delivery) => printer.take(delivery), options);
    const { signal, hurry } = onInterrupt();
    signal.onabort = () => printer.stop();
    hurry.onabort = () => printer.abandon();
    void consumer.closed.then((reason) => printer.stop(reason));
    if (process.stderr.isTTY && !process.stdout.isTTY && !flags.trace) {
      endProgress = showProgress('written', () => printer.written);
    }

    const { done, failure } = await printer.run(() => consumer.attached);
    await settle(consumer, done);
    if (failure !== undefined) throw failure;
    if (peek && flags.count === undefined && printer.written === count) warn(`showed only the first ${count} messages`);
  } finally {
    endProgress?.();
    await connection.close();
  }
}

/** Without browsing, a peek takes messages and gives them back, which a quorum queue counts as a delivery. */
async function checkPeekIsFree(session: Session, { queue, exchange, declare, offset }: ReceiveFlags): Promise<void> {
  if (exchange !== undefined || offset !== undefined) return;
  if (declare) await declaredIfMissing(queue as string).declare(session);
  const type = queue === undefined ? undefined : await session.queueType(queue);
  if (type === 'classic' || type === 'stream') return;
  const why = type === 'quorum' ? 'this is a quorum queue, where each peek counts' : 'each peek may count';
  throw new UsageError(`${why} towards the delivery limit, at which a message is dropped; add --force to peek anyway`);
}

/** Accepts what was written out and gives the rest back, without letting the broker send any more. */
function settle(consumer: Consumer, done: Delivery[]): Promise<void> {
  consumer.pause();
  const closed = consumer.close();
  for (const delivery of done) delivery.accept();
  return closed;
}
