import { type AmqpError, causedBy } from '../errors.js';
import { type Backoff, delay } from '../session/support/keeper.js';
import { sleep } from '../session/support/waiting.js';
import type { Administer, Step } from '../session/topology-record.js';
import type { WireConnection } from './wire-connection.js';

/**
 * Declares the record again on one connection. What must wait, such as an exclusive queue that the broker still holds
 * for the dead connection or a queue whose node is down, goes on in the background, and does not keep the rest down.
 */
export class Restoration {
  private readonly wire: WireConnection;
  private readonly steps: Step[];
  private readonly backoff: Backoff;
  private readonly report: (error: AmqpError) => void;
  private readonly stopped = new AbortController();
  /** The places, in `steps`, of those that have yet to pass or to fail for good. */
  private readonly unfinished: Set<number>;

  constructor(wire: WireConnection, steps: Step[], backoff: Backoff, report: (error: AmqpError) => void) {
    this.wire = wire;
    this.steps = steps;
    this.unfinished = new Set(steps.keys());
    this.backoff = backoff;
    this.report = report;
  }

  get isUnfinished(): boolean {
    return this.unfinished.size > 0;
  }

  /** Resolves once everything has been tried. Never rejects. */
  async start(): Promise<void> {
    for (const place of this.steps.keys()) await new Promise<void>((moveOn) => this.persist(place, moveOn));
  }

  stop(): void {
    this.stopped.abort();
  }

  private get isOver(): boolean {
    return !this.wire.isOpen || this.stopped.signal.aborted;
  }

  /** Calls `moveOn` as soon as the step has passed, failed or stuck. */
  private async persist(place: number, moveOn: () => void): Promise<void> {
    const { administrator } = this.wire;
    const administer: Administer = (task, mayStick) =>
      mayStick ? administrator.runOrStandAside(task, undefined, moveOn) : administrator.run(task);
    for (let tries = 1; !this.isOver; tries++) {
      // A binding may be missing only a queue that is still being waited for.
      const isFirstInLine = this.unfinished.values().next().value === place;
      try {
        await (this.steps[place] as Step)(administer);
        break;
      } catch (thrown) {
        const error = thrown as AmqpError;
        if (this.isOver) break;
        const mayPass = error.retryable || (error.code === 'NOT_FOUND' && !isFirstInLine);
        const meaning = `a declaration ${mayPass ? 'is not yet' : 'could not be'} restored`;
        if (tries === 1 || !mayPass) this.report(causedBy(error, error.code, 'session', meaning));
        if (!mayPass) break;
        moveOn();
        await sleep(delay(this.backoff, tries), this.stopped.signal);
      }
    }
    this.unfinished.delete(place);
    moveOn();
  }
}
