import { expect, test } from 'vitest';
import { watch } from '../support/scripted-peer.js';
import { Peer091 } from '../support/scripted-peer-091.js';

async function open(offer = {}, options = {}) {
  const peer = await Peer091.connected(options, offer);
  return { peer, session: await peer.session() };
}

test('the publishers share a channel, and each consumer has its own', async () => {
  const { peer, session } = await open();
  const links = [];
  for (const kind of ['consumer', 'publisher', 'consumer', 'publisher']) links.push(await peer[kind](session));
  expect(links.map(({ channel }) => channel)).toEqual([1, 2, 3, 2]);
});

test('a refused send leaves the deliveries of the same session alone', async () => {
  const { peer, session } = await open();
  const [outgoing, incoming] = [await peer.publisher(session), await peer.consumer(session)];
  incoming.deliver('x');
  const sent = watch(outgoing.publisher.send({ body: 'x' }));
  await peer.idle();
  peer.send(outgoing.channel, 'channel.close', { replyCode: 404, replyText: 'no exchange', classId: 60, methodId: 40 });
  await peer.idle();
  expect([sent.state, incoming.deliveries[0].accept()]).toEqual(['REFUSED', true]);
});

test('consumers that share a prefetch share a channel, and it cannot be set once they are apart', async () => {
  const { peer, session } = await open();
  await peer.oblige(session.qos(5));
  expect([(await peer.consumer(session)).channel, (await peer.consumer(session)).channel]).toEqual([1, 1]);
  const other = await peer.session();
  for (const _ of 'ab') await peer.consumer(other);
  await expect(other.qos(5)).rejects.toThrow('call qos before');
});

test('a transaction keeps all its links on one channel', async () => {
  const peer = await Peer091.connected();
  const session = await peer.oblige(peer.connection.openSession({ transactional: true }));
  expect([(await peer.publisher(session)).channel, (await peer.consumer(session)).channel]).toEqual([1, 1]);
});

test('as many sessions as there are channels each publish and consume, even with recovery off', async () => {
  const peer = await Peer091.connected({}, { channelMax: 12 });
  const publishers = [];
  for (let count = 0; count < 12; count++) {
    const session = await peer.session();
    publishers.push((await peer.publisher(session)).publisher);
    await peer.consumer(session);
  }
  await peer.oblige(Promise.all(publishers.map((publisher) => publisher.ready())));
  for (const publisher of publishers) watch(publisher.send({ body: 'x' }));
  const channels = (await peer.take()).filter(({ kind }) => kind === 'basic.publish').map(({ channel }) => channel);
  expect([new Set(channels).size, peer.errors]).toEqual([12, []]);
});

test('a consumer that closes gives its channel back, unless that is the last', async () => {
  const { peer, session } = await open();
  const [first, second] = [await peer.consumer(session), await peer.consumer(session)];
  await peer.oblige(first.consumer.close());
  await peer.oblige(second.consumer.close());
  expect([session.channel, (await peer.session()).channel]).toEqual([2, 1]);
});

test('a second consumer under a shared prefetch sets no limit of its own, which would lift the shared one', async () => {
  const { peer, session } = await open();
  await peer.oblige(session.qos(5));
  await peer.consumer(session);
  await expect(peer.consumer(session, { prefetch: 2 })).rejects.toThrow('must have the same prefetch');
  watch(session.consume({ queue: 'q' }, () => {}, { prefetch: 50 }));
  const methods = [];
  for (let [frame] = await peer.take(); frame; [frame] = await peer.take()) {
    methods.push(frame.kind);
    peer.answer(frame);
  }
  expect(methods.filter((kind) => kind.startsWith('basic'))).toEqual(['basic.consume']);
});
