import { writeFrame } from '../../codec/amqp091/frames.js';
import type { MethodInput } from '../../codec/amqp091/methods.js';
import { writeAck } from '../../codec/amqp091/unrolled.js';
import { protocolViolation, unsupported } from '../../support/errors.js';
import { Window } from '../../support/window.js';
import type { Batch, Output } from '../carrier.js';
import type { Settlement } from '../endpoints.js';

type Verb = 'accept' | 'requeue' | 'retry' | 'reject';

function verbOf(settlement: Settlement): Verb {
  if (typeof settlement === 'string') return settlement;
  if (settlement.undeliverableHere || settlement.annotations !== undefined) {
    throw unsupported('undeliverableHere and annotations need AMQP 1.0', 'message');
  }
  return settlement.failed ? 'retry' : 'requeue';
}

/** About how long a RabbitMQ quorum queue may take to act on a settlement, which it does not answer. */
const SETTLING_MILLIS = 250;
/** Past 32 settlements that a quorum queue has yet to act on, its channel keeps them back, and drops them if it closes. */
const SAFE_BURST = 16;

/** A channel's unsettled deliveries. Accepts are held to the end of the turn, and sent as one `multiple` ack. */
export class Settlements<Link> implements Batch {
  /** In a transaction, the tags settled since it began. */
  transacted: number[] | undefined = undefined;
  /** The broker takes nothing on a channel while it commits. */
  isHeld = false;
  /** How many consumers want their `basic.cancel` to go out before any more settlements do. */
  cancelsAhead = 0;
  /** Settled here, and not yet written. */
  unsent = 0;
  isDeferred = false;
  private sentAt = -Infinity;
  /** Frames written with no pause of `SETTLING_MILLIS`. */
  private burst = 0;
  private hasLongBurst = false;
  private readonly output: Output;
  private readonly channel: number;
  private readonly mayNackMany: boolean;
  private readonly window = new Window<Link>();
  /** The highest accepted tag with nothing unsettled below it, or 0. */
  private through = 0;
  private readonly others: [tag: number, verb: Verb][] = [];
  private readonly acceptedAhead: number[] = [];

  constructor(output: Output, channel: number, mayNackMany = true) {
    this.mayNackMany = mayNackMany;
    this.output = output;
    this.channel = channel;
  }

  /** Milliseconds until the broker can be taken to have acted on the settlements written so far. */
  get settlingMillis(): number {
    return Math.min(this.sentAt + SETTLING_MILLIS - Date.now(), SETTLING_MILLIS);
  }

  /** Whether RabbitMQ might drop an accept or a reject if the channel closed now. */
  get areAtRisk(): boolean {
    return this.hasLongBurst && this.settlingMillis > 0;
  }

  /** Call when the broker is known to have caught up. */
  endBurst(): void {
    this.burst = 0;
    this.hasLongBurst = false;
  }

  delivered(tag: number, link: Link): void {
    if (tag < this.window.next || tag === 0 || tag > Number.MAX_SAFE_INTEGER - 1) {
      throw protocolViolation(`delivery tag ${tag} is out of order`);
    }
    this.window.put(tag, link);
  }

  holder(tag: number): Link | undefined {
    return this.window.get(tag);
  }

  /** The tag must be held. */
  settle(tag: number, settlement: Settlement): void {
    const verb = settlement === 'accept' ? settlement : verbOf(settlement);
    this.window.take(tag);
    if (verb !== 'accept' || this.transacted !== undefined) this.others.push([tag, verb]);
    else if (tag < this.window.oldest) this.through = Math.max(this.through, tag);
    else this.acceptedAhead.push(tag);
    this.unsent++;
    this.output.defer(this);
    this.output.pace();
  }

  /** Drops tags with no word to the broker. */
  forget(matches: (link: Link) => boolean): [tag: number, link: Link][] {
    return this.window.takeWhere(matches);
  }

  /** Gives back all that the link holds, after what has been settled. Returns whether there was any. */
  requeueAll(link: Link): boolean {
    this.writeAll();
    if (this.isHeld || this.transacted !== undefined) {
      this.window.each(0, this.window.next, (tag, holder) => holder === link && this.settle(tag, 'requeue'));
      return false;
    }
    const tags = this.forget((holder) => holder === link).map(([tag]) => tag);
    const last = tags.at(-1);
    if (last === undefined) return false;
    // One frame for all of them is one command for the queue, which cannot then be overtaken halfway.
    if (this.mayNackMany && last < this.window.oldest)
      this.writeMethod({ kind: 'basic.nack', deliveryTag: last, multiple: true, requeue: true });
    else for (const tag of tags) this.write(tag, 'requeue');
    this.output.commit();
    return true;
  }

  /** For tags that a rollback has made unsettled again. */
  requeueRolledBack(tags: number[]): void {
    for (const tag of tags) this.write(tag, 'requeue');
    this.output.commit();
  }

  flush(): void {
    if (this.cancelsAhead === 0) this.writeAll();
  }

  writeAll(): void {
    if (this.isHeld || this.unsent === 0) return;
    const now = Date.now();
    if (now - this.sentAt > SETTLING_MILLIS) this.endBurst();
    this.sentAt = now;
    this.unsent = 0;
    // These go first, as a `multiple` ack would cover them.
    if (this.others.length > 0) {
      for (const [tag, verb] of this.others.splice(0)) {
        this.write(tag, verb);
        this.transacted?.push(tag);
      }
    }
    if (this.acceptedAhead.length > 0) {
      const { oldest } = this.window;
      for (const tag of this.acceptedAhead.splice(0)) {
        if (tag < oldest) this.through = Math.max(this.through, tag);
        else this.write(tag, 'accept');
      }
    }
    if (this.through > 0) this.write(this.through, 'accept', true);
    this.through = 0;
    this.output.commit();
  }

  private write(deliveryTag: number, verb: Verb, multiple = false): void {
    if (++this.burst > SAFE_BURST && (verb === 'accept' || verb === 'reject')) this.hasLongBurst = true;
    if (verb === 'accept') writeAck(this.output, this.channel, deliveryTag, multiple);
    else this.writeMethod(refusalOf(deliveryTag, verb));
  }

  private writeMethod(method: MethodInput): void {
    writeFrame(this.output, { type: 'method', channel: this.channel, method });
  }
}

/** From RabbitMQ 4.3, a reject counts as a failed attempt and a nack does not. */
function refusalOf(deliveryTag: number, verb: Verb): MethodInput {
  if (verb === 'requeue') return { kind: 'basic.nack', deliveryTag, requeue: true };
  return { kind: 'basic.reject', deliveryTag, requeue: verb === 'retry' };
}
