/** The conventions by which JMS clients speak AMQP 1.0, and which the brokers made for JMS follow too. */
import type { AnyMessage } from '../codec/message.js';
import { plain, type Table } from '../codec/values.js';
import { wire } from '../codec/wire.js';

/** The annotations that give the type of a message's `to`, and of its `replyTo`. */
export const DESTINATION_TYPE = 'x-opt-jms-dest';
export const REPLY_TO_TYPE = 'x-opt-jms-reply-to';

export const QUEUE = 0;
export const TOPIC = 1;
export const TEMPORARY_QUEUE = 2;

const DELIVERY_TIME = 'x-opt-delivery-time';

/** A delivery time is a long. These brokers ignore a timestamp there, or refuse the message. */
export function withDeliveryTimeAsLong(annotations: Table): Table {
  const time = plain(annotations[DELIVERY_TIME] ?? null);
  return time instanceof Date ? { ...annotations, [DELIVERY_TIME]: wire.long(time.getTime()) } : annotations;
}

/** Many JMS responders correlate a reply by the request's message id, not by its correlation id. */
export function jmsRequest(request: AnyMessage): AnyMessage {
  return { ...request, messageId: request.messageId ?? request.correlationId };
}
