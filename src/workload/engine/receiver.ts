import type { Consumer, Delivery, Message, Publisher, Session } from '../../index.js';
import type { Recorder } from '../measure/histogram.js';
import { hasPrefix, prefixTime, StampReader } from '../measure/stamp.js';
import { millis } from '../spec/units.js';
import type { Client } from './client.js';
import type { Task } from './pacer.js';
import type { Path, Source } from './path.js';
import type { RunState } from './run-state.js';

/** Without its -ms flag PerfTest stamps nanoseconds from an arbitrary origin, which say nothing here. */
const PLAUSIBLE_AGE_MICROS = 30 * 86_400e6;

const ignoreOutcome = () => {};

interface Job {
  delivery: Delivery;
  /** While it waits, the earliest that work on it can start. */
  startedAt: number;
}

export interface ReceiverPlace {
  path: Path;
  source: Source;
  client: Client;
  session: Session;
  /** How many messages it is to take. */
  quota: number;
}

/** One consumer: does the simulated work, records each message in the ledger, and settles it. */
export class Receiver implements Task {
  wakeAt = 0;
  readonly source: Source;
  /** Set once it takes no more. */
  finished = false;

  readonly #run: RunState;
  readonly #path: Path;
  readonly #client: Client;
  readonly #session: Session;
  /** Its number among this part's consumers of the source. */
  readonly #reader: number;
  readonly #stamp = new StampReader();
  readonly #latency: Recorder;
  readonly #acks: boolean;
  readonly #workMicros: number;
  readonly #failureRate: number;
  /** Whether messages from other load runs are measured, as when this run only consumes. */
  readonly #measuresOthers: boolean;
  #left: number;
  #consumer: Consumer | undefined;
  #responder: Publisher | undefined;
  #closed: Promise<void> | undefined;
  /** Deliveries that wait for the handler, and those that it is working on, oldest first. */
  readonly #waiting: Job[] = [];
  readonly #serving: Job[] = [];

  constructor(run: RunState, { path, source, client, session, quota }: ReceiverPlace) {
    const { acks, handlerTime, failureRate, foreign } = run.workload.consumers;
    const works = source.kind === 'queue';
    this.#run = run;
    this.#path = path;
    this.source = source;
    this.#client = client;
    this.#session = session;
    this.#reader = source.readers++;
    this.#latency = path.latency[works ? 'endToEnd' : source.kind === 'mirror' ? 'mirror' : 'roundTrip'];
    this.#acks = acks;
    this.#workMicros = works ? millis(handlerTime) * 1000 : 0;
    this.#failureRate = works ? failureRate : 0;
    this.#measuresOthers = run.plan.publishers === 0 || foreign === 'perftest';
    this.#left = quota;
    this.finished = quota === 0;
  }

  get working(): boolean {
    return this.#serving.length > 0;
  }

  async start(): Promise<void> {
    if (this.finished) return;
    const { pattern, consumers, topology } = this.#run.workload;
    const { kind, queue } = this.source;
    if (pattern === 'request-reply' && kind === 'queue')
      this.#responder = await this.#session.publisher({ address: null });
    const fromTheStart = this.#run.plan.publishers === 0 || pattern === 'backlog';
    const offset = consumers.offset ?? (fromTheStart ? 'first' : 'next');
    const consumer = await this.#session.consume({ queue }, this.#onDelivery, {
      prefetch: Math.min(consumers.prefetch, this.#left),
      settle: this.#acks ? 'manual' : 'none',
      ...(topology.queueType === 'stream' && {
        offset:
          typeof offset === 'number' || offset === 'first' || offset === 'last' || offset === 'next'
            ? offset
            : new Date(offset),
      }),
    });
    this.#consumer = consumer;
    if (kind === 'replies') this.#path.replyTo = consumer.address;
    consumer.closed.then((error) => {
      if (error && !this.finished) this.#client.fail(error);
    });
    if (this.finished) void this.close();
  }

  /** What it has not handled goes back to the queue. */
  close(): Promise<void> {
    this.finished = true;
    for (const { delivery } of [...this.#serving.splice(0), ...this.#waiting.splice(0)]) this.#onDelivery(delivery);
    if (this.#consumer) this.#closed ??= this.#consumer.close().catch(() => {});
    return this.#closed ?? Promise.resolve();
  }

  readonly #onDelivery = (delivery: Delivery): void => {
    const now = this.#run.clock.recent();
    const { source } = this;
    source.lastDeliveryAt = now;
    if (!this.finished) {
      if (source.silences.isLong(now)) source.silences.endedBy(now, this.#sentAt(delivery));
      source.silences.busyUntil(now + this.#workMicros);
    }
    if (this.finished) {
      // Without acks the broker has already let go of it, so it must be recorded.
      if (!this.#acks) this.#handle(delivery, now);
    } else if (this.#workMicros === 0) {
      this.#handle(delivery, now);
    } else if (this.#serving.length < this.#run.workload.consumers.concurrency) {
      if (this.#serving.push({ delivery, startedAt: now }) === 1) this.#run.pacer.at(now + this.#workMicros, this);
    } else if (
      this.#waiting.push({ delivery, startedAt: now }) >= this.#run.workload.consumers.prefetch &&
      !this.#acks
    ) {
      // Without acks the prefetch holds nothing back.
      this.#consumer?.pause();
    }
  };

  /** When the message was sent, if it tells. A reply does not: its stamp is the request's. */
  #sentAt({ message }: Delivery): number | undefined {
    const stamp = this.#stamp;
    return this.source.kind !== 'replies' && stamp.read(message) ? stamp.due + stamp.lag : undefined;
  }

  /** Ends the work that is done. The next starts when the last should have ended, so that lateness does not add up. */
  run(now: number): void {
    for (let job = this.#serving[0]; job && job.startedAt + this.#workMicros <= now; job = this.#serving[0]) {
      this.#serving.shift();
      this.#handle(job.delivery, job.startedAt);
      // What came before an outage will be delivered again.
      while (this.#acks && this.#waiting[0]?.delivery.pending === false) this.#waiting.shift();
      const next = this.#waiting.shift();
      if (next)
        this.#serving.push({
          delivery: next.delivery,
          startedAt: Math.max(next.startedAt, job.startedAt + this.#workMicros),
        });
    }
    this.source.lastDeliveryAt = now;
    this.source.silences.busyUntil(this.working ? now + this.#workMicros : now);
    if (this.#serving[0]) this.#run.pacer.at(this.#serving[0].startedAt + this.#workMicros, this);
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
    const ours = stamp.tag === this.#path.ledger.tag;
    if (!ours && !this.#measuresOthers) {
      received.otherRuns++;
      if (this.#acks) delivery.accept();
      return;
    }
    const seen = received.from(stamp.tag, stamp.publisher);
    const fails = this.#failureRate > 0 && Math.random() < this.#failureRate;
    if (fails) received.handlerFailures++;
    if (fails && this.#run.workload.consumers.onFailure === 'requeue') {
      delivery.requeue();
      return;
    }

    if (this.#responder) this.#reply(message);
    if (fails) delivery.reject();
    else if (this.#acks) delivery.accept();
    if (!seen.sequences.add(stamp.sequence)) {
      received.duplicated++;
      return;
    }
    // `redelivered` is read last, because reading it costs a decode.
    if (seen.isLate(this.#reader, stamp.sequence) && !delivery.redelivered) received.outOfOrder++;
    const measured = (ours ? stamp.due : now) >= this.#run.measureFrom;
    this.#latency.record(now - stamp.due, measured);
    if (this.source.kind === 'queue') this.#path.latency.fromSend.record(now - stamp.due - stamp.lag, measured);
    else if (this.source.kind === 'replies') this.#path.requesters.get(stamp.publisher)?.answered();
    if (stamp.due >= this.#client.catchUpFrom) this.#client.caughtUp(now);
    if (fails) received.rejected++;
    else this.#count();
  }

  #handleForeign(delivery: Delivery, now: number): void {
    const { consumers, topology } = this.#run.workload;
    const { body } = delivery.message;
    if (consumers.foreign === 'perftest' && hasPrefix(body)) {
      const age = now - prefixTime(body);
      if (Math.abs(age) < PLAUSIBLE_AGE_MICROS) this.#latency.record(age, now >= this.#run.measureFrom);
      if (this.#acks) delivery.accept();
      this.#count();
      return;
    }
    this.source.received.foreign++;
    // Reading a stream takes nothing from anyone.
    if (consumers.foreign === 'take' || topology.queueType === 'stream' || !this.#acks) {
      if (this.#acks) delivery.accept();
      return;
    }
    this.#run.stop(
      'foreign',
      `The queue ${this.source.queue} holds a message that no load run sent. It was put back and the run stopped. ` +
        'Use another queue, or set consumers.foreign to take (--take-foreign) to consume such messages for good.',
    );
    void this.close();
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
