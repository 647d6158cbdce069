import { Readable } from 'node:stream';
import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { carry } from '../../../src/cli/shell/carry.js';
import { Lines } from '../../../src/cli/shell/lines.js';
import { Printer } from '../../../src/cli/shell/printer.js';
import { fieldsFromJson, fieldsToJson, parseRecord } from '../../../src/cli/shell/record.js';
import { fromJson, toJson } from '../../../src/cli/shell/tagged.js';
import { amqp10 } from '../../../src/codec.js';
import { wire } from '../../../src/index.js';

async function linesOf(chunks, exact = false) {
  const lines = new Lines(Readable.from(chunks.map((chunk) => Buffer.from(chunk))), exact);
  const found = [];
  while (await lines.fill(() => {})) for (let line = lines.next(); line; line = lines.next()) found.push(String(line));
  return found;
}

test('lines are the same however the input is cut, and however an editor saved it', async () => {
  const bytes = Buffer.from('\ufeffé one\r\n\r\n two \n\nthree');
  for (let size = 1; size <= bytes.length; size++) {
    const chunks = [];
    for (let start = 0; start < bytes.length; start += size) chunks.push(bytes.subarray(start, start + size));
    expect(await linesOf(chunks)).toEqual(['é one', ' two ', 'three']);
    expect(await linesOf(chunks, true)).toEqual(['\ufeffé one\r', '\r', ' two ', '', 'three']);
  }
});

test('input that would be misread is refused by name', async () => {
  await expect(linesOf([Buffer.from('\ufeffa\r\n', 'utf16le')])).rejects.toThrow('UTF-16');
  await expect(linesOf(['a\rb\r'])).rejects.toThrow('CR alone');
});

const key = fc.oneof(fc.string(), fc.constantFrom('$long', '$map', '__proto__'));
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(
      fc.constantFrom(null, true, wire.string(Buffer.of(255)), wire.timestamp(2n ** 62n), wire.char('😀')),
      fc.string({ unit: 'grapheme' }),
      fc.string().map(wire.symbol),
      fc.double(),
      fc.float().map(wire.float),
      fc.integer().chain((n) => fc.constantFrom(n, wire.long(n), wire.double(n), wire.uint(n >>> 0))),
      fc.bigInt(-(2n ** 63n), 2n ** 64n - 1n),
      fc.uint8Array(),
      fc.date({ noInvalidDate: true }),
      fc.uuid().map(wire.uuid),
      fc.array(fc.bigInt(0n, 2n ** 64n - 1n)).map((items) => wire.array('ulong', items, 'unit')),
    ),
    fc.array(tie('value'), { maxLength: 3 }),
    fc.dictionary(key, tie('value'), { maxKeys: 2 }),
    fc.dictionary(fc.string(), tie('value'), { maxKeys: 2 }).map(wire.symbolMap),
    tie('value').map((item) => new Map([[wire.short(1), item]])),
    tie('value').map((item) => wire.described(7, item)),
  ),
}));
const throughText = (json) => JSON.parse(JSON.stringify(json));

test('any value comes through JSON as the same bytes', () => {
  fc.assert(
    fc.property(value, (original) => {
      const bytes = amqp10.encodeValue(original);
      expect(amqp10.encodeValue(fromJson(throughText(toJson(amqp10.decodeValue(bytes)))))).toEqual(bytes);
    }),
  );
});

test('any 1.0 body, headers and annotations are restored after a stay on 0-9-1', () => {
  const table = fc.dictionary(fc.constantFrom('a', 'x-b', 'x-c'), value, { minKeys: 1 });
  const simple = table.filter((entries) => !carry({ headers: entries }, '1.0').headers['amqpwire-carried']);
  const data = fc.array(fc.uint8Array(), { minLength: 2 });
  const body = fc.oneof(fc.record({ value }), fc.record({ data }), fc.record({ sequence: fc.tuple(fc.tuple(value)) }));
  fc.assert(
    fc.property(body, simple, table, (form, headers, annotations) => {
      const json = throughText(fieldsToJson({ ...form, headers, annotations }));
      const abroad = throughText(fieldsToJson(carry(fieldsFromJson(json), '0-9-1')));
      expect(Object.keys(abroad).sort()).toEqual(['body', 'headers']);
      const back = fieldsToJson(carry(fieldsFromJson(abroad), '1.0'));
      expect(throughText(back)).toEqual(throughText(fieldsToJson(fieldsFromJson(json))));
    }),
  );
});

test.each([
  ['[1]', 'one JSON object a line'],
  ['{"body": {"a": 1}}', 'body: expected text'],
  ['{"headers": {}}', 'no body'],
  ['{"body": {"$binary": "not base64!"}}', 'expected base64'],
  ['{"body": "", "headers": {"id": 9007199254740993}}', 'may have been rounded'],
  ['{"body": "", "headers": {"n": {"$byte": 300}}}', '300'],
  ['{"body": "", "headers": {"n": {"$lung": 1}}}', 'lung is not a type'],
  ['{"body": "", "timestamp": "2030-02-30T00:00:00Z"}', 'expected a time'],
  ['{"body": "", "timestamp": 1700000000}', 'which unit'],
  ['{"body": "", "timestamp": 1700000000.5}', 'which unit'],
  ['{"body": "", "expiresAt": "1700000000123456"}', 'which unit'],
  ['{"body": "", "headers": {"at": {"$timestamp": 1700000000}}}', 'which unit'],
  ['{"body": "", "headers": {"at": {"$timestamp": "2030-01-31T12:00:00.000456Z"}}}', 'finer than milliseconds'],
  ['{"body": "", "timestamp": "2030-02-03T00:00:00"}', 'with its zone'],
  [`{"body": "", "headers": {"a": ${'['.repeat(5000)}${']'.repeat(5000)}}}`, 'nested'],
])('a bad record is refused: %#', (line, words) => expect(() => parseRecord(Buffer.from(line))).toThrow(words));

test('a break does not pass for an empty queue, but ends the wait after a minute', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const options = { json: false, peek: false, count: 5, prefetch: 5, timeout: 1000, duration: undefined };
  const start = Date.now();
  const ending = new Printer(options, async () => {}).run(() => false);
  await vi.runAllTimersAsync();
  expect([(await ending).failure.code, Date.now() - start]).toEqual(['CONNECTION_LOST', 60_000]);
});

test.each([
  ...['2030-01-31 12:00:00Z', '2030-01-31T13:00+0100', '2030-01-31T12:00:00.000456+00:00', '2030-01-31 13:00:00+01'],
  ...[1896091200000, '1896091200s', '1896091200000ms'],
])('%s is a time', (timestamp) => {
  const { message } = parseRecord(Buffer.from(JSON.stringify({ body: '', timestamp })));
  expect(message.timestamp).toEqual(new Date(Date.UTC(2030, 0, 31, 12)));
});

test('a batch keeps its bytes until it is written, whatever the sizes before and after it', async () => {
  const bodies = [3, 0, 5 * 2 ** 20, 70, 2 ** 20, 1, 300].map((size, index) => Buffer.alloc(size, 97 + index));
  const deliveries = bodies.map((body) => ({ message: { body } }));
  const chunks = [];
  const options = { json: false, peek: false, count: bodies.length, prefetch: bodies.length };
  const printer = new Printer(options, async (bytes) => {
    for (const delivery of deliveries.splice(0, 3)) printer.take(delivery);
    await new Promise(setImmediate);
    chunks.push(Buffer.from(bytes));
  });
  const ending = printer.run(() => true);
  printer.take(deliveries.shift());
  expect((await ending).done).toHaveLength(bodies.length);
  expect(Buffer.concat(chunks).equals(Buffer.from(`${bodies.join('\n')}\n`))).toBe(true);
});
