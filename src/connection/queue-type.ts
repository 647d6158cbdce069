import type { QueueType } from '../dialects/topology.js';
import type { Source } from '../session/endpoints.js';
import type { AmqpError } from '../support/errors.js';
import { noop } from '../support/waiting.js';
import type { WireConnection } from './wire-connection.js';

/** Resolves to nothing if the broker does not say. */
export async function probeQueueType(wire: WireConnection, source: Source): Promise<QueueType | undefined> {
  const { dialect } = wire;
  if (dialect.queueTypeIn === undefined || !('queue' in source || 'address' in source)) return undefined;
  const session = await wire.openSession(noop);
  try {
    const { queueTypeAt } = session.topology;
    if (queueTypeAt !== undefined)
      return await queueTypeAt(('queue' in source ? dialect.queue(source.queue) : source).address ?? '');
    // 0-9-1 has no call for this. But only a stream takes an offset, and any other queue's refusal names its type.
    const spec = { source, offset: 'next', prefetch: 1, presettled: false, isPaused: false } as const;
    await session.openIncoming(spec, { delivered: noop, lost: noop });
    return 'stream';
  } catch (error) {
    const { code, brokerText = '' } = error as AmqpError;
    if (code !== 'PRECONDITION_FAILED') throw error;
    return dialect.queueTypeIn(brokerText);
  } finally {
    void session.close();
  }
}
