/**
 * Each delivery of a batch has a handler of its own, which waits for the batch to be committed. So the consumer accepts,
 * retries, closes and reports its health just as it does for single messages.
 */

import type {
  ConsumeOptions,
  Consumer,
  Decoding,
  Delivery,
  Protocol,
  QueueDeclaration,
  Session,
  Source,
} from '../client/index.js';
import { invalidArgument } from '../support/errors.js';
import { checkRange } from '../support/options.js';
import { MAX_TIMER, Pending } from '../support/waiting.js';

export type BatchHandler<T = unknown> = (deliveries: Delivery<T>[]) => unknown;

/** As for `consume`, but `concurrency` counts batches. */
export type BatchOptions<T = unknown, P extends Protocol = Protocol> = ConsumeOptions<T, P> & {
  /** The most deliveries in a batch. 100 unless told. */
  maxSize?: number | undefined;
  /** Milliseconds after its first delivery at which a batch is handled though it is not full. 1,000 unless told. */
  maxWait?: number | undefined;
  settle?: never;
};

const MAX_PREFETCH = 65_535;

/** Runs the handler on batches of deliveries. When it has finished, those that it did not fail or settle are accepted. */
export function consumeBatches<T, P extends Protocol = Protocol>(
  session: Session<P>,
  source: Source | QueueDeclaration,
  handler: BatchHandler<T>,
  options: BatchOptions<T, P> & { decode: Decoding<T> },
): Promise<Consumer<P>>;
export function consumeBatches<P extends Protocol = Protocol>(
  session: Session<P>,
  source: Source | QueueDeclaration,
  handler: BatchHandler,
  options?: BatchOptions<unknown, P>,
): Promise<Consumer<P>>;
export async function consumeBatches(
  session: Session,
  source: Source | QueueDeclaration,
  handler: BatchHandler,
  options: BatchOptions = {},
): Promise<Consumer> {
  const { maxSize = 100, maxWait = 1000, concurrency = 1, ...rest } = options;
  if (typeof handler !== 'function') throw invalidArgument('a handler must be a function', 'link');
  if (rest.settle !== undefined || 'directReplyTo' in Object(source)) {
    throw invalidArgument('a batch is accepted when its handler has finished, and cannot be settled otherwise', 'link');
  }
  checkRange('maxSize', maxSize, 1, MAX_PREFETCH, 'link');
  checkRange('maxWait', maxWait, 0, MAX_TIMER, 'link');
  checkRange('concurrency', concurrency, 1, Math.floor(MAX_PREFETCH / maxSize), 'link');
  if ((rest.prefetch ?? maxSize) < maxSize) {
    throw invalidArgument(`a prefetch of ${rest.prefetch} can never fill a batch of ${maxSize}`, 'link');
  }
  const batcher = new Batcher(handler, { maxSize, maxWait, concurrency });
  const consumer = await session.consume(source, (delivery) => batcher.add(delivery), {
    ...rest,
    concurrency: concurrency * maxSize,
  });
  void consumer.closing.then(() => batcher.stopWaiting());
  return consumer;
}

interface Limits {
  maxSize: number;
  maxWait: number;
  concurrency: number;
}

interface Batch {
  readonly deliveries: Delivery[];
  readonly handled: Pending;
  readonly timer: NodeJS.Timeout;
  isDue: boolean;
}

class Batcher {
  private readonly handler: BatchHandler;
  private readonly limits: Limits;
  /** Oldest first. The last goes on filling until a handler is free for it. */
  private readonly waiting: Batch[] = [];
  private running = 0;
  private isClosing = false;

  constructor(handler: BatchHandler, limits: Limits) {
    this.handler = handler;
    this.limits = limits;
  }

  /** Settles as the handler of the delivery's batch does. */
  add(delivery: Delivery): Promise<void> {
    const { maxSize } = this.limits;
    const last = this.waiting.at(-1);
    const batch = last !== undefined && last.deliveries.length < maxSize ? last : this.begin();
    if (batch.deliveries.push(delivery) === maxSize) this.release(batch);
    return batch.handled.promise;
  }

  stopWaiting(): void {
    this.isClosing = true;
    this.dispatch();
  }

  private begin(): Batch {
    const timer = setTimeout(() => this.release(batch), this.limits.maxWait);
    const batch: Batch = { deliveries: [], handled: new Pending(), timer, isDue: false };
    this.waiting.push(batch);
    return batch;
  }

  private release(batch: Batch): void {
    batch.isDue = true;
    this.dispatch();
  }

  private dispatch(): void {
    while (this.running < this.limits.concurrency) {
      const [batch] = this.waiting;
      if (batch === undefined || !(batch.isDue || this.isClosing)) return;
      this.waiting.shift();
      void this.run(batch);
    }
  }

  private async run({ deliveries, handled, timer }: Batch): Promise<void> {
    clearTimeout(timer);
    this.running++;
    try {
      // Those from before a break are being delivered again, perhaps into this same batch.
      const pending = deliveries.filter((delivery) => delivery.pending);
      if (pending.length > 0) await this.handler.call(undefined, pending);
      handled.resolve();
    } catch (error) {
      handled.reject(error);
    }
    this.running--;
    this.dispatch();
  }
}
