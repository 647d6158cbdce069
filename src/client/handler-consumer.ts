import type { Source } from '../session/endpoints.js';
import { invalidArgument } from '../support/errors.js';
import type { ConsumeOptions, Handler } from './api/consumer.js';
import type { Failure } from './api/delivery.js';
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
  /** The delivery whose handler has been called and has yet to return. */
  private inCall: ClientDelivery | undefined = undefined;
  /** What `fail` was given for deliveries whose handlers are still running. Made at the first such call. */
  private failedEarly: Map<ClientDelivery, unknown> | undefined = undefined;

  constructor(host: LinkHost, source: Source | QueueDeclaration, handler: Handler, options: ConsumeOptions) {
    super(host, source, options);
    if (typeof handler !== 'function') throw invalidArgument('a handler must be a function', 'link');
    this.handler = handler;
    this.concurrency = this.settings.concurrency;
    this.acceptsItself = options.settle !== 'manual';
  }

  /** A retry must not begin while the handler runs, or the handler's end would accept a message that has failed. */
  override failed(delivery: ClientDelivery, error: unknown, stage?: Failure['stage']): void {
    if (stage === undefined && (delivery === this.inCall || this.jobs.some((job) => job.delivery === delivery))) {
      this.failedEarly ??= new Map();
      if (!this.failedEarly.has(delivery)) this.failedEarly.set(delivery, error);
    } else super.failed(delivery, error, stage);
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

  protected run(delivery: ClientDelivery): void {
    if (this.prepare(delivery)) this.start(delivery);
  }

  protected start(delivery: ClientDelivery): void {
    this.handlers++;
    const outer = this.inCall;
    this.inCall = delivery;
    try {
      const { handler } = this;
      const result = deliveryChannel.hasSubscribers ? this.runObserved(delivery) : handler(delivery);
      this.inCall = outer;
      if (typeof (result as Promise<unknown> | undefined)?.then === 'function') {
        const job = this.spareJobs.pop() ?? this.newJob();
        job.delivery = delivery;
        job.startedAt = Date.now();
        Promise.resolve(result).then(job.resolved, job.rejected);
        return;
      }
    } catch (error) {
      this.inCall = outer;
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

  protected succeeded(delivery: ClientDelivery): void {
    if (this.failedEarly?.has(delivery)) {
      this.threw(delivery, undefined);
      return;
    }
    this.handlers--;
    if (this.acceptsItself || this.presettled) delivery.settle('accept');
  }

  protected threw(delivery: ClientDelivery, thrown: unknown): void {
    const error = this.failedEarly?.get(delivery) ?? thrown;
    this.failedEarly?.delete(delivery);
    this.handlers--;
    this.failed(delivery, error, 'handler');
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
