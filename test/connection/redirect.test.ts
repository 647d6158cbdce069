import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { redirected } from '../../src/connection/amqp10/redirect.js';
import { settingsFor } from '../../src/connection/options.js';
import { AmqpError } from '../../src/index.js';
import { useVirtualClock, watch } from '../support/scripted-peer.js';
import { Peer10 } from '../support/scripted-peer-10.js';

const failed = { properties: { 'amqp:connection-establishment-failed': true } };
const elsewhere = { 'network-host': 'other.test', port: 5999, hostname: 'blue' };

/** Each dial gets a peer of its own, in memory. */
function dialling(options = {}) {
  const peers = [];
  const stream = (to) => {
    const peer = Object.assign(new Peer10(), { to });
    onTestFinished(() => void peer.stream.destroy());
    return peers[peers.push(peer) - 1].stream;
  };
  const client = new Peer10();
  const next = async (offer = {}) => {
    await client.idle();
    await peers.at(-1).handshake(offer);
    return peers.at(-1);
  };
  return { peers, client, next, connecting: watch(client.dial({ stream, ...options })) };
}

async function redirect(peer, info) {
  peer.send(0, 'close', { error: { kind: 'error', condition: 'amqp:connection:redirect', info } });
  await peer.expect('close');
}

test('a redirect in the handshake is followed', async () => {
  const { next, connecting } = dialling();
  await redirect(await next(failed), elsewhere);
  const second = await next();
  await second.idle();
  expect([second.to, second.agreed.hostname]).toEqual([{ host: 'other.test', port: 5999 }, 'blue']);
  expect(connecting.value.url).toBe('amqp://user@other.test:5999');
});

test('five are followed, and no more', async () => {
  const { peers, next, connecting } = dialling();
  for (let count = 0; count < 6; count++) await redirect(await next(failed), elsewhere);
  await peers[5].idle();
  expect([peers.length, connecting.state, connecting.value.info]).toEqual([6, 'CONNECT_FAILED', elsewhere]);
});

test('a later one is followed by recovery, and the next break leads back to the URL', async () => {
  useVirtualClock();
  const { peers, next } = dialling({ recovery: { minDelay: 1, maxDelay: 1 } });
  const first = await next();
  await first.idle();
  await redirect(first, elsewhere);
  await vi.advanceTimersByTimeAsync(5);
  const second = await next();
  await second.idle();
  second.hangUp();
  await second.idle();
  await vi.advanceTimersByTimeAsync(5);
  await next();
  expect(peers.map(({ to }) => to.host)).toEqual(['peer.test', 'other.test', 'peer.test']);
});

describe('where it leads', () => {
  const follow = (url, info) =>
    redirected(
      settingsFor(url, {}),
      new AmqpError('CLOSED_BY_PEER', 'connection', '', { brokerCode: 'amqp:connection:redirect', info }),
    );

  test('TLS stays on, whatever the port, and expects the name that was given', () => {
    const { url } = follow('amqps://a.test', { ...elsewhere, port: 5672 });
    expect([url.scheme, url.parameters.get('server_name_indication')]).toEqual(['amqps', 'blue']);
  });

  test.each([
    ['amqps://a.test', 'amqp'],
    ['wss://a.test', 'WS'],
    ['amqps://a.test', 'ws'],
  ])('never from %s to %s', (url, scheme) => {
    expect(() => follow(url, { ...elsewhere, scheme })).toThrow('from TLS to plain');
  });

  test.each([[{ port: 0 }], [{ port: 'x' }], [{ scheme: 'http' }], [{ 'network-host': 'b.test/@c' }]])(
    'not to %j',
    (info) => {
      expect(() => follow('ws://a.test', info)).toThrow('makes no sense');
    },
  );
});
