import { writeFrame } from '../../codec/amqp091/frames.js';
import type { MethodInput } from '../../codec/amqp091/methods.js';
import { writeAck } from '../../codec/amqp091/unrolled.js';
import { protocolViolation } from '../../errors.js';
import type { Batch, Output } from '../carrier.js';
import type { Settlement } from '../links.js';
import { unsupported } from '../refusals.js';
import { Window } from '../support/window.js';

type Verb = 'accept' | 'requeue' | 'retry' | 'reject';

function verbOf(settlement: Settlement): Verb {
  if (typeof settlement === 'string') return settlement;
  if (settlement.undeliverableHere || settlement.annotations !== undefined) {
    throw unsupported('undeliverableHere and annotations need AMQP 1.0', 'message');
  }
  return settlement.failed ? 'retry' : 'requeue';
}

/** A channel's unsettled deliveries. Accepts are held to the end of the turn, and sent as one `multiple` ack. */
export class Settlements<Link> implements Batch {
  /** In a transaction, the tags settled since it began. */
  transacted: number[] | undefined = undefined;
  /** The broker takes nothing on a channel while it commits. */
  isHeld = false;
  isDeferred = false;
  private readonly output: Output;
  private readonly channel: number;
  private readonly window = new Window<Link>();
  /** The highest accepted tag with nothing unsettled below it, or 0. */
  private through = 0;
  private readonly others: [tag: number, verb: Verb][] = [];
  private readonly acceptedAhead: number[] = [];

  constructor(output: Output, channel: number) {
    this.output = output;
    this.channel = channel;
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
    this.output.defer(this);
    this.output.pace();
  }

  /** Drops tags with no word to the broker. */
  forget(matches: (link: Link) => boolean): [tag: number, link: Link][] {
    return this.window.takeWhere(matches);
  }

  requeueAll(link: Link): void {
    this.window.each(0, this.window.next, (tag, holder) => {
      if (holder === link) this.settle(tag, 'requeue');
    });
  }

  /** For tags that a rollback has made unsettled again. */
  requeueRolledBack(tags: number[]): void {
    for (const tag of tags) this.write(tag, 'requeue');
    this.output.commit();
  }

  flush(): void {
    if (this.isHeld) return;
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
    if (this.through > 0) writeAck(this.output, this.channel, this.through, true);
    this.through = 0;
    this.output.commit();
  }

  private write(deliveryTag: number, verb: Verb): void {
    const { output, channel } = this;
    if (verb === 'accept') writeAck(output, channel, deliveryTag, false);
    else writeFrame(output, { type: 'method', channel, method: refusalOf(deliveryTag, verb) });
  }
}

/** From RabbitMQ 4.3, a reject counts as a failed attempt and a nack does not. */
function refusalOf(deliveryTag: number, verb: Verb): MethodInput {
  if (verb === 'requeue') return { kind: 'basic.nack', deliveryTag, requeue: true };
  return { kind: 'basic.reject', deliveryTag, requeue: verb === 'retry' };
}
