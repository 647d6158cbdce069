/** What users of amqpwire/broker see. */
import type { BasicProperties } from '../codec/amqp091/properties.js';
import type { Table } from '../codec/values.js';

export interface Broker extends AsyncDisposable {
  readonly url: string;
  /** What a queue holds now. Nothing is taken from it. Rejects with `NOT_FOUND` if there is no such queue. */
  inspectQueue(name: string): Promise<QueueSnapshot>;
  /** Moves the broker's clock forward. Resolves once all that was due to expire in that time has expired. */
  advanceClock(millis: number): Promise<void>;
  /** Tells every client that the broker is shutting down, and forgets every message. */
  close(): Promise<void>;
}

export interface QueueSnapshot {
  name: string;
  arguments: Table;
  consumerCount: number;
  /** Messages that consumers hold and have not yet acknowledged. */
  unsettledCount: number;
  /** The messages that wait for a consumer, oldest first. */
  messages: QueuedMessage[];
}

/** A message as a 0-9-1 consumer would get it, whichever protocol brought it. */
export interface QueuedMessage {
  body: Buffer;
  properties: BasicProperties;
  exchange: string;
  routingKey: string;
  redelivered: boolean;
  /** The milliseconds left of its time to live, if it has one. */
  expiresIn: number | undefined;
}
