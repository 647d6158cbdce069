/** What `receive` does once its flags are read. */
import {
  type Consumer,
  type Delivery,
  exclusiveQueue,
  type QueueDeclaration,
  type Session,
  type Source,
  type StreamOffset,
  sharedQueue,
} from '../../index.js';
import { plural } from '../../workload/result/format.js';
import { onInterrupt, UsageError } from '../exit.js';
import { Printer } from './printer.js';
import { published } from './record.js';
import { timeIn } from './tagged.js';
import { type BrokerFlags, dial, showProgress, warn } from './terminal.js';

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
  prefetch?: number;
  offset?: string;
}

const MAX_PREFETCH = 65_535;
const PEEK_TIMEOUT = 1000;
/** Half of the returns after which a quorum queue drops a message, unless told otherwise. */
const WORN = 10;

function checkFlags({ queue, exchange, key, address, declare, peek, count = 0 }: ReceiveFlags): void {
  if ((queue ?? exchange ?? address) === undefined)
    throw new UsageError('say what to read: --queue, --exchange or --address');
  if (key !== undefined && exchange === undefined) throw new UsageError('--key needs --exchange');
  if (declare && queue === undefined) throw new UsageError('--declare needs --queue');
  if (peek && count > MAX_PREFETCH) throw new UsageError(`--peek can show ${MAX_PREFETCH} messages at most`);
}

function sourceOf(
  { queue, exchange, key, address, declare }: ReceiveFlags,
  hasTopics: boolean,
): Source | QueueDeclaration {
  if (queue !== undefined) return declare ? sharedQueue(queue) : { queue };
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
  const printer = new Printer({ json, peek, count, prefetch, timeout, duration });

  const connection = await dial(flags, 'receive', 'the last messages may be printed again');
  let endProgress: (() => void) | undefined;
  try {
    const session = await connection.openSession();
    const isJms = ['activemq', 'artemis'].includes(session.broker.kind);
    const browse = peek && isJms && flags.exchange === undefined;
    const options = { settle: 'manual', prefetch, offset, onError: () => {}, ...(browse && { browse }) } as const;
    const consumer = await session.consume(sourceOf(flags, isJms), (delivery) => printer.take(delivery), options);
    const { signal, hurry } = onInterrupt();
    signal.onabort = () => printer.stop();
    hurry.onabort = () => printer.abandon();
    void consumer.closed.then((reason) => printer.stop(reason));
    if (process.stderr.isTTY && !process.stdout.isTTY && !flags.trace) {
      endProgress = showProgress('written', () => printer.written);
    }

    const { done, kept, failure } = await printer.run(() => consumer.attached);
    await settle(session, consumer, done, browse ? [] : kept);
    if (failure !== undefined) throw failure;
    if (peek && flags.count === undefined && printer.written === count) warn(`showed only the first ${count} messages`);
  } finally {
    endProgress?.();
    await connection.close();
  }
}

/** Accepts what was written out and gives the rest back, without letting the broker send any more. */
async function settle(session: Session, consumer: Consumer, done: Delivery[], kept: Delivery[]): Promise<void> {
  consumer.pause();
  const renewed = await renewWorn(session, consumer.queue, kept);
  const closed = consumer.close();
  for (const delivery of [...done, ...renewed]) delivery.accept();
  await closed;
}

/** Peeking again and again would use up a message's deliveries. A fresh copy starts the broker's count anew. */
async function renewWorn(session: Session, queue: string | undefined, kept: Delivery[]): Promise<Delivery[]> {
  const worn = kept.filter((delivery) => delivery.deliveryCount >= WORN && delivery.pending);
  if (queue === undefined || worn.length === 0) return [];
  const publisher = await session.publisher({ queue });
  const outcomes = await Promise.allSettled(worn.map(async (delivery) => publisher.send(published(delivery))));
  const renewed = worn.filter((_, index) => outcomes[index]?.status === 'fulfilled');
  const near = "neared the queue's delivery limit";
  if (renewed.length > 0) warn(`${plural(renewed.length, 'message')} ${near}, and moved to its end as fresh copies`);
  const refusal = outcomes.find((outcome) => outcome.status === 'rejected');
  if (refusal === undefined) return renewed;
  warn(
    `${plural(worn.length - renewed.length, 'message')} ${near}, and could not be copied: ${refusal.reason.message}`,
  );
  return renewed;
}
