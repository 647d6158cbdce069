export { Connection, type ConnectionEvent, connect } from './client/connection.js';
export { Consumer, type ConsumerCloseOptions } from './client/consumer.js';
export type { ConsumeOptions, Decoder, MessagesOptions, QueueDeclaration } from './client/consumer-options.js';
export { Delivery } from './client/delivery.js';
export type { DeliveryEvent, OutcomeEvent, PublishEvent, SettleEvent } from './client/diagnostics.js';
export type { Failure, FailurePolicy } from './client/failure/default-policy.js';
export type { Handler } from './client/handler-consumer.js';
export type { Health, Problem } from './client/health.js';
export type { Recovery } from './client/host.js';
export { MessageStream } from './client/message-stream.js';
export { Publisher } from './client/publisher.js';
export type { PublisherOptions } from './client/publisher-options.js';
export { ReceivedMessage } from './client/received-message.js';
export { Session, type SessionOptions } from './client/session.js';
export type { AnyMessage, Message, MessageId, Protocol } from './codec/message.js';
export { exclusiveFields } from './codec/message.js';
export { plain, type Table, Typed, typeOf, type Value, type WireType, withWireTypes } from './codec/values.js';
export { wholeSeconds, wire } from './codec/wire.js';
export type { ConnectionState, ConnectOptions } from './connection/options.js';
export type { Credentials, Mechanism, SaslExchange } from './connection/sasl.js';
export type { TraceEvent } from './connection/trace.js';
export { redactUrl } from './connection/url.js';
export type {
  CallOptions,
  DeleteOptions,
  ExchangeBinding,
  ExchangeOptions,
  QueueBinding,
  QueueInfo,
  QueueOptions,
  QueueType,
} from './dialects/topology.js';
export { json, text } from './patterns/decoders.js';
export { type Binding, type DeclarationOptions, exclusiveQueue, sharedQueue } from './patterns/queues.js';
export { openRequester, type Requester, type RequesterOptions, type RequestOptions } from './patterns/requester.js';
export { openResponder, type Reply, type Responder, type ResponderOptions } from './patterns/responder.js';
export { type RetryOptions, retryPolicy } from './patterns/retry.js';
export type { BrokerInfo } from './session/carrier.js';
export type { Filter, Source, StreamOffset, Target } from './session/endpoints.js';
export type { LinkState, Modification, OnOutcome, Settlement } from './session/links.js';
export { AmqpError, type ErrorCode, type ErrorScope } from './support/errors.js';
export type { CloseOptions } from './support/waiting.js';
