import { expect, test } from 'vitest';
import { readMessage } from '../../src/codec/amqp10/read-message.js';
import { writeMessage } from '../../src/codec/amqp10/write-message.js';
import { readMessageProperties, writeMessageProperties } from '../../src/codec/amqp091/message.js';
import { ByteReader } from '../../src/codec/byte-reader.js';
import { encodeWith } from '../../src/codec/byte-writer.js';
import { amqp10, amqp091, MAX_ELEMENTS, wire } from '../../src/codec.js';
import { bodies, client, ownBroker, PROTOCOLS } from '../embedded-broker/support.js';

const nulls = (count) => Array(count).fill(null);
const tooMany = { code: 'INVALID_ARGUMENT', message: expect.stringContaining('200000 elements') };
const value10 = [amqp10.encodeValue, amqp10.decodeValue];
const frame091 = [amqp091.encodeFrame, amqp091.decodeFrame];
const message10 = [
  (message) => encodeWith((writer) => writeMessage(writer, message, undefined), undefined),
  (bytes) => readMessage(ByteReader.of(bytes)),
];
const message091 = [
  (message) => encodeWith(writeMessageProperties, message),
  (bytes) => readMessageProperties(ByteReader.of(bytes)),
];

// The number is how many elements the thing has of its own, besides those that it is given.
test.each([
  ['a 1.0 list', value10, 0, nulls],
  ['a 1.0 array whose elements take no bytes', value10, 0, (count) => wire.array('null', nulls(count))],
  [
    '1.0 sections',
    [amqp10.encodeSections, amqp10.decodeSections],
    12,
    (count) => [10, count].map((each) => ({ kind: 'amqp-sequence', value: nulls(each) })),
  ],
  [
    'a 1.0 frame',
    [amqp10.encodeFrame, amqp10.decodeFrame],
    6,
    (count) => ({
      type: 'amqp',
      channel: 0,
      performative: { kind: 'close', error: { kind: 'error', condition: 'c', info: { a: nulls(count) } } },
    }),
  ],
  ['a 1.0 message', message10, 16, (count) => ({ annotations: { a: nulls(10) }, value: nulls(count) })],
  ['a 0-9-1 table', [amqp091.encodeTable, amqp091.decodeTable], 12, (count) => ({ a: nulls(10), b: nulls(count) })],
  [
    'a 0-9-1 method',
    frame091,
    1,
    (count) => ({ type: 'method', channel: 1, method: { kind: 'queue.declare', arguments: { a: nulls(count) } } }),
  ],
  [
    'a 0-9-1 content header',
    frame091,
    1,
    (count) => ({ type: 'header', channel: 1, bodySize: 0, properties: { headers: { a: nulls(count) } } }),
  ],
  ['a 0-9-1 message', message091, 1, (count) => ({ headers: { a: nulls(count) } })],
])('%s can be written with just as many elements as can be read', (_what, [encode, decode], own, make) => {
  expect(() => decode(encode(make(MAX_ELEMENTS - own)))).not.toThrow();
  expect(() => encode(make(MAX_ELEMENTS - own + 1))).toThrow(expect.objectContaining(tooMany));
});

test.each(PROTOCOLS)('over %s, a send with too many elements fails alone', async (protocol) => {
  const { session, queue, takeAll } = await client((await ownBroker()).url, protocol);
  const name = await queue();
  const publisher = await session.publisher({ queue: name });
  await expect(publisher.send({ body: 'no', headers: { a: nulls(MAX_ELEMENTS) } })).rejects.toMatchObject(tooMany);
  const large = 'x'.repeat(2 * MAX_ELEMENTS);
  await publisher.send({ body: large });
  expect(bodies(await takeAll(name))).toEqual([large]);
});
