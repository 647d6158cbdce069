import { ByteWriter } from '../../codec/byte-writer.js';
import { AmqpError, type Delivery } from '../../index.js';
import { formatRecord } from './record.js';

export interface PrinterOptions {
  json: boolean;
  peek: boolean;
  count: number;
  prefetch: number;
  /** Milliseconds without a message after which the last ones are accepted, though the broker may then send too many. */
  holdFor: number;
  /** Milliseconds without a message after which to stop. */
  timeout: number | undefined;
  duration: number | undefined;
}

export interface Ending {
  /** Written out, and still to be accepted. */
  done: Delivery[];
  failure: AmqpError | undefined;
}

const TICK = 25;
/** How long a command that is meant to end waits out a break. */
const LONGEST_BREAK = 60_000;
const BATCH_BYTES = 2 ** 20;
const LF = 10;

/** Writes deliveries out in batches, and accepts each batch once it is written. */
export class Printer {
  written = 0;
  private readonly options: PrinterOptions;
  private readonly write: (bytes: Buffer) => Promise<void>;
  private readonly unwritten: Delivery[] = [];
  /** Accepting these would have the broker send more than the count, so they wait for the end, or a long quiet. */
  private readonly held: Delivery[] = [];
  /** Filled again once its last batch is written. */
  private batch = new ByteWriter();
  private isWriting = false;
  private isStopped = false;
  private quietFor = 0;
  private failure: AmqpError | undefined = undefined;
  private finish = (): void => {};

  constructor(options: PrinterOptions, write: (bytes: Buffer) => Promise<void>) {
    this.write = write;
    this.options = options;
  }

  /** Resolves when the count or a time is reached, or something has failed. */
  async run(isAttached: () => boolean): Promise<Ending> {
    const { peek, timeout = Infinity, duration, holdFor } = this.options;
    // Ticks are counted, so that neither a slow reader, a break nor a suspended process passes for an empty queue.
    let brokenFor = 0;
    const ticker = setInterval(() => {
      brokenFor = isAttached() ? 0 : brokenFor + TICK;
      if (brokenFor >= LONGEST_BREAK && timeout < Infinity) {
        this.stop(new AmqpError('CONNECTION_LOST', 'connection', 'the broker has been away for a minute'));
      }
      this.quietFor = this.isWriting || brokenFor > 0 ? 0 : this.quietFor + TICK;
      if (this.quietFor >= timeout) this.stop();
      else if (this.quietFor >= holdFor && !peek) for (const delivery of this.held.splice(0)) delivery.accept();
    }, TICK);
    const timer = duration === undefined ? undefined : setTimeout(() => this.stop(), duration);
    await new Promise<void>((resolve) => {
      this.finish = resolve;
    });
    clearInterval(ticker);
    clearTimeout(timer);
    return { done: peek ? [] : this.held, failure: this.failure };
  }

  take(delivery: Delivery): void {
    this.quietFor = 0;
    this.unwritten.push(delivery);
    if (this.isWriting || this.isStopped) return;
    this.isWriting = true;
    setImmediate(() => this.drain());
  }

  stop(reason?: AmqpError): void {
    this.isStopped = true;
    this.failure ??= reason;
    if (!this.isWriting) this.finish();
  }

  /** Does not wait for a write that a reader holds up. */
  abandon(): void {
    this.stop(new AmqpError('ABORTED', 'link', 'interrupted in the middle of a write'));
    this.finish();
  }

  private async drain(): Promise<void> {
    const { count } = this.options;
    try {
      while (this.unwritten.length > 0 && !this.isStopped) {
        const lines = this.format(Math.min(this.unwritten.length, count - this.written));
        await this.write(this.batch.bytes.subarray(0, this.batch.offset));
        this.accept(this.unwritten.splice(0, lines));
        if (this.batch.bytes.length > 4 * BATCH_BYTES) this.batch = new ByteWriter();
        if (this.written === count) this.isStopped = true;
      }
    } catch (cause) {
      const { code, message } = cause as NodeJS.ErrnoException;
      const what =
        cause instanceof AmqpError
          ? `a message could not be read (${message})`
          : code === 'EPIPE'
            ? 'the reader closed the pipe'
            : `the output failed (${message})`;
      this.stop(new AmqpError('HANDLER_FAILED', 'link', `${what}; what was not written stays in the queue`));
    }
    this.isWriting = false;
    if (this.isStopped) this.finish();
  }

  /** Fills the batch with up to `most` lines, and counts them. One that cannot be read ends it, and fails the next. */
  private format(most: number): number {
    const { batch, unwritten } = this;
    const { json } = this.options;
    let lines = 0;
    batch.offset = 0;
    try {
      for (; lines < most && batch.offset < BATCH_BYTES; lines++) {
        const delivery = unwritten[lines] as Delivery;
        batch.content(json ? formatRecord(delivery) : delivery.message.body);
        batch.u8(LF);
      }
    } catch (error) {
      if (lines === 0) throw error;
    }
    return lines;
  }

  private accept(deliveries: Delivery[]): void {
    const { count, prefetch } = this.options;
    for (const delivery of deliveries) {
      if (++this.written + prefetch <= count) delivery.accept();
      else this.held.push(delivery);
    }
  }
}
