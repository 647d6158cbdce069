import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { startBroker } from '../../src/broker/index.js';
import { eventually, PROTOCOLS, proxied, QUICK, textOf, watched } from '../support/recovery.js';
import { useVirtualClock } from '../support/scripted-peer.js';
import { Peer091 } from '../support/scripted-peer-091.js';

const reasonsOf = (connection) => connection.health().problems.map(({ reason }) => reason);

describe.each(PROTOCOLS)('over %s', (protocol) => {
  let broker;
  beforeAll(async () => {
    broker = await startBroker();
  });
  afterAll(() => broker.close());

  test('a break shows as one problem, which JSON can hold', async () => {
    const { connection, session, sever, mend } = await proxied(broker.url, { protocol });
    await session.declareQueue('break');
    const consumer = await session.consume({ queue: 'break' }, () => {});
    await sever();
    expect(JSON.parse(JSON.stringify(connection.health()))).toMatchObject({
      ok: false,
      problems: [{ reason: 'recovering', message: expect.stringContaining('the connection is recovering') }],
    });
    await mend();
    await consumer.ready();
    expect(connection.health().ok).toBe(true);
    await connection.close();
    expect(reasonsOf(connection)).toEqual(['ended']);
  });

  test('a consumer whose queue is missing is recovering, and goes on when that is back', async () => {
    const { connection, session, errors } = await watched(broker.url, {
      protocol,
      recovery: { ...QUICK, refusalTimeout: 60_000 },
    });
    await session.declareQueue('missing');
    const loop = session.messages({ queue: 'missing' });
    await loop.ready();
    await session.deleteQueue('missing');
    await eventually(() => expect(errors.map(({ code }) => code)).toContain('NOT_FOUND'));
    expect(connection.health().problems).toMatchObject([
      { reason: 'recovering', message: expect.stringContaining("queue 'missing'") },
    ]);
    await session.declareQueue('missing');
    await (await session.publisher({ queue: 'missing' })).send({ body: 'back' });
    const { value: delivery } = await loop.next();
    expect([textOf(delivery), delivery.accept()]).toEqual(['back', true]);
    // The delivery can share a read with the broker's answer, and then comes a moment before the consumer is open.
    await eventually(() => expect(connection.health().ok).toBe(true));
  });

  test.each(['closed', 'replaced'])('a consumer that has ended is a problem until it is %s', async (how) => {
    const { connection, session } = await watched(broker.url, { protocol });
    await session.declareQueue('ends');
    const consumer = await session.consume({ queue: 'ends' }, () => {});
    await session.deleteQueue('ends');
    await consumer.closed;
    expect(connection.health().problems).toMatchObject([{ reason: 'ended', error: { code: 'NOT_FOUND' } }]);
    if (how === 'closed') await consumer.close();
    else await session.declareQueue('ends').then(() => session.consume({ queue: 'ends' }, () => {}));
    expect(connection.health().ok).toBe(true);
  });

  test('a consumer whose handler is from before a break takes nothing, says so, and then goes on', async () => {
    const { connection, session, bounce, errors } = await proxied(broker.url, { protocol });
    const { name: queue } = await session.declareQueue(`stuck-${protocol}`);
    await (await session.publisher({ queue })).send({ body: 'x' });
    const finishers = [];
    await session.consume({ queue }, () => new Promise((finish) => finishers.push(finish)));
    await eventually(() => expect(finishers).toHaveLength(1));
    await bounce();
    await eventually(() => expect(errors.at(-1).code).toBe('STALLED'));
    expect([reasonsOf(connection), (await session.checkQueue(queue)).messageCount]).toEqual([['stuck'], 1]);
    finishers[0]();
    await eventually(() => expect(finishers).toHaveLength(2));
    finishers[1]();
    expect(connection.health().ok).toBe(true);
  });
});

test('a handler is stuck after stuckAfter, and an alarm blocks', async () => {
  useVirtualClock();
  const peer = await Peer091.connected({ heartbeat: 0 });
  const { deliver } = await peer.consumer(await peer.session(), { stuckAfter: 5000 }, () => new Promise(() => {}));
  deliver('x');
  await peer.idle();
  await vi.advanceTimersByTimeAsync(5000);
  expect(reasonsOf(peer.connection)).toEqual([]);
  await vi.advanceTimersByTimeAsync(1);
  peer.send(0, 'connection.blocked', { reason: 'low on memory' });
  await peer.idle();
  expect(reasonsOf(peer.connection)).toEqual(['blocked', 'stuck']);
});
