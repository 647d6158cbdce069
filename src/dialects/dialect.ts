/**
 * What the specifications leave to each broker, and where one departs from them. The client asks these questions, and
 * never which make or version it is talking to. A new difference between brokers is a new field here.
 */
import type { AnyMessage, Protocol } from '../codec/message.js';
import type { Table } from '../codec/values.js';
import type { QueueType, Topology } from './topology.js';

export interface BrokerInfo {
  kind: 'rabbitmq' | 'activemq' | 'artemis' | 'qpid' | 'amqpwire' | 'unknown';
  product: string | undefined;
  version: string | undefined;
  /** All that the broker said of itself. */
  properties: Table;
}

export interface Terminus {
  address: string | undefined;
  capabilities?: readonly string[] | undefined;
}

/** A part of AMQP 1.0, or a common extension, that a broker may pass over in silence or stall on. */
export type Feature =
  | 'abort'
  | 'browse'
  | 'echo'
  | 'priority'
  | 'selector'
  | 'settleSecond'
  | 'streamFilters'
  | 'subscription'
  | 'transactions';

/** The names of the headers (0-9-1) or annotations (1.0) in which the broker itself describes a delivery. */
export interface DeliveryFacts {
  /** Left out where, on 1.0, the message's header section has the count that matters. */
  deliveryCount?: string | undefined;
  offset: string;
  exchange: string;
  routingKey: string;
}

export interface ManagementNode {
  address: string;
  /** Replies come back from the node itself, on a link of the same name. If not, they need a temporary queue. */
  isPaired: boolean;
}

/** What a dialect is lent, on a 1.0 session that the client keeps for declarations. */
export interface ManagementLinks {
  /** Sends a request to the management node, and resolves to the reply. */
  request(node: ManagementNode, request: AnyMessage): Promise<AnyMessage>;
  /** Resolves if a sender can attach to the target. */
  probe(target: Terminus): Promise<void>;
}

export interface Dialect {
  /** Its name in OpenTelemetry's `messaging.system`. */
  readonly messagingSystem: string;
  /** Whether the broker's words name a state that will pass, though their code would mean a lasting refusal. */
  isPassing(brokerText: string): boolean;
  /** What to do about a refusal, where the broker's words do not say. */
  adviceOn?(brokerText: string): string | undefined;
  /** Headers and annotations that some broker acts on. A parked copy carries them under another name. */
  readonly activeHeaders: readonly string[];
  readonly deliveryFacts?: DeliveryFacts | undefined;
  /** How it can be made to hold a message back for a time: in a queue with a TTL, or until `x-opt-delivery-time`. */
  readonly delaysBy: 'waitQueues' | 'deliveryTime' | undefined;
  /** The protocols over which it has RabbitMQ's direct reply-to. */
  readonly directReplyTo: readonly Protocol[];
  /** It has queues that keep their messages, and take an offset from each consumer. */
  readonly hasStreams: boolean;
  /** Naming a queue whose node is down holds the whole session up. */
  readonly waitsForDownQueues: boolean;

  /** 0-9-1: it acts on a settlement only some time after reading it, and can lose it if the channel closes first. */
  readonly settlesLate: boolean;
  /** 0-9-1: what is never asked of it. `multipleNack` is one `basic.nack` for many deliveries. */
  readonly lacks091: readonly ('multipleNack' | 'offsets' | 'transactions')[];
  /** 0-9-1: it reads `expiration` as a time in milliseconds since 1970, not as a time to live. */
  readonly expirationIsDeadline: boolean;
  /** 0-9-1: it nacks a message that no queue took and then returns it, where RabbitMQ returns it and then acks. */
  readonly nacksBeforeReturning: boolean;
  /** 0-9-1: the protocol's own declarations, changed to suit it. */
  adaptTopology?(topology: Topology): Topology;
  /** 0-9-1: it hangs up, without a word, on a client that asks for smaller frames. */
  readonly smallestFrameSize?: number | undefined;
  /** 0-9-1: the types of queue on which it keeps a prefetch that consumers share. Left out, all. */
  readonly sharesPrefetchOn?: readonly QueueType[] | undefined;
  /** 0-9-1: it cancels a consumer that holds a delivery for too long, but keeps it until the client cancels it too. */
  readonly cancelsOnTimeout?: boolean | undefined;
  /** 0-9-1: it closes the connection over a queue that is neither durable nor exclusive. */
  readonly refusesTransientQueues?: boolean | undefined;
  /** 0-9-1: the type of queue that it names in refusing a stream offset. */
  queueTypeIn?(brokerText: string): QueueType | undefined;

  /** 1.0: what goes before a vhost's name to make the host name in `open`. */
  readonly vhostPrefix?: string | undefined;
  /** 1.0: why this protocol is not to be used with it, and what to use instead. */
  readonly unfitFor10?: string | undefined;
  /** 1.0: the address of a queue. */
  queue(name: string): Terminus;
  /** 1.0: the address of an exchange, or of a topic. */
  exchange(name: string, key: string | undefined): Terminus;
  /** 1.0: an exchange is a topic. It can be consumed, and the routing key travels as the subject, not in the address. */
  readonly hasTopics: boolean;
  /** 1.0: what is never asked of it. */
  readonly lacks: readonly Feature[];
  /** 1.0: a queue that is not a stream echoes a filter and then ignores it. */
  readonly ignoresFiltersOnQueues: boolean;
  /** 1.0: it refuses some links and messages by ending their whole session. */
  readonly refusalsEndSessions: boolean;
  /** 1.0: the outcome `released` means that a message reached no queue. */
  readonly releasesUnroutable: boolean;
  /** 1.0: a detach returns what is unsettled, in order, and not as a failed attempt. */
  readonly releasesOnDetach: boolean;
  /** 1.0: a session window of zero means a resource alarm. */
  readonly shutsWindowOnAlarm: boolean;
  /** 1.0: it sets `first-acquirer`, so a delivery without that has been delivered before. */
  readonly marksFirstDelivery: boolean;
  /** 1.0: after it has released a delivery by itself, it sends no more until the client has accepted that one. */
  readonly unlocksByAccept?: boolean | undefined;
  /** 1.0: it takes no annotation whose name starts otherwise. */
  readonly annotationPrefix?: string | undefined;
  /** 1.0: the link property that holds a consumer's priority. */
  readonly priorityProperty: string;
  /** 1.0: says that a relayed message's `to` is a queue, where the address cannot. */
  readonly relayAnnotations?: Table | undefined;
  /** 1.0: a message's annotations, with the wire types that it needs. */
  adaptAnnotations?(annotations: Table): Table;
  /** 1.0: a requester's request, with what its JMS clients need to answer it. The reply queue is a temporary one. */
  adaptRequest?(request: AnyMessage): AnyMessage;
  /** 1.0: what a responder's reply needs to reach the request's `replyTo` through the relay. */
  replyAnnotations?(request: Pick<AnyMessage, 'annotations' | 'replyTo'>): Table | undefined;
  /** 1.0: the address by which a sender reaches this queue, where only the broker can tell. */
  locateQueue?(links: ManagementLinks, name: string): Promise<Terminus>;
  /** 1.0: declarations and token refresh, through its management node. */
  management?(links: ManagementLinks): Topology;
}
