// Keeps the shards of a run in step. Shard 1 is the leader. Each other shard reports its stage to the leader ten times a
// second, and the reply gives the lowest stage that all have reached. The reply also carries the leader's time, so the
// same exchange measures the offset between the two clocks.
import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { Clock } from '../engine/clock.js';
import { sum } from '../result/helpers.js';
import type { Shard } from '../result/schema.js';
import { errorOver, type Offset, offsetFrom, tighter } from './clock-offset.js';

export const STAGE = { joined: 0, ready: 1, published: 2, drained: 3, leaving: 4 } as const;

/** Once the run has started, nobody waits for a shard that has been silent this long. */
const SILENCE_MICROS = 10e6;
/** The start is set this far ahead, so that every shard hears of it in time. */
const LEAD_MS = 1000;
const CLOCK_READINGS = 32;

const sharedFields = {
  id: z.string(),
  settings: z.string(),
  stage: z.int(),
  stopping: z.boolean(),
  asked: z.number(),
  /** In a report, that shard's count of outstanding messages. In a reply, the sum of all the other shards'. */
  outstanding: z.number().default(0),
};
export const reportSchema = z.object({ ...sharedFields, shard: z.int(), leader: z.string().optional() });
export const replySchema = z.object({
  ...sharedFields,
  to: z.string(),
  now: z.number(),
  startAt: z.number().optional(),
});
type Report = z.infer<typeof reportSchema>;
type Reply = z.infer<typeof replySchema>;

export interface CoordinatorOptions {
  shard: Shard;
  /** A digest of all that the shards must have in common. */
  settings: string;
  /** Epoch milliseconds on shard 1's clock. Left out, the run starts when every shard is ready. */
  startAt: number | undefined;
  send(shard: number, message: Report | Reply): void;
  onStop(): void;
  clock?: Pick<Clock, 'now'>;
}

/** What shard 1 and the others have in common. It does no I/O: messages come in by `receive`, and time by `tick`. */
abstract class Coordinator {
  /** How far this shard has come. */
  stage: number = STAGE.joined;
  startAt: number | undefined;
  stopping = false;
  /** Messages that this shard has had confirmed, less those that it has consumed. */
  outstanding = 0;
  /** Tells this process's messages from those of an earlier run with the same id. */
  protected readonly id = randomUUID();
  protected readonly options: CoordinatorOptions;
  protected readonly clock: Pick<Clock, 'now'>;

  constructor(options: CoordinatorOptions) {
    this.options = options;
    this.clock = options.clock ?? new Clock();
    this.startAt = options.startAt;
  }

  /** How far all the shards have come. */
  abstract get commonStage(): number;
  /** Undefined until it has been measured. */
  abstract get offset(): Offset | undefined;
  abstract get othersOutstanding(): number;
  abstract get clockError(): number;
  /** Says whom this shard is waiting for. */
  abstract get waitingFor(): string;
  abstract tick(): void;

  stop(): void {
    if (this.stopping) return;
    this.stopping = true;
    this.options.onStop();
  }

  protected get unstarted(): boolean {
    return this.startAt === undefined && this.stage < STAGE.leaving;
  }

  protected isSilent(heardAt: number): boolean {
    return this.clock.now() - heardAt > SILENCE_MICROS;
  }
}

export class Leader extends Coordinator {
  readonly offset = { micros: 0, error: 0 };
  readonly clockError = 0;
  readonly #others = new Map<number, { stage: number; outstanding: number; heardAt: number }>();

  get othersOutstanding(): number {
    return sum([...this.#others.values()], ({ outstanding }) => outstanding);
  }

  get commonStage(): number {
    if (this.unstarted) return STAGE.joined;
    const present = [...this.#others.values()].filter(({ heardAt }) => !this.isSilent(heardAt));
    return Math.min(this.stage, ...present.map(({ stage }) => Math.max(stage, STAGE.ready)));
  }

  get waitingFor(): string {
    return `shard ${this.#unready.map((index) => index + 1).join(', ')}`;
  }

  tick(): void {
    if (this.stopping || this.stage < STAGE.ready || this.#unready.length > 0) return;
    this.startAt ??= this.clock.now() / 1000 + LEAD_MS;
  }

  receive({ id, shard, leader, settings, stage, stopping, asked, outstanding }: Report): void {
    if (shard < 1) return;
    if (leader === this.id && settings === this.options.settings) {
      this.#others.set(shard, { stage, outstanding, heardAt: this.clock.now() });
      if (stopping) this.stop();
    }
    this.options.send(shard, {
      id: this.id,
      to: id,
      settings: this.options.settings,
      // One that is leaving need not wait for the others to.
      stage: stage === STAGE.leaving ? stage : this.commonStage,
      stopping: this.stopping,
      startAt: this.startAt,
      outstanding: this.outstanding + this.othersOutstanding - outstanding,
      asked,
      now: this.clock.now(),
    });
  }

  get #unready(): number[] {
    const others = Array.from({ length: this.options.shard.count - 1 }, (_, index) => index + 1);
    return others.filter((index) => {
      const other = this.#others.get(index);
      return !other || other.stage < STAGE.ready || this.isSilent(other.heardAt);
    });
  }
}

export class Follower extends Coordinator {
  /** Set if shard 1 runs something else. */
  disagrees = false;
  #last: { reply: Reply; heardAt: number } | undefined;
  /** The clock is read before the load and again after it, when the broker is quiet. */
  readonly #before: Readings = { count: 0 };
  readonly #after: Readings = { count: 0 };

  get commonStage(): number {
    const last = this.#last;
    if (last === undefined || this.unstarted) return STAGE.joined;
    if (this.isSilent(last.heardAt)) return this.stage;
    return this.#needsClockReadings ? STAGE.published : Math.max(STAGE.ready, last.reply.stage);
  }

  get offset(): Offset | undefined {
    return this.#before.count >= CLOCK_READINGS ? this.#before.best : undefined;
  }

  get othersOutstanding(): number {
    return this.#last?.reply.outstanding ?? 0;
  }

  get clockError(): number {
    const before = this.#before.best as Offset;
    return errorOver(before, this.#after.best ?? before);
  }

  get waitingFor(): string {
    return this.#last && !this.isSilent(this.#last.heardAt) ? 'the other shards' : 'shard 1';
  }

  tick(): void {
    const { id, stopping, outstanding, options } = this;
    // The leader leaves once every shard has drained. So hold back that news until the last clock readings are taken.
    const stage = this.#needsClockReadings ? STAGE.published : this.stage;
    const asked = this.clock.now();
    const leader = this.#last?.reply.id;
    options.send(0, {
      id,
      leader,
      shard: options.shard.index,
      settings: options.settings,
      stage,
      stopping,
      outstanding,
      asked,
    });
  }

  receive(reply: Reply): void {
    const heardAt = this.clock.now();
    // A shard 1 that was started again has another clock, and is in another run.
    if (reply.to !== this.id || reply.id !== (this.#last?.reply.id ?? reply.id)) return;
    this.disagrees = reply.settings !== this.options.settings;
    if (this.disagrees) return;
    this.#last = { reply, heardAt };
    this.startAt ??= reply.startAt;
    if (reply.stopping) this.stop();

    const readings = this.stage >= STAGE.drained ? this.#after : this.#before;
    if (readings.count >= CLOCK_READINGS) return;
    readings.best = tighter(readings.best, offsetFrom(reply.asked, reply.now, heardAt));
    readings.count++;
    this.tick();
  }

  get #needsClockReadings(): boolean {
    return this.stage === STAGE.drained && this.#after.count < CLOCK_READINGS;
  }
}

interface Readings {
  count: number;
  best?: Offset;
}
