/** What is published on each `node:diagnostics_channel`. */
import type { AnyMessage } from '../../codec/message.js';
import type { ConnectionState } from '../../connection/connect-options.js';
import type { Settlement } from '../../session/endpoints.js';
import type { AmqpError } from '../../support/errors.js';
import type { Connection } from './connection.js';
import type { Consumer, Handler } from './consumer.js';
import type { Delivery } from './delivery.js';
import type { Publisher } from './publisher.js';

/** Before a message is encoded. A subscriber may replace `message`, to add headers. */
export interface PublishEvent {
  readonly connection: Connection;
  readonly publisher: Publisher;
  message: AnyMessage;
}

/** `publish` is the object that the publish channel was given. */
export interface OutcomeEvent {
  readonly publish: PublishEvent;
  readonly error: AmqpError | undefined;
}

/** Handlers run inside any stores bound to the delivery channel. */
export interface DeliveryEvent {
  readonly connection: Connection;
  readonly consumer: Consumer;
  readonly delivery: Delivery;
  /** What is about to run; none in a loop. A subscriber may replace it with one that wraps it. */
  handler: Handler | undefined;
}

export interface SettleEvent {
  readonly delivery: Delivery;
  readonly settlement: Settlement;
}

export interface ConnectionEvent {
  readonly connection: Connection;
  readonly event: ConnectionState | 'blocked' | 'unblocked';
  readonly error: AmqpError | undefined;
}
