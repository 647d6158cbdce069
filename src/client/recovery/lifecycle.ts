/**
 * The life of a connection, a session or a link, as its user sees it. Each of those handles owns one `Lifecycle`,
 * which opens the real thing, hears when that is lost, and opens another with backoff.
 *
 * A break is announced in this order:
 * 1. At once, the connection, each session and each of its links change state. Sends in flight get their outcome.
 * 2. In a microtask, in the same order, each handle tells the user and starts to reopen. By then no handle still
 *    takes the dead socket for alive, whatever a callback goes on to do.
 * A link waits for its session to reopen, and a session for its connection.
 */

import type { Recovery } from '../../connection/connect-options.js';
import type { Lost } from '../../session/links.js';
import { collateral, isStolen } from '../../session/refusals.js';
import { type Backoff, delay } from '../../support/backoff.js';
import {
  type AmqpError,
  abortedError,
  asAmqpError,
  causedBy,
  closedError,
  type ErrorScope,
} from '../../support/errors.js';
import { CLOSE_TIMEOUT, expireDuring, Gate, Pending, sleep, type Wait, within } from '../../support/waiting.js';
import type { CloseOptions } from '../api/common.js';

/** While `closing`, running handlers may still open what they need. Once they have ended, it is `flushing`. */
export type State = 'opening' | 'open' | 'recovering' | 'closing' | 'flushing' | 'closed';
type Event = 'opened' | 'lost' | 'close' | 'flush' | 'end';

/** An event that is not listed leaves the state alone. So a closing handle still recovers, to finish its sends. */
const TRANSITIONS: Record<State, Partial<Record<Event, State>>> = {
  opening: { opened: 'open', close: 'closing', end: 'closed' },
  open: { lost: 'recovering', close: 'closing', end: 'closed' },
  recovering: { opened: 'open', close: 'closing', end: 'closed' },
  closing: { flush: 'flushing', end: 'closed' },
  flushing: { end: 'closed' },
  closed: {},
};

export type Reopening = Omit<Recovery, 'sendTimeout'>;

/** The handle's side. */
export interface Owner<T> {
  scope: ErrorScope;
  /** Makes the thing afresh. If it calls `lost` with a `CLOSED` error, we closed it ourselves, to have it replaced. */
  open(lost: Lost, signal: AbortSignal): Promise<T>;
  /** Closes one that came when it was no longer wanted. */
  discard(thing: T): void;
  opened?(thing: T): void;
  /** Step 1 of a break. */
  lost?(error: AmqpError): void;
  /** Step 2 of a break. */
  announceLoss?(error: AmqpError): void;
  /** In a microtask after each change of state. */
  changed?(state: State, error: AmqpError | undefined): void;
  /** An attempt has failed for a reason that the user has not heard of. Another will follow. */
  refused?(error: AmqpError): void;
  /** It has closed without being asked to. */
  gaveUp(error: AmqpError): void;
}

/** Which failed attempts are followed by another, and how soon. */
interface Retry {
  backoff: Backoff;
  applies(error: AmqpError): boolean;
}

/** What dies younger than this is not reopened at once. */
const STEADY_MILLIS = 1000;
const MAX_FLAPS = 3;

export class Lifecycle<T> {
  state: State = 'opening';
  /** The open thing. There is none during a break. */
  current: T | undefined = undefined;
  /** Why it is not open: the break, or the last attempt to end that. After closing, the reason if there was one. */
  error: AmqpError | undefined = undefined;
  /** What began the present break. */
  loss: AmqpError | undefined = undefined;
  private readonly owner: Owner<T>;
  private readonly reopening: Reopening | undefined;
  private readonly changes = new Gate();
  private readonly ended = new Pending<AmqpError | undefined>();
  private attempts: AbortController | undefined = undefined;
  private closing: { deadline: AbortController; done: Promise<void> } | undefined = undefined;
  private openedAt = 0;
  private flaps = 0;

  /** Without `reopening`, the first loss is the end. */
  constructor(owner: Owner<T>, reopening: Reopening | undefined) {
    this.owner = owner;
    this.reopening = reopening;
  }

  /** Resolves when it has closed: to nothing if it was asked to, else to the reason. */
  get closed(): Promise<AmqpError | undefined> {
    return this.ended.promise;
  }

  get isClosed(): boolean {
    return this.state === 'closed';
  }

  /** True once it is closing or has closed. */
  get isEnding(): boolean {
    return this.state === 'closing' || !this.mayOpenMore;
  }

  /** Nothing would wait for the handlers or the confirms of what was opened in the last steps of a close. */
  get mayOpenMore(): boolean {
    return this.state !== 'flushing' && this.state !== 'closed';
  }

  /** Whether the broker has refused the last attempt to reopen it. */
  get wasRefused(): boolean {
    return this.error !== this.loss && this.error?.retryable === false;
  }

  /** The error for a call that comes too late. */
  get closedError(): AmqpError {
    return (this.isClosed ? this.error : undefined) ?? closedError(this.owner.scope);
  }

  /** The first opening. Only the loss of something larger, which recovers by itself, is waited out. */
  start(wait: Wait): Promise<T> {
    const isLargerLoss = ({ scope, code, retryable }: AmqpError): boolean =>
      scope !== this.owner.scope &&
      retryable &&
      (scope === 'connection' || (scope === 'session' && code === 'CLOSED_BY_PEER'));
    return this.startWith(wait, this.reopening && { backoff: this.reopening, applies: isLargerLoss });
  }

  /** A first opening that keeps trying, as recovery does, until the wait runs out. */
  startPatiently(wait: Wait, reopening: Reopening): Promise<T> {
    const retry = this.persistence(reopening);
    // No wait mends a mistake in the options.
    return this.startWith(wait, {
      ...retry,
      applies: (error) => error.code !== 'INVALID_ARGUMENT' && retry.applies(error),
    });
  }

  /** The open thing, after waiting out any break. */
  async get(signal?: AbortSignal): Promise<T> {
    while (this.current === undefined) {
      if (this.isClosed) throw this.closedError;
      if (signal?.aborted) throw abortedError(signal, this.owner.scope);
      await this.changes.wait(signal);
    }
    return this.current;
  }

  /** For a handle that is closed as part of a larger one. */
  beginClosing(): void {
    this.apply('close');
  }

  beginFlushing(): void {
    this.beginClosing();
    this.apply('flush');
  }

  /** Runs the steps of a close once, under one deadline. A later call with a timeout or a signal can bring that forward. */
  close({ timeout, signal }: CloseOptions, steps: (deadline: AbortSignal) => Promise<void>): Promise<void> {
    const isFirst = this.closing === undefined;
    if (this.closing === undefined) {
      const [deadline, done] = [new AbortController(), new Pending()];
      this.closing = { deadline, done: done.promise };
      this.beginClosing();
      steps(deadline.signal).then(done.resolve, done.reject);
    }
    const { deadline, done } = this.closing;
    return expireDuring(done, deadline, { timeout: timeout ?? (isFirst ? CLOSE_TIMEOUT : undefined), signal });
  }

  /** Stops for good, and hands over the open thing for the caller to close. `reason` is left out if the user asked. */
  end(reason: AmqpError | undefined): T | undefined {
    if (this.isClosed) return undefined;
    const { current } = this;
    this.current = undefined;
    this.error = reason;
    this.apply('end');
    this.attempts?.abort();
    this.changes.open();
    this.ended.resolve(reason);
    return current;
  }

  private apply(event: Event): void {
    const state = TRANSITIONS[this.state][event];
    if (state === undefined) return;
    this.state = state;
    const error = state === 'closing' ? undefined : this.error;
    if (this.owner.changed !== undefined) queueMicrotask(() => this.owner.changed?.(state, error));
  }

  private async startWith(wait: Wait, retry: Retry | undefined): Promise<T> {
    try {
      return await within(wait, () => this.keepTrying(0, retry));
    } catch (thrown) {
      const { code, scope, message } = thrown as AmqpError;
      const hasCause = code === 'TIMEOUT' && this.error !== undefined && this.error !== thrown;
      const error = hasCause ? causedBy(this.error, code, scope, message) : (thrown as AmqpError);
      this.end(error);
      throw error;
    }
  }

  private async keepTrying(firstStep: number, retry: Retry | undefined): Promise<T> {
    const attempts = new AbortController();
    this.attempts = attempts;
    for (let step = firstStep; ; step++) {
      if (step > 0 && retry !== undefined) await sleep(delay(retry.backoff, step), attempts.signal);
      try {
        return await this.attempt(attempts.signal);
      } catch (thrown) {
        if (this.isClosed) throw this.closedError;
        const error = asAmqpError(thrown, 'CONNECT_FAILED', this.owner.scope);
        if (!retry?.applies(error)) throw error;
      }
    }
  }

  private async attempt(signal: AbortSignal): Promise<T> {
    if (signal.aborted) throw this.closedError;
    let adopted: T | undefined;
    let lostWhileOpening: AmqpError | undefined;
    const thing = await this.owner.open((error) => {
      if (adopted === undefined) lostWhileOpening = error;
      else if (adopted === this.current) this.lose(error);
    }, signal);
    if (this.isClosed) {
      this.owner.discard(thing);
      throw this.closedError;
    }
    // The broker let it open, so an error that ended something larger was meant for a neighbour.
    if (lostWhileOpening !== undefined) {
      throw lostWhileOpening.scope === this.owner.scope ? lostWhileOpening : collateral(lostWhileOpening);
    }
    adopted = thing;
    this.current = thing;
    this.error = undefined;
    this.loss = undefined;
    this.attempts = undefined;
    this.openedAt = Date.now();
    this.apply('opened');
    this.owner.opened?.(thing);
    this.changes.open();
    return thing;
  }

  private lose(cause: AmqpError): void {
    const isReplacement = cause.code === 'CLOSED';
    const isFinal = (this.reopening === undefined && !isReplacement) || isStolen(cause);
    this.current = undefined;
    this.error = cause;
    this.loss = cause;
    if (isFinal) this.end(cause);
    else this.apply('lost');
    this.owner.lost?.(cause);
    queueMicrotask(() => {
      if (!isReplacement) this.owner.announceLoss?.(cause);
      if (isFinal) this.owner.gaveUp(cause);
      else if (!this.isClosed) void this.recover(isReplacement ? 0 : this.firstStepAfter(cause));
    });
  }

  /** A connection always pauses, so that a broker's clients do not all come back in the same instant. */
  private firstStepAfter({ scope }: AmqpError): number {
    const diedYoung = (scope === this.owner.scope || scope === 'session') && Date.now() - this.openedAt < STEADY_MILLIS;
    this.flaps = diedYoung ? Math.min(this.flaps + 1, MAX_FLAPS) : 0;
    return Math.max(this.flaps - 1, this.owner.scope === 'connection' ? 1 : 0);
  }

  private async recover(firstStep: number): Promise<void> {
    const { reopening } = this;
    try {
      await this.keepTrying(firstStep, reopening && this.persistence(reopening));
    } catch (error) {
      if (this.isClosed) return;
      this.end(error as AmqpError);
      this.owner.gaveUp(error as AmqpError);
    }
  }

  /** Waits out an outage for ever, and a run of refusals for `refusalTimeout`. */
  private persistence(reopening: Reopening): Retry {
    const reported = new Set<string>();
    let refusedSince: number | undefined;
    const applies = (error: AmqpError): boolean => {
      this.error = error;
      // The first refusal is always put to the test, as it may have been meant for a neighbour.
      const isOver = refusedSince !== undefined && Date.now() - refusedSince >= reopening.refusalTimeout;
      if ((!error.retryable && isOver) || isStolen(error)) return false;
      refusedSince = error.retryable ? undefined : (refusedSince ?? Date.now());
      // After a break, the user has heard of the outage already.
      if (reported.has(error.code) || (error.retryable && this.loss !== undefined)) return true;
      reported.add(error.code);
      this.owner.refused?.(error);
      return true;
    };
    return { backoff: reopening, applies };
  }
}
