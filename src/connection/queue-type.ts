import type { QueueType } from '../dialects/topology.js';
import type { Source } from '../session/endpoints.js';
import type { AmqpError } from '../support/errors.js';
import { noop } from '../support/waiting.js';
import type { ChannelSource } from './session-group.js';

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

/**
 * RabbitMQ gives a delivery's count and its offset in headers, but only on the types of queue that have them. On the
 * others it passes on whatever the sender put there. So when a consumer meets such a header where it may be the
 * sender's, it asks for the queue's type, once, and hands out nothing until it has the answer.
 */
export class QueueTypeInquiry {
  type: QueueType | undefined = undefined;
  isPending = false;
  private wasMade = false;
  private readonly probe: () => Promise<QueueType | undefined>;
  private readonly changed: () => void;

  constructor(probe: () => Promise<QueueType | undefined>, changed: () => void) {
    this.probe = probe;
    this.changed = changed;
  }

  ask(): void {
    if (this.wasMade) return;
    this.wasMade = true;
    this.isPending = true;
    this.changed();
    // With no answer, the headers are taken at their word.
    const answered = (type: QueueType | undefined): void => {
      this.type = type;
      this.isPending = false;
      this.changed();
    };
    this.probe().then(answered, () => answered(undefined));
  }
}
