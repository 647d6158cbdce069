// A handler that keeps throwing, on a quorum queue: run on the embedded broker and on RabbitMQ.
import { randomUUID } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { failFor } from '../support/outage.js';
import { numbers, watched } from '../support/recovery.js';

const MINUTE = 60_000;

export function failureScenarios(url: () => string, protocol) {
  /** One message in a quorum queue, and a promise of its dead letter. */
  async function stage(table = {}) {
    const { session } = await watched(url(), { protocol, heartbeat: 0 });
    const [queue, dead] = [`failing-${randomUUID()}`, `dead-${randomUUID()}`];
    const deadLettering = { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': dead };
    await session.declareQueue(dead, { exclusive: true });
    await session.declareQueue(queue, { type: 'quorum', arguments: { ...deadLettering, ...table } });
    onTestFinished(() => session.deleteQueue(queue));
    await (await session.publisher({ queue })).send({ body: 'x' });
    const deadLetters = session.messages({ queue: dead }, { settle: 'none' });
    await deadLetters.ready();
    return { session, queue, deadLetter: deadLetters.next() };
  }

  test('a limit of 10 dead-letters at exactly that count, after delays that double', async () => {
    const { session, queue, deadLetter } = await stage({ 'x-delivery-limit': 10 });
    const attempts = await failFor(session, queue, Infinity, deadLetter);
    expect(attempts.map(({ count }) => count)).toEqual(numbers(11));
    for (const step of numbers(10)) {
      const ceiling = Math.min(200 * 2 ** step, 30_000);
      expect(attempts[step + 1].at - attempts[step].at).toBeGreaterThanOrEqual(ceiling / 2 - 1);
      expect(attempts[step + 1].at - attempts[step].at).toBeLessThanOrEqual(ceiling + 1);
    }
  });

  test('the stock limit outlasts a two-hour outage, and work resumes within 30 s of its end', async () => {
    const { session, queue, deadLetter } = await stage();
    const attempts = await failFor(session, queue, 120 * MINUTE, deadLetter);
    expect(attempts.at(-1).at).toBeGreaterThanOrEqual(120 * MINUTE);
    expect(attempts.at(-1).at).toBeLessThanOrEqual(120 * MINUTE + 30_000);
    expect(attempts.at(-1).count).toBe(18);
  });

  test("in a longer outage the queue's own limit applies", async () => {
    const { session, queue, deadLetter } = await stage();
    const attempts = await failFor(session, queue, Infinity, deadLetter);
    expect(attempts.at(-1).count).toBe(20);
    expect(attempts.at(-1).at).toBeGreaterThan(150 * MINUTE);
  });
}
