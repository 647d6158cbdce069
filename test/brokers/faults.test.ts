import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { connect } from '../../src/index.js';
import { rabbitmq, startRabbit, uniqueName } from '../support/brokers.js';
import { startProxy } from '../support/proxy.js';
import {
  eventually,
  numbers,
  outcomeOf,
  PROTOCOLS,
  proxied,
  QUICK,
  textOf,
  watched,
  watchResources,
} from '../support/recovery.js';

async function queueOn(session, options?) {
  const { name } = await session.declareQueue(uniqueName('faults'), options);
  onTestFinished(() => rabbitmq.api('DELETE', `queues/%2F/${name}`));
  return name;
}

async function newUser() {
  const name = uniqueName('user');
  const setPassword = (password) => rabbitmq.api('PUT', `users/${name}`, { password, tags: '' });
  const permit = (rights) =>
    rabbitmq.api('PUT', `permissions/%2F/${name}`, { configure: '.*', write: '.*', read: '.*', ...rights });
  await setPassword('right');
  await permit({});
  onTestFinished(() => rabbitmq.api('DELETE', `users/${name}`));
  return { name, url: rabbitmq.url.replace('guest:guest', `${name}:right`), setPassword, permit };
}

describe.skipIf(!rabbitmq.managed).each(PROTOCOLS)('RabbitMQ over %s', (protocol) => {
  test('a refused login is tried twice and reported, and every holder is told', async () => {
    const user = await newUser();
    const { connection, session, proxy, errors } = await proxied(user.url, { protocol });
    const queue = await queueOn(session);
    const publisher = await session.publisher({ queue });
    const loop = session.messages({ queue });
    await loop.ready();
    await user.setPassword('changed');
    proxy.cut();
    await eventually(() => expect(connection.state).not.toBe('open'));
    expect(await outcomeOf(publisher.send({ body: 'x' }))).toBe('NOT_SENT');
    await expect(loop.next()).rejects.toMatchObject({ code: 'LOGIN_REFUSED' });
    expect(await connection.closed).toMatchObject({ code: 'LOGIN_REFUSED', retryable: false });
    expect(errors.at(-1).message).toMatch(/^recovery has stopped/);
    expect(proxy.counts.connections).toBe(3);
  });

  test('a URL that refuses the login is reported and left alone while another is down', async () => {
    const user = await newUser();
    const [flaky, refusing] = [await startProxy(user.url), await startProxy(user.url.replace('right', 'wrong'))];
    onTestFinished(() => Promise.all([flaky.close(), refusing.close()]));
    const { connection, errors } = await watched([flaky.url, refusing.url], { protocol });
    flaky.refuse();
    flaky.cut();
    await eventually(() => expect(flaky.counts.refused).toBeGreaterThan(3));
    flaky.refuse(false);
    await connection.ready();
    expect(errors.map(({ code }) => code)).toEqual(['CONNECTION_LOST', 'LOGIN_REFUSED']);
    expect(refusing.counts.connections).toBe(1);
  });

  test('a connection that an operator closes comes back', async () => {
    const user = await newUser();
    const { session, errors } = await watched(user.url, { protocol });
    const publisher = await session.publisher({ queue: await queueOn(session) });
    await rabbitmq.ctl('close_all_user_connections', user.name, 'maintenance');
    await eventually(() => expect(errors).toHaveLength(1));
    expect(errors[0]).toMatchObject({ code: 'CLOSED_BY_PEER', brokerText: expect.stringContaining('maintenance') });
    await publisher.send({ body: 'x' });
  });

  test('a user who may only read misses nothing of a stream during a break', async () => {
    const { session: witness } = await watched(rabbitmq.url, { protocol });
    const { name: queue } = await witness.declareQueue(uniqueName('stream'), { type: 'stream' });
    onTestFinished(() => witness.deleteQueue(queue));
    const publisher = await witness.publisher({ queue });
    const user = await newUser();
    await user.permit({ configure: '', write: '' });
    const { session, sever, mend } = await proxied(user.url, { protocol });
    const loop = session.messages({ queue });
    await loop.ready();
    await sever();
    await publisher.send({ body: 'during' });
    await mend();
    await loop.ready();
    await publisher.send({ body: 'after' });
    expect(textOf((await loop.next()).value)).toBe('during');
  });

  test('a revoked permission ends the links that needed it, and no other on their session', async () => {
    const user = await newUser();
    const { session, bounce, errors } = await proxied(user.url, { protocol });
    const [allowed, ...forbidden] = await Promise.all(numbers(4).map(() => queueOn(session)));
    const bodies = [];
    const doomed = [];
    for (const queue of forbidden) doomed.push(await session.consume({ queue }, () => {}));
    await session.consume({ queue: allowed }, (delivery) => void bodies.push(textOf(delivery)));
    const [kept, lost] = [
      await session.publisher({ queue: allowed }),
      await session.publisher({ exchange: 'amq.fanout', key: 'k' }),
    ];
    await user.permit({ read: `^${allowed}$`, write: '^amq\\.default$' });
    // RabbitMQ remembers for a while what it has allowed a session.
    await bounce();
    for (const { closed } of doomed) expect(await closed).toMatchObject({ code: 'ACCESS_REFUSED' });
    await expect(lost.send({ body: 'no' })).rejects.toThrow(/access to exchange 'amq.fanout'.* refused/);
    await kept.send({ body: 'yes' });
    await eventually(() => expect(bodies).toContain('yes'));
    for (const queue of forbidden) expect(errors.map(({ message }) => message).join()).toContain(queue);
  });

  test('publishers on other sessions follow a server-named queue that went with its session', async () => {
    const { connection, session, errors } = await watched((await newUser()).url, { protocol });
    const { name: queue } = await session.declareQueue('', { autoDelete: true });
    const bodies = [];
    const consumer = await session.consume({ queue }, (delivery) => void bodies.push(textOf(delivery)));
    const other = await connection.openSession();
    const [used, unused] = [await other.publisher({ queue }), await other.publisher({ queue })];
    await used.send({ body: 'before' });
    await eventually(() => expect(bodies).toEqual(['before']));
    const first = consumer.address;
    const busy = await other.publisher({ queue }, { atLeastOnce: true });
    const failures = new Set();
    let isBusy = true;
    const lanes = Array.from({ length: 20 }, async (_, lane) => {
      for (let count = 0; isBusy; count++) {
        await busy.send({ body: `${lane}.${count}` }).catch(({ code }) => failures.add(code));
      }
    });
    // RabbitMQ ends a session over each of these. The consumer may be back before its queue has gone.
    const unknownLink = {
      kind: 'flow',
      handle: 99,
      nextIncomingId: 0,
      incomingWindow: 9,
      nextOutgoingId: 0,
      outgoingWindow: 9,
    };
    const fault =
      protocol === '1.0'
        ? { type: 'amqp', performative: unknownLink }
        : { type: 'method', method: { kind: 'basic.ack', deliveryTag: 999_999_999 } };
    for (let tries = 0; tries < 20 && consumer.address === first; tries++) {
      errors.length = 0;
      connection.sendFrame({ ...fault, channel: session.channel });
      await eventually(() => expect(errors.map(({ scope }) => scope)).toContain('session'));
      await consumer.ready();
    }
    isBusy = false;
    await Promise.all(lanes);
    expect(consumer.address).not.toBe(first);
    expect(failures).not.toContain('IN_DOUBT');
    await used.send({ body: 'a' });
    await unused.send({ body: 'b' });
    await eventually(() => expect(bodies.slice(-2)).toEqual(['a', 'b']));
  });
});

const block = (millis: number) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, millis);

describe.skipIf(!rabbitmq.managed)('a RabbitMQ of its own', () => {
  let node;
  beforeAll(async () => {
    // Over 1.0 the broker's patience is this setting, whatever the client asks for.
    node = await startRabbit({ config: 'heartbeat = 2' });
  });
  afterAll(() => node?.stop());

  async function stage(protocol, options?) {
    const client = await watched(node.url, { protocol, ...options });
    const { name: queue } = await client.session.declareQueue(uniqueName());
    return { ...client, queue, publisher: await client.session.publisher({ queue }) };
  }

  test('with heartbeats of 2 s, a blocked event loop costs nothing at 1 s, and one clear error at 10 s', async () => {
    const clients = await Promise.all(PROTOCOLS.map((protocol) => stage(protocol, { heartbeat: 2 })));
    const loops = clients.map(({ session, queue }) => session.messages({ queue }));
    const takeOne = () => Promise.all(loops.map(async (loop) => (await loop.next()).value));
    const sendAll = (body) => Promise.all(clients.map(({ publisher }) => publisher.send({ body })));
    await sendAll('quick');
    const quick = await takeOne();
    block(1000);
    await sendAll('slow');
    expect(quick.map((delivery) => delivery.accept())).toEqual([true, true]);
    const slow = await takeOne();
    await sendAll('after');
    await takeOne();
    for (const { errors } of clients) expect(errors).toEqual([]);

    block(10_000);
    for (const again of await takeOne()) expect([textOf(again), again.redelivered]).toEqual(['slow', true]);
    expect(slow.map((delivery) => delivery.accept())).toEqual([false, false]);
    for (const { errors, states } of clients) {
      expect(errors).toMatchObject([{ code: 'HEARTBEAT_MISSED', message: expect.stringContaining('event loop') }]);
      expect(states).toEqual(['recovering', 'open']);
    }
  });

  test.each(PROTOCOLS)('over %s, a client that it cannot hear is dropped, and comes back', async (protocol) => {
    const { session, proxy, errors } = await proxied(node.url, { protocol, heartbeat: 1 });
    const { name: queue } = await session.declareQueue(uniqueName());
    const publisher = await session.publisher({ queue }, { atLeastOnce: true });
    proxy.silence('toBroker');
    const sent = publisher.send({ body: 'x' });
    await eventually(() => expect(errors).toMatchObject([{ scope: 'connection', retryable: true }]));
    proxy.resume();
    proxy.cut();
    await sent;
    expect(await session.checkQueue(queue)).toMatchObject({ messageCount: 1 });
  });

  describe('under a memory alarm', () => {
    /** Sends until the alarm holds one back. */
    async function sendUntilHeld({ publisher }) {
      const outcomes = [];
      await eventually(() => {
        outcomes.push(outcomeOf(publisher.send({ body: 'x' })));
        expect(publisher).toMatchObject({ heldBy: 'alarm' });
        expect(publisher.waiting).toBeGreaterThan(0);
      });
      return outcomes;
    }

    async function raiseAlarm() {
      onTestFinished(() => node.setMemoryAlarm(false));
      await node.setMemoryAlarm(true);
    }

    test('sends wait and say why, the connection outlives its heartbeats, and all goes on afterwards', async () => {
      const alarms = [];
      const options = { heartbeat: 1, onBlocked: (reason) => alarms.push(reason) };
      const clients = await Promise.all(PROTOCOLS.map((protocol) => stage(protocol, options)));
      await raiseAlarm();
      const held = await Promise.all(clients.map(sendUntilHeld));
      const [{ connection, publisher }] = clients;
      expect(connection.blocked).toContain('memory');
      const impatient = publisher.send({ body: 'x' }, { signal: AbortSignal.timeout(3500) });
      expect(await outcomeOf(impatient)).toBe('NOT_SENT');
      await node.setMemoryAlarm(false);
      for (const [index, { session, queue, errors }] of clients.entries()) {
        expect(new Set(await Promise.all(held[index]))).toEqual(new Set(['confirmed']));
        expect(await session.checkQueue(queue)).toMatchObject({ messageCount: held[index].length });
        expect(errors).toEqual([]);
      }
      expect(alarms).toEqual([expect.stringContaining('memory'), undefined]);
    });

    test('close ends by its deadline, settles every send, and leaves no timer or socket', async () => {
      const resources = watchResources();
      const clients = await resources.run(() =>
        Promise.all(
          PROTOCOLS.map(async (protocol) => {
            const connection = await connect(node.url, { protocol, recovery: QUICK });
            const session = await connection.openSession();
            const { name: queue } = await session.declareQueue(uniqueName());
            await session.consume({ queue }, () => {});
            return { connection, publisher: await session.publisher({ queue }) };
          }),
        ),
      );
      await raiseAlarm();
      const held = await Promise.all(clients.map(sendUntilHeld));
      expect(resources.live()).toEqual({ timers: 2, sockets: 2 });
      await resources.run(() => Promise.all(clients.map(({ connection }) => connection.close({ timeout: 200 }))));
      for (const outcomes of held) expect((await Promise.all(outcomes)).at(-1)).toBe('NOT_SENT');
      await eventually(() => expect(resources.live()).toEqual({ timers: 0, sockets: 0 }), 5000);
    });
  });
});
