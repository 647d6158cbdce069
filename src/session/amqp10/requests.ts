import type { DeliveryState } from '../../codec/amqp10/definitions.js';
import type { AmqpError } from '../../support/errors.js';
import { Fifo } from '../../support/fifo.js';
import { Pending } from '../../support/waiting.js';
import type { AttachFields } from './link-endpoint.js';
import { SenderEndpoint, type Sent } from './sender-endpoint.js';
import type { SessionEndpoint } from './session-endpoint.js';

interface Request extends Sent {
  payload: Uint8Array;
  settled: boolean;
  outcome: Pending<DeliveryState | undefined>;
}

/** A sender for the few messages that the client sends on its own behalf: to a management node, or a coordinator. */
export class RequestLink {
  private readonly sender: SenderEndpoint<Request>;
  private readonly waiting = new Fifo<Request>();
  private failure: AmqpError | undefined = undefined;

  constructor(session: SessionEndpoint, onStopped: (error: AmqpError) => void) {
    this.sender = new SenderEndpoint(session, {
      resumed: () => this.pump(),
      outcome: (request, state) => request.outcome.resolve(state),
      stopped: (error, unsettled) => {
        this.failure = error;
        for (const request of [...unsettled, ...this.waiting.drain()]) request.outcome.reject(error);
        onStopped(error);
      },
    });
  }

  async attach(fields: AttachFields): Promise<void> {
    await this.sender.attach(fields);
  }

  detach(): Promise<void> {
    return this.sender.detach();
  }

  /** Resolves to the outcome, or to nothing once a settled request is written. */
  send(payload: Uint8Array, settled: boolean): Promise<DeliveryState | undefined> {
    if (this.failure !== undefined) return Promise.reject(this.failure);
    const outcome = new Pending<DeliveryState | undefined>();
    this.waiting.push({ owner: undefined, payload, settled, outcome });
    this.pump();
    return outcome.promise;
  }

  private pump(): void {
    while (this.waiting.size > 0 && this.sender.hasCredit) {
      const request = this.waiting.shift() as Request;
      this.sender.transfer(request.payload, request.settled ? undefined : request);
      if (request.settled) request.outcome.resolve(undefined);
    }
  }
}
