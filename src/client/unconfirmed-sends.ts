import type { Send } from '../session/links.js';

const SENDS_PER_TURN = 1024;

/**
 * Sends that the broker will not answer. They succeed in a microtask, but every so often only after a turn of the
 * event loop, which a caller that awaits one after another would otherwise starve.
 */
export class UnconfirmedSends {
  private sends: Send[] = [];
  private sinceTurn = 0;
  private readonly succeed: (send: Send) => void;

  constructor(succeed: (send: Send) => void) {
    this.succeed = succeed;
  }

  add(send: Send): void {
    this.sinceTurn++;
    if (this.sends.push(send) > 1) return;
    if (this.sinceTurn < SENDS_PER_TURN) {
      queueMicrotask(this.release);
    } else {
      this.sinceTurn = 0;
      setImmediate(this.release);
    }
  }

  private readonly release = (): void => {
    const { sends } = this;
    this.sends = [];
    for (const send of sends) this.succeed(send);
  };
}
