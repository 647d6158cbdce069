import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import { startBroker } from '../../src/broker/index.js';
import { connect } from '../../src/index.js';

describe.each(['0-9-1', '1.0'])('on %s', (protocol) => {
  let broker;
  let connection;
  let session;
  let publisher;
  let onError;

  beforeEach(async () => {
    broker = await startBroker();
    onError = () => {};
    const url = broker.url.replace(/\/\/(.*@)?/, '//me:s3cr3t@');
    connection = await connect(url, { protocol, onError: (error) => onError(error) });
    session = await connection.openSession();
    await session.declareQueue('q', { type: 'quorum' });
    publisher = await session.publisher({ queue: 'q' });
  });

  afterEach(async () => {
    await connection.close();
    await broker.close();
  });

  async function takeOne() {
    for await (const delivery of session.messages({ queue: 'q' }, { prefetch: 1 })) {
      delivery.accept();
      return delivery;
    }
  }

  test('a misspelt field or a flag that is not a boolean is refused', async () => {
    const invalid = { code: 'INVALID_ARGUMENT' };
    await expect(publisher.send({ body: 'x', routingKey: 'k' })).rejects.toThrow('no field "routingKey"');
    await expect(publisher.send(Buffer.from('x'))).rejects.toThrow('must be an object');
    await expect(session.publisher({ queue: 'q' }, { confirm: null })).rejects.toMatchObject(invalid);
    await expect(connection.openSession({ transactional: 'false' })).rejects.toMatchObject(invalid);
    await expect(session.declareQueue('r', { arguments: new Map() })).rejects.toMatchObject(invalid);
    await expect(publisher.send({ body: 'x' }, { signal: new AbortController() })).rejects.toMatchObject(invalid);
    expect(await session.checkQueue('q')).toMatchObject({ messageCount: 0 });
  });

  test('a spread of a received message is sent on whole', async () => {
    await publisher.send({ body: 'first', messageId: 'id' });
    await publisher.send({ ...(await takeOne()).message, body: 'second' });
    const { message } = await takeOne();
    expect([message.messageId, String(message.body)]).toEqual(['id', 'second']);
  });

  test('no handle shows the password, however deeply it is inspected', async () => {
    await publisher.send({ body: 'x' });
    const delivery = await takeOne();
    const consumer = await session.consume({ queue: 'q' }, () => {});
    const reached = new Set([connection, session, publisher, consumer, delivery]);
    for (const value of reached) {
      if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) continue;
      const inside = value instanceof Map || value instanceof Set ? value : Object.values(value);
      for (const each of inside) reached.add(each);
    }
    expect(reached.size).toBeGreaterThan(100);
    expect([...reached].filter((value) => typeof value === 'string' && value.includes('s3cr3t'))).toEqual([]);
    expect(JSON.parse(JSON.stringify(delivery))).toMatchObject({ redelivered: false });
  });

  test('retrying a send at once, while the backlog is full, lets the backlog drain', async () => {
    const narrow = await session.publisher({ queue: 'q' }, { maxInFlight: 1, maxBufferedBytes: 0 });
    const earlier = [narrow.send({ body: '1' }), narrow.send({ body: '2' })];
    let refusals = 0;
    const isRefused = () =>
      narrow.send({ body: '3' }).then(
        () => false,
        () => ++refusals < 1_000_000,
      );
    while (await isRefused());
    await Promise.all(earlier);
    expect(refusals).toBeGreaterThan(0);
    expect(await session.checkQueue('q')).toMatchObject({ messageCount: 3 });
  });

  test('leaving a busy loop that does not acknowledge closes it without waiting for the deadline', async () => {
    await Promise.all(Array.from({ length: 20_000 }, () => publisher.send({ body: 'x' })));
    const stream = session.messages({ queue: 'q' }, { settle: 'none' });
    await stream.next();
    const closing = stream.close({ timeout: 2 ** 30 });
    await stream.return();
    await expect(closing).resolves.toBeUndefined();
  });

  test('a send from onError does not go out on the socket that has just closed', async () => {
    const logged = new Promise((resolve) => {
      onError = () => resolve(publisher.send({ body: 'it broke' }));
    });
    connection.sendFrame(Buffer.alloc(16, 0xff));
    await expect(logged).resolves.toBeUndefined();
  });
});
