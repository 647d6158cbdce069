// Other people's clients, which set queues up and say what is in them, so that ours is never its own witness.
import { once } from 'node:events';
import amqplib from 'amqplib';
import rhea from 'rhea';
import { expect, onTestFinished } from 'vitest';
import { artemis, rabbitmq, uniqueName } from './brokers.js';
import { eventually, numbers } from './recovery.js';

/** A witness that is closed when the test ends. */
export async function witnessed(open = rabbitWitness) {
  const witness = await open();
  onTestFinished(() => witness.close());
  return witness;
}

/** Bodies that count up. */
export const texts = (count, from = 0) => numbers(count, from).map(String);

export const bodiesOf = (messages) => messages.map(({ content }) => content.toString());

/** The permissions of a login that may only consume. */
export const READ_ONLY = { configure: '^$', write: '^$' };

/** amqplib on RabbitMQ. `close` deletes all that was made through it. */
export async function rabbitWitness() {
  const connection = await amqplib.connect(rabbitmq.url, { noDelay: true });
  const channel = await connection.createConfirmChannel();
  const cleanUps = [];

  const witness = {
    channel,

    async exchange(type = 'topic') {
      const { exchange } = await channel.assertExchange(uniqueName('exchange'), type);
      cleanUps.push(() => channel.deleteExchange(exchange));
      return exchange;
    },

    async queue(type = 'classic', table = {}, name = uniqueName(type)) {
      await channel.assertQueue(name, { arguments: { 'x-queue-type': type, ...table } });
      cleanUps.push(() => channel.deleteQueue(name));
      return name;
    },

    /** A queue whose dead letters go through a topic exchange, and reach `dead` only under a key like `order.#`. */
    async deadLettering(type, table = {}, name = uniqueName(type)) {
      const [exchange, deadExchange, dead] = [
        await witness.exchange(),
        await witness.exchange(),
        await witness.queue(),
      ];
      const queue = await witness.queue(type, { 'x-dead-letter-exchange': deadExchange, ...table }, name);
      await channel.bindQueue(queue, exchange, 'order.#');
      await channel.bindQueue(dead, deadExchange, 'order.#');
      return { exchange, queue, deadExchange, dead };
    },

    async policy(queue, definition) {
      const path = `policies/%2F/${queue}`;
      await rabbitmq.api('PUT', path, { pattern: `^${queue}$`, 'apply-to': 'queues', definition });
      cleanUps.push(() => rabbitmq.api('DELETE', path));
    },

    /** A user of its own, who may do everything unless told. */
    async login(permissions = {}) {
      const user = uniqueName('user');
      const permit = (rights = permissions) =>
        rabbitmq.api('PUT', `permissions/%2F/${user}`, { configure: '.*', write: '.*', read: '.*', ...rights });
      const create = () => rabbitmq.api('PUT', `users/${user}`, { password: 'secret', tags: '' }).then(() => permit());
      const remove = () => rabbitmq.api('DELETE', `users/${user}`);
      await create();
      cleanUps.push(() => create().then(remove));
      return {
        url: Object.assign(new URL(rabbitmq.url), { username: user, password: 'secret' }).href,
        permit,
        create,
        remove,
      };
    },

    /** Publishes to a queue by its name, or to `{ exchange, key }`. */
    async fill(target, bodies, properties = {}) {
      const { exchange, key } = typeof target === 'string' ? { exchange: '', key: target } : target;
      for (const body of bodies) channel.publish(exchange, key, Buffer.from(body), { persistent: true, ...properties });
      await channel.waitForConfirms();
    },

    /** How many messages wait in a queue, not counting those that a consumer holds. */
    ready: async (queue) => (await channel.checkQueue(queue)).messageCount,

    consumers: async (queue) => (await channel.checkQueue(queue)).consumerCount,

    /** Takes what waits in a queue. */
    async drain(queue) {
      const messages = [];
      for (let next; ; messages.push(next)) {
        next = await channel.get(queue);
        if (!next) return messages;
        channel.ack(next);
      }
    },

    /** Waits until the broker has taken back what consumers held, and `count` messages wait. Then takes them. */
    async expectLeft(queue, count) {
      await eventually(async () => expect(await witness.ready(queue)).toBe(count));
      return witness.drain(queue);
    },

    async close() {
      for (const cleanUp of cleanUps) await cleanUp();
      await connection.close();
    },
  };
  return witness;
}

/** rhea on Artemis. `close` deletes the queues that were made through it. */
export async function artemisWitness() {
  const { hostname: host, port, username, password } = new URL(artemis.url);
  const connection = rhea
    .create_container()
    .connect({ host, port: Number(port), username, password, reconnect: false });
  const replies = connection.open_receiver({ source: { dynamic: true } });
  const requests = connection.open_sender('activemq.management');
  await Promise.all([once(replies, 'receiver_open'), once(requests, 'sendable')]);
  const queues = [];

  async function manage(resource, operation, ...parameters) {
    requests.send({
      reply_to: replies.source.address,
      application_properties: { _AMQ_ResourceName: resource, _AMQ_OperationName: operation },
      body: JSON.stringify(parameters),
    });
    const [{ message }] = await once(replies, 'message');
    if (!message.application_properties._AMQ_OperationSucceeded) throw new Error(`${operation}: ${message.body}`);
    return JSON.parse(message.body)?.[0];
  }

  return {
    /** An anycast queue, on an address of its own name unless `settings` has another. */
    async queue(settings = {}) {
      const name = uniqueName('queue');
      const configuration = { name, address: name, 'routing-type': 'ANYCAST', durable: true, ...settings };
      await manage('broker', 'createQueue', JSON.stringify(configuration));
      queues.push(name);
      return name;
    },

    async fill(address, bodies) {
      const sender = connection.open_sender({ target: { address, capabilities: ['queue'] } });
      await once(sender, 'sendable');
      for (const body of bodies) {
        sender.send({ durable: true, body: rhea.message.data_section(Buffer.from(body)) });
        await once(sender, 'accepted');
      }
      sender.close();
    },

    /** How many messages a queue has, counting those that a consumer holds. */
    count: (queue) => manage(`queue.${queue}`, 'getMessageCount'),

    /** Takes messages from an address, as they come. */
    async listen(address, onMessage, selector?) {
      const filter = selector && rhea.filter.selector(selector);
      const receiver = connection.open_receiver({ source: { address, capabilities: ['queue'], filter } });
      await once(
        receiver.on('message', ({ message }) => onMessage(message)),
        'receiver_open',
      );
    },

    async close() {
      // The links that this closes are the witness's own.
      connection.on('receiver_error', () => {}).on('receiver_close', () => {});
      for (const queue of queues) await manage('broker', 'destroyQueue', queue, true, true);
      connection.close();
      await once(connection, 'connection_close');
    },
  };
}
