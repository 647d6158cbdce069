import type { DeliveryState, Outcome } from '../../codec/amqp10/definitions.js';
import type { AmqpError } from '../../support/errors.js';
import { Pending } from '../../support/waiting.js';

interface Exchange {
  answer: Pending<Outcome | undefined>;
  /** Ours, once it has been sent. */
  outcome: DeliveryState | undefined;
  /** Its transfer asked for mode `first` after all. */
  settlesFirst: boolean;
}

/** A receiver's deliveries in settle mode `second`: we send an outcome, and the sender answers by settling. */
export class SettlingSecond {
  private readonly exchanges = new Map<number, Exchange>();

  of(receipt: number): Exchange {
    const exchange = this.exchanges.get(receipt) ?? { answer: new Pending(), outcome: undefined, settlesFirst: false };
    this.exchanges.set(receipt, exchange);
    return exchange;
  }

  awaitsAnswer(receipt: number): boolean {
    return this.exchanges.get(receipt)?.outcome !== undefined;
  }

  forget(receipt: number): void {
    this.exchanges.get(receipt)?.answer.resolve(undefined);
    this.exchanges.delete(receipt);
  }

  fail(error: AmqpError): void {
    for (const { answer } of this.exchanges.values()) answer.reject(error);
    this.exchanges.clear();
  }
}
