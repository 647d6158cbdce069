/** What the handles that users hold need from the connection that outlives each socket. */
import type { Protocol } from '../codec/message.js';
import type { Recovery } from '../connection/connect-options.js';
import type { ChannelSource, SessionGroup } from '../connection/session-group.js';
import type { BrokerInfo, Dialect } from '../dialects/dialect.js';
import type { QueueType, Topology } from '../dialects/topology.js';
import type { Source } from '../session/endpoints.js';
import type { AmqpError } from '../support/errors.js';
import type { Connection } from './api/connection.js';
import type { Session } from './api/session.js';
import type { EndedLinks } from './health.js';
import type { TopologyRecord } from './recovery/topology-record.js';

/** The calls that take a signal wait out any break first. */
export interface SessionHost {
  /** What the user holds. */
  readonly handle: Connection;
  readonly protocol: Protocol;
  readonly broker: BrokerInfo;
  readonly dialect: Dialect;
  readonly maxMessageSize: number;
  readonly timeout: number;
  readonly recovery: Recovery | undefined;
  readonly record: TopologyRecord;
  readonly endedLinks: EndedLinks;
  /** The live connection, with a channel number free if one can be freed. */
  channelSource(signal: AbortSignal): Promise<ChannelSource>;
  administer<T>(task: (topology: Topology) => Promise<T>, signal: AbortSignal): Promise<T>;
  queueType(source: Source, signal: AbortSignal): Promise<QueueType | undefined>;
  /** Declares the queue again, with its bindings, if it is auto-delete or exclusive. Never rejects. */
  restoreTemporary(queue: string): Promise<void>;
  /** Resolves when the queue can be named without holding a session up. Rejects if that may take a while yet. */
  awaitQueue(queue: string, signal: AbortSignal): Promise<void>;
  openSession(): Promise<Session>;
  report(error: AmqpError): void;
  forget(session: Session): void;
}

/** What a publisher or a consumer needs from its session. */
export interface LinkHost {
  readonly connection: SessionHost;
  readonly session: Session;
  /** Waits out any break. */
  group(signal: AbortSignal): Promise<SessionGroup>;
  has(handle: object): boolean;
  /** Returns false if the handle was already forgotten. */
  forget(handle: object): boolean;
}
