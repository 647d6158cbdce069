/**
 * Sends that are encoded and wait for room on the link, within a bound on memory.
 *
 * A send that is aborted stays in the queue, marked as withdrawn, until it reaches the front. Its bytes are freed at once
 * and its `BYTES_PER_SEND` only then.
 */
import type { Encoded, Send } from '../session/links.js';
import { Fifo } from '../support/fifo.js';

/** What a waiting send costs beyond its bytes: its promise, its record and its buffer's header. */
const BYTES_PER_SEND = 1024;

function sizeOf({ bytes, properties }: Encoded): number {
  return bytes.length + (properties?.length ?? 0);
}

export class SendBacklog {
  /** How many are waiting, not counting those withdrawn. */
  size = 0;
  private sends = new Fifo<Send>();
  /** When each began to wait out the present break, in the order of `sends`; empty outside a break. */
  private since = new Fifo<number>();
  private bytes = 0;
  private readonly maxBytes: number;
  private inBreak = false;

  constructor(maxBytes: number) {
    this.maxBytes = maxBytes;
  }

  /** One message is always let in, whatever its size. */
  hasRoomFor(encoded: Encoded): boolean {
    return this.size === 0 || this.bytes + sizeOf(encoded) + BYTES_PER_SEND <= this.maxBytes;
  }

  push(send: Send): void {
    this.size++;
    this.bytes += sizeOf(send.encoded as Encoded) + BYTES_PER_SEND;
    send.owner = this;
    this.sends.push(send);
    if (this.inBreak) this.since.push(Date.now());
  }

  shift(): Send | undefined {
    const send = this.sends.peek();
    if (send !== undefined) this.withdraw(send);
    return send;
  }

  /** Returns false if the send is not waiting here. Leaves `send.encoded` for the caller to use or drop. */
  withdraw(send: Send): boolean {
    if (send.owner !== this) return false;
    send.owner = undefined;
    this.size--;
    this.bytes -= sizeOf(send.encoded as Encoded);
    while (this.sends.size > 0 && this.sends.peek()?.owner !== this) {
      this.sends.shift();
      this.since.shift();
      this.bytes -= BYTES_PER_SEND;
    }
    return true;
  }

  /** Starts the clock on every send, with `resends` put first. */
  beginBreak(resends: Send[]): void {
    const waiting = Array.from({ length: this.size }, () => this.shift() as Send);
    this.inBreak = true;
    for (const send of [...resends, ...waiting]) this.push(send);
  }

  endBreak(): void {
    this.inBreak = false;
    this.since = new Fifo();
  }

  /** When the first in line began to wait out the break. */
  get oldestSince(): number | undefined {
    return this.since.peek();
  }
}
