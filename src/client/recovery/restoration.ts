import type { WireConnection } from '../../connection/wire-connection.js';
import { delay } from '../../support/backoff.js';
import { type AmqpError, causedBy } from '../../support/errors.js';
import { sleep } from '../../support/waiting.js';
import type { Reopening } from './lifecycle.js';
import type { Administer, Step } from './topology-record.js';

/**
 * Declares the record again on one connection. What must wait, such as an exclusive queue that the broker still holds
 * for the dead connection or a queue whose node is down, goes on in the background, and does not keep the rest down.
 */
export class Restoration {
  private readonly wire: WireConnection;
  private readonly reopening: Reopening;
  private readonly report: (error: AmqpError) => void;
  private readonly stopped = new AbortController();
  /** The steps that wait out a passing state, which may take any time. */
  private readonly waiting = new Set<Step>();

  constructor(wire: WireConnection, reopening: Reopening, report: (error: AmqpError) => void) {
    this.wire = wire;
    this.reopening = reopening;
    this.report = report;
  }

  /** Resolves once each step has been tried. Never rejects. */
  async run(steps: Step[]): Promise<void> {
    for (const step of steps) await new Promise<void>((moveOn) => this.persist(step, moveOn));
  }

  stop(): void {
    this.stopped.abort();
  }

  private get isOver(): boolean {
    return !this.wire.isOpen || this.stopped.signal.aborted;
  }

  /** Calls `moveOn` as soon as the step has passed, failed or stuck. */
  private async persist(step: Step, moveOn: () => void): Promise<void> {
    const { administrator } = this.wire;
    const administer: Administer = (task, mayStick) =>
      mayStick ? administrator.runOrStandAside(task, undefined, moveOn) : administrator.run(task);
    const giveUpAt = Date.now() + this.reopening.refusalTimeout;
    for (let tries = 1; !this.isOver; tries++) {
      // A binding may be missing only a queue that is still being waited for.
      const followsOthers = this.waiting.size > (this.waiting.has(step) ? 1 : 0);
      try {
        await step(administer);
        break;
      } catch (thrown) {
        const error = thrown as AmqpError;
        if (this.isOver) break;
        const isMissing = error.code === 'NOT_FOUND' || error.code === 'ACCESS_REFUSED';
        const mayPass = error.retryable || (isMissing && (followsOthers || Date.now() < giveUpAt));
        if (error.retryable) this.waiting.add(step);
        else this.waiting.delete(step);
        const meaning = `a declaration ${mayPass ? 'is not yet' : 'could not be'} restored`;
        if (tries === 1 || !mayPass) this.report(causedBy(error, error.code, 'session', meaning));
        if (!mayPass) break;
        moveOn();
        await sleep(delay(this.reopening, tries), this.stopped.signal);
      }
    }
    this.waiting.delete(step);
    moveOn();
  }
}
