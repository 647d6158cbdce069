import { invalidArgument } from '../errors.js';
import { Consumer } from './consumer.js';
import type { ConsumeOptions, QueueDeclaration } from './consumer-options.js';
import type { Delivery } from './delivery.js';
import { deliveryChannel } from './diagnostics.js';
import type { Source } from './endpoints.js';
import type { LinkHost } from './host.js';

export type Handler<T = unknown> = (delivery: Delivery<T>) => unknown;

/** A running asynchronous handler. These are reused, so that a message costs no closures. */
interface Job {
  delivery: Delivery | undefined;
  resolved(): void;
  rejected(error: unknown): void;
}

/** Runs a handler for each delivery, a bounded number at a time. */
export class HandlerConsumer extends Consumer {
  private readonly handler: Handler;
  private readonly concurrency: number;
  private readonly acceptsItself: boolean;
  private readonly spareJobs: Job[] = [];
  private running = 0;

  constructor(host: LinkHost, source: Source | QueueDeclaration, handler: Handler, options: ConsumeOptions) {
    super(host, source, options);
    if (typeof handler !== 'function') throw invalidArgument('a handler must be a function', 'link');
    this.handler = handler;
    this.concurrency = options.concurrency ?? 1;
    this.acceptsItself = options.settle !== 'manual' || this.presettled;
  }

  protected get busy(): boolean {
    return this.running > 0;
  }

  protected offer(delivery: Delivery): boolean {
    if (this.running >= this.concurrency) return false;
    this.run(delivery);
    return true;
  }

  protected dispatch(): void {
    while (this.flowing && this.running < this.concurrency && this.buffered.size > 0) {
      this.run(this.buffered.shift() as Delivery);
    }
    if (this.running === 0) this.idle.open();
  }

  private run(delivery: Delivery): void {
    if (!this.prepare(delivery)) return;
    this.running++;
    try {
      const { handler } = this;
      const result = deliveryChannel.hasSubscribers ? this.runObserved(delivery) : handler(delivery);
      if (typeof (result as Promise<unknown> | undefined)?.then === 'function') {
        const job = this.spareJobs.pop() ?? this.newJob();
        job.delivery = delivery;
        Promise.resolve(result).then(job.resolved, job.rejected);
        return;
      }
    } catch (error) {
      this.threw(delivery, error);
      return;
    }
    this.succeeded(delivery);
  }

  private runObserved(delivery: Delivery): unknown {
    let result: unknown;
    deliveryChannel.runStores({ consumer: this, delivery }, () => {
      result = this.handler.call(undefined, delivery);
    });
    return result;
  }

  private succeeded(delivery: Delivery): void {
    this.running--;
    if (this.acceptsItself && !this.hasFailed(delivery)) delivery.settle('accept');
  }

  private threw(delivery: Delivery, error: unknown): void {
    this.running--;
    this.failed(delivery, error);
    if (this.presettled) delivery.settle('accept');
  }

  private newJob(): Job {
    const release = (): Delivery => {
      const delivery = job.delivery as Delivery;
      job.delivery = undefined;
      this.spareJobs.push(job);
      return delivery;
    };
    const job: Job = {
      delivery: undefined,
      resolved: () => {
        this.succeeded(release());
        this.dispatch();
      },
      rejected: (error) => {
        this.threw(release(), error);
        this.dispatch();
      },
    };
    return job;
  }
}
