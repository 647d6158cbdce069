import { channel } from 'node:diagnostics_channel';
import type { AnyMessage } from '../codec/message.js';
import type { Send, Settlement } from '../session/links.js';
import type { AmqpError } from '../support/errors.js';
import type { Consumer } from './consumer.js';
import type { Delivery } from './delivery.js';
import type { Publisher } from './publisher.js';

/** Before a message is encoded. A subscriber may replace `message`, to add headers. */
export interface PublishEvent {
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
  readonly consumer: Consumer;
  readonly delivery: Delivery;
}

export interface SettleEvent {
  readonly delivery: Delivery;
  readonly settlement: Settlement;
}

export const publishChannel = channel('amqpwire:publish');
export const outcomeChannel = channel('amqpwire:outcome');
export const deliveryChannel = channel('amqpwire:delivery');
export const settleChannel = channel('amqpwire:settle');
export const connectionChannel = channel('amqpwire:connection');

/** Tells subscribers of a send, and later of its outcome. Returns the message as they left it. */
export function announce(publisher: Publisher, message: AnyMessage, send: Send): AnyMessage {
  const publish: PublishEvent = { publisher, message };
  publishChannel.publish(publish);
  const { onOutcome } = send;
  send.onOutcome = (error, context) => {
    outcomeChannel.publish({ publish, error });
    onOutcome(error, context);
  };
  return publish.message;
}
