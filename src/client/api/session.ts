import type { Protocol } from '../../codec/message.js';
import type { BrokerInfo, Dialect } from '../../dialects/dialect.js';
import type {
  DeleteOptions,
  ExchangeBinding,
  ExchangeOptions,
  QueueBinding,
  QueueInfo,
  QueueOptions,
  QueueType,
} from '../../dialects/topology.js';
import type { Source, Target } from '../../session/endpoints.js';
import type { CallOptions, Closable } from './common.js';
import type { ConsumeOptions, Consumer, Handler, MessageStream, MessagesOptions } from './consumer.js';
import type { Delivery } from './delivery.js';
import type { Decoding, Encoder, Format, Schema } from './formats.js';
import type { EncodeOptions, Publisher, PublisherOptions, ValueMessage } from './publisher.js';

export interface SessionOptions extends CallOptions {
  /** Sends and accepts take effect only at `commit`. A send then resolves once it is part of the transaction. */
  transactional?: boolean | undefined;
}

export interface GetOptions extends CallOptions {
  settle?: 'manual' | 'none' | undefined;
}

/** Sets up a queue and resolves to its name. It runs before the consumer starts, and again after each break. */
export interface QueueDeclaration {
  /** `previous` is the name that it last gave this consumer. */
  declare(session: Session, previous?: string): Promise<string>;
}

/** What is declared here is declared again after a break. */
export interface Declarations {
  /** Without a name, the queue gets a fresh one. Go on using it even if a break makes the broker choose another. */
  declareQueue(name?: string, options?: QueueOptions & CallOptions): Promise<QueueInfo>;
  /** Rejects as NOT_FOUND if there is no such queue. */
  checkQueue(name: string, options?: CallOptions): Promise<QueueInfo>;
  /** RabbitMQ: the queue's type, or nothing if the broker does not say. Over 0-9-1, asking leaves an error in its log. */
  queueType(name: string, options?: CallOptions): Promise<QueueType | undefined>;
  /** Resolves to the number of messages removed, as does `deleteQueue`. */
  purgeQueue(name: string, options?: CallOptions): Promise<number>;
  deleteQueue(name: string, options?: DeleteOptions & CallOptions): Promise<number>;
  declareExchange(name: string, options?: ExchangeOptions & CallOptions): Promise<void>;
  checkExchange(name: string, options?: CallOptions): Promise<void>;
  deleteExchange(name: string, options?: Pick<DeleteOptions, 'ifUnused'> & CallOptions): Promise<void>;
  bindQueue(binding: QueueBinding, options?: CallOptions): Promise<void>;
  unbindQueue(binding: QueueBinding, options?: CallOptions): Promise<void>;
  bindExchange(binding: ExchangeBinding, options?: CallOptions): Promise<void>;
  unbindExchange(binding: ExchangeBinding, options?: CallOptions): Promise<void>;
}

type On091 = { readonly protocol: '0-9-1' };

/** Publishers and consumers that open and close together. Any number of sessions share a connection. */
export interface Session<P extends Protocol = Protocol> extends Declarations, Closable {
  readonly protocol: P;
  readonly broker: BrokerInfo;
  readonly dialect: Dialect;
  /** The number of the session's first channel, which its first publisher or consumer takes. None during a break. */
  readonly channel: number | undefined;

  publisher<T>(
    target: Target,
    options: EncodeOptions<Format<T> | Schema<T, unknown>>,
  ): Promise<Publisher<P, ValueMessage<T, P>>>;
  publisher<T>(target: Target, options: EncodeOptions<Encoder<T>>): Promise<Publisher<P, ValueMessage<T, P>>>;
  publisher(target: Target, options?: PublisherOptions): Promise<Publisher<P>>;

  /** Runs the handler on each delivery, and accepts the delivery when the handler has finished. */
  consume<T>(
    source: Source | QueueDeclaration,
    handler: Handler<T>,
    options: ConsumeOptions<T, P> & { decode: Decoding<T> },
  ): Promise<Consumer<P>>;
  consume(
    source: Source | QueueDeclaration,
    handler: Handler,
    options?: ConsumeOptions<unknown, P>,
  ): Promise<Consumer<P>>;

  /** Deliveries for `for await`. It starts consuming at once, and if that fails, the loop throws. */
  messages<T>(
    source: Source | QueueDeclaration,
    options: MessagesOptions<T, P> & { decode: Decoding<T> },
  ): MessageStream<T, P>;
  messages(source: Source | QueueDeclaration, options?: MessagesOptions<unknown, P>): MessageStream<unknown, P>;

  /** Rejects as ROLLED_BACK if a break cut the transaction, and as IN_DOUBT if one cut the commit itself. */
  commit(options?: CallOptions): Promise<void>;
  /** Undoes the sends since the last commit, and returns the deliveries accepted since to their queues. */
  rollback(options?: CallOptions): Promise<void>;

  /** Takes one message, or resolves to nothing if the queue is empty. */
  get(this: On091, queue: string, options?: GetOptions): Promise<Delivery | undefined>;
  /** Has the broker requeue every delivery that is unsettled on this session. */
  recover(this: On091, options?: CallOptions): Promise<void>;
  /** Limits the unsettled deliveries of all this session's consumers together. Call it before opening them. */
  qos(this: On091, prefetch: number, options?: CallOptions): Promise<void>;
  /** Asks the broker to stop or restart deliveries on this session. RabbitMQ does not stop. */
  flow(this: On091, active: boolean, options?: CallOptions): Promise<void>;
}
