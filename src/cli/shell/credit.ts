import type { Publisher } from '../../index.js';
import { warn } from './terminal.js';

const CHECK_MILLIS = 1000;

/**
 * A 1.0 broker may withhold credit for as long as it likes, and says nothing of it. A busy link is often out of credit
 * for an instant, so only a wait in which nothing is confirmed is told of.
 */
export function tellOfCreditWaits(publisher: Publisher, confirmed: () => number): void {
  if (publisher.remoteAttach === undefined) return;
  const heldAt = (): number | undefined =>
    publisher.heldBy === 'credit' || publisher.heldBy === 'alarm' ? confirmed() : undefined;
  let earlier = heldAt();
  let isWaiting = false;
  const timer = setInterval(() => {
    const now = heldAt();
    const wasWaiting = isWaiting;
    isWaiting = now !== undefined && now === earlier;
    earlier = now;
    if (isWaiting && !wasWaiting) warn('waiting for credit from the broker; its queue, memory or disk may be full');
  }, CHECK_MILLIS).unref();
  void publisher.closed.then(() => clearInterval(timer));
}
