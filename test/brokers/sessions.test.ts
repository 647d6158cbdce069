import { randomBytes } from 'node:crypto';
import { expect, onTestFinished } from 'vitest';
import { uniqueName } from '../support/brokers.js';
import { startProxy } from '../support/proxy.js';
import { feature } from './feature.js';
import { all, artemis10, eventually, fails, jms, rabbit091, rabbits, range, take, texts } from './rig.js';

feature('Confirmed publishing, in order, within a window', all, async (rig) => {
  const queue = await rig.queue();
  const publisher = await (await rig.session()).publisher({ queue }, { maxInFlight: 10 });
  const bodies = range(100).map(String);
  const outcomes = [];
  let mostInFlight = 0;
  for (const body of bodies) {
    const hasRoom = publisher.write({ body }, (error, which) => outcomes.push(error ?? which), body);
    mostInFlight = Math.max(mostInFlight, publisher.inFlight);
    if (!hasRoom) await publisher.ready();
  }
  await publisher.flush();
  expect(mostInFlight).toBe(10);
  expect(outcomes.toSorted()).toEqual(bodies.toSorted());
  expect(await rig.contents(queue)).toEqual(bodies);
});

feature('Unconfirmed publishing', all, async (rig) => {
  const queue = await rig.queue();
  const { session, events, received } = await rig.traced();
  const publisher = await session.publisher({ queue }, { confirm: false });
  events.length = 0; // On Artemis, opening it took a request to the broker.
  for (const body of ['a', 'b']) await publisher.send({ body });
  expect(texts(await rig.receive(queue, 2))).toEqual(['a', 'b']);
  await session.close();
  expect([...received('basic.ack'), ...received('disposition')]).toEqual([]);
});

feature('No-ack consuming', all, async (rig) => {
  const queue = await rig.queue();
  await rig.send(queue, ...range(25).map(String));
  const { session, sent } = await rig.traced();
  const stream = session.messages({ queue }, { settle: 'none', prefetch: 4 });
  const deliveries = await take(stream, 25);
  await stream.return();
  expect(deliveries.map((delivery) => delivery.accept() || delivery.requeue())).not.toContain(true);
  await session.close();
  expect([...sent('basic.ack'), ...sent('basic.reject'), ...sent('basic.nack'), ...sent('disposition')]).toEqual([]);
  expect(await rig.contents(queue)).toEqual([]);
});

feature('Accept, requeue and reject', all, async (rig) => {
  const queue = await rig.queue();
  await rig.send(queue, 'accept', 'requeue', 'reject');
  const session = await rig.session();
  const stream = session.messages({ queue });
  const deliveries = await take(stream, 3);
  expect(deliveries.map(({ redelivered }) => redelivered)).toEqual([false, false, false]);
  for (const delivery of deliveries) expect(delivery[texts([delivery])[0]]()).toBe(true);
  const [again] = await take(stream);
  expect(texts([again])).toEqual(['requeue']);
  if (rig.isRabbit) expect(again.redelivered).toBe(true);
  again.accept();
  await session.close();
  expect(await rig.contents(queue)).toEqual([]);
});

feature(
  'A rejected message is dead-lettered',
  all,
  async (rig) => {
    const wellKnown = { activemq: 'ActiveMQ.DLQ', artemis: 'DLQ' }[rig.broker.name];
    const dead = wellKnown ?? (await rig.queue());
    const queue = await rig.queue({ arguments: { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': dead } });
    await rig.send(queue, queue);
    const session = await rig.session();
    (await take(session.messages({ queue })))[0].reject();
    const seen = [];
    await session.consume({ queue: dead }, (delivery) => void seen.push(...texts([delivery])));
    await eventually(() => seen).toContain(queue);
  },
  true,
);

feature('a delivery that is settled twice, or two ways, is settled once', all, async (rig) => {
  const queue = await rig.queue();
  await rig.send(queue, 'once');
  const { session, sent, received } = await rig.traced();
  const [delivery] = await take(session.messages({ queue }));
  const results = [delivery.accept(), delivery.accept(), delivery.requeue(), delivery.reject(), delivery.modify({})];
  expect(results).toEqual([true, false, false, false, false]);
  await (await session.publisher({ queue })).send({ body: 'still open' });
  expect([...sent('basic.ack'), ...sent('basic.reject'), ...sent('basic.nack'), ...sent('disposition')]).toHaveLength(
    1,
  );
  expect([...received('channel.close'), ...received('end'), ...rig.errors]).toEqual([]);
});

feature('what is unsettled at a close goes back to the queue', all, async (rig) => {
  const queue = await rig.queue();
  await rig.send(queue, 'a', 'b', 'c');
  const stream = (await rig.session()).messages({ queue });
  const [a, b] = await take(stream, 2);
  b.accept();
  await stream.close();
  expect(a.accept()).toBe(false);
  expect(await rig.contents(queue)).toEqual(['a', 'c']);
});

feature('Prefetch', all, async (rig) => {
  const queue = await rig.queue();
  await rig.send(queue, ...range(10).map(String));
  const held = [];
  await (await rig.session()).consume({ queue }, (each) => void held.push(each), { settle: 'manual', prefetch: 3 });
  await eventually(() => held.length).toBe(3);
  expect(texts(await rig.receive(queue, 7))).toEqual(['3', '4', '5', '6', '7', '8', '9']);
  expect(held).toHaveLength(3);
});

feature('Pausing a consumer', all, async (rig) => {
  const queue = await rig.queue();
  const seen = [];
  const session = await rig.session();
  const consumer = await session.consume({ queue }, (delivery) => void seen.push(...texts([delivery])));
  consumer.pause();
  const publisher = await session.publisher({ queue });
  for (const body of ['a', 'b']) await publisher.send({ body });
  await rig.send(await rig.queue(), 'a round trip later');
  expect(seen).toEqual([]);
  consumer.resume();
  await eventually(() => seen).toEqual(['a', 'b']);
});

feature('a handler that throws gets its message again', all, async (rig) => {
  const queue = await rig.queue();
  await rig.send(queue, 'stubborn');
  const attempts = [];
  const session = await rig.session();
  await session.consume({ queue }, ({ redelivered }) => {
    if (attempts.push(redelivered) < 3) throw new Error('not yet');
  });
  await eventually(() => attempts).toEqual([false, true, true]);
  await session.close();
  expect(rig.errors.map(({ code }) => code)).toEqual(['HANDLER_FAILED', 'HANDLER_FAILED']);
  expect(await rig.contents(queue)).toEqual([]);
});

feature('Messages of many frames', all, async (rig) => {
  const queue = await rig.queue();
  const session = await (await rig.connect({ frameSize: 8192 })).openSession();
  const publisher = await session.publisher({ queue });
  // The largest is more frames than RabbitMQ's session window holds.
  const bodies = [8100, 8184, 8192, 8193, 100_000, 5_000_000, 1].map((size) => randomBytes(size));
  await Promise.all(bodies.map((body) => publisher.send({ body })));
  const deliveries = await take(session.messages({ queue }), bodies.length);
  for (const delivery of deliveries) delivery.accept();
  expect(deliveries.map(({ message }, index) => message.body.equals(bodies[index]))).not.toContain(false);
});

feature('an empty body is zero bytes, and the next message is whole', all, async (rig) => {
  const queue = await rig.queue();
  await rig.send(queue, '', 'x');
  const deliveries = await rig.receive(queue, 2);
  expect(deliveries.map(({ message }) => message.body)).toEqual([Buffer.alloc(0), Buffer.from('x')]);
});

feature('views are sent as they were, and received bodies last', all, async (rig) => {
  const queue = await rig.queue();
  const publisher = await (await rig.session()).publisher({ queue }, { maxInFlight: 50 });
  const scratch = new Uint8Array(9000);
  const { poolSize } = Buffer;
  try {
    Buffer.poolSize = 1024;
    const bodyOf = (index) =>
      scratch
        .fill(255)
        .subarray(1 + index, 8000)
        .fill(index);
    await Promise.all(range(250).map((index) => publisher.send({ body: bodyOf(index), durable: false })));
    const held = [];
    await (await rig.session()).consume({ queue }, ({ message }) => void held.push(message.body), { prefetch: 5 });
    await eventually(() => held.length).toBe(250);
    expect(held.map((body, index) => body.equals(bodyOf(index)))).not.toContain(false);
  } finally {
    Buffer.poolSize = poolSize;
  }
});

feature('Replies to a consumer’s address', all, async (rig) => {
  const [requests, replies] = [await rig.queue(), await rig.queue()];
  const session = await rig.session();
  const inbox = session.messages({ queue: replies });
  await inbox.ready();
  await rig.send(requests, { body: 'ping', replyTo: inbox.address });
  const [{ message }] = await rig.receive(requests);
  await (await session.publisher({ address: null })).send({ to: message.replyTo, body: 'pong' });
  expect(texts(await take(inbox))).toEqual(['pong']);
});

feature('a key for each message on the default exchange names a queue', all, async (rig) => {
  const queues = [await rig.queue(), await rig.queue()];
  const publisher = await (await rig.session()).publisher({ exchange: '' });
  for (const key of queues) await publisher.send({ key, body: key });
  for (const queue of queues) expect(await rig.contents(queue)).toEqual([queue]);
});

feature('Consumer priorities', [...rabbits, artemis10], async (rig) => {
  const queue = await rig.queue();
  const session = await rig.session();
  const takers = [];
  for (const priority of [1, 9, 5]) await session.consume({ queue }, () => void takers.push(priority), { priority });
  await rig.send(queue, ...range(6).map(String));
  await eventually(() => takers).toEqual([9, 9, 9, 9, 9, 9]);
});

feature('1,000 sessions on one connection, all busy at once', all, async (rig) => {
  const queue = await rig.queue();
  const connection = await rig.connect({ timeout: 55_000 });
  const sessions = await Promise.all(range(1000).map(() => connection.openSession()));
  expect(new Set(sessions.map(({ channel }) => channel)).size).toBe(1000);
  // Each consumer holds its one message, so all can be served only if every session delivers.
  const streams = sessions.map((session) => session.messages({ queue }, { prefetch: 1 }));
  await Promise.all(streams.map((stream) => stream.ready()));
  const publishers = await Promise.all(sessions.map((session) => session.publisher({ queue })));
  const sends = publishers.map((publisher, index) => publisher.send({ body: String(index), durable: false }));
  const [deliveries] = await Promise.all([Promise.all(streams.map((stream) => take(stream))), ...sends]);
  expect(
    texts(deliveries.flat())
      .map(Number)
      .toSorted((a, b) => a - b),
  ).toEqual(range(1000));
  for (const [delivery] of deliveries) delivery.accept();
  await connection.close();
  expect(rig.errors).toEqual([]);
});

feature('a stalled consumer holds up neither its session nor another', all, async (rig) => {
  const [stuck, moving] = [await rig.queue(), await rig.queue()];
  await rig.send(stuck, ...range(50).map(() => ({ body: Buffer.alloc(50_000), durable: false })));
  const session = await rig.session();
  let isStuck = false;
  await session.consume(
    { queue: stuck },
    () =>
      new Promise(() => {
        isStuck = true;
      }),
    { prefetch: 20 },
  );
  await eventually(() => isStuck).toBe(true);
  for (const each of [session, await rig.session()]) {
    const stream = each.messages({ queue: moving });
    await (await each.publisher({ queue: moving })).send({ body: 'through' });
    const [delivery] = await take(stream);
    expect(delivery.accept()).toBe(true);
    await stream.close();
  }
});

feature('a refused link or call leaves its neighbours and their deliveries alone', rabbits, async (rig) => {
  const queue = await rig.queue();
  await rig.send(queue, 'held');
  const session = await rig.session();
  const stream = session.messages({ queue });
  const [held] = await take(stream);
  const missing = uniqueName();
  await fails(
    session.consume({ queue: missing }, () => {}),
    'NOT_FOUND',
  );
  await fails(take(session.messages({ queue: missing })), 'NOT_FOUND');
  await fails(session.checkQueue(missing), 'NOT_FOUND');
  await fails(session.declareQueue(queue, { type: 'quorum' }), 'PRECONDITION_FAILED');
  if (rig.protocol === '0-9-1') await fails(session.get(missing), 'NOT_FOUND');
  expect(held.accept()).toBe(true);
});

feature('a session that the broker ends leaves the others running, and comes back', rabbits, async (rig) => {
  const queue = await rig.queue();
  await rig.send(queue, 'held');
  const [victim, bystander] = [await rig.session(), await rig.session()];
  const stream = bystander.messages({ queue });
  const [held] = await take(stream);
  const publisher = await victim.publisher({ queue });
  await expect(publisher.send({ body: 'forged', userId: 'someone-else' })).rejects.toMatchObject({
    brokerText: expect.stringContaining('user_id'),
  });
  expect(held.accept()).toBe(true);
  await publisher.send({ body: 'honest' });
  expect(texts(await take(stream))).toEqual(['honest']);
});

feature('a missing exchange is the broker’s not-found, and the next send works', rabbits, async (rig) => {
  const queue = await rig.queue();
  const session = await rig.session();
  const publish = async (target) => (await session.publisher(target)).send({ body: 'x' });
  const brokerCode = rig.protocol === '0-9-1' ? 404 : 'amqp:not-found';
  await expect(publish({ exchange: uniqueName(), key: 'k' })).rejects.toMatchObject({ brokerCode, retryable: false });
  await expect(publish({ exchange: uniqueName() })).rejects.toMatchObject({ code: 'REFUSED', brokerCode });
  await publish({ queue });
  expect(await rig.contents(queue)).toEqual(['x']);
});

feature('Told when a consumer’s queue is deleted', rabbits, async (rig) => {
  for (const type of ['classic', 'quorum', 'stream']) {
    const queue = await rig.queue({ type });
    const session = await rig.session();
    const errors = [];
    const consumer = await session.consume({ queue }, () => {}, { onError: (error) => errors.push(error) });
    const stream = session.messages({ queue });
    await stream.ready();
    const loop = take(stream).catch((error) => error);
    await session.deleteQueue(queue);
    expect(await consumer.closed).toMatchObject({ code: 'NOT_FOUND' });
    expect(errors[0]).toMatchObject({ scope: 'link' });
    expect(await loop).toMatchObject({ code: 'NOT_FOUND' });
  }
});

feature('Streams from an offset, a time or either end', rabbits, async (rig) => {
  const queue = await rig.queue({ type: 'stream' });
  for (const body of ['a', 'b', 'c']) await rig.send(queue, body);
  // A stream is searched by the second on 0-9-1.
  const time = new Date(Math.ceil(Date.now() / 1000) * 1000 + 1000);
  await eventually(() => Date.now() > time.getTime()).toBe(true);
  for (const body of ['d', 'e']) await rig.send(queue, body);
  const session = await rig.session();
  const starts = [
    ['first', 'a', 0],
    [1, 'b', 1],
    [2n, 'c', 2],
    [time, 'd', 3],
    ['last', 'e', 4],
    ['1h', 'a', 0],
  ];
  for (const [offset, body, place] of starts) {
    const [delivery] = await take(session.messages({ queue }, { offset }));
    expect([offset, ...texts([delivery]), delivery.offset]).toEqual([offset, body, place]);
  }
  const next = session.messages({ queue }, { offset: 'next' });
  await next.ready();
  await rig.send(queue, 'f');
  expect(texts(await take(next))).toEqual(['f']);
});

feature('an offset is refused on a queue that is no stream', rabbits, async (rig) => {
  const queue = await rig.queue();
  const code = rig.protocol === '0-9-1' ? 'PRECONDITION_FAILED' : 'UNSUPPORTED';
  await fails(
    (await rig.session()).consume({ queue }, () => {}, { offset: 'first' }),
    code,
  );
});

feature('Quorum queues, with delivery counts', rabbits, async (rig) => {
  const queue = await rig.queue({ type: 'quorum' });
  await rig.send(queue, 'counted');
  const stream = (await rig.session()).messages({ queue });
  for (const count of [0, 1, 2]) {
    const [delivery] = await take(stream);
    expect([delivery.deliveryCount, delivery.redelivered]).toEqual([count, count > 0]);
    delivery.modify({ failed: true });
  }
});

feature('Direct reply-to', rabbits, async (rig) => {
  const queue = await rig.queue();
  const session = await rig.session();
  const inbox = session.messages({ directReplyTo: true });
  await inbox.ready();
  await (await session.publisher({ queue })).send({ body: 'ping', replyTo: inbox.address });
  const [{ message }] = await rig.receive(queue);
  await (await (await rig.session()).publisher({ address: null })).send({ to: message.replyTo, body: 'pong' });
  expect(texts(await take(inbox))).toEqual(['pong']);
});

feature('Transactions', [rabbit091, ...jms], async (rig) => {
  const [from, to] = [await rig.queue(), await rig.queue()];
  await rig.send(from, 'job');
  const session = await rig.session({ transactional: true });
  const publisher = await session.publisher({ queue: to });
  const stream = session.messages({ queue: from });
  const move = async (body) => {
    const [delivery] = await take(stream);
    expect(texts([delivery])).toEqual(['job']);
    await publisher.send({ body });
    delivery.accept();
  };
  await move('rolled back');
  await session.rollback();
  await move('committed');
  expect(await rig.contents(to)).toEqual([]);
  await session.commit();
  await session.commit();
  await publisher.send({ body: 'never committed' });
  await session.close();
  expect([await rig.contents(from), await rig.contents(to)]).toEqual([[], ['committed']]);
});

feature('a commit covers what a consumer accepted before it closed', [rabbit091, ...jms], async (rig) => {
  const queue = await rig.queue();
  await rig.send(queue, 'accepted', 'left');
  const session = await rig.session({ transactional: true });
  const stream = session.messages({ queue });
  const [accepted] = await take(stream, 2);
  accepted.accept();
  await stream.return();
  await session.commit();
  expect(texts(await rig.receive(queue))).toEqual(['left']);
  await session.close();
  expect(await rig.contents(queue)).toEqual([]);
});

for (const ending of ['commit', 'rollback']) {
  feature(
    `an accept made during a commit outlives its consumer, until the next ${ending}`,
    [rabbit091, ...jms],
    async (rig) => {
      const queue = await rig.queue();
      await rig.send(queue, 'before', 'during', 'left');
      const proxy = await startProxy(rig.broker.url);
      onTestFinished(() => proxy.close());
      const session = await (await rig.connect({}, proxy.url)).openSession({ transactional: true });
      const stream = session.messages({ queue });
      const [before, during] = await take(stream, 3);
      before.accept();
      proxy.stall('toClient');
      const committed = session.commit();
      await new Promise(setImmediate);
      expect(during.accept()).toBe(true);
      const closed = stream.return();
      await new Promise(setImmediate);
      proxy.resume();
      await Promise.all([committed, closed]);
      await session[ending]();
      await session.close();
      expect((await rig.contents(queue)).sort()).toEqual(ending === 'commit' ? ['left'] : ['during', 'left']);
    },
  );
}

feature('closing a session gives back what its transaction had accepted', [rabbit091, ...jms], async (rig) => {
  const queue = await rig.queue();
  await rig.send(queue, 'job');
  const session = await rig.session({ transactional: true });
  (await take(session.messages({ queue })))[0].accept();
  await session.close();
  expect(texts(await rig.receive(queue))).toEqual(['job']);
});

feature('a commit covers the sends that were not awaited, and no later ones', [rabbit091, ...jms], async (rig) => {
  const queue = await rig.queue();
  const session = await rig.session({ transactional: true });
  const publisher = await session.publisher({ queue }, { maxInFlight: 5 });
  const bodies = [...range(30).map(String), 'x'.repeat(300_000)];
  await Promise.all([...bodies.map((body) => publisher.send({ body })), session.commit()]);
  await Promise.all([publisher.send({ body: 'dropped' }), session.rollback()]);
  expect(await rig.contents(queue)).toEqual(bodies);
});

feature('AbortSignal on every call that waits', all, async (rig) => {
  const queue = await rig.queue();
  const connection = await rig.connect();
  const session = await connection.openSession();
  const publisher = await session.publisher({ queue });
  const calls = [
    (options) => rig.connect(options),
    (options) => connection.openSession(options),
    (options) => session.publisher({ queue }, options),
    (options) => session.consume({ queue }, () => {}, options),
    (options) => session.checkQueue(queue, options),
  ];
  for (const call of calls) {
    await fails(call({ signal: AbortSignal.abort() }), 'ABORTED');
    const controller = new AbortController();
    const pending = call({ signal: controller.signal });
    controller.abort('enough');
    await fails(pending, 'ABORTED', { cause: 'enough' });
  }
  await fails(publisher.send({ body: 'never' }, { signal: AbortSignal.abort() }), 'NOT_SENT');
  const controller = new AbortController();
  const sending = publisher.send({ body: 'written' }, { signal: controller.signal });
  controller.abort();
  await expect(sending).rejects.toMatchObject({ cause: { code: 'ABORTED' } });
  await publisher.send({ body: 'after' });
  expect((await rig.contents(queue)).at(-1)).toBe('after');
});
