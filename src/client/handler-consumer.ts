import type { Source } from '../session/endpoints.js';
import { invalidArgument } from '../support/errors.js';
import type { ConsumeOptions, Handler } from './api/consumer.js';
import type { DeliveryEvent } from './api/diagnostics.js';
import type { QueueDeclaration } from './api/session.js';
import { ClientConsumer } from './consumer.js';
import type { ClientDelivery } from './delivery.js';
import { deliveryChannel } from './diagnostics.js';
import type { LinkHost } from './host.js';

/** A running asynchronous handler. These are reused, so that a message costs no closures. */
interface Job {
  delivery: ClientDelivery | undefined;
  startedAt: number;
  resolved(): void;
  rejected(error: unknown): void;
}

/** Runs a handler for each delivery, a bounded number at a time. */
export class HandlerConsumer extends ClientConsumer {
  private readonly handler: Handler;
  private readonly concurrency: number;
  private readonly acceptsItself: boolean;
  private readonly jobs: Job[] = [];
  private readonly spareJobs: Job[] = [];
  private handlers = 0;

  constructor(host: LinkHost, source: Source | QueueDeclaration, handler: Handler, options: ConsumeOptions) {
    super(host, source, options);
    if (typeof handler !== 'function') throw invalidArgument('a handler must be a function', 'link');
    this.handler = handler;
    this.concurrency = this.settings.concurrency;
    this.acceptsItself = options.settle !== 'manual' || this.presettled;
  }

  protected get running(): number {
    return this.handlers;
  }

  protected get runningSince(): number {
    const busy = this.jobs.filter(({ delivery }) => delivery !== undefined);
    return busy.reduce((earliest, { startedAt }) => Math.min(earliest, startedAt), Infinity);
  }

  protected offer(delivery: ClientDelivery): boolean {
    if (this.handlers >= this.concurrency) return false;
    this.run(delivery);
    return true;
  }

  protected dispatch(): void {
    while (this.flowing && this.handlers < this.concurrency && this.buffered.size > 0) {
      this.run(this.buffered.shift() as ClientDelivery);
    }
    this.freed();
  }

  private run(delivery: ClientDelivery): void {
    if (!this.prepare(delivery)) return;
    this.handlers++;
    try {
      const { handler } = this;
      const result = deliveryChannel.hasSubscribers ? this.runObserved(delivery) : handler(delivery);
      if (typeof (result as Promise<unknown> | undefined)?.then === 'function') {
        const job = this.spareJobs.pop() ?? this.newJob();
        job.delivery = delivery;
        job.startedAt = Date.now();
        Promise.resolve(result).then(job.resolved, job.rejected);
        return;
      }
    } catch (error) {
      this.threw(delivery, error);
      return;
    }
    this.succeeded(delivery);
  }

  private runObserved(delivery: ClientDelivery): unknown {
    let result: unknown;
    const event: DeliveryEvent = { connection: this.connection, consumer: this, delivery, handler: this.handler };
    deliveryChannel.runStores(event, () => {
      result = event.handler?.call(undefined, delivery);
    });
    return result;
  }

  private succeeded(delivery: ClientDelivery): void {
    this.handlers--;
    if (this.acceptsItself && !this.hasFailed(delivery)) delivery.settle('accept');
  }

  private threw(delivery: ClientDelivery, error: unknown): void {
    this.handlers--;
    this.failed(delivery, error);
    if (this.presettled) delivery.settle('accept');
  }

  private newJob(): Job {
    const release = (): ClientDelivery => {
      const delivery = job.delivery as ClientDelivery;
      job.delivery = undefined;
      this.spareJobs.push(job);
      return delivery;
    };
    const job: Job = {
      delivery: undefined,
      startedAt: 0,
      resolved: () => {
        this.succeeded(release());
        this.dispatch();
      },
      rejected: (error) => {
        this.threw(release(), error);
        this.dispatch();
      },
    };
    this.jobs.push(job);
    return job;
  }
}
