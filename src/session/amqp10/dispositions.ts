import { type DeliveryState, type Outcome, RECEIVER, SENDER } from '../../codec/amqp10/definitions.js';
import { ACCEPTED, writeAccepted } from '../../codec/amqp10/unrolled.js';
import { Window } from '../../support/window.js';
import type { Batch, Output } from '../carrier.js';
import { breach } from './errors.js';
import type { ReceiverEndpoint } from './receiver-endpoint.js';
import type { SenderEndpoint, Sent } from './sender-endpoint.js';
import type { SessionEndpoint } from './session-endpoint.js';

const NONE = -1;

/** Where the delivery ids from `first` to `last` lie among numbers that never wrap, given the next of those. */
function unwrapRange(first: number, last: number, next: number): [from: number, to: number] {
  const from = next + ((first - next) | 0);
  return [from, from + ((last - first) >>> 0)];
}

export function outcomeIn(state: DeliveryState | undefined): Outcome | undefined {
  if (state?.kind === 'received') return undefined;
  return state?.kind === 'transactional-state' ? state.outcome : state;
}

/**
 * A session's unsettled deliveries, both ways. Each goes by a number that only rises, of which the delivery id is the
 * low 32 bits. Neighbouring accepts are held to the end of the turn, and sent as one range.
 */
export class Dispositions implements Batch {
  readonly sent = new Window<Sent>();
  readonly received = new Window<ReceiverEndpoint>();
  nextDelivery = 0;
  isDeferred = false;
  private readonly session: SessionEndpoint;
  private readonly output: Output;
  private firstAccepted = NONE;
  private lastAccepted = NONE;

  constructor(session: SessionEndpoint) {
    this.session = session;
    this.output = session.carrier.output;
  }

  /** Returns the delivery's number. */
  onDelivery(deliveryId: number, link: ReceiverEndpoint): number {
    const { next } = this.received;
    if ((next > 0 && ((deliveryId - next) | 0) < 0) || next > 2 ** 52) {
      throw breach('session', 'amqp:invalid-field', `delivery id ${deliveryId} is out of order`);
    }
    const number = next + ((deliveryId - next) >>> 0);
    this.received.put(number, link);
    return number;
  }

  settleReceived(number: number, state: DeliveryState, settled: boolean): void {
    if (state !== ACCEPTED || !settled) {
      this.session.send({ kind: 'disposition', role: RECEIVER, first: number >>> 0, settled, state });
    } else if (number === this.lastAccepted + 1 && this.firstAccepted !== NONE) {
      this.lastAccepted = number;
    } else {
      this.startRange(number);
    }
  }

  onOutcome(first: number, last: number, settled: boolean, state: DeliveryState | undefined): void {
    if (!settled && outcomeIn(state) === undefined) return;
    // Any other outcome may hold text too long for the peer's own frames.
    const echoed = state?.kind === 'accepted' ? state : undefined;
    if (!settled) this.session.send({ kind: 'disposition', role: SENDER, first, last, settled: true, state: echoed });
    const [from, to] = unwrapRange(first, last, this.nextDelivery);
    this.sent.each(from, to, (number, sent) => {
      this.sent.take(number);
      (sent.owner as SenderEndpoint).events.outcome(sent, state);
    });
  }

  onSenderState(first: number, last: number, settled: boolean, state: DeliveryState | undefined): void {
    const [from, to] = unwrapRange(first, last, this.received.next);
    this.received.each(from, to, (number, link) => link.onDisposition(number, settled, outcomeIn(state)));
  }

  flush(): void {
    if (this.session.state === 'mapped') this.writeAccepted();
  }

  writeAccepted(): void {
    if (this.firstAccepted === NONE) return;
    writeAccepted(this.output, this.session.channel, this.firstAccepted, this.lastAccepted);
    this.firstAccepted = NONE;
    this.output.commit();
  }

  private startRange(number: number): void {
    if (number === this.firstAccepted - 1 && this.firstAccepted !== NONE) {
      this.firstAccepted = number;
      return;
    }
    this.writeAccepted();
    this.firstAccepted = number;
    this.lastAccepted = number;
    this.output.defer(this);
  }
}
