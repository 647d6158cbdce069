import { fstatSync } from 'node:fs';
import { AmqpError, type Publisher } from '../../index.js';
import { plural } from '../../workload/result/format.js';
import { EXIT, onInterrupt, reportError, UsageError } from '../exit.js';
import type { Composer } from './compose.js';
import { tellOfCreditWaits } from './credit.js';
import { Lines } from './lines.js';
import { rescue } from './rescue.js';
import { showProgress, warn } from './terminal.js';

interface Flags {
  queue?: string;
  json?: boolean;
  exact?: boolean;
  trace?: boolean;
}

/** What is kept of a line until its outcome. Keeping the line too would slow the garbage collector. */
interface Sent {
  number: number;
  size: number;
}

/** Large messages fill this before they fill the publisher's window. */
const MAX_BYTES_IN_FLIGHT = 16 * 2 ** 20;

const isBlank = (byte: number): boolean => byte === 32 || byte === 9;

export function withAdvice(error: unknown, { queue }: Flags, place = ''): unknown {
  if (error instanceof UsageError) return new UsageError(place + error.message);
  if (!(error instanceof AmqpError)) return error;
  const isMissing = queue !== undefined && (error.code === 'UNROUTABLE' || error.code === 'NOT_FOUND');
  return new AmqpError(
    error.code,
    error.scope,
    place +
      error.message.replace('mandatory: false', '--no-mandatory') +
      (isMissing ? '; --declare makes the queue' : ''),
  );
}

/** Sends standard input line by line, and stops reading at the first failure. */
export class LineSender {
  private readonly flags: Flags;
  private readonly lines: Lines;
  /** `receive --json` has already accepted what is in the pipe, so a failure here must not drop it. */
  private readonly unconfirmed: Map<number, Buffer> | undefined;
  private confirmed = 0;
  private failed = 0;
  private bytesInFlight = 0;
  private failure: unknown = undefined;
  private readonly stopping = new AbortController();
  private wake = (): void => {};

  constructor(flags: Flags) {
    const input = fstatSync(0);
    if (input.isDirectory()) throw new UsageError('standard input is a directory');
    this.flags = flags;
    this.lines = new Lines(process.stdin, flags.exact === true);
    this.unconfirmed = flags.json && (input.isFIFO() || input.isSocket()) ? new Map() : undefined;
    this.stopping.signal.onabort = () => this.wake();
  }

  async run(openPublisher: () => Promise<[Publisher, Composer]>): Promise<void> {
    const showsProgress = process.stderr.isTTY && !process.stdin.isTTY && !this.flags.trace;
    const endProgress = showsProgress ? showProgress('confirmed', () => this.confirmed) : undefined;
    try {
      const [publisher, compose] = await openPublisher();
      tellOfCreditWaits(publisher, () => this.confirmed);
      const { signal, hurry } = onInterrupt();
      signal.onabort = () => this.stop(new AmqpError('ABORTED', 'link', 'interrupted before the end of the input'));
      hurry.onabort = () => void publisher.close({ timeout: 0 });
      void publisher.closed.then((reason) => reason && this.stop(reason));
      await this.pump(publisher, compose).catch((error) => this.stop(error));
      await publisher.flush();
    } catch (error) {
      this.stop(withAdvice(error, this.flags));
    }
    endProgress?.();
    const { number, skipped } = this.lines;
    if (skipped > 0 && !this.flags.json) warn(`skipped ${plural(skipped, 'empty line')}; --exact sends them too`);
    process.exitCode = this.failure === undefined ? EXIT.passed : reportError(this.failure);
    if (this.failure !== undefined) {
      const counts = `${this.confirmed} confirmed, ${this.failed} not`;
      if (number > 0) warn(`${counts}; nothing after line ${number} was sent`);
      if (this.unconfirmed !== undefined) await rescue(this.unconfirmed.values(), this.lines);
    }
    process.stdin.destroy();
  }

  private async pump(publisher: Publisher, compose: Composer): Promise<void> {
    const { lines, stopping } = this;
    const giveUp = (wake: () => void): void => {
      this.wake = wake;
    };
    while (this.failure === undefined) {
      if (this.sendWhatIsRead(publisher, compose)) {
        if (!(await lines.fill(giveUp))) return;
      } else {
        await publisher.ready({ signal: stopping.signal });
        while (this.bytesInFlight > MAX_BYTES_IN_FLIGHT && this.failure === undefined) await new Promise<void>(giveUp);
      }
    }
  }

  /** Returns false if it ran out of room first. */
  private sendWhatIsRead(publisher: Publisher, compose: Composer): boolean {
    const { lines } = this;
    for (let line = lines.next(); line !== undefined; line = lines.next()) {
      if (this.flags.json && line.length < 256 && line.every(isBlank)) continue;
      try {
        this.unconfirmed?.set(lines.number, line);
        const hasRoom = publisher.write(compose(line), this.onOutcome, { number: lines.number, size: line.length });
        this.bytesInFlight += line.length;
        if (!hasRoom || this.bytesInFlight > MAX_BYTES_IN_FLIGHT) return false;
      } catch (error) {
        this.failed++;
        throw withAdvice(error, this.flags, `line ${lines.number}: `);
      }
    }
    return true;
  }

  private readonly onOutcome = (error: AmqpError | undefined, { number, size }: Sent) => {
    if (this.bytesInFlight > MAX_BYTES_IN_FLIGHT) this.wake();
    this.bytesInFlight -= size;
    if (error === undefined) {
      this.confirmed++;
      this.unconfirmed?.delete(number);
    } else {
      this.failed++;
      if (this.failure === undefined) this.stop(withAdvice(error, this.flags, `line ${number}: `));
    }
  };

  private stop(reason: unknown): void {
    this.failure ??= reason;
    this.stopping.abort();
  }
}
