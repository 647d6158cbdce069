import { expect, test } from 'vitest';
import { bodies, client, eventually, newName } from '../support.js';

const codeOf = (call) =>
  call.then(
    () => 'OK',
    (error) => error.code,
  );

export function topologyBehaviour(url, protocol) {
  const open = () => client(url(), protocol);

  test('a queue counts its messages and consumers, and is purged and deleted', async () => {
    const { session, queue, send, listen } = await open();
    const name = await queue();
    await send(name, 'a', 'b', 'c');
    expect(await session.declareQueue(name)).toEqual({ name, messageCount: 3, consumerCount: 0 });
    await (await listen(name, { prefetch: 1 })).until(1);
    expect(await session.checkQueue(name)).toEqual({ name, messageCount: 2, consumerCount: 1 });
    expect(await session.purgeQueue(name)).toBe(2);
    await send(name, 'd');
    expect(await session.deleteQueue(name)).toBe(1);
    expect(await codeOf(session.checkQueue(name))).toBe('NOT_FOUND');
    expect(await session.deleteQueue(name)).toBe(0);
  });

  test('declarations that are wrong are refused with the reason', async () => {
    const { session, queue, exchange, listen } = await open();
    const [name, source] = [await queue(), await exchange('topic')];
    const calls = {
      PRECONDITION_FAILED: [
        () => session.declareQueue(name, { autoDelete: true }),
        () => session.declareQueue(name, { type: 'quorum' }),
        () => session.declareQueue(name, { arguments: { 'x-dead-letter-exchange': 'other' } }),
        () => session.declareExchange(source, { type: 'fanout' }),
      ],
      ACCESS_REFUSED: [
        () => session.declareQueue('amq.mine'),
        () => session.declareExchange('amq.mine', { type: 'direct' }),
        () => session.deleteExchange('amq.direct'),
      ],
      NOT_FOUND: [() => session.checkExchange(newName()), () => session.purgeQueue(newName()), () => listen(newName())],
    };
    for (const [code, refused] of Object.entries(calls)) {
      for (const call of refused) expect(await codeOf(call()), String(call)).toBe(code);
    }
    await expect(session.bindQueue({ queue: name, exchange: newName() })).rejects.toThrow(/no exchange/);
  });

  test('names may hold any character', async () => {
    const { session, exchange, send, takeAll } = await open();
    const queue = `${newName()} /%;=&+?é🐇`;
    const binding = { queue, exchange: await exchange('direct'), key: 'a/b c;d=e&f+%' };
    await session.declareQueue(queue, { exclusive: true });
    await session.bindQueue(binding);
    await send({ exchange: binding.exchange, key: binding.key }, 'routed');
    expect(await takeAll(queue)).toMatchObject([{ exchange: binding.exchange, routingKey: binding.key }]);
    await session.unbindQueue(binding);
    expect(await codeOf(send({ exchange: binding.exchange, key: binding.key }, 'lost'))).toBe('UNROUTABLE');
  });

  test("an exclusive queue is its connection's alone, and goes with it", async () => {
    const [owner, other] = [await open(), await open()];
    const { name } = await owner.session.declareQueue('', { exclusive: true });
    expect(await codeOf(other.session.purgeQueue(name))).toBe('RESOURCE_LOCKED');
    await expect(other.listen(name)).rejects.toThrow(/exclusive access/);
    await other.send(name, 'anyone may publish');
    expect(await owner.count(name)).toBe(1);
    await owner.connection.close();
    await eventually(() => codeOf(other.session.checkQueue(name))).toBe('NOT_FOUND');
  });

  test('auto-delete takes a queue with its last consumer, and an exchange with its last binding', async () => {
    const { session, queue, exchange, listen } = await open();
    const [name, source] = [await queue({ autoDelete: true }), await exchange('fanout', { autoDelete: true })];
    await session.bindQueue({ queue: name, exchange: source });
    const [first, second] = [await listen(name), await listen(name)];
    await first.consumer.close();
    expect((await session.checkQueue(name)).consumerCount).toBe(1);
    await second.consumer.close();
    await eventually(() => codeOf(session.checkQueue(name))).toBe('NOT_FOUND');
    await eventually(() => codeOf(session.checkExchange(source))).toBe('NOT_FOUND');
  });

  /** Binds a queue with each binding, sends every message, and returns the bodies that each queue got. */
  async function routed(type, bindings, messages) {
    const { session, exchange, send, takeAll } = await open();
    const source = await exchange(type);
    const queues = [];
    for (const binding of bindings) {
      queues.push((await session.declareQueue('', { exclusive: true })).name);
      await session.bindQueue({ queue: queues.at(-1), exchange: source, ...binding });
    }
    for (const message of messages) expect(await codeOf(send({ exchange: source }, message))).toMatch(/OK|UNROUTABLE/);
    const got = [];
    for (const name of queues) got.push(bodies(await takeAll(name)));
    return got;
  }
  const keyed = (...keys) => keys.map((key) => ({ key, body: key }));

  test('a direct exchange routes by the whole key, and a fanout to all', async () => {
    const bindings = [{ key: 'a' }, { key: 'a' }, { key: 'b' }];
    expect(await routed('direct', bindings, keyed('a', 'b', 'a.b'))).toEqual([['a'], ['a'], ['b']]);
    expect(await routed('fanout', bindings, keyed('c'))).toEqual([['c'], ['c'], ['c']]);
  });

  test('a topic exchange matches words', async () => {
    const keys = ['', 'a', 'a.b', 'a.b.c', 'a..c', 'b.a.b', 'a.c', '.'];
    const expected = {
      '#': keys,
      '*': ['a'],
      '': [''],
      'a.#': ['a', 'a.b', 'a.b.c', 'a..c', 'a.c'],
      'a.*.c': ['a.b.c', 'a..c'],
      'a.#.c': ['a.b.c', 'a..c', 'a.c'],
      '#.b.#': ['a.b', 'a.b.c', 'b.a.b'],
      '#.#.a.*': ['a.b', 'b.a.b', 'a.c'],
      '*.*': ['a.b', 'a.c', '.'],
    };
    const bindings = Object.keys(expected).map((key) => ({ key }));
    expect(await routed('topic', bindings, keyed(...keys))).toEqual(Object.values(expected));
  });

  test('a headers exchange matches all or any, and x- headers only when told', async () => {
    const bindings = [
      { a: 1, b: 'two' },
      { a: 1, b: 'two', 'x-match': 'any' },
      { a: 1, 'x-c': true },
      { a: 1, 'x-c': true, 'x-match': 'all-with-x' },
    ].map((table) => ({ arguments: table }));
    const messages = [
      { body: 'both', headers: { a: 1, b: 'two' } },
      { body: 'other', headers: { a: 2 } },
      { body: 'extended', headers: { a: 1, 'x-c': true } },
      { body: 'bare' },
    ];
    const expected = [['both'], ['both', 'extended'], ['both', 'extended'], ['extended']];
    expect(await routed('headers', bindings, messages)).toEqual(expected);
  });

  test('an open publisher follows changes to the bindings', async () => {
    const { session, queue, exchange, takeAll } = await open();
    const binding = { queue: await queue(), exchange: await exchange('direct'), key: 'k' };
    const publisher = await session.publisher({ exchange: binding.exchange, key: 'k' });
    const send = (body) => codeOf(publisher.send({ body }));
    expect(await send('before')).toBe('UNROUTABLE');
    await session.bindQueue(binding);
    await session.bindQueue({ ...binding, arguments: { second: 1 } });
    expect(await send('twice bound')).toBe('OK');
    await session.unbindQueue(binding);
    expect(await send('once bound')).toBe('OK');
    await session.unbindQueue({ ...binding, arguments: { second: 1 } });
    expect(await send('after')).toBe('UNROUTABLE');
    expect(bodies(await takeAll(binding.queue))).toEqual(['twice bound', 'once bound']);
    await session.bindQueue(binding);
    await session.deleteQueue(binding.queue);
    await session.declareQueue(binding.queue);
    expect(await send('unbound by the delete')).toBe('UNROUTABLE');
  });

  test('exchanges bound in a cycle deliver once, and an alternate exchange takes the rest', async () => {
    const { session, queue, exchange, send, takeAll } = await open();
    const spare = await exchange('fanout');
    const first = await exchange('direct', { arguments: { 'alternate-exchange': spare } });
    const second = await exchange('fanout');
    const [wanted, rest] = [await queue(), await queue()];
    await session.bindExchange({ source: first, destination: second, key: 'k' });
    await session.bindExchange({ source: second, destination: first });
    await session.bindQueue({ queue: wanted, exchange: second });
    await session.bindQueue({ queue: rest, exchange: spare });
    await send({ exchange: first }, ...keyed('k', 'other'));
    await session.unbindExchange({ source: first, destination: second, key: 'k' });
    await send({ exchange: first }, ...keyed('k'));
    expect(await takeAll(wanted)).toMatchObject([{ exchange: first, routingKey: 'k' }]);
    expect(bodies(await takeAll(rest))).toEqual(['other', 'k']);
  });
}
