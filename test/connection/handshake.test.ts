import { describe, expect, it } from 'vitest';
import { amqp10, amqp091 } from '../../src/codec.js';
import { watch } from '../support/scripted-peer.js';
import { Peer10 } from '../support/scripted-peer-10.js';
import { Peer091 } from '../support/scripted-peer-091.js';

/** Each dial reaches the next of these peers. */
function dialEach(peers, options = {}) {
  const streams = peers.map(({ stream }) => stream);
  return peers.at(-1).dial({ protocol: undefined, stream: () => streams.shift(), ...options });
}

describe('negotiation', () => {
  it('tries 0-9-1 first', async () => {
    const peer = new Peer091();
    const [connection] = await Promise.all([dialEach([peer]), peer.handshake()]);
    expect(connection.protocol).toBe('0-9-1');
  });

  it.each([
    ['its own header', amqp10.PROTOCOL_HEADER],
    ['its SASL header', amqp10.SASL_HEADER],
    ['nothing', Buffer.alloc(0)],
  ])('turns to 1.0 when the peer answers with %s and hangs up', async (_name, answer) => {
    const [first, second] = [new Peer091(), new Peer10()];
    const connecting = dialEach([first, second]);
    await first.expect('protocol-header');
    first.write(answer);
    first.hangUp();
    await second.handshake();
    expect([(await connecting).protocol, first.isHungUpOn]).toEqual(['1.0', true]);
  });

  it('does not try another protocol after a refused login', async () => {
    const [first, second] = [new Peer091(), new Peer10()];
    const connecting = watch(dialEach([first, second]));
    await first.handshakeSteps()[0]();
    await first.expect('connection.start-ok');
    first.send(0, 'connection.close', { replyCode: 403, replyText: 'ACCESS_REFUSED' });
    await first.expect('connection.close-ok');
    await second.expectNothing();
    expect(connecting.state).toBe('LOGIN_REFUSED');
  });

  it.each([
    ['0-9-1', Peer091, amqp10.PROTOCOL_HEADER, /AMQP 0 1 0 0/],
    ['1.0', Peer10, amqp091.PROTOCOL_HEADER, /AMQP 0 0 9 1; use protocol '0-9-1'/],
  ])('told to speak %s, it says what the peer offered instead', async (_protocol, Peer, answer, words) => {
    const peer = new Peer();
    const connecting = peer.dial();
    await peer.expect('protocol-header');
    peer.write(answer);
    await expect(connecting).rejects.toMatchObject({
      code: 'PROTOCOL_MISMATCH',
      message: expect.stringMatching(words),
    });
  });

  it('goes without SASL when a 1.0 peer wants none', async () => {
    const [first, second] = [new Peer10(), new Peer10()];
    const connecting = dialEach([first, second], { protocol: '1.0' });
    await first.expect('protocol-header', { bytes: amqp10.SASL_HEADER });
    first.write(amqp10.PROTOCOL_HEADER);
    for (const step of second.handshakeSteps().slice(3)) await step();
    expect((await connecting).state).toBe('open');
  });
});

describe('0-9-1', () => {
  it.each([
    ['the lower of each', { heartbeat: 5, channelMax: 9 }, { frameMax: 8192 }, [9, 8192, 5]],
    ['the lower of each, the other way', { frameSize: 8192 }, { heartbeat: 5, channelMax: 9 }, [9, 8192, 5]],
    ['our own limits where the peer has none', {}, { channelMax: 0, frameMax: 0, heartbeat: 0 }, [65535, 131072, 30]],
    ['no frame size below the least that is legal', { frameSize: 512 }, {}, [2047, 4096, 30]],
    ['no heartbeats if we want none', { heartbeat: 0 }, {}, [2047, 131072, 0]],
  ])('tuning takes %s', async (_name, options, offer, [channelMax, frameMax, heartbeat]) => {
    const { agreed, connection } = await Peer091.connected(options, offer);
    expect(agreed).toMatchObject({ channelMax, frameMax, heartbeat });
    expect(connection.frameSize).toBe(frameMax);
  });

  const method = (channel, kind, fields = {}) =>
    amqp091.encodeFrame({ type: 'method', channel, method: { kind, frameMax: 8192, ...fields } });

  it.each([
    ['frames too small to use', method(0, 'connection.tune', { frameMax: 100 }), 'PROTOCOL_VIOLATION'],
    ['a method out of turn', method(0, 'connection.open-ok'), 'PROTOCOL_VIOLATION'],
    ['a tune on another channel', method(1, 'connection.tune'), 'PROTOCOL_VIOLATION'],
    ['a frame with a wrong end', method(0, 'connection.tune').fill(0, 19), 'CODEC'],
    ['a flood of heartbeats', Buffer.alloc(8000, Buffer.of(8, 0, 0, 0, 0, 0, 0, 0xce)), 'PROTOCOL_VIOLATION'],
  ])('the handshake fails on %s', async (_name, bytes, code) => {
    const peer = new Peer091();
    const connecting = watch(peer.dial());
    await peer.handshakeSteps()[0]();
    await peer.expect('connection.start-ok');
    peer.write(bytes);
    await peer.idle();
    expect(connecting.value).toMatchObject({ code, scope: 'connection' });
    expect(peer.isHungUpOn).toBe(true);
  });
});

describe('1.0', () => {
  it('announces our limits, and half of our real idle threshold', async () => {
    const { agreed } = await Peer10.connected({ heartbeat: 5, frameSize: 4096, channelMax: 9, containerId: 'me' });
    expect(agreed).toMatchObject({ containerId: 'me', idleTimeOut: 5000, maxFrameSize: 4096, channelMax: 9 });
  });

  it.each([
    [512, 512],
    [2 ** 32 - 1, 131072],
    [undefined, 131072],
  ])('to a peer that takes frames of %s, sends %s at most', async (maxFrameSize, frameSize) => {
    expect((await Peer10.connected({}, { maxFrameSize })).connection.frameSize).toBe(frameSize);
  });

  it('refuses a frame size below the least that is legal', async () => {
    await expect(Peer10.connected({}, { maxFrameSize: 511 })).rejects.toMatchObject({ code: 'PROTOCOL_VIOLATION' });
  });

  it('waits for the reason when an open says that it has failed', async () => {
    const peer = new Peer10();
    const connecting = watch(peer.dial());
    await peer.handshake({ properties: { 'amqp:connection-establishment-failed': true } });
    await peer.idle();
    expect(connecting.state).toBe('pending');
    peer.closeConnection();
    await peer.expect('close');
    expect(connecting.value).toMatchObject({ brokerText: 'going down' });
  });
});
