import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { amqp10, MAX_ELEMENTS, MAX_NESTING, plain, Typed, wire } from '../../src/codec.js';
import { amqp10 as any, damaged } from '../../src/testing/index.js';
import { codeOf, expectSame, hex } from './support.js';

const { decodeFrame, decodeSections, decodeValue, encodeFrame, encodeSections, encodeValue, encodings } = amqp10;

function framed(body, header = '02 00 0000') {
  const bytes = Buffer.concat([Buffer.alloc(4), hex(header), body]);
  bytes.writeUInt32BE(bytes.length);
  return bytes;
}

const performativeOf = (body) => decodeFrame(framed(hex(body))).performative;

/** Worked out from the types section of the specification: one row or more for every format code. */
const spellings = [
  [null, '40'],
  [true, '41', '56 01'],
  [false, '42', '56 00'],
  [wire.ubyte(255), '50 ff'],
  [wire.ushort(65535), '60 ffff'],
  [wire.uint(0), '43', '52 00', '70 00000000'],
  [wire.uint(255), '52 ff', '70 000000ff'],
  [wire.uint(2 ** 32 - 1), '70 ffffffff'],
  [wire.ulong(0), '44', '53 00', '80 0000000000000000'],
  [wire.ulong(255), '53 ff'],
  [18446744073709551615n, '80 ffffffffffffffff'],
  [wire.byte(-1), '51 ff'],
  [wire.short(-2), '61 fffe'],
  [-1, '54 ff', '71 ffffffff'],
  [128, '71 00000080'],
  [wire.long(-1), '55 ff', '81 ffffffffffffffff'],
  [9007199254740993n, '81 0020000000000001'],
  [-9007199254740991, '81 ffe0000000000001'],
  [wire.float(0.125), '72 3e000000'],
  [0.1, '82 3fb999999999999a'],
  [-0, '82 8000000000000000'],
  [wire.decimal32(hex('01020304')), '74 01020304'],
  [wire.decimal64(Buffer.alloc(8, 1)), `84 ${'01'.repeat(8)}`],
  [wire.decimal128(Buffer.alloc(16, 2)), `94 ${'02'.repeat(16)}`],
  [wire.char('😀'), '73 0001f600'],
  [new Date(-1), '83 ffffffffffffffff'],
  [new Date(253402300799999), '83 0000e677d21fdbff'],
  [wire.timestamp(2n ** 63n - 1n), '83 7fffffffffffffff'],
  [wire.uuid('123e4567-e89b-12d3-a456-426614174000'), '98 123e4567e89b12d3a456426614174000'],
  [hex('00ff'), 'a0 02 00ff', 'b0 00000002 00ff'],
  ['é', 'a1 02 c3a9', 'b1 00000002 c3a9'],
  [wire.string(hex('ff')), 'a1 01 ff'],
  [wire.symbol('a'), 'a3 01 61', 'b3 00000001 61'],
  [[], '45', 'c0 01 00', 'd0 00000004 00000000'],
  [[true, wire.ubyte(1)], 'c0 04 02 41 5001', 'd0 00000007 00000002 41 5001'],
  [{}, 'c1 01 00', 'd1 00000004 00000000'],
  [{ a: null }, 'c1 05 02 a10161 40'],
  [wire.symbolMap({ a: null }), 'c1 05 02 a30161 40'],
  [new Map([[1, 'a']]), 'c1 06 02 5401 a10161'],
  [wire.array('int', []), 'e0 02 00 71', 'e0 02 00 54', 'f0 00000005 00000000 71'],
  [wire.array('boolean', [true, true]), 'e0 04 02 56 01 01', 'e0 02 02 41'],
  [wire.array('list', [[], []]), 'e0 12 02 d0 00000004 00000000 00000004 00000000', 'e0 02 02 45'],
  [wire.array('ubyte', [7], 'd'), 'e0 07 01 00 a30164 50 07'],
  [wire.described(1, wire.described('a', null)), '00 5301 00 a30161 40'],
];

describe('values', () => {
  it.each(spellings.map(([value, ...forms]) => [forms[0], value, forms]))('%s', (first, value, forms) => {
    expect(encodeValue(value)).toEqual(hex(first));
    for (const form of forms) expectSame(decodeValue(hex(form)), value);
  });

  it('the rows above leave no format code out', () => {
    const covered = new Set(spellings.flatMap(([, ...forms]) => forms.map((form) => hex(form)[0])));
    expect(covered).toEqual(new Set([0, ...Object.values(encodings).flat()]));
  });

  it.each(Object.keys(encodings))('any %s, in any legal encoding', (type) => {
    const seen = new Set();
    fc.assert(
      fc.property(any.valueOfType(type), fc.gen(), (value, pick) => {
        const bytes = pick(any.anyEncoding, encodeValue(value));
        seen.add(bytes[0]);
        expectSame(decodeValue(bytes), value);
        expect(encodeValue(decodeValue(bytes))).toEqual(encodeValue(value));
      }),
      { numRuns: type === 'uint' || type === 'ulong' ? 2000 : 200 },
    );
    expect(seen).toEqual(new Set(encodings[type]));
  });

  it('plain unwraps a number, and leaves what would mislead', () => {
    expect(plain(decodeValue(hex('55 ff')))).toBe(-1);
    expect(plain(decodeValue(hex('74 01020304')))).toBeInstanceOf(Typed);
  });

  it.each(['__proto__', '!'])('%s is an ordinary key', (key) => {
    const table = decodeValue(encodeValue(new Map([[key, { a: 1 }]])));
    expect(Object.entries(table)).toEqual([[key, { a: 1 }]]);
    expect(Object.getPrototypeOf(table)).toBe(Object.prototype);
  });

  it('keeps every entry of a map whose keys change type part of the way', () => {
    const map = new Map([
      [wire.symbol('a'), wire.ubyte(1)],
      ['a', 2],
    ]);
    expectSame(decodeValue(encodeValue(map)), map);
  });

  it.each([
    ['2^64', () => 2n ** 64n],
    ['-(2^63) - 1', () => -(2n ** 63n) - 1n],
    ['a ubyte of 256', () => wire.ubyte(256)],
    ['a uint of -1', () => wire.uint(-1)],
    ['an int of 1.5', () => wire.int(1.5)],
    ['a long that a double has rounded', () => wire.long(2 ** 53)],
    ['a float of 0.1', () => wire.float(0.1)],
    ['two characters as a char', () => wire.char('ab')],
    ['a short decimal', () => wire.decimal64(hex('00'))],
    ['a 0-9-1 decimal', () => wire.decimal(1, 1)],
    ['an array of mixed types', () => wire.array('int', [1, 'a'])],
    ['half a surrogate pair', () => `${'a'.repeat(300)}\udc00`],
    ['undefined', () => undefined],
  ])('refuses %s', (_name, make) => {
    expect(codeOf(() => encodeValue(make()))).toBe('INVALID_ARGUMENT');
  });
});

describe('composites', () => {
  it('any frame, in any legal encoding', () => {
    fc.assert(
      fc.property(any.frame(), fc.gen(), (frame, pick) => {
        expectSame(decodeFrame(encodeFrame(frame)), frame);
        const bytes = encodeFrame({ ...frame, payload: undefined });
        const respelled = framed(pick(any.anyEncoding, bytes.subarray(8)), bytes.toString('hex', 4, 8));
        expectSame(decodeFrame(respelled).performative, frame.performative);
      }),
      { numRuns: 400 },
    );
  });

  it('any run of sections, in any legal encoding', () => {
    fc.assert(
      fc.property(fc.array(any.section(), { maxLength: 4 }), fc.gen(), (sections, pick) => {
        expectSame(decodeSections(pick(any.anyEncoding, encodeSections(sections))), sections);
      }),
    );
  });

  it.each([
    ['a symbolic descriptor', `00 a30d ${Buffer.from('amqp:end:list').toString('hex')} 45`],
    ['a wide descriptor', '00 80 0000000000000017 45'],
    ['a trailing null', '00 5317 c0 02 01 40'],
    ['fields of a later revision', '00 5317 c0 09 03 40 a10161 00 5301 45'],
  ])('takes %s', (_name, body) => {
    expect(performativeOf(body)).toEqual({ kind: 'end' });
  });

  it.each([
    ['one bare symbol', 'c0 04 01 a30161'],
    ['an array', 'c0 07 01 e0 04 01 a3 0161'],
  ])('takes a multiple field as %s', (_name, list) => {
    const { performative } = decodeFrame(framed(hex(`00 5340 ${list}`), '02 01 0000'));
    expect(performative.saslServerMechanisms).toEqual(['a']);
  });

  it('steps over an extended header', () => {
    expect(decodeFrame(framed(hex('00 5317 45'), '03 00 0007 ffffffff'))).toEqual({
      type: 'amqp',
      channel: 7,
      performative: { kind: 'end' },
    });
  });

  it('leaves trailing nulls out, and keeps those within', () => {
    const performative = { kind: 'disposition', role: true, first: 0, settled: true };
    expect(encodeFrame({ type: 'amqp', channel: 0, performative })).toEqual(
      framed(hex('00 5315 c0 05 04 41 43 40 41')),
    );
  });

  it('names the field that it refuses', () => {
    const send = (performative) => () => encodeFrame({ type: 'amqp', channel: 0, performative });
    expect(send({ kind: 'detach' })).toThrow('detach needs its handle');
    expect(send({ kind: 'detach', handle: 2 ** 32 })).toThrow(/^detach handle: /);
  });
});

describe('bad bytes', () => {
  it.each([
    ['frames', any.frame().map(encodeFrame), decodeFrame],
    ['values', any.value().map(encodeValue), decodeValue],
    ['sections', fc.array(any.section(), { maxLength: 3 }).map(encodeSections), decodeSections],
  ])('in %s give a CODEC error and nothing else', (_name, encoded, decode) => {
    const inputs = encoded.chain((bytes) => fc.array(damaged(bytes), { minLength: 10 }));
    fc.assert(
      fc.property(inputs, (all) => {
        for (const bytes of all) expect([undefined, 'CODEC']).toContain(codeOf(() => decode(bytes)));
      }),
    );
  });

  it('a value that is cut short is never taken', () => {
    fc.assert(
      fc.property(any.value().map(encodeValue), fc.nat(), (bytes, cut) => {
        expect(codeOf(() => decodeValue(bytes.subarray(0, cut % bytes.length)))).toBe('CODEC');
      }),
    );
  });

  it.each([
    ['ff', /format code/],
    ['56 02', /boolean/],
    ['73 0000d800', /character/],
    ['c1 02 01 40', /key without a value/],
    ['c0 03 01 40 40', /stray/],
    ['c0 02 02 40', /needed/],
    ['f0 00000005 ffffffff 40', /elements/],
    ['d0 00000004 ffffffff', /elements/],
    ['b0 ffffffff', /needed/],
  ])('%s is named', (bytes, message) => {
    expect(() => decodeValue(hex(bytes))).toThrow(message);
  });

  it.each([
    ['00 5316 45', /lacks its mandatory handle/],
    ['00 5316 c0 03 01 54ff', /not of type uint/],
    ['00 5324 45', /found accepted/],
    ['00 5317 40', /not a list/],
  ])('the performative %s is named', (body, message) => {
    expect(() => performativeOf(body)).toThrow(message);
  });
});

describe('limits', () => {
  const nulls = (count) => `f0 00000005 ${count.toString(16).padStart(8, '0')} 40`;

  it('counts elements over all containers together', () => {
    expect(decodeValue(hex(nulls(MAX_ELEMENTS))).value).toHaveLength(MAX_ELEMENTS);
    expect(codeOf(() => decodeValue(hex(nulls(MAX_ELEMENTS + 1))))).toBe('CODEC');
    expect(codeOf(() => decodeValue(hex(`c0 15 02 ${nulls(MAX_ELEMENTS / 2).repeat(2)}`)))).toBe('CODEC');
  });

  it.each([
    ['lists', (inner) => [inner]],
    ['maps', (inner) => ({ a: inner })],
    ['described values', (inner) => wire.described(1, inner)],
  ])('whatever nesting of %s can be sent can be received', (_name, wrap) => {
    const nested = (depth) => (depth === 0 ? 1 : wrap(nested(depth - 1)));
    expectSame(decodeValue(encodeValue(nested(MAX_NESTING))), nested(MAX_NESTING));
    expect(codeOf(() => encodeValue(nested(MAX_NESTING + 1)))).toBe('INVALID_ARGUMENT');
  });

  it('refuses descriptors that nest without end', () => {
    expect(() => decodeValue(Buffer.alloc(100_000))).toThrow(/nest/);
  });
});
