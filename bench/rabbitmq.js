// A real RabbitMQ as the far end of one run. amqplib fills and counts its queue, as a witness that is not ours.
import { randomUUID } from 'node:crypto';
import amqplib from 'amqplib';
import { start, status, stop } from '../scripts/brokers/index.js';
import { messagesOf } from './messages.js';

const MOST_MESSAGES = 250_000;
const MOST_BYTES = 1 << 30;

let startedHere = false;

/** Leaves alone a broker that was running beforehand. */
export async function stopRabbitMq() {
  if (startedHere) await stop('rabbitmq');
}

async function fill(channel, queue, spec) {
  const [{ body }] = messagesOf(spec);
  const count = Math.min(MOST_MESSAGES, Math.floor(MOST_BYTES / body.length));
  for (let sent = 1; sent <= count; sent++) {
    channel.sendToQueue(queue, body, { persistent: true });
    if (sent % spec.window === 0 || sent === count) await channel.waitForConfirms();
  }
  return count;
}

/** A consumer gets a full queue, and ends its stretches early if it would otherwise run dry. */
export async function prepareQueue(spec) {
  startedHere ||= !status('rabbitmq');
  const { url, ports } = await start('rabbitmq');
  const connection = await amqplib.connect(url);
  const channel = await connection.createConfirmChannel();
  const { queue } = await channel.assertQueue(`bench-${randomUUID()}`, { durable: true, expires: 120_000 });
  const available = spec.job === 'consume' ? await fill(channel, queue, spec) : undefined;
  return {
    spec: { url, port: ports.amqp, queue, available },
    async check({ total }) {
      const { messageCount } = await channel.checkQueue(queue);
      if (available ? messageCount > available - total : messageCount !== total)
        throw new Error(`the driver claims ${total}, but the queue went from ${available ?? 0} to ${messageCount}`);
    },
    async close() {
      await channel.deleteQueue(queue);
      await connection.close();
    },
  };
}
