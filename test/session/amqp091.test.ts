import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { amqp091 } from '../../src/codec.js';
import { watch } from '../support/scripted-peer.js';
import { Peer091 } from '../support/scripted-peer-091.js';

async function open(options = {}, offer = {}) {
  const peer = await Peer091.connected(options, offer);
  return { peer, session: await peer.session() };
}

describe('publishing', () => {
  it("cuts bodies to the peer's frame size, and fails a header that cannot fit by itself", async () => {
    const { peer, session } = await open({}, { frameMax: 4096 });
    const { publisher, receive } = await peer.publisher(session, { confirm: false });
    for (const size of [0, 4087, 4088, 4089]) await publisher.send({ body: Buffer.alloc(size) });
    const large = { body: '', headers: { large: 'x'.repeat(4096) } };
    await expect(publisher.send(large)).rejects.toMatchObject({ code: 'INVALID_ARGUMENT', scope: 'message' });
    await publisher.send({ body: 'x' });
    await peer.idle();
    const sizes = Array.from({ length: 5 }, () => receive().parts.map(({ length }) => length));
    expect(sizes).toEqual([[], [4087], [4088], [4088, 1], [1]]);
    await peer.expectNothing();
  });

  it('a returned message is unroutable, though it is acknowledged with its neighbours', async () => {
    const { peer, session } = await open();
    const { publisher, receive, accept, sendBack } = await peer.publisher(session, {}, { exchange: 'x' });
    const sends = ['a', 'b', 'c'].map((key) => watch(publisher.send({ body: 'same', key })));
    await peer.idle();
    const [, second, third] = sends.map(receive);
    sendBack(second);
    accept(third, true);
    await peer.idle();
    expect(sends.map(({ state }) => state)).toEqual(['resolved', 'UNROUTABLE', 'resolved']);
    expect(sends[1].value).toMatchObject({ brokerCode: 312, message: expect.stringMatching(/'x' routes key 'b'/) });
  });

  it('a confirmed publisher counts the messages of an unconfirmed one on its channel', async () => {
    const { peer, session } = await open();
    const confirmed = await peer.publisher(session);
    const unconfirmed = await peer.publisher(session, { confirm: false });
    await unconfirmed.publisher.send({ body: 'first' });
    const sent = watch(confirmed.publisher.send({ body: 'second' }));
    await peer.idle();
    confirmed.accept(confirmed.receive());
    await peer.idle();
    expect(sent.state).toBe('pending');
    confirmed.refuse(confirmed.receive());
    await peer.idle();
    expect(sent.state).toBe('REFUSED');
  });

  it.each([
    ['an alarm', 'alarm', 0, ['connection.blocked', { reason: 'memory' }], ['connection.unblocked']],
    ['channel.flow', 'credit', 1, ['channel.flow', { active: false }], ['channel.flow', { active: true }]],
  ])('%s holds messages back until it is lifted', async (_name, heldBy, channel, stop, go) => {
    const { peer, session } = await open();
    const { publisher, receive } = await peer.publisher(session);
    peer.send(channel, ...stop);
    await peer.idle();
    watch(publisher.send({ body: 'x' }));
    await peer.idle();
    expect([receive(), publisher.heldBy]).toEqual([undefined, heldBy]);
    peer.send(channel, ...go);
    await peer.idle();
    expect(String(receive().body)).toBe('x');
    expect(peer.frames.map(({ active }) => active)).toEqual(channel === 0 ? [] : [false, true]);
  });
});

describe('consuming', () => {
  it('joins messages whose frames are interleaved across channels', async () => {
    const { peer, session } = await open();
    const ends = [await peer.consumer(session), await peer.consumer(await peer.session())];
    for (const { announce } of ends) announce();
    for (const { channel } of ends)
      peer.write(amqp091.encodeFrame({ type: 'header', channel, bodySize: 4, properties: {} }));
    for (const part of 'ab') {
      for (const { channel } of ends) {
        peer.write(amqp091.encodeFrame({ type: 'body', channel, payload: Buffer.from(part + channel) }));
        peer.heartbeat();
      }
    }
    await peer.idle();
    expect(ends.map(({ deliveries }) => String(deliveries[0].message.body))).toEqual(['a1b1', 'a2b2']);
  });

  it('takes a header larger than the agreed frame size, as RabbitMQ sends', async () => {
    const { peer, session } = await open({}, { frameMax: 4096 });
    const { deliver, deliveries } = await peer.consumer(session);
    deliver('', { headers: { large: 'x'.repeat(200_000) } });
    await peer.idle();
    expect(deliveries[0].message.headers.large).toHaveLength(200_000);
  });

  it('a consumer that closes requeues what it holds only once it is cancelled', async () => {
    const { peer, session } = await open();
    const { consumer, deliver, deliveries } = await peer.consumer(session);
    deliver('held');
    await peer.idle();
    const closing = consumer.close();
    const cancel = await peer.expect('basic.cancel');
    deliver('crossed the cancel');
    await peer.expectNothing();
    peer.answer(cancel);
    await closing;
    expect(await peer.take()).toMatchObject([{ deliveryTag: 2, multiple: true, requeue: true }]);
    expect(deliveries.map((delivery) => delivery.accept())).toEqual([false]);
  });
});

it('crossed channel closes are both answered before the number is used again', async () => {
  const { peer, session } = await open({ channelMax: 2 });
  const closing = watch(session.close());
  const close = await peer.expect('channel.close');
  peer.closeSession(close);
  await peer.expect('channel.close-ok');
  expect([closing.state, (await peer.session()).channel]).toEqual(['pending', 2]);
  peer.answer(close);
  await peer.idle();
  expect([(await peer.session()).channel, closing.state]).toEqual([1, 'resolved']);
});

describe('a peer that breaks the protocol is told so, and the connection ends', () => {
  const frame = (fields) => (peer) => peer.write(amqp091.encodeFrame({ channel: 1, ...fields }));
  const method = (kind, fields = {}, channel = 1) => frame({ type: 'method', channel, method: { kind, ...fields } });
  const announce = (_peer, incoming) => incoming.announce();
  const header = frame({ type: 'header', bodySize: 1, properties: {} });
  const body = frame({ type: 'body', payload: Buffer.from('xy') });

  it.each([
    ['an answer that nobody asked for', [method('queue.declare-ok')]],
    ['a frame on a channel that is not open', [method('basic.ack', {}, 9)]],
    ['a confirm of nothing', [method('basic.ack', { deliveryTag: 1 })]],
    ['a delivery to nobody', [method('basic.deliver', { consumerTag: 'nobody', deliveryTag: 1 })]],
    ['a header with no method', [header]],
    ['a body with no header', [announce, body]],
    ['a body longer than its header said', [announce, header, body]],
    ['a method in the middle of a message', [announce, header, announce]],
    ['a delivery tag of 0', [(_peer, { announce }) => announce({ deliveryTag: 0 }), (peer) => peer.sendContent(1, '')]],
    ['a second protocol header', [(peer) => peer.write(amqp091.PROTOCOL_HEADER)]],
  ])('%s', async (_name, steps) => {
    const { peer, session } = await open();
    const incoming = await peer.consumer(session);
    for (const step of steps) step(peer, incoming);
    await peer.expect('connection.close', { replyCode: 505 });
    expect(await peer.connection.closed).toMatchObject({ code: 'PROTOCOL_VIOLATION', scope: 'connection' });
    expect(incoming.deliveries).toEqual([]);
  });
});

describe('deliveries that come in one read', () => {
  function atOnce(peer, say) {
    const frames = [];
    peer.write = (bytes) => frames.push(bytes);
    say();
    delete peer.write;
    peer.write(Buffer.concat(frames));
    return peer.idle();
  }

  it('each reach their own consumer, whole and in order, and stay whole', async () => {
    const size = fc.oneof({ weight: 4, arbitrary: fc.nat(100) }, fc.nat(9000), fc.nat(400_000));
    await fc.assert(
      fc.asyncProperty(fc.array(fc.tuple(fc.nat(2), size), { maxLength: 40, size: 'max' }), async (plan) => {
        const { peer, session } = await open({}, { frameMax: 4096, channelMax: 3 });
        const other = await peer.session();
        const links = [
          await peer.consumer(session, { name: 'a' }),
          await peer.consumer(session, { name: 'ab' }),
          await peer.consumer(other, { name: 'a' }),
        ];
        const sent = plan.map(([to, length], index) => ({
          to,
          messageId: `m${index}`,
          body: Buffer.alloc(length, `${index};`),
        }));
        await atOnce(peer, () => {
          for (const { to, body, messageId } of sent) links[to].deliver(body, { messageId });
        });
        for (const [index, { deliveries }] of links.entries()) {
          const expected = sent.filter(({ to }) => to === index);
          expect(deliveries.map(({ message }) => message.messageId)).toEqual(
            expected.map(({ messageId }) => messageId),
          );
          expect(deliveries.every(({ message }, at) => message.body.equals(expected[at].body))).toBe(true);
        }
      }),
      { numRuns: 30 },
    );
  });

  it('stop at one that is too large', async () => {
    const { peer, session } = await open({ maxMessageSize: 3 });
    const { consumer, deliveries, deliver } = await peer.consumer(session);
    await atOnce(peer, () => ['one', 'three', 'two'].map((body) => deliver(body)));
    expect(deliveries.map(({ message }) => String(message.body))).toEqual(['one']);
    expect(await consumer.closed).toMatchObject({ code: 'LIMIT_EXCEEDED' });
  });
});
