import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import rhea from 'rhea';
import { expect, onTestFinished, test } from 'vitest';
import { startBroker, startBrokerThread } from '../../src/broker/index.js';
import { client, ownBroker, PROTOCOLS } from './support.js';

/** An export of RabbitMQ 4.2, cut down to one virtual host and one user. */
const EXPORT = new URL('definitions.json', import.meta.url);
const as = (login, { url }, vhost = '') => url.replace('//', `//${login}@`) + vhost;

function fileOf(content) {
  const folder = mkdtempSync(join(tmpdir(), 'amqpwire-definitions-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, 'definitions.json'), content);
  return join(folder, 'definitions.json');
}

test.each([
  ['startBroker', startBroker, () => EXPORT],
  ['startBrokerThread', startBrokerThread, () => EXPORT],
  [
    'a file with a BOM and CRLF',
    startBroker,
    () => fileOf(`\ufeff${readFileSync(EXPORT, 'utf8').replaceAll('\n', '\r\n')}`),
  ],
])("%s takes RabbitMQ's own export", async (_, start, definitions) => {
  const broker = await start({ definitions: definitions() });
  onTestFinished(broker.close);
  const { send } = await client(as('app:secret', broker, '/shop'), '0-9-1');
  await send({ exchange: 'orders', key: 'order.created' }, 'a');
  await broker.advanceClock(3_600_000);
  expect((await broker.inspectQueue('orders.dead', { vhost: 'shop' })).messages).toMatchObject([
    { routingKey: 'order.created' },
  ]);
  await expect(client(broker.url, '0-9-1')).rejects.toMatchObject({ code: 'LOGIN_REFUSED' });
});

test("one virtual host's export goes to /, and leaves every login open", async () => {
  const broker = await ownBroker({
    definitions: { queues: [{ name: 'jobs', arguments: [] }], exchanges: [{ name: 'amq.direct', type: 'direct' }] },
  });
  expect(await (await client(as('any:thing', broker), '1.0')).count('jobs')).toBe(0);
});

test.each(PROTOCOLS)(
  'over %s, users need their password, and may do anything unless permissions are listed',
  async (protocol) => {
    const listed = {
      users: [
        { name: 'file', password: 'a' },
        { name: 'locked', password_hash: '' },
      ],
    };
    const open = await ownBroker({ users: { app: 'b' }, definitions: listed });
    const strict = await ownBroker({ users: { app: 'b' }, definitions: { ...listed, permissions: [] } });
    const outcome = (login, broker) =>
      client(as(login, broker), protocol)
        .then(({ queue }) => queue())
        .then(
          () => 'ok',
          ({ code }) => code,
        );
    const attempts = [
      ['file:a', open],
      ['app:b', open],
      ['app:a', open],
      ['locked:', open],
      ['app:b', strict],
      ['file:a', strict],
    ];
    expect(await Promise.all(attempts.map(([login, broker]) => outcome(login, broker)))).toEqual([
      'ok',
      'ok',
      'LOGIN_REFUSED',
      'LOGIN_REFUSED',
      'ok',
      'NOT_ALLOWED',
    ]);
  },
);

test.each([
  ['skips SASL', {}],
  ['is anonymous', { username: 'anonymous' }],
])('with users, a 1.0 client that %s does not get in', async (_, login) => {
  const { hostname: host, port } = new URL((await ownBroker({ users: { app: 'b' } })).url);
  const connection = rhea
    .create_container()
    .on('error', () => {})
    .connect({ host, port, reconnect: false, ...login });
  const event = await new Promise((resolve) => {
    for (const name of ['connection_open', 'connection_error', 'protocol_error', 'disconnected'])
      connection.on(name, () => resolve(name));
  });
  expect(event).not.toBe('connection_open');
});

test.each([
  ['[]', 'the top level: Invalid input: expected object'],
  ['{ "name": "a package" }', 'holds no RabbitMQ definitions'],
  ['{ "queues": [{ "name": "q", "durable": "yes" }] }', 'queues[0].durable: Invalid input: expected boolean'],
  ['{ "queues": [{ "name": "q", "vhost": "shop" }] }', "the vhost 'shop', which is not listed"],
  [
    '{ "queues": [{ "name": "q", "arguments": { "x-message-ttl": "1h" } }] }',
    "invalid arg 'x-message-ttl' for queue 'q'",
  ],
  ['{ "queues": [{ "name": "q", "arguments": { "x-queue-type": "stream" } }] }', "streams, such as queue 'q'"],
  ['{ "bindings": [{ "source": "x", "destination": "q", "destination_type": "queue" }] }', "no exchange 'x'"],
  ['{ "policies": [{ "pattern": "(", "definition": {} }] }', 'policies[0].pattern: not a regular expression'],
  ['{ "policies": [{ "pattern": "", "definition": { "expires": 0 } }] }', 'definition.expires: 0 is not valid'],
  ['{ "users": [{ "password": hunter2 }] }', /is not valid JSON: a word is not in quotes$/],
  ['// a comment\n{}', /is not valid JSON: Unexpected token '\/'$/],
])('%s is refused with the cause', async (text, cause) => {
  const starting = startBroker({ definitions: fileOf(text) });
  await expect(starting).rejects.toThrow(cause);
  await expect(starting).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
});

test('a missing file and bad options are named', async () => {
  await expect(startBroker({ definitions: 'no-such.json' })).rejects.toThrow(/no-such\.json.*ENOENT/);
  await expect(startBroker({ vhosts: 'shop' })).rejects.toThrow('vhosts must be a list');
  await expect(startBroker({ users: [{ name: 'app' }] })).rejects.toThrow('users must give each name its password');
});
