import { once } from 'node:events';
import { connect } from 'node:net';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { amqp10, amqp091, wire } from '../../src/codec.js';
import { bodies, client, eventually, ownBroker } from './support.js';

const method = (channel, kind, fields = {}) =>
  amqp091.encodeFrame({ type: 'method', channel, method: { kind, ...fields } });
const header = (bodySize, properties = {}) => amqp091.encodeFrame({ type: 'header', channel: 1, bodySize, properties });
const body = (text) => amqp091.encodeFrame({ type: 'body', channel: 1, payload: Buffer.from(text) });
const publish = method(1, 'basic.publish', { routingKey: 'q' });
const frame = (kind, fields = {}, payload?, channel = 0) =>
  amqp10.encodeFrame({ type: 'amqp', channel, performative: { kind, ...fields }, payload });
const transfer = (payload, handle = 0) =>
  frame('transfer', { handle, deliveryId: 0, deliveryTag: Buffer.of(0) }, payload);

const openings = {
  '0-9-1': [
    amqp091.PROTOCOL_HEADER,
    method(0, 'connection.start-ok', { mechanism: 'PLAIN' }),
    method(0, 'connection.tune-ok'),
    method(0, 'connection.open', { virtualHost: '/' }),
    method(1, 'channel.open'),
  ],
  '1.0': [
    amqp10.PROTOCOL_HEADER,
    frame('open', { containerId: 'test' }),
    frame('begin', { nextOutgoingId: 0, incomingWindow: 100, outgoingWindow: 100 }),
    frame('attach', { name: 'in', handle: 0, role: false, target: { kind: 'target', address: '/queues/q' } }),
  ],
};
const goodbyes = { '0-9-1': method(0, 'connection.close'), '1.0': frame('close') };

/** Sends the bytes, and resolves to all that the broker says before it hangs up. */
async function exchange(url, parts) {
  const { hostname, port } = new URL(url);
  const chunks = [];
  const socket = connect(Number(port), hostname).on('data', (chunk) => chunks.push(chunk));
  socket.end(Buffer.concat(parts));
  await once(socket, 'close');
  return Buffer.concat(chunks);
}

/** The reply code or condition of the first error in the answer. */
async function complaint(url, protocol, parts, opening = openings[protocol]) {
  const answer = await exchange(url, [...opening, ...parts, goodbyes[protocol]]);
  for (let at = protocol === '1.0' ? 8 : 0, end; at < answer.length; at = end) {
    end = at + (protocol === '1.0' ? answer.readUInt32BE(at) : answer.readUInt32BE(at + 3) + 8);
    const { method: said, performative } = (protocol === '1.0' ? amqp10 : amqp091).decodeFrame(
      answer.subarray(at, end),
    );
    const error = performative?.error ?? performative?.state?.error;
    if (error) return `${performative.kind} ${error.condition}`;
    if (said?.replyCode) return `${said.kind} ${said.replyCode}`;
  }
  return undefined;
}

async function brokerWithBystander() {
  const { url } = await ownBroker();
  const bystander = await client(url, '1.0');
  await bystander.session.declareQueue('q');
  return { url, bystander };
}

const withByte = (bytes, index, value) => Buffer.from(Uint8Array.from(bytes).with(index, value));
const data = { kind: 'data', value: Buffer.from('a') };

test.each([
  ['0-9-1', 'a frame with a wrong end', [withByte(publish, -1, 0)], 'connection.close 501'],
  ['0-9-1', 'a frame over the limit', [withByte(publish, 3, 1)], 'connection.close 501'],
  ['0-9-1', 'a method that does not exist', [withByte(publish, 10, 99)], 'connection.close 501'],
  ['0-9-1', 'properties cut short', [publish, withByte(header(1), 19, 0x80), body('a')], 'connection.close 501'],
  ['0-9-1', 'a channel that is not open', [method(2, 'basic.qos')], 'connection.close 504'],
  ['0-9-1', 'a channel opened twice', [method(1, 'channel.open')], 'connection.close 504'],
  ['0-9-1', 'a body with no header', [publish, body('a')], 'connection.close 505'],
  ['0-9-1', 'a body longer than announced', [publish, header(1), body('ab')], 'connection.close 505'],
  ['0-9-1', "a server's method", [method(1, 'basic.deliver')], 'connection.close 505'],
  ['0-9-1', 'a channel over the limit', [method(2048, 'channel.open')], 'connection.close 530'],
  ['0-9-1', 'an immediate publish', [method(1, 'basic.publish', { immediate: true })], 'connection.close 540'],
  ['0-9-1', 'a body of a terabyte', [publish, header(2 ** 40)], 'channel.close 406'],
  ['1.0', 'a frame over the limit', [withByte(frame('end'), 0, 1)], 'close amqp:connection:framing-error'],
  ['1.0', 'a performative that does not exist', [withByte(frame('end'), 10, 0x60)], 'close amqp:decode-error'],
  ['1.0', 'a second open', [openings['1.0'][1]], 'close amqp:illegal-state'],
  ['1.0', 'a session that was not begun', [frame('end', {}, undefined, 9)], 'close amqp:illegal-state'],
  ['1.0', 'a handle that is not attached', [transfer(undefined, 5)], 'end amqp:session:unattached-handle'],
  ['1.0', 'a handle that is in use', [openings['1.0'][3]], 'close amqp:session:handle-in-use'],
  ['1.0', 'a payload that is no message', [transfer(Buffer.from('text'))], 'disposition amqp:decode-error'],
  [
    '1.0',
    'a message without a body',
    [transfer(amqp10.encodeSections([{ kind: 'header' }]))],
    'disposition amqp:decode-error',
  ],
  [
    '1.0',
    'sections out of order',
    [transfer(amqp10.encodeSections([data, { kind: 'header' }]))],
    'disposition amqp:decode-error',
  ],
])('over %s, %s gets its own error, and others go on', async (protocol, _what, parts, expected) => {
  const { url, bystander } = await brokerWithBystander();
  expect(await complaint(url, protocol, [])).toBeUndefined();
  expect(await complaint(url, protocol, parts)).toBe(expected);
  await bystander.send('q', 'fine');
  expect(bodies(await bystander.takeAll('q'))).toEqual(['fine']);
});

test('a handshake cannot be skipped, and a foreign header is answered with ours', async () => {
  const { url } = await ownBroker();
  expect(await complaint(url, '0-9-1', [openings['0-9-1'][4]], [amqp091.PROTOCOL_HEADER])).toBe('connection.close 505');
  expect(await complaint(url, '1.0', [openings['1.0'][2]], [amqp10.PROTOCOL_HEADER])).toBe('close amqp:illegal-state');
  expect(await exchange(url, [Buffer.from('GET / HTTP/1.1\r\n\r\n')])).toEqual(amqp091.PROTOCOL_HEADER);
  expect(await exchange(url, [Buffer.from('AMQP\x02\x01\x00\x00')])).toEqual(amqp10.SASL_HEADER);
});

const common = {
  text: 'é',
  long: 2n ** 60n,
  float: wire.float(0.5),
  time: new Date(1000),
  bytes: Buffer.of(255),
  list: [1, [null]],
};
const only10 = {
  uuid: wire.uuid(crypto.randomUUID()),
  ulong: wire.ulong(2n ** 63n),
  char: wire.char('a'),
  array: wire.array('symbol', ['a']),
  map: new Map([[1, 2]]),
  described: wire.described(1, 2),
  toString: 1,
};
const richMessages = {
  '0-9-1': [
    publish,
    header(1, {
      contentType: 'a',
      headers: { ...common, 'x-all': common, decimal: wire.decimal(1, 2) },
      messageId: 'id',
      replyTo: 'r',
      timestamp: new Date(1000),
      type: 'amqp-1.0',
      userId: 'u',
    }),
    body('a'),
  ],
  '1.0': [
    transfer(
      amqp10.encodeSections([
        { kind: 'header', durable: true, priority: 1 },
        { kind: 'message-annotations', value: { 'x-all': { ...common, ...only10 } } },
        {
          kind: 'properties',
          messageId: wire.symbolMap({ toString: 1 }),
          correlationId: only10.ulong,
          replyTo: '/queues/%',
          contentType: 'a',
          creationTime: new Date(-1),
          groupId: 'g',
        },
        { kind: 'application-properties', value: { ...common, ...only10 } },
        { kind: 'amqp-value', value: common },
      ]),
    ),
  ],
};

test.each(['0-9-1', '1.0'])(
  'whatever damaged %s message is taken can be delivered on both protocols',
  async (protocol) => {
    const { url } = await ownBroker();
    const all = [await client(url, '0-9-1'), await client(url, '1.0')];
    await all[0].session.declareQueue('q');
    const whole = Buffer.concat(richMessages[protocol]);
    const damage = fc.array(fc.tuple(fc.nat(whole.length - 1), fc.nat(255)), { maxLength: 3 });
    for (const changes of fc.sample(damage)) {
      const damaged = changes.reduce((bytes, [index, value]) => withByte(bytes, index, value), whole);
      await exchange(url, [...openings[protocol], damaged, goodbyes[protocol]]);
    }
    const taken = await all[0].count('q');
    expect(taken).toBeGreaterThan(20);
    for (const { connection, listen, count } of all) {
      const { consumer, until } = await listen('q', { prefetch: taken });
      const got = await until(taken);
      // What is inside a 1.0 body is not the broker's business.
      if (connection.protocol === '0-9-1') for (const { message } of got) expect(message.headers).toBeTypeOf('object');
      await consumer.close();
      await eventually(() => count('q')).toBe(taken);
    }
  },
);
