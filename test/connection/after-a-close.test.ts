/** What a peer sends after it has closed a session, or after a frame that ends the connection. */
import { describe, expect, it } from 'vitest';
import { amqp10, amqp091 } from '../../src/codec.js';
import { FramedSocket } from '../../src/connection/socket.js';
import { watch } from '../support/scripted-peer.js';
import { Peer10 } from '../support/scripted-peer-10.js';
import { Peer091 } from '../support/scripted-peer-091.js';

const peers = [
  ['0-9-1', Peer091],
  ['1.0', Peer10],
];

describe.each(peers)('%s', (protocol, Peer) => {
  it('a delivery after the close of its session harms no other session', async () => {
    const peer = await Peer.connected();
    const [doomed, neighbour] = [await peer.session(), await peer.session()];
    const late = await peer.consumer(doomed);
    const healthy = await peer.consumer(neighbour);
    peer.closeSession({ channel: late.channel ?? doomed.channel });
    late.deliver('late');
    await peer.idle();
    late.deliver('later');
    healthy.deliver('fine');
    await peer.idle();
    expect(peer.connection.state).toBe('open');
    expect(late.deliveries).toEqual([]);
    expect(healthy.deliveries.map(({ message }) => String(message.body))).toEqual(['fine']);
  });

  it.each([0, 1, 5, 17])('a fault at frame %d of a long read is reported once, and throws nothing', (position) => {
    const faults = [];
    let frames = 0;
    const socket = new FramedSocket(protocol, 2 ** 20, {
      frame() {
        if (frames++ === position) throw new Error('no use for it');
      },
      faulted: (error) => faults.push(error.code),
    });
    const payload = Buffer.alloc(65_536);
    const frame =
      protocol === '1.0'
        ? amqp10.encodeFrame({ type: 'amqp', channel: 0, performative: { kind: 'transfer', handle: 0 }, payload })
        : amqp091.encodeFrame({ type: 'body', channel: 1, payload });
    // As Node reads: into the space that it was given, asking for the next after every read.
    for (let unread = Buffer.concat(Array(40).fill(frame)), space = socket.space(); unread.length > 0; ) {
      const count = unread.copy(space);
      unread = unread.subarray(count);
      socket.advance(count);
      space = socket.space();
    }
    expect(faults).toEqual(['PROTOCOL_VIOLATION']);
    expect(frames).toBe(position + 1);
  });
});

describe('0-9-1', () => {
  it('a close in the middle of a message ends only its channel', async () => {
    const peer = await Peer091.connected();
    const { announce, channel, consumer } = await peer.consumer(await peer.session());
    announce();
    peer.write(amqp091.encodeFrame({ type: 'header', channel, bodySize: 10, properties: {} }));
    peer.closeSession({ channel });
    expect(await consumer.closed).toMatchObject({ code: 'ACCESS_REFUSED' });
    expect(peer.connection.state).toBe('open');
  });

  it('a delivery after its consumer has closed is given back', async () => {
    const peer = await Peer091.connected({ channelMax: 1 });
    const { consumer, deliver } = await peer.consumer(await peer.session());
    await peer.oblige(consumer.close());
    const deliveryTag = deliver('late');
    await peer.expect('basic.nack', { deliveryTag, requeue: true });
    expect(peer.connection.state).toBe('open');
  });

  it('the number of a channel that the broker closed is used last, and is deaf until it opens', async () => {
    const peer = await Peer091.connected({ channelMax: 2 });
    const first = await peer.session();
    const closing = first.close();
    await peer.idle();
    peer.closeSession({ channel: 1 });
    await peer.oblige(closing);
    await peer.take();
    expect((await peer.session()).channel).toBe(2);
    const opening = peer.connection.openSession();
    await peer.expect('channel.open', { channel: 1 });
    peer.send(1, 'basic.ack', { deliveryTag: 7 });
    peer.send(1, 'channel.open-ok');
    const { publisher, receive, accept } = await peer.publisher(await opening);
    const sent = publisher.send({ body: 'x' });
    await peer.idle();
    accept(receive());
    await expect(sent).resolves.toBeUndefined();
  });
});

it('1.0: a description that is not UTF-8 ends only what it describes', async () => {
  const peer = await Peer10.connected();
  const { publisher, receive, settle } = await peer.publisher(await peer.session());
  const sent = watch(publisher.send({ body: 'x' }));
  await peer.idle();
  const error = { kind: 'error', condition: 'amqp:not-found', description: Buffer.from('caf\xe9', 'latin1') };
  settle(receive().id, undefined, { kind: 'rejected', error });
  await peer.idle();
  expect(sent.value).toMatchObject({ code: 'UNROUTABLE', brokerText: 'caf\ufffd' });
  expect(peer.connection.state).toBe('open');
});
