/** The client's public API. `patterns/` is built on this and on `support/` alone. */
export type { Outcome } from '../codec/amqp10/definitions.js';
export type { AnyMessage, Message, MessageId, Protocol } from '../codec/message.js';
export { plain, type Table, Typed, typeOf, type Value, type WireType, withWireTypes } from '../codec/values.js';
export { wholeSeconds, wire } from '../codec/wire.js';
export type { ConnectionState, Recovery } from '../connection/connect-options.js';
export type { Credentials, Mechanism, SaslExchange } from '../connection/sasl.js';
export type { TraceEvent } from '../connection/trace.js';
export { redactUrl } from '../connection/url.js';
export type { BrokerInfo, Dialect } from '../dialects/dialect.js';
export type {
  DeleteOptions,
  ExchangeBinding,
  ExchangeOptions,
  QueueBinding,
  QueueInfo,
  QueueOptions,
  QueueRules,
  QueueType,
} from '../dialects/topology.js';
export type {
  Filter,
  LinkState,
  Modification,
  Rejection,
  Settlement,
  Source,
  StreamOffset,
  Target,
} from '../session/endpoints.js';
export type { RemoteAttach } from '../session/links.js';
export { AmqpError, type ErrorCode, type ErrorScope } from '../support/errors.js';
export type { CallOptions, CloseOptions } from './api/common.js';
export type { Connection, ConnectOptions, Health, Problem } from './api/connection.js';
export type {
  ConsumeOptions,
  Consumer,
  ConsumerCloseOptions,
  Handler,
  MessageStream,
  MessagesOptions,
} from './api/consumer.js';
export type { Delivery, Failure, FailurePolicy, PolicyContext } from './api/delivery.js';
export type { ConnectionEvent, DeliveryEvent, OutcomeEvent, PublishEvent, SettleEvent } from './api/diagnostics.js';
export type { Decoder, Decoding, Encoder, Format } from './api/formats.js';
export type { ReceivedMessage } from './api/message.js';
export type { OnOutcome, Publisher, PublisherOptions, SendOptions, ValueMessage } from './api/publisher.js';
export type { QueueDeclaration, Session, SessionOptions } from './api/session.js';
export { connect } from './connection.js';
export { decode, json, text } from './formats.js';
export { queueRuleNames } from './queue-rules.js';
