import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import rhea from 'rhea';
import { expect, onTestFinished, test, vi } from 'vitest';
import { connect } from '../../src/index.js';
import { useVirtualClock, watch } from '../support/scripted-peer.js';
import { Peer10 } from '../support/scripted-peer-10.js';

const TOKEN = 'hunter2'.repeat(200);

async function putToken(session) {
  const publisher = await session.publisher({ address: '$cbs' });
  await publisher.send({ value: TOKEN, headers: { operation: 'put-token' } });
}

/** Answers the hook up to its token, and gives what accepts that. Nothing else may come meanwhile. */
async function takeToken(peer) {
  await peer.handshake({ maxFrameSize: 512 });
  peer.answer(await peer.expect('begin'), {});
  peer.answer(await peer.expect('attach', { target: { address: '$cbs' } }), {});
  await peer.expectNothing();
  const link = peer.sessions.get(0).links.get(0);
  const message = link.receive();
  expect(message.body).toBe(TOKEN);
  return { accept: () => link.accept(message), refuse: () => link.refuse(message) };
}

test('it runs before connect resolves, and after a break before any link comes back', async () => {
  useVirtualClock();
  let peer = new Peer10();
  const recovery = { minDelay: 1, maxDelay: 1 };
  const connecting = peer.dial({ onConnect: putToken, recovery, stream: () => peer.stream });
  const watched = watch(connecting);
  const first = await takeToken(peer);
  expect(watched.state).toBe('pending');
  first.accept();
  peer.connection = await peer.oblige(connecting);
  const { consumer } = await peer.consumer(await peer.session());

  const old = peer;
  peer = new Peer10();
  old.hangUp();
  await old.idle();
  await vi.advanceTimersByTimeAsync(5);
  const second = await takeToken(peer);
  expect([old.connection.state, consumer.attached]).toEqual(['recovering', false]);
  second.accept();
  await peer.oblige(consumer.ready());
  await peer.oblige(old.connection.close());
});

test('if it fails, so does the dial, and the socket is closed', async () => {
  const peer = new Peer10();
  const connecting = peer.dial({ onConnect: putToken });
  (await takeToken(peer)).refuse();
  await expect(connecting).rejects.toMatchObject({ code: 'CONNECT_FAILED', cause: { code: 'REFUSED' } });
  expect(peer.isHungUpOn).toBe(true);
});

test('one that never returns is given up at the timeout', async () => {
  useVirtualClock();
  const peer = new Peer10();
  const connecting = watch(peer.dial({ onConnect: putToken, timeout: 1000 }));
  await takeToken(peer);
  await vi.advanceTimersByTimeAsync(1000);
  await peer.idle();
  expect(connecting.value).toMatchObject({ code: 'CONNECT_FAILED', cause: { code: 'TIMEOUT' } });
});

test.each([
  ['to the token node', { address: '$cbs' }, {}],
  ['through the relay', { address: null }, { to: '$cbs' }],
  ['to a node of another name', { address: 'auth' }, { headers: { operation: 'put-token' } }],
])('a trace hides every frame of a token sent %s, and no message after it', async (_way, target, fields) => {
  const payloads = [];
  const trace = ({ frame }) => payloads.push(String(frame.payload));
  const peer = await Peer10.connected({ trace }, { maxFrameSize: 512 });
  const session = await peer.session();
  const publisher = await peer.oblige(session.publisher(target, { confirm: false }));
  await publisher.send({ ...fields, value: TOKEN });
  await peer.oblige(publisher.close());
  await (await peer.publisher(session, { confirm: false })).publisher.send({ body: 'in the open' });
  await peer.idle();
  expect(payloads.join()).not.toContain('hunter2');
  expect(payloads.join()).toContain('in the open');
});

test("the manual's example puts a token to a node that rhea plays, and hears a refusal", async () => {
  const [example] = /async function putToken.*?^}/ms.exec(readFileSync('docs/amqp-1.0.md', 'utf8'));
  const putting = new Function('fetchToken', 'audience', `return ${example.replace(": Session<'1.0'>", '')}`);
  const container = rhea.create_container().on('disconnected', () => {});
  container.on('sender_open', ({ sender }) => sender.set_source({ address: '$cbs' }));
  container.on('receiver_open', ({ receiver }) => receiver.set_target({ address: '$cbs' }));
  container.on('message', ({ connection, message }) => {
    const replies = connection.find_sender(({ target }) => target.address === message.reply_to);
    replies.send({ application_properties: { 'status-code': message.body === 'good' ? 202 : 401 } });
  });
  const server = container.listen({ host: '127.0.0.1', port: 0 });
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const logIn = (token) =>
    connect(`amqp://127.0.0.1:${server.address().port}`, { protocol: '1.0', onConnect: putting(() => token, 'q') });
  await (await logIn('good')).close();
  await expect(logIn('bad')).rejects.toThrow('the token was refused');
});
