import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { writeMessage } from '../../src/codec/amqp10/write-message.js';
import { encodeWith } from '../../src/codec/byte-writer.js';
import { amqp10 } from '../../src/codec.js';
import { liveBytes } from '../support/recovery.js';
import { watch } from '../support/scripted-peer.js';
import { dataMessage, Peer10 } from '../support/scripted-peer-10.js';

const { RECEIVER, SENDER } = amqp10;
const accepted = { kind: 'accepted' };

async function open(options = {}, offer = {}, begin = {}) {
  const peer = await Peer10.connected(options, offer);
  return { peer, session: await peer.session(begin) };
}

const bodiesOf = ({ deliveries }) => deliveries.map(({ message }) => String(message.body));
const patterned = (size) => Buffer.alloc(size, 'the quick brown fox');
const dispositions = async (peer) => (await peer.take()).filter(({ kind }) => kind === 'disposition');

describe('serial numbers', () => {
  const NEAR_THE_END = 4294967294;

  it.each([NEAR_THE_END, 2 ** 31 - 2])("wrap, when the peer's start at %i", async (start) => {
    const { peer, session } = await open({}, {}, { firstId: start });
    const link = await peer.consumer(session, { prefetch: 4 }, undefined, { initialDeliveryCount: start });
    expect(link.credit).toBe(4);
    for (const body of 'abcd') link.deliver(body);
    await peer.idle();
    for (const delivery of link.deliveries) delivery.accept();
    const after = (start + 4) >>> 0;
    await peer.expect('disposition', { role: RECEIVER, first: start, last: after - 1, settled: true, state: accepted });
    await peer.expect('flow', { nextIncomingId: after, deliveryCount: after, linkCredit: 4 });
    expect(bodiesOf(link)).toEqual([...'abcd']);
  });

  it('a range that wraps settles four deliveries that the sender holds', async () => {
    const { peer, session } = await open({}, {}, { firstId: NEAR_THE_END });
    const link = await peer.consumer(session);
    for (const body of 'abcde') link.deliver(body);
    link.session.send('disposition', { role: SENDER, first: NEAR_THE_END, last: 1, settled: true });
    await peer.idle();
    for (const delivery of link.deliveries) delivery.accept();
    expect(await dispositions(peer)).toMatchObject([{ first: 2, last: 2 }]);
  });

  it.each([
    [NEAR_THE_END, 1, ['resolved', 'resolved', 'pending']],
    [1, 2 ** 32 - 1, ['pending', 'resolved', 'resolved']],
    [7, 9, ['pending', 'pending', 'pending']],
  ])('the range from %i to %i settles those of our sends that lie in it', async (first, last, states) => {
    const { peer, session } = await open();
    const link = await peer.publisher(session);
    const sends = [...'abc'].map((body) => watch(link.publisher.send({ body })));
    await peer.idle();
    link.settle(first, last, accepted);
    await peer.idle();
    expect(sends.map(({ state }) => state)).toEqual(states);
  });
});

describe('sending', () => {
  it('10,000 sends keep their order within a credit of 10, beside a link with none', async () => {
    const { peer, session } = await open();
    const starved = await peer.publisher(session, {}, { credit: 0 });
    const link = await peer.publisher(session, {}, { credit: 10 });
    const waiting = watch(starved.publisher.send({ body: 'waits' }));
    const numbers = Array.from({ length: 10_000 }, (_, index) => String(index));
    const sends = Promise.all(numbers.map((body) => link.publisher.send({ body })));
    const arrived = [];
    for (await peer.idle(); link.messages.length > 0; await peer.idle()) {
      const batch = link.messages.splice(0);
      expect(batch).toHaveLength(10);
      arrived.push(...batch.map(({ body }) => String(body)));
      link.settle(batch[0].id, batch[9].id, accepted);
      link.grant(10);
    }
    expect(arrived).toEqual(numbers);
    await sends;
    expect([waiting.state, starved.publisher.heldBy]).toEqual(['pending', 'credit']);
    starved.grant(1);
    await peer.idle();
    starved.accept(starved.receive());
    await peer.idle();
    expect(waiting.state).toBe('resolved');
  });

  it('credit counts from what the peer had seen when it gave it', async () => {
    const { peer, session } = await open();
    const link = await peer.publisher(session, {}, { credit: 3 });
    for (const body of 'abcdef') watch(link.publisher.send({ body }));
    await peer.idle();
    link.grant(1, { deliveryCount: 1, linkCredit: 1 });
    await peer.idle();
    expect(link.messages).toHaveLength(3);
    link.grant(1, { deliveryCount: 1, linkCredit: 3 });
    await peer.idle();
    expect(link.messages).toHaveLength(4);
  });

  it('a body of many frames arrives as a small one would, though its buffer is reused at once', async () => {
    const sizes = [fc.integer({ min: 513, max: 5000 }), fc.nat(2000), fc.integer({ min: 1, max: 20 })];
    await fc.assert(
      fc.asyncProperty(...sizes, async (bodySize, headerSize, window) => {
        const { peer, session } = await open({}, { maxFrameSize: 512 }, { window });
        const link = await peer.publisher(session);
        const message = () => ({ body: patterned(bodySize), headers: { padding: 'h'.repeat(headerSize) } });
        const given = message();
        link.publisher.write(given, () => {});
        given.body.fill(0);
        for (await peer.idle(); link.messages.length === 0; await peer.idle()) link.session.openWindow(window);
        const whole = encodeWith((writer) => writeMessage(writer, message(), undefined), undefined);
        expect(Buffer.concat(link.receive().parts).equals(whole)).toBe(true);
        expect(peer.breaches).toEqual([]);
      }),
      { numRuns: 50 },
    );
  });

  it('1 MB goes through 512-byte frames and a window of 2, and a small message on another link gets by', async () => {
    const { peer, session } = await open({}, { maxFrameSize: 512 }, { window: 2 });
    const [large, small] = [await peer.publisher(session), await peer.publisher(session)];
    const body = patterned(1_000_000);
    watch(large.publisher.send({ body }));
    watch(small.publisher.send({ body: 'small' }));
    body.fill(0);
    let rounds = 0;
    for (await peer.idle(); large.messages.length === 0 && rounds++ < 1100; await peer.idle()) {
      if (rounds === 4) expect(small.messages).toHaveLength(1);
      large.session.openWindow(2);
    }
    expect(large.receive().body.equals(patterned(1_000_000))).toBe(true);
  });

  it('no frame is too large, at any size around the limit', async () => {
    const { peer, session } = await open({}, { maxFrameSize: 512 });
    const link = await peer.publisher(session, { confirm: false });
    const sizes = Array.from({ length: 600 }, (_, index) => 400 + index);
    for (const size of sizes) await link.publisher.send({ body: patterned(size) });
    await peer.idle();
    expect(link.messages.map(({ body }) => String(body))).toEqual(sizes.map((size) => String(patterned(size))));
    expect(link.messages.every(({ settled }) => settled)).toBe(true);
  });

  it('aborts a message that is partly sent, and goes on with the next', async () => {
    const { peer, session } = await open({}, { maxFrameSize: 512 }, { window: 2 });
    const link = await peer.publisher(session);
    const abort = new AbortController();
    const aborted = watch(link.publisher.send({ body: patterned(5000) }, { signal: abort.signal }));
    const next = watch(link.publisher.send({ body: 'next' }));
    await peer.idle();
    abort.abort();
    await peer.idle();
    expect([aborted.state, link.messages]).toEqual(['NOT_SENT', []]);
    link.session.openWindow(10);
    await peer.idle();
    expect(link.receive()).toMatchObject({ id: 0, aborted: true });
    link.accept(link.messages[0]);
    await peer.idle();
    expect([String(link.receive().body), next.state, link.publisher.inFlight]).toEqual(['next', 'resolved', 0]);
  });

  it("a message over the peer's size limit fails here, and alone", async () => {
    const { peer, session } = await open();
    const link = await peer.publisher(session, {}, { maxMessageSize: 1000 });
    const sends = [1000, 200_000, 900].map((size) => watch(link.publisher.send({ body: patterned(size) })));
    await peer.idle();
    expect(sends.map(({ state }) => state)).toEqual(['LIMIT_EXCEEDED', 'LIMIT_EXCEEDED', 'pending']);
    expect(link.messages).toMatchObject([{ id: 0, body: patterned(900) }]);
  });

  it.each([
    [{ kind: 'rejected', error: { kind: 'error', condition: 'amqp:not-allowed' } }, 'REFUSED'],
    [{ kind: 'released' }, 'REFUSED'],
    [{ kind: 'modified' }, 'REFUSED'],
    [undefined, 'IN_DOUBT'],
    [{ kind: 'received', sectionNumber: 0, sectionOffset: 0 }, 'IN_DOUBT'],
  ])('settled as %j, a send is %s', async (state, code) => {
    const { peer, session } = await open();
    const link = await peer.publisher(session);
    const sent = link.publisher.send({ body: 'x' });
    await peer.idle();
    link.settle(0, undefined, state);
    await expect(sent).rejects.toMatchObject({ code, brokerCode: state?.error?.condition });
  });

  it('settles for a receiver that settles second, once it has an outcome', async () => {
    const { peer, session } = await open();
    const link = await peer.publisher(session, {}, { rcvSettleMode: 1 });
    const sent = watch(link.publisher.send({ body: 'x' }));
    await peer.idle();
    link.settle(0, undefined, { kind: 'received', sectionNumber: 0, sectionOffset: 0 }, false);
    await peer.expectNothing();
    expect(sent.state).toBe('pending');
    link.settle(0, undefined, accepted, false);
    await peer.expect('disposition', { role: SENDER, first: 0, settled: true });
    expect(sent.state).toBe('resolved');
  });

  it("does so within the peer's frame size, however long the peer's reason", async () => {
    const { peer, session } = await open({}, { maxFrameSize: 512 });
    const link = await peer.publisher(session, {}, { rcvSettleMode: 1 });
    const sent = watch(link.publisher.send({ body: 'x' }));
    await peer.idle();
    const error = { kind: 'error', condition: 'amqp:internal-error', description: 'a stack trace '.repeat(100) };
    link.settle(0, undefined, { kind: 'rejected', error }, false);
    await peer.expect('disposition', { role: SENDER, first: 0, settled: true });
    expect([sent.state, peer.connection.state]).toEqual(['REFUSED', 'open']);
  });

  it('on a drain, sends what waits and gives the rest of the credit up', async () => {
    const { peer, session } = await open();
    const link = await peer.publisher(session, {}, { credit: 0 });
    for (const body of 'abc') watch(link.publisher.send({ body }));
    link.grant(10, { drain: true });
    await peer.expect('flow', { deliveryCount: 10, linkCredit: 0, drain: true });
    expect([link.messages.length, link.publisher.heldBy]).toEqual([3, 'credit']);
  });
});

describe('receiving', () => {
  it('joins 5 MB beside 50 MB, interleaved, with ids left out of continuations', async () => {
    const { peer, session } = await open();
    const links = [await peer.consumer(session), await peer.consumer(session)];
    const bodies = [patterned(50_000_000), Buffer.alloc(5_000_000, 'over the lazy dog')];
    const [long, short] = links.map((link, index) => link.frames(dataMessage(bodies[index])));
    while (!long.next().done) short.next();
    await peer.idle();
    expect(links.map(({ deliveries }, index) => deliveries[0].message.body.equals(bodies[index]))).toEqual([
      true,
      true,
    ]);
    links[1].deliveries[0].reject();
    links[0].deliveries[0].accept();
    expect(await dispositions(peer)).toMatchObject([
      { first: 1, state: { kind: 'rejected' } },
      { first: 0, state: accepted },
    ]);
  });

  it('of an aborted transfer and a whole message, 10,000 times, only the whole surface, and credit keeps coming', async () => {
    const { peer, session } = await open();
    const seen = [];
    const link = await peer.consumer(session, {}, ({ message }) => void seen.push(String(message.body)));
    const numbers = Array.from({ length: 10_000 }, (_, index) => String(index));
    const before = await liveBytes();
    for (const number of numbers) {
      if (link.credit < 2) await peer.take();
      expect(link.credit).toBeGreaterThanOrEqual(2);
      link.transfer({ ...link.begin(), more: true }, patterned(8000));
      link.transfer({ aborted: true, more: number % 2 === 0 }, Buffer.from('ignored'));
      link.deliver(number);
    }
    await peer.idle();
    expect(seen).toEqual(numbers);
    // The aborted parts come to 80 MB.
    expect((await liveBytes()).buffers - before.buffers).toBeLessThan(20e6);
    link.flow({ echo: true });
    expect((await peer.take()).at(-1)).toMatchObject({ kind: 'flow', nextIncomingId: 30_000, deliveryCount: 20_000 });
  });

  it('credit comes back when every transfer is aborted', async () => {
    const { peer, session } = await open();
    const link = await peer.consumer(session, { prefetch: 1 });
    link.transfer({ ...link.begin(), aborted: true });
    await peer.expect('flow', { deliveryCount: 1, linkCredit: 1 });
    await peer.expectNothing();
  });

  it('a drain ends when the peer gives the rest of the credit up, and counts go on from there', async () => {
    const { peer, session } = await open();
    const link = await peer.consumer(session, { credit: 'manual' });
    link.consumer.grant(10);
    const draining = watch(link.consumer.drain());
    expect((await peer.take()).at(-1)).toMatchObject({ linkCredit: 10, drain: true });
    for (const body of 'abc') link.deliver(body);
    await peer.idle();
    expect(draining.state).toBe('pending');
    link.count = 10;
    link.flow({ drain: true });
    await peer.idle();
    link.consumer.grant(2);
    await peer.expect('flow', { deliveryCount: 10, linkCredit: 2 });
    expect([draining.state, bodiesOf(link)]).toEqual(['resolved', [...'abc']]);
  });

  it('a drain that messages use up needs no flow', async () => {
    const { peer, session } = await open();
    const link = await peer.consumer(session, { credit: 'manual' });
    link.consumer.grant(1);
    const draining = link.consumer.drain();
    await peer.idle();
    link.deliver('a');
    await draining;
    expect(bodiesOf(link)).toEqual(['a']);
  });

  it('takes what was on its way when we took the credit back', async () => {
    const { peer, session } = await open();
    const link = await peer.consumer(session);
    link.consumer.pause();
    await peer.expect('flow', { linkCredit: 0 });
    link.deliver('crossed');
    await peer.idle();
    link.consumer.resume();
    await peer.expect('flow', { deliveryCount: 1, linkCredit: 15 });
    expect(bodiesOf(link)).toEqual(['crossed']);
  });

  it('does not quietly settle first when the peer declines to let it settle second', async () => {
    const { peer, session } = await open();
    const opening = peer.consumer(session, { settleSecond: true }, undefined, { rcvSettleMode: 0 });
    await expect(opening).rejects.toMatchObject({ code: 'UNSUPPORTED' });
  });

  it('settling second, leaves its outcome for the peer to settle', async () => {
    const { peer, session } = await open();
    const link = await peer.consumer(session, { settleSecond: true }, () => {});
    expect(link.attach.rcvSettleMode).toBe(1);
    link.deliver('x');
    await peer.expect('disposition', { first: 0, settled: false, state: accepted });
    link.session.send('disposition', { role: SENDER, first: 0, settled: true });
    await peer.expectNothing();
  });

  it('says nothing of a message that came settled', async () => {
    const { peer, session } = await open();
    const link = await peer.consumer(session);
    link.deliver('x', { settled: true });
    await peer.idle();
    link.deliveries[0].accept();
    expect(await dispositions(peer)).toEqual([]);
  });

  it('closing takes the credit back, then releases what is held, then detaches', async () => {
    const { peer, session } = await open();
    const link = await peer.consumer(session);
    link.deliver('held');
    await peer.idle();
    void link.consumer.close();
    await peer.expect('flow', { linkCredit: 0 });
    await peer.expect('disposition', { first: 0, state: { kind: 'released' } });
    await peer.expect('detach', { closed: true });
  });
});

describe('echo', () => {
  it('is answered for a session and for either kind of link, and never with an echo', async () => {
    const { peer, session } = await open();
    const outgoing = await peer.publisher(session);
    const incoming = await peer.consumer(session, { prefetch: 7 });
    outgoing.session.flow({ echo: true });
    outgoing.grant(5, { echo: true });
    incoming.flow({ echo: true });
    const answers = (await peer.take()).map(({ kind, handle, linkCredit, echo }) => [kind, handle, linkCredit, echo]);
    expect(answers).toEqual([
      ['flow', undefined, undefined, undefined],
      ['flow', 0, 5, undefined],
      ['flow', 1, 7, undefined],
    ]);
  });

  it("asks for the peer's view", async () => {
    const { peer, session } = await open();
    const link = await peer.consumer(session, { prefetch: 7 });
    const echo = link.consumer.echo();
    await peer.expect('flow', { echo: true });
    link.flow({ available: 42 });
    expect(await echo).toEqual({ credit: 7, available: 42 });
  });
});

describe('links', () => {
  it('are matched by name when the peer answers out of order', async () => {
    const { peer, session } = await open();
    const opening = ['a', 'b'].map((queue) => session.publisher({ queue }));
    for (const attach of (await peer.take()).reverse()) peer.answer(attach, {});
    for (const publisher of await Promise.all(opening)) watch(publisher.send({ body: publisher.address }));
    await peer.idle();
    for (const link of peer.sessions.get(0).links.values())
      expect(String(link.receive().body)).toBe(link.attach.target.address);
  });

  it("a refusal gives the peer's reason, and frees the handle", async () => {
    const { peer, session } = await open();
    const opening = watch(session.publisher({ queue: 'missing' }));
    peer.answer(await peer.expect('attach', { handle: 0 }), { target: undefined, credit: 0 });
    await peer.idle();
    expect(opening.state).toBe('pending');
    peer.sessions.get(0).links.get(0).kill('amqp:not-found');
    await peer.expect('detach', { handle: 0, closed: true });
    expect([opening.state, (await peer.publisher(session)).attach.handle]).toEqual(['NOT_FOUND', 0]);
  });

  it("stop at the peer's highest handle", async () => {
    const { peer, session } = await open({}, {}, { handleMax: 1 });
    await peer.publisher(session);
    await peer.publisher(session);
    await expect(session.publisher({ queue: 'q' })).rejects.toMatchObject({ code: 'LIMIT_EXCEEDED' });
    await peer.expectNothing();
  });

  it('crossed detaches are not answered again', async () => {
    const { peer, session } = await open();
    const link = await peer.publisher(session);
    const closing = link.publisher.close();
    await peer.expect('detach');
    link.kill();
    await closing;
    await peer.expectNothing();
  });

  it('one that the peer detaches fails its own sends only', async () => {
    const { peer, session } = await open();
    const [doomed, other] = [await peer.publisher(session, {}, { credit: 1 }), await peer.publisher(session)];
    const sends = [doomed, doomed, other].map(({ publisher }) => watch(publisher.send({ body: 'x' })));
    await peer.idle();
    doomed.kill();
    other.settle(0, 1, accepted);
    await peer.expect('detach', { handle: 0 });
    expect(sends.map(({ state }) => state)).toEqual(['IN_DOUBT', 'NOT_SENT', 'resolved']);
  });

  it('one that the peer starts is refused', async () => {
    const { peer } = await open();
    peer.sessions.get(0).send('attach', { name: 'uninvited', handle: 2 ** 32 - 1, role: SENDER });
    expect(await peer.expect('attach', { name: 'uninvited', role: RECEIVER })).not.toHaveProperty('target');
    await peer.expect('detach', { error: { condition: 'amqp:not-allowed' } });
  });

  it.each([
    ['detaches them may go on', true],
    ['never detaches them loses the session', false],
  ])('a peer that starts 5,000 and %s', async (_name, detaches) => {
    const { peer } = await open();
    const session = peer.sessions.get(0);
    for (let handle = 0; handle < 5000; handle++) {
      session.send('attach', { name: `${handle}`, handle, role: SENDER });
      if (detaches) session.send('detach', { handle });
      if (handle % 1000 === 0) await peer.idle();
    }
    expect((await peer.take()).some(({ kind }) => kind === 'end')).toBe(!detaches);
  });
});

describe('a breach ends no more than it must', () => {
  const twice = (step) => (link) => [step(link), step(link)];

  it.each([
    [
      'a message without credit',
      'detach',
      'amqp:link:transfer-limit-exceeded',
      (link) => [...'abc'].map((body) => link.deliver(body)),
    ],
    ['an unknown handle', 'end', 'amqp:session:unattached-handle', (link) => link.transfer({ handle: 9 })],
    [
      'a delivery id that is used twice',
      'end',
      'amqp:invalid-field',
      (link) => [link.transfer({ deliveryId: 5, aborted: true }), link.transfer({ deliveryId: 5 })],
    ],
    ['a delivery without an id', 'end', 'amqp:invalid-field', (link) => link.transfer({})],
    [
      'a delivery in the middle of another',
      'end',
      'amqp:session:errant-link',
      twice((link) => link.transfer({ ...link.begin(), more: true })),
    ],
    [
      'a handle that is in use',
      'close',
      'amqp:session:handle-in-use',
      (link) => link.session.send('attach', { name: 'again', handle: link.handle, role: SENDER }),
    ],
    [
      'a channel that is not in use',
      'close',
      'amqp:connection:framing-error',
      (link) => link.session.peer.send(9, 'end'),
    ],
    [
      'bytes that are no performative',
      'close',
      'amqp:decode-error',
      (link) => link.session.peer.write(Buffer.of(0, 0, 0, 9, 2, 0, 0, 1, 0xff)),
    ],
  ])('%s: %s', async (_name, kind, condition, commit) => {
    const { peer, session } = await open();
    commit(await peer.consumer(session, { prefetch: 2 }));
    await peer.expect(kind, { error: { condition } });
    expect(peer.connection.state).toBe(kind === 'close' ? 'closed' : 'open');
  });
});
