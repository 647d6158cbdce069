// Uses its channels directly: its Publisher and Consumer are built on them, and acknowledge one message at a time.
import { Connection } from 'rabbitmq-client';
import { FRAME_SIZE } from '../../messages.js';
import { accepting, asSeconds, inBatches } from './rivals.js';

export const body = (delivery) => delivery.body;
export const text = (delivery) => delivery.body.toString();
export const fields = (delivery) => delivery;

export async function connect({ url, ca, noDelay }) {
  const connection = new Connection({ url, noDelay, frameMax: FRAME_SIZE, tls: ca && { ca } });
  await connection.onConnect();
  const channels = [];
  return {
    async openSession() {
      const channel = await connection.acquire();
      channels.push(channel);
      return adapt(channel);
    },
    async close() {
      await Promise.all(channels.map((channel) => channel.close()));
      await connection.close();
    },
  };
}

const adapt = (channel) => ({
  async publisher({ queue, exchange = '' }) {
    await channel.confirmSelect();
    return ({ body, key = queue, messageId, contentType, timestamp, headers, correlationId, replyTo }) => {
      const envelope = {
        exchange,
        routingKey: key,
        durable: true,
        mandatory: true,
        messageId,
        contentType,
        timestamp: asSeconds(timestamp),
        headers,
        correlationId,
        replyTo,
      };
      return channel.basicPublish(envelope, body);
    };
  },
  async consume({ queue, window, style }, handler) {
    await channel.basicQos({ prefetchCount: window });
    const accept = inBatches(window, ({ deliveryTag }) => channel.basicAck({ deliveryTag, multiple: true }));
    await channel.basicConsume({ queue }, accepting(style, handler, accept));
  },
  accept: ({ deliveryTag }) => channel.basicAck({ deliveryTag }),
  acceptUpTo: ({ deliveryTag }) => channel.basicAck({ deliveryTag, multiple: true }),
});
