/** Transactions, global prefetch, and what RabbitMQ adds to 0-9-1. */
import { once } from 'node:events';
import amqplib from 'amqplib';
import { describe, expect, onTestFinished, test } from 'vitest';
import { client, eventually, newName } from '../support.js';

const REPLY_TO = 'amq.rabbitmq.reply-to';
const body = Buffer.from('a');
const texts = (messages) => messages.map(({ content }) => String(content));

/** amqplib has no calls for the tx class. */
const tx = (id) => (channel) => channel.rpc(0x5a0000 + id, {}, 0x5a0001 + id);
const [select, commit, rollback] = [tx(10), tx(20), tx(30)];

export function amqplibExtensionBehaviour(url) {
  async function open() {
    const ours = await client(url(), '0-9-1');
    const connection = (await amqplib.connect(url(), { noDelay: true })).on('error', () => {});
    onTestFinished(() => connection.close().catch(() => {}));
    const newChannel = async () => (await connection.createChannel()).on('error', () => {});
    const channel = await newChannel();
    async function consume(queue, options = {}, on = channel) {
      const got = [];
      const { consumerTag } = await on.consume(queue, (message) => got.push(message), options);
      const until = (total) =>
        eventually(() => got.length)
          .toBe(total)
          .then(() => got);
      return { got, until, consumerTag };
    }
    /** The code with which the broker closes a new channel. */
    async function codeOf(mistake) {
      const victim = await newChannel();
      const failed = once(victim, 'error');
      Promise.resolve(mistake(victim)).catch(() => {});
      return (await failed)[0].code;
    }
    return { ...ours, connection, channel, newChannel, consume, codeOf, name: await ours.queue() };
  }

  describe('in a transaction', () => {
    test('messages reach their queue, or come back, only at the commit', async () => {
      const { channel, name, consume } = await open();
      const returned = [];
      await select(channel.on('return', (message) => returned.push(message)));
      channel.sendToQueue(name, Buffer.from('rolled back'));
      await rollback(channel);
      channel.sendToQueue(name, Buffer.from('kept'), { expiration: 600_000 });
      channel.sendToQueue(newName(), Buffer.from('unroutable'), { mandatory: true });
      expect([(await channel.checkQueue(name)).messageCount, returned]).toEqual([0, []]);
      await commit(channel);
      expect(texts(returned)).toEqual(['unroutable']);
      expect(texts(await (await consume(name)).until(1))).toEqual(['kept']);
    });

    test('a rollback leaves deliveries unacknowledged, and a close rolls back', async () => {
      const { channel, name, send, consume, count, takeAll } = await open();
      await send(name, 'a', 'b', 'c', 'd');
      await select(channel);
      const { until, consumerTag } = await consume(name);
      const [a, b, c] = await until(4);
      await channel.cancel(consumerTag);
      channel.ack(c, true);
      await rollback(channel);
      channel.ack(a);
      channel.nack(b, true, true);
      expect((await channel.checkQueue(name)).messageCount).toBe(0);
      await commit(channel);
      await eventually(() => count(name)).toBe(1);
      channel.ack(c);
      channel.sendToQueue(name, Buffer.from('uncommitted'));
      await channel.close();
      await eventually(() => count(name)).toBe(3);
      expect((await takeAll(name)).map(({ message }) => String(message.body))).toEqual(['b', 'c', 'd']);
    });

    test('mistakes close the channel', async () => {
      const { codeOf, queue, name, send } = await open();
      const full = await queue({ arguments: { 'x-max-length': 0, 'x-overflow': 'reject-publish' } });
      const confirm = (on) => on.rpc(0x55000a, { nowait: false }, 0x55000b);
      await send(name, 'a');
      const mistakes = [
        commit,
        rollback,
        (on) => select(on).then(() => confirm(on)),
        (on) => confirm(on).then(() => select(on)),
        (on) => select(on).then(() => on.sendToQueue(full, body) && commit(on)),
        (on) =>
          select(on)
            .then(() => on.get(name))
            .then((got) => [on.ack(got), on.ack(got)]),
      ];
      for (const mistake of mistakes) expect(await codeOf(mistake), String(mistake)).toBe(406);
    });
  });

  describe('direct reply-to', () => {
    test('carries a reply to the channel that asked, for as long as that consumes', async () => {
      const { channel, connection, name, consume, codeOf } = await open();
      const responder = await connection.createConfirmChannel();
      const replies = await consume(REPLY_TO, { noAck: true });
      for (const id of ['1', '2']) channel.sendToQueue(name, body, { replyTo: REPLY_TO, correlationId: id });
      const [{ properties }] = await (await consume(name, {}, responder)).until(2);
      const { replyTo, correlationId } = properties;
      expect([replyTo, correlationId]).toEqual([expect.stringMatching(/^amq\.rabbitmq\.reply-to\./), '1']);
      expect(await responder.checkQueue(replyTo)).toEqual({ queue: replyTo, messageCount: 0, consumerCount: 1 });
      responder.sendToQueue(replyTo, Buffer.from('reply'));
      expect(await replies.until(1)).toMatchObject([
        { content: Buffer.from('reply'), fields: { routingKey: replyTo } },
      ]);

      await channel.cancel(replies.consumerTag);
      const returned = [];
      responder.on('return', (message) => returned.push(message)).sendToQueue(replyTo, body, { mandatory: true });
      await responder.waitForConfirms();
      expect(returned).toEqual([]);
      expect(await codeOf((on) => on.checkQueue(replyTo))).toBe(404);
    });

    test('needs one consumer, which does not acknowledge', async () => {
      const { codeOf, name } = await open();
      const listen = (on, noAck = true) => on.consume(REPLY_TO, () => {}, { noAck });
      const mistakes = [
        (on) => listen(on, false),
        (on) => listen(on).then(() => listen(on)),
        (on) => on.sendToQueue(name, body, { replyTo: REPLY_TO }),
      ];
      for (const mistake of mistakes) expect(await codeOf(mistake), String(mistake)).toBe(406);
    });
  });

  describe('CC and BCC', () => {
    test('add routing keys, give a queue one copy, and hide the BCC', async () => {
      const { channel, name, queue, consume, codeOf } = await open();
      const [cc, bcc] = [await queue(), await queue()];
      channel.sendToQueue(name, Buffer.from('many'), { CC: [cc, name], BCC: [bcc], headers: { n: 1 } });
      channel.sendToQueue(name, Buffer.from('one'));
      expect(texts(await (await consume(name)).until(2))).toEqual(['many', 'one']);
      for (const other of [cc, bcc]) {
        const [{ fields, properties }] = await (await consume(other)).until(1);
        expect([fields.routingKey, properties.headers]).toEqual([name, { CC: [cc, name], n: 1 }]);
      }
      expect(await codeOf((on) => on.sendToQueue(name, body, { headers: { CC: cc } }))).toBe(406);
    });

    test('are the keys of a dead letter too', async () => {
      const { channel, queue, exchange, consume } = await open();
      const dead = await exchange('direct');
      const name = await queue({ arguments: { 'x-message-ttl': 0, 'x-dead-letter-exchange': dead } });
      const targets = { cc: await queue(), bcc: await queue() };
      for (const [key, target] of Object.entries(targets)) await channel.bindQueue(target, dead, key);
      channel.sendToQueue(name, body, { CC: 'cc', BCC: 'bcc' });
      for (const target of Object.values(targets)) {
        const [{ properties }] = await (await consume(target)).until(1);
        expect(properties.headers['x-death'][0]['routing-keys']).toEqual([name, 'cc']);
      }
    });
  });

  describe('global prefetch', () => {
    test("limits all the channel's consumers together", async () => {
      const { channel, name, queue, send, consume, count } = await open();
      const other = await queue();
      await channel.prefetch(2);
      await channel.prefetch(3, true);
      for (const each of [name, other]) await send(each, 'a', 'b', 'c');
      const first = await consume(name);
      await first.until(2);
      const second = await consume(other);
      await second.until(1);
      const waiting = async () => (await count(name)) + (await count(other));
      expect(await waiting()).toBe(3);
      channel.ack(second.got[0]);
      await second.until(2);
      expect(await waiting()).toBe(2);
      await channel.prefetch(0, true);
      await second.until(3);
    });

    test('is refused by a quorum queue', async () => {
      const { connection, channel, queue } = await open();
      await channel.prefetch(1, true);
      const failed = once(connection, 'error');
      channel.consume(await queue({ type: 'quorum' }), () => {}).catch(() => {});
      expect((await failed)[0].code).toBe(540);
    });
  });

  test.each(['classic', 'quorum'])(
    'on a %s queue, a consumer of low priority gets only what the others have no room for',
    async (type) => {
      const { channel, queue, send, consume } = await open();
      const name = await queue({ type });
      const low = await consume(name, { priority: -1, noLocal: true });
      await channel.prefetch(2);
      const usual = await consume(name, { arguments: { 'x-unknown': 1 } });
      await send(name, 'a', 'b', 'c');
      expect([texts(await usual.until(2)), texts(await low.until(1))]).toEqual([['a', 'b'], ['c']]);
    },
  );

  test("a quorum queue's single active consumer gives way to one of higher priority, once it has acknowledged", async () => {
    const { channel, queue, send, consume } = await open();
    const name = await queue({ type: 'quorum', arguments: { 'x-single-active-consumer': true } });
    const first = await consume(name);
    await send(name, 'a');
    await first.until(1);
    const better = await consume(name, { priority: 5 });
    await send(name, 'b');
    await eventually(async () => (await channel.checkQueue(name)).messageCount).toBe(1);
    channel.ack(first.got[0]);
    expect([texts(await better.until(1)), texts(first.got)]).toEqual([['b'], ['a']]);
  });

  test('a single active consumer rules out exclusive consumers, and basic.get on a quorum queue', async () => {
    const { queue, codeOf } = await open();
    const table = { 'x-single-active-consumer': true };
    const [classic, quorum] = [await queue({ arguments: table }), await queue({ type: 'quorum', arguments: table })];
    expect(await codeOf((on) => on.consume(classic, () => {}, { exclusive: true }))).toBe(403);
    expect(await codeOf((on) => on.get(quorum))).toBe(405);
  });

  test('a message that is requeued to a full classic queue is dropped, as its head', async () => {
    const { channel, queue, send } = await open();
    const name = await queue({ arguments: { 'x-max-length': 1 } });
    await send(name, 'old');
    const old = await channel.get(name);
    await send(name, 'new');
    channel.nack(old);
    expect([String((await channel.get(name)).content), await channel.get(name)]).toEqual(['new', false]);
  });

  test.each([
    [{ 'x-message-ttl': -1 }, []],
    [{ 'x-message-ttl': '10' }, []],
    [{ 'x-expires': 0 }, []],
    [{ 'x-max-length': -1 }, []],
    [{ 'x-overflow': 'other' }, []],
    [{ 'x-single-active-consumer': 'yes' }, []],
    [{ 'x-max-priority': 256 }, []],
    [{ 'x-max-age': '1h' }, []],
    [{ 'x-max-priority': 10 }, ['classic']],
    [{ 'x-queue-mode': 'lazy' }, ['classic']],
    [{ 'x-queue-version': 2 }, ['classic']],
    [{ 'x-queue-master-locator': 'min-masters' }, ['classic']],
    [{ 'x-delivery-limit': -1 }, ['quorum']],
    [{ 'x-dead-letter-strategy': 'at-least-once' }, ['quorum']],
    [{ 'x-quorum-initial-group-size': 3 }, ['quorum']],
    [{ 'x-max-in-memory-length': 0 }, ['quorum']],
    [{ 'x-overflow': 'reject-publish-dlx' }, ['classic', 'quorum']],
    [{ 'x-queue-leader-locator': 'balanced' }, ['classic', 'quorum']],
    [{ 'x-consumer-timeout': 600_000, 'x-ha-policy': 'all' }, ['classic', 'quorum']],
  ])('the arguments %o are taken by %j', async (table, types) => {
    const { queue } = await client(url(), '0-9-1');
    const outcome = (type) =>
      queue({ type, arguments: table }).then(
        () => 200,
        ({ brokerCode }) => brokerCode,
      );
    const all = ['classic', 'quorum'];
    expect([await outcome(all[0]), await outcome(all[1])]).toEqual(
      all.map((type) => (types.includes(type) ? 200 : 406)),
    );
  });

  test('a second declaration must repeat the arguments that the broker knows, and only those', async () => {
    const { channel, queue, codeOf } = await open();
    const name = await queue({ arguments: { 'x-message-ttl': 1000, 'x-unknown': 1 } });
    expect((await channel.assertQueue(name, { messageTtl: 1000 })).queue).toBe(name);
    for (const options of [{}, { messageTtl: 2000 }, { messageTtl: 1000, maxLength: 1 }]) {
      expect(await codeOf((on) => on.assertQueue(name, options))).toBe(406);
    }
  });
}
