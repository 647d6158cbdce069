// Artemis routes by address and accepts what reaches no queue. These hold a confirmed send to mean a queued message.
import { once } from 'node:events';
import rhea from 'rhea';
import { describe, expect, onTestFinished, test } from 'vitest';
import { openResponder, retryPolicy, sharedQueue } from '../../src/index.js';
import { artemis } from '../support/brokers.js';
import { eventually, Site } from '../support/site.js';
import { fails } from './rig.js';

const site = new Site(artemis.url, '1.0', true);
const as = (user) => site.open({}, site.url.replace('guest:guest', `${user}:${user}`));

/** Calls an operation as an operator would, through another client. */
async function operate(resource, operation, ...args) {
  const { hostname: host, port } = new URL(site.url);
  const connection = rhea.create_container().connect({ host, port, username: 'guest', password: 'guest' });
  onTestFinished(() => connection.on('disconnected', () => {}).close());
  const receiver = connection.open_receiver({ source: { dynamic: true } });
  await once(receiver, 'receiver_open');
  connection.open_sender('activemq.management').send({
    reply_to: receiver.source.address,
    application_properties: { _AMQ_ResourceName: resource, _AMQ_OperationName: operation },
    body: JSON.stringify(args),
  });
  const [{ message }] = await once(receiver, 'message');
  expect(message.application_properties._AMQ_OperationSucceeded, message.body).toBe(true);
  return JSON.parse(message.body)[0];
}

async function queueAt(address, name = site.name(), more = {}) {
  const queue = { name, address, 'routing-type': 'ANYCAST', 'auto-create-address': true, ...more };
  await operate('broker', 'createQueue', JSON.stringify(queue));
  return name;
}

const depthOf = (queue) => operate(`queue.${queue}`, 'getMessageCount');

describe.runIf(artemis.managed)('Artemis', () => {
  test.each([
    ['{ queue }', (queue) => ({ queue })],
    ['the default exchange', (key) => ({ exchange: '', key })],
  ])('a send to %s reaches a queue at an address of another name, and not its neighbour', async (_, targetOf) => {
    const address = site.name();
    const [queue, neighbour] = [await queueAt(address), await queueAt(address)];
    await site.send(targetOf(queue), ['a', 'b']);
    expect([await depthOf(queue), await depthOf(neighbour)]).toEqual([2, 0]);
    expect(await site.left(queue)).toEqual(['a', 'b']);
  });

  test('a queue that shares the address of its own name gets every message', async () => {
    const queue = await site.queue();
    const neighbour = await queueAt(queue);
    await site.send({ queue }, ['a', 'b']);
    expect([await depthOf(queue), await depthOf(neighbour)]).toEqual([2, 0]);
  });

  test("the address of another queue is not taken for a queue, and a declaration takes no share of that queue's messages", async () => {
    const address = site.name();
    const queue = await queueAt(address);
    const { session } = await site.open();
    const naming = { message: expect.stringContaining(`the address of the queue '${queue}'`) };
    await fails(session.publisher({ queue: address }), 'PRECONDITION_FAILED', naming);
    await fails(session.declareQueue(address), 'PRECONDITION_FAILED', naming);
    await site.send({ address }, ['a', 'b']);
    expect(await depthOf(queue)).toBe(2);
  });

  test('a message is parked on a queue at an address of another name', async () => {
    const [queue, parkOn] = [await site.queue(['poison']), await queueAt(site.name())];
    const retry = retryPolicy({ parkOn, attempts: 1 });
    await (await site.open()).session.consume({ queue }, () => Promise.reject(new Error('never')), { retry });
    await eventually(() => depthOf(queue)).toBe(0);
    expect(await depthOf(parkOn)).toBe(1);
  });

  test('where nothing is made on first use, a send to a missing queue fails, and to one elsewhere arrives', async () => {
    const { session } = await site.open();
    const [address, queue] = [`fixed.${site.name()}`, `fixed.${site.name()}`];
    await fails(session.publisher({ queue }), 'NOT_FOUND');
    await queueAt(address, queue);
    await site.send({ queue }, ['a']);
    await fails(
      session.consume({ queue }, () => {}),
      'NOT_FOUND',
    );
    const { value: delivery } = await session.messages({ address: `${address}::${queue}` }).next();
    expect(String(delivery.message.body)).toBe('a');
  });

  test('deleting a queue takes the address of its own name, and leaves any other', async () => {
    const [own, address] = [await site.queue(), site.name()];
    const { session } = await site.open();
    for (const queue of [own, await queueAt(address)]) await session.deleteQueue(queue);
    const addresses = await operate('broker', 'getAddressNames');
    expect([addresses.includes(own), addresses.includes(address)]).toEqual([false, true]);
  });

  test('a declaration holds to durability, and refuses what Artemis would ignore', async () => {
    const { session } = await site.open();
    const { name } = await session.declareQueue('', { durable: false });
    expect(await operate(`queue.${name}`, 'isDurable')).toBe(false);
    await fails(session.declareQueue(name), 'PRECONDITION_FAILED');
    await session.deleteQueue(name);
    for (const options of [{ exclusive: true }, { autoDelete: true }, { arguments: { 'x-max-length': 1 } }]) {
      await fails(session.declareQueue(name, options), 'UNSUPPORTED');
    }
    await fails(session.declareQueue('a::b'), 'INVALID_ARGUMENT');
    await fails(session.checkQueue(name), 'NOT_FOUND');
  });

  test('the count of messages leaves out those that a consumer holds', async () => {
    const queue = await site.queue(['held', 'waiting', 'waiting']);
    const { session } = await site.open();
    await session.messages({ queue }, { prefetch: 1 }).next();
    expect(await session.checkQueue(queue)).toEqual({ name: queue, messageCount: 2, consumerCount: 1 });
  });

  // The requester may make a temporary queue, so its refusal comes later than the worker's.
  test.each(['requester', 'worker'])('a %s, who may not manage, still sends and consumes', async (user) => {
    const queue = await site.queue();
    const { session, errors } = await as(user);
    await fails(session.checkQueue(queue), 'UNSUPPORTED', { message: expect.stringContaining('permissions') });
    await (await session.publisher({ queue })).send({ body: 'a' });
    const { value: delivery } = await session.messages(sharedQueue(queue)).next();
    expect([String(delivery.message.body), errors]).toEqual(['a', []]);
  });

  test('there is no knowing for a user who may not manage, for a key on each message, or past a filter', async () => {
    const [queue, filtered] = [await queueAt(site.name()), site.name()];
    await queueAt(filtered, filtered, { 'filter-string': "colour = 'red'" });
    await (await (await as('worker')).session.publisher({ queue })).send({ body: 'dropped' });
    await site.send({ exchange: '' }, [{ key: queue, body: 'dropped' }]);
    await site.send({ queue: filtered }, ['dropped']);
    expect([await depthOf(queue), await depthOf(filtered)]).toEqual([0, 0]);
  });

  test('a reply makes the named queue that it is for, and not a temporary one that has gone', async () => {
    const [named, gone] = [site.name(), crypto.randomUUID()];
    const queue = await site.queue([gone, named].map((replyTo) => ({ body: '', replyTo })));
    const { connection, session } = await site.open();
    await openResponder(connection, { queue }, () => 'reply', { prefetch: 1 });
    await eventually(() => depthOf(queue)).toBe(0);
    expect(await site.left(named)).toEqual(['reply']);
    await fails(session.checkQueue(gone), 'NOT_FOUND');
  });
});
