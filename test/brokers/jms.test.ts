import { createConnection } from 'node:net';
import { expect } from 'vitest';
import { uniqueName } from '../support/brokers.js';
import { feature } from './feature.js';
import { artemis10, classic10, eventually, fails, jms, take, texts } from './rig.js';

feature('Topics: `{ exchange }` as a source', jms, async (rig) => {
  const exchange = await rig.exchange();
  const session = await rig.session();
  const streams = [session.messages({ exchange }), session.messages({ exchange })];
  await Promise.all(streams.map((stream) => stream.ready()));
  await (await session.publisher({ exchange, key: 'fixed' })).send({ body: 'a' });
  await (await session.publisher({ exchange })).send({ key: 'own', body: 'b' });
  for (const stream of streams) {
    const deliveries = await take(stream, 2);
    expect([texts(deliveries), deliveries.map(({ routingKey }) => routingKey)]).toEqual([
      ['a', 'b'],
      ['fixed', 'own'],
    ]);
  }
});

feature('Durable subscriptions', jms, async (rig) => {
  const exchange = await rig.exchange();
  const containerId = uniqueName();
  const publisher = await (await rig.session()).publisher({ exchange });
  const subscribe = async () => {
    const connection = await rig.connect({ containerId });
    const stream = (await connection.openSession()).messages({ exchange }, { subscription: 'audit' });
    await stream.ready();
    return { connection, stream };
  };
  const expectNext = async ({ stream }, body) => {
    const [delivery] = await take(stream);
    expect([...texts([delivery]), delivery.accept()]).toEqual([body, true]);
  };

  await (await subscribe()).connection.close();
  await publisher.send({ body: 'while disconnected' });
  const second = await subscribe();
  await expectNext(second, 'while disconnected');
  await second.stream.close();
  await publisher.send({ body: 'while detached' });
  await second.connection.close();
  const third = await subscribe();
  await expectNext(third, 'while detached');
  await third.stream.close({ unsubscribe: true });
  await third.connection.close();
  await publisher.send({ body: 'while unsubscribed' });
  const fourth = await subscribe();
  await publisher.send({ body: 'afresh' });
  await expectNext(fourth, 'afresh');
  await fourth.stream.close({ unsubscribe: true });
  await fails(
    (await rig.session()).consume({ queue: exchange }, () => {}, { subscription: 'audit' }),
    'INVALID_ARGUMENT',
  );
});

feature('Selectors', jms, async (rig) => {
  const queue = await rig.queue();
  await rig.send(
    queue,
    ...['red', 'blue', 'red'].map((colour, size) => ({ body: `${size}`, headers: { colour, size } })),
  );
  const session = await rig.session();
  const [delivery] = await take(session.messages({ queue }, { filter: { selector: "colour = 'red' AND size > 0" } }));
  expect([...texts([delivery]), delivery.accept()]).toEqual(['2', true]);
  const invalid = session.consume({ queue }, () => {}, { filter: { selector: 'not ( valid' } });
  await fails(invalid, 'PRECONDITION_FAILED', { retryable: false });
  await session.close();
  expect(await rig.contents(queue)).toEqual(['0', '1']);
});

feature('Browsing', jms, async (rig) => {
  const queue = await rig.queue();
  await rig.send(queue, 'a', 'b');
  const seen = [];
  const session = await rig.session();
  await session.consume({ queue }, (delivery) => void seen.push(...texts([delivery])), { browse: true });
  await eventually(() => seen).toEqual(['a', 'b']);
  await session.close();
  expect(await rig.contents(queue)).toEqual(['a', 'b']);
});

feature('Aborted transfers', [artemis10], async (rig) => {
  const queue = await rig.queue();
  let socket;
  const stream = ({ host, port }) => {
    socket = createConnection({ host, port });
    return socket;
  };
  const { session, sent } = await rig.traced({ stream });
  const publisher = await session.publisher({ queue });
  await publisher.send({ body: 'before' });
  const controller = new AbortController();
  // More than may wait for a socket that takes nothing, so that it is still being written.
  socket.cork();
  const sending = publisher.send({ body: Buffer.alloc(80 * 2 ** 20) }, { signal: controller.signal });
  controller.abort();
  socket.uncork();
  await fails(sending, 'NOT_SENT');
  await publisher.send({ body: 'after' });
  expect(sent('transfer').filter(({ aborted }) => aborted)).toHaveLength(1);
  expect([(await rig.contents(queue)).map((body) => body.slice(0, 9)), rig.errors]).toEqual([['before', 'after'], []]);
});

feature('a call that the broker cannot serve says so', jms, async (rig) => {
  const queue = await rig.queue();
  const connection = await rig.connect();
  const session = await connection.openSession();
  const consume = (source, options = {}) => session.consume(source, () => {}, options);
  const calls = [
    () => session.declareQueue(queue, { type: 'quorum' }),
    () => session.declareQueue(queue, { exclusive: true }),
    () => session.deleteQueue(queue, { ifEmpty: true }),
    () => session.declareExchange('x'),
    () => session.checkExchange('x'),
    () => session.bindQueue({ queue, exchange: 'x' }),
    () => consume({ queue }, { offset: 'first' }),
    () => consume({ queue }, { filter: { sql: 'a = 1' } }),
    () => consume({ directReplyTo: true }),
    () => consume({ queue }, { settleSecond: true }),
    async () => (await consume({ queue })).echo(),
  ];
  for (const call of calls) await fails(call(), 'UNSUPPORTED');
  await fails(connection.updateSecret('new'), 'UNSUPPORTED', { message: expect.stringContaining('secret') });
});

feature('a priority that would be ignored is refused', [classic10], async (rig) => {
  const session = await rig.session();
  await fails(
    session.consume({ queue: await rig.queue() }, () => {}, { priority: 5 }),
    'UNSUPPORTED',
  );
});

feature('a name that the broker would read as syntax is refused', jms, async (rig) => {
  const session = await rig.session();
  const names = rig.broker.name === 'artemis' ? ['a::b', 'a.#', 'a.*'] : ['a,b', 'a.>', 'a?x=1', 'a '];
  for (const queue of names) await fails(session.publisher({ queue }), 'INVALID_ARGUMENT');
});

feature('a queue is not sent to as a topic of the same name', [artemis10], async (rig) => {
  const name = uniqueName();
  const session = await rig.session();
  await session.publisher({ exchange: name });
  await rig.send(name, 'kept');
  expect(await rig.contents(name)).toEqual(['kept']);
});

feature('a container id that is in use may come free', [classic10], async (rig) => {
  const containerId = uniqueName();
  await rig.connect({ containerId });
  await expect(rig.connect({ containerId })).rejects.toMatchObject({ scope: 'connection', retryable: true });
});
