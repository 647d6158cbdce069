import { AmqpError, abortedError, type ErrorScope } from './errors.js';
import { checkSignal, onAbort } from './signal.js';

export function noop(): void {}

/** A promise with its two ends. Its rejection is never reported as unhandled. */
export class Pending<T = void> {
  readonly promise: Promise<T>;
  resolve!: (value: T) => void;
  reject!: (error: unknown) => void;

  constructor() {
    this.promise = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
    this.promise.catch(noop);
  }
}

export interface Wait {
  /** Completes "timed out ...". */
  doing: string;
  scope: ErrorScope;
  timeout?: number | undefined;
  signal?: AbortSignal | undefined;
}

/** Starts `work` and waits for it, until the timeout or the signal. It is not started if the signal has fired. */
export function within<T>({ doing, scope, timeout, signal }: Wait, work: () => Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    checkSignal(signal, scope);
    if (signal?.aborted) throw abortedError(signal, scope);
    const working = work();
    const finish = <V>(settle: (value: V) => void, value: V): void => {
      clearTimeout(timer);
      unwatch();
      settle(value);
    };
    const unwatch = onAbort(signal, () => finish(reject, abortedError(signal as AbortSignal, scope)));
    const expire = (): void =>
      finish(reject, new AmqpError('TIMEOUT', scope, `timed out after ${timeout} ms ${doing}`));
    const timer = timeout === undefined ? undefined : setTimeout(expire, timeout);
    working.then(
      (value) => finish(resolve, value),
      (error) => finish(reject, error),
    );
  });
}

/** Resolves after `millis`, or sooner if the signal fires. */
export function sleep(millis: number, signal: AbortSignal): Promise<void> {
  return within({ doing: 'sleeping', scope: 'link', timeout: millis, signal }, () => new Promise<void>(noop)).catch(
    noop,
  );
}

/** A condition that any number of callers can wait for. One that gives up leaves nothing behind. */
export class Gate {
  private waiters: Set<() => void> | undefined = undefined;

  get isAwaited(): boolean {
    return this.waiters !== undefined;
  }

  /** Resolves at the next `open`, or when the signal fires. */
  wait(signal?: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      if (signal?.aborted) return resolve();
      this.waiters ??= new Set();
      const { waiters } = this;
      const wake = (): void => {
        waiters.delete(wake);
        unwatch();
        resolve();
      };
      const unwatch = onAbort(signal, wake);
      waiters.add(wake);
    });
  }

  open(): void {
    const { waiters } = this;
    if (waiters === undefined) return;
    this.waiters = undefined;
    for (const wake of waiters) wake();
  }
}

type Limits = Pick<Wait, 'timeout' | 'signal'>;

export const CLOSE_TIMEOUT = 10_000;

/** Waits for `work`, and meanwhile fires `deadline` if the timeout passes or the signal fires. */
export async function expireDuring(
  work: Promise<void>,
  deadline: AbortController,
  { timeout, signal }: Limits,
): Promise<void> {
  const expire = (): void => deadline.abort();
  const timer = timeout === undefined ? undefined : setTimeout(expire, Math.min(timeout, MAX_TIMER));
  const unwatch = onAbort(signal, expire);
  if (signal?.aborted) expire();
  try {
    await work;
  } finally {
    clearTimeout(timer);
    unwatch();
  }
}

/** For a close that is made of other closes: pass each of them the options that `steps` is given. */
export function underOneDeadline(
  { timeout = CLOSE_TIMEOUT, signal }: Limits,
  steps: (options: { timeout: number; signal: AbortSignal }) => Promise<void>,
): Promise<void> {
  const deadline = new AbortController();
  return expireDuring(steps({ timeout, signal: deadline.signal }), deadline, { timeout, signal });
}

/** Waits for `work` to end in any way, but not past the deadline. */
export function untilDeadline(deadline: AbortSignal, work: Promise<unknown> | undefined): Promise<unknown> {
  const ended = Promise.resolve(work).catch(noop);
  return within({ doing: 'closing', scope: 'link', signal: deadline }, () => ended).catch(noop);
}

/** A timer set for longer than this fires at once. */
export const MAX_TIMER = 2 ** 31 - 1;
