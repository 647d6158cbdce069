import type { QueueType } from '../dialects/topology.js';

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
