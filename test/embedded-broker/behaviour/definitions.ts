/** Virtual hosts, logins, permissions and policies. `load` gives a broker the definitions, and resolves to its URL. */
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import amqplib from 'amqplib';
import rhea from 'rhea';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { bodies, client, eventually, newName, PROTOCOLS } from '../support.js';

const [shop, other] = [`${newName()}/shop`, newName()];
const [admin, clerk] = [newName(), newName()];

function hashed(name, password, algorithm) {
  const salt = Buffer.from('salt');
  const hash = createHash(algorithm).update(salt).update(password).digest();
  const password_hash = Buffer.concat([salt, hash]).toString('base64');
  return { name, password_hash, hashing_algorithm: `rabbit_password_hashing_${algorithm}`, tags: [] };
}

const inShop = (entries) => entries.map((entry) => ({ vhost: shop, ...entry }));
const policy = (name, pattern, definition, more = {}) => ({
  name,
  pattern,
  definition,
  'apply-to': 'all',
  priority: 0,
  ...more,
});
const queue = (name, table = {}) => ({ name, durable: true, auto_delete: false, arguments: table });

const definitions = {
  vhosts: [{ name: shop }, { name: other, metadata: { default_queue_type: 'quorum' } }],
  users: [hashed(admin, 'sécret', 'sha256'), hashed(clerk, 'other', 'sha512')],
  permissions: [
    ...[shop, other].map((vhost) => ({ user: admin, vhost, configure: '.*', write: '.*', read: '.*' })),
    { user: clerk, vhost: shop, configure: '^clerk', write: '^(clerk|orders$)', read: '^(clerk|orders$)' },
  ],
  topic_permissions: inShop([{ user: clerk, exchange: 'orders', write: '^{username}\\.', read: '^public\\.' }]),
  policies: inShop([
    policy('low', '^limited', { 'max-length': 1 }),
    policy('high', '^limited', { 'max-length': 3, overflow: 'reject-publish' }, { priority: 1 }),
    policy('foreign', '^limited', { 'max-length': 9, 'delivery-limit': 9 }, { priority: 2 }),
    policy('waits', '^wait', { 'message-ttl': 10, 'dead-letter-exchange': '', 'dead-letter-routing-key': 'expired' }),
    policy('rest', '^orders$', { 'alternate-exchange': 'amq.fanout' }, { 'apply-to': 'exchanges' }),
  ]),
  parameters: inShop([
    {
      component: 'operator_policy',
      name: 'cap',
      value: { pattern: 'capped', definition: { 'max-length': 2 }, 'apply-to': 'queues', priority: 0 },
    },
  ]),
  exchanges: inShop([
    { name: 'orders', type: 'topic', durable: true, auto_delete: false, internal: false, arguments: {} },
  ]),
  queues: inShop([queue('created', { 'x-max-priority': 3 }), queue('unmatched'), queue('expired')]),
  bindings: inShop(
    [
      { source: 'orders', destination: 'created', routing_key: 'order.*' },
      { source: 'amq.fanout', destination: 'unmatched', routing_key: '' },
    ].map((binding) => ({ ...binding, destination_type: 'queue', arguments: {} })),
  ),
};

export function definitionsBehaviour(load) {
  let broker;
  beforeAll(async () => {
    broker = await load(definitions);
  });
  afterAll(() => broker.close());
  const urlOf = (user, vhost, password = user === admin ? 'sécret' : 'other') =>
    `amqp://${user}:${encodeURIComponent(password)}@${new URL(broker.url).host}/${encodeURIComponent(vhost)}`;

  describe.each(PROTOCOLS)('over %s', (protocol) => {
    const as = (user, vhost = shop, password?) => client(urlOf(user, vhost, password), protocol);

    test('the queues, exchanges and bindings are there, in their own virtual host alone', async () => {
      const { send, takeAll, session, count } = await as(admin);
      await send({ exchange: 'orders', key: 'order.created' }, 'a');
      await send({ exchange: 'orders', key: 'other' }, 'b');
      expect([bodies(await takeAll('created')), bodies(await takeAll('unmatched'))]).toEqual([['a'], ['b']]);
      await session.declareQueue('created', { arguments: { 'x-max-priority': 3 } });
      expect(await count('created')).toBe(0);
      await expect((await as(admin, other)).count('created')).rejects.toMatchObject({
        code: 'NOT_FOUND',
        brokerText: expect.stringContaining(`vhost '${other}'`),
      });
    });

    test("a virtual host's default queue type holds for the queues that can have it", async () => {
      const { session, queue: declare } = await as(admin, other);
      const [lasting, passing] = [await declare(), await declare({ autoDelete: true })];
      await session.declareQueue(lasting, { type: 'quorum' });
      await session.declareQueue(passing, { type: 'classic', autoDelete: true });
      await expect(session.declareQueue(lasting, { type: 'classic' })).rejects.toMatchObject({
        code: 'PRECONDITION_FAILED',
      });
    });

    test('a login needs the right password, and a permission for the virtual host', async () => {
      await expect(as(admin, shop, 'wrong')).rejects.toMatchObject({ code: 'LOGIN_REFUSED' });
      await expect(as(newName())).rejects.toMatchObject({ code: 'LOGIN_REFUSED' });
      // On 1.0 RabbitMQ only hangs up, where the embedded broker says why.
      const refusal = protocol === '1.0' ? { scope: 'connection' } : { brokerCode: 530 };
      for (const vhost of [other, newName()]) await expect(as(clerk, vhost)).rejects.toMatchObject(refusal);
    });

    test('a user may do only what the permissions allow', async () => {
      const own = `clerk-${protocol}`;
      const allowed = await as(clerk);
      await allowed.session.declareQueue(own);
      await allowed.session.bindQueue({ queue: own, exchange: 'orders', key: 'public.#' });
      await allowed.send({ exchange: 'orders', key: `${clerk}.note` }, { body: 'a', userId: clerk });
      expect(bodies(await (await as(admin)).takeAll('unmatched'))).toEqual(['a']);
      const attempts = [
        ['configure', ({ session }) => session.declareQueue('theirs')],
        ['configure', ({ session }) => session.deleteQueue('created')],
        ['configure', ({ session }) => session.declareExchange('theirs', { type: 'direct' })],
        ['configure', ({ session }) => session.deleteExchange('orders')],
        ['write', ({ session }) => session.declareQueue('clerk-2', { arguments: { 'x-dead-letter-exchange': 'x' } })],
        ['write', ({ session }) => session.bindQueue({ queue: 'created', exchange: 'orders', key: 'public.a' })],
        ['write', ({ send }) => send(own, 'by the default exchange')],
        ['write', ({ send }) => send({ exchange: 'orders', key: 'order.created' }, 'a')],
        ['read', ({ session }) => session.bindQueue({ queue: own, exchange: 'amq.direct', key: 'a' })],
        ['read', ({ session }) => session.bindQueue({ queue: own, exchange: 'orders', key: '#' })],
        ['read', ({ session }) => session.purgeQueue('created')],
        ['read', ({ listen }) => listen('created')],
      ];
      for (const [access, attempt] of attempts) {
        const error = await attempt(await as(clerk)).catch((thrown) => thrown);
        expect(error?.message, String(attempt)).toMatch(new RegExp(`${access} access to .* refused for user`));
      }
    });

    test('a message cannot claim to be from another user', async () => {
      const sending = (await as(admin)).send('created', { body: 'a', userId: clerk });
      await expect(sending).rejects.toThrow(`user_id property set to '${clerk}' but authenticated user was`);
    });

    test.each([
      ['the policy of the highest priority that suits the queue', 'limited', {}, 3],
      ["the lower of a policy's limit and an argument's", 'limited', { 'x-max-length': 2 }, 2],
      ["a policy's limit, which an argument cannot raise", 'limited', { 'x-max-length': 4 }, 3],
      ['an operator policy', 'limited-capped', {}, 2],
      ["an argument's overflow over a policy's", 'limited', { 'x-overflow': 'drop-head' }, 5],
    ])('a queue obeys %s', async (_, prefix, table, taken) => {
      const { session } = await as(admin);
      const { name } = await session.declareQueue(`${prefix}-${newName()}`, { arguments: table });
      const publisher = await session.publisher({ queue: name });
      const outcomes = await Promise.allSettled(['a', 'b', 'c', 'd', 'e'].map((body) => publisher.send({ body })));
      expect(outcomes.filter(({ status }) => status === 'fulfilled')).toHaveLength(taken);
    });

    test('a policy expires and dead-letters messages', async () => {
      const { session, send, count, takeAll } = await as(admin);
      await send((await session.declareQueue(`wait-${protocol}`)).name, 'a');
      await eventually(() => count('expired')).toBe(1);
      expect(bodies(await takeAll('expired'))).toEqual(['a']);
    });
  });

  test('amqplib logs in with AMQPLAIN', async () => {
    const logIn = (password) =>
      amqplib.connect(urlOf(admin, shop), { credentials: amqplib.credentials.amqplain(admin, password) });
    await (await logIn('sécret')).close();
    await expect(logIn('wrong')).rejects.toThrow('403');
  });

  test('for rhea, a missing permission ends the session', async () => {
    const { hostname: host, port } = new URL(broker.url);
    const container = rhea.create_container().on('error', () => {});
    const options = { host, port, hostname: `vhost:${shop}`, username: clerk, password: 'other', reconnect: false };
    const connection = container.connect(options).on('disconnected', () => {});
    onTestFinished(() => connection.close());
    connection.open_receiver({ source: '/queues/created', credit_window: 0 });
    const [{ session }] = await once(connection, 'session_error');
    expect(session.error.condition).toBe('amqp:unauthorized-access');
  });
}
