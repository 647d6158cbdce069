import { once } from 'node:events';
import amqplib from 'amqplib';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Clock } from '../../src/broker/clock.js';
import { Memory } from '../../src/broker/memory.js';
import { IncomingMessage, Route } from '../../src/broker/message.js';
import { Permissions } from '../../src/broker/users.js';
import { VirtualHost } from '../../src/broker/virtual-host.js';
import { Slab } from '../../src/codec/slab.js';
import { client, eventually, ownBroker, PROTOCOLS } from './support.js';

const MIB = 2 ** 20;

describe.each(PROTOCOLS)('over %s', (protocol) => {
  test('the limit holds a publisher back, and its own connection can consume its way out', async () => {
    const { url } = await ownBroker({ memoryLimit: MIB });
    const { session, queue, count } = await client(url, protocol);
    const name = await queue();
    const publisher = await session.publisher({ queue: name }, { maxInFlight: 20 });
    const total = 1000;
    const sending = Promise.all(
      Array.from({ length: total }, (_, index) => publisher.send({ body: String(index).padEnd(10_000) })),
    );
    await eventually(() => publisher.heldBy).toMatch(/alarm|credit/);
    const held = await count(name);
    expect(held).toBeGreaterThan(50);
    expect(held).toBeLessThan(130);
    const got = [];
    await session.consume({ queue: name }, ({ message }) => void got.push(Number(message.body)));
    await sending;
    await eventually(() => got.length).toBe(total);
    expect(got).toEqual(Array.from({ length: total }, (_, index) => index));
  });

  test('a message larger than the limit gets through, and a purge makes room', async () => {
    const { url } = await ownBroker({ memoryLimit: MIB });
    const { session, queue, count } = await client(url, protocol);
    const name = await queue();
    const publisher = await session.publisher({ queue: name });
    const first = publisher.send({ body: Buffer.alloc(2 * MIB) });
    await eventually(() => count(name)).toBe(1);
    const second = publisher.send({ body: 'small' });
    expect(await session.purgeQueue(name)).toBe(1);
    await Promise.all([first, second]);
    expect(await count(name)).toBe(1);
  });
});

test('a client that publishes regardless is no longer read, and loses nothing', async () => {
  const { url } = await ownBroker({ memoryLimit: MIB });
  const { session, queue, count } = await client(url, '1.0');
  const name = await queue();
  const connection = (await amqplib.connect(url)).on('error', () => {});
  onTestFinished(() => connection.close());
  const channel = await connection.createChannel();
  const blocked = once(connection, 'blocked');
  const body = Buffer.alloc(4 * MIB);
  for (let index = 0; index < 40; index++) channel.sendToQueue(name, body);
  expect(await blocked).toEqual(['low on memory']);
  // The thirty-third message of 4 MiB is the first past the limit and 128 MiB.
  await eventually(() => count(name)).toBe(33);
  for (let turn = 0; turn < 200; turn++) expect(await count(name)).toBe(33);
  let got = 0;
  await session.consume({ queue: name }, () => void got++, { prefetch: 2 });
  await eventually(() => got).toBe(40);
});

test('a lingering message is charged for what it pins, and every way out gives the memory back', () => {
  const host = new VirtualHost('/', new Memory(256 * MIB), new Clock());
  const anyone = { permissions: new Permissions('/') };
  const declare = (name, table = {}) =>
    host.declareQueue(name, { durable: true, exclusive: false, autoDelete: false, arguments: table }, anyone);
  const dead = declare('dead');
  const queue = declare('queue', { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': 'dead' });
  const incoming = new IncomingMessage('0-9-1');
  incoming.setHead(new Slab(new Uint8Array(2)), 0, 2);
  const publish = (size) => {
    incoming.setRest(Slab.allocate(size), 0, size);
    queue.push(incoming, new Route('', 'queue'));
  };
  for (let index = 0; index < 2000; index++) publish(index % 100 === 0 ? 100_000 : 1000);
  expect(host.memory.used).toBeGreaterThan(3_980_000);
  const taken = Array.from({ length: 1500 }, () => queue.get());
  const lingering = taken.pop();
  for (const [index, message] of taken.entries()) {
    if (index % 3 === 0) queue.remove(message);
    else if (index % 3 === 1) queue.requeue(message, false);
    else queue.discard(message, 'rejected');
  }
  expect(dead.purge()).toBe(499);
  host.deleteQueue('queue', anyone);
  expect(host.memory.used).toBeGreaterThanOrEqual(lingering.page.slab.bytes.length);
  expect(host.memory.used).toBeLessThan(MIB / 2);
  queue.requeue(lingering, true);
  expect(host.memory.used).toBe(0);
});
