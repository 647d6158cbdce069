/** What the 1.0 transport and messaging specifications demand of a client, by section, beyond `amqp10.test.ts`. */
import { describe, expect, it } from 'vitest';
import { amqp10 } from '../../src/codec.js';
import { wire } from '../../src/index.js';
import { watch } from '../support/scripted-peer.js';
import { dataMessage, Peer10 } from '../support/scripted-peer-10.js';

const { RECEIVER, SENDER } = amqp10;

async function open(options = {}, offer = {}, begin = {}) {
  const peer = await Peer10.connected(options, offer);
  return { peer, session: await peer.session(begin) };
}

/** The same, with every performative that the client sends, transfers too. */
async function traced(offer = {}) {
  const frames = [];
  const trace = ({ direction, frame }) => direction === 'out' && frames.push(frame.performative);
  return { ...(await open({ trace }, offer)), sent: (kind) => frames.filter((frame) => frame?.kind === kind) };
}

const bodiesOf = ({ deliveries }) => deliveries.map(({ message }) => String(message.body));
const dispositions = async (peer) => (await peer.take()).filter(({ kind }) => kind === 'disposition');

describe('2.3 and 2.4: frames and connections', () => {
  it('an empty frame is taken on any channel', async () => {
    const { peer } = await open();
    for (const channel of [0, 1, 9]) peer.write(amqp10.encodeFrame({ type: 'heartbeat', channel }));
    await peer.expectNothing();
    expect(peer.connection.state).toBe('open');
  });

  it('an extended header is passed over', async () => {
    const { peer } = await open();
    const frame = amqp10.encodeFrame({ type: 'amqp', channel: 1, performative: { kind: 'end' } });
    peer.write(Buffer.concat([Buffer.of(0, 0, 0, frame.length + 4, 3, 0, 0, 1, 9, 9, 9, 9), frame.subarray(8)]));
    await peer.expect('end');
  });

  it('a frame over our limit closes the connection with a framing error', async () => {
    const { peer, session } = await open({ frameSize: 512 });
    const link = await peer.consumer(session);
    link.transfer(link.begin(), dataMessage('x'.repeat(512)));
    await peer.expect('close', { error: { condition: 'amqp:connection:framing-error' } });
  });

  it('a channel over our limit closes the connection with a framing error', async () => {
    const peer = await Peer10.connected({ channelMax: 7 });
    watch(peer.connection.openSession());
    await peer.expect('begin');
    peer.send(8, 'begin', { remoteChannel: 0, nextOutgoingId: 0, incomingWindow: 1, outgoingWindow: 1 });
    await peer.expect('close', { error: { condition: 'amqp:connection:framing-error' } });
  });

  it.each([
    ['an illegal open', 'open', { containerId: 'peer', maxFrameSize: 511 }],
    ['anything but an open', 'end', {}],
  ])('%s gets a close that says why, before we hang up', async (_what, kind, fields) => {
    const peer = new Peer10();
    watch(peer.dial());
    for (const step of peer.handshakeSteps().slice(0, -1)) await step();
    await peer.expect('open');
    peer.send(0, kind, fields);
    expect(await peer.take()).toMatchObject([{ kind: 'close', error: { condition: 'amqp:connection:framing-error' } }]);
  });

  it('after our close, whatever comes before the answer is discarded', async () => {
    const { peer, session } = await open();
    await peer.oblige(session.close());
    const closing = peer.connection.close();
    await peer.expect('close');
    peer.send(5, 'attach', { name: 'late', handle: 0, role: SENDER });
    peer.send(0, 'close');
    await closing;
    expect([await peer.take(), peer.errors]).toEqual([[], []]);
  });

  it('we declare the one extension that we use', async () => {
    expect((await Peer10.connected()).agreed.desiredCapabilities).toEqual(['ANONYMOUS-RELAY']);
  });
});

describe('2.5: sessions', () => {
  it('our begin names no remote channel', async () => {
    const { sent } = await traced();
    expect(sent('begin').map(({ remoteChannel }) => remoteChannel)).toEqual([undefined]);
  });

  it('after we end with an error, frames are discarded until the peer ends too', async () => {
    const { peer, session } = await open();
    const link = await peer.consumer(session);
    link.session.flow({ handle: 9 });
    await peer.expect('end', { error: { condition: 'amqp:session:unattached-handle' } });
    link.deliver('late');
    link.flow({ echo: true });
    expect((await peer.take()).filter(({ channel }) => channel === 0)).toEqual([]);
    expect(link.deliveries).toEqual([]);
  });

  it("a flow's next outgoing id becomes our next incoming id", async () => {
    const { peer } = await open();
    peer.sessions.get(0).flow({ nextOutgoingId: 77, echo: true });
    await peer.expect('flow', { nextIncomingId: 77 });
  });

  it("a session's own flow has no field of a link", async () => {
    const { peer } = await open();
    peer.sessions.get(0).flow({ echo: true });
    const flow = await peer.expect('flow');
    const ofLinks = ['handle', 'deliveryCount', 'linkCredit', 'available', 'drain', 'properties'];
    expect(ofLinks.filter((name) => flow[name] !== undefined)).toEqual([]);
  });
});

describe('2.6: links', () => {
  it('each has a name and a handle of its own, no unsettled map, and as a sender a first delivery count', async () => {
    const { peer, session } = await open();
    const attaches = [await peer.publisher(session), await peer.publisher(session)].map(({ attach }) => attach);
    expect(new Set(attaches.flatMap(({ name, handle }) => [name, handle])).size).toBe(4);
    expect(attaches.map(({ unsettled, initialDeliveryCount }) => [unsettled, initialDeliveryCount])).toEqual([
      [undefined, 0],
      [undefined, 0],
    ]);
  });

  it("no flow goes out before the sender's attach has come", async () => {
    const { peer, session } = await open();
    watch(session.consume({ queue: 'q' }, () => {}));
    expect(await peer.take()).toMatchObject([{ kind: 'attach' }]);
  });

  it('credit with no delivery count is counted from our first', async () => {
    const { peer, session } = await open();
    const link = await peer.publisher(session, {}, { credit: 1 });
    for (const body of 'abc') watch(link.publisher.send({ body }));
    await peer.idle();
    link.limit = 2;
    link.session.flow({ handle: link.handle, linkCredit: 2 });
    await peer.idle();
    expect(link.messages).toHaveLength(2);
  });

  it.each([true, undefined])('a detach with closed %s is answered in kind', async (closed) => {
    const { peer, session } = await open();
    const link = await peer.publisher(session);
    link.session.send('detach', { handle: link.handle, closed });
    expect((await peer.expect('detach')).closed).toBe(closed);
  });

  it('nothing is sent to a peer whose unsettled map is incomplete', async () => {
    const { peer, session } = await open();
    const opening = peer.publisher(session, {}, { incompleteUnsettled: true });
    await expect(opening).rejects.toMatchObject({ code: 'UNSUPPORTED' });
  });

  it.each([
    ['a dynamic source with no address', { dynamic: true }, {}, {}],
    ['a subscription that is not durable', { exchange: 'x' }, { subscription: 's' }, { address: 'x' }],
    ['a filter that is null', { queue: 'q' }, { filter: { selector: 'a' } }, { filter: { 'jms-selector': null } }],
  ])('%s does not meet our needs', async (_what, source, options, granted) => {
    const { peer, session } = await open();
    const opening = session.consume(source, () => {}, options);
    const answer = { source: { kind: 'source', ...granted } };
    await expect(peer.oblige(opening, answer)).rejects.toMatchObject({ code: 'UNSUPPORTED' });
  });

  it('an error on a durable subscription detaches it without closing, which would delete it', async () => {
    const { peer, session } = await open({ maxMessageSize: 10 });
    await peer.oblige(session.consume({ exchange: 'x' }, () => {}, { subscription: 's' }));
    peer.sessions.get(0).links.get(0).deliver('more than ten bytes');
    await peer.expect('detach', { closed: false, error: { condition: 'amqp:link:message-size-exceeded' } });
  });
});

describe('2.6.12 and 2.7.5: transfers', () => {
  it.each([true, false])(
    'with confirm %s, each has a tag of its own, a format and the agreed mode',
    async (confirm) => {
      const { peer, session, sent } = await traced({ maxFrameSize: 512 });
      const link = await peer.publisher(session, { confirm });
      for (const size of [1, 2000, 1]) watch(link.publisher.send({ body: Buffer.alloc(size) }));
      await peer.idle();
      expect(link.attach.sndSettleMode).toBe(confirm ? 0 : 1);
      for (const transfer of sent('transfer')) expect(transfer).toMatchObject({ messageFormat: 0, settled: !confirm });
      expect(new Set(sent('transfer').map(({ deliveryTag }) => deliveryTag.toString('hex'))).size).toBe(3);
      const ids = sent('transfer').map(({ deliveryId }) => deliveryId);
      expect(ids).toEqual(ids.toSorted());
    },
  );

  it('a delivery is settled if any of its frames is', async () => {
    const { peer, session } = await open();
    const link = await peer.consumer(session);
    const payload = dataMessage('abc');
    link.transfer({ ...link.begin(), more: true }, payload.subarray(0, 2));
    link.transfer({ more: true, settled: true }, payload.subarray(2, 4));
    link.transfer({}, payload.subarray(4));
    await peer.idle();
    link.deliveries[0].accept();
    expect(await dispositions(peer)).toEqual([]);
  });

  it('a resumed delivery that we do not know is ignored, and its credit comes back', async () => {
    const { peer, session } = await open({ frameSize: 512 });
    const link = await peer.consumer(session, { prefetch: 2 });
    link.deliver('old', { resume: true });
    link.deliver('old'.repeat(500), { resume: true });
    await peer.idle();
    expect(link.credit).toBe(2);
    link.deliver('new');
    await peer.idle();
    expect(bodiesOf(link)).toEqual(['new']);
  });

  it('on a link that settles second, a transfer that asks for first is settled at once', async () => {
    const { peer, session } = await open();
    const link = await peer.consumer(session, { settleSecond: true });
    link.deliver('a', { rcvSettleMode: 0 });
    link.deliver('b');
    await peer.idle();
    for (const delivery of link.deliveries) delivery.accept();
    expect(await dispositions(peer)).toMatchObject([{ settled: true }, { settled: false }]);
  });

  it('one disposition may settle deliveries of several links', async () => {
    const { peer, session } = await open();
    const links = [await peer.publisher(session), await peer.publisher(session)];
    const sends = links.map(({ publisher }) => watch(publisher.send({ body: 'x' })));
    await peer.idle();
    links[0].settle(0, 1, { kind: 'accepted' });
    await peer.idle();
    expect(sends.map(({ state }) => state)).toEqual(['resolved', 'resolved']);
  });
});

describe('3: messaging', () => {
  it('a message with no header has the defaults', async () => {
    const { peer, session } = await open();
    const link = await peer.consumer(session);
    link.deliver('x');
    await peer.idle();
    const [{ message, deliveryCount, redelivered }] = link.deliveries;
    expect([message.durable, message.ttl, deliveryCount, redelivered]).toEqual([false, undefined, 0, false]);
  });

  it('an annotation that we do not know is passed on', async () => {
    const { peer, session } = await open();
    const link = await peer.consumer(session);
    const annotations = amqp10.encodeSections([{ kind: 'message-annotations', value: { 'x-opt-new': 1 } }]);
    link.deliverPayload(Buffer.concat([annotations, dataMessage('x')]));
    await peer.idle();
    expect(link.deliveries[0].message.toObject().annotations).toEqual({ 'x-opt-new': 1 });
  });

  it('an outcome, once given, does not change', async () => {
    const { peer, session } = await open();
    const link = await peer.consumer(session, { settleSecond: true });
    link.deliver('x');
    await peer.idle();
    expect([link.deliveries[0].reject(), link.deliveries[0].accept()]).toEqual([true, false]);
    watch(link.consumer.close());
    expect(await dispositions(peer)).toMatchObject([{ role: RECEIVER, state: { kind: 'rejected' } }]);
  });

  it('a request for a dynamic node has no address, and no other has node properties', async () => {
    const { peer, session } = await open();
    watch(session.publisher({ dynamic: true }));
    const { target } = await peer.expect('attach', { target: { dynamic: true } });
    watch(session.consume({ dynamic: true }, () => {}));
    const { source } = await peer.expect('attach', { source: { dynamic: true } });
    const { attach } = await peer.consumer(session);
    expect([target.address, source.address, attach.source.dynamicNodeProperties]).toEqual(Array(3).fill(undefined));
  });

  it('a source of either role lists every outcome, by its symbolic descriptor', async () => {
    const { peer, session } = await open();
    const outcomes = ['amqp:accepted:list', 'amqp:rejected:list', 'amqp:released:list', 'amqp:modified:list'];
    expect((await peer.publisher(session)).attach.source.outcomes).toEqual(outcomes);
    expect((await peer.consumer(session)).attach.source).toMatchObject({
      outcomes,
      defaultOutcome: { kind: 'modified' },
    });
  });

  it('a filter set holds only described values and nulls', async () => {
    const { peer, session } = await open();
    const opening = session.consume({ queue: 'q' }, () => {}, { filter: { custom: { mine: 'bare' } } });
    await expect(opening).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
    const custom = { mine: wire.described('example:mine', 1), none: null };
    expect((await peer.consumer(session, { filter: { custom } })).consumer.attached).toBe(true);
  });
});
