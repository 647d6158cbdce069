export type { AnyMessage, Message, MessageId, Protocol } from './codec/message.js';
export { exclusiveFields } from './codec/message.js';
export { plain, type Table, Typed, typeOf, type Value, type WireType, withWireTypes } from './codec/values.js';
export { wholeSeconds, wire } from './codec/wire.js';
export { Connection, type ConnectionEvent, connect } from './connection/connection.js';
export type { ConnectionState, ConnectOptions } from './connection/options.js';
export type { Credentials, Mechanism, SaslExchange } from './connection/sasl.js';
export type { TraceEvent } from './connection/trace.js';
export { redactUrl } from './connection/url.js';
export { AmqpError, type ErrorCode, type ErrorScope } from './errors.js';
export { json, text } from './patterns/decoders.js';
export { type Binding, type DeclarationOptions, exclusiveQueue, sharedQueue } from './patterns/queues.js';
export { openRequester, type Requester, type RequesterOptions, type RequestOptions } from './patterns/requester.js';
export { openResponder, type Reply, type Responder, type ResponderOptions } from './patterns/responder.js';
export { type RetryOptions, retryPolicy } from './patterns/retry.js';
export type { BrokerInfo } from './session/carrier.js';
export { Consumer, type ConsumerCloseOptions } from './session/consumer.js';
export type { ConsumeOptions, Decoder, MessagesOptions, QueueDeclaration } from './session/consumer-options.js';
export { Delivery } from './session/delivery.js';
export type { DeliveryEvent, OutcomeEvent, PublishEvent, SettleEvent } from './session/diagnostics.js';
export type { Filter, Source, StreamOffset, Target } from './session/endpoints.js';
export type { Failure, FailurePolicy } from './session/failure-policy.js';
export type { Handler } from './session/handler-consumer.js';
export type { Health, Problem } from './session/health.js';
export type { Recovery } from './session/host.js';
export type { LinkState, Modification, OnOutcome, Settlement } from './session/links.js';
export { MessageStream } from './session/message-stream.js';
export { Publisher } from './session/publisher.js';
export type { PublisherOptions } from './session/publisher-options.js';
export { ReceivedMessage } from './session/received-message.js';
export { Session, type SessionOptions } from './session/session.js';
export type { CloseOptions } from './session/support/waiting.js';
export type {
  CallOptions,
  DeleteOptions,
  ExchangeBinding,
  ExchangeOptions,
  QueueBinding,
  QueueInfo,
  QueueOptions,
  QueueType,
} from './session/topology.js';
