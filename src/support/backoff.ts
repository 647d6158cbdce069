/** The bounds, in milliseconds, of a delay that grows with each failure. */
export interface Backoff {
  minDelay: number;
  maxDelay: number;
}

/** Doubles at each step from 1. It is drawn from the upper half of that, so that clients do not retry in step. */
export function delay({ minDelay, maxDelay }: Backoff, step: number): number {
  return Math.min(maxDelay, minDelay * 2 ** Math.min(step - 1, 30)) * (0.5 + Math.random() / 2);
}
