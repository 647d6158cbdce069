import { untilDeadline } from '../support/waiting.js';
import type { ClientSession } from './session.js';

/**
 * Closes sessions together, so that whatever a running handler uses, on any of them, stays open until it has ended:
 * 1. Consumers stop and finish their work, by rising `closeOrder`.
 * 2. Publishers take no more messages, and wait for their confirms.
 * 3. The links close, which returns what is unsettled, and then the sessions.
 * `whole` is the session or the connection that is closing. `sessions` is asked anew each time, as a handler may open more.
 */
export async function shutDown(
  whole: { beginFlushing(): void },
  sessions: () => ClientSession[],
  deadline: AbortSignal,
): Promise<void> {
  const finished = new Set<object>();
  for (;;) {
    const left = sessions().flatMap(({ consumers }) => [...consumers].filter((consumer) => !finished.has(consumer)));
    if (left.length === 0) break;
    const order = left.reduce((least, { settings }) => Math.min(least, settings.closeOrder), Infinity);
    const next = left.filter(({ settings }) => settings.closeOrder === order);
    for (const consumer of next) finished.add(consumer);
    await Promise.all(next.map((consumer) => consumer.finish(deadline)));
  }
  for (const each of [whole, ...sessions()]) each.beginFlushing();
  await Promise.all(sessions().flatMap(({ publishers }) => [...publishers].map((each) => each.finish(deadline))));
  await untilDeadline(deadline, Promise.all(sessions().map((session) => session.end(undefined, deadline))));
}
