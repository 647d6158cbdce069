/**
 * Everything that a connection writes goes through here.
 *
 * Frames are encoded straight into one slab, which goes to the socket when it is large or when the event loop turns.
 * If the socket takes it all at once, the slab is filled again. If not, the slab is set aside until the socket has
 * flushed it. Acknowledgements are deferred to the end of the turn, so that many can go as one frame.
 *
 * `congested` asks publishers to slow down, and `full` stops them. Answers to the peer are still written then, up to a
 * limit past which the connection is dropped.
 */
import { ByteWriter } from '../codec/byte-writer.js';
import { Slab } from '../codec/slab.js';
import type { Batch, Output } from '../session/carrier.js';
import { Fifo } from '../support/fifo.js';
import { returnSlab, takeSlab } from './slab-pool.js';

/** As much of a socket as the outbox needs. A chunk is overwritten once it has left `writableLength`. */
export interface Sink {
  readonly writableLength: number;
  write(chunk: Buffer, written: () => void): unknown;
}

export interface OutboxEvents {
  /** `congested` or `full` has cleared. */
  drained(): void;
  /** The peer keeps sending frames that need an answer, and reads none of the answers. */
  overflowed(): void;
}

const SMALL_SLAB = 2 * 1024;
const LARGE_SLAB = 256 * 1024;
const WRITE_AT = 160 * 1024;
const CONGESTED_AT = 2 ** 20;
const FULL_AT = 64 * 2 ** 20;
const MOST_WHILE_FULL = 32 * 2 ** 20;
const LONGEST_HOLD_MILLIS = 20;

const NO_SLAB = new Slab(new Uint8Array(0));

export class Outbox extends ByteWriter implements Output {
  congested = false;
  full = false;
  /** Bytes handed to the socket so far. */
  written = 0;
  private tap: ((chunk: Buffer) => void) | undefined = undefined;
  private sink: Sink | undefined = undefined;
  private readonly events: OutboxEvents;
  private readonly unflushed = new Fifo<{ slab: Slab; until: number }>();
  private readonly batches = new Fifo<Batch>();
  private isFlushScheduled = false;
  private settlements = 0;
  private nextPaceCheck = 1;
  private firstSettledAt = 0;
  private writtenWhileFull = 0;

  constructor(events: OutboxEvents) {
    super(NO_SLAB);
    this.events = events;
  }

  /** `tap` sees every chunk before it is written. */
  connect(sink: Sink, tap?: (chunk: Buffer) => void): void {
    this.sink = sink;
    this.tap = tap;
  }

  commit(): void {
    if (!this.isFlushScheduled) this.scheduleFlush();
    if (this.offset >= WRITE_AT) this.write();
  }

  send<T>(write: (writer: ByteWriter, value: T) => void, value: T): void {
    const start = this.offset;
    try {
      write(this, value);
    } catch (error) {
      this.offset = start;
      throw error;
    }
    this.commit();
  }

  defer(batch: Batch): void {
    if (batch.isDeferred) return;
    batch.isDeferred = true;
    this.batches.push(batch);
    if (!this.isFlushScheduled) this.scheduleFlush();
  }

  /** Flushes settlements that busy handlers have held for too long. The clock is read ever less often, as it is slow. */
  pace(): void {
    if (++this.settlements < this.nextPaceCheck) return;
    this.nextPaceCheck += Math.min(this.settlements, 64);
    const now = performance.now();
    if (this.settlements === 1) this.firstSettledAt = now;
    else if (now - this.firstSettledAt > LONGEST_HOLD_MILLIS) this.flush();
  }

  flush(): void {
    for (let batch = this.batches.shift(); batch !== undefined; batch = this.batches.shift()) {
      batch.isDeferred = false;
      batch.flush();
    }
    this.settlements = 0;
    this.nextPaceCheck = 1;
    this.write();
  }

  /** Whatever is written from now on is dropped. */
  disconnect(): void {
    this.sink = undefined;
  }

  protected override grow(needed: number): void {
    const outgrown = this.slab;
    this.moveTo(takeSlab(needed <= SMALL_SLAB ? SMALL_SLAB : Math.max(needed, LARGE_SLAB)));
    returnSlab(outgrown);
  }

  private scheduleFlush(): void {
    this.isFlushScheduled = true;
    setImmediate(this.endTurn);
  }

  private readonly endTurn = (): void => {
    this.flush();
    this.isFlushScheduled = false;
    // An idle connection holds no slab.
    returnSlab(this.slab);
    this.moveTo(NO_SLAB);
  };

  private write(): void {
    const { sink, slab, offset } = this;
    this.offset = 0;
    if (sink === undefined || offset === 0) return;
    const chunk = slab.slice(0, offset);
    this.written += offset;
    this.writtenWhileFull = this.full ? this.writtenWhileFull + offset : 0;
    this.tap?.(chunk);
    sink.write(chunk, this.afterWrite);
    const backlog = sink.writableLength;
    if (backlog === 0) return;
    this.unflushed.push({ slab, until: this.written });
    this.moveTo(NO_SLAB);
    this.congested ||= backlog > CONGESTED_AT;
    this.full ||= backlog > FULL_AT;
    if (this.writtenWhileFull > MOST_WHILE_FULL) queueMicrotask(() => this.events.overflowed());
  }

  private readonly afterWrite = (): void => {
    if (this.sink === undefined) return;
    const backlog = this.sink.writableLength;
    while ((this.unflushed.peek()?.until ?? Infinity) <= this.written - backlog) {
      returnSlab(this.unflushed.shift()?.slab as Slab);
    }
    const hasCleared = (this.full && backlog <= FULL_AT) || (this.congested && backlog <= CONGESTED_AT);
    this.congested = backlog > CONGESTED_AT;
    this.full = backlog > FULL_AT;
    if (hasCleared) this.events.drained();
  };
}
