/** What a protocol's sessions need from the connection that carries them. */
import type { ByteWriter } from '../codec/byte-writer.js';
import type { BrokerInfo, Dialect } from '../dialects/dialect.js';
import type { QueueType, Topology } from '../dialects/topology.js';
import type { FrameReader } from '../frame-reader/frame-reader.js';
import type { Source } from './endpoints.js';

export interface Batch {
  /** The output's own mark. */
  isDeferred: boolean;
  /** Writes the frames that were held back to be merged. */
  flush(): void;
}

export type Input = Pick<FrameReader, 'availableAfter' | 'skipTo' | 'discard'>;

export interface Output extends ByteWriter {
  /** The socket is behind, and writers should slow down. */
  readonly congested: boolean;
  /** The socket is so far behind that no message may be written. */
  readonly full: boolean;
  /** Call after writing whole frames. */
  commit(): void;
  /** Writes whole frames and commits them, or writes nothing if `write` throws. */
  send<T>(write: (writer: ByteWriter, value: T) => void, value: T): void;
  /** Has `batch` flushed once, before the next write to the socket at the end of this turn. */
  defer(batch: Batch): void;
  /** Call for each settlement, so that slow handlers that never yield do not hold the rest back. */
  pace(): void;
}

export interface Carrier {
  /** The peer's. */
  readonly dialect: Dialect;
  readonly output: Output;
  /** The largest frame that the peer takes. */
  readonly frameSize: number;
  /** The largest message that we take. */
  readonly maxMessageSize: number;
  /** The reason for the broker's resource alarm, while it has one. */
  readonly blocked: string | undefined;
  /** The session's channel number may be used again. */
  release(channel: number): void;
}

export interface ClientCarrier extends Carrier {
  readonly broker: BrokerInfo;
  readonly input: Input;
  /** Runs topology calls apart from every user's session, which a refusal would close. */
  administer<T>(task: (topology: Topology) => Promise<T>): Promise<T>;
  /** Asks on a session of its own. Resolves to nothing if the broker does not say. */
  queueType(source: Source): Promise<QueueType | undefined>;
}
