/**
 * What happens to a consumer's messages whose handler or decoder threw. Each goes to the user's policy or else the
 * default one, which settles it or has it handled again. Meanwhile it takes a place in the prefetch.
 */

import type { Settlement } from '../../session/endpoints.js';
import type { Backoff } from '../../support/backoff.js';
import { AmqpError, causedBy, messageOf } from '../../support/errors.js';
import type { Failure, FailurePolicy } from '../api/delivery.js';
import type { ClientDelivery } from '../delivery.js';
import type { SessionHost } from '../host.js';
import { FailureCounts } from './counts.js';
import { defaultPolicy } from './default-policy.js';
import { Forwarder } from './forwarder.js';

export interface FailureSettings {
  policy: FailurePolicy | undefined;
  backoff: Backoff;
  prefetch: number;
  /** How many other deliveries wait for failed ones. */
  heldBack(): number;
  report(error: AmqpError): void;
  /** Hands the delivery out again. */
  again(delivery: ClientDelivery): void;
}

/** A full prefetch is not called a stall until a message in it has failed this often. */
const FAILURES_TO_STALL = 3;

export class Failures {
  private readonly settings: FailureSettings;
  private readonly policies: FailurePolicy[];
  private readonly counts = new FailureCounts();
  private readonly forwarder: Forwarder;
  /** The deliveries that a policy is deciding on. */
  private readonly waiting = new Map<ClientDelivery, Promise<boolean>>();
  private interruption = newController();
  /** Reported once, and kept until some message is done with. */
  private stallReported: AmqpError | undefined = undefined;

  constructor(connection: SessionHost, settings: FailureSettings) {
    this.settings = settings;
    this.policies = [settings.policy ?? [], defaultPolicy(settings.backoff, this.counts)].flat();
    this.forwarder = new Forwarder(connection);
  }

  /** Set while failing messages keep all others out. */
  get stall(): AmqpError | undefined {
    return this.waiting.size > 0 ? this.stallReported : undefined;
  }

  delivered(delivery: ClientDelivery): void {
    this.counts.delivered(delivery);
  }

  settled(delivery: ClientDelivery, settlement: Settlement): void {
    if (settlement === 'accept' || settlement === 'reject') this.stallReported = undefined;
    else this.counts.wentBack(delivery, 'given');
  }

  failed(facts: Omit<Failure, 'failures' | 'signal' | 'forward' | 'report'> & { delivery: ClientDelivery }): void {
    const { delivery, error, stage } = facts;
    if (this.waiting.has(delivery)) return;
    const code = stage === 'decode' ? 'DECODE_FAILED' : 'HANDLER_FAILED';
    const message = `a ${stage === 'decode' ? 'decoder' : 'handler'} failed: ${messageOf(error)}`;
    this.settings.report(new AmqpError(code, 'message', message, { cause: error }));
    if (!delivery.pending) return;
    delivery.message.restore();
    const failures = this.counts.failed(delivery);
    const { signal } = this.interruption;
    const verdict = this.decide({
      ...facts,
      failures,
      signal,
      forward: (to, copy) => this.forwarder.send(typeof to === 'string' ? { queue: to } : to, copy),
      report: (trouble) => {
        this.reportPolicy(trouble);
        this.checkForStall(trouble);
      },
    });
    this.waiting.set(delivery, verdict);
    if (failures >= FAILURES_TO_STALL) this.checkForStall(error);
    void verdict.then((again) => {
      this.waiting.delete(delivery);
      if (again && delivery.pending && !signal.aborted) this.settings.again(delivery);
    });
  }

  /** The broker has taken every delivery back, so their delays end. */
  linkLost(): void {
    for (const delivery of this.waiting.keys()) this.counts.wentBack(delivery, 'taken');
    this.interruption.abort();
    this.interruption = newController();
  }

  /** The broker has taken some deliveries back. */
  revoked(): void {
    for (const delivery of this.waiting.keys()) if (!delivery.pending) this.counts.wentBack(delivery, 'taken');
  }

  /** Cuts every delay short, and waits for what the policy is forwarding. */
  async finish(): Promise<void> {
    this.interruption.abort();
    while (this.waiting.size > 0) await Promise.all(this.waiting.values());
  }

  close(): Promise<void> {
    this.interruption.abort();
    return this.forwarder.close();
  }

  /** Resolves to true if the delivery should be handled again. */
  private async decide(failure: Failure): Promise<boolean> {
    for (const policy of this.policies) {
      try {
        return (await policy.handle(failure)) === 'again';
      } catch (error) {
        if (failure.signal.aborted) break;
        this.reportPolicy(error);
      }
    }
    return false;
  }

  private reportPolicy(error: unknown): void {
    this.settings.report(causedBy(error, 'HANDLER_FAILED', 'message', 'the retry policy failed'));
  }

  private checkForStall(cause: unknown): void {
    if (this.stallReported !== undefined) return;
    const { prefetch } = this.settings;
    const heldBack = this.settings.heldBack();
    if (this.waiting.size + heldBack < prefetch) return;
    const [fate, ways] =
      heldBack > 0
        ? ['keep failing or wait for one that does', 'a retryPolicy']
        : ['keep failing', 'a retryPolicy or a delivery limit on the queue'];
    const message =
      `the consumer is stalled: all ${prefetch} messages in its prefetch ${fate}, so it gets no others. ` +
      `Mend the cause, or have such messages moved away, by ${ways}`;
    this.stallReported = new AmqpError('STALLED', 'link', message, { cause });
    this.settings.report(this.stallReported);
  }
}

/** Any number of waiting messages may listen to its signal. */
function newController(): AbortController {
  const controller = new AbortController();
  process.getBuiltinModule('node:events').setMaxListeners(0, controller.signal);
  return controller;
}
