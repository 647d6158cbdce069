/** Messages with odd fields, and with headers that look like the broker's, sent and read back by other clients. */
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import amqplib from 'amqplib';
import rhea from 'rhea';
import { describe, expect, it, onTestFinished } from 'vitest';
import { amqp10, amqp091 } from '../../src/codec.js';
import { retryPolicy, wire } from '../../src/index.js';
import { artemis10, eventually, Rig, rabbit10, rabbit091, rabbits, take } from './rig.js';

const latin1 = Buffer.from('caf\xe9', 'latin1');

async function amqplibChannel(rig) {
  const connection = await amqplib.connect(rig.broker.url);
  onTestFinished(() => connection.close());
  return connection.createConfirmChannel();
}

async function amqplibSends(rig, queue, options) {
  const channel = await amqplibChannel(rig);
  channel.sendToQueue(queue, Buffer.from('x'), options);
  await channel.waitForConfirms();
  return channel;
}

/** Bytes are sent as an encoded message. Resolves to a function that takes the next message from a queue. */
async function rheaSends(rig, queue, message) {
  const { hostname: host, port, username, password } = new URL(rig.broker.url);
  const connection = rhea.create_container().connect({ host, port, username, password, reconnect: false });
  onTestFinished(() => connection.on('disconnected', () => {}).close());
  const terminus = (name) => ({ address: rig.isRabbit ? `/queues/${name}` : name, capabilities: ['queue'] });
  const sender = connection.open_sender({ target: terminus(queue) });
  await once(sender, 'sendable');
  sender.send(message, undefined, Buffer.isBuffer(message) ? 0 : undefined);
  await once(sender, 'accepted');
  return async (name) => (await once(connection.open_receiver({ source: terminus(name) }), 'message'))[0].message;
}

describe.runIf(rabbit091.broker.available)('RabbitMQ 0-9-1', () => {
  it('text that is not UTF-8 is kept, and harms no other field', async () => {
    const rig = new Rig(rabbit091);
    const [queue, exchange] = [await rig.queue(), await rig.exchange({ type: 'fanout' })];
    const connection = await rig.connect();
    const session = await connection.openSession();
    await session.bindQueue({ queue, exchange });
    // No other Node client can write such a field, so the frames are patched by hand.
    const { channel } = await connection.openSession();
    const properties = { appId: 'caf?', messageId: 'm', headers: { 'caf?': 1, plain: 2 } };
    const frames = [
      { type: 'method', channel, method: { kind: 'basic.publish', exchange, routingKey: 'caf?' } },
      { type: 'header', channel, bodySize: 0, properties },
    ].map(amqp091.encodeFrame);
    connection.sendFrame(Buffer.from(Buffer.concat(frames).toString('latin1').replaceAll('caf?', 'caf\xe9'), 'latin1'));

    const publisher = await session.publisher({ exchange });
    const deliveries = session.messages({ queue });
    for (const _ of ['as it came', 'sent on']) {
      const [{ message, routingKey }] = await take(deliveries);
      expect(message).toMatchObject({ appId: latin1, messageId: 'm', headers: { 'caf\udce9': 1, plain: 2 } });
      expect(routingKey).toBe('caf\udce9');
      await publisher.send({ ...message, key: routingKey });
    }
  });

  it('a timestamp in microseconds is not shown as a Date, and is sent on unchanged', async () => {
    const rig = new Rig(rabbit091);
    const [from, to] = [await rig.queue(), await rig.queue()];
    const headers = { large: { '!': 'long', value: 2 ** 60 } };
    const channel = await amqplibSends(rig, from, { timestamp: 1_700_000_000_123_456, headers });
    const [delivery] = await rig.receive(from);
    expect(delivery.message.timestamp).toBeUndefined();
    expect(JSON.parse(JSON.stringify(delivery)).message.headers).toEqual({ large: '1152921504606846976' });
    await rig.send(to, delivery.message, { ...delivery.message, ttl: 60_000 }, delivery.message.toObject());
    for (const _ of [1, 2, 3]) expect((await channel.get(to)).properties.timestamp).toBe(1_700_000_000_123_456);
  });

  it('a timestamp is sent in whole seconds', async () => {
    const rig = new Rig(rabbit091);
    const queue = await rig.queue();
    await rig.send(queue, { body: 'x', timestamp: new Date(1_700_000_000_999) });
    expect((await (await amqplibChannel(rig)).get(queue)).properties.timestamp).toBe(1_700_000_000);
  });

  it('odd fields come through receive --json and send --json', async () => {
    const rig = new Rig(rabbit091);
    const [from, to] = [await rig.queue(), await rig.queue()];
    const deep = Array.from({ length: 150 }).reduce((inner) => [inner], []);
    const channel = await amqplibSends(rig, from, { messageId: 'deep', headers: { deep } });
    await amqplibSends(rig, from, { timestamp: 1_700_000_000_123_456, headers: { 'amqpwire-carried': '{' } });
    await rig.send(from, { body: 'x', appId: latin1, headers: { 'caf\udce9': 1 } });
    const amqpwire = (args, input) =>
      spawnSync(process.execPath, ['dist/cli/main.js', ...args, '--json', '--url', rig.broker.url], { input });
    const received = amqpwire(['receive', '--queue', from, '--count', '3']);
    expect(String(received.stderr)).toMatch(/without its headers, which is malformed/);
    expect(amqpwire(['send', '--queue', to], received.stdout).status).toBe(0);
    expect((await channel.get(to)).properties.messageId).toBe('deep');
    const { timestamp, headers } = (await channel.get(to)).properties;
    expect([timestamp, headers]).toEqual([1_700_000_000_123_456, { 'amqpwire-carried': '{' }]);
    expect((await rig.receive(to))[0].message).toMatchObject({ appId: latin1, headers: { 'caf\udce9': 1 } });
  });

  it('headers that nest too deeply harm only themselves', async () => {
    const rig = new Rig(rabbit091);
    const queue = await rig.queue();
    const deep = Array.from({ length: 150 }).reduce((inner) => [inner], []);
    await amqplibSends(rig, queue, { messageId: 'm', appId: 'a', headers: { deep } });
    const [{ message }] = await rig.receive(queue);
    expect(() => message.headers).toThrow(/nest more than 100 deep/);
    expect([message.messageId, message.appId, String(message.body)]).toEqual(['m', 'a', 'x']);
  });
});

describe.runIf(rabbit091.broker.available).each(rabbits)(
  "$label: a sender's header is not the broker's word",
  (setup) => {
    const headers = { 'x-delivery-count': 4, 'x-stream-offset': 77 };

    it.each([
      ['classic', [0, 0, 0]],
      ['quorum', [0, 1, 2]],
    ])('on a %s queue', async (type, counts) => {
      const rig = new Rig(setup);
      const queue = await rig.queue({ type });
      await amqplibSends(rig, queue, { headers: { 'x-delivery-count': 4 } });
      const deliveries = (await (await rig.connect()).openSession()).messages({ queue });
      for (const count of counts) {
        const [delivery] = await take(deliveries);
        expect(delivery.deliveryCount).toBe(count);
        delivery.requeue();
      }
    });

    it('a retry policy makes all its attempts, and a queue is not taken for a stream', async () => {
      const rig = new Rig(setup);
      const [queue, parkOn] = [await rig.queue(), await rig.queue()];
      await amqplibSends(rig, queue, { headers });
      const seen = [];
      const handler = ({ deliveryCount, offset }) => {
        seen.push([deliveryCount, offset]);
        throw new Error('again');
      };
      const session = await (await rig.connect()).openSession();
      await session.consume({ queue }, handler, { retry: retryPolicy({ attempts: 5, backoff: 0, parkOn }) });
      await eventually(async () => (await session.checkQueue(parkOn)).messageCount).toBe(1);
      expect(seen).toEqual(Array(5).fill([0, undefined]));
    });

    it('a stream that was declared elsewhere gives its own offset', async () => {
      const rig = new Rig(setup);
      const queue = await rig.queue({ type: 'stream' });
      const deliveries = (await (await rig.connect()).openSession()).messages({ queue });
      await deliveries.ready();
      await amqplibSends(rig, queue, { headers });
      expect((await take(deliveries))[0].offset).toBe(0);
    });
  },
);

describe.each([rabbit10, artemis10].filter(({ broker }) => broker.available))('$label', (setup) => {
  it('a null body is sent on as the null value', async () => {
    const rig = new Rig(setup);
    const [from, to] = [await rig.queue(), await rig.queue()];
    // RabbitMQ refuses a message with no body section, which is how Proton and JMS send null.
    const noSection = amqp10.encodeSections([{ kind: 'properties', subject: 's' }]);
    const next = await rheaSends(rig, from, rig.isRabbit ? { subject: 's', body: null } : noSection);
    const [{ message }] = await rig.receive(from);
    expect(message.value).toBeNull();
    await rig.send(to, { ...message, ttl: 60_000 });
    expect(await next(to)).toMatchObject({ subject: 's', body: null });
  });

  it('a time that no Date holds is not shown, and is sent on unchanged', async () => {
    const rig = new Rig(setup);
    const queue = await rig.queue();
    const creationTime = wire.timestamp(1_700_000_000_123_456_789n);
    const sections = [
      { kind: 'properties', creationTime },
      { kind: 'data', value: Buffer.from('x') },
    ];
    await rheaSends(rig, queue, amqp10.encodeSections(sections));
    const [{ message }] = await rig.receive(queue);
    expect(message.timestamp).toBeUndefined();
    await rig.send(queue, { ...message });
    expect((await rig.receive(queue))[0].message.toObject().timestamp).toEqual(creationTime);
  });
});

it.runIf(artemis10.broker.available)("Artemis: a sender's annotations say nothing of the delivery", async () => {
  const rig = new Rig(artemis10);
  const queue = await rig.queue();
  const forged = { 'x-delivery-count': 4, 'x-stream-offset': 77, 'x-exchange': 'e', 'x-routing-key': 'k' };
  await rheaSends(rig, queue, { body: 'x', message_annotations: forged });
  const [{ deliveryCount, offset, exchange, routingKey }] = await rig.receive(queue);
  expect([deliveryCount, offset, exchange, routingKey]).toEqual([0, undefined, undefined, undefined]);
});
