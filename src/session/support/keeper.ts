import { type AmqpError, abortedError, asAmqpError, type ErrorScope } from '../../errors.js';
import { collateral } from '../refusals.js';
import { type Signal, Stop } from './signal.js';
import { Gate, sleep, type Wait, within } from './waiting.js';

export interface Backoff {
  minDelay: number;
  maxDelay: number;
}

export type Lost = (error: AmqpError) => void;

export interface Kept<T> {
  scope: ErrorScope;
  /** Makes the thing afresh. It calls `lost` when it dies of anything but being closed. */
  open(lost: Lost, signal: Signal): Promise<T>;
  /** Closes one that came when it was no longer wanted. */
  discard(thing: T): void;
  opened?(thing: T): void;
  lost?(error: AmqpError): void;
  /** An attempt to get it back has failed, and another will follow. */
  retrying?(error: AmqpError): void;
  /** While true, a refusal may pass: what the thing depends on is still being declared again. */
  isPatient?(refusal: AmqpError): boolean;
  /** Makes again what a larger loss may have taken with it. Called at most once for each loss, on a refusal. */
  repair?(refusal: AmqpError): Promise<void> | undefined;
  gaveUp(error: AmqpError): void;
}

/** A refusal is put to the test once, as it may have been meant for a neighbour or come from a broker half awake. */
const REFUSALS_TO_GIVE_UP = 2;
/** What dies younger than this is not reopened at once. */
const STEADY_MILLIS = 1000;
const MAX_FLAPS = 3;

/** Recovery, for a connection, a session or a link alike: keeps one open, and opens another when it is lost. */
export class Keeper<T> {
  current: T | undefined = undefined;
  private readonly kept: Kept<T>;
  private readonly backoff: Backoff | undefined;
  private readonly changed = new Gate();
  private ended: AmqpError | undefined = undefined;
  private attempts: Stop | undefined = undefined;
  private openedAt = 0;
  private flaps = 0;

  /** Without a backoff, the first loss is the end. */
  constructor(kept: Kept<T>, backoff: Backoff | undefined) {
    this.kept = kept;
    this.backoff = backoff;
  }

  /** The first opening. Only the loss of something larger, which has its own keeper, is waited out. */
  async start(wait: Wait): Promise<T> {
    const isCollateral = ({ scope, code, retryable }: AmqpError): boolean =>
      scope !== this.kept.scope &&
      retryable &&
      (scope === 'connection' || (scope === 'session' && code === 'CLOSED_BY_PEER'));
    try {
      return await within(wait, () => this.reopen(0, (error) => this.backoff !== undefined && isCollateral(error)));
    } catch (error) {
      this.stop(error as AmqpError);
      throw error;
    }
  }

  /** The open thing, after waiting out any break. */
  async get(signal?: Signal): Promise<T> {
    while (this.current === undefined) {
      if (this.ended !== undefined) throw this.ended;
      if (signal?.aborted) throw abortedError(signal, this.kept.scope);
      await this.changed.wait(signal);
    }
    return this.current;
  }

  /** Stops for good, and hands over the open thing for the caller to close. */
  stop(reason: AmqpError): T | undefined {
    const { current } = this;
    this.ended ??= reason;
    this.current = undefined;
    this.attempts?.abort();
    this.changed.open();
    return current;
  }

  private async reopen(firstStep: number, shouldRetry: (error: AmqpError) => boolean | Promise<boolean>): Promise<T> {
    const attempts = new Stop();
    this.attempts = attempts;
    for (let step = firstStep; ; step++) {
      if (step > 0) await sleep(delay(this.backoff as Backoff, step), attempts);
      try {
        return await this.attempt(attempts);
      } catch (thrown) {
        const error = this.ended ?? asAmqpError(thrown, 'CONNECT_FAILED', this.kept.scope);
        if (this.ended !== undefined || !(await shouldRetry(error))) throw error;
      }
    }
  }

  private async attempt(signal: Signal): Promise<T> {
    if (this.ended !== undefined) throw this.ended;
    let adopted: T | undefined;
    let stillborn: AmqpError | undefined;
    const thing = await this.kept.open((error) => {
      if (adopted === undefined) stillborn = error;
      else if (adopted === this.current) this.recover(error);
    }, signal);
    if (this.ended !== undefined) {
      this.kept.discard(thing);
      throw this.ended;
    }
    // It was let in, so whatever ended something larger was not a refusal of this.
    if (stillborn !== undefined) throw stillborn.scope === this.kept.scope ? stillborn : collateral(stillborn);
    adopted = thing;
    this.current = thing;
    this.attempts = undefined;
    this.openedAt = Date.now();
    this.kept.opened?.(thing);
    this.changed.open();
    return thing;
  }

  private recover(cause: AmqpError): void {
    this.current = undefined;
    this.kept.lost?.(cause);
    if (this.backoff === undefined) this.giveUp(cause);
    if (this.ended !== undefined) return;
    const ownFault = cause.scope === this.kept.scope || cause.scope === 'session';
    this.flaps = ownFault && Date.now() - this.openedAt < STEADY_MILLIS ? Math.min(this.flaps + 1, MAX_FLAPS) : 0;
    // A connection always pauses, so that a broker's clients do not all come back in the same instant.
    const firstStep = Math.max(this.flaps - 1, this.kept.scope === 'connection' ? 1 : 0);
    let refusals = 0;
    let mayRepair = cause.scope !== this.kept.scope;
    const shouldRetry = async (error: AmqpError): Promise<boolean> => {
      refusals = error.retryable || this.kept.isPatient?.(error) ? 0 : refusals + 1;
      if (refusals >= REFUSALS_TO_GIVE_UP) return false;
      this.kept.retrying?.(error);
      if (refusals > 0 && mayRepair) {
        mayRepair = false;
        await this.kept.repair?.(error);
      }
      return true;
    };
    // Whatever else died with this is still being told, and must not be found alive.
    queueMicrotask(() => this.reopen(firstStep, shouldRetry).catch((error: AmqpError) => this.giveUp(error)));
  }

  private giveUp(error: AmqpError): void {
    if (this.ended !== undefined) return;
    this.stop(error);
    this.kept.gaveUp(error);
  }
}

/** Doubles at each step from 1, and is then drawn from the upper half of that. */
export function delay({ minDelay, maxDelay }: Backoff, step: number): number {
  return Math.min(maxDelay, minDelay * 2 ** Math.min(step - 1, 30)) * (0.5 + Math.random() / 2);
}
