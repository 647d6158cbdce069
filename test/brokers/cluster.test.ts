import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Accounts } from '../support/accounts.js';
import { rabbitmq, startRabbitCluster, uniqueName } from '../support/brokers.js';
import { eventually, numbers, outcomeOf, PROTOCOLS, textOf, watched } from '../support/recovery.js';

const MESSAGES = 4000;
const PATIENCE = 90_000;

describe.skipIf(!rabbitmq.managed)('a cluster of three', () => {
  let cluster;
  beforeAll(async () => {
    cluster = await startRabbitCluster(3);
  }, 240_000);
  afterAll(() => cluster?.stop());

  /** The service's queues have their home, or their leader, on the first node. */
  async function startService(protocol) {
    const client = await watched(cluster.urls, { protocol, recovery: { sendTimeout: PATIENCE } });
    const { session } = client;
    const local = { 'x-queue-leader-locator': 'client-local' };
    const { name: queue } = await session.declareQueue(uniqueName('quorum'), { type: 'quorum', arguments: local });
    const { name: classic } = await session.declareQueue(uniqueName('classic'), { arguments: local });
    const { name: own } = await session.declareQueue('', { exclusive: true });
    await session.bindQueue({ queue: own, exchange: 'amq.direct', key: protocol });

    // A client of another node, with one session for a queue that will be away and for one that will not.
    const { session: remote } = await watched(cluster.urls[1], { protocol });
    const { name: away } = await session.declareQueue(uniqueName('classic'), { arguments: local });
    const { name: near } = await remote.declareQueue('', { exclusive: true });
    const bystander = { waiting: await remote.consume({ queue: away }, () => {}), session: remote, near };
    const accounts = new Accounts(MESSAGES);
    await session.consume({ queue }, ({ message }) => accounts.received(message.body));
    const publishers = [await session.publisher({ queue }), await session.publisher({ queue }, { atLeastOnce: true })];
    const publish = (count) => numbers(count).map((number) => accounts.send(publishers[number % 2]));
    const [stranded, mine] = [session.messages({ queue: classic }), session.messages({ queue: own })];
    await Promise.all([stranded.ready(), mine.ready()]);
    return { ...client, protocol, accounts, publishers, publish, stranded, mine, classic, bystander };
  }

  test('that loses the node in use loses no confirmed message, on either protocol', { timeout: 240_000 }, async () => {
    const [first] = cluster.nodes;
    const services = await Promise.all(PROTOCOLS.map(startService));
    for (const { publish, connection } of services) {
      expect(connection.url).toContain(`:${first.ports.amqp}`);
      publish(MESSAGES / 2);
    }
    await eventually(() => expect(Math.min(...services.map((s) => s.accounts.totals().confirmed))).toBeGreaterThan(0));
    await first.kill();
    for (const { publish } of services) publish(MESSAGES / 2);

    for (const { connection, session, protocol, accounts, publishers, stranded, mine } of services) {
      await Promise.all(publishers.map((publisher) => publisher.flush()));
      await accounts.drained();
      expect(connection.url).not.toContain(`:${first.ports.amqp}`);
      expect(accounts.totals()).toMatchObject({ sent: MESSAGES, ...Accounts.CLEAN });
      expect(accounts.totals((number) => number % 2 === 1).confirmed).toBe(MESSAGES / 2);
      await mine.ready();
      // RabbitMQ may refuse it on behalf of the old queue, which is still bound on the dead node.
      const viaBinding = await session.publisher({ exchange: 'amq.direct', key: protocol });
      expect(await outcomeOf(viaBinding.send({ body: 'bound' }))).toMatch(/confirmed|REFUSED/);
      expect(textOf((await mine.next()).value)).toBe('bound');
      expect(stranded.attached).toBe(false);
    }

    for (const { bystander } of services) {
      await eventually(() => expect(bystander.waiting.attached).toBe(false));
      await (await bystander.session.publisher({ queue: bystander.near })).send({ body: 'x' });
    }

    // A classic queue is away for as long as its node, and its consumer waits.
    await first.restart();
    for (const { session, stranded, classic, bystander } of services) {
      await Promise.all([stranded.ready(), bystander.waiting.ready()]);
      await (await session.publisher({ queue: classic })).send({ body: 'back' });
      for await (const delivery of stranded) if (delivery.accept() && textOf(delivery) === 'back') break;
      expect(await stranded.closed).toBeUndefined();
    }
  });
});
