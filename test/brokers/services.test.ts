import amqplib from 'amqplib';
import { describe, expect, onTestFinished, test } from 'vitest';
import { retryHistory, retryPolicy, wire } from '../../src/index.js';
import { batchScenarios, orderScenarios, queueRuleScenarios } from '../patterns/batches-and-order.js';
import { cleanUpAfter, depthOf, fail, scheduleScenarios, shop } from '../patterns/schedule.js';
import { activemq, artemis, rabbitmq, uniqueName } from '../support/brokers.js';
import { eventually, Site } from '../support/site.js';

async function amqplibChannel() {
  const connection = await amqplib.connect(rabbitmq.url);
  onTestFinished(() => connection.close());
  return connection.createConfirmChannel();
}

const nextIn = (channel, queue) =>
  new Promise((resolve) => {
    const consuming = channel.consume(queue, async (message) => {
      await channel.cancel((await consuming).consumerTag);
      resolve(message);
    });
  });

describe.runIf(rabbitmq.url).each(['0-9-1', '1.0'])('RabbitMQ %s', (protocol) => {
  const site = new Site(rabbitmq.url, protocol);
  scheduleScenarios(site);
  batchScenarios(site);
  orderScenarios(site);
  queueRuleScenarios(site);

  test("amqplib gets a retried message as it sent it, and its nack dead-letters that by the message's CC key", async () => {
    const [{ queue, exchange, dead }, channel] = [await shop(site), await amqplibChannel()];
    const properties = { messageId: 'm', correlationId: 'c', contentType: 'text/plain', type: 't', appId: 'a' };
    const headers = { tenant: 'acme', CC: ['order.paid'] };
    channel.publish(exchange, 'other', Buffer.from('x'), { ...properties, headers, userId: 'guest' });
    await channel.waitForConfirms();
    cleanUpAfter(site, queue, ['300ms']);
    const { connection, session } = await site.open();
    const retry = retryPolicy({ schedule: ['300ms'], finally: 'reject' });
    await session.consume({ queue }, () => fail(connection.close()), { retry });
    await connection.closed;

    const back = await nextIn(channel, queue);
    expect(back).toMatchObject({ content: Buffer.from('x'), fields: { routingKey: 'other' }, properties });
    expect(back.properties.headers).toMatchObject({ ...headers, 'retry-attempts': 1, 'retry-exchange': exchange });
    channel.nack(back, false, false);
    expect(String((await nextIn(channel, dead)).content)).toBe('x');
  });

  test.runIf(rabbitmq.managed)('a queue that is full when a retry is due leaves it in the wait queue', async () => {
    const queue = await site.queue(['x'], { maxLength: 1, overflow: 'reject-publish' });
    cleanUpAfter(site, queue, ['1s']);
    const { connection, session } = await site.open();
    const retry = retryPolicy({ schedule: ['1s'], finally: 'reject' });
    await session.consume({ queue }, () => fail(connection.close()), { retry });
    await connection.closed;
    await site.send({ queue }, ['in the way']);
    // It has expired, so it is no longer ready, and yet the wait queue still has it.
    const depths = () => rabbitmq.ctl('list_queues', 'name', 'messages', 'messages_ready');
    await eventually(depths).toContain(`${queue}.wait.1s\t1\t0`);
  });

  test('the named options are the arguments that amqplib declares', async () => {
    const rules = { messageTtl: 2 ** 32, expires: 600_000, deadLetterExchange: '', deadLetterRoutingKey: 'k' };
    const queue = await site.queue([], { ...rules, maxLength: 5, overflow: 'reject-publish-dlx', maxPriority: 9 });
    const channel = await amqplibChannel();
    const declared = channel.assertQueue(queue, {
      ...rules,
      maxLength: 5,
      overflow: 'reject-publish-dlx',
      maxPriority: 9,
    });
    await expect(declared).resolves.toMatchObject({ queue });
  });

  test('a schedule is refused on a stream', async () => {
    const [queue, { session }] = [site.name(), await site.open()];
    await session.declareQueue(queue, { type: 'stream' });
    const retry = retryPolicy({ schedule: ['1s'], finally: 'reject' });
    await expect(session.consume({ queue }, fail, { retry })).rejects.toThrow('to the stream again');
  });

  test.runIf(rabbitmq.managed)(
    'a login that may declare nothing retries, and unparks, through what is there',
    async () => {
      const [{ queue, dead, place }, user] = [await shop(site), uniqueName('worker')];
      await rabbitmq.api('PUT', `users/${user}`, { password: 'secret', tags: '' });
      onTestFinished(() => rabbitmq.api('DELETE', `users/${user}`));
      const permissions = { configure: '^$', write: `^${queue}\\.(wait\\..*|retry)$`, read: `^(${queue}|${dead})$` };
      await rabbitmq.api('PUT', `permissions/%2f/${user}`, permissions);
      const url = site.url.replace('guest:guest', `${user}:secret`);
      const options = { schedule: ['20ms'], finally: 'reject' };
      const { session } = await site.open({}, url);
      const refused = session.consume({ queue }, fail, { retry: retryPolicy(options) });
      await expect(refused).rejects.toMatchObject({
        code: 'ACCESS_REFUSED',
        message: expect.stringContaining('declare: false'),
      });

      cleanUpAfter(site, queue, options.schedule);
      await (await (await site.open()).session.consume({ queue }, fail, { retry: retryPolicy(options) })).close();
      let runs = 0;
      await session.consume({ queue }, () => fail(runs++), { retry: retryPolicy({ ...options, declare: false }) });
      await place({ body: 'x', userId: 'guest' });
      await eventually(() => depthOf(site, dead)).toBe(1);
      const { lines, stderr } = await site.cli(['unpark', '--queue', dead], { env: { AMQP_URL: url } }).ended;
      expect([lines, stderr]).toEqual([['moved 1 message'], '']);
      await eventually(() => runs).toBe(4);
    },
  );
});

describe.runIf(artemis.url)('Artemis', () => {
  const site = new Site(artemis.url, '1.0', true);
  scheduleScenarios(site);
  batchScenarios(site);
  orderScenarios(site);

  test('a message that JMS sent to a topic is retried and parked like any other', async () => {
    const [address, queue, parkOn] = [site.name(), site.name(), await site.queue()];
    const { session } = await site.open();
    await (await session.consume({ address: `${address}::${queue}`, capabilities: ['topic'] }, fail)).close();
    const message = { body: 'x', key: 'order.paid', annotations: { 'x-opt-jms-dest': wire.byte(1) } };
    await site.send({ exchange: address }, [message]);
    const keys = [];
    const handler = ({ message, routingKey }) => fail(keys.push([routingKey, retryHistory(message)?.attempts]));
    await session.consume({ queue }, handler, { retry: retryPolicy({ schedule: ['10ms'], parkOn }) });
    await site.take(parkOn, 1);
    expect(keys).toEqual([
      ['order.paid', undefined],
      ['order.paid', 1],
    ]);
  });

  test.runIf(artemis.managed)("a login that cannot ask for a queue's address must vouch for it", async () => {
    const [queue, parkOn] = [await site.queue(['x']), await site.queue(['earlier'])];
    const url = site.url.replace('guest:guest', 'worker:worker');
    const { session } = await site.open({}, url);
    const consume = (declare) =>
      session.consume({ queue }, fail, { retry: retryPolicy({ schedule: [10], parkOn, declare }) });
    await expect(consume(true)).rejects.toThrow('pass declare: false');
    const args = ['unpark', '--queue', parkOn, '--to', queue, '--count', '1'];
    expect((await site.cli(args, { env: { AMQP_URL: url } }).ended).stderr).toContain('could be lost');
    await consume(false);
    expect((await site.take(parkOn, 2)).map(({ message }) => message.headers['parked-attempts'])).toEqual([
      undefined,
      2,
    ]);
  });

  test('a queue on an address of another name gets its retries, and a later rejection is dead-lettered', async () => {
    const [address, queue, body] = [site.name(), site.name(), uniqueName()];
    const { session } = await site.open();
    await (await session.consume({ address: `${address}::${queue}`, capabilities: ['queue'] }, fail)).close();
    await site.send({ address, capabilities: ['queue'] }, [body]);
    let runs = 0;
    const retry = retryPolicy({ schedule: Array(6).fill('10ms'), finally: 'reject' });
    await session.consume({ queue }, () => fail(runs++), { retry });
    const dead = [];
    await session.consume({ queue: 'DLQ' }, ({ message }) => dead.push(String(message.body)));
    await eventually(() => dead).toContain(body);
    expect(runs).toBe(7);
  });
});

describe.runIf(activemq.url)('ActiveMQ', () => {
  const site = new Site(activemq.url, '1.0', true);
  batchScenarios(site);
  orderScenarios(site);

  test('a schedule is refused', async () => {
    const retry = retryPolicy({ schedule: ['1s'], finally: 'reject' });
    const consuming = (await site.open()).session.consume({ queue: site.name() }, fail, { retry });
    await expect(consuming).rejects.toMatchObject({ code: 'UNSUPPORTED' });
  });
});
