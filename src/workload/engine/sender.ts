// The schedule gives every message a due time, whatever the broker does. A sender that is held back (a full window, an
// alarm, an outage) records the time as held, and afterwards sends what is overdue, stamped with its original due time.
import type { AmqpError, Message } from '../../index.js';
import { Sent } from '../measure/ledger.js';
import { StampWriter } from '../measure/stamp.js';
import type { Hold } from '../result/schema.js';
import { type FlowPlan, shareOf } from '../spec/plan.js';
import { millis } from '../spec/units.js';
import type { Client } from './client.js';
import type { Task } from './pacer.js';
import type { Path, Source, Tally } from './path.js';
import { Random } from './random.js';
import type { RunState } from './run-state.js';
import type { Outlet } from './transactions.js';

/** Work is counted in bytes, with a fixed cost for each message: the clock is read every 32 small ones, and a turn is 1,024. */
const MESSAGE_COST = 512;
const COST_OF_A_READING = 32 * MESSAGE_COST;
const READINGS_IN_A_TURN = 32;

/** Where a message is recorded: for the whole path, or for one source that should get only some of its messages. */
interface Account {
  sent: Sent;
  tally: Tally;
}

function recordSent({ sent, tally }: Account, bytes: number, measured: boolean): void {
  sent.published++;
  tally.published++;
  tally.publishedBytes += bytes;
  if (measured) tally.dueInWindow++;
}

function recordOutcome({ sent, tally }: Account, error: AmqpError | undefined, sequence: number, now: number): void {
  if (error === undefined) {
    sent.taken.add(sequence);
    tally.taken++;
    tally.lastTakenAt = now;
  } else if (error.code !== 'IN_DOUBT') {
    const fate = error.code === 'UNROUTABLE' ? 'returned' : error.code === 'REFUSED' ? 'refused' : 'notSent';
    sent.failed.add(sequence);
    sent[fate]++;
    if (fate !== 'notSent') tally[fate]++;
  }
}

/** One publisher: sends each message when it is due, or as soon after as it can, and records the outcome. */
export class Sender implements Task {
  wakeAt = 0;
  /** Set once it will send no more. */
  finished = false;
  /** Messages sent and still without an outcome. */
  pending = 0;
  lastOutcomeAt = 0;
  heldBy: Hold | undefined;

  readonly flow: FlowPlan;

  readonly #run: RunState;
  readonly #path: Path;
  readonly #client: Client;
  readonly #publisher: Outlet;
  readonly #index: number;
  readonly #random: Random;
  readonly #sent: Sent;
  readonly #own: Account;
  /** Set if the path has selective sources. */
  readonly #routed: Map<Source, Account> | undefined;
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
  readonly #targets: (readonly Source[])[] = [];
  readonly #freeSlots: number[] = [];

  constructor(run: RunState, path: Path, index: number, client: Client, publisher: Outlet) {
    const { flow } = path;
    const { properties, arrivals, confirms, maxInFlight } = flow.workload.publishers;
    this.flow = flow;
    this.#run = run;
    this.#path = path;
    this.#client = client;
    this.#publisher = publisher;
    this.#index = index;
    this.#random = new Random(run.seed, `${run.workload.flows ? flow.workload.name : ''} publisher`, index);
    this.#sent = path.ledger.publisher(index);
    this.#own = { sent: this.#sent, tally: path.sent };
    this.#routed = path.selective.length > 0 ? this.#openAccounts() : undefined;
    this.#stamp = new StampWriter(path.ledger.tag, index);
    this.#correlationId = properties.correlationId;
    this.#message = path.traffic.blank();
    this.#quota = shareOf(flow.toPublish, flow.publishers, index);
    this.#poisson = arrivals === 'poisson';
    this.#confirms = confirms;
    this.#position = this.#poisson ? this.#stride() : index;
    this.#requestRoom = flow.workload.pattern === 'request-reply' ? maxInFlight : Number.POSITIVE_INFINITY;
    path.requesters.set(index, this);
  }

  start(): void {
    const run = this.#run;
    if (this.#path.replyTo !== undefined) this.#message.replyTo = this.#path.replyTo;
    const { workload, schedule, delayMicros } = this.flow;
    const chance = this.#random.next() * millis(workload.publishers.randomStartDelay) * 1000;
    this.#origin = run.start + Math.floor(delayMicros + chance);
    this.#due = this.#origin + Math.floor(schedule?.timeOf(this.#position) ?? 0);
    if (this.#quota === 0) this.finished = true;
    else run.pacer.at(this.#due, this);
  }

  /** Whether a message that fell due before the end has yet to be sent. */
  get owes(): boolean {
    return !this.finished && this.flow.schedule !== undefined && this.#due < this.#run.end;
  }

  run(startedAt: number): void {
    const run = this.#run;
    const { schedule } = this.flow;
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
    this.#path.notePeaks();
  }

  /** Gives up on what is overdue. */
  halt(): void {
    const { end, clock } = this.#run;
    const { schedule, publishers } = this.flow;
    if (this.owes && schedule) {
      const overdue = Math.ceil((schedule.positionAt(end - this.#origin) - this.#position) / publishers);
      this.#path.missedSchedule += Math.max(0, Math.min(overdue, this.#quota - this.#sent.published));
    }
    this.finished = true;
    this.#endHold(clock.now());
  }

  /** Records the time held so far. The cause can change during a hold, as when an alarm follows a full window. */
  accountHold(now: number): void {
    if (this.heldBy === undefined) return;
    const run = this.#run;
    this.#path.heldMicros[this.heldBy] += Math.max(
      0,
      Math.min(now, run.end) - Math.max(this.#heldSince, run.measureFrom),
    );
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
    const { publishers } = this.flow;
    return this.#poisson ? this.#random.exponential() * publishers : publishers;
  }

  #openAccounts(): Map<Source, Account> {
    const { selective, ledger } = this.#path;
    return new Map(
      selective.map((source) => {
        const sent = new Sent();
        ledger.routedTo(source.id).set(this.#index, sent);
        return [source, { sent, tally: source.sent }];
      }),
    );
  }

  /** Returns the body's size. */
  #send(due: number, now: number): number {
    const run = this.#run;
    const path = this.#path;
    const sequence = this.#sent.published;
    const body = path.traffic.fill(
      this.#message,
      this.#random,
      sequence * this.flow.publishers + this.#index,
      due - run.start,
    );
    const slot = this.#freeSlots.pop() ?? this.#sequences.length;
    this.#sequences[slot] = sequence;
    this.#sendTimes[slot] = now;
    this.#message.correlationId = this.#stamp.write(body, sequence, due, now - due) ?? this.#correlationId;
    try {
      this.#publisher.write(this.#message, this.#onOutcome, slot);
    } catch (error) {
      this.#fail(error);
      return 0;
    }
    const measured = due >= run.measureFrom;
    recordSent(this.#own, body.bytes.length, measured);
    if (this.#routed) {
      const targets = path.route(path.traffic.keyIndex, this.#message.headers);
      this.#targets[slot] = targets;
      for (const source of targets) recordSent(this.#routed.get(source) as Account, body.bytes.length, measured);
    }
    this.pending++;
    path.silences.wait(now);
    this.#requestRoom--;
    if (due >= this.#client.catchUpFrom && this.#freshSince < this.#client.catchUpFrom) this.#freshSince = now;
    if (this.flow.schedule) this.#recordLag(due, now);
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
    const sequence = this.#sequences[slot] as number;
    recordOutcome(this.#own, error, sequence, now);
    if (this.#routed) {
      for (const source of this.#targets[slot] as Source[])
        recordOutcome(this.#routed.get(source) as Account, error, sequence, now);
    }
    if (error) {
      this.#onFailure(error, now);
      return;
    }
    this.#path.silences.confirmed(now);
    const sentAt = this.#sendTimes[slot] as number;
    if (this.#freshSince >= this.#client.catchUpFrom && sentAt >= this.#freshSince) this.#client.caughtUp(now);
    if (this.#confirms) this.#path.latency.confirm.record(now - sentAt, sentAt >= this.#run.measureFrom);
  };

  #onFailure(error: AmqpError, now: number): void {
    const { code } = error;
    this.#path.silences.giveUp(now, code === 'REFUSED' || code === 'UNROUTABLE');
    // A refusal that no retry can mend would only be repeated for every message.
    if (code !== 'UNROUTABLE' && code !== 'IN_DOUBT' && code !== 'ROLLED_BACK' && !error.retryable) this.#fail(error);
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
