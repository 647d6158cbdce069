/** What users of amqpwire/broker see. */
import type { BasicProperties } from '../codec/amqp091/properties.js';
import type { Table } from '../codec/values.js';

export interface BrokerOptions {
  /** On 127.0.0.1. Left out, or 0, any free one. */
  port?: number | undefined;
  /** The bytes that queued messages may take before publishers are held back. 256 MiB unless told. */
  memoryLimit?: number | undefined;
  /** The names of virtual hosts besides `/`. */
  vhosts?: readonly string[] | undefined;
  /** Passwords by user name. These users may do anything. With no users here or in `definitions`, any login works. */
  users?: Readonly<Record<string, string>> | undefined;
  /** A RabbitMQ definitions file, as its path or as the object that it holds. */
  definitions?: string | URL | object | undefined;
}

export interface Broker extends AsyncDisposable {
  /** It holds no login. */
  readonly url: string;
  /** What a queue holds now. Nothing is taken from it. Rejects with `NOT_FOUND` if there is no such queue. */
  inspectQueue(name: string, options?: { vhost?: string | undefined }): Promise<QueueSnapshot>;
  /** Moves the broker's clock forward. Resolves once all that was due to expire in that time has expired. */
  advanceClock(millis: number): Promise<void>;
  /** Drops every client's socket with no goodbye, as a network fault would. Resolves to how many there were. */
  cutConnections(): Promise<number>;
  /** Takes no more messages until `clearAlarm`, as RabbitMQ does when it is short of memory. */
  raiseAlarm(): Promise<void>;
  clearAlarm(): Promise<void>;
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
