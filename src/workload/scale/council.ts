// How shards keep in step. Each reports to shard 1 a few times a second, and the reply tells how far all have come.
// The same exchange carries shard 1's time, so it also measures the offset between the two clocks.
import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { Clock } from '../engine/clock.js';
import type { Shard } from '../result/schema.js';
import { errorOver, type Offset, offsetFrom, tighter } from './clock-offset.js';

export const STAGE = { joined: 0, ready: 1, published: 2, drained: 3, leaving: 4 } as const;

/** Once the run has started, nobody waits for a shard that has been silent this long. */
const SILENCE_MICROS = 10e6;
/** Time for the order to start to reach every shard. */
const LEAD_MS = 1000;
const CLOCK_READINGS = 32;

const standing = { id: z.string(), settings: z.string(), stage: z.int(), stopping: z.boolean(), asked: z.number() };
export const reportSchema = z.object({ ...standing, shard: z.int(), leader: z.string().optional() });
export const replySchema = z.object({ ...standing, to: z.string(), now: z.number(), startAt: z.number().optional() });
type Report = z.infer<typeof reportSchema>;
type Reply = z.infer<typeof replySchema>;

export interface Seat {
  shard: Shard;
  /** A digest of all that the shards must have in common. */
  settings: string;
  /** Epoch milliseconds on shard 1's clock. Left out, the run starts when every shard is ready. */
  startAt: number | undefined;
  post(shard: number, letter: Report | Reply): void;
  onStop(): void;
  clock?: Pick<Clock, 'now'>;
}

/** What shard 1 and the others have in common. It does no I/O: letters come in by `hear`, and time by `beat`. */
abstract class Member {
  /** How far this shard has come. */
  stage: number = STAGE.joined;
  startAt: number | undefined;
  stopping = false;
  /** Tells this process's letters from those of an earlier run with the same id. */
  protected readonly id = randomUUID();
  protected readonly seat: Seat;
  protected readonly clock: Pick<Clock, 'now'>;

  constructor(seat: Seat) {
    this.seat = seat;
    this.clock = seat.clock ?? new Clock();
    this.startAt = seat.startAt;
  }

  /** How far all the shards have come. */
  abstract get common(): number;
  /** Undefined until it has been measured. */
  abstract get offset(): Offset | undefined;
  abstract get clockError(): number;
  /** Says whom this shard is waiting for. */
  abstract get absent(): string;
  abstract beat(): void;

  stop(): void {
    if (this.stopping) return;
    this.stopping = true;
    this.seat.onStop();
  }

  protected get unstarted(): boolean {
    return this.startAt === undefined && this.stage < STAGE.leaving;
  }

  protected isSilent(heardAt: number): boolean {
    return this.clock.now() - heardAt > SILENCE_MICROS;
  }
}

export class Leader extends Member {
  readonly offset = { micros: 0, error: 0 };
  readonly clockError = 0;
  readonly #others = new Map<number, { stage: number; heardAt: number }>();

  get common(): number {
    if (this.unstarted) return STAGE.joined;
    const present = [...this.#others.values()].filter(({ heardAt }) => !this.isSilent(heardAt));
    return Math.min(this.stage, ...present.map(({ stage }) => Math.max(stage, STAGE.ready)));
  }

  get absent(): string {
    return `shard ${this.#unready.map((index) => index + 1).join(', ')}`;
  }

  beat(): void {
    if (this.stopping || this.stage < STAGE.ready || this.#unready.length > 0) return;
    this.startAt ??= this.clock.now() / 1000 + LEAD_MS;
  }

  hear({ id, shard, leader, settings, stage, stopping, asked }: Report): void {
    if (shard < 1) return;
    if (leader === this.id && settings === this.seat.settings) {
      this.#others.set(shard, { stage, heardAt: this.clock.now() });
      if (stopping) this.stop();
    }
    this.seat.post(shard, {
      id: this.id,
      to: id,
      settings: this.seat.settings,
      // One that is leaving need not wait for the others to.
      stage: stage === STAGE.leaving ? stage : this.common,
      stopping: this.stopping,
      startAt: this.startAt,
      asked,
      now: this.clock.now(),
    });
  }

  get #unready(): number[] {
    const others = Array.from({ length: this.seat.shard.count - 1 }, (_, index) => index + 1);
    return others.filter((index) => {
      const other = this.#others.get(index);
      return !other || other.stage < STAGE.ready || this.isSilent(other.heardAt);
    });
  }
}

export class Follower extends Member {
  /** Set if shard 1 runs something else. */
  disagrees = false;
  #last: { reply: Reply; heardAt: number } | undefined;
  /** The clock is read before the load and again after it, when the broker is quiet. */
  readonly #before: Readings = { count: 0 };
  readonly #after: Readings = { count: 0 };

  get common(): number {
    const last = this.#last;
    if (last === undefined || this.unstarted) return STAGE.joined;
    if (this.isSilent(last.heardAt)) return this.stage;
    return this.#owesReadings ? STAGE.published : Math.max(STAGE.ready, last.reply.stage);
  }

  get offset(): Offset | undefined {
    return this.#before.count >= CLOCK_READINGS ? this.#before.best : undefined;
  }

  get clockError(): number {
    const before = this.#before.best as Offset;
    return errorOver(before, this.#after.best ?? before);
  }

  get absent(): string {
    return this.#last && !this.isSilent(this.#last.heardAt) ? 'the other shards' : 'shard 1';
  }

  beat(): void {
    const { id, stopping, seat } = this;
    // Shard 1 stays until every shard has drained, so this one says that it has only when it has read the clock.
    const stage = this.#owesReadings ? STAGE.published : this.stage;
    const asked = this.clock.now();
    const leader = this.#last?.reply.id;
    seat.post(0, { id, leader, shard: seat.shard.index, settings: seat.settings, stage, stopping, asked });
  }

  hear(reply: Reply): void {
    const heardAt = this.clock.now();
    // A shard 1 that was started again has another clock, and is in another run.
    if (reply.to !== this.id || reply.id !== (this.#last?.reply.id ?? reply.id)) return;
    this.disagrees = reply.settings !== this.seat.settings;
    if (this.disagrees) return;
    this.#last = { reply, heardAt };
    this.startAt ??= reply.startAt;
    if (reply.stopping) this.stop();

    const readings = this.stage >= STAGE.drained ? this.#after : this.#before;
    if (readings.count >= CLOCK_READINGS) return;
    readings.best = tighter(readings.best, offsetFrom(reply.asked, reply.now, heardAt));
    readings.count++;
    this.beat();
  }

  get #owesReadings(): boolean {
    return this.stage === STAGE.drained && this.#after.count < CLOCK_READINGS;
  }
}

interface Readings {
  count: number;
  best?: Offset;
}
