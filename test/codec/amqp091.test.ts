import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { amqp091, MAX_NESTING, Typed, wholeSeconds, wire, withWireTypes } from '../../src/codec.js';
import { amqp091 as any, damaged } from '../../src/testing/index.js';
import { codeOf, expectSame, hex } from './support.js';

const { decodeFrame, decodeTable, encodeFrame, encodeTable, methods } = amqp091;

/** A table of one field, from the field's tag and bytes. */
function tableWith(tag, bytes, key = 'k') {
  const content = Buffer.concat([Buffer.of(key.length), Buffer.from(key + tag), hex(bytes)]);
  return Buffer.concat([Buffer.of(0, 0, 0, content.length), content]);
}

describe('round trips', () => {
  it.each(Object.keys(methods))('%s', (kind) => {
    fc.assert(
      fc.property(any.method(kind), (method) => {
        expectSame(decodeFrame(encodeFrame({ type: 'method', channel: 1, method })).method, method);
      }),
      { numRuns: 15 },
    );
  });

  it('any frame', () => {
    fc.assert(fc.property(any.frame(), (frame) => expectSame(decodeFrame(encodeFrame(frame)), frame)));
  });

  it('a decoded table is sent on with the same bytes, even through a spread', () => {
    fc.assert(
      fc.property(any.table(), (table) => {
        const bytes = encodeTable(table);
        expectSame(decodeTable(bytes), table);
        expect(encodeTable(decodeTable(bytes))).toEqual(bytes);
        expect(encodeTable({ ...withWireTypes(decodeTable(bytes)) })).toEqual(bytes);
      }),
    );
  });

  it('reads from a view with an offset', () => {
    const bytes = Buffer.concat([hex('ffffff'), encodeTable({ a: 'text', b: 2 ** 40 }), hex('ff')]);
    expect(decodeTable(bytes.subarray(3, -1))).toEqual({ a: 'text', b: 2 ** 40 });
  });
});

describe('table fields', () => {
  it.each([
    ['l', 'ffff ffff ffff fc18', -1000],
    ['b', 'ff', -1],
    ['B', 'ff', 255],
    ['s', '0080', 128],
    ['s', 'ff80', -128],
    ['u', 'ffff', 65535],
    ['I', 'ffff ffff', -1],
    ['i', 'ffff ffff', 4294967295],
    ['l', '0020 0000 0000 0001', 9007199254740993n],
    ['l', '8000 0000 0000 0000', -(2n ** 63n)],
    ['l', '0000 0000 0000 000c', 12],
    ['t', '01', true],
    ['f', '3e00 0000', 0.125],
    ['d', '3fb9 9999 9999 999a', 0.1],
    ['d', '4000 0000 0000 0000', 2],
    ['D', '02 ffff ff85', wire.decimal(-123, 2)],
    ['S', '0000 0002 c3a9', 'é'],
    ['S', '0000 0003 efbb bf', '\ufeff'],
    ['S', '0000 0002 ff00', hex('ff00')],
    ['x', '0000 0001 61', hex('61')],
    ['T', '0000 0000 0000 0002', new Date(2000)],
    ['T', 'ffff ffff ffff ffff', new Typed('timestamp', (2n ** 64n - 1n) * 1000n)],
    ['A', '0000 0003 42 07 56', [7, null]],
    ['F', '0000 0003 01 61 56', { a: null }],
    ['V', '', null],
  ])('%s %s is read exactly, and written back the same', (tag, bytes, value) => {
    const table = decodeTable(tableWith(tag, bytes));
    expect(table).toEqual({ k: value });
    expect(encodeTable(table)).toEqual(tableWith(tag, bytes));
  });

  it('reads L as a signed 64-bit integer', () => {
    expect(decodeTable(tableWith('L', '0000 0000 0000 007b'))).toEqual({ k: 123 });
  });

  it.each(['__proto__', '!', 'constructor', ''])('"%s" is an ordinary key', (key) => {
    const bytes = tableWith('F', '0000 0004 01 61 74 01', key);
    const table = decodeTable(bytes);
    expect(Object.entries(table)).toEqual([[key, { a: true }]]);
    expect(Object.getPrototypeOf(table)).toBe(Object.prototype);
    expect(encodeTable(table)).toEqual(bytes);
  });

  it('forgets the wire type of a value that has been replaced', () => {
    const table = decodeTable(tableWith('B', 'ff'));
    table.k = 1000;
    expect(encodeTable(table)).toEqual(tableWith('I', '0000 03e8'));
  });

  const cycle = {};
  cycle.self = cycle;
  it.each([
    ['a number past 64 bits', 2n ** 64n],
    ['an unsigned 64-bit number', 2n ** 63n],
    ['a date with milliseconds', new Date(1500)],
    ['a date before 1970', new Date(-1000)],
    ['an invalid date', new Date(Number.NaN)],
    ['half a surrogate pair', '\ud800'],
    ['a symbol', wire.symbol('s')],
    ['a function', () => {}],
    ['a Set', new Set()],
    ['a hole in a list', [undefined]],
    ['a key of 256 bytes', { ['é'.repeat(128)]: 1 }],
    ['a table that holds itself', cycle],
  ])('refuses %s, and names the key', (_name, value) => {
    expect(codeOf(() => encodeTable({ culprit: value }))).toBe('INVALID_ARGUMENT');
    expect(() => encodeTable({ culprit: value })).toThrow(/^culprit: /);
  });

  it('wholeSeconds makes a date that is taken', () => {
    expect(decodeTable(encodeTable({ k: wholeSeconds(new Date(1999)) }))).toEqual({ k: new Date(1000) });
  });
});

describe('bad bytes', () => {
  it('give a CODEC error and nothing else', () => {
    const inputs = any.frame().chain((frame) => fc.array(damaged(encodeFrame(frame)), { minLength: 10 }));
    fc.assert(
      fc.property(inputs, (all) => {
        for (const bytes of all) expect([undefined, 'CODEC']).toContain(codeOf(() => decodeFrame(bytes)));
      }),
    );
  });

  it('a frame that is cut short, or has more after it, is never taken', () => {
    fc.assert(
      fc.property(any.frame(), fc.nat(), (frame, cut) => {
        const bytes = encodeFrame(frame);
        expect(codeOf(() => decodeFrame(bytes.subarray(0, cut % bytes.length)))).toBe('CODEC');
        expect(codeOf(() => decodeFrame(Buffer.concat([bytes, hex('ce')])))).toBe('CODEC');
      }),
    );
  });

  it.each([
    ['a wrong end', '08 0000 0000 0000 cd', /0xCE/],
    ['an unknown type', '04 0000 0000 0000 ce', /frame type/],
    ['an unknown method', '01 0000 0000 0004 003c 0063 ce', /class 60 has no method 99/],
    ['bytes after the arguments', '01 0000 0000 0005 000a 0033 00 ce', /stray/],
    ['a header of another class', '02 0001 0000 000e 0032 0000 0000 0000 0000 0000 0000 ce', /basic class/],
    ['an unknown property', '02 0001 0000 000e 003c 0000 0000 0000 0000 0000 0001 ce', /property/],
  ])('%s is named', (_name, bytes, message) => {
    expect(() => decodeFrame(hex(bytes))).toThrow(message);
  });

  it('whatever nesting can be sent can be received', () => {
    const nested = (depth) => (depth === 0 ? 1 : { a: nested(depth - 1) });
    for (let depth = MAX_NESTING - 2; depth <= MAX_NESTING; depth++) {
      const frame = { type: 'header', channel: 1, bodySize: 0, properties: { headers: nested(depth) } };
      expect(decodeFrame(encodeFrame(frame))).toEqual(frame);
    }
    expect(codeOf(() => encodeTable(nested(MAX_NESTING + 1)))).toBe('INVALID_ARGUMENT');
  });
});
