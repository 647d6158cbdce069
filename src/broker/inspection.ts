/** Looking into a queue. A snapshot is taken as bytes, which can cross to another thread, and decoded by the caller. */
import { decodeTable, encodeTable } from '../codec/amqp091/index.js';
import { readProperties, writeProperties } from '../codec/amqp091/properties.js';
import { ByteReader } from '../codec/byte-reader.js';
import { encodeWith } from '../codec/byte-writer.js';
import type { QueuedMessage, QueueSnapshot } from './api.js';
import { deliveredAs091 } from './history.js';
import type { Queue } from './queue.js';

type Encoded<T, Keys extends keyof T> = Omit<T, Keys> & Record<Keys, Uint8Array>;

export interface EncodedSnapshot extends Encoded<Omit<QueueSnapshot, 'messages'>, 'arguments'> {
  messages: Encoded<QueuedMessage, 'properties' | 'body'>[];
}

export function takeSnapshot(queue: Queue, now: number): EncodedSnapshot {
  queue.dispatch();
  return {
    name: queue.name,
    arguments: new Uint8Array(encodeTable(queue.spec.arguments)),
    consumerCount: queue.consumerCount,
    unsettledCount: queue.unsettledCount,
    messages: queue.list().map((message) => {
      const { properties, body } = deliveredAs091(message, queue.settings.isQuorum);
      const { route, returns, expiresAt } = message;
      return {
        body: new Uint8Array(body),
        properties: new Uint8Array(encodeWith(writeProperties, properties)),
        exchange: route.exchange,
        routingKey: route.key,
        redelivered: returns > 0,
        expiresIn: expiresAt === undefined ? undefined : Math.max(Math.floor(expiresAt - now), 0),
      };
    }),
  };
}

export function decodeSnapshot(snapshot: EncodedSnapshot): QueueSnapshot {
  return {
    ...snapshot,
    arguments: decodeTable(snapshot.arguments),
    messages: snapshot.messages.map((message) => ({
      ...message,
      body: Buffer.from(message.body.buffer),
      properties: readProperties(ByteReader.of(message.properties)),
    })),
  };
}
