/**
 * Runs deliveries with the same key one at a time and in order. One delivery holds each key, from when its turn comes
 * until its handler has finished and it is settled. So it keeps the key while it waits to be tried again. The others
 * with that key take places in the prefetch, but none in the concurrency.
 */

import type { Settlement, Source } from '../session/endpoints.js';
import { describe } from '../support/describe.js';
import { Fifo } from '../support/fifo.js';
import type { ConsumeOptions, Handler } from './api/consumer.js';
import type { QueueDeclaration } from './api/session.js';
import type { ClientDelivery } from './delivery.js';
import { HandlerConsumer } from './handler-consumer.js';
import type { LinkHost } from './host.js';

interface Line {
  readonly key: string;
  /** Those behind the delivery that holds the key. */
  readonly waiting: Fifo<ClientDelivery>;
  isRunning: boolean;
}

function asKey(value: unknown): string | undefined {
  if (value === undefined || value === null) return undefined;
  if (value instanceof Uint8Array) return Buffer.from(value).toString();
  if (['string', 'number', 'bigint', 'boolean'].includes(typeof value)) return String(value);
  throw new TypeError(`orderBy must give text, a number or bytes, not ${describe(value)}`);
}

export class OrderedConsumer extends HandlerConsumer {
  private readonly orderBy: NonNullable<ConsumeOptions['orderBy']>;
  private readonly byKey = new Map<string, Line>();
  private readonly byHolder = new Map<ClientDelivery, Line>();
  /** Those whose turn has come, and that wait for a free handler. */
  private readonly due = new Fifo<ClientDelivery>();

  constructor(host: LinkHost, source: Source | QueueDeclaration, handler: Handler, options: ConsumeOptions) {
    super(host, source, handler, options);
    this.orderBy = options.orderBy as NonNullable<ConsumeOptions['orderBy']>;
  }

  override settled(delivery: ClientDelivery, settlement: Settlement): void {
    super.settled(delivery, settlement);
    this.passOn(delivery);
  }

  protected override get hasWork(): boolean {
    return super.hasWork || (this.flowing && this.due.size > 0);
  }

  protected override get heldBack(): number {
    return [...this.byKey.values()].reduce((sum, { waiting, isRunning }) => sum + (isRunning ? 0 : waiting.size), 0);
  }

  protected override dispatch(): void {
    while (this.flowing && this.running < this.settings.concurrency && this.due.size > 0) {
      this.start(this.due.shift() as ClientDelivery);
    }
    super.dispatch();
  }

  protected override run(delivery: ClientDelivery): void {
    if (this.prepare(delivery) && (this.byHolder.has(delivery) || this.joinLine(delivery))) this.start(delivery);
  }

  protected override start(delivery: ClientDelivery): void {
    this.setRunning(delivery, true);
    super.start(delivery);
  }

  protected override succeeded(delivery: ClientDelivery): void {
    this.setRunning(delivery, false);
    super.succeeded(delivery);
    this.passOn(delivery);
  }

  protected override threw(delivery: ClientDelivery, error: unknown): void {
    this.setRunning(delivery, false);
    super.threw(delivery, error);
    this.passOn(delivery);
  }

  /** A handler from before a break keeps its key, so that the same message does not run twice at once. */
  protected override dropWaiting(): number {
    let count = super.dropWaiting() + this.due.drain().length;
    for (const [holder, line] of this.byHolder) {
      count += line.waiting.drain().length;
      if (line.isRunning) continue;
      this.byHolder.delete(holder);
      this.byKey.delete(line.key);
    }
    return count;
  }

  /** The rest go back too, or they would overtake those that the broker has taken. */
  protected override dropRevoked(): void {
    const inLine = [...this.byHolder].flatMap(([holder, { isRunning, waiting }]) =>
      isRunning ? waiting.drain() : [holder, ...waiting.drain()],
    );
    const rest = [...inLine, ...this.buffered.drain()];
    this.dropWaiting();
    for (const delivery of rest) delivery.requeue();
  }

  /** Returns whether the delivery may run now. */
  private joinLine(delivery: ClientDelivery): boolean {
    let key: string | undefined;
    try {
      key = asKey(this.orderBy.call(undefined, delivery));
    } catch (error) {
      this.undecodable(delivery, error);
      return false;
    }
    if (key === undefined) return true;
    const held = this.byKey.get(key);
    if (held !== undefined) {
      held.waiting.push(delivery);
      return false;
    }
    const line = { key, waiting: new Fifo<ClientDelivery>(), isRunning: false };
    this.byKey.set(key, line);
    this.byHolder.set(delivery, line);
    return true;
  }

  private setRunning(delivery: ClientDelivery, isRunning: boolean): void {
    const line = this.byHolder.get(delivery);
    if (line !== undefined) line.isRunning = isRunning;
  }

  /** Gives the key to the next in line, if this delivery is done with it. */
  private passOn(delivery: ClientDelivery): void {
    const line = this.byHolder.get(delivery);
    if (line === undefined || line.isRunning || delivery.pending) return;
    this.byHolder.delete(delivery);
    const next = line.waiting.shift();
    if (next === undefined) {
      this.byKey.delete(line.key);
      return;
    }
    this.byHolder.set(next, line);
    this.due.push(next);
    // Not at once, as this may be inside the user's call of `accept`.
    queueMicrotask(() => this.dispatch());
  }
}
