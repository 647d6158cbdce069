/** What the peer says is obeyed, and can be read. */
import { describe, expect, it } from 'vitest';
import { amqp10 } from '../../src/codec.js';
import { watch } from '../support/scripted-peer.js';
import { Peer10 } from '../support/scripted-peer-10.js';
import { Peer091 } from '../support/scripted-peer-091.js';

const { RECEIVER, SENDER } = amqp10;
const recovery = { minDelay: 1, maxDelay: 1 };

async function open(options = {}, offer = {}) {
  const peer = await Peer10.connected(options, offer);
  return { peer, session: await peer.session() };
}

async function delivered(options = {}, bodies = 'x', connecting = {}) {
  const { peer, session } = await open(connecting);
  const link = await peer.consumer(session, options);
  for (const body of bodies) link.deliver(body);
  await peer.idle();
  const say = async (fields) => {
    link.session.send('disposition', { role: SENDER, first: 0, ...fields });
    await peer.idle();
  };
  return { peer, link, say, delivery: link.deliveries[0] };
}

const dispositions = async (peer) => (await peer.take()).filter(({ kind }) => kind === 'disposition');
const codes = ({ errors }) => errors.map(({ code }) => code);

describe.each(['publisher', 'consumer'])('a %s', (role) => {
  const opening = (session) =>
    role === 'publisher' ? session.publisher({ queue: 'q' }) : session.consume({ queue: 'q' }, () => {});
  const terminus = role === 'publisher' ? 'target' : 'source';

  async function redirect(peer, info, answer = { [terminus]: undefined }) {
    const attach = await peer.expect('attach');
    peer.answer(attach, { ...answer, credit: 0 });
    const error = { kind: 'error', condition: 'amqp:link:redirect', info };
    peer.sessions.get(0).send('detach', { handle: attach.handle ^ 1, closed: true, error });
    await peer.expect('detach');
  }

  it('that is stolen ends, and says why', async () => {
    const { peer, session } = await open({ recovery });
    const link = await peer[role](session, { name: 'mine' });
    link.kill('amqp:link:stolen');
    expect(await link[role].closed).toMatchObject({ code: 'NOT_ALLOWED', brokerCode: 'amqp:link:stolen' });
    expect(await peer.take()).toMatchObject([{ kind: 'detach' }]);
    expect([codes(peer), peer.connection.health().ok]).toEqual([['NOT_ALLOWED'], false]);
  });

  it("shows the peer's attach", async () => {
    const { peer, session } = await open();
    const said = { offeredCapabilities: ['SHARED-SUBS'], properties: { region: 'north' }, maxMessageSize: 9000 };
    const handle = await peer.oblige(opening(session), said);
    expect(handle.remoteAttach).toMatchObject({ ...said, [terminus]: { address: 'q' } });
  });

  it.each([
    ['a refusal', undefined],
    ['a whole attach', {}],
  ])('follows a redirect to another address that comes after %s', async (_what, answer) => {
    const { peer, session } = await open();
    const handle = opening(session);
    await redirect(peer, { address: 'moved', 'network-host': 'peer.test', port: 5672 }, answer);
    expect([(await peer.oblige(handle)).address, peer.errors]).toEqual(['moved', []]);
  });

  it('follows five redirects and no more', async () => {
    const { peer, session } = await open();
    const handle = watch(opening(session));
    for (const address of 'abcdef') await redirect(peer, { address });
    await peer.expectNothing();
    expect(handle.value).toMatchObject({ code: 'NOT_FOUND', info: { address: 'f' } });
  });

  it('that is redirected to another host fails, and says where to', async () => {
    const { peer, session } = await open();
    const handle = watch(opening(session));
    const info = { address: 'q', 'network-host': 'other.test' };
    await redirect(peer, info);
    await peer.expectNothing();
    expect(handle.value).toMatchObject({ code: 'NOT_FOUND', info });
  });
});

describe("the peer's settle mode", () => {
  it('settled, though we did not ask: the user is told, nothing can be put back, and credit keeps coming', async () => {
    const { peer, session } = await open();
    const seen = [];
    const handler = (delivery) => void seen.push([delivery.pending, delivery.requeue()]);
    const link = await peer.consumer(session, { prefetch: 1, settle: 'manual' }, handler, { sndSettleMode: 1 });
    link.deliver('x', { settled: true });
    expect(await dispositions(peer)).toEqual([]);
    expect([seen, link.credit, codes(peer)]).toEqual([[[false, false]], 1, ['UNSUPPORTED']]);
  });

  it('unsettled, though we asked for settled: each message is accepted', async () => {
    const { peer, session } = await open();
    const link = await peer.consumer(session, { settle: 'none' }, () => {}, { sndSettleMode: 0 });
    link.deliver('x');
    expect(await dispositions(peer)).toMatchObject([{ first: 0, settled: true, state: { kind: 'accepted' } }]);
  });

  it('mixed: a message that came settled is not reported as put back', async () => {
    const { peer, session } = await open();
    const link = await peer.consumer(session, { prefetch: 2 }, undefined, { sndSettleMode: 2 });
    link.deliver('a', { settled: true });
    link.deliver('b');
    await peer.idle();
    expect(link.deliveries.map((delivery) => delivery.requeue())).toEqual([false, true]);
    expect([await dispositions(peer), link.credit]).toMatchObject([[{ first: 1 }], 2]);
  });

  it('settled, for a publisher that wants confirms: it is refused, not left to wait', async () => {
    const { peer, session } = await open();
    await expect(peer.publisher(session, {}, { sndSettleMode: 1 })).rejects.toThrow('confirm: false');
  });
});

describe('a disposition from the sender', () => {
  it.each([
    ['released', 'TIMEOUT'],
    ['modified', 'TIMEOUT'],
    ['rejected', 'REFUSED'],
  ])('%s takes the delivery back, and is echoed', async (kind, code) => {
    const { peer, say, delivery } = await delivered();
    await say({ state: { kind } });
    expect([delivery.pending, delivery.accept(), codes(peer)]).toEqual([false, false, [code]]);
    expect(await dispositions(peer)).toMatchObject([{ role: RECEIVER, first: 0, settled: true, state: { kind } }]);
  });

  it('that is settled needs no echo, and frees the prefetch', async () => {
    const { peer, link, say, delivery } = await delivered({ prefetch: 1 });
    await say({ settled: true, state: { kind: 'released' } });
    expect([delivery.accept(), await dispositions(peer), link.credit]).toEqual([false, [], 1]);
  });

  it('accepted is echoed, and leaves the message with its handler', async () => {
    const { peer, say, delivery } = await delivered();
    await say({ state: { kind: 'accepted' } });
    expect([delivery.accept(), codes(peer)]).toEqual([true, []]);
    expect(await dispositions(peer)).toMatchObject([{ settled: true, state: { kind: 'accepted' } }]);
  });

  it('in the middle of a message drops the rest of it', async () => {
    const { peer, link, say } = await delivered({ prefetch: 2 }, '', { frameSize: 512 });
    const frames = link.frames(Buffer.alloc(2000));
    frames.next();
    await say({ state: { kind: 'released' } });
    Array.from(frames);
    link.deliver('next');
    await peer.idle();
    expect(link.deliveries.map(({ message }) => String(message.body))).toEqual(['next']);
  });
});

describe('the answer to a settlement', () => {
  it('is given, and only then is the prefetch freed', async () => {
    const { peer, link, say, delivery } = await delivered({ settleSecond: true, prefetch: 1 });
    delivery.accept();
    await peer.idle();
    expect(link.credit).toBe(0);
    await say({ settled: true, state: { kind: 'accepted' } });
    expect([await delivery.answer, link.credit, codes(peer)]).toEqual([{ kind: 'accepted' }, 1, []]);
  });

  it('is reported too if it is another outcome', async () => {
    const { peer, say, delivery } = await delivered({ settleSecond: true });
    delivery.accept();
    const state = { kind: 'rejected', error: { kind: 'error', condition: 'example:lock-lost' } };
    await say({ settled: true, state });
    expect(await delivery.answer).toEqual(state);
    expect(peer.errors).toMatchObject([{ code: 'REFUSED', brokerCode: 'example:lock-lost' }]);
  });

  it("may come until the peer's detach, and fails then", async () => {
    const { peer, link, say } = await delivered({ settleSecond: true }, 'ab');
    const answers = link.deliveries.map((delivery) => delivery.accept() && watch(delivery.answer));
    watch(link.consumer.close());
    await peer.idle();
    await say({ settled: true, state: { kind: 'accepted' } });
    link.session.send('detach', { handle: link.handle, closed: true });
    await peer.idle();
    expect(answers.map(({ state }) => state)).toEqual(['resolved', 'CLOSED_BY_PEER']);
  });

  it('does not exist in settle mode first', async () => {
    expect((await delivered()).delivery.answer).toBeUndefined();
  });
});

describe('users can read', () => {
  const error = { kind: 'error', condition: 'example:busy', info: { wait: 5 } };

  it("the info of a close, an end, a detach and a send's rejection", async () => {
    const { peer, session } = await open();
    const [first, second] = [await peer.publisher(session), await peer.publisher(session)];
    const sent = watch(first.publisher.send({ body: 'x' }));
    await peer.idle();
    first.settle(0, 0, { kind: 'rejected', error });
    first.session.send('detach', { handle: first.handle, closed: true, error });
    first.session.send('end', { error });
    peer.send(0, 'close', { error });
    await peer.idle();
    const ends = await Promise.all([first.publisher, second.publisher, peer.connection].map(({ closed }) => closed));
    expect([sent.value, ...ends].map(({ info }) => info)).toEqual(Array(4).fill({ wait: 5 }));
  });

  it("the peer's open", async () => {
    const { peer } = await open({}, { offeredCapabilities: ['DELAYED_DELIVERY'] });
    expect(peer.connection.remoteOpen).toMatchObject({
      containerId: 'peer',
      offeredCapabilities: ['DELAYED_DELIVERY'],
    });
  });

  it.each([
    ['one frame', 1, undefined],
    ['many frames', 2000, undefined],
    ['another format', 1, 0x8001_3700],
  ])('the tag and the format of a delivery of %s', async (_what, size, messageFormat) => {
    const { peer, link } = await delivered({}, '', { frameSize: 512 });
    link.deliver('x'.repeat(size), { deliveryTag: Buffer.from('lock token'), messageFormat });
    await peer.idle();
    expect(link.deliveries[0].tag).toEqual(Buffer.from('lock token'));
    expect(link.deliveries[0].messageFormat).toBe(messageFormat ?? 0);
  });
});

describe('users can set', () => {
  const full = { condition: 'example:stale', description: 'too old', info: { age: 9 } };

  it.each([
    [undefined, undefined],
    ['too old', { kind: 'error', condition: 'amqp:internal-error', description: 'too old' }],
    [new Error('too old'), { kind: 'error', condition: 'amqp:internal-error', description: 'too old' }],
    [full, { kind: 'error', ...full }],
  ])('the reason %o for a rejection', async (reason, error) => {
    const { peer, delivery } = await delivered();
    delivery.reject(reason);
    expect((await peer.expect('disposition')).state).toEqual({ kind: 'rejected', error });
  });

  it.each([[false], [{ why: 'x' }], [{ condition: 5 }]])('no such reason as %j', async (reason) => {
    const { peer, delivery } = await delivered();
    expect(() => delivery.reject(reason)).toThrow(expect.objectContaining({ code: 'INVALID_ARGUMENT' }));
    expect([delivery.pending, await peer.take()]).toEqual([true, []]);
  });

  it("a receiver's target address", async () => {
    const { link } = await delivered({ targetAddress: 'replies' });
    expect(link.attach.target.address).toBe('replies');
  });

  it.each([1, 2000])('the format of a message of %i bytes', async (size) => {
    const formats = new Set();
    const trace = ({ frame }) =>
      frame.performative?.kind === 'transfer' && formats.add(frame.performative.messageFormat);
    const { peer, session } = await open({ trace }, { maxFrameSize: 512 });
    const link = await peer.publisher(session, { messageFormat: 0x8001_3700 });
    watch(link.publisher.send({ body: 'x'.repeat(size) }));
    await peer.idle();
    expect([link.receive().body.length, ...formats]).toEqual([size, 0x8001_3700]);
  });
});

it('over 0-9-1 a tag is a number, a reason is left out, and a format is refused', async () => {
  const peer = await Peer091.connected();
  const session = await peer.session();
  const link = await peer.consumer(session);
  link.deliver('x');
  await peer.idle();
  expect([link.deliveries[0].tag, link.deliveries[0].reject('too old')]).toEqual([1, true]);
  await peer.expect('basic.reject', { requeue: false });
  await expect(peer.publisher(session, { messageFormat: 1 })).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
});
