// Refusals that pass, and consumers that cannot work: each is reported, shows in `health`, and ends when its cause does.
import { setTimeout as delay } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { json, sharedQueue } from '../../src/index.js';
import { rabbitmq } from '../support/brokers.js';
import { eventually, numbers, PROTOCOLS, proxied, textOf, watched } from '../support/recovery.js';
import { READ_ONLY, witnessed } from '../support/witness.js';

/** Quick retries, for as long as the default allows. */
const recovery = { minDelay: 5, maxDelay: 100 };
const impatient = { ...recovery, refusalTimeout: 300 };

const codesOf = (errors) => errors.map(({ code }) => code);
const isReported = (errors, code) => eventually(() => expect(codesOf(errors)).toContain(code));
const isHealthy = (connection) => eventually(() => expect(connection.health()).toEqual({ ok: true, problems: [] }));

function hasProblem(connection, handle, reason) {
  return eventually(() => {
    const { ok, problems } = connection.health();
    expect(problems.filter((problem) => problem.handle === handle).map((problem) => problem.reason)).toEqual([reason]);
    expect(ok).toBe(false);
  });
}

/** A consumer, with `works`, which shows that a message sent now reaches its handler. */
async function consuming(witness, session, queue, source = { queue }) {
  const handled = [];
  const consumer = await session.consume(source, (delivery) => void handled.push(textOf(delivery)));
  async function works() {
    await witness.fill(queue, ['later']);
    await eventually(() => expect(handled).toContain('later'));
  }
  return { consumer, works };
}

describe.skipIf(!rabbitmq.managed).each(PROTOCOLS)('RabbitMQ over %s', (protocol) => {
  test.each(['a break', 'a cancel'])('a consumer outlasts a queue that is missing after %s', async (cause) => {
    const witness = await witnessed();
    const { connection, session, errors, sever, mend } = await proxied(rabbitmq.url, { protocol, recovery });
    const queue = await witness.queue();
    const { consumer, works } = await consuming(witness, session, queue);
    if (cause === 'a break') await sever();
    await witness.channel.deleteQueue(queue);
    await mend();
    await isReported(errors, 'NOT_FOUND');
    // Time for a dozen more refusals.
    await delay(1000);
    await hasProblem(connection, consumer, 'recovering');

    await witness.queue('classic', {}, queue);
    await works();
    await isHealthy(connection);
  });

  test('a connection outlasts a user that is missing for a while', async () => {
    const witness = await witnessed();
    const login = await witness.login();
    const { connection, session, errors } = await watched(login.url, { protocol, recovery });
    const { works } = await consuming(witness, session, await witness.queue());
    await login.remove();
    await isReported(errors, 'LOGIN_REFUSED');
    // Over 1.0 the broker takes three seconds to refuse a login.
    await delay(protocol === '1.0' ? 7000 : 1000);
    await hasProblem(connection, connection, 'recovering');

    await login.create();
    await works();
    await isHealthy(connection);
  });

  test('a consumer and a publisher outlast permissions that are missing after a break', async () => {
    const witness = await witnessed();
    const login = await witness.login();
    const { connection, session, errors, bounce } = await proxied(login.url, { protocol, recovery });
    const queue = await witness.queue();
    const { consumer, works } = await consuming(witness, session, queue);
    const publisher = await session.publisher({ queue });
    await login.permit({ ...READ_ONLY, read: '^$' });
    await bounce();
    await isReported(errors, 'ACCESS_REFUSED');
    await delay(1000);
    await hasProblem(connection, consumer, 'recovering');

    await login.permit();
    await works();
    await publisher.send({ body: 'x' });
    await isHealthy(connection);
  });

  test('a refusal that lasts past refusalTimeout ends that consumer alone', async () => {
    const witness = await witnessed();
    const { connection, session } = await watched(rabbitmq.url, { protocol, recovery: impatient });
    const queue = await witness.queue();
    const { consumer } = await consuming(witness, session, queue);
    const neighbour = await consuming(witness, session, await witness.queue());
    await witness.channel.deleteQueue(queue);

    expect(await consumer.closed).toMatchObject({ code: 'NOT_FOUND' });
    await hasProblem(connection, consumer, 'ended');
    expect(connection.health().problems).toMatchObject([{ error: { code: 'NOT_FOUND' } }]);
    await neighbour.works();
  });

  test.each([
    ['the login may no longer declare', ({ login }) => login.permit(READ_ONLY)],
    [
      'the queue now has other arguments',
      ({ witness, queue }) =>
        witness.channel.deleteQueue(queue).then(() => witness.queue('classic', { 'x-max-length': 10 }, queue)),
    ],
  ])('a consumer whose queue is there goes on, though %s', async (_, change) => {
    const witness = await witnessed();
    const login = await witness.login();
    const { connection, session, sever, mend } = await proxied(login.url, { protocol, recovery: impatient });
    const queue = await witness.queue();
    const { works } = await consuming(witness, session, queue, sharedQueue(queue));
    await sever();
    await change({ witness, login, queue });
    await mend();
    await works();
    await isHealthy(connection);
  });

  test('a consumer whose only handler is still running from before a break is stuck, until that ends', async () => {
    const witness = await witnessed();
    const { connection, session, errors, bounce } = await proxied(rabbitmq.url, { protocol, recovery });
    const queue = await witness.queue('quorum');
    await witness.fill(queue, ['x']);
    const releases = [];
    const consumer = await session.consume({ queue }, () => new Promise((release) => releases.push(release)));
    await eventually(() => expect(releases).toHaveLength(1));
    await isHealthy(connection);
    await bounce();
    await hasProblem(connection, consumer, 'stuck');
    await isReported(errors, 'STALLED');

    releases[0]();
    await eventually(() => expect(releases).toHaveLength(2));
    await isHealthy(connection);
    releases[1]();
  });

  test('a prefetch full of messages that cannot be decoded is reported once, with what to do', async () => {
    const witness = await witnessed();
    const { connection, session, errors } = await watched(rabbitmq.url, { protocol, recovery });
    const queue = await witness.queue();
    await witness.fill(queue, [...numbers(100).map((number) => `{ bad ${number}`), ...Array(1000).fill('{}')]);
    const consumer = await session.consume({ queue }, () => {}, { decode: json, retryDelay: { min: 10, max: 20 } });
    await hasProblem(connection, consumer, 'stalled');
    const failures = errors.length;
    await eventually(() => expect(errors.length).toBeGreaterThan(failures + 200));

    const stalls = errors.filter(({ code }) => code === 'STALLED');
    expect(stalls.map(({ message }) => message)).toEqual([expect.stringMatching(/retry/i)]);
  });

  test('a publisher that a memory alarm holds is blocked, until that is lifted', async () => {
    const witness = await witnessed();
    const { connection, session } = await watched(rabbitmq.url, { protocol, recovery });
    const publisher = await session.publisher({ queue: await witness.queue() });
    const lift = () => rabbitmq.ctl('set_vm_memory_high_watermark', '0.6');
    await rabbitmq.ctl('set_vm_memory_high_watermark', '0');
    let sent;
    try {
      sent = Promise.all(numbers(500).map(() => publisher.send({ body: 'x' })));
      await eventually(() =>
        expect(connection.health().problems).toContainEqual(expect.objectContaining({ reason: 'blocked' })),
      );
    } finally {
      await lift();
    }
    await sent;
    await isHealthy(connection);
  });
});

// RabbitMQ 4.2 has no consumer timeout over 1.0.
test.skipIf(!rabbitmq.managed)('a handler that outlasts the consumer timeout is reported as stuck', async () => {
  // A channel looks for timeouts on each tick, and takes the interval from this setting when it opens.
  const setTick = (millis) => rabbitmq.ctl('eval', `application:set_env(rabbit, channel_tick_interval, ${millis}).`);
  await setTick(100);
  onTestFinished(() => setTick(60_000));
  const witness = await witnessed();
  const { connection, session, errors } = await watched(rabbitmq.url, { protocol: '0-9-1' });
  const queue = await witness.queue('quorum', { 'x-consumer-timeout': 300 });
  await witness.fill(queue, ['first', 'second']);
  const consumer = await session.consume({ queue }, () => new Promise(() => {}));

  await hasProblem(connection, consumer, 'stuck');
  await isReported(errors, 'STALLED');
  await witness.expectLeft(queue, 2);
});
