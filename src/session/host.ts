/** What the handles that users hold need from the connection that outlives each socket. */

import type { Protocol } from '../codec/message.js';
import type { AmqpError } from '../errors.js';
import type { BrokerInfo } from './carrier.js';
import type { ProtocolSession } from './links.js';
import type { Session } from './session.js';
import type { Backoff, Lost } from './support/keeper.js';
import type { Signal } from './support/signal.js';
import type { Topology } from './topology.js';
import type { TopologyRecord } from './topology-record.js';

export interface Recovery extends Backoff {
  /** Milliseconds for which a send may wait out a break. */
  sendTimeout: number;
}

export interface SessionHost {
  readonly protocol: Protocol;
  readonly broker: BrokerInfo;
  readonly timeout: number;
  readonly recovery: Recovery | undefined;
  readonly record: TopologyRecord;
  /** Some of the record has yet to be declared again. */
  readonly isRestoring: boolean;
  /** A session has lost its consumers, which will declare their auto-delete queues again as they come back. */
  readonly owesRestoration: boolean;
  /** Waits out any break first, as does `administer`. */
  openProtocolSession(lost: Lost, signal: Signal): Promise<ProtocolSession>;
  administer<T>(task: (topology: Topology) => Promise<T>, signal: Signal): Promise<T>;
  /** Declares again what is auto-delete, which goes when a consumer does. Never rejects. */
  restoreAutoDeleted(): Promise<void>;
  /** Resolves when the queue can be named without holding a session up. Rejects if that may take a while yet. */
  probeQueue(queue: string, signal: Signal): Promise<void>;
  openSession(): Promise<Session>;
  report(error: AmqpError): void;
  forget(session: Session): void;
}

/** What a publisher or a consumer needs from its session. */
export interface LinkHost {
  readonly connection: SessionHost;
  readonly session: Session;
  /** Waits out any break. */
  protocolSession(signal: Signal): Promise<ProtocolSession>;
  forget(handle: object): void;
}
