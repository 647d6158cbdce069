// Handlers that keep throwing or never get their turn, on brokers that drop a message after so many deliveries.
import { setTimeout as delay } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { failureScenarios } from '../client/failure-scenarios.js';
import { activemq, artemis, rabbitmq, uniqueName } from '../support/brokers.js';
import { failFor } from '../support/outage.js';
import { numbers, PROTOCOLS, proxied, textOf, watched } from '../support/recovery.js';

describe.skipIf(!rabbitmq.available).each(PROTOCOLS)('a quorum queue over %s', (protocol) => {
  failureScenarios(() => rabbitmq.url, protocol);
});

for (const broker of [artemis, activemq]) {
  test.skipIf(!broker.available)(
    `${broker.name} counts each failure, and delivers the same message again`,
    async () => {
      const { session } = await watched(broker.url, { protocol: '1.0', heartbeat: 0 });
      const queue = uniqueName('failing');
      await (await session.publisher({ queue })).send({ body: 'x', messageId: queue });
      const attempts = await failFor(session, queue, 2000);
      expect(attempts.map(({ count }) => count)).toEqual(numbers(attempts.length));
      expect(attempts.at(-1).delivery.message.messageId).toBe(queue);
    },
  );
}

// Artemis counts no clean close, but it does count a cut, and gives up after ten of those.
const limited = [
  [rabbitmq, '0-9-1', ['cut', 'closed']],
  [rabbitmq, '1.0', ['cut', 'closed']],
  [artemis, '1.0', ['closed']],
] as const;
for (const [broker, protocol, endings] of limited) {
  test.skipIf(!broker.available).each(endings)(
    `${broker.name} over ${protocol} keeps what waits in the prefetch of consumers that are %s after one message`,
    async (ending) => {
      const { session, bounce } = await proxied(broker.url, { protocol });
      const queue = uniqueName('prefetched');
      if (broker === rabbitmq) {
        await session.declareQueue(queue, { type: 'quorum' });
        onTestFinished(() => session.deleteQueue(queue));
      }
      const publisher = await session.publisher({ queue });
      await Promise.all(numbers(30).map((number) => publisher.send({ body: String(number) })));
      const seen = new Set();
      let loop = session.messages({ queue });
      while (seen.size < 30) {
        const { value: delivery } = await loop.next();
        seen.add(Number(textOf(delivery)));
        delivery.accept();
        // Stands for the rest of a slow job, during which the broker fills the prefetch.
        await delay(50);
        if (ending === 'cut') await bounce();
        else loop = await loop.close().then(() => session.messages({ queue }));
      }
      expect(seen).toEqual(new Set(numbers(30)));
    },
  );
}
