import type { Send } from '../session/links.js';
import type { AmqpError } from '../support/errors.js';
import { Pending } from '../support/waiting.js';
import { notSent, settlePromise } from './send-outcome.js';

interface Refused {
  error: AmqpError;
  rejection: Pending;
  /** Those that are told by a callback. */
  sends: Send[];
}

/**
 * Sends that a publisher turned away because it is full or closed. Their callers are told after a turn of the event
 * loop, or one that retries at once would starve it. A loop that awaits nothing may be refused a million times in that
 * turn, so those refused for one reason share one error.
 */
export class SendRefusals {
  private readonly conclude: (send: Send, error: AmqpError) => void;
  private readonly byReason = new Map<unknown, Refused>();

  constructor(conclude: (send: Send, error: AmqpError) => void) {
    this.conclude = conclude;
  }

  /** A send that is told by a promise is not kept: it is given that promise, as its context. */
  add(send: Send, reason: 'full' | 'closed' | AbortSignal, cause: () => AmqpError): void {
    if (this.byReason.size === 0) setImmediate(() => this.tell());
    const refused = this.byReason.get(reason) ?? { error: notSent(cause()), rejection: new Pending(), sends: [] };
    this.byReason.set(reason, refused);
    // A promise of its own, so that it is reported if it alone goes unhandled.
    if (send.onOutcome === settlePromise) send.context = refused.rejection.promise.then();
    else refused.sends.push(send);
  }

  private tell(): void {
    const refusals = [...this.byReason.values()];
    this.byReason.clear();
    for (const { error, rejection, sends } of refusals) {
      rejection.reject(error);
      for (const send of sends) this.conclude(send, error);
    }
  }
}
