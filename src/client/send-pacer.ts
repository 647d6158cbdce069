import type { Send } from '../session/links.js';
import { Fifo } from '../support/fifo.js';

const LONGEST_HOLD_MILLIS = 100;

/**
 * Back-pressure for callers that send again as soon as a send resolves. While the socket is behind, their promises
 * are resolved only as fast as it drains. Otherwise a whole window of messages would sit copied in the outbox, and
 * go cold in the processor's cache, before the socket took any.
 */
export class SendPacer {
  private readonly held = new Fifo<Send>();
  private readonly isSocketBehind: () => boolean;
  private readonly release: (send: Send) => void;
  private isRunning = false;
  private timer: NodeJS.Timeout | undefined = undefined;

  constructor(isSocketBehind: () => boolean, release: (send: Send) => void) {
    this.isSocketBehind = isSocketBehind;
    this.release = release;
  }

  /** Later sends must then be held too, to resolve in order. */
  get isHolding(): boolean {
    return this.held.size > 0;
  }

  hold(send: Send): void {
    this.held.push(send);
    this.resume();
  }

  resume(): void {
    if (!this.isRunning && this.held.size > 0) this.step();
  }

  releaseAll(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    while (this.held.size > 0) this.release(this.held.shift() as Send);
  }

  /** One for each microtask, so that what its caller sends next is seen before another is let go. */
  private readonly step = (): void => {
    this.isRunning = false;
    if (this.held.size === 0) return;
    if (this.isSocketBehind()) {
      this.timer ??= setTimeout(() => this.releaseAll(), LONGEST_HOLD_MILLIS);
      return;
    }
    clearTimeout(this.timer);
    this.timer = undefined;
    this.isRunning = true;
    this.release(this.held.shift() as Send);
    void Promise.resolve().then(this.step);
  };
}
