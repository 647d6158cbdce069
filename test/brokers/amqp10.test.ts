import { randomBytes } from 'node:crypto';
import { expect } from 'vitest';
import { wire } from '../../src/index.js';
import { uniqueName } from '../support/brokers.js';
import { feature } from './feature.js';
import { all10, classic10, eventually, fails, rabbit10, range, take, texts } from './rig.js';

const only = [rabbit10];

feature('Manual credit and drain', all10, async (rig) => {
  const queue = await rig.queue();
  await rig.send(queue, 'a', 'b', 'c');
  const seen = [];
  const session = await rig.session();
  const consumer = await session.consume({ queue }, (each) => void seen.push(...texts([each])), { credit: 'manual' });
  consumer.grant(10);
  await consumer.drain();
  await eventually(() => seen).toEqual(['a', 'b', 'c']);
  await rig.send(queue, '1', '2', '3', '4', '5');
  if (rig.isRabbit) expect(await consumer.echo()).toEqual({ credit: 0, available: 5 });
  consumer.grant(2);
  await eventually(() => seen).toEqual(['a', 'b', 'c', '1', '2']);
  expect(texts(await rig.receive(queue, 3))).toEqual(['3', '4', '5']);
  expect(seen).toHaveLength(5);
  consumer.grant(4);
  await consumer.drain();
});

feature('Echo', only, async (rig) => {
  const queue = await rig.queue();
  const session = await rig.session();
  const consumer = await session.consume({ queue }, () => {}, { credit: 'manual' });
  consumer.grant(7);
  expect(await consumer.echo()).toMatchObject({ credit: 7 });
});

feature('a paused consumer leaves messages to others', all10, async (rig) => {
  const queue = await rig.queue();
  const session = await rig.session();
  const consumer = await session.consume({ queue }, () => {});
  consumer.pause();
  const publisher = await session.publisher({ queue });
  for (const body of ['a', 'b']) await publisher.send({ body });
  expect(texts(await rig.receive(queue, 2))).toEqual(['a', 'b']);
});

feature('`modified` counts a failed attempt', all10, async (rig) => {
  const queue = await rig.queue({ type: 'quorum' });
  await rig.send(queue, 'x');
  const stream = (await rig.session()).messages({ queue });
  (await take(stream))[0].modify({ failed: true });
  expect((await take(stream))[0]).toMatchObject({ redelivered: true, deliveryCount: 1 });
});

feature('`modified` with annotations', only, async (rig) => {
  const dead = await rig.queue();
  const toDead = { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': dead };
  const queue = await rig.queue({ type: 'quorum', arguments: toDead });
  await rig.send(queue, 'x');
  const stream = (await rig.session()).messages({ queue });
  (await take(stream))[0].modify({ annotations: { 'x-opt-why': 'busy' } });
  const [again] = await take(stream);
  expect(again.message.annotations).toMatchObject({ 'x-opt-why': 'busy' });
  again.modify({ undeliverableHere: true, annotations: { 'x-opt-why': 'hopeless' } });
  expect((await rig.receive(dead))[0].message.annotations).toMatchObject({ 'x-opt-why': 'hopeless' });
});

feature('Value, sequence and several data bodies', all10, async (rig) => {
  const queue = await rig.queue();
  const value = { list: [1, 'two', null], when: new Date(5), id: wire.ulong(7) };
  const sequence = [[1, 2], ['three']];
  const data = [Buffer.from('ab'), Buffer.from('cd')];
  await rig.send(queue, { value }, { value: 'text' }, { value: null }, { sequence }, { data });
  const [map, text, nothing, lists, parts] = (await rig.receive(queue, 5)).map(({ message }) => message);
  expect(map.value).toEqual({ ...value, id: 7 });
  expect([text.value, text.body.toString(), nothing.value, nothing.body.length]).toEqual(['text', 'text', null, 0]);
  expect(lists.sequence).toEqual(sequence);
  expect([parts.data, parts.body.toString()]).toEqual([data, 'abcd']);
});

feature('Annotations and footer', all10, async (rig) => {
  const queue = await rig.queue();
  const sections = { annotations: { 'x-opt-note': 'kept' }, footer: { 'x-opt-sum': Buffer.from([1, 2]) } };
  await rig.send(queue, { body: 'x', deliveryAnnotations: { 'x-opt-hop': 1 }, ...sections });
  const [{ message }] = await rig.receive(queue);
  expect(message.toObject()).toMatchObject({ body: Buffer.from('x'), ...sections });
});

feature('Anonymous relay', all10, async (rig) => {
  const session = await rig.session();
  const streams = [session.messages({ queue: await rig.queue() }), session.messages({ queue: await rig.queue() })];
  const relay = await session.publisher({ address: null });
  for (const stream of streams) {
    await stream.ready();
    await relay.send({ to: stream.address, body: stream.queue });
    expect(texts(await take(stream))).toEqual([stream.queue]);
  }
  await fails(relay.send({ body: 'to nobody' }), 'INVALID_ARGUMENT');
});

feature('Dynamic sources', all10, async (rig) => {
  const inbox = (await rig.session()).messages({ dynamic: true });
  await inbox.ready();
  const other = await (await rig.connect()).openSession();
  await (await other.publisher({ address: inbox.address })).send({ body: 'direct' });
  await (await other.publisher({ address: null })).send({ to: inbox.address, body: 'relayed' });
  expect(texts(await take(inbox, 2))).toEqual(['direct', 'relayed']);
});

feature('Dynamic targets', all10, async (rig) => {
  const session = await rig.session();
  const publisher = await session.publisher({ dynamic: true });
  await publisher.send({ body: 'x' });
  expect(texts(await take(session.messages({ address: publisher.address })))).toEqual(['x']);
});

feature('an address goes out unchanged, with the link’s name and properties', all10, async (rig) => {
  const queue = await rig.queue();
  const address = { rabbitmq: `/queues/${queue}`, activemq: `queue://${queue}`, artemis: queue }[rig.broker.name];
  const { session, sent } = await rig.traced();
  const node = { address, capabilities: ['queue'] };
  await (await session.publisher(node, { name: 'out', properties: { team: 'blue' } })).send({ body: 'x' });
  expect(sent('attach')).toMatchObject([{ name: 'out', target: node, properties: { team: 'blue' } }]);
  expect(texts(await take(session.messages(node)))).toEqual(['x']);
});

feature('The peer’s frame size is obeyed', all10, async (rig) => {
  const queue = await rig.queue();
  const { connection, session, events, received } = await rig.traced({ frameSize: 2 ** 20 });
  const body = randomBytes(2_000_000);
  await (await session.publisher({ queue })).send({ body });
  const limit = Math.min(received('open')[0].maxFrameSize, 2 ** 20);
  expect([connection.frameSize, Math.max(...events.map(({ size }) => size))]).toEqual([limit, limit]);
  expect((await rig.receive(queue))[0].message.body.equals(body)).toBe(true);
});

feature('the smallest frames carry a message both ways', all10, async (rig) => {
  const queue = await rig.queue();
  const session = await (await rig.connect({ frameSize: 512 })).openSession();
  const message = { body: randomBytes(20_000), headers: { long: 'x'.repeat(2000) } };
  await (await session.publisher({ queue })).send(message);
  expect((await take(session.messages({ queue })))[0].message.toObject()).toMatchObject(message);
});

feature('The peer’s message size limit is obeyed', only, async (rig) => {
  const queue = await rig.queue();
  const publisher = await (await rig.session()).publisher({ queue });
  await fails(publisher.send({ body: Buffer.alloc(17 * 2 ** 20) }), 'LIMIT_EXCEEDED');
  await publisher.send({ body: 'small' });
  expect([await rig.contents(queue), rig.errors]).toEqual([['small'], []]);
});

feature('a management request too large for a frame is refused before it is sent', only, async (rig) => {
  const { session, received } = await rig.traced({ frameSize: 512 });
  await fails(session.declareQueue(uniqueName(), { arguments: { note: 'x'.repeat(600) } }), 'LIMIT_EXCEEDED');
  await fails(session.checkQueue(uniqueName()), 'NOT_FOUND');
  expect(received('end')).toEqual([]);
});

async function filledStream(rig) {
  const queue = await rig.queue({ type: 'stream' });
  // One at a time, so that each is a chunk of its own for the Bloom filter.
  for (const index of range(4)) {
    const colour = index % 2 === 0 ? 'red' : 'blue';
    const annotations = { 'x-stream-filter-value': colour };
    await rig.send(queue, { body: String(index), subject: colour, headers: { index }, annotations });
  }
  const session = await rig.session();
  return async (filter, count) => texts(await take(session.messages({ queue }, { offset: 'first', filter }), count));
}

feature('Stream filters: property, SQL and Bloom', only, async (rig) => {
  const read = await filledStream(rig);
  expect(await read({ properties: { subject: 'blue' } }, 2)).toEqual(['1', '3']);
  expect(await read({ headers: { index: 2 } }, 1)).toEqual(['2']);
  expect(await read({ properties: { subject: 'blue' }, headers: { index: 3 } }, 1)).toEqual(['3']);
  expect(await read({ sql: "index > 0 AND p.subject = 'red'" }, 1)).toEqual(['2']);
  expect(await read({ values: ['blue'], matchUnfiltered: false }, 2)).toEqual(['1', '3']);
});

feature('a filter that the broker would drop or ignore is an error', only, async (rig) => {
  const read = await filledStream(rig);
  const dropped = [
    { sql: 'this is not ( sql' },
    { properties: { 'no-such-field': 1 } },
    { sql: 'index = 1', headers: { index: 2 } },
    { selector: 'index = 1' },
    { custom: { mine: wire.described('example:mine', 1) } },
  ];
  for (const filter of dropped) await fails(read(filter, 1), 'UNSUPPORTED');
  const session = await rig.session();
  for (const type of ['classic', 'quorum']) {
    const queue = await rig.queue({ type });
    await fails(
      session.consume({ queue }, () => {}, { filter: { sql: 'index = 1' } }),
      'UNSUPPORTED',
    );
  }
});

feature('what RabbitMQ lacks over 1.0 is refused', only, async (rig) => {
  const queue = await rig.queue();
  const session = await rig.session();
  await fails(rig.session({ transactional: true }), 'UNSUPPORTED');
  await fails(session.get(queue), 'UNSUPPORTED');
  await fails(session.deleteQueue(queue, { ifEmpty: true }), 'UNSUPPORTED');
  await fails(
    session.consume({ exchange: 'amq.topic' }, () => {}),
    'UNSUPPORTED',
  );
  for (const options of [{ browse: true }, { subscription: 'mine' }, { settleSecond: true }]) {
    await fails(
      session.consume({ queue }, () => {}, options),
      'UNSUPPORTED',
    );
  }
  const publisher = await session.publisher({ queue });
  await fails(publisher.send({ body: '', appId: 'x' }), 'INVALID_ARGUMENT');
  await fails(publisher.send({ body: '', annotations: { reserved: 1 } }), 'INVALID_ARGUMENT');
});

feature('where a transfer cannot be aborted, it is finished and in doubt', [rabbit10, classic10], async (rig) => {
  const queue = await rig.queue();
  // More frames than the broker's window holds, so that it is still being written.
  const body = Buffer.alloc(9 * 2 ** 20);
  const publisher = await (await (await rig.connect({ frameSize: 512 })).openSession()).publisher({ queue });
  await publisher.send({ body: 'x' });
  const controller = new AbortController();
  const sending = publisher.send({ body }, { signal: controller.signal });
  controller.abort();
  await fails(sending, 'IN_DOUBT');
  await publisher.send({ body: 'after' });
  expect((await rig.contents(queue)).map(({ length }) => length)).toEqual([1, body.length, 5]);
});
