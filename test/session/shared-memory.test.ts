/** A body is a view of memory that other things lie in too. */
import { randomUUID } from 'node:crypto';
import { describe, expect, it, onTestFinished } from 'vitest';
import { startBrokerThread } from '../../src/broker/index.js';
import { connect } from '../../src/index.js';
import { Peer10 } from '../support/scripted-peer-10.js';
import { Peer091 } from '../support/scripted-peer-091.js';

describe.each([
  ['0-9-1', Peer091],
  ['1.0', Peer10],
])('%s', (_protocol, Peer) => {
  it.each([2, 1000])('transferring the memory of a body of %d bytes harms no other message', async (size) => {
    const peer = await Peer.connected();
    const session = await peer.session();
    const { deliver, deliveries } = await peer.consumer(session);
    const { publisher, receive, accept } = await peer.publisher(session, { maxInFlight: 1 });
    const bodies = ['a', 'b', 'c'].map((letter) => letter.repeat(size));
    for (const body of bodies) publisher.write({ body }, () => {});
    for (const body of bodies) deliver(body);
    await peer.idle();
    for (const { body } of deliveries.map(({ message }) => message)) {
      try {
        structuredClone(body, { transfer: [body.buffer] });
      } catch ({ name }) {
        // Node 20 copies the memory, and later versions refuse.
        expect(name).toBe('DataCloneError');
      }
    }
    expect(deliveries.map(({ message }) => String(message.body))).toEqual(bodies);
    for (const body of bodies) {
      const sent = receive();
      expect(String(sent.body)).toBe(body);
      accept(sent);
      await peer.idle();
    }
  });
});

it.each(['0-9-1', '1.0'])('%s: the password is not in the memory behind a small body', async (protocol) => {
  const password = randomUUID();
  const broker = await startBrokerThread();
  onTestFinished(() => broker.close());
  await using connection = await connect(broker.url, { protocol, credentials: { username: 'someone', password } });
  const session = await connection.openSession();
  await session.declareQueue('q');
  await (await session.publisher({ queue: 'q' })).send({ body: 'x' });
  const { value } = await session.messages({ queue: 'q' }).next();
  value.accept();
  expect(Buffer.from(value.message.body.buffer).includes(password)).toBe(false);
});

describe.each([
  ['0-9-1', Peer091],
  ['1.0', Peer10],
])('%s: behind a body', (_protocol, Peer) => {
  it.each(
    [1, 100, 3000, 70_000].flatMap((size) => [
      [size, 1024],
      [size, 131_072],
    ]),
  )(
    "of %d bytes in frames of %d lies nothing of another connection's, nor of the program's",
    async (size, frameSize) => {
      const secret = randomUUID();
      const [ours, theirs] = [await Peer.connected({ trace() {} }), await Peer.connected({ trace() {} })];
      const mine = await ours.consumer(await ours.session());
      const other = await theirs.consumer(await theirs.session());
      ours.frameSize = frameSize;
      for (let round = 0; round < 5; round++) {
        other.deliver(secret);
        await theirs.idle();
        expect(String(other.deliveries[round].message.body)).toBe(secret);
        Buffer.from(secret);
        mine.deliver('x'.repeat(size));
        await ours.idle();
        const behind = Buffer.from(mine.deliveries[round].message.body.buffer);
        // The scripted peers' password is 'secret'.
        expect([behind.includes(secret), behind.includes('secret')]).toEqual([false, false]);
      }
    },
  );

  it('or behind any bytes in a trace lies no password', async () => {
    const found = [];
    const look = (value) => {
      if (value instanceof Uint8Array) found.push(Buffer.from(value.buffer).includes('\0user\0secret'));
      else if (typeof value === 'object' && value !== null) Object.values(value).forEach(look);
    };
    const peer = await Peer.connected({ trace: look });
    const { publisher } = await peer.publisher(await peer.session(), { confirm: false });
    await publisher.send({ body: 'x'.repeat(100) });
    await peer.idle();
    expect(new Set(found)).toEqual(new Set([false]));
  });

  it('sends that are turned away in one turn share one error', async () => {
    const peer = await Peer.connected();
    const { publisher } = await peer.publisher(await peer.session(), { maxInFlight: 1, maxBufferedBytes: 0 });
    for (const _ of ['in flight', 'waiting']) publisher.write({ body: 'x' }, () => {});
    const errors = await Promise.all([1, 2, 3].map(() => publisher.send({ body: 'x' }).catch((error) => error)));
    expect(errors[0]).toMatchObject({ code: 'NOT_SENT', cause: { code: 'LIMIT_EXCEEDED' } });
    expect(new Set(errors).size).toBe(1);
  });
});
