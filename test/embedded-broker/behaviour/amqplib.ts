import { once } from 'node:events';
import amqplib from 'amqplib';
import { expect, onTestFinished, test } from 'vitest';
import { eventually, newName } from '../support.js';

export function amqplibBehaviour(url) {
  async function open() {
    const connection = (await amqplib.connect(url())).on('error', () => {});
    onTestFinished(() => connection.close().catch(() => {}));
    const newChannel = async () => (await connection.createConfirmChannel()).on('error', () => {});
    const channel = await newChannel();
    const { queue } = await channel.assertQueue('', { exclusive: true });
    const send = (...texts) => {
      for (const text of texts) channel.sendToQueue(queue, Buffer.from(text));
      return channel.waitForConfirms();
    };
    return { connection, newChannel, channel, queue, send };
  }

  test('it publishes with confirms, consumes, and acknowledges many at once', async () => {
    const { channel, queue, send } = await open();
    const got = [];
    await channel.prefetch(2);
    await send('a', 'b', 'c');
    const { consumerTag } = await channel.consume(queue, (message) => got.push(message));
    await eventually(() => got.length).toBe(2);
    expect(await channel.checkQueue(queue)).toEqual({ queue, messageCount: 1, consumerCount: 1 });
    channel.ack(got[1], true);
    await eventually(() => got.map(({ content }) => String(content))).toEqual(['a', 'b', 'c']);
    expect(got[2].fields).toEqual({ consumerTag, deliveryTag: 3, redelivered: false, exchange: '', routingKey: queue });
    expect([queue, consumerTag]).toEqual([expect.stringMatching(/^amq\.gen-/), expect.stringMatching(/^amq\.ctag-/)]);
  });

  test('it gets, nacks and recovers', async () => {
    const { channel, queue, send } = await open();
    const get = async (noAck = false) => {
      const { content, fields } = await channel.get(queue, { noAck });
      return `${content} ${fields.deliveryTag} ${fields.redelivered} ${fields.messageCount}`;
    };
    await send('a', 'b');
    expect([await get(), await get()]).toEqual(['a 1 false 1', 'b 2 false 0']);
    channel.nackAll(true);
    expect([await get(true), await get()]).toEqual(['a 3 true 1', 'b 4 true 0']);
    await channel.recover();
    expect(await get(true)).toBe('b 5 true 0');
    expect(await channel.get(queue)).toBe(false);
  });

  test('a mandatory message comes back whole before its confirm, and any other is dropped', async () => {
    const { channel } = await open();
    const returned = [];
    channel.on('return', (message) => returned.push(message));
    channel.publish('amq.direct', 'nowhere', Buffer.from('dropped'));
    channel.publish('amq.direct', 'nowhere', Buffer.from('back'), { mandatory: true, headers: { a: { b: 1 } } });
    await channel.waitForConfirms();
    expect(returned).toMatchObject([
      {
        content: Buffer.from('back'),
        fields: { replyCode: 312, replyText: 'NO_ROUTE', exchange: 'amq.direct', routingKey: 'nowhere' },
        properties: { headers: { a: { b: 1 } } },
      },
    ]);
  });

  test('a cancelled consumer may still acknowledge, and deleting a queue cancels', async () => {
    const { channel, newChannel, queue, send } = await open();
    await send('a');
    const message = await new Promise((got) => channel.consume(queue, got, { consumerTag: 'mine' }));
    await channel.cancel('mine');
    channel.ack(message);
    await channel.close();
    const other = await newChannel();
    const got = [];
    await other.consume(queue, (each) => got.push(each));
    await other.deleteQueue(queue);
    await eventually(() => got).toEqual([null]);
  });

  test('a mistake closes its channel with the reply code, and spares the rest', async () => {
    const { channel, newChannel, queue, send } = await open();
    const { queue: busy } = await channel.assertQueue('', { exclusive: true });
    const internal = newName();
    await channel.assertExchange(internal, 'fanout', { internal: true, autoDelete: true });
    await channel.assertQueue(internal, { exclusive: true });
    await channel.bindQueue(busy, internal, '');
    await channel.consume(busy, () => {}, { exclusive: true });
    await send('a');
    const body = Buffer.from('a');
    const mistakes = [
      [404, (on) => on.publish(newName(), '', body)],
      [403, (on) => on.publish(internal, '', body)],
      [406, (on) => on.sendToQueue(queue, body, { expiration: 'soon' })],
      [406, (on) => on.sendToQueue(queue, Buffer.alloc(2 ** 24 + 1))],
      [406, (on) => on.ack({ fields: { deliveryTag: 7 } })],
      [403, (on) => on.consume(busy, () => {})],
      [403, (on) => on.bindQueue(queue, '', 'k')],
      [404, (on) => on.bindQueue(newName(), 'amq.direct', 'k')],
      [406, (on) => on.bindQueue(queue, 'amq.headers', '', { 'x-match': 'some' })],
      [406, (on) => on.deleteQueue(busy, { ifUnused: true })],
      [406, (on) => on.deleteQueue(queue, { ifEmpty: true })],
      [406, (on) => on.deleteExchange(internal, { ifUnused: true })],
      [406, (on) => on.assertQueue(newName(), { autoDelete: true, arguments: { 'x-queue-type': 'quorum' } })],
      [403, (on) => on.assertQueue(queue)],
      [405, (on) => on.assertQueue(internal)],
    ];
    for (const [code, make] of mistakes) {
      const victim = await newChannel();
      const failed = once(victim, 'error');
      Promise.resolve(make(victim)).catch(() => {});
      expect((await failed)[0].code, String(make)).toBe(code);
    }
    expect((await channel.checkQueue(queue)).messageCount).toBe(1);
  });

  test('a reused consumer tag closes the connection', async () => {
    const { connection, channel, queue } = await open();
    const failed = once(connection, 'error');
    await channel.consume(queue, () => {}, { consumerTag: 'mine' });
    channel.consume(queue, () => {}, { consumerTag: 'mine' }).catch(() => {});
    expect((await failed)[0].code).toBe(530);
  });
}
