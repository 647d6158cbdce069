import { createHash, createHmac, pbkdf2Sync } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { amqp10 } from '../../src/codec.js';
import { scram } from '../../src/connection/scram.js';
import { connect } from '../../src/index.js';
import { watch } from '../support/scripted-peer.js';
import { Peer10 } from '../support/scripted-peer-10.js';
import { Peer091 } from '../support/scripted-peer-091.js';
import { startPeer } from './handshake-peer.js';

describe('the exchange in RFC 7677', () => {
  const nonces = 'rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0';
  const salt = 's=W22ZaJ0SNY7soEsUEjb6gQ==';
  const serverFirst = Buffer.from(`r=${nonces},${salt},i=4096`);
  const start = (password = 'pencil', username = 'user') =>
    scram('sha256', { username, password }, nonces.slice(0, 20));

  test('comes out byte for byte', async () => {
    const exchange = start();
    expect(exchange.initialResponse).toBe('n,,n=user,r=rOprNGfwEbeRWgbNEkqO');
    expect(await exchange.respond(serverFirst)).toBe(
      `c=biws,r=${nonces},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=`,
    );
    expect(() => exchange.finish(Buffer.from('v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4='))).not.toThrow();
  });

  test.each([
    ['I\u00adX', 'IX'],
    ['\u2168', 'IX'],
    ['\u00aa', 'a'],
    ['a\u00a0b', 'a b'],
  ])('the password %j is prepared as %j', async (given, prepared) => {
    expect(await start(given).respond(serverFirst)).toBe(await start(prepared).respond(serverFirst));
  });

  test('a name cannot add an attribute', () => {
    expect(start('', 'a,r=b').initialResponse).toBe('n,,n=a=2Cr=3Db,r=rOprNGfwEbeRWgbNEkqO');
  });

  test.each([
    [`r=another,${salt},i=4096`, 'nonce'],
    [`r=${nonces.slice(0, 20)},${salt},i=4096`, 'nonce'],
    [`r=${nonces},${salt},i=0`, 'malformed'],
    [`r=${nonces},${salt},i=99999999999`, 'iterations'],
    [`m=more,r=${nonces},${salt},i=4096`, 'extension'],
  ])('the challenge %s gets no proof', async (challenge, reason) => {
    await expect(start().respond(Buffer.from(challenge))).rejects.toThrow(reason);
  });
});

/** The server's half, which checks the proof as a server does: against the hash of the client's key. */
function serverFor(mechanism, clientFirst) {
  const [digest, size] = mechanism.endsWith('512') ? ['sha512', 64] : ['sha256', 32];
  const hmac = (key, text) => createHmac(digest, key).update(text).digest();
  const hash = (bytes) => createHash(digest).update(bytes).digest('hex');
  const salted = pbkdf2Sync('secret', 'salt', 16, size, digest);
  const storedKey = hash(hmac(salted, 'Client Key'));
  const first = `r=${clientFirst.split('r=')[1]}more,s=${btoa('salt')},i=16`;
  const final = (clientFinal) => {
    const [rest, proof] = clientFinal.split(',p=');
    const transcript = [clientFirst.slice(3), first, rest].join();
    const signature = hmac(Buffer.from(storedKey, 'hex'), transcript);
    expect(hash(Buffer.from(proof, 'base64').map((byte, at) => byte ^ signature[at]))).toBe(storedKey);
    return `v=${hmac(hmac(salted, 'Server Key'), transcript).toString('base64')}`;
  };
  return { first, final };
}

/** The key is derived on another thread, so the answer may be many turns away. */
async function challenge(peer, text) {
  const kind = peer.protocol === '1.0' ? 'sasl-challenge' : 'connection.secure';
  peer.send(0, kind, { challenge: Buffer.from(text) });
  while (peer.frames.length === 0 && !peer.isHungUpOn) await peer.idle();
  return String(peer.frames.shift()?.response);
}

async function upToTheProof(Peer, offered, options = {}) {
  const peer = new Peer();
  const connecting = watch(peer.dial(options));
  const header = await peer.expect('protocol-header');
  if (Peer === Peer10) {
    peer.write(header.bytes);
    peer.send(0, 'sasl-mechanisms', { saslServerMechanisms: offered });
  } else {
    peer.send(0, 'connection.start', { versionMinor: 9, mechanisms: offered.join(' '), locales: 'en_US' });
  }
  const [{ mechanism, initialResponse, response }] = await peer.take();
  const server = serverFor(mechanism, String(initialResponse ?? response));
  const proof = server.final(await challenge(peer, server.first));
  /** Lets the client in, and gives what became of its `connect`. */
  const admit = async (additionalData?) => {
    if (Peer === Peer10) peer.send(0, 'sasl-outcome', { code: 0, additionalData });
    else peer.send(0, 'connection.tune', { channelMax: 10, frameMax: 8192, heartbeat: 0 });
    await peer.idle();
    if (!peer.isHungUpOn) for (const step of peer.handshakeSteps().slice(Peer === Peer10 ? 3 : 2)) await step();
    await peer.idle();
    return connecting.state;
  };
  return { peer, mechanism, proof, admit, connecting };
}

describe.each([
  ['0-9-1', Peer091],
  ['1.0', Peer10],
])('%s', (_protocol, Peer) => {
  test.each([
    [['PLAIN', 'SCRAM-SHA-1', 'SCRAM-SHA-256'], 'SCRAM-SHA-256'],
    [['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512'], 'SCRAM-SHA-512'],
  ])('offered %j, it logs in with %s', async (offered, chosen) => {
    const { peer, mechanism, proof, admit } = await upToTheProof(Peer, offered);
    expect(mechanism).toBe(chosen);
    expect(await challenge(peer, proof)).toBe('');
    expect(await admit()).toBe('resolved');
  });

  test('a broker that lets us in without its proof is refused', async () => {
    const { admit } = await upToTheProof(Peer, ['SCRAM-SHA-256']);
    expect(await admit()).toBe('LOGIN_REFUSED');
  });

  test.each([
    [`v=${btoa('x'.repeat(32))}`, 'did not prove'],
    ['v=', 'did not prove'],
    ['e=invalid-proof', 'invalid-proof'],
  ])('the last word %s fails the login', async (word, reason) => {
    const { peer, connecting } = await upToTheProof(Peer, ['SCRAM-SHA-256']);
    await challenge(peer, word);
    expect(connecting.value).toMatchObject({ code: 'LOGIN_REFUSED', message: expect.stringContaining(reason) });
  });

  test('a trace shows nothing to test a guess against', async () => {
    const traced = [];
    const trace = ({ frame }) => traced.push(...Object.values(frame.method ?? frame.performative ?? {}));
    const { peer, proof } = await upToTheProof(Peer, ['SCRAM-SHA-256'], { trace });
    await challenge(peer, proof);
    expect(traced.filter(Buffer.isBuffer).map(String)).toContain('(hidden)');
    expect(traced.filter(Buffer.isBuffer).join()).not.toMatch(/[rspv]=/);
  });
});

test('1.0: the proof may come with the outcome', async () => {
  const genuine = await upToTheProof(Peer10, ['SCRAM-SHA-512']);
  expect(await genuine.admit(Buffer.from(genuine.proof))).toBe('resolved');
  const replayed = await upToTheProof(Peer10, ['SCRAM-SHA-512']);
  expect(await replayed.admit(Buffer.from(genuine.proof))).toBe('LOGIN_REFUSED');
});

test('1.0: where only SCRAM is allowed, a broker cannot get round it by wanting no login', async () => {
  const { address } = await startPeer('1.0', [amqp10.PROTOCOL_HEADER]);
  const connecting = connect(`amqp://me:pw@${address}`, { protocol: '1.0', mechanisms: ['SCRAM-SHA-256'] });
  await expect(connecting).rejects.toMatchObject({ code: 'LOGIN_REFUSED' });
});
