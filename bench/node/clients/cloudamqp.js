import { AMQPClient } from '@cloudamqp/amqp-client';
import { FRAME_SIZE } from '../../messages.js';
import { accepting, inBatches } from './rivals.js';

export const body = (delivery) => delivery.body;
export const text = (delivery) => delivery.bodyToString();
export const fields = (delivery) => delivery.properties;

export async function connect({ url, ca, noDelay }) {
  const client = new AMQPClient(`${url}?frameMax=${FRAME_SIZE}`, { ca });
  const connected = client.connect();
  client.socket.setNoDelay(noDelay); // It has no option for this.
  await connected;
  return { openSession: async () => adapt(await client.channel()), close: () => client.close() };
}

const acceptUpTo = (delivery) => delivery.ack(true);

const adapt = (channel) => ({
  async publisher({ queue, exchange = '' }) {
    await channel.confirmSelect();
    return ({ body, key = queue, messageId, contentType, timestamp, headers, correlationId, replyTo }) => {
      const properties = { deliveryMode: 2, messageId, contentType, timestamp, headers, correlationId, replyTo };
      return channel.basicPublish(exchange, key, body, properties, true);
    };
  },
  async consume({ queue, window, style }, handler) {
    await channel.prefetch(window);
    await channel.basicConsume(queue, { noAck: false }, accepting(style, handler, inBatches(window, acceptUpTo)));
  },
  async messages({ queue, window }) {
    await channel.prefetch(window);
    const consumer = await channel.basicConsume(queue, { noAck: false });
    return { deliveries: consumer.messages, accept: inBatches(window, acceptUpTo) };
  },
  accept: (delivery) => delivery.ack(),
  acceptUpTo,
});
