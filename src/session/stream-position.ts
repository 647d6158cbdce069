import type { AmqpError } from '../errors.js';
import type { AnyConsumeOptions } from './consumer-options.js';
import type { Delivery } from './delivery.js';
import type { Source, StreamOffset } from './endpoints.js';
import type { SessionHost } from './host.js';
import type { ProtocolSession } from './links.js';
import type { Signal } from './support/signal.js';
import { noop } from './support/waiting.js';

/** Whether the source is a stream that would be read from its end. Undefined if only the broker could tell. */
export function followsStream(host: SessionHost, source: Source, options: AnyConsumeOptions): boolean | undefined {
  const ownOffset = options.arguments?.['x-stream-offset'] ?? options.filter?.custom?.['rabbitmq:stream-offset-spec'];
  if (host.broker.kind !== 'rabbitmq' || (options.offset ?? ownOffset) !== undefined) return false;
  if ('queue' in source) return host.record.isStream(source.queue);
  return 'address' in source ? undefined : false;
}

/** Only a stream takes an offset. On 0-9-1 any other queue closes the channel over one, so this uses its own. */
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
    return false;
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
