import { onTestFinished, vi } from 'vitest';

/**
 * Consumes one message with a handler that throws for `millis` of virtual time. Resolves when the handler has succeeded,
 * or when `until` has, to every attempt. The connection must have heartbeats off.
 */
export async function failFor(session, queue, millis, until = new Promise(() => {})) {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'] });
  onTestFinished(() => void vi.useRealTimers());
  const attempts = [];
  const start = Date.now();
  let consumer;
  const succeeded = new Promise((resolve) => {
    const handler = (delivery) => {
      attempts.push({ delivery, count: delivery.deliveryCount, at: Date.now() - start });
      if (Date.now() - start >= millis) return resolve(undefined);
      queueMicrotask(() => vi.advanceTimersToNextTimer());
      throw new Error('not yet');
    };
    consumer = session.consume({ queue }, handler, { onError() {} });
  });
  await Promise.race([succeeded, until]);
  vi.useRealTimers();
  await (await consumer).close();
  return attempts;
}
