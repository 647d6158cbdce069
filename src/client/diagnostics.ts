import { channel } from 'node:diagnostics_channel';
import type { AnyMessage } from '../codec/message.js';
import type { Send } from '../session/links.js';
import type { PublishEvent } from './api/diagnostics.js';
import type { Publisher } from './api/publisher.js';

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
