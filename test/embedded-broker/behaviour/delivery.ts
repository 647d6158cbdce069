import { randomBytes } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { startProxy } from '../../support/proxy.js';
import { bodies, client, eventually } from '../support.js';

const numbers = (count) => Array.from({ length: count }, (_, index) => String(index));

export function deliveryBehaviour(url, protocol) {
  const open = (options?) => client(url(), protocol, options);

  test('thousands of messages arrive once and in order, and are gone once accepted', async () => {
    const { session, queue, send, count } = await open();
    const name = await queue();
    const got = [];
    const consumer = await session.consume({ queue: name }, (delivery) => void got.push(delivery));
    await send(name, ...numbers(3000));
    await eventually(() => got.length).toBe(3000);
    await consumer.close();
    expect(bodies(got)).toEqual(numbers(3000));
    expect(got.filter((delivery) => delivery.redelivered)).toEqual([]);
    expect(await count(name)).toBe(0);
  });

  test('bodies of any size arrive whole, in frames of the size that the consumer takes', async () => {
    const [publishing, consuming] = [await open(), await open({ frameSize: 8192 })];
    const name = await publishing.queue();
    const sent = [0, 1, 97, 255, 256, 8184, 8185, 131_065, 1_000_000].map((size) => randomBytes(size));
    await publishing.send(name, ...sent.map((body) => ({ body })));
    const got = await consuming.takeAll(name);
    expect(got.map(({ message }, index) => message.body.equals(sent[index]))).toEqual(sent.map(() => true));
  });

  test('properties arrive as they were sent', async () => {
    const { queue, send, takeAll } = await open();
    const name = await queue();
    const properties = {
      messageId: 'id',
      correlationId: 'correlation',
      contentType: 'text/plain',
      headers: { text: 'é', number: 1.5, big: 2n ** 60n },
      priority: 3,
      ttl: 600_000,
      timestamp: new Date(1_700_000_000_000),
    };
    await send(name, { body: 'full', ...properties }, { body: 'transient', durable: false }, 'durable');
    const [full, transient, durable] = (await takeAll(name)).map(({ message }) => message);
    for (const [key, value] of Object.entries(properties)) expect(full[key], key).toEqual(value);
    expect([full.durable, transient.durable, durable.durable]).toEqual([true, false, true]);
  });

  test('a message is not taken for the one before it, however alike they are', async () => {
    const { session, queue, exchange, takeAll } = await open();
    const binding = { queue: await queue(), exchange: await exchange('headers'), arguments: { n: 1 } };
    await session.bindQueue(binding);
    const publisher = await session.publisher({ exchange: binding.exchange, key: '' });
    const padding = { padding: 'p'.repeat(2000) };
    const tables = [{ n: 1 }, { n: 1 }, { n: 2 }, undefined, { n: 1, ...padding }, { n: 2, ...padding }, { n: 1 }];
    await Promise.allSettled(tables.map((headers, index) => publisher.send({ headers, body: String(index) })));
    await publisher.send({ headers: { n: 1 }, body: 'later' });
    expect(bodies(await takeAll(binding.queue))).toEqual(['0', '1', '4', '6', 'later']);
  });

  test('consumers with room take turns', async () => {
    const { queue, send, listen } = await open();
    const name = await queue();
    const all = [await listen(name), await listen(name), await listen(name)];
    await send(name, ...numbers(9));
    const shares = await Promise.all(all.map(async ({ until }) => bodies(await until(3)).join('')));
    expect(shares.sort()).toEqual(['036', '147', '258']);
  });

  test('a consumer gets no more than its prefetch, and the rest go to one with room', async () => {
    const { queue, send, listen, count } = await open();
    const name = await queue();
    await send(name, ...numbers(10));
    const slow = await listen(name, { prefetch: 2 });
    await slow.until(2);
    expect(await count(name)).toBe(8);
    slow.got[1].accept();
    await slow.until(3);
    expect(bodies(await (await listen(name)).until(7))).toEqual(numbers(10).slice(3));
    expect(bodies(slow.got)).toEqual(['0', '1', '2']);
  });

  test('requeued messages go back to their places, and rejected ones are dropped', async () => {
    const { queue, send, listen, takeAll, count } = await open();
    const name = await queue();
    await send(name, ...numbers(6));
    const { consumer, until } = await listen(name, { prefetch: 4 });
    const [first, second, third, fourth] = await until(4);
    consumer.pause();
    third.requeue();
    second.reject();
    first.requeue();
    fourth.requeue();
    await consumer.close();
    await eventually(() => count(name)).toBe(5);
    const got = await takeAll(name);
    expect(bodies(got)).toEqual(['0', '2', '3', '4', '5']);
    expect(got.slice(0, 3).map((delivery) => delivery.redelivered)).toEqual([true, true, true]);
  });

  test('what a dead consumer held goes to another, unless it took messages without acknowledging', async () => {
    const proxy = await startProxy(url());
    onTestFinished(proxy.close);
    const [survivor, doomed] = [await open(), await client(proxy.url, protocol)];
    const [held, forgotten] = [await survivor.queue(), await survivor.queue()];
    await survivor.send(held, 'a', 'b');
    await survivor.send(forgotten, 'c');
    await (await doomed.listen(forgotten, { settle: 'none' })).until(1);
    await (await doomed.listen(held)).until(2);
    const { until } = await survivor.listen(held);
    proxy.cut();
    const got = await until(2);
    expect(bodies(got)).toEqual(['a', 'b']);
    expect(got.map((delivery) => delivery.redelivered)).toEqual([true, true]);
    expect(await survivor.session.checkQueue(forgotten)).toMatchObject({ messageCount: 0 });
  });

  test('of like messages, only those that reach no queue are reported', async () => {
    const { session, queue } = await open();
    const name = await queue();
    const publisher = await session.publisher({ exchange: '' });
    const keys = [name, 'nowhere', name, 'nowhere', 'nowhere', name];
    const outcomes = await Promise.allSettled(keys.map((key) => publisher.send({ key, body: 'same' })));
    expect(outcomes.map(({ reason }) => reason?.code)).toEqual(
      keys.map((key) => (key === name ? undefined : 'UNROUTABLE')),
    );
  });

  test('a consumer is told when its queue is deleted', async () => {
    const [consuming, deleting] = [await open(), await open()];
    const name = await deleting.queue();
    const { consumer } = await consuming.listen(name);
    await deleting.session.deleteQueue(name);
    expect(await consumer.closed).toMatchObject({ name: 'AmqpError' });
    expect(consuming.connection.state).toBe('open');
  });

  test('rejected and expired messages are dead-lettered, with the story', async () => {
    const { queue, send, listen } = await open();
    const dead = await queue();
    const name = await queue({ arguments: { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': dead } });
    const mourner = await listen(dead);
    await send(name, { body: 'stale', ttl: 20 }, { body: 'bad', headers: { kept: 1 } });
    await mourner.until(1);
    (await (await listen(name)).until(1))[0].reject();
    const [stale, bad] = (await mourner.until(2)).map(({ message }) => message);
    expect(bodies(mourner.got)).toEqual(['stale', 'bad']);
    expect([stale.ttl, bad.headers.kept]).toEqual([undefined, 1]);
    for (const [reason, message] of Object.entries({ expired: stale, rejected: bad })) {
      const story = protocol === '1.0' ? message.annotations : message.headers;
      expect(story).toMatchObject({ 'x-first-death-queue': name, 'x-last-death-reason': reason });
      const deaths = story['x-opt-deaths'] ?? story['x-death'];
      expect(deaths.map((death) => death.value ?? death)).toMatchObject([
        { queue: name, reason, count: 1, exchange: '', 'routing-keys': [name] },
      ]);
    }
  });

  test('a quorum queue counts deliveries, and gives up at its limit', async () => {
    const { session, queue, send, listen } = await open();
    const dead = await queue();
    const table = { 'x-delivery-limit': 2, 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': dead };
    const name = await queue({ type: 'quorum', arguments: table });
    const counts = [];
    const refuse = (delivery) => counts.push(delivery.deliveryCount) && delivery.requeue();
    await session.consume({ queue: name }, refuse, { settle: 'manual' });
    await send(name, 'poison');
    const [{ message }] = await (await listen(dead)).until(1);
    expect(counts).toEqual([0, 1, 2]);
    expect({ ...message.headers, ...message.annotations }['x-first-death-reason']).toBe('delivery_limit');
  });
}
