/** What is the same on both protocols: timeouts, heartbeats, closing, and keeping sessions apart. */
import { describe, expect, it, vi } from 'vitest';
import { useVirtualClock, watch } from '../support/scripted-peer.js';
import { Peer10 } from '../support/scripted-peer-10.js';
import { Peer091 } from '../support/scripted-peer-091.js';

const protocols = [
  {
    protocol: '0-9-1',
    Peer: Peer091,
    words: {
      close: 'connection.close',
      closed: 'connection.close-ok',
      end: 'channel.close',
      ended: 'channel.close-ok',
    },
    tenSeconds: { heartbeat: 10 },
  },
  {
    protocol: '1.0',
    Peer: Peer10,
    words: { close: 'close', closed: 'close', end: 'end', ended: 'end' },
    tenSeconds: { idleTimeOut: 10_000 },
  },
];

async function pass(peer, millis) {
  await vi.advanceTimersByTimeAsync(millis);
  await peer.idle();
}

describe.each(protocols)('$protocol', ({ Peer, words, tenSeconds }) => {
  describe.each(new Peer().handshakeSteps().map((_step, index) => index))('after %i steps of the handshake', (done) => {
    async function begin() {
      useVirtualClock();
      const peer = new Peer();
      const connecting = watch(peer.dial({ connectTimeout: 5000 }));
      for (const step of peer.handshakeSteps().slice(0, done)) await step();
      await peer.idle();
      return { peer, connecting };
    }

    it('a silent peer is given up on at the timeout', async () => {
      const { peer, connecting } = await begin();
      await pass(peer, 4999);
      expect(connecting.state).toBe('pending');
      await pass(peer, 1);
      expect([connecting.state, peer.isHungUpOn, vi.getTimerCount()]).toEqual(['TIMEOUT', true, 0]);
    });

    it('a peer that hangs up fails it at once', async () => {
      const { peer, connecting } = await begin();
      peer.hangUp();
      await peer.idle();
      expect([connecting.state, vi.getTimerCount()]).toEqual(['CONNECTION_LOST', 0]);
    });

    it('a web server is told from a broker', async () => {
      const { peer, connecting } = await begin();
      peer.write(Buffer.from('HTTP/1.1 400 Bad Request\r\n\r\n'));
      await peer.idle();
      expect(connecting.value.message).toMatch(/does not seem to speak AMQP/);
    });
  });

  describe('heartbeats', () => {
    it('ours are never further apart than half of what the peer allows', async () => {
      useVirtualClock();
      const peer = await Peer.connected({ heartbeat: 10 }, tenSeconds);
      for (let round = 0; round < 20; round++) {
        peer.heartbeat();
        await peer.idle();
        await pass(peer, 5000);
        const kinds = (await peer.take()).map(({ kind }) => kind);
        expect([['heartbeat'], ['heartbeat', 'heartbeat']]).toContainEqual(kinds);
      }
      expect(peer.connection.state).toBe('open');
    });

    it('a peer is dead after twice the interval, and not before', async () => {
      useVirtualClock();
      const peer = await Peer.connected({ heartbeat: 10 }, tenSeconds);
      const { publisher } = await peer.publisher(await peer.session());
      const sent = watch(publisher.send({ body: 'x' }));
      await pass(peer, 19_999);
      expect(peer.connection.state).toBe('open');
      await pass(peer, 5000);
      expect(await peer.connection.closed).toMatchObject({ code: 'HEARTBEAT_MISSED', scope: 'connection' });
      expect([sent.state, peer.isHungUpOn, vi.getTimerCount()]).toEqual(['IN_DOUBT', true, 0]);
    });

    it('one large frame that trickles in counts as life', async () => {
      useVirtualClock();
      const peer = await Peer.connected({ heartbeat: 10 }, tenSeconds);
      const { deliver, deliveries } = await peer.consumer(await peer.session());
      const chunks = [];
      peer.write = (bytes) => chunks.push(bytes);
      deliver('slowly');
      for (const byte of Buffer.concat(chunks)) {
        peer.stream.push(Buffer.of(byte));
        await peer.idle();
        await pass(peer, 15_000);
      }
      expect(deliveries.map(({ message }) => String(message.body))).toEqual(['slowly']);
    });

    it('can be turned off', async () => {
      useVirtualClock();
      const peer = await Peer.connected({ heartbeat: 0 });
      await pass(peer, 86_400_000);
      await peer.expectNothing();
      expect(peer.connection.state).toBe('open');
    });
  });

  describe('closing', () => {
    it('we wait for confirms, then for the answer to our close, and leave no timer', async () => {
      useVirtualClock();
      const peer = await Peer.connected();
      const { publisher, receive, accept } = await peer.publisher(await peer.session());
      const sent = watch(publisher.send({ body: 'x' }));
      const closing = watch(peer.connection.close());
      await peer.idle();
      const message = receive();
      await peer.expectNothing();
      accept(message);
      const frames = await peer.take();
      expect([sent.state, closing.state, peer.isHungUpOn]).toEqual(['resolved', 'pending', false]);
      peer.frames = frames;
      await peer.oblige(peer.connection.close());
      await pass(peer, 1000);
      expect([await peer.connection.closed, peer.isHungUpOn, vi.getTimerCount()]).toEqual([undefined, true, 0]);
      expect(peer.errors).toEqual([]);
    });

    it('a peer that never answers is left at the deadline', async () => {
      useVirtualClock();
      const peer = await Peer.connected();
      const closing = watch(peer.connection.close({ timeout: 3000 }));
      await peer.expect(words.close);
      await pass(peer, 2999);
      expect(closing.state).toBe('pending');
      await pass(peer, 1);
      expect([closing.state, peer.isHungUpOn]).toEqual(['resolved', true]);
    });

    it('nothing follows our close but, on 0-9-1, heartbeats', async () => {
      useVirtualClock();
      const peer = await Peer.connected({ heartbeat: 10 }, tenSeconds);
      void peer.connection.close({ timeout: 15_000 });
      await peer.expect(words.close);
      await pass(peer, 14_000);
      expect(peer.frames.filter(({ kind }) => kind !== 'heartbeat' || peer.protocol === '1.0')).toEqual([]);
    });

    it("the peer's close is answered, and its words reach every holder", async () => {
      const peer = await Peer.connected();
      const session = await peer.session();
      const { publisher, receive } = await peer.publisher(session);
      const { consumer } = await peer.consumer(session);
      const sent = watch(publisher.send({ body: 'x' }));
      await peer.idle();
      receive();
      peer.closeConnection();
      await peer.expect(words.closed);
      await peer.expectNothing();
      const reason = { code: 'CLOSED_BY_PEER', scope: 'connection', brokerText: 'going down' };
      for (const holder of [peer.connection, session, publisher, consumer]) {
        expect(await holder.closed).toMatchObject(reason);
      }
      expect(sent.value).toMatchObject({ code: 'IN_DOUBT', brokerText: 'going down' });
      expect(peer.isHungUpOn).toBe(true);
    });

    it('a close on the heels of the handshake says why', async () => {
      const peer = new Peer();
      const connecting = watch(peer.dial());
      await peer.handshake();
      peer.closeConnection();
      peer.hangUp();
      await peer.idle();
      const error = connecting.state === 'resolved' ? await connecting.value.closed : connecting.value;
      expect(error).toMatchObject({ code: 'CLOSED_BY_PEER', brokerText: 'going down' });
    });

    it('crossed closes end it with no error', async () => {
      const peer = await Peer.connected();
      const closing = watch(peer.connection.close());
      await peer.expect(words.close);
      peer.closeConnection();
      // On 1.0 each close is the answer to the other.
      if (words.closed !== words.close) await peer.expect(words.closed);
      await peer.expectNothing();
      expect([closing.state, await peer.connection.closed, peer.errors]).toEqual(['resolved', undefined, []]);
    });

    it("a session's number is not used again until the peer has let go of it", async () => {
      const peer = await Peer.connected();
      const first = await peer.session();
      const { channel } = first;
      const closing = first.close();
      const end = await peer.expect(words.end, { channel });
      expect((await peer.session()).channel).not.toBe(channel);
      peer.answer(end);
      await closing;
      expect((await peer.session()).channel).toBe(channel);
    });

    it('deliveries that cross the close of their session are dropped', async () => {
      const peer = await Peer.connected();
      const session = await peer.session();
      const { deliver, deliveries } = await peer.consumer(session);
      const closing = session.close();
      await peer.idle();
      deliver('late');
      await peer.oblige(closing);
      expect([deliveries, peer.errors, peer.connection.state]).toEqual([[], [], 'open']);
    });
  });

  it('a call that gets no answer times out, and the late answer harms nothing', async () => {
    useVirtualClock();
    const peer = await Peer.connected({ timeout: 2000 });
    const opening = watch(peer.connection.openSession());
    await peer.idle();
    await pass(peer, 2000);
    expect(opening.state).toBe('TIMEOUT');
    peer.answer(peer.frames.shift(), {});
    await peer.expect(words.end);
    expect(peer.connection.state).toBe('open');
  });

  it("opens no more sessions than the peer's limit allows", async () => {
    const peer = await Peer.connected({}, { channelMax: 3 });
    const numbers = [];
    while (numbers.at(-1) !== 3) numbers.push((await peer.session()).channel);
    await expect(peer.connection.openSession()).rejects.toMatchObject({ code: 'LIMIT_EXCEEDED', scope: 'session' });
    await peer.expectNothing();
  });

  it('many sessions, all busy at once, each get their own messages and outcomes', async () => {
    const peer = await Peer.connected();
    const ends = [];
    for (let index = 0; index < 40; index++) {
      const session = await peer.session();
      ends.push({ index, outgoing: await peer.publisher(session), incoming: await peer.consumer(session), sends: [] });
    }
    const rounds = [0, 1, 2, 3, 4];
    for (const round of rounds) {
      for (const { index, outgoing, incoming, sends } of ends) {
        sends.push(watch(outgoing.publisher.send({ body: `${index}/${round}` })));
        incoming.deliver(`${index}/${round}`);
      }
    }
    await peer.idle();
    for (const round of rounds) {
      for (const { index, outgoing } of ends.toReversed()) {
        const message = outgoing.receive();
        expect(String(message.body)).toBe(`${index}/${round}`);
        outgoing[index % 5 === round ? 'refuse' : 'accept'](message);
      }
    }
    await peer.idle();
    for (const { index, incoming, sends } of ends) {
      const bodies = incoming.deliveries.map(({ message }) => String(message.body));
      expect(bodies).toEqual(rounds.map((round) => `${index}/${round}`));
      expect(sends.map(({ state }) => state)).toEqual(rounds.map((at) => (index % 5 === at ? 'REFUSED' : 'resolved')));
    }
  });

  describe('the others keep running beside', () => {
    async function neighbours() {
      const peer = await Peer.connected();
      const [session, other] = [await peer.session(), await peer.session()];
      const outgoing = await peer.publisher(session);
      const incoming = await peer.consumer(session);
      async function expectRunning() {
        const sent = outgoing.publisher.send({ body: 'out' });
        incoming.deliver('in');
        await peer.idle();
        outgoing.accept(outgoing.receive());
        await sent;
        expect(incoming.deliveries.map((delivery) => delivery.accept())).toEqual([true]);
      }
      return { peer, session, other, expectRunning };
    }

    it('a session that the peer ends', async () => {
      const { peer, other, expectRunning } = await neighbours();
      const { publisher, receive } = await peer.publisher(other);
      const sent = watch(publisher.send({ body: 'x' }));
      await peer.idle();
      receive();
      const { channel } = other;
      peer.closeSession(other);
      await peer.expect(words.ended, { channel });
      expect(sent.value).toMatchObject({ code: 'IN_DOUBT', brokerText: 'no more' });
      await expectRunning();
    });

    it('a consumer that the peer ends', async () => {
      const { peer, session, expectRunning } = await neighbours();
      const { consumer, kill } = await peer.consumer(session);
      kill();
      expect(await consumer.closed).toMatchObject({ code: 'CLOSED_BY_PEER', scope: 'link' });
      await expectRunning();
    });

    it('a handler that never returns', async () => {
      const { peer, session, expectRunning } = await neighbours();
      const { deliver } = await peer.consumer(session, { prefetch: 3 }, () => new Promise(() => {}));
      for (const body of 'abc') deliver(body);
      await expectRunning();
    });

    it('a handler that throws', async () => {
      const { peer, session, expectRunning } = await neighbours();
      const { deliver } = await peer.consumer(session, {}, () => JSON.parse('{'));
      deliver('a');
      await expectRunning();
      expect(peer.errors).toMatchObject([{ code: 'HANDLER_FAILED' }]);
    });
  });
});
