import { createHmac, hash, pbkdf2Sync, randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import net from 'node:net';
import { stringify } from 'node:querystring';
import { Duplex } from 'node:stream';
import { inspect } from 'node:util';
import { afterAll, expect, onTestFinished } from 'vitest';
import { uniqueName } from '../support/brokers.js';
import { clientTls } from '../support/certificates.js';
import { feature } from './feature.js';
import { all, artemis10, classic10, eventually, fails, jms, rabbit10, rabbit091, rabbits, take, texts } from './rig.js';
import { startStrictArtemis } from './strict-artemis.js';

const withLogin = (url, login) => url.replace(/\/\/.*@/, `//${login}`);
const trusting = ({ broker }) => ({ tls: { ca: readFileSync(broker.certificates.ca) } });

let strictArtemis;
afterAll(() => strictArtemis?.stop());

/** A broker that offers more than PLAIN and ANONYMOUS. */
async function withMoreMechanisms({ isRabbit, broker }) {
  if (isRabbit) return broker;
  strictArtemis ??= await startStrictArtemis();
  return strictArtemis;
}

/** Proves a connection with a message of several frames, and gives the session. */
async function roundTrip(rig, connection) {
  const session = await connection.openSession();
  const queue = rig.isRabbit ? (await session.declareQueue('', { exclusive: true })).name : uniqueName();
  const body = 'x'.repeat(300_000);
  await (await session.publisher({ queue })).send({ body });
  const [delivery] = await take(session.messages({ queue }));
  expect([texts([delivery])[0] === body, delivery.accept()]).toEqual([true, true]);
  return session;
}

/** Connects, and gives the mechanism that went on the wire. */
async function mechanismOf(rig, url, options = {}) {
  const used = [];
  const trace = ({ frame }) => used.push((frame.method ?? frame.performative)?.mechanism);
  await roundTrip(rig, await rig.connect({ ...options, trace }, url));
  return used.find(Boolean);
}

feature('Protocol negotiation', [rabbit091, ...jms], async (rig) => {
  const connection = await rig.connect({ protocol: undefined });
  expect([connection.protocol, connection.broker.kind]).toEqual([rig.protocol, rig.broker.name]);
  expect(connection.broker.version).toMatch(/^\d+\.\d+/);
  await roundTrip(rig, connection);
});

feature('asking for a protocol that the broker lacks says so', jms, async (rig) => {
  await fails(rig.connect({ protocol: '0-9-1' }), 'PROTOCOL_MISMATCH');
});

feature('PLAIN', all, async (rig) => {
  expect(await mechanismOf(rig, rig.broker.url)).toBe('PLAIN');
  for (const protocol of [rig.protocol, undefined]) {
    const error = await rig.connect({ protocol }, withLogin(rig.broker.url, 'guest:hunter2@')).catch((each) => each);
    expect(error).toMatchObject({ code: 'LOGIN_REFUSED', retryable: false });
    expect(inspect(error, { depth: null })).not.toContain('hunter2');
  }
});

feature(
  'ANONYMOUS',
  all,
  async (rig) => {
    expect(await mechanismOf(rig, withLogin(rig.broker.url, ''))).toBe('ANONYMOUS');
  },
  true,
);

feature(
  'TLS with a private authority',
  all,
  async (rig) => {
    const { tlsUrl, url } = rig.broker;
    await roundTrip(rig, await rig.connect(trusting(rig), tlsUrl));
    await roundTrip(rig, await rig.connect(trusting(rig), tlsUrl.replace('localhost', '127.0.0.1')));
    await fails(rig.connect({}, tlsUrl), 'TLS_FAILED', { retryable: false });
    await fails(rig.connect({ tls: { ...trusting(rig).tls, servername: 'other.test' } }, tlsUrl), 'TLS_FAILED');
    await fails(rig.connect(trusting(rig), url), 'INVALID_ARGUMENT');
  },
  true,
);

feature(
  'plain AMQP on the TLS port fails with a hint',
  [...rabbits, classic10],
  async (rig) => {
    await expect(rig.connect({}, rig.broker.tlsUrl.replace('amqps', 'amqp'))).rejects.toThrow('TLS');
  },
  true,
);

feature(
  'Client certificates and EXTERNAL',
  [...rabbits, artemis10],
  async (rig) => {
    const { tlsUrl, certificates } = await withMoreMechanisms(rig);
    const url = withLogin(tlsUrl, '');
    expect(await mechanismOf(rig, url, { tls: clientTls(certificates) })).toBe('EXTERNAL');
    const files = { cacertfile: certificates.ca, certfile: certificates.clientCert, keyfile: certificates.clientKey };
    expect(await mechanismOf(rig, `${url}?${stringify(files)}&auth_mechanism=external`)).toBe('EXTERNAL');
    const uncertified = rig.connect({ tls: { ca: readFileSync(certificates.ca) }, mechanisms: ['EXTERNAL'] }, url);
    await fails(uncertified, rig.isRabbit ? 'LOGIN_REFUSED' : 'TLS_FAILED');
  },
  true,
);

const rabbitDemo = {
  name: 'RABBIT-CR-DEMO',
  start: ({ username, password }) => ({ initialResponse: username, respond: async () => `My password is ${password}` }),
};

/** RFC 7677, for plain ASCII names. */
const scram = {
  name: 'SCRAM-SHA-256',
  start({ username, password }) {
    const hmac = (key, text) => createHmac('sha256', key).update(text).digest();
    const first = `n=${username},r=${randomUUID()}`;
    let serverProof;
    return {
      initialResponse: `n,,${first}`,
      respond(challenge) {
        const [nonce, salt, rounds] = String(challenge)
          .split(',')
          .map((part) => part.slice(2));
        const salted = pbkdf2Sync(password, Buffer.from(salt, 'base64'), Number(rounds), 32, 'sha256');
        const transcript = `${first},${challenge},c=biws,r=${nonce}`;
        const key = hmac(salted, 'Client Key');
        const proof = hmac(hash('sha256', key, 'buffer'), transcript).map((byte, index) => byte ^ key[index]);
        serverProof = `v=${hmac(hmac(salted, 'Server Key'), transcript).toString('base64')}`;
        return `c=biws,r=${nonce},p=${proof.toString('base64')}`;
      },
      finish: (proof) => expect(String(proof)).toBe(serverProof),
    };
  },
};

feature(
  'A SASL mechanism of your own, with challenges',
  [rabbit091, artemis10],
  async (rig) => {
    const { url } = await withMoreMechanisms(rig);
    const mechanisms = [scram, rabbitDemo];
    expect(await mechanismOf(rig, url, { mechanisms })).toBe(rig.isRabbit ? rabbitDemo.name : scram.name);
    await fails(rig.connect({ mechanisms }, withLogin(url, 'guest:wrong@')), 'LOGIN_REFUSED');
  },
  true,
);

feature(
  'Credentials from a callback',
  all,
  async (rig) => {
    const credentials = async () => ({ username: 'guest', password: 'guest' });
    expect(await mechanismOf(rig, withLogin(rig.broker.url, 'not:these@'), { credentials })).toBe('PLAIN');
  },
  true,
);

feature(
  'Tokens refreshed on a live connection',
  rabbits,
  async (rig) => {
    const expiries = [];
    const credentials = () => {
      // The first token is short, and its successor outlasts the test.
      const seconds = expiries.length === 0 ? 4 : 3600;
      expiries.push(Date.now() + seconds * 1000);
      return { username: '', password: rig.broker.mintToken(seconds), expiresAt: new Date(expiries.at(-1)) };
    };
    const connection = await rig.connect({ credentials, recovery: false });
    await eventually(() => Date.now() > expiries[0] + 1500).toBe(true);
    await roundTrip(rig, connection);
    expect([expiries.length, rig.errors]).toEqual([2, []]);
  },
  true,
);

feature(
  'a refused secret rejects, is not shown, and is not used for the next dial',
  rabbits,
  async (rig) => {
    const { connection, events } = await rig.traced({
      credentials: { username: '', password: rig.broker.mintToken() },
    });
    const good = rig.broker.mintToken(999);
    await connection.updateSecret(good);
    await expect(connection.updateSecret('junk')).rejects.toMatchObject({ scope: 'connection', retryable: false });
    await roundTrip(rig, connection);
    const shown = events.flatMap(({ frame }) => [
      frame.payload,
      ...Object.values(frame.method ?? frame.performative ?? {}),
    ]);
    expect(shown.filter((part) => typeof part === 'string' || part instanceof Buffer).join()).not.toContain(
      good.slice(0, 30),
    );
  },
  true,
);

feature(
  'Virtual hosts',
  rabbits,
  async (rig) => {
    const { url, vhost } = rig.broker;
    const sessionAt = async (at, options = {}) => (await rig.connect(options, at)).openSession();
    const { name } = await (await sessionAt(`${url}/${encodeURIComponent(vhost)}`)).declareQueue('', {
      arguments: { 'x-expires': 30_000 },
    });
    await (await sessionAt(url, { vhost })).checkQueue(name);
    const inDefault = await rig.queue();
    for (const path of ['', '/', '/%2F']) {
      const session = await sessionAt(url + path);
      await session.checkQueue(inDefault);
      await fails(session.checkQueue(name), 'NOT_FOUND');
    }
    await expect(rig.connect({ vhost: 'none-such' })).rejects.toThrow('none-such');
  },
  true,
);

feature(
  'escapes in the user, the password and the vhost are undone',
  rabbits,
  async (rig) => {
    const { api, url } = rig.broker;
    onTestFinished(async () => {
      for (const path of ['users/us%3Aer', 'vhosts/v%2Fh']) await api('DELETE', path);
    });
    await api('PUT', 'vhosts/v%2Fh', {});
    await api('PUT', 'users/us%3Aer', { password: 'p@#%é', tags: '' });
    await api('PUT', 'permissions/v%2Fh/us%3Aer', { configure: '.*', write: '.*', read: '.*' });
    const connection = await rig.connect({}, `${withLogin(url, 'us%3Aer:p%40%23%25%C3%A9@')}/v%2Fh`);
    await roundTrip(rig, connection);
    await connection.close();
  },
  true,
);

feature('URL parameters', all, async (rig) => {
  const frames = [];
  const trace = ({ direction, frame }) => direction === 'out' && frames.push(frame.method ?? frame.performative);
  const connection = await rig.connect({ trace }, `${rig.broker.url}?heartbeat=7&channel_max=3&frame_max=16384`);
  const tuned = { '0-9-1': { heartbeat: 7, frameMax: 16_384 }, '1.0': { idleTimeOut: 7000, maxFrameSize: 16_384 } };
  await roundTrip(rig, connection);
  expect(frames).toContainEqual(expect.objectContaining({ channelMax: 3, ...tuned[rig.protocol] }));
  for (let more = rig.protocol === '1.0' ? 3 : 2; more > 0; more--) await connection.openSession();
  await fails(connection.openSession(), 'LIMIT_EXCEEDED');
});

feature(
  'WebSocket, plain and over TLS',
  jms,
  async (rig) => {
    const { wsUrl, wssUrl } = rig.broker;
    await roundTrip(rig, await rig.connect({}, wsUrl));
    await roundTrip(rig, await rig.connect({ ...trusting(rig), protocol: undefined }, wssUrl));
    await fails(rig.connect({}, wssUrl), 'TLS_FAILED');
  },
  true,
);

feature(
  'A stream of your own, with TLS on top',
  all,
  async (rig) => {
    const stream = ({ port }) => {
      const socket = net.connect(port, '127.0.0.1');
      return Duplex.from({ readable: socket, writable: socket });
    };
    await roundTrip(rig, await rig.connect({ stream }));
    await roundTrip(rig, await rig.connect({ stream, ...trusting(rig) }, rig.broker.tlsUrl));
    await fails(rig.connect({ stream }, rig.broker.tlsUrl), 'TLS_FAILED');
  },
  true,
);

feature('Tracing, and sending raw frames', all, async (rig) => {
  const { connection, received } = await rig.traced();
  if (rig.protocol === rabbit10.protocol) {
    const begin = { kind: 'begin', nextOutgoingId: 0, incomingWindow: 1, outgoingWindow: 1 };
    connection.sendFrame({ type: 'amqp', channel: 9, performative: begin });
    await eventually(() => received('begin').map(({ remoteChannel }) => remoteChannel)).toContain(9);
  } else {
    connection.sendFrame({ type: 'method', channel: 9, method: { kind: 'channel.open' } });
    await eventually(() => received('channel.open-ok')).toHaveLength(2);
  }
  await roundTrip(rig, connection);
});
