import { Typed } from '../codec/values.js';
import type { AmqpError } from '../errors.js';
import type { AnyConsumeOptions } from './consumer-options.js';
import type { Delivery } from './delivery.js';
import type { Source, StreamOffset } from './endpoints.js';
import type { SessionHost } from './host.js';
import type { ProtocolSession } from './links.js';
import type { Signal } from './support/signal.js';
import { noop } from './support/waiting.js';

const OFFSET_FILTER = 'rabbitmq:stream-offset-spec';

interface Start {
  offset?: StreamOffset | undefined;
  /** Only the broker could tell whether the source is a stream. */
  isUnsure?: boolean;
}

/** Where a stream would be read from, for a consumer that must go on from there after a break. */
export function startOf(host: SessionHost, source: Source, options: AnyConsumeOptions): Start {
  if (options.offset !== undefined || host.broker.kind !== 'rabbitmq') return { offset: options.offset };
  const raw = options.arguments?.['x-stream-offset'] ?? options.filter?.custom?.[OFFSET_FILTER];
  const given = raw instanceof Typed ? raw.value : raw;
  // Any other offset in the broker's own terms means the same after a break.
  if (given !== undefined) return given === 'next' || given === 'last' ? { offset: given } : {};
  if (!('queue' in source)) return { isUnsure: 'address' in source };
  const isStream = host.record.isStream(source.queue);
  return isStream ? { offset: 'next' } : { isUnsure: isStream === undefined };
}

/**
 * Only a stream takes an offset. On 0-9-1 any other queue closes the channel over one, so this uses its own.
 * With no channel to spare it says yes, and the consumer's own session has to take the refusal.
 */
export async function probeStream(host: SessionHost, source: Source, signal: Signal): Promise<boolean> {
  let session: ProtocolSession | undefined;
  try {
    session = await host.openProtocolSession(noop, signal);
    const spec = { source, offset: 'next', prefetch: 1, presettled: false } as const;
    await session.openIncoming(spec, { delivered: noop, lost: noop });
    return true;
  } catch (error) {
    const { code, retryable } = error as AmqpError;
    if (retryable || code === 'NOT_FOUND') throw error;
    return code === 'LIMIT_EXCEEDED';
  } finally {
    void session?.close();
  }
}

function offsetOf(delivery: Delivery | undefined): number | undefined {
  try {
    return delivery?.offset;
  } catch {
    return undefined;
  }
}

/** Where a stream consumer should start again after a break: at the first message that it has not settled. */
export class StreamPosition {
  private start: StreamOffset | undefined;
  private readonly unsettled = new Set<Delivery>();
  private latest: Delivery | undefined = undefined;

  constructor(start: StreamOffset | undefined) {
    this.start = start;
  }

  static appliesTo(delivery: Delivery): boolean {
    return offsetOf(delivery) !== undefined;
  }

  /** A start that is relative to the present must not move on while the consumer is away. */
  pinToTime(attachedAt: Date): void {
    if (this.start === 'next' || this.start === 'last') this.start = attachedAt;
  }

  delivered(delivery: Delivery): void {
    this.unsettled.add(delivery);
    this.latest = delivery;
  }

  settled(delivery: Delivery): void {
    this.unsettled.delete(delivery);
  }

  /** Forgets the deliveries so far, and returns the offset to ask for. */
  rewind(): StreamOffset | undefined {
    const [first] = this.unsettled;
    const offset = offsetOf(first ?? this.latest);
    if (offset !== undefined) this.start = first === undefined ? offset + 1 : offset;
    this.unsettled.clear();
    this.latest = undefined;
    return this.start;
  }
}
