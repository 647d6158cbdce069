import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import amqplib from 'amqplib';
import rhea from 'rhea';
import { expect, onTestFinished } from 'vitest';
import { typeOf, wire, withWireTypes } from '../../src/index.js';
import { feature } from './feature.js';
import { all, all10, fails, rabbit10, rabbit091, rabbits, take } from './rig.js';

const UUID = '0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0';
const bytes = Buffer.from([0, 255, 128]);
const time = new Date('2031-05-06T07:08:09Z');
const far = new Date('2096-01-01T00:00:00Z');

/** Each entry's wire type and value, for the keys of `like`, since brokers add their own. */
function typed(table, like = table) {
  const exact = withWireTypes(table);
  const entry = (value) => [typeOf(value), value?.type ? value.value : value];
  return Object.fromEntries(Object.keys(like).map((key) => [key, entry(exact[key])]));
}

function expectSame(message, { headers, ...fields }) {
  expect(message.toObject()).toMatchObject(fields);
  expect(typed(message.headers, headers)).toEqual(typed(headers));
}

const commonFields = {
  messageId: 'id-é',
  correlationId: 'corr',
  contentType: 'application/x-test',
  contentEncoding: 'identity',
  durable: true,
  priority: 7,
  ttl: 600_000,
  timestamp: time,
  userId: 'guest',
};
const commonHeaders = {
  null: null,
  boolean: true,
  byte: wire.byte(-128),
  ubyte: wire.ubyte(255),
  short: wire.short(-32_768),
  ushort: wire.ushort(65_535),
  int: -(2 ** 31),
  uint: wire.uint(2 ** 32 - 1),
  long: 2_419_200_000,
  smallLong: wire.long(12),
  float: wire.float(1.5),
  double: 0.1,
  string: 'é😀',
  binary: bytes,
  timestamp: time,
};
const extremes = { above: 9_007_199_254_740_993n, least: -(2n ** 63n) };
const headers10 = {
  ...commonHeaders,
  ulong: wire.ulong(2 ** 40),
  char: wire.char('é'),
  uuid: wire.uuid(UUID),
  symbol: wire.symbol('sym'),
  timestamp: new Date(1234),
};
const fields10 = {
  ...commonFields,
  replyTo: '/queues/replies',
  subject: 'about',
  groupId: 'group',
  groupSequence: 3,
  replyToGroupId: 'others',
  expiresAt: far,
  annotations: { 'x-opt-note': 'kept' },
};
// ActiveMQ works the time to live out afresh from the expiry time.
const kept = (rig, message) => (rig.broker.name === 'activemq' ? (({ ttl, ...rest }) => rest)(message) : message);
const addressOf = (rig, queue) => (rig.isRabbit ? `/queues/${queue}` : queue);

feature('Values and wire types survive republishing', all, async (rig) => {
  const queue = await rig.queue();
  const rest = rig.protocol === '1.0' ? fields10 : { ...commonFields, type: 't', appId: 'a', replyTo: 'r' };
  const headers = { ...(rig.protocol === '1.0' ? headers10 : commonHeaders), ...extremes };
  const original = { ...rest, body: bytes, headers };
  let next = original;
  for (const passOn of [(message) => message, (message) => ({ ...message }), (message) => message.toObject(), String]) {
    await rig.send(queue, next);
    const [{ message }] = await rig.receive(queue);
    expectSame(message, kept(rig, original));
    expect(message.headers).toMatchObject({ smallLong: 12, long: 2_419_200_000, double: 0.1, ...extremes });
    next = passOn(message);
  }
});

feature('a value that no wire type holds is refused, and the next message goes', all, async (rig) => {
  const queue = await rig.queue();
  const publisher = await (await rig.session()).publisher({ queue });
  const foreign = rig.protocol === '1.0' ? [wire.decimal(1, 2)] : [2n ** 63n, new Date(1500), wire.uuid(UUID)];
  for (const value of [2n ** 64n, -(2n ** 63n) - 1n, new Date(Number.NaN), () => {}, new Set(), '\ud800', ...foreign]) {
    await fails(publisher.send({ body: 'bad', headers: { value } }), 'INVALID_ARGUMENT');
  }
  await publisher.send({ body: 'good' });
  expect(await rig.contents(queue)).toEqual(['good']);
});

feature('odd header keys are ordinary keys', all, async (rig) => {
  const queue = await rig.queue();
  await rig.send(queue, { body: '', headers: JSON.parse('{ "__proto__": "p", "!": "bang", "constructor": 1 }') });
  const [{ message }] = await rig.receive(queue);
  expect(Object.fromEntries(Object.entries(message.headers).map(([key, value]) => [`key ${key}`, value]))).toEqual({
    'key __proto__': 'p',
    'key !': 'bang',
    'key constructor': 1,
  });
});

feature('a long string that is not UTF-8 keeps its bytes and its type', [rabbit091], async (rig) => {
  const queue = await rig.queue();
  await rig.send(queue, { body: '', headers: { latin: wire.string(bytes) } });
  await rig.send(queue, (await rig.receive(queue))[0].message);
  expect(typed((await rig.receive(queue))[0].message.headers)).toEqual({ latin: ['string', bytes] });
});

feature('To and from amqplib', [rabbit091], async (rig) => {
  const queue = await rig.queue();
  const connection = await amqplib.connect(rig.broker.url);
  onTestFinished(() => connection.close());
  const channel = await connection.createConfirmChannel();
  const nested = { table: { inner: 'x' }, list: ['a', true], decimal: wire.decimal(12_345, 2) };
  const ours = {
    ...commonFields,
    type: 't',
    appId: 'a',
    replyTo: 'r',
    body: bytes,
    headers: { ...commonHeaders, ...nested },
  };
  await rig.send(queue, ours);

  const { content, properties } = await channel.get(queue, { noAck: true });
  const { durable, ttl, timestamp, body, headers, ...alike } = ours;
  const seconds = time.getTime() / 1000;
  expect([content, properties]).toMatchObject([
    bytes,
    { ...alike, deliveryMode: 2, expiration: '600000', timestamp: seconds },
  ]);
  const values = Object.fromEntries(Object.entries(typed(headers)).map(([key, [, value]]) => [key, value]));
  const theirs = {
    timestamp: { '!': 'timestamp', value: seconds },
    decimal: { '!': 'decimal', value: { places: 2, digits: 12_345 } },
  };
  expect(properties.headers).toEqual({ ...values, ...theirs });

  // amqplib forgets a number's type on reading, and is told it again for writing.
  const names = { byte: 'int8', ubyte: 'uint8', short: 'int16', ushort: 'uint16', int: 'int32', uint: 'uint32' };
  for (const [key, name] of Object.entries({ ...names, smallLong: 'int64', float: 'float' })) {
    properties.headers[key] = { '!': name, value: properties.headers[key] };
  }
  channel.sendToQueue(queue, content, properties);
  await channel.waitForConfirms();
  expectSame((await rig.receive(queue))[0].message, ours);
});

feature('To and from rhea', all10, async (rig) => {
  const [there, back] = [await rig.queue(), await rig.queue()];
  const ours = { ...fields10, body: bytes, headers: headers10 };
  await rig.send(there, ours);

  const { hostname: host, port, username, password } = new URL(rig.broker.url);
  const connection = rhea.create_container().connect({ host, port, username, password, reconnect: false });
  onTestFinished(() => void connection.on('disconnected', () => {}).close());
  const node = (queue) => ({ address: addressOf(rig, queue), capabilities: ['queue'] });
  const [{ message }] = await once(connection.open_receiver({ source: node(there) }), 'message');
  const { ttl, timestamp, expiresAt, annotations, userId, body, headers, ...alike } = ours;
  const snakeCase = (name) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  expect(message).toMatchObject({
    ...Object.fromEntries(Object.entries(alike).map(([name, value]) => [snakeCase(name), value])),
    creation_time: time,
    absolute_expiry_time: far,
    message_annotations: annotations,
    user_id: Buffer.from('guest'),
    body: { content: bytes },
  });
  const values = Object.fromEntries(Object.entries(typed(headers)).map(([key, [, value]]) => [key, value]));
  const theirs = { char: 'é'.codePointAt(0), uuid: rhea.string_to_uuid(UUID) };
  expect(message.application_properties).toEqual({ ...values, ...theirs });

  // rhea forgets a value's type on reading, and is told it again for writing.
  const { types } = rhea;
  const seen = message.application_properties;
  for (const [key, [type]] of Object.entries(typed(headers))) {
    const wrap = { char: types.CharUTF32, uuid: types.Uuid }[type] ?? types[`wrap_${type}`];
    if (wrap !== undefined && type !== 'timestamp') seen[key] = wrap(seen[key]);
  }
  const sender = connection.open_sender({ target: node(back) });
  await once(sender, 'sendable');
  sender.send(message);
  await once(sender, 'accepted');
  expectSame((await rig.receive(back))[0].message, kept(rig, ours));
});

feature('To and from Qpid Proton', all10, async (rig) => {
  const [there, back] = [await rig.queue(), await rig.queue()];
  const value = {
    list: [1, 'two', [null]],
    map: { inner: wire.ushort(2) },
    array: wire.array('int', [1, 2]),
    described: wire.described('example:thing', 'x'),
  };
  const ids = { messageId: wire.uuid(UUID), correlationId: 77 };
  const decimals = {
    decimal32: wire.decimal32(Buffer.from([0, 0, 0, 5])),
    decimal128: wire.decimal128(Buffer.alloc(16, 1)),
  };
  const headers = { ...headers10, ...extremes, ...decimals, ulong: 2n ** 64n - 1n };
  await rig.send(there, { ...fields10, ...ids, value, headers });

  // Debian's python3-qpid-proton serves the system's Python alone.
  const python = process.env.AMQPWIRE_PYTHON ?? '/usr/bin/python3';
  const script = fileURLToPath(new URL('proton_relay.py', import.meta.url));
  const args = [script, rig.broker.url, addressOf(rig, there), addressOf(rig, back)];
  const seen = JSON.parse((await promisify(execFile)(python, args)).stdout);
  expect(seen).toMatchObject({
    id: `UUID ${UUID}`,
    correlation_id: expect.stringMatching(/ 77$/),
    user_id: `bytes ${Buffer.from('guest').toString('hex')}`,
    subject: 'str about',
    reply_to: 'str /queues/replies',
    content_type: 'symbol application/x-test',
    content_encoding: 'symbol identity',
    group_id: 'str group',
    group_sequence: 'int 3',
    reply_to_group_id: 'str others',
    durable: 'bool 1',
    priority: 'int 7',
    creation_time: `float ${time.getTime() / 1000}.0`,
    expiry_time: `float ${far.getTime() / 1000}.0`,
    annotations: { 'x-opt-note': 'str kept' },
    body: {
      list: ['int32 1', 'str two', ['NoneType None']],
      map: { inner: 'ushort 2' },
      array: { array: ['int32 1', 'int32 2'] },
      described: { described: ['symbol example:thing', 'str x'] },
    },
  });
  expect(seen.properties).toEqual({
    null: 'NoneType None',
    boolean: 'bool 1',
    byte: 'byte -128',
    ubyte: 'ubyte 255',
    short: 'short -32768',
    ushort: 'ushort 65535',
    int: 'int32 -2147483648',
    uint: 'uint 4294967295',
    long: 'int 2419200000',
    smallLong: 'int 12',
    above: 'int 9007199254740993',
    least: 'int -9223372036854775808',
    ulong: 'ulong 18446744073709551615',
    float: 'float32 1.5',
    double: 'float 0.1',
    decimal32: 'decimal32 5',
    decimal128: `decimal128 ${'01'.repeat(16)}`,
    char: 'char é',
    string: 'str é😀',
    symbol: 'symbol sym',
    binary: 'bytes 00ff80',
    timestamp: 'timestamp 1234',
    uuid: `UUID ${UUID}`,
  });

  const [{ message }] = await rig.receive(back);
  expectSame(message, kept(rig, { ...fields10, ...ids, headers }));
  expect(message.value).toMatchObject({ list: value.list, described: value.described });
  expect([typed(message.value.map), typed(message.value).array]).toEqual([{ inner: ['ushort', 2] }, ['array', [1, 2]]]);
});

feature('Sent here, and received over the other protocol', rabbits, async (rig) => {
  const queue = await rig.queue();
  const isFrom10 = rig.protocol === rabbit10.protocol;
  const shared = { ...commonFields, body: bytes, headers: { ...commonHeaders, ...extremes } };
  const own091 = { replyTo: 'replies', appId: 'app', type: 'kind' };
  const own10 = { replyTo: '/queues/replies', groupId: 'app', annotations: { 'x-basic-type': 'kind' } };
  await rig.send(queue, { ...shared, ...(isFrom10 ? own10 : own091) });
  const other = await rig.connect({ protocol: isFrom10 ? '0-9-1' : '1.0' });
  const [delivery] = await take((await other.openSession()).messages({ queue }));
  delivery.accept();
  // RabbitMQ turns a binary header into a long string, with the same bytes.
  const converted = isFrom10 ? { ...own091, headers: { ...shared.headers, binary: wire.string(bytes) } } : own10;
  expectSame(delivery.message, { ...shared, ...converted });
});
