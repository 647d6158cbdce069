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
