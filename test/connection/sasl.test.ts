import { describe, expect, test } from 'vitest';
import { connect } from '../../src/index.js';
import { answers, startPeer } from './handshake-peer.js';

async function logIn(protocol, offer, login = '', options = {}) {
  const { heard, address } = await startPeer(protocol, answers(protocol, offer));
  await (await connect(`amqp://${login}${address}`, { protocol, ...options })).close();
  const responses = heard.map((frame) => frame.initialResponse ?? frame.response).filter((each) => each !== undefined);
  return [heard[1].mechanism, ...responses.map(String)];
}

const shouting = {
  name: 'SHOUT',
  start: ({ username }) => ({
    initialResponse: username,
    respond: async (challenge) => String(challenge).toUpperCase(),
  }),
};

describe.each(['0-9-1', '1.0'])('%s', (protocol) => {
  const both = { mechanisms: ['ANONYMOUS', 'PLAIN'] };

  test('PLAIN carries the decoded user and password', async () => {
    expect(await logIn(protocol, both, 'us%3Aer:p%40%23%25%C3%A9@')).toEqual(['PLAIN', '\0us:er\0p@#%é']);
  });

  test('with no credentials, ANONYMOUS comes before guest', async () => {
    expect(await logIn(protocol, both)).toEqual(['ANONYMOUS', '']);
    expect(await logIn(protocol, { mechanisms: ['PLAIN'] })).toEqual(['PLAIN', '\0guest\0guest']);
  });

  test('someone with a name is not let in as nobody', async () => {
    await expect(logIn(protocol, { mechanisms: ['ANONYMOUS'] }, 'me:pw@')).rejects.toMatchObject({
      code: 'LOGIN_REFUSED',
      message: expect.stringContaining('offers ANONYMOUS'),
    });
  });

  test('a mechanism of the user’s answers each challenge', async () => {
    const offer = { mechanisms: ['PLAIN', 'SHOUT'], challenges: ['one', 'two'] };
    expect(await logIn(protocol, offer, 'me@', { mechanisms: [shouting, 'PLAIN'] })).toEqual([
      'SHOUT',
      'me',
      'ONE',
      'TWO',
    ]);
  });

  test.each([
    ['a challenge to PLAIN', { challenges: ['eh?'] }, {}, 'LOGIN_REFUSED'],
    ['a NUL in a name', {}, { credentials: { username: 'a\0b' } }, 'INVALID_ARGUMENT'],
    ['a mechanism that is not built in', {}, { mechanisms: ['GSSAPI'] }, 'INVALID_ARGUMENT'],
    ['a callback that fails', {}, { credentials: () => Promise.reject(new Error('no vault')) }, 'CONNECT_FAILED'],
  ])('%s fails the login', async (_what, offer, options, code) => {
    await expect(logIn(protocol, offer, '', options)).rejects.toMatchObject({ code });
  });
});

test('a mechanism may refuse a server that does not prove itself', async () => {
  const finish = (proof) => {
    if (String(proof) !== 'genuine') throw new Error('an impostor');
  };
  const mechanisms = [{ name: 'MUTUAL', start: () => ({ finish }) }];
  const offer = (proof) => ({ mechanisms: ['MUTUAL'], outcome: { additionalData: Buffer.from(proof) } });
  expect(await logIn('1.0', offer('genuine'), '', { mechanisms })).toEqual(['MUTUAL']);
  await expect(logIn('1.0', offer('forged'), '', { mechanisms })).rejects.toMatchObject({ code: 'LOGIN_REFUSED' });
});

test.each([
  [1, false],
  [4, true],
])('SASL outcome %i is retryable: %s', async (code, retryable) => {
  await expect(logIn('1.0', { outcome: { code } })).rejects.toMatchObject({ code: 'LOGIN_REFUSED', retryable });
});

test('an empty list of mechanisms skips SASL', async () => {
  const { heard, address } = await startPeer('1.0', answers('1.0').slice(2));
  await (await connect(`amqp://${address}`, { protocol: '1.0', mechanisms: [] })).close();
  expect(heard.map(({ kind, type }) => kind ?? type)).toEqual(['protocol-header', 'open', 'close']);
});
