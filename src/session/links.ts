/** The seam between the handles that users hold and each protocol: an outgoing link and an incoming link. */
import type { Composite } from '../codec/amqp10/definitions.js';
import type { AnyMessage } from '../codec/message.js';
import type { Table } from '../codec/values.js';
import type { Topology } from '../dialects/topology.js';
import type { AmqpError } from '../support/errors.js';
import type { EncodedMessage } from './encoded-message.js';
import type { Filter, LinkState, Rejection, Settlement, Source, StreamOffset, Target } from './endpoints.js';

/** A message as bytes that belong to no connection, so that it can wait, or be sent again on another. */
export interface Encoded {
  /** The payload on 1.0, and the body on 0-9-1. */
  bytes: Buffer;
  /** 0-9-1: the properties, the message's own routing key, and whether a return of it would look different. */
  properties: Buffer | undefined;
  key: string | Uint8Array | undefined;
  isUnmatchable: boolean;
}

/** Tells the owner of a connection, a session or a link that it has died of anything but being closed. */
export type Lost = (error: AmqpError) => void;

type OnOutcome<T> = (error: AmqpError | undefined, context: T) => void;

/** One message, from `write` until its outcome. */
export class Send {
  onOutcome: OnOutcome<never>;
  context: unknown;
  encoded: Encoded | undefined = undefined;
  /** Whoever holds it now: the backlog, or the link that waits for its confirm. */
  owner: unknown = undefined;
  /** It was in flight at a break, so the broker may have it already. */
  wasSent = false;
  /** Reaching no queue is a failure. */
  readonly mandatory: boolean;
  /** 0-9-1: what a returned message is matched by. */
  fingerprint = 0;

  constructor(onOutcome: OnOutcome<never>, context: unknown, mandatory = true) {
    this.mandatory = mandatory;
    this.onOutcome = onOutcome;
    this.context = context;
  }
}

export type Obstacle = 'credit' | 'socket' | 'alarm';

/** The peer's side of a 1.0 link, as it described that. */
export type RemoteAttach = Composite<'attach'>;

export interface OutgoingLink {
  readonly remoteAttach?: RemoteAttach | undefined;
  readonly address: string | undefined;
  /** Whether `settled` will be called for what is written. */
  readonly confirms: boolean;
  /** Whether a message can be written now. */
  readonly writable: boolean;
  /** Why the caller should slow down. A busy socket is named here well before `writable` turns false. */
  readonly obstacle: Obstacle | undefined;
  /** Encodes straight into the outbox. If this throws, nothing was written. On 0-9-1, a message with only a body has a quicker path. */
  write(message: AnyMessage, send: Send, isBodyOnly: boolean): void;
  /** Works even once the link is dead. */
  encode(message: AnyMessage): Encoded;
  writeEncoded(encoded: Encoded, send: Send): void;
  /** 1.0: a message is partly written, and waits for the peer's window. */
  readonly unfinished?: boolean;
  /** 1.0: takes back a partly written message, if the broker allows it. */
  abort?(send: Send): boolean;
  close(): Promise<void>;
}

export interface OutgoingEvents {
  /** An obstacle may have gone. */
  resumed(): void;
  settled(send: Send, error: AmqpError | undefined): void;
  /** The link is gone, closed or lost, and these sends, oldest first, have had no answer. */
  ended(error: AmqpError, unanswered: Send[]): void;
}

export interface IncomingLink {
  readonly remoteAttach?: RemoteAttach | undefined;
  /** The broker forgets each message as it sends it. On 1.0 it may choose to, though it was not asked. */
  readonly presettled: boolean;
  /** What to put in `replyTo` to reach this link. */
  readonly address: string;
  /** Whether this delivery still waits for its settlement. */
  holds(receipt: number): boolean;
  /** 1.0: the broker has already forgotten this delivery, so settling it only frees its place. */
  isSettledBySender?(receipt: number): boolean;
  /** False, with nothing sent, unless the link holds the delivery. */
  settle(receipt: number, settlement: Settlement, reason?: Rejection): boolean;
  pause(): void;
  resume(): void;
  /** Asks for no more deliveries, for good. Those that came can still be settled. */
  stop(): Promise<void>;
  /** Whatever is unsettled goes back to the broker. */
  close(unsubscribe: boolean): Promise<void>;
  readonly credit?: CreditControl;
}

export interface CreditControl {
  grant(count: number): void;
  drain(): Promise<void>;
  echo(): Promise<LinkState>;
}

export interface IncomingEvents {
  delivered(link: IncomingLink, message: EncodedMessage, receipt: number): void;
  lost(error: AmqpError): void;
  /** 1.0: the broker is taking a delivery back, and the link will no longer hold it. */
  revoked?(why: () => AmqpError): void;
  /** 1.0: the broker has not taken one of our settlements. */
  overruled?(error: AmqpError): void;
  /** The link has no more use for its session, whether it was lost or closed. */
  closed?(): void;
}

export interface OutgoingSpec {
  target: Target;
  confirm: boolean;
  linkName: string | undefined;
  linkProperties: Table | undefined;
  messageFormat?: number | undefined;
}

export interface IncomingSpec {
  source: Source;
  prefetch: number;
  /** The broker forgets each message as it sends it. */
  presettled: boolean;
  /** The link takes nothing until it is resumed. */
  isPaused: boolean;
  /** The queue is known to go with its last consumer. */
  isAutoDelete?: boolean | undefined;
  /** The queue is known to serve one consumer at a time, and to pass to the next when that one is cancelled. */
  isSingleActive?: boolean | undefined;
  offset?: StreamOffset | undefined;
  priority?: number | undefined;
  /** 0-9-1: consumer arguments. 1.0: link properties. */
  arguments?: Table | undefined;
  /** The consumer tag, or the link's name. */
  name?: string | undefined;
  exclusive?: boolean | undefined;
  filter?: Filter | undefined;
  credit?: 'auto' | 'manual' | undefined;
  subscription?: string | undefined;
  settleSecond?: boolean | undefined;
  browse?: boolean | undefined;
  targetAddress?: string | undefined;
}

export interface Transaction {
  commit(): Promise<void>;
  rollback(): Promise<void>;
}

/** A 0-9-1 channel or a 1.0 session, for as long as it lives. What one protocol lacks is left out. */
export interface ProtocolSession {
  /** The number that our frames carry. */
  readonly channel: number;
  readonly topology: Topology;
  openOutgoing(spec: OutgoingSpec, events: OutgoingEvents): Promise<OutgoingLink>;
  openIncoming(spec: IncomingSpec, events: IncomingEvents): Promise<IncomingLink>;
  /** From here on, every send and every accept is part of a transaction. */
  beginTransactions(): Promise<Transaction>;
  /** The outbox has drained, or an alarm has lifted. */
  resume(): void;
  close(): Promise<void>;
  readonly only091?: Channel091Calls;
}

export interface Channel091Calls {
  /** Calls `delivered` once, or not at all if the queue is empty. */
  get(queue: string, presettled: boolean, events: IncomingEvents): Promise<void>;
  recover(): Promise<void>;
  /** Sets the limit that the channel's consumers share. */
  qos(prefetch: number): Promise<void>;
  flow(active: boolean): Promise<void>;
}
