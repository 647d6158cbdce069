import amqplib from 'amqplib';
import { asBuffer, FRAME_SIZE } from '../../messages.js';
import { accepting, asSeconds, inBatches } from './rivals.js';

export const body = (delivery) => delivery.content;
export const text = (delivery) => delivery.content.toString();
export const fields = (delivery) => delivery.properties;

export async function connect({ url, ca, job, noDelay }) {
  const connection = await amqplib.connect(`${url}?frameMax=${FRAME_SIZE}`, { noDelay, ca });
  // Confirms are chosen as the channel opens, at the price of a round trip that only publishers should pay.
  const publishes = ['publish', 'send', 'request', 'call', 'sendLines'].includes(job);
  return {
    openSession: async () => adapt(await (publishes ? connection.createConfirmChannel() : connection.createChannel())),
    close: () => connection.close(),
  };
}

const adapt = (channel) => ({
  publisher:
    ({ queue, exchange = '' }) =>
    ({ body, key = queue, messageId, contentType, timestamp, headers, correlationId, replyTo }) =>
      new Promise((resolve, reject) => {
        const options = {
          persistent: true,
          mandatory: true,
          messageId,
          contentType,
          timestamp: asSeconds(timestamp),
          headers,
          correlationId,
          replyTo,
        };
        channel.publish(exchange, key, asBuffer(body), options, (error) => (error ? reject(error) : resolve()));
      }),
  async consume({ queue, window, style }, handler) {
    await channel.prefetch(window);
    const accept = inBatches(window, (delivery) => channel.ack(delivery, true));
    await channel.consume(queue, accepting(style, handler, accept));
  },
  accept: (delivery) => channel.ack(delivery),
  acceptUpTo: (delivery) => channel.ack(delivery, true),
});
