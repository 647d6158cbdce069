import { type AmqpError, causedBy } from '../errors.js';
import { type Backoff, delay } from '../session/support/keeper.js';
import { sleep } from '../session/support/waiting.js';
import type { Step } from '../session/topology-record.js';
import type { WireConnection } from './wire-connection.js';

/** Declares the record again on one connection. */
export class Restoration {
  private readonly wire: WireConnection;
  private readonly report: (error: AmqpError) => void;
  private readonly stopped = new AbortController();
  private left: Step[];

  constructor(wire: WireConnection, steps: Step[], report: (error: AmqpError) => void) {
    this.wire = wire;
    this.report = report;
    this.left = steps;
  }

  get isUnfinished(): boolean {
    return this.left.length > 0;
  }

  /**
   * Resolves once everything has been tried. What must wait, such as an exclusive queue that the broker still holds
   * for the dead connection, is tried again in the background, so that it does not keep the rest down.
   */
  async start(backoff: Backoff): Promise<void> {
    await this.tryAll();
    void (async () => {
      for (let step = 1; this.isUnfinished; step++) {
        await sleep(delay(backoff, step), this.stopped.signal);
        await this.pass(false);
      }
    })();
  }

  /** One try at each step. Never rejects. */
  tryAll(): Promise<void> {
    return this.pass(true);
  }

  stop(): void {
    this.stopped.abort();
  }

  private async pass(isFirst: boolean): Promise<void> {
    const failed: Step[] = [];
    for (const step of this.left) {
      if (!this.wire.isOpen || this.stopped.signal.aborted) break;
      await step((task) => this.wire.administer(task)).catch((error: AmqpError) => {
        // A binding may be missing only the queue that is still being waited for.
        const mayPass = error.retryable || (error.code === 'NOT_FOUND' && failed.length > 0);
        if (mayPass) failed.push(step);
        if (this.wire.isOpen && (isFirst || !mayPass)) {
          this.report(
            causedBy(error, error.code, 'session', `a declaration ${mayPass ? 'is not yet' : 'could not be'} restored`),
          );
        }
      });
    }
    this.left = this.wire.isOpen && !this.stopped.signal.aborted ? failed : [];
  }
}
