// The schedule gives every message a due time, whatever the broker does. A sender that is held back (a full window, an
// alarm, an outage) records the time as held, and afterwards sends what is overdue, stamped with its original due time.
import type { AmqpError, Message, Publisher } from '../../index.js';
import type { Sent } from '../measure/ledger.js';
import { StampWriter } from '../measure/stamp.js';
import type { Hold } from '../result/schema.js';
import { shareOf } from '../spec/plan.js';
import { millis } from '../spec/units.js';
import type { Bodies } from './bodies.js';
import type { Client } from './client.js';
import type { Task } from './pacer.js';
import type { Path } from './path.js';
import type { RunState } from './run-state.js';

/** Work is counted in bytes, with a fixed cost for each message: the clock is read every 32 small ones, and a turn is 1,024. */
const MESSAGE_COST = 512;
const COST_OF_A_READING = 32 * MESSAGE_COST;
const READINGS_IN_A_TURN = 32;

/** One publisher: sends each message when it is due, or as soon after as it can, and records the outcome. */
export class Sender implements Task {
  wakeAt = 0;
  /** Set once it will send no more. */
  finished = false;
  /** Messages sent and still without an outcome. */
  pending = 0;
  lastOutcomeAt = 0;
  heldBy: Hold | undefined;

  readonly #run: RunState;
  readonly #path: Path;
  readonly #client: Client;
  readonly #publisher: Publisher;
  readonly #bodies: Bodies;
  readonly #sent: Sent;
  readonly #stamp: StampWriter;
  readonly #message: Message;
  readonly #correlationId: string | undefined;
  readonly #quota: number;
  readonly #poisson: boolean;
  readonly #confirms: boolean;

  /** When its schedule starts, its place in the schedule of the whole run, and when that place is due. */
  #origin = 0;
  #position: number;
  #due = 0;
  #heldSince = 0;
  #releasedAt = 0;
  #freelySentAt = 0;
  /** When it first sent a message that fell due after the last outage. A confirm for one means that it has caught up. */
  #freshSince = 0;
  /** How many more requests may go unanswered. */
  #requestRoom: number;
  #awaitsReply = false;
  #awaitsBroker = false;

  // A message in flight has a slot, whose number is its context: confirms may come in any order.
  readonly #sequences: number[] = [];
  readonly #sendTimes: number[] = [];
  readonly #freeSlots: number[] = [];

  constructor(run: RunState, path: Path, index: number, client: Client, publisher: Publisher, bodies: Bodies) {
    const { properties, headers, durable, arrivals, confirms, maxInFlight } = run.workload.publishers;
    const { ttl, ...plainProperties } = properties;
    this.#run = run;
    this.#path = path;
    this.#client = client;
    this.#publisher = publisher;
    this.#bodies = bodies;
    this.#sent = path.ledger.publisher(index);
    this.#stamp = new StampWriter(path.ledger.tag, index);
    this.#correlationId = properties.correlationId;
    this.#message = { body: undefined, correlationId: undefined, durable, ...plainProperties };
    if (ttl !== undefined) this.#message.ttl = Math.round(millis(ttl));
    if (Object.keys(headers).length > 0) this.#message.headers = headers;
    this.#quota = shareOf(run.plan.toPublish, run.plan.publishers, index);
    this.#poisson = arrivals === 'poisson';
    this.#confirms = confirms;
    this.#position = this.#poisson ? this.#stride() : index;
    this.#requestRoom = run.workload.pattern === 'request-reply' ? maxInFlight : Number.POSITIVE_INFINITY;
    path.requesters.set(index, this);
  }

  start(): void {
    const run = this.#run;
    if (this.#path.replyTo !== undefined) this.#message.replyTo = this.#path.replyTo;
    this.#origin = run.start + Math.floor(Math.random() * millis(run.workload.publishers.randomStartDelay) * 1000);
    this.#due = this.#origin + Math.floor(run.plan.schedule?.timeOf(this.#position) ?? 0);
    if (this.#quota === 0) this.finished = true;
    else run.pacer.at(this.#due, this);
  }

  /** Whether a message that fell due before the end has yet to be sent. */
  get owes(): boolean {
    return !this.finished && this.#run.plan.schedule !== undefined && this.#due < this.#run.end;
  }

  run(startedAt: number): void {
    const run = this.#run;
    const { schedule } = run.plan;
    let now = startedAt;
    let cost = 0;
    let readings = 0;
    while (!this.finished) {
      const due = schedule ? this.#due : now;
      if (this.#sent.published >= this.#quota || due >= run.end) {
        this.finished = true;
      } else if (due > now || readings === READINGS_IN_A_TURN) {
        run.pacer.at(Math.max(due, now), this);
        break;
      } else if (!this.#publisher.writable || this.#requestRoom <= 0) {
        this.#hold();
        break;
      } else {
        cost += MESSAGE_COST + this.#send(due, now);
        if (schedule) {
          this.#position += this.#stride();
          this.#due = this.#origin + Math.floor(schedule.timeOf(this.#position));
        }
        if (cost >= COST_OF_A_READING) {
          cost = 0;
          readings++;
          now = run.clock.now();
        }
      }
    }
    const path = this.#path;
    path.peakBacklog = Math.max(path.peakBacklog, path.outstanding(path.published));
  }

  /** Gives up on what is overdue. */
  halt(): void {
    const { plan, end, clock } = this.#run;
    if (this.owes && plan.schedule) {
      const overdue = Math.ceil((plan.schedule.positionAt(end - this.#origin) - this.#position) / plan.publishers);
      this.#path.missedSchedule += Math.max(0, Math.min(overdue, this.#quota - this.#sent.published));
    }
    this.finished = true;
    this.#endHold(clock.now());
  }

  /** Records the time held so far. The cause can change during a hold, as when an alarm follows a full window. */
  accountHold(now: number): void {
    if (this.heldBy === undefined) return;
    const run = this.#run;
    run.heldMicros[this.heldBy] += Math.max(0, Math.min(now, run.end) - Math.max(this.#heldSince, run.measureFrom));
    this.#heldSince = now;
    this.heldBy = this.#cause();
  }

  answered(): void {
    this.#requestRoom++;
    if (!this.#awaitsReply) return;
    this.#awaitsReply = false;
    queueMicrotask(this.#release);
  }

  #stride(): number {
    const { publishers } = this.#run.plan;
    return this.#poisson ? -Math.log(1 - Math.random()) * publishers : publishers;
  }

  /** Returns the body's size. */
  #send(due: number, now: number): number {
    const run = this.#run;
    const path = this.#path;
    const sequence = this.#sent.published;
    const body = this.#bodies.next(due - run.start);
    const slot = this.#freeSlots.pop() ?? this.#sequences.length;
    this.#sequences[slot] = sequence;
    this.#sendTimes[slot] = now;
    this.#message.body = body.bytes;
    this.#message.correlationId = this.#stamp.write(body, sequence, due, now - due) ?? this.#correlationId;
    try {
      this.#publisher.write(this.#message, this.#onOutcome, slot);
    } catch (error) {
      this.#fail(error);
      return 0;
    }
    this.#sent.published++;
    this.pending++;
    path.silences.wait(now);
    this.#requestRoom--;
    path.published++;
    path.publishedBytes += body.bytes.length;
    if (due >= this.#client.catchUpFrom && this.#freshSince < this.#client.catchUpFrom) this.#freshSince = now;
    if (run.plan.schedule) this.#recordLag(due, now);
    return body.bytes.length;
  }

  /**
   * Lag is our own unless the broker held us after the message fell due. Then our share is the time since it let go,
   * or how late we already were when it began to hold us.
   */
  #recordLag(due: number, now: number): void {
    if (due >= this.#releasedAt) this.#freelySentAt = now;
    const own = Math.max(now - Math.max(due, this.#releasedAt), this.#freelySentAt - due);
    const measured = due >= this.#run.measureFrom;
    this.#path.latency.sendLag.record(now - due, measured);
    this.#path.latency.ownLag.record(own, measured);
  }

  readonly #onOutcome = (error: AmqpError | undefined, slot: number): void => {
    const now = this.#run.clock.recent();
    this.pending--;
    this.lastOutcomeAt = now;
    this.#freeSlots.push(slot);
    if (error) {
      this.#onFailure(error, this.#sequences[slot] as number, now);
      return;
    }
    this.#sent.taken.add(this.#sequences[slot] as number);
    this.#path.taken++;
    this.#path.lastTakenAt = now;
    this.#path.silences.confirmed(now);
    const sentAt = this.#sendTimes[slot] as number;
    if (this.#freshSince >= this.#client.catchUpFrom && sentAt >= this.#freshSince) this.#client.caughtUp(now);
    if (this.#confirms) this.#path.latency.confirm.record(now - sentAt, sentAt >= this.#run.measureFrom);
  };

  #onFailure(error: AmqpError, sequence: number, now: number): void {
    const { code } = error;
    this.#path.silences.giveUp(now, code === 'REFUSED' || code === 'UNROUTABLE');
    if (code !== 'IN_DOUBT') this.#sent.failed.add(sequence);
    if (code === 'UNROUTABLE') this.#sent.returned++;
    else if (code === 'REFUSED') this.#sent.refused++;
    else if (code !== 'IN_DOUBT') this.#sent.notSent++;
    // A refusal that no retry can mend would only be repeated for every message.
    if (code !== 'UNROUTABLE' && code !== 'IN_DOUBT' && !error.retryable) this.#fail(error);
    this.answered();
  }

  #cause(): Hold {
    const { state, blocked } = this.#client.connection;
    if (state !== 'open') return 'outage';
    return blocked === undefined ? (this.#publisher.heldBy ?? 'window') : 'alarm';
  }

  #hold(): void {
    this.heldBy = this.#cause();
    this.#heldSince = this.#run.clock.now();
    if (this.#requestRoom <= 0) {
      this.#awaitsReply = true;
      return;
    }
    this.#awaitsBroker = true;
    this.#path.silences.wait(this.#heldSince);
    this.#publisher.ready().then(this.#release, this.#fail);
  }

  #endHold(now: number): void {
    this.accountHold(now);
    this.heldBy = undefined;
    if (this.#awaitsBroker) this.#path.silences.giveUp(now);
    this.#awaitsBroker = false;
  }

  readonly #release = (): void => {
    const now = this.#run.clock.now();
    this.#endHold(now);
    this.#releasedAt = now;
    this.run(now);
  };

  readonly #fail = (error: unknown): void => {
    this.#client.fail(error);
    this.finished = true;
  };
}
