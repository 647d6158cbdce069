import type { Consumer, Delivery, Message, Publisher, Session } from '../../index.js';
import { hasPrefix, prefixTime, StampReader } from '../measure/stamp.js';
import type { Workload } from '../spec/schema.js';
import { millis } from '../spec/units.js';
import { handlerTimes } from '../spec/varied.js';
import type { Client } from './client.js';
import type { Task } from './pacer.js';
import type { Path, Source } from './path.js';
import { Picker, Random } from './random.js';
import type { RunState } from './run-state.js';
import { consumeOptions, poll } from './subscribing.js';
import { Committer } from './transactions.js';
import { within } from './waiting.js';

const LAST_COMMIT_MS = 5000;
/** Without its -ms flag PerfTest stamps nanoseconds from an arbitrary origin, which say nothing here. */
const PLAUSIBLE_AGE_MICROS = 30 * 86_400e6;

const ignoreOutcome = () => {};

/** It wakes when its work is done. */
interface Job extends Task {
  delivery: Delivery;
  /** While it waits, the earliest that work on it can start. */
  startedAt: number;
}

export interface ReceiverPlace {
  path: Path;
  source: Source;
  /** Its number in its group, over all the parts. */
  index: number;
  client: Client;
  session: Session;
  /** How many messages it is to take. */
  quota: number;
}

/** One consumer: does the simulated work, records each message in the ledger, and settles it. */
export class Receiver {
  readonly path: Path;
  readonly source: Source;
  /** How long after the run it starts. */
  readonly delayMicros: number;
  /** Set once it takes no more. */
  finished = false;

  readonly #run: RunState;
  readonly #settings: Workload['consumers'];
  readonly #random: Random;
  readonly #committer: Committer | undefined;
  readonly #client: Client;
  readonly #session: Session;
  /** Its number among this part's consumers of the source. */
  readonly #reader: number;
  readonly #stamp = new StampReader();
  readonly #acks: boolean;
  /** Milliseconds of work for each message, if there is any. */
  readonly #work: Picker<number> | undefined;
  readonly #failureRate: number;
  /** Whether messages from other load runs are measured, as when this run only consumes. */
  readonly #measuresOthers: boolean;
  #left: number;
  #started = false;
  #consumer: Consumer | undefined;
  /** Tells a polling consumer that it has room for another message. */
  #onRoom: (() => void) | undefined;
  #responder: Publisher | undefined;
  #closed: Promise<void> | undefined;
  /** Deliveries that wait for the handler, and those that it is working on, oldest first. */
  readonly #waiting: Omit<Job, keyof Task>[] = [];
  readonly #serving = new Set<Job>();

  constructor(run: RunState, { path, source, index, client, session, quota }: ReceiverPlace) {
    const {
      acks,
      failureRate,
      foreign,
      startAfter = '0s',
      startEvery = '0s',
      transactionSize,
    } = source.workload.consumers;
    const works = source.kind === 'queue';
    const { name, subscribers } = path.flow.workload;
    this.#run = run;
    this.path = path;
    this.source = source;
    this.delayMicros = source.kind === 'replies' ? 0 : (millis(startAfter) + index * millis(startEvery)) * 1000;
    this.#settings = source.workload.consumers;
    this.#random = new Random(
      run.seed,
      `${run.workload.flows ? name : ''} ${subscribers ? source.subscriber : ''} consumer`,
      index,
    );
    // A transaction that fails puts its messages back, and the ledger then counts them as duplicates.
    this.#committer = transactionSize
      ? new Committer(transactionSize, () => session.commit().catch(ignoreOutcome))
      : undefined;
    this.#client = client;
    this.#session = session;
    this.#reader = source.readers++;
    this.#acks = acks;
    this.#work = works && source.longestWorkMicros > 0 ? new Picker(handlerTimes(this.#settings)) : undefined;
    this.#failureRate = works ? failureRate : 0;
    this.#measuresOthers = path.flow.publishers === 0 || foreign === 'perftest';
    this.#left = quota;
    this.finished = quota === 0;
  }

  /** Whether it has work in hand, or has yet to start. */
  get working(): boolean {
    return this.#serving.size > 0 || (!this.#started && !this.finished && this.delayMicros > 0);
  }

  async start(): Promise<void> {
    if (this.finished) return;
    const { source } = this;
    if (source.workload.pattern === 'request-reply' && source.kind === 'queue')
      this.#responder = await this.#session.publisher({ address: null });
    if (this.#settings.pollEvery !== undefined && source.kind !== 'replies') {
      this.#started = true;
      poll(this.#session, source, this.#run.clock, this).catch((error) => this.finished || this.#client.fail(error));
      return;
    }
    const options = consumeOptions(this.#session, source, this.#left);
    const consumer = await this.#session.consume({ queue: source.queue }, this.#onDelivery, options);
    this.#started = true;
    this.#consumer = consumer;
    if (source.kind === 'replies') this.path.replyTo = consumer.address;
    consumer.closed.then((error) => {
      if (error && !this.finished) this.#client.fail(error);
    });
    if (this.finished) void this.close();
  }

  /** For a consumer with `startAfter`. Its queue's service is measured from then. */
  startLate(): void {
    const { source } = this;
    const run = (now: number) => {
      if (now < source.startedAt) source.silences.start(now);
      source.startedAt = Math.min(source.startedAt, now);
      this.start().catch((error) => this.finished || this.#client.fail(error));
    };
    this.#run.pacer.at(this.#run.start + this.delayMicros, { wakeAt: 0, run });
  }

  /** Takes a message that was polled for, and resolves when there is room for the next. */
  async take(delivery: Delivery): Promise<void> {
    this.#onDelivery(delivery);
    if (this.#serving.size < this.#settings.concurrency) return;
    await new Promise<void>((resolve) => {
      this.#onRoom = resolve;
    });
  }

  /** Resolves when its last transaction has ended. */
  async committed(): Promise<void> {
    if (this.#committer) await within(LAST_COMMIT_MS, this.#committer.flush());
  }

  /** What it has not handled goes back to the queue. */
  close(): Promise<void> {
    this.finished = true;
    const unhandled = [...this.#serving, ...this.#waiting.splice(0)];
    this.#serving.clear();
    for (const { delivery } of unhandled) this.#onDelivery(delivery);
    const consumer = this.#consumer;
    const close = () => consumer?.close().catch(() => {});
    if (consumer) this.#closed ??= this.#committer ? this.committed().then(close) : close();
    this.#onRoom?.();
    return this.#closed ?? Promise.resolve();
  }

  readonly #onDelivery = (delivery: Delivery): void => {
    const now = this.#run.clock.recent();
    const { source } = this;
    source.lastDeliveryAt = now;
    if (!this.finished) {
      if (source.silences.isLong(now)) source.silences.endedBy(now, this.#sentAt(delivery));
      source.silences.busyUntil(now);
    }
    if (this.finished) {
      // Without acks the broker has already let go of it, so it must be recorded.
      if (!this.#acks) this.#handle(delivery, now);
    } else if (this.#work === undefined) {
      this.#handle(delivery, now);
    } else if (this.#serving.size < this.#settings.concurrency) {
      this.#serve({ delivery, startedAt: now }, now);
    } else if (this.#waiting.push({ delivery, startedAt: now }) >= this.#settings.prefetch && !this.#acks) {
      // Without acks the prefetch holds nothing back.
      this.#consumer?.pause();
    }
  };

  /** When the message was sent, if it tells. A reply does not: its stamp is the request's. */
  #sentAt({ message }: Delivery): number | undefined {
    const stamp = this.#stamp;
    return this.source.kind !== 'replies' && !this.source.indirect && stamp.read(message)
      ? stamp.due + stamp.lag
      : undefined;
  }

  #serve({ delivery, startedAt }: Omit<Job, keyof Task>, now: number): void {
    const run = this.#run;
    const micros = (this.#work as Picker<number>).pick(this.#random, Math.max(0, startedAt - run.start)) * 1000;
    const job: Job = { delivery, startedAt, wakeAt: 0, run: (at) => this.#finish(job, at) };
    this.#serving.add(job);
    this.source.silences.busyUntil(now + micros);
    run.pacer.at(startedAt + micros, job);
  }

  /** The next job starts when this one should have ended, so that lateness does not add up. */
  #finish(job: Job, now: number): void {
    if (!this.#serving.delete(job)) return;
    this.#handle(job.delivery, job.startedAt);
    // What came before an outage will be delivered again.
    while (this.#acks && this.#waiting[0]?.delivery.pending === false) this.#waiting.shift();
    const next = this.#waiting.shift();
    if (next) this.#serve({ delivery: next.delivery, startedAt: Math.max(next.startedAt, job.wakeAt) }, now);
    this.source.lastDeliveryAt = now;
    this.source.silences.busyUntil(now);
    this.#onRoom?.();
    if (this.#waiting.length === 0 && this.#consumer?.paused) this.#consumer.resume();
  }

  #handle(delivery: Delivery, now: number): void {
    const stamp = this.#stamp;
    const { received } = this.source;
    const { message } = delivery;
    if (!stamp.read(message)) {
      this.#handleForeign(delivery, now);
      return;
    }
    const ours = stamp.tag === this.path.ledger.tag;
    if (!ours && !this.#measuresOthers) {
      received.otherRuns++;
      this.#accept(delivery);
      return;
    }
    const seen = received.from(stamp.tag, stamp.publisher);
    const fails = this.#failureRate > 0 && this.#random.next() < this.#failureRate;
    if (fails) received.handlerFailures++;
    if (fails && this.#settings.onFailure === 'requeue') {
      delivery.requeue();
      this.#committer?.add();
      return;
    }

    if (this.#responder) this.#reply(message);
    if (fails) this.#reject(delivery);
    else this.#accept(delivery);
    if (!seen.sequences.add(stamp.sequence)) {
      received.duplicated++;
      return;
    }
    // `redelivered` is read last, because reading it costs a decode.
    if (seen.isLate(this.#reader, stamp.sequence) && !delivery.redelivered) received.outOfOrder++;
    const measured = (ours ? stamp.due : now) >= this.#run.measureFrom;
    this.source.latency.record(now - stamp.due, measured);
    if (this.source.kind === 'queue') this.path.latency.fromSend.record(now - stamp.due - stamp.lag, measured);
    else if (this.source.kind === 'replies') this.path.requesters.get(stamp.publisher)?.answered();
    if (stamp.due >= this.#client.catchUpFrom) this.#client.caughtUp(now);
    if (fails) received.rejected++;
    else this.#count();
  }

  #handleForeign(delivery: Delivery, now: number): void {
    const { consumers, topology } = this.source.workload;
    const { body } = delivery.message;
    if (consumers.foreign === 'perftest' && hasPrefix(body)) {
      const age = now - prefixTime(body);
      if (Math.abs(age) < PLAUSIBLE_AGE_MICROS) this.source.latency.record(age, now >= this.#run.measureFrom);
      this.#accept(delivery);
      this.#count();
      return;
    }
    this.source.received.foreign++;
    // Reading a stream takes nothing from anyone.
    if (consumers.foreign === 'take' || topology.queueType === 'stream' || !this.#acks) {
      this.#accept(delivery);
      return;
    }
    this.#run.stop(
      'foreign',
      `The queue ${this.source.queue} holds a message that no load run sent. It was put back and the run stopped. ` +
        'Use another queue, or set consumers.foreign to take (--take-foreign) to consume such messages for good.',
    );
    void this.close();
  }

  #accept(delivery: Delivery): void {
    if (this.#acks) delivery.accept();
    this.#committer?.add();
  }

  #reject(delivery: Delivery): void {
    const { id, deadLetters } = this.source;
    const { tag, publisher, sequence } = this.#stamp;
    delivery.reject();
    this.#committer?.add();
    if (deadLetters && this.path.ledger.rejectedBy(id).from(tag, publisher).sequences.add(sequence))
      deadLetters.sent.taken++;
  }

  #reply({ body, correlationId, replyTo, durable }: Message): void {
    if (replyTo !== undefined)
      this.#responder?.write({ body, correlationId, durable, to: replyTo }, ignoreOutcome, undefined);
  }

  #count(): void {
    this.source.received.consumed++;
    if (--this.#left === 0) void this.close();
  }
}
