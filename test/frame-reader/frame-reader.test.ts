import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { framings } from '../../src/codec/framing.js';
import { amqp10, amqp091, FrameDecoder } from '../../src/codec.js';
import { FrameReader } from '../../src/frame-reader/frame-reader.js';
import * as any from '../../src/testing/index.js';
import { codeOf, expectSame } from '../codec/support.js';

const protocols = [
  {
    protocol: '0-9-1',
    codec: amqp091,
    frames: any.amqp091.frame(),
    carrying: (payload) => ({ type: 'body', channel: 1, payload }),
  },
  {
    protocol: '1.0',
    codec: amqp10,
    frames: any.amqp10.frame(),
    carrying: (payload) => ({ type: 'amqp', channel: 1, performative: { kind: 'transfer', handle: 0 }, payload }),
  },
];

describe.each(protocols)('$protocol', ({ protocol, codec, frames, carrying }) => {
  const header = { type: 'protocol-header', bytes: codec.PROTOCOL_HEADER };
  const streamOf = (all) => Buffer.concat([codec.PROTOCOL_HEADER, ...all.map(codec.encodeFrame)]);
  const decodeAll = (chunks, limit?) => {
    const decoder = new FrameDecoder(protocol, limit);
    return chunks.flatMap((chunk) => decoder.push(chunk));
  };

  it('any chunking gives the same frames', () => {
    fc.assert(
      fc.property(fc.array(frames, { maxLength: 6 }), fc.gen(), (all, pick) => {
        expectSame(decodeAll(pick(any.anyChunking, streamOf(all))), [header, ...all]);
      }),
      { numRuns: 100 },
    );
  });

  it('so does a byte at a time', () => {
    const all = fc.sample(frames, 30);
    expectSame(decodeAll([...streamOf(all)].map((byte) => Uint8Array.of(byte))), [header, ...all]);
  });

  it('never overwrites a frame that it has handed out, whatever the sizes of frames and reads', () => {
    const size = fc.oneof(fc.integer({ min: 1, max: 64 }), fc.integer({ min: 1, max: 5000 }), fc.constant(140_000));
    const heartbeat = codec.encodeFrame({ type: 'heartbeat', channel: 0 });
    const sizes = fc.array(fc.option(size), { maxLength: 30, size: 'max' });
    const reads = fc.array(fc.oneof(size, fc.constant(8)), { minLength: 1 });
    fc.assert(
      fc.property(sizes, reads, (lengths, counts) => {
        const sent = lengths.map((length, index) =>
          length === null ? heartbeat : codec.encodeFrame(carrying(Buffer.alloc(length, `${index}abc`))),
        );
        const held = [];
        const reader = new FrameReader(framings[protocol], 2 ** 20, {
          frame: (slab, start, end) => held.push(slab.slice(start, end)),
        });
        const stream = Buffer.concat(sent);
        for (let at = 0, turn = 0; at < stream.length; turn++) {
          const space = reader.space();
          const count = stream.copy(space, 0, at, at + (turn < 500 ? counts[turn % counts.length] : 65_536));
          expect(count).toBeGreaterThan(0);
          at += count;
          reader.advance(count);
        }
        expect(held.map(({ length }) => length)).toEqual(sent.map(({ length }) => length));
        expect(Buffer.concat(held).equals(stream)).toBe(true);
      }),
      { numRuns: 60 },
    );
  });

  it('reads again over the frames that were discarded, and over no others', () => {
    const runs = fc.array(fc.tuple(fc.boolean(), fc.integer({ min: 1, max: 9000 }), fc.nat(60)), { minLength: 1 });
    let reused = 0;
    fc.assert(
      fc.property(runs, fc.integer({ min: 100, max: 100_000 }), (plan, readSize) => {
        const sent = plan.flatMap(([isKept, size, count], run) =>
          Array.from({ length: count }, (_, index) => ({
            isKept,
            bytes: codec.encodeFrame(carrying(Buffer.alloc(size, `${run}.${index}`))),
          })),
        );
        const held = [];
        let last;
        const reader = new FrameReader(framings[protocol], 2 ** 20, {
          frame(slab, start, end) {
            const { isKept } = sent[held.length];
            held.push(isKept ? slab.slice(start, end) : slab.copy(start, end));
            if (!isKept) reader.discard(slab, start, end);
            if (last?.slab === slab && start < last.end) reused++;
            last = { slab, end };
          },
        });
        const stream = Buffer.concat(sent.map(({ bytes }) => bytes));
        for (let at = 0; at < stream.length; at += readSize) reader.push(stream.subarray(at, at + readSize));
        expect(Buffer.concat(held).equals(stream)).toBe(true);
      }),
      { numRuns: 60 },
    );
    expect(reused).toBeGreaterThan(10);
  });

  it('takes a frame at the limit, and refuses one over it from its first eight bytes', () => {
    const bytes = codec.encodeFrame(carrying(Buffer.alloc(5000)));
    expect(decodeAll([bytes], bytes.length)).toHaveLength(1);
    expect(codeOf(() => decodeAll([bytes.subarray(0, 8)], bytes.length - 1))).toBe('LIMIT_EXCEEDED');
    expect(codeOf(() => decodeAll([Buffer.alloc(8, 0xff)], Infinity))).toBe('LIMIT_EXCEEDED');
  });

  it('a damaged stream gives a typed error and nothing else', () => {
    fc.assert(
      fc.property(fc.array(frames, { maxLength: 3 }), fc.gen(), (all, pick) => {
        const chunks = pick(any.anyChunking, pick(any.damaged, streamOf(all)));
        expect([undefined, 'CODEC', 'LIMIT_EXCEEDED']).toContain(codeOf(() => decodeAll(chunks)));
      }),
    );
  });
});

it('refuses a 1.0 frame that is smaller than its own header', () => {
  expect(codeOf(() => new FrameDecoder('1.0').push(Buffer.alloc(8)))).toBe('CODEC');
});
