import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { describe, expect, it, vi } from 'vitest';
import { amqp091 } from '../../src/codec.js';
import { hex } from '../codec/support.js';
import { useVirtualClock, watch } from '../support/scripted-peer.js';
import { dataMessage, Peer10 } from '../support/scripted-peer-10.js';
import { Peer091 } from '../support/scripted-peer-091.js';

const MEBIBYTE = Buffer.alloc(2 ** 20);
const node = (...flags) => promisify(execFile)(process.execPath, flags);

it('with a heap of 128 MiB, what is past a limit gets a typed error, and what is within is decoded', async () => {
  const rows = JSON.parse((await node('--max-old-space-size=128', 'bench/limits.js', '--json')).stdout);
  for (const protocol of ['0-9-1', '1.0']) {
    expect(rows).toMatchObject({
      [`${protocol}: a 4 GiB frame`]: { result: 'AmqpError LIMIT_EXCEEDED', connection: 'closed' },
      [`${protocol}: four billion elements in a frame`]: { result: 'AmqpError CODEC', connection: 'closed' },
      [`${protocol}: 100,000 nested lists in a frame`]: { result: 'AmqpError CODEC', connection: 'closed' },
      [`${protocol}: four billion elements in a message`]: { result: 'AmqpError CODEC', connection: 'open' },
      [`${protocol}: 100,000 nested lists in a message`]: { result: 'AmqpError CODEC', connection: 'open' },
      [`${protocol}: the most containers that are allowed`]: { result: 'decoded', connection: 'open' },
    });
  }
});

const protocols = [
  {
    protocol: '0-9-1',
    Peer: Peer091,
    /** A header whose one field has the tag `?`. */
    deliverUndecodable(peer, link) {
      link.announce();
      peer.write(hex('02 0001 00000015 003c 0000 0000000000000001 2000 00000003 01 6b 3f ce'));
      peer.write(amqp091.encodeFrame({ type: 'body', channel: 1, payload: Buffer.from('b') }));
    },
    putBack: { kind: 'basic.reject', deliveryTag: 1, requeue: true },
  },
  {
    protocol: '1.0',
    Peer: Peer10,
    /** Application properties whose one value has the format code 0x4f. */
    deliverUndecodable: (_peer, link) =>
      link.deliverPayload(Buffer.concat([hex('00 5374 c1 05 02 a1016b 4f'), dataMessage('b')])),
    putBack: { kind: 'disposition', first: 0, state: { kind: 'modified' } },
  },
];

describe.each(protocols)('$protocol', ({ protocol, Peer, deliverUndecodable, putBack }) => {
  const settlements = async (peer) => (await peer.take()).filter(({ kind }) => kind !== 'flow');

  it('a message with undecodable properties fails alone, and goes back to the queue', async () => {
    useVirtualClock();
    const peer = await Peer.connected({ heartbeat: 0 });
    const handled = [];
    const link = await peer.consumer(await peer.session(), {}, ({ message }) => handled.push(message.headers));
    deliverUndecodable(peer, link);
    const good = link.deliver('good');
    const onlyTheGood = protocol === '1.0' ? { first: good, last: good } : { deliveryTag: good, multiple: false };
    expect(await settlements(peer)).toMatchObject([onlyTheGood]);
    expect(peer.errors).toMatchObject([{ scope: 'message', cause: { code: 'CODEC' } }]);
    await vi.advanceTimersByTimeAsync(1000);
    expect(await settlements(peer)).toMatchObject([putBack]);
    expect([handled, peer.connection.state]).toEqual([[{}], 'open']);
  });

  it('the body of such a message can still be read', async () => {
    const peer = await Peer.connected();
    const link = await peer.consumer(await peer.session());
    deliverUndecodable(peer, link);
    await peer.idle();
    expect(link.deliveries.map(({ message, redelivered }) => [String(message.body), redelivered])).toEqual([
      ['b', false],
    ]);
  });

  it.each([2000, 300_000])('a message of %i bytes, over maxMessageSize, ends its consumer only', async (size) => {
    const peer = await Peer.connected({ maxMessageSize: 1000 });
    const session = await peer.session();
    const [victim, other] = [await peer.consumer(session), await peer.consumer(session)];
    const id = victim.deliver(Buffer.alloc(size));
    other.deliver('fits');
    expect(await peer.oblige(victim.consumer.closed)).toMatchObject({ code: 'LIMIT_EXCEEDED', scope: 'link' });
    expect([victim.deliveries.length, other.deliveries.length]).toEqual([0, 1]);
    // On 1.0 the detach gives it back, by the source's default outcome.
    if (protocol === '1.0') expect(victim.attach.source.defaultOutcome.kind).toBe('modified');
    expect(await settlements(peer)).toMatchObject(protocol === '1.0' ? [] : [{ deliveryTag: id, requeue: true }]);
  });

  it('sends past maxBufferedBytes are turned away at once, and the rest go out', async () => {
    const peer = await Peer.connected();
    const link = await peer.publisher(await peer.session(), { maxInFlight: 1, maxBufferedBytes: 25_000 });
    const sends = [...'abcde'].map((fill) => watch(link.publisher.send({ body: fill.repeat(10_000) })));
    await peer.idle();
    expect(sends.map(({ state }) => state)).toEqual(['pending', 'pending', 'pending', 'NOT_SENT', 'NOT_SENT']);
    expect(sends[3].value).toMatchObject({ retryable: true, cause: { code: 'LIMIT_EXCEEDED' } });
    for (const _ of 'abc') {
      link.accept(link.receive());
      await peer.idle();
    }
    expect([link.receive(), sends[2].state]).toEqual([undefined, 'resolved']);
  });

  it('a peer that stops reading holds back even unconfirmed sends, until it reads again', async () => {
    const peer = await Peer.connected();
    const link = await peer.publisher(await peer.session(), { confirm: false });
    peer.stopReading();
    const sends = Array.from({ length: 80 }, () => watch(link.publisher.send({ body: MEBIBYTE })));
    await peer.idle();
    expect(link.publisher.heldBy).toBe('socket');
    expect(peer.stream.writableLength).toBeLessThan(66 * 2 ** 20);
    peer.startReading();
    await link.publisher.flush();
    await peer.idle();
    expect(sends.filter(({ state }) => state === 'resolved' && link.receive().body.equals(MEBIBYTE))).toHaveLength(80);
  });
});

describe('a consumer that settles nothing, and falls behind', () => {
  async function stuckConsumer(Peer) {
    const peer = await Peer.connected();
    const progress = { handled: 0, release: undefined };
    const released = new Promise((resolve) => {
      progress.release = resolve;
    });
    const handler = () => released.then(() => progress.handled++);
    const link = await peer.consumer(await peer.session(), { settle: 'none', prefetch: 10 }, handler);
    return { peer, link, progress };
  }

  it('on 0-9-1 is cancelled at 64 MiB, loses nothing, and starts again once it has caught up', async () => {
    const { peer, link, progress } = await stuckConsumer(Peer091);
    for (let count = 0; count < 63; count++) link.deliver(MEBIBYTE);
    await peer.expectNothing();
    for (let count = 0; count < 3; count++) link.deliver(MEBIBYTE);
    peer.answer(await peer.expect('basic.cancel'));
    await peer.expectNothing();
    progress.release();
    await peer.expect('basic.consume', { noAck: true });
    expect(progress.handled).toBe(66);
  });

  it('on 0-9-1 does not grow without end when the peer ignores the cancel', async () => {
    const { peer, link } = await stuckConsumer(Peer091);
    for (let batch = 0; batch < 60 && peer.connection.state === 'open'; batch++) {
      for (let count = 0; count < 100; count++) link.deliver(MEBIBYTE.subarray(0, 54_000));
      await peer.idle();
    }
    expect(peer.connection.error).toMatchObject({ code: 'PROTOCOL_VIOLATION' });
  });

  it('on 1.0 gets no more credit than its prefetch', async () => {
    const { peer, link, progress } = await stuckConsumer(Peer10);
    while (link.credit > 0) link.deliver('x');
    await peer.expectNothing();
    progress.release();
    await peer.idle();
    expect([progress.handled, link.credit]).toEqual([10, 10]);
  });
});

it.each([
  ['1.0', Peer10, 4096, (size) => Buffer.of(0, 0, size >> 8, size, 2, 0, 0, 0)],
  ['0-9-1', Peer091, 2 ** 24, (size) => Buffer.of(2, 0, 1, 0, (size - 8) >> 16, (size - 8) >> 8, size - 8, 0)],
])('%s: a frame over the limit ends the connection before it has come', async (_protocol, Peer, limit, start) => {
  const peers = [await Peer.connected({ frameSize: 4096 }), await Peer.connected({ frameSize: 4096 })];
  peers[0].write(start(limit));
  peers[1].write(start(limit + 1));
  await peers[1].idle();
  expect(peers.map(({ connection }) => connection.error?.code)).toEqual([undefined, 'LIMIT_EXCEEDED']);
});
