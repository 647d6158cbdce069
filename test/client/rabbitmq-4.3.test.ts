/** RabbitMQ 4.3, as its documentation describes it, played by a scripted peer. */
import { describe, expect, it, vi } from 'vitest';
import { amqp10 } from '../../src/codec.js';
import { Pending } from '../../src/support/waiting.js';
import { useVirtualClock, watch } from '../support/scripted-peer.js';
import { dataMessage, Peer10 } from '../support/scripted-peer-10.js';
import { Peer091 } from '../support/scripted-peer-091.js';

async function open(Peer, version = '4.3.5', options = {}) {
  const connecting = { recovery: { minDelay: 1, maxDelay: 1 }, heartbeat: 0, ...options };
  const peer = await Peer.connected(connecting, { properties: { product: 'RabbitMQ', version } });
  return { peer, session: await peer.session() };
}

function slowHandler() {
  const finished = new Pending();
  const seen = [];
  const handler = (delivery) => seen.push(delivery) && finished.promise;
  return { handler, seen, finish: finished.resolve };
}

const failing = () => Promise.reject(new Error('the database is down'));
const kinds = (frames) => frames.map(({ kind }) => kind);
const release = (link, first, last = first) =>
  link.session.send('disposition', { role: amqp10.SENDER, first, last, state: { kind: 'released' } });

function redelivery(deliveryCount, annotations = {}) {
  const sections = [
    { kind: 'header', deliveryCount },
    { kind: 'message-annotations', value: annotations },
  ];
  return Buffer.concat([amqp10.encodeSections(sections), dataMessage('x')]);
}

describe('a consumer timeout over 1.0', () => {
  it('is reported once, unlocks the consumer, and leaves the messages to others until the handler is free', async () => {
    const { peer, session } = await open(Peer10);
    const { handler, seen, finish } = slowHandler();
    const link = await peer.consumer(session, {}, handler);
    for (const body of 'abc') link.deliver(body);
    await peer.idle();
    release(link, 0, 2);
    expect(await peer.take()).toMatchObject([
      { kind: 'flow', linkCredit: 0 },
      { kind: 'disposition', first: 0, last: 2, settled: true, state: { kind: 'accepted' } },
    ]);
    expect(peer.errors).toMatchObject([{ code: 'TIMEOUT', message: expect.stringContaining('consumer timeout') }]);
    finish();
    expect(await peer.take()).toMatchObject([{ kind: 'flow', linkCredit: 16 }]);
    expect(seen.map(({ pending }) => pending)).toEqual([false]);
  });

  it('takes only the deliveries that it names', async () => {
    const { peer, session } = await open(Peer10);
    const { handler, seen, finish } = slowHandler();
    const link = await peer.consumer(session, {}, handler);
    for (const body of 'abc') link.deliver(body);
    release(link, 0, 1);
    await peer.take();
    finish();
    expect(await peer.take()).toContainEqual(expect.objectContaining({ kind: 'disposition', first: 2, last: 2 }));
    expect([seen.map(({ message }) => String(message.body)), link.credit]).toEqual([['a', 'c'], 16]);
  });

  it('with orderBy, frees the key of a failing message, and gives back what would overtake it', async () => {
    const { peer, session } = await open(Peer10);
    const seen = [];
    const handler = ({ message }) => (seen.push(String(message.body)) === 1 ? failing() : undefined);
    const link = await peer.consumer(session, { orderBy: () => 'one key', retryDelay: { min: 60_000 } }, handler);
    for (const body of 'ab') link.deliver(body);
    await peer.idle();
    release(link, 0);
    expect(await peer.take()).toContainEqual(expect.objectContaining({ first: 1, state: { kind: 'released' } }));
    for (const body of 'ab') link.deliver(body);
    await peer.idle();
    expect(seen).toEqual(['a', 'a', 'b']);
  });

  it('shows in the health while the handler is still stuck', async () => {
    useVirtualClock();
    const { peer, session } = await open(Peer10);
    const link = await peer.consumer(session, {}, slowHandler().handler);
    release(link, link.deliver('x'));
    await peer.idle();
    await vi.advanceTimersByTimeAsync(2000);
    expect(peer.connection.health().problems).toMatchObject([{ reason: 'stuck' }]);
  });
});

describe('a consumer timeout over 0-9-1', () => {
  /** Answers each call, and refuses a tag that the channel still has, as the broker would. */
  async function converse(peer, registered) {
    const heard = [];
    for (let frames = await peer.take(); frames.length > 0; frames = await peer.take()) {
      for (const frame of frames) {
        const consumer = `${frame.channel} ${frame.consumerTag}`;
        if (frame.kind === 'basic.consume') expect(registered).not.toContain(consumer);
        if (frame.kind === 'basic.cancel') registered.delete(consumer);
        heard.push(frame);
        peer.answer(frame);
      }
    }
    return heard;
  }

  it.each([
    ['a channel of its own', {}],
    ['the only channel', { channelMax: 1 }],
  ])('on %s: we cancel too, give the rest back, and start again when the handler is free', async (_on, options) => {
    const { peer, session } = await open(Peer091, '4.3.5', options);
    const { handler, seen, finish } = slowHandler();
    const link = await peer.consumer(session, { name: 'mine' }, handler);
    const registered = new Set([`${link.channel} mine`]);
    link.deliver('a');
    link.kill();
    link.deliver('one that crosses the cancel');
    const heard = await converse(peer, registered);
    expect(kinds(heard).filter((kind) => kind.startsWith('basic'))).toEqual(['basic.cancel', 'basic.nack']);
    expect(peer.errors).toMatchObject([{ message: expect.stringContaining('consumer timeout') }]);
    finish();
    expect(kinds(await converse(peer, registered))).toEqual(['basic.qos', 'basic.consume']);
    expect([seen.length, link.consumer.attached, peer.errors.length]).toEqual([1, true, 1]);
  });

  it('before 4.3 a cancelled consumer is gone, and is not cancelled again', async () => {
    const { peer, session } = await open(Peer091, '4.2.5');
    (await peer.consumer(session)).kill();
    expect(kinds(await converse(peer, new Set()))).not.toContain('basic.cancel');
  });
});

describe('only failed attempts count', () => {
  it.each([
    [Peer091, { kind: 'basic.reject', requeue: true }],
    [Peer10, { kind: 'disposition', state: { kind: 'modified', deliveryFailed: true } }],
  ])('so a message whose handler throws goes back as one (%#)', async (Peer, settlement) => {
    useVirtualClock();
    const { peer, session } = await open(Peer);
    (await peer.consumer(session, {}, failing)).deliver('x');
    await peer.idle();
    await vi.advanceTimersByTimeAsync(1000);
    expect(await peer.take()).toMatchObject([settlement]);
  });

  it.each([
    ['4.2.5', 7],
    ['4.3.5', 2],
  ])('on %s, deliveryCount over 1.0 is the count that the limit applies to', async (version, count) => {
    const { peer, session } = await open(Peer10, version);
    const link = await peer.consumer(session);
    link.deliverPayload(redelivery(2, { 'x-delivery-count': 7, 'x-acquired-count': 9 }));
    await peer.idle();
    expect(link.deliveries[0].deliveryCount).toBe(count);
  });

  it('over 0-9-1 a return that was no failure leaves deliveryCount at 0', async () => {
    const { peer, session } = await open(Peer091);
    const link = await peer.consumer(session);
    link.announce({ redelivered: true });
    peer.sendContent(link.channel, 'x', { headers: { 'x-acquired-count': 9 } });
    await peer.idle();
    expect(link.deliveries[0]).toMatchObject({ redelivered: true, deliveryCount: 0 });
  });

  it('a failing message that times out every 4 minutes is still counted after a quarter of an hour', async () => {
    useVirtualClock();
    const { peer, session } = await open(Peer10);
    const link = await peer.consumer(session, {}, failing);
    const isCounted = [];
    for (let round = 0; round < 4; round++) {
      const id = link.deliverPayload(redelivery(11));
      await peer.idle();
      await vi.advanceTimersByTimeAsync(4 * 60_000);
      isCounted.push((await peer.take()).some(({ state }) => state?.deliveryFailed));
      release(link, id);
      await peer.idle();
    }
    expect(isCounted).toEqual([false, false, false, true]);
  });
});

describe('refusals', () => {
  it('a rejected send names the queue and the reason', async () => {
    const { peer, session } = await open(Peer10);
    const link = await peer.publisher(session);
    const sent = watch(link.publisher.send({ body: 'x' }));
    await peer.idle();
    const info = { queue: 'jobs', reason: 'maxlen' };
    link.settle(0, 0, { kind: 'rejected', error: { kind: 'error', condition: 'amqp:resource-limit-exceeded', info } });
    await peer.idle();
    expect(sent.value).toMatchObject({ code: 'REFUSED', retryable: true, info });
    expect(sent.value.message).toContain('(queue: jobs, reason: maxlen)');
  });

  it('an address of the old form is refused with what to use instead', async () => {
    const { peer, session } = await open(Peer10);
    const opening = watch(session.publisher({ address: 'jobs' }));
    peer.answer(await peer.expect('attach'), { target: undefined, credit: 0 });
    const error = {
      kind: 'error',
      condition: 'amqp:invalid-field',
      description: '{amqp_address_v1_not_permitted,jobs}',
    };
    peer.sessions.get(0).send('detach', { handle: 1, closed: true, error });
    await peer.idle();
    expect(opening.value.message).toContain('/queues/NAME');
  });

  it('a transient shared queue is refused here, since the broker would close the connection', async () => {
    const { peer, session } = await open(Peer091);
    await expect(peer.oblige(session.declareQueue('q', { durable: false }))).rejects.toMatchObject({
      code: 'UNSUPPORTED',
    });
    expect(await peer.oblige(session.declareQueue('q', { exclusive: true }))).toMatchObject({ name: 'q' });
  });

  it('qos is refused, since the broker would quietly apply it to each consumer', async () => {
    const { peer, session } = await open(Peer091);
    await expect(session.qos(5)).rejects.toMatchObject({ code: 'UNSUPPORTED' });
    await peer.expectNothing();
    expect((await peer.consumer(session)).consumer.attached).toBe(true);
  });

  it('where the operator has permitted both, the dialect says so', async () => {
    const dialect = { refusesTransientQueues: false, sharesPrefetchOn: ['classic'] };
    const { peer, session } = await open(Peer091, '4.3.5', { dialect });
    expect(await peer.oblige(session.declareQueue('q', { durable: false }))).toMatchObject({ name: 'q' });
    watch(session.qos(5));
    await peer.expect('basic.qos', { prefetchCount: 5, global: true });
  });
});
