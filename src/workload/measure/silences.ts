// Finds the times at which one part got nothing from the broker: no confirm for a path, or no delivery from a queue.
// A silence is not yet downtime. Nothing may have been waiting, or another part may have been served meanwhile. So each
// silence also records from when something was waiting, and result/downtime.ts sets the parts' silences side by side.
import type { Silence } from '../result/schema.js';

/** A shorter silence is only latency. */
export const SHORTEST_GAP_MS = 250;
const SHORTEST = SHORTEST_GAP_MS * 1000;
const NEVER = Number.POSITIVE_INFINITY;

interface Span {
  from: number;
  to: number;
  waitingFrom: number;
}

/** Times are the clock's microseconds. */
export class Silences {
  /** The longest time for which something has waited in a silence that is over. */
  longestWait = 0;
  readonly #spans: Span[] = [];
  #idleSpans: Span[] = [];
  readonly #mostIdleSpans: number;
  #servedAt = NEVER;
  /** How many things wait for the broker, and since when something has. */
  #waiting = 0;
  #waitingFrom = NEVER;
  /** When the count last rose from zero, and when something last stopped waiting without being served. */
  #resumedAt = 0;
  #gaveUpAt = 0;
  #refused = false;

  /** A slow schedule is all silences in which nothing waits, so only the longest `mostIdleSpans` of those are kept. */
  constructor(mostIdleSpans: number) {
    this.#mostIdleSpans = mostIdleSpans;
  }

  start(now: number): void {
    this.#servedAt = now;
  }

  /** A message was sent, or is held back. */
  wait(now: number): void {
    if (this.#waiting++ > 0) return;
    this.#resumedAt = now;
    if (this.#waitingFrom === NEVER) this.#waitingFrom = now;
  }

  /** One `wait` ended without service. The silence goes on. */
  giveUp(now: number, refused = false): void {
    this.#waiting--;
    this.#gaveUpAt = now;
    this.#refused = refused;
  }

  /** One `wait` ended in a confirm. */
  confirmed(now: number): void {
    if (this.isLong(now)) {
      // After a failure and a lull in the schedule, a prompt confirm shows only that service came back at some point.
      const lull = this.#waitingFrom < this.#resumedAt && this.#resumedAt - this.#gaveUpAt >= SHORTEST;
      this.#record(lull && now - this.#resumedAt < SHORTEST ? this.#gaveUpAt : now, this.#waitingFrom);
    }
    this.#servedAt = now;
    this.#waitingFrom = --this.#waiting > 0 ? now : NEVER;
  }

  /** Whether a silence worth recording would end now. */
  isLong(now: number): boolean {
    return now - this.#servedAt >= SHORTEST;
  }

  /** A delivery ended a long silence. If its message is ours, it has been waiting since it was sent. */
  endedBy(now: number, sentAt = NEVER): void {
    this.#record(now, sentAt);
  }

  /** A consumer has work up to this time, which may lie ahead. */
  busyUntil(time: number): void {
    if (time > this.#servedAt) this.#servedAt = time;
  }

  /** The silences in order. The last is the one that was still going on at `endedAt`, however short. */
  finish(endedAt: number, toMs: (time: number) => number): Silence[] {
    const encode = ({ from, to, waitingFrom }: Span): Silence => ({
      fromMs: toMs(from),
      toMs: toMs(to),
      ...(waitingFrom < to && { waitingFromMs: toMs(Math.max(from, waitingFrom)) }),
    });
    const gaveUp = this.#waitingFrom < NEVER && this.#waiting === 0;
    const from = Math.min(this.#servedAt, endedAt);
    const to = Math.max(from, gaveUp ? Math.min(this.#gaveUpAt, endedAt) : endedAt);
    return [
      ...[...this.#spans, ...this.#idleSpans].sort((a, b) => a.from - b.from).map(encode),
      {
        ...encode({ from, to, waitingFrom: this.#waitingFrom }),
        atEnd: gaveUp && this.#refused ? 'refusing' : 'silent',
      },
    ];
  }

  #record(to: number, waitingFrom: number): void {
    const span = { from: this.#servedAt, to, waitingFrom };
    const wait = to - Math.max(span.from, waitingFrom);
    this.longestWait = Math.max(this.longestWait, wait);
    if (wait >= SHORTEST) this.#spans.push(span);
    else if (this.#idleSpans.push(span) > 2 * this.#mostIdleSpans) {
      this.#idleSpans = this.#idleSpans.sort((a, b) => b.to - b.from - (a.to - a.from)).slice(0, this.#mostIdleSpans);
    }
  }
}
