import type { Settlement, Source } from '../session/endpoints.js';
import { type AmqpError, invalidArgument } from '../support/errors.js';
import { Fifo } from '../support/fifo.js';
import type { ConsumeOptions, MessageStream, MessagesOptions } from './api/consumer.js';
import type { QueueDeclaration } from './api/session.js';
import { ClientConsumer } from './consumer.js';
import type { ClientDelivery } from './delivery.js';
import { deliveryChannel } from './diagnostics.js';
import type { LinkHost } from './host.js';

type Step<T> = IteratorResult<ClientDelivery<T>, undefined>;
const DONE = { done: true, value: undefined } as const;

export class ClientMessageStream<T = unknown> extends ClientConsumer implements MessageStream<T> {
  private readonly readers = new Fifo<(step: Step<T> | Promise<Step<T>>) => void>();
  /** The delivery that the loop's body is working on. */
  private inHand: ClientDelivery | undefined = undefined;
  private handedOutAt = 0;
  private isOver = false;
  private failure: AmqpError | undefined = undefined;

  constructor(host: LinkHost, source: Source | QueueDeclaration, options: MessagesOptions<T>) {
    super(host, source, options);
    if (options.settle === 'auto')
      throw invalidArgument("a loop settles its own deliveries: settle cannot be 'auto'", 'link');
    if ((options as ConsumeOptions).orderBy !== undefined)
      throw invalidArgument('orderBy needs a handler; use consume', 'link');
    void this.closed.then((reason) => {
      this.isOver = true;
      this.failure = reason;
      for (const reader of this.readers.drain()) reader(this.lastStep());
    });
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  next(): Promise<Step<T>> {
    this.release();
    if (this.isOver) return this.lastStep();
    const delivery = this.readers.size === 0 ? this.takeBuffered() : undefined;
    if (delivery === undefined) this.freed();
    if (delivery !== undefined) return Promise.resolve({ done: false, value: delivery });
    return new Promise((resolve) => this.readers.push(resolve));
  }

  async return(): Promise<Step<T>> {
    this.isOver = true;
    this.release();
    await this.close();
    return DONE;
  }

  override settled(delivery: ClientDelivery, settlement: Settlement): void {
    super.settled(delivery, settlement);
    if (delivery === this.inHand && !this.presettled) this.release();
  }

  protected get running(): number {
    return this.inHand === undefined ? 0 : 1;
  }

  protected get runningSince(): number {
    return this.inHand === undefined ? Infinity : this.handedOutAt;
  }

  /** Once the loop has gone, closing must not wait for it to read what is buffered. */
  protected override get hasWork(): boolean {
    return !this.isOver && super.hasWork;
  }

  protected offer(delivery: ClientDelivery): boolean {
    if (this.readers.size === 0) return false;
    if (this.handOut(delivery)) this.readers.shift()?.({ done: false, value: delivery as ClientDelivery<T> });
    return true;
  }

  protected dispatch(): void {
    while (this.flowing && this.readers.size > 0 && this.buffered.size > 0) {
      this.offer(this.buffered.shift() as ClientDelivery);
    }
  }

  private takeBuffered(): ClientDelivery<T> | undefined {
    while (this.flowing && this.buffered.size > 0) {
      const delivery = this.buffered.shift() as ClientDelivery<T>;
      if (this.handOut(delivery)) return delivery;
    }
    return undefined;
  }

  private handOut(delivery: ClientDelivery): boolean {
    if (!this.prepare(delivery)) return false;
    if (deliveryChannel.hasSubscribers)
      deliveryChannel.publish({ connection: this.connection, consumer: this, delivery, handler: undefined });
    if (this.presettled) delivery.settle('accept');
    this.inHand = delivery;
    this.handedOutAt = Date.now();
    return true;
  }

  private release(): void {
    this.inHand = undefined;
    this.freed();
  }

  /** The reason for the end is thrown once. */
  private lastStep(): Promise<Step<T>> {
    const { failure } = this;
    this.failure = undefined;
    return failure === undefined ? Promise.resolve(DONE) : Promise.reject(failure);
  }
}
