import { channel } from 'node:diagnostics_channel';
import type { AnyMessage } from '../codec/message.js';
import type { Send } from '../session/links.js';
import type { PublishEvent } from './api/diagnostics.js';

export const publishChannel = channel('amqpwire:publish');
export const outcomeChannel = channel('amqpwire:outcome');
export const deliveryChannel = channel('amqpwire:delivery');
export const settleChannel = channel('amqpwire:settle');
export const connectionChannel = channel('amqpwire:connection');

/** Tells subscribers of a send, submits the message as they left it, and sees that they hear of one outcome. */
export function announce(publish: PublishEvent, send: Send, submit: (message: AnyMessage) => boolean): boolean {
  publishChannel.publish(publish);
  const { onOutcome } = send;
  send.onOutcome = (error, context) => {
    outcomeChannel.publish({ publish, error });
    onOutcome(error, context);
  };
  try {
    return submit(publish.message);
  } catch (error) {
    send.onOutcome = onOutcome;
    outcomeChannel.publish({ publish, error });
    throw error;
  }
}
