import { expect, test } from 'vitest';
import type { Site } from '../support/site.js';
import { fails, range, take, texts } from './rig.js';

/** Where Qpid Broker-J departs from the others. These run within the matrix, which has it started. */
export function qpidDifferences(site: Site) {
  test('Qpid is recognised', async () => {
    expect((await site.open()).connection.broker.kind).toBe('qpid');
  });

  test('a message expires after its ttl, and no sooner, as the other protocol sees it too', async () => {
    const queue = await site.queue([
      { body: 'brief', ttl: 1 },
      { body: 'lasting', ttl: 600_000 },
    ]);
    const { session } = await site.open({ protocol: site.protocol === '1.0' ? '0-9-1' : '1.0' });
    const { message } = (await session.messages({ queue }).next()).value;
    expect([String(message.body), Math.round(message.ttl / 100_000)]).toEqual(['lasting', 6]);
  });

  test('each send to a missing queue is unroutable, and its neighbours are confirmed', async () => {
    const [queue, missing] = [await site.queue(), site.name()];
    const publisher = await (await site.open()).session.publisher({ exchange: '' });
    const keys = range(60).map((n) => (n % 3 === 0 ? missing : queue));
    const outcomes = await Promise.allSettled(keys.map((key) => publisher.send({ key, body: 'alike' })));
    expect(outcomes.map(({ reason }) => reason?.code)).toEqual(
      keys.map((key) => (key === missing ? 'UNROUTABLE' : undefined)),
    );
    await publisher.send({ key: missing, body: 'unheard' }, { mandatory: false });
    expect(await site.left(queue)).toHaveLength(40);
  });

  test("a full queue's refusal is reported as one", async () => {
    const queue = site.name();
    const limit = { maximumQueueDepthMessages: 1, overflowPolicy: 'REJECT' };
    await (await site.open({ protocol: '0-9-1' })).session.declareQueue(queue, { arguments: limit });
    const publisher = await (await site.open()).session.publisher({ queue });
    await publisher.send({ body: 'fits' });
    await fails(publisher.send({ body: 'does not' }), 'REFUSED', { retryable: true });
  });

  test("RabbitMQ's queue arguments are refused, and the connection lasts", async () => {
    const { connection, session, errors } = await site.open();
    const declared = session.declareQueue(site.name(), { arguments: { 'x-max-length': 5 } });
    await fails(declared, 'UNSUPPORTED', { message: expect.stringContaining("'x-max-length'") });
    await session.declareQueue(site.name(), { type: 'classic' });
    expect([connection.state, errors]).toEqual(['open', []]);
  });

  test('a rejected message comes again, on a queue with no delivery limit', async () => {
    const queue = await site.queue(['again']);
    const stream = (await site.open()).session.messages({ queue });
    (await stream.next()).value.reject();
    await stream.close();
    expect(await site.left(queue)).toEqual(['again']);
  });

  test('all that a consumer holds goes back when it closes, though its session stays open', async () => {
    const queue = await site.queue(['a', 'b', 'c', 'd']);
    const stream = (await site.open()).session.messages({ queue });
    await take(stream, 4);
    await stream.close();
    expect(texts(await site.take(queue, 4)).sort()).toEqual(['a', 'b', 'c', 'd']);
  });

  test('an offset, which it would ignore, is refused', async () => {
    const { session } = await site.open();
    await fails(session.messages({ queue: await site.queue() }, { offset: 'first' }).ready(), 'UNSUPPORTED');
  });

  if (site.protocol === '0-9-1') only091(site);
  else only10(site);
}

function only091(site: Site) {
  test('transactions are refused, with the way out', async () => {
    const opening = (await site.open()).connection.openSession({ transactional: true });
    await fails(opening, 'UNSUPPORTED', { message: expect.stringContaining('use 1.0') });
  });

  test('exchanges route, are bound only to queues, and may be unbound and deleted twice', async () => {
    const [queue, exchange] = [await site.queue(), site.name()];
    const { session, errors } = await site.open();
    await session.declareExchange(exchange, { type: 'topic' });
    await session.bindQueue({ queue, exchange, key: 'a.*' });
    await site.send({ exchange, key: 'a.b' }, ['routed']);
    await fails(session.bindExchange({ source: 'amq.topic', destination: exchange }), 'UNSUPPORTED');
    for (const _ of range(2)) await session.unbindQueue({ queue, exchange, key: 'a.*' });
    await fails(site.send({ exchange, key: 'a.b' }, ['unbound']), 'UNROUTABLE');
    for (const _ of range(2)) await session.deleteExchange(exchange);
    expect([await site.left(queue), errors]).toEqual([['routed'], []]);
  });
}

function only10(site: Site) {
  test('a rollback gives a message back, and a commit takes it', async () => {
    const queue = await site.queue(['job']);
    const session = await (await site.open()).connection.openSession({ transactional: true });
    const stream = session.messages({ queue });
    for (const end of ['rollback', 'commit']) {
      (await take(stream))[0].accept();
      await session[end]();
    }
    await session.close();
    expect(await site.left(queue)).toEqual([]);
  });

  test('a name with a slash is refused, and one with a backslash is managed', async () => {
    const { session } = await site.open();
    await fails(session.publisher({ queue: 'a/b' }), 'INVALID_ARGUMENT');
    await fails(session.declareQueue('a/b'), 'INVALID_ARGUMENT');
    const queue = `${site.name()}\\ é`;
    await session.declareQueue(queue);
    await site.send({ queue }, ['a']);
    expect(await session.deleteQueue(queue)).toBe(1);
  });

  test('a delivery time given as a Date holds a message back, on a queue that holds', async () => {
    const queue = site.name();
    await (await site.open({ protocol: '0-9-1' })).session.declareQueue(queue, {
      arguments: { holdOnPublishEnabled: true },
    });
    const annotations = { 'x-opt-delivery-time': new Date(Date.now() + 3_600_000) };
    await site.send({ queue }, [{ body: 'later', annotations }, 'now']);
    expect(await site.left(queue)).toEqual(['now']);
  });

  test('an exchange accepts a message that reaches no queue, so there is no knowing', async () => {
    await expect(site.send({ exchange: 'amq.direct', key: site.name() }, ['lost'])).resolves.toBeUndefined();
  });
}
