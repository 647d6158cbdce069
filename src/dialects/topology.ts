import type { Table } from '../codec/values.js';

export type QueueType = 'classic' | 'quorum' | 'stream';

export interface QueueOptions {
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
  /** 1.0: replaces the connection's token. */
  refreshToken?(token: Uint8Array): Promise<void>;
}
