/**
 * A channel's publisher confirms.
 *
 * The broker numbers each publish, and answers with an ack or a nack for that number. An unroutable message first comes
 * back in a `basic.return`, which has no number, and is then acked like any other. So once something is returned, the
 * unanswered sends are grouped by fingerprint (see fingerprint.ts), and a group's acks are held until all are in. If as
 * many were returned as acked, all are unroutable. If only some were, nobody can say which, and all are in doubt.
 *
 * A broker that nacks such a message before it returns it needs none of that: each return is for the oldest nack.
 */
import { AmqpError, protocolViolation } from '../../support/errors.js';
import { Fifo } from '../../support/fifo.js';
import { noop } from '../../support/waiting.js';
import { Window } from '../../support/window.js';
import { type OutgoingEvents, Send } from '../links.js';
import { UNMATCHABLE } from './fingerprint.js';

/** Unanswered sends with one fingerprint. A returned message could be any of them. */
interface MatchingSends {
  fingerprint: number | undefined;
  unanswered: number;
  returns: number;
  /** Acknowledged, and waiting to learn whether they were among those returned. */
  held: Send[];
  error: AmqpError | undefined;
}

function report(send: Send, error: AmqpError | undefined): void {
  (send.owner as OutgoingEvents | undefined)?.settled(send, error);
}

export class Confirms {
  /** The number of the next publish, or 0 outside confirm mode. */
  private sequence = 0;
  private readonly window = new Window<Send>();
  // Empty, and off the per-message path, until something is returned.
  private readonly groupOf = new Map<number, MatchingSends>();
  private readonly groups = new Map<number | undefined, MatchingSends>();
  private groupedUpTo = 0;
  private hasUnconfirmedPublishes = false;
  /** The numbers that were nacked, and wait for the return that says why. */
  private readonly nacked: Fifo<number> | undefined;

  constructor(nacksBeforeReturning = false) {
    this.nacked = nacksBeforeReturning ? new Fifo() : undefined;
  }

  start(): void {
    this.sequence = 1;
  }

  published(send: Send | undefined): void {
    if (send !== undefined) this.window.put(this.sequence, send);
    else this.hasUnconfirmedPublishes = true;
    if (this.sequence > 0) this.sequence++;
  }

  answer(tag: number, multiple: boolean, isAck: boolean): void {
    if (tag >= this.sequence) throw protocolViolation(`it confirmed message ${tag}, which was never published`);
    if (!isAck && !multiple && this.nacked !== undefined) {
      this.nacked.push(tag);
      return;
    }
    const error = isAck
      ? undefined
      : new AmqpError('REFUSED', 'message', 'the broker refused the message (basic.nack)');
    if (multiple) this.window.each(0, tag || this.sequence, (number) => this.settle(number, error));
    else this.settle(tag, error);
  }

  returned(fingerprint: number, error: AmqpError): void {
    if (this.nacked !== undefined) {
      this.settle(this.nacked.shift() ?? 0, error);
      return;
    }
    this.window.each(this.groupedUpTo, this.sequence, (number, send) => {
      this.join(number, this.groups.has(undefined) ? undefined : send.fingerprint);
    });
    this.groupedUpTo = this.sequence;
    const match = this.groups.has(UNMATCHABLE) ? undefined : this.groups.get(fingerprint);
    const group = match ?? this.groups.get(undefined) ?? this.mergeGroups();
    if (group === undefined) return;
    group.returns++;
    group.error = error;
  }

  /** The only send that can have caused the broker to close the channel, if there is just one. */
  takeOnlyUnconfirmed(): Send | undefined {
    return this.window.size === 1 && !this.hasUnconfirmedPublishes ? this.window.take(this.window.oldest) : undefined;
  }

  /** Takes out one link's unanswered sends. Each leaves a placeholder, as the broker may still answer or return it. */
  removeSendsOf(owner: OutgoingEvents): Send[] {
    const sends: Send[] = [];
    const exchange = (send: Send): Send => {
      if (send.owner !== owner) return send;
      send.owner = undefined;
      sends.push(send);
      return Object.assign(new Send(noop, undefined), { fingerprint: send.fingerprint });
    };
    for (const { held } of this.groups.values())
      for (const [index, send] of held.entries()) held[index] = exchange(send);
    this.window.each(0, this.sequence, (number, send) => this.window.replace(number, exchange(send)));
    return sends;
  }

  private settle(number: number, error: AmqpError | undefined): void {
    const send = this.window.take(number);
    if (send === undefined) return;
    const group = number < this.groupedUpTo ? this.groupOf.get(number) : undefined;
    if (group === undefined) report(send, error);
    else this.settleInGroup(group, number, send, error);
  }

  private settleInGroup(group: MatchingSends, number: number, send: Send, error: AmqpError | undefined): void {
    this.groupOf.delete(number);
    const isLast = --group.unanswered === 0;
    if (group.returns > 0 && error === undefined) group.held.push(send);
    else report(send, error);
    if (!isLast) return;
    const meaning = `${group.returns} of ${group.held.length} messages that look alike came back as unroutable`;
    const verdict =
      group.returns >= group.held.length
        ? group.error
        : new AmqpError('IN_DOUBT', 'message', meaning, { cause: group.error });
    const { held } = group;
    held.reverse();
    while (held.length > 0) report(held.pop() as Send, verdict);
    this.groups.delete(group.fingerprint);
  }

  private join(number: number, fingerprint: number | undefined): MatchingSends {
    const group = this.groups.get(fingerprint) ?? {
      fingerprint,
      unanswered: 0,
      returns: 0,
      held: [],
      error: undefined,
    };
    this.groups.set(fingerprint, group);
    this.groupOf.set(number, group);
    group.unanswered++;
    return group;
  }

  /** For a return that matches no group, because the broker changed the message: it could be any unanswered send. */
  private mergeGroups(): MatchingSends | undefined {
    const parts = [...this.groups.values()];
    this.groups.clear();
    let merged: MatchingSends | undefined;
    for (const number of this.groupOf.keys()) merged = this.join(number, undefined);
    if (merged === undefined) return undefined;
    merged.returns = parts.reduce((sum, part) => sum + part.returns, 0);
    merged.held = parts.flatMap((part) => part.held);
    return merged;
  }
}
