import { afterAll, expect } from 'vitest';
import { startRabbit, uniqueName } from '../support/brokers.js';
import { feature } from './feature.js';
import { eventually, fails, rabbit091, rabbits, range, take, texts } from './rig.js';

const only = [rabbit091];

/** A node of this file's own, since an alarm would stop everyone on the shared one. */
let node;
afterAll(() => node?.stop());

feature('Get', only, async (rig) => {
  const queue = await rig.queue();
  await rig.send(queue, '', 'x', 'no ack');
  const session = await rig.session();
  const [empty, x] = [await session.get(queue), await session.get(queue)];
  expect([empty.message.body, x.message.body]).toEqual([Buffer.alloc(0), Buffer.from('x')]);
  const unacknowledged = await session.get(queue, { settle: 'none' });
  expect([...texts([unacknowledged]), unacknowledged.accept()]).toEqual(['no ack', false]);
  expect(await session.get(queue)).toBeUndefined();
  expect([empty.accept(), x.requeue()]).toEqual([true, true]);
  await session.close();
  expect(await rig.contents(queue)).toEqual(['x']);
});

feature('an empty body and the next come back as returns', only, async (rig) => {
  const publisher = await (await rig.session()).publisher({ queue: uniqueName() });
  await Promise.all(['', 'x'].map((body) => fails(publisher.send({ body }), 'UNROUTABLE', { brokerCode: 312 })));
});

feature('bodies are cut exactly at the frame size, and only an oversized header fails', only, async (rig) => {
  const queue = await rig.queue();
  const { session, sent } = await rig.traced({ frameSize: 131_072 });
  const publisher = await session.publisher({ queue });
  const totals = [];
  for (const size of [131_063, 131_064, 131_065]) {
    await publisher.send({ body: Buffer.alloc(size) });
    totals.push(sent('body').length);
  }
  expect(totals).toEqual([1, 2, 4]);
  const sending = publisher.send({ body: '', headers: { large: 'x'.repeat(200_000) } });
  await expect(sending).rejects.toThrow(/headers.*131072/);
  await publisher.send({ body: 'small' });
  expect(sent('basic.publish')).toHaveLength(4);
  expect((await rig.contents(queue)).map(({ length }) => length)).toEqual([131_063, 131_064, 131_065, 5]);
});

feature('Recover', only, async (rig) => {
  const queue = await rig.queue();
  await rig.send(queue, 'a', 'b');
  const session = await rig.session();
  const stream = session.messages({ queue });
  const [a, b] = await take(stream, 2);
  a.accept();
  await session.recover();
  expect(b.accept()).toBe(false);
  const [again] = await take(stream);
  expect([...texts([again]), again.redelivered, again.accept()]).toEqual(['b', true, true]);
  await session.close();
  expect(await rig.contents(queue)).toEqual([]);
});

feature('A prefetch shared by a session’s consumers', only, async (rig) => {
  const queue = await rig.queue();
  const session = await rig.session();
  await session.qos(3);
  const held = [];
  for (const _ of range(2)) await session.consume({ queue }, (each) => void held.push(each), { settle: 'manual' });
  await rig.send(queue, ...range(10).map(String));
  await eventually(() => held.length).toBe(3);
  expect((await session.checkQueue(queue)).messageCount).toBe(7);
  await session.qos(0);
  await eventually(() => held.length).toBe(10);
});

feature('channel flow is answered, or refused in the broker’s words', only, async (rig) => {
  const session = await rig.session();
  await session.flow(true);
  await fails(session.flow(false), 'UNSUPPORTED', { brokerCode: 540 });
});

feature('Exclusive consumers', only, async (rig) => {
  const queue = await rig.queue();
  const [first, second] = [await rig.session(), await rig.session()];
  const holder = await first.consume({ queue }, () => {}, { exclusive: true });
  await fails(
    second.consume({ queue }, () => {}),
    'ACCESS_REFUSED',
    { retryable: true },
  );
  await holder.close();
  await second.consume({ queue }, () => {});
});

feature('Consumer arguments and names', only, async (rig) => {
  const queue = await rig.queue();
  const { session, received } = await rig.traced();
  const takers = [];
  await session.consume({ queue }, () => void takers.push('plain'));
  await session.consume({ queue }, () => void takers.push('eager'), { name: 'eager', arguments: { 'x-priority': 3 } });
  await rig.send(queue, 'a', 'b');
  await eventually(() => takers).toEqual(['eager', 'eager']);
  expect(received('basic.deliver')[0].consumerTag).toBe('eager');
});

feature('Deleting only if empty or unused', only, async (rig) => {
  const [queue, exchange] = [await rig.queue(), await rig.exchange()];
  const session = await rig.session();
  await session.bindQueue({ queue, exchange });
  await rig.send(queue, 'kept');
  await fails(session.deleteQueue(queue, { ifEmpty: true }), 'PRECONDITION_FAILED');
  await fails(session.deleteExchange(exchange, { ifUnused: true }), 'PRECONDITION_FAILED');
  const consumer = await session.consume({ queue }, () => {}, { settle: 'manual' });
  await fails(session.deleteQueue(queue, { ifUnused: true }), 'PRECONDITION_FAILED');
  await consumer.close();
  await session.deleteQueue(queue, { ifUnused: true });
  await session.deleteExchange(exchange, { ifUnused: true });
});

feature('a commit says that some of its messages reached no queue', only, async (rig) => {
  const queue = await rig.queue();
  const session = await rig.session({ transactional: true });
  const publisher = await session.publisher({ exchange: '' });
  for (const key of [queue, uniqueName()]) await publisher.send({ key, body: 'x' });
  await fails(session.commit(), 'UNROUTABLE');
  await publisher.send({ key: uniqueName(), body: 'rolled back' });
  await session.rollback();
  await session.commit();
  expect(await rig.contents(queue)).toEqual(['x']);
});

feature('what only 1.0 has is refused', only, async (rig) => {
  const queue = await rig.queue();
  const session = await rig.session();
  const publisher = await session.publisher({ queue });
  await fails(publisher.send({ body: '', subject: 'x' }), 'INVALID_ARGUMENT');
  await fails(publisher.send({ body: '', headers: { at: new Date(1500) } }), 'INVALID_ARGUMENT');
  await fails(session.publisher({ dynamic: true }), 'UNSUPPORTED');
  await fails(
    session.consume({ queue }, () => {}, { filter: { selector: 'a = 1' } }),
    'INVALID_ARGUMENT',
  );
  await fails((await session.consume({ queue }, () => {})).drain(), 'UNSUPPORTED');
});

feature(
  'Publishers wait out a resource alarm',
  rabbits,
  async (rig) => {
    node ??= await startRabbit();
    const reasons = [];
    const connection = await rig.connect({ onBlocked: (reason) => reasons.push(reason) }, node.url);
    const session = await connection.openSession();
    await session.declareQueue('jobs');
    const publisher = await session.publisher({ queue: 'jobs' });
    await node.setMemoryAlarm(true);
    const sends = [publisher.send({ body: 'first' })];
    await eventually(() => publisher.heldBy).toBe('alarm');
    if (rig.protocol === '0-9-1') expect(connection.blocked).toBe('low on memory');
    sends.push(publisher.send({ body: 'second' }));
    expect(publisher.waiting).toBeGreaterThan(0);
    await node.setMemoryAlarm(false);
    await Promise.all(sends);
    expect(reasons).toEqual(rig.protocol === '0-9-1' ? ['low on memory', undefined] : []);
    expect(await session.deleteQueue('jobs')).toBe(2);
    await connection.close();
  },
  true,
);
