import { expect, onTestFinished } from 'vitest';
import { type BrokerOptions, startBroker } from '../../src/broker/index.js';
import { connect } from '../../src/index.js';

export const PROTOCOLS = ['0-9-1', '1.0'] as const;

export const newName = () => `behaviour-${crypto.randomUUID().slice(0, 13)}`;
export const eventually = (read) => expect.poll(read, { timeout: 20_000, interval: 10 });
export const bodies = (deliveries) => deliveries.map(({ message }) => String(message.body));

export async function ownBroker(options?: BrokerOptions) {
  const broker = await startBroker(options);
  onTestFinished(broker.close);
  return broker;
}

/** A connection and a session, with shorthands. All that they make is gone when the test ends. */
export async function client(url: string, protocol, options = {}) {
  const connection = await connect(url, { protocol, recovery: false, onError() {}, ...options });
  onTestFinished(() => connection.close({ timeout: 2000 }));
  const session = await connection.openSession();
  const count = async (queue) => (await session.checkQueue(queue)).messageCount;
  const tidy = (remove) => onTestFinished(() => remove().then(null, () => {}));

  async function send(target, ...messages) {
    const publisher = await session.publisher(typeof target === 'string' ? { queue: target } : target);
    try {
      await Promise.all(messages.map((body) => publisher.send(typeof body === 'string' ? { body } : body)));
    } finally {
      await publisher.close();
    }
  }

  async function listen(source, more = {}) {
    const got = [];
    const from = typeof source === 'string' ? { queue: source } : source;
    const consumer = await session.consume(from, (one) => void got.push(one), { settle: 'manual', ...more });
    const until = async (total) => {
      await eventually(() => got.length).toBeGreaterThanOrEqual(total);
      return got;
    };
    return { consumer, got, until };
  }

  return {
    connection,
    session,
    count,
    send,
    listen,
    async queue(declaration = {}) {
      const { name } = await session.declareQueue(newName(), declaration);
      tidy(() => session.deleteQueue(name));
      return name;
    },
    async exchange(type, declaration = {}) {
      const name = newName();
      await session.declareExchange(name, { type, ...declaration });
      tidy(() => session.deleteExchange(name));
      return name;
    },
    /** Takes all that a classic queue holds. */
    async takeAll(queue) {
      const total = await count(queue);
      const { consumer, until } = await listen(queue, { settle: 'none' });
      const got = await until(total);
      await consumer.close();
      return got;
    },
  };
}
