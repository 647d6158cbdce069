import type { Table } from '../codec/values.js';
import type { Terminus } from './dialect.js';

export type QueueType = 'classic' | 'quorum' | 'stream';

/** What a RabbitMQ queue does with its messages. Each is a queue argument. */
export interface QueueRules {
  /** Where rejected, expired and surplus messages go. `''` is the default exchange. */
  deadLetterExchange?: string | undefined;
  /** The key that they go there with. Left out, each keeps its own. */
  deadLetterRoutingKey?: string | undefined;
  /** Quorum queues: `at-least-once` keeps a dead letter until a queue takes it. It needs `overflow: 'reject-publish'`. */
  deadLetterStrategy?: 'at-most-once' | 'at-least-once' | undefined;
  /** Milliseconds for which a message may wait. */
  messageTtl?: number | undefined;
  /** Milliseconds of disuse after which the queue is deleted, with its messages. */
  expires?: number | undefined;
  /** How many messages may wait, and how many bytes of their bodies. */
  maxLength?: number | undefined;
  maxLengthBytes?: number | undefined;
  /** What a full queue does. Left out, it drops or dead-letters its oldest message. */
  overflow?: 'drop-head' | 'reject-publish' | 'reject-publish-dlx' | undefined;
  /** Classic queues: the highest priority that counts. */
  maxPriority?: number | undefined;
  /** Quorum queues: how often a message may be returned before it is dead-lettered. -1 is no limit. */
  deliveryLimit?: number | undefined;
  /** One consumer gets every message, and the next takes over when it goes. */
  singleActiveConsumer?: boolean | undefined;
}

export interface QueueOptions extends QueueRules {
  /** Left out, the broker's default. */
  type?: QueueType | undefined;
  /** True unless told, or the queue is exclusive. */
  durable?: boolean | undefined;
  exclusive?: boolean | undefined;
  autoDelete?: boolean | undefined;
  arguments?: Table | undefined;
}

export interface ExchangeOptions {
  /** `direct` unless told. */
  type?: 'direct' | 'fanout' | 'topic' | 'headers' | (string & {}) | undefined;
  /** True unless told. */
  durable?: boolean | undefined;
  autoDelete?: boolean | undefined;
  internal?: boolean | undefined;
  arguments?: Table | undefined;
}

export interface QueueInfo {
  name: string;
  /** The messages that wait for a consumer. NaN where the broker does not say, as is `consumerCount`. */
  messageCount: number;
  consumerCount: number;
}

export interface QueueBinding {
  queue: string;
  exchange: string;
  key?: string | undefined;
  arguments?: Table | undefined;
}

export interface ExchangeBinding {
  source: string;
  destination: string;
  key?: string | undefined;
  arguments?: Table | undefined;
}

export interface DeleteOptions {
  /** 0-9-1 only, as is `ifEmpty`. */
  ifUnused?: boolean | undefined;
  ifEmpty?: boolean | undefined;
}

export interface QueueSpec {
  durable: boolean;
  exclusive: boolean;
  autoDelete: boolean;
  arguments: Table;
}

export interface ExchangeSpec {
  type: string;
  durable: boolean;
  autoDelete: boolean;
  internal: boolean;
  arguments: Table;
}

export interface BindingSpec {
  source: string;
  destination: string;
  to: 'queue' | 'exchange';
  key: string;
  arguments: Table;
}

/** The calls that each protocol makes in its own way. An empty queue name asks for a fresh one. */
export interface Topology {
  declareQueue(name: string, spec: QueueSpec): Promise<QueueInfo>;
  checkQueue(name: string): Promise<QueueInfo>;
  purgeQueue(name: string): Promise<number>;
  deleteQueue(name: string, options: DeleteOptions): Promise<number>;
  declareExchange(name: string, spec: ExchangeSpec): Promise<void>;
  checkExchange(name: string): Promise<void>;
  deleteExchange(name: string, options: DeleteOptions): Promise<void>;
  bind(binding: BindingSpec): Promise<void>;
  unbind(binding: BindingSpec): Promise<void>;
  /** 1.0: the type of the queue that has this address, if one has. */
  queueTypeAt?(address: string): Promise<QueueType | undefined>;
  /** 1.0: the address by which a sender reaches the queue. See `Dialect.locateQueue`. */
  locateQueue?(name: string): Promise<Terminus>;
  /** 1.0: replaces the connection's token. */
  refreshToken?(token: Uint8Array): Promise<void>;
}
