import type { AmqpError } from '../errors.js';
import type { Source } from './endpoints.js';
import type { ChannelSource } from './session-group.js';
import { noop } from './support/waiting.js';
import type { QueueType } from './topology.js';

/**
 * 0-9-1 has no call that tells a queue's type. But only a stream takes an offset, and RabbitMQ's refusal of one names
 * the type, so this asks for one on a session of its own. It takes no message from any other kind of queue.
 */
export async function probeQueueType(wire: ChannelSource, source: Source): Promise<QueueType | undefined> {
  const session = await wire.openSession(noop);
  try {
    const spec = { source, offset: 'next', prefetch: 1, presettled: false, isPaused: false } as const;
    await session.openIncoming(spec, { delivered: noop, lost: noop });
    return 'stream';
  } catch (error) {
    const { code, message } = error as AmqpError;
    if (code !== 'PRECONDITION_FAILED' && code !== 'UNSUPPORTED') throw error;
    return /(classic|quorum)[_ ]queue$/.exec(message)?.[1] as QueueType | undefined;
  } finally {
    void session.close();
  }
}
