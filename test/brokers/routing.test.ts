import { expect } from 'vitest';
import { uniqueName } from '../support/brokers.js';
import { feature } from './feature.js';
import { artemis10, eventually, fails, rabbit091, rabbits, range, texts } from './rig.js';

const outcomeOf = (sending) =>
  sending.then(
    () => 'accepted',
    ({ code }) => code,
  );

/** A queue, and an exchange that routes to it only by `binding`. */
async function route(rig, type, binding, queueOptions = {}) {
  const [exchange, queue] = [await rig.exchange({ type }), await rig.queue(queueOptions)];
  const session = await rig.session();
  await session.bindQueue({ queue, exchange, ...binding });
  return { exchange, queue, session, publisher: await session.publisher({ exchange }) };
}

feature('Declaring, checking, purging and deleting queues', [...rabbits, artemis10], async (rig) => {
  const session = await rig.session();
  const name = `${uniqueName()} é/%2F&;=+'"()!${rig.isRabbit ? '?#*' : ''}`;
  await fails(session.checkQueue(name), 'NOT_FOUND', { retryable: false });
  await rig.queue({}, name);
  await rig.send(name, 'a', 'b');
  expect(await session.declareQueue(name)).toEqual({ name, messageCount: 2, consumerCount: 0 });
  await fails(session.declareQueue(name, { durable: false }), 'PRECONDITION_FAILED');
  if (rig.isRabbit) await fails(session.declareQueue('amq.mine'), 'ACCESS_REFUSED');
  expect(await session.purgeQueue(name)).toBe(2);
  await rig.send(name, 'c');
  expect(await session.checkQueue(name)).toEqual({ name, messageCount: 1, consumerCount: 0 });
  expect(await session.deleteQueue(name)).toBe(1);
  await fails(session.checkQueue(name), 'NOT_FOUND');
  await fails(session.purgeQueue(name), 'NOT_FOUND');
  expect(await session.deleteQueue(name)).toBe(0);
});

feature('Exclusive, auto-delete and unnamed queues', rabbits, async (rig) => {
  const owner = await rig.connect();
  const [session, other] = [await owner.openSession(), await rig.session()];
  const exists = (name) =>
    other.checkQueue(name).then(
      () => 'yes',
      ({ code }) => code,
    );
  const { name } = await session.declareQueue('', { exclusive: true });
  await fails(
    other.declareQueue(name, { exclusive: true }),
    name.startsWith('amq.') ? 'ACCESS_REFUSED' : 'RESOURCE_LOCKED',
  );
  await fails(
    other.consume({ queue: name }, () => {}),
    'RESOURCE_LOCKED',
  );
  const passing = await session.declareQueue('', { autoDelete: true });
  await (await session.consume({ queue: passing.name }, () => {})).close();
  await eventually(() => exists(passing.name)).toBe('NOT_FOUND');
  await owner.close();
  await eventually(() => exists(name)).toBe('NOT_FOUND');
});

feature('Declaring, checking and deleting exchanges', rabbits, async (rig) => {
  const session = await rig.session();
  const name = await rig.exchange({ type: 'topic' }, `${uniqueName()} é/%2F?#&;=+`);
  await session.checkExchange(name);
  await session.declareExchange(name, { type: 'topic' });
  await fails(session.declareExchange(name, { type: 'fanout' }), 'PRECONDITION_FAILED');
  await session.checkExchange(await rig.exchange({ internal: true }));
  await session.deleteExchange(name);
  await fails(session.checkExchange(name), 'NOT_FOUND');
});

feature('an unknown exchange type is refused, and the session goes on', rabbits, async (rig) => {
  const session = await rig.session();
  const refusal = { retryable: false, brokerText: expect.stringContaining('exchange type') };
  await expect(session.declareExchange(uniqueName(), { type: 'none-such' })).rejects.toMatchObject(refusal);
  await session.checkExchange('amq.topic');
});

feature('Binding and unbinding, with arguments too', rabbits, async (rig) => {
  const bindings = [
    ['direct', { key: 'a b/é;=&+%' }, { key: 'a b/é;=&+%' }],
    ['fanout', {}, {}],
    ['headers', { arguments: { 'x-match': 'all', size: 7, kind: 'é' } }, { headers: { size: 7, kind: 'é' } }],
    ['headers', { key: 'a b+c', arguments: { large: 2 ** 40, on: true } }, { headers: { large: 2 ** 40, on: true } }],
  ];
  for (const [type, binding, fields] of bindings) {
    const { exchange, queue, session, publisher } = await route(rig, type, binding);
    await publisher.send({ body: 'bound', ...fields });
    await session.unbindQueue({ queue, exchange, ...binding });
    await fails(publisher.send({ body: 'unbound', ...fields }), 'UNROUTABLE');
    await session.unbindQueue({ queue, exchange, ...binding });
    expect(await rig.contents(queue)).toEqual(['bound']);
  }
});

feature('a binding to what does not exist is refused', rabbits, async (rig) => {
  const session = await rig.session();
  await fails(session.bindQueue({ queue: uniqueName(), exchange: 'amq.topic' }), 'NOT_FOUND');
  await fails(session.bindQueue({ queue: await rig.queue(), exchange: uniqueName() }), 'NOT_FOUND');
});

feature('Exchange-to-exchange bindings', rabbits, async (rig) => {
  const { exchange: destination, queue, session } = await route(rig, 'fanout', {});
  const binding = { source: await rig.exchange({ type: 'topic' }), destination, key: 'order.*' };
  const publisher = await session.publisher({ exchange: binding.source, key: 'order.new' });
  await session.bindExchange(binding);
  await publisher.send({ body: 'forwarded' });
  await session.unbindExchange(binding);
  await fails(publisher.send({ body: 'stranded' }), 'UNROUTABLE');
  expect(await rig.contents(queue)).toEqual(['forwarded']);
});

feature('A routing key for each message', rabbits, async (rig) => {
  const { exchange, queue, publisher } = await route(rig, 'topic', { key: '#' });
  const keys = ['a.b', '', 'é/%2F', 'a.b'];
  for (const key of keys) await publisher.send({ key, body: key });
  const deliveries = await rig.receive(queue, keys.length);
  expect(deliveries.map((each) => [each.exchange, each.routingKey])).toEqual(keys.map((key) => [exchange, key]));
});

feature('Unroutable messages are reported, one by one', rabbits, async (rig) => {
  // A quorum queue confirms late, so that returns overtake the confirms of earlier messages.
  const { queue, publisher } = await route(rig, 'direct', { key: 'in' }, { type: 'quorum' });
  const keys = range(900).map((index) => (index % 3 === 1 || index % 7 === 0 ? 'out' : 'in'));
  const outcomes = await Promise.all(
    keys.map((key, index) => outcomeOf(publisher.send({ key, body: 'x'.repeat(index % 2) }))),
  );
  expect(outcomes).toEqual(keys.map((key) => (key === 'in' ? 'accepted' : 'UNROUTABLE')));
  expect(await rig.contents(queue)).toHaveLength(keys.filter((key) => key === 'in').length);
});

feature('a headers exchange’s unroutable messages are told from the rest', rabbits, async (rig) => {
  const { publisher } = await route(rig, 'headers', { arguments: { wanted: true } }, { type: 'quorum' });
  const wants = range(300).map((index) => index % 3 !== 0);
  const sends = wants.map((wanted) => outcomeOf(publisher.send({ body: 'same', headers: { wanted } })));
  expect(await Promise.all(sends)).toEqual(wants.map((wanted) => (wanted ? 'accepted' : 'UNROUTABLE')));
});

async function copiedOutcomes(rig, header, bodyOf) {
  const { publisher } = await route(rig, 'direct', { key: 'in' }, { type: 'quorum' });
  const keys = range(300).map((index) => (index % 3 === 0 ? 'out' : 'in'));
  const send = (key, index) => publisher.send({ key: 'nowhere', body: bodyOf(index), headers: { [header]: [key] } });
  const outcomes = await Promise.all(keys.map(send).map(outcomeOf));
  return new Set(outcomes.map((outcome, index) => `${keys[index]} ${outcome}`));
}

feature('messages routed by a CC header are told apart', [rabbit091], async (rig) => {
  expect(await copiedOutcomes(rig, 'CC', () => 'same')).toEqual(new Set(['in accepted', 'out UNROUTABLE']));
});

feature('messages routed by a BCC header may be in doubt, but are never misreported', [rabbit091], async (rig) => {
  for (const bodyOf of [String, () => 'same']) {
    const verdicts = await copiedOutcomes(rig, 'BCC', bodyOf);
    expect(verdicts).not.toContain('out accepted');
    expect(verdicts).not.toContain('in UNROUTABLE');
  }
});

feature('a return that has lost its BCC is not taken for another message’s', [rabbit091], async (rig) => {
  const { publisher } = await route(rig, 'direct', { key: 'in' });
  const sends = [{ a: 1, BCC: ['out'] }, { a: 1 }].map((headers) => publisher.send({ body: 'same', headers }));
  expect(await Promise.all(sends.map(outcomeOf))).not.toContain('accepted');
});

feature('nothing is accepted once its queue has been deleted in mid-flight', rabbits, async (rig) => {
  for (const viaExchange of [true, false]) {
    const { queue, session, publisher: routed } = await route(rig, 'fanout', {});
    const publisher = viaExchange ? routed : await session.publisher({ queue });
    const burst = () => range(500).map(() => outcomeOf(publisher.send({ body: 'same' })));
    const before = burst();
    await before[0];
    const deleting = session.deleteQueue(queue);
    const during = burst();
    await deleting;
    const after = await Promise.all(burst());
    expect(await before[0]).toBe('accepted');
    expect(after).not.toContain('accepted');
    expect(await Promise.all([...before, ...during])).toHaveLength(1000);
  }
});

feature('a binding removed in mid-flight leaves every accepted message in the queue', rabbits, async (rig) => {
  const { exchange, queue, session, publisher } = await route(rig, 'fanout', {}, { type: 'quorum' });
  // Alike in size and in their first hundred bytes.
  const bodies = range(3000).map((index) => String(index).padStart(110, '.'));
  const sends = bodies.map((body) => outcomeOf(publisher.send({ body })));
  await sends[0];
  await session.unbindQueue({ queue, exchange });
  const outcomes = await Promise.all(sends);
  const queued = new Set(await rig.contents(queue));
  const verdicts = new Set(bodies.map((body, index) => `${outcomes[index]} ${queued.has(body) ? 'queued' : 'absent'}`));
  expect(verdicts).toContain('accepted queued');
  expect(verdicts).not.toContain('accepted absent');
  expect(verdicts).not.toContain('UNROUTABLE queued');
});

feature('A full queue’s refusal is reported', rabbits, async (rig) => {
  const queue = await rig.queue({ arguments: { 'x-max-length': 1, 'x-overflow': 'reject-publish' } });
  const publisher = await (await rig.session()).publisher({ queue });
  await publisher.send({ body: 'fits' });
  await fails(publisher.send({ body: 'does not' }), 'REFUSED', { retryable: true });
  expect(texts(await rig.receive(queue))).toEqual(['fits']);
});
