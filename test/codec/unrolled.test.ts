/** The hand-unrolled paths that each message takes, held equal to the general codec. */
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { endFrame as endFrame10 } from '../../src/codec/amqp10/frames.js';
import { ABSENT, beginTransfer, QuickReader, writeAccepted } from '../../src/codec/amqp10/unrolled.js';
import { writeMessage } from '../../src/codec/amqp10/write-message.js';
import { writeField } from '../../src/codec/amqp091/fields.js';
import { endFrame } from '../../src/codec/amqp091/frames.js';
import { writeMessageProperties } from '../../src/codec/amqp091/message.js';
import { readProperties, writeProperties } from '../../src/codec/amqp091/properties.js';
import * as unrolled from '../../src/codec/amqp091/unrolled.js';
import { ByteReader } from '../../src/codec/byte-reader.js';
import { encodeWith } from '../../src/codec/byte-writer.js';
import { amqp10, amqp091, FrameDecoder } from '../../src/codec.js';
import * as any from '../../src/testing/index.js';
import { propertiesOf, sectionsOf } from './messages.js';
import { codeOf, expectSame, hex } from './support.js';

const written = (write) => encodeWith(write, undefined);
const channels = fc.nat(65535);
const uints = any.amqp10.valueOfType('uint').map(Number);

describe('0-9-1', () => {
  const method = (channel, method) => amqp091.encodeFrame({ type: 'method', channel, method });

  it('basic.ack', () => {
    fc.assert(
      fc.property(channels, fc.maxSafeNat(), fc.boolean(), (channel, deliveryTag, multiple) => {
        const bytes = written((writer) => unrolled.writeAck(writer, channel, deliveryTag, multiple));
        expect(bytes).toEqual(method(channel, { kind: 'basic.ack', deliveryTag, multiple }));
        expect(unrolled.getCount(new DataView(bytes.buffer, bytes.byteOffset), 11)).toBe(deliveryTag);
      }),
    );
  });

  it('basic.publish', () => {
    fc.assert(
      fc.property(channels, any.amqp091.method('basic.publish'), (channel, { exchange, routingKey, mandatory }) => {
        expect(written((writer) => unrolled.writePublish(writer, channel, exchange, routingKey, mandatory))).toEqual(
          method(channel, { kind: 'basic.publish', exchange, routingKey, mandatory }),
        );
      }),
    );
  });

  it('properties', () => {
    fc.assert(
      fc.property(any.amqp091.properties(), (properties) => {
        const present = Object.entries(amqp091.propertyTypes)
          .map(([name, type], index) => ({ value: properties[name], type, flag: 0x8000 >> index }))
          .filter(({ value }) => value !== undefined);
        const byTheTable = written((writer) => {
          writer.u16(present.reduce((flags, { flag }) => flags | flag, 0));
          for (const { type, value } of present) writeField(writer, type, value);
        });
        expect(written((writer) => writeProperties(writer, properties))).toEqual(byTheTable);
        expectSame(readProperties(ByteReader.of(byTheTable)), properties);
      }),
    );
  });

  it.each(Object.keys(amqp091.propertyTypes))('a wrong %s is named', (name) => {
    expect(() => written((writer) => writeProperties(writer, { [name]: true }))).toThrow(new RegExp(`^${name}: `));
  });

  it('a delivery is read as its three frames are, or declined if it is cut or damaged', () => {
    const quick = new unrolled.QuickDelivery();
    const read = (bytes, channel) => quick.read(ByteReader.of(bytes).slab.view, 0, bytes.length, channel);
    const parts = [any.amqp091.method('basic.deliver'), any.amqp091.properties(), fc.uint8Array({ minLength: 1 })];
    fc.assert(
      fc.property(
        channels,
        fc.maxSafeNat(),
        ...parts,
        fc.gen(),
        (channel, deliveryTag, deliver, properties, payload, pick) => {
          const head = method(channel, { ...deliver, deliveryTag });
          const bytes = Buffer.concat([
            head,
            amqp091.encodeFrame({ type: 'header', channel, bodySize: payload.length, properties }),
            amqp091.encodeFrame({ type: 'body', channel, payload }),
          ]);
          expect(read(bytes, channel)).toBe(true);
          expect({ ...quick }).toEqual({
            tag: deliveryTag,
            headerStart: head.length,
            bodySize: payload.length,
            end: bytes.length,
          });
          expect(read(bytes, channel ^ 1)).toBe(false);
          expect(read(bytes.subarray(0, pick(fc.nat, bytes.length - 1)), channel)).toBe(false);
          for (const damaged of pick(fc.array, any.damaged(bytes), { minLength: 10 })) {
            if (!read(damaged, channel)) continue;
            const bodyFrame = quick.end - quick.bodySize - 8;
            expect(amqp091.decodeFrame(damaged.subarray(bodyFrame, quick.end))).toMatchObject({
              type: 'body',
              channel,
            });
            expect([
              damaged[0],
              damaged[quick.headerStart - 1],
              damaged[quick.headerStart],
              damaged[bodyFrame - 1],
            ]).toEqual([1, 0xce, 2, 0xce]);
            expect(Buffer.from(damaged).readBigUInt64BE(quick.headerStart + 11)).toBe(BigInt(quick.bodySize));
          }
        },
      ),
    );
  });

  it('a content header', () => {
    fc.assert(
      fc.property(channels, any.amqp091.message(), uints, (channel, message, bodySize) => {
        const bytes = written((writer) => {
          const start = unrolled.beginContentHeader(writer, channel);
          writeMessageProperties(writer, message);
          endFrame(writer, start);
          unrolled.setBodySize(writer, start, bodySize);
        });
        expect(bytes).toEqual(
          amqp091.encodeFrame({ type: 'header', channel, bodySize, properties: propertiesOf(message) }),
        );
      }),
    );
  });

  it('body frames, as few as will do', () => {
    fc.assert(
      fc.property(any.amqp091.message(), fc.integer({ min: 9, max: 300 }), ({ body }, frameSize) => {
        const whole = Buffer.from(body);
        const bytes = written((writer) => expect(unrolled.writeBody(writer, 3, body, frameSize)).toBe(whole.length));
        const frames = new FrameDecoder('0-9-1', frameSize).push(bytes);
        expect(frames).toHaveLength(Math.ceil(whole.length / (frameSize - 8)));
        expect(Buffer.concat(frames.map(({ payload }) => payload))).toEqual(whole);
      }),
    );
  });
});

describe('1.0', () => {
  it('a transfer', () => {
    fc.assert(
      fc.property(channels, uints, uints, fc.boolean(), fc.boolean(), (channel, handle, deliveryId, settled, more) => {
        const bytes = written((writer) =>
          endFrame10(writer, beginTransfer(writer, channel, handle, deliveryId, settled, more)),
        );
        const deliveryTag = Buffer.alloc(4);
        deliveryTag.writeUInt32BE(deliveryId);
        const performative = { kind: 'transfer', handle, deliveryId, deliveryTag, messageFormat: 0, settled, more };
        expect(amqp10.decodeFrame(bytes)).toEqual({ type: 'amqp', channel, performative });
      }),
    );
  });

  it('an accepted range', () => {
    fc.assert(
      fc.property(channels, uints, uints, (channel, first, last) => {
        expect(amqp10.decodeFrame(written((writer) => writeAccepted(writer, channel, first, last)))).toEqual({
          type: 'amqp',
          channel,
          performative: { kind: 'disposition', role: true, first, last, settled: true, state: { kind: 'accepted' } },
        });
      }),
    );
  });

  it('a message', () => {
    fc.assert(
      fc.property(any.amqp10.message(), fc.option(fc.string(), { nil: undefined }), (message, to) => {
        const bytes = written((writer) => writeMessage(writer, message, to));
        expectSame(amqp10.decodeSections(bytes), amqp10.decodeSections(amqp10.encodeSections(sectionsOf(message, to))));
      }),
      { numRuns: 400 },
    );
  });

  it.each([
    ['a field of 0-9-1', { body: '', appId: 'a' }],
    ['two bodies', { body: '', value: 1 }],
    ['no body', {}],
    ['no data section', { data: [] }],
    ['a negative id', { body: '', messageId: -1 }],
    ['a priority of 256', { body: '', priority: 256 }],
    ['durable as a number', { body: '', durable: 1 }],
  ])('refuses a message with %s', (_name, message) => {
    expect(codeOf(() => written((writer) => writeMessage(writer, message, undefined)))).toBe('INVALID_ARGUMENT');
  });
});

describe('QuickReader', () => {
  const maybe = (value) => fc.option(value, { nil: undefined, freq: 3 });
  const commonTransfer = fc.record({
    kind: fc.constant('transfer'),
    handle: uints,
    deliveryId: maybe(uints),
    deliveryTag: maybe(fc.uint8Array({ maxLength: 32 })),
    messageFormat: maybe(fc.constant(0)),
    settled: maybe(fc.boolean()),
    more: maybe(fc.boolean()),
    batchable: maybe(fc.constant(false)),
  });
  const commonAccept = fc.record({
    kind: fc.constant('disposition'),
    role: fc.constant(true),
    first: uints,
    last: maybe(uints),
    settled: fc.constant(true),
    state: fc.constant({ kind: 'accepted' }),
  });
  const bodyOf = (performative) => amqp10.encodeFrame({ type: 'amqp', channel: 0, performative }).subarray(8);

  /** Returns whether the quick reader took the bytes, having checked that the general codec reads the same. */
  function agrees(body) {
    const frame = Buffer.concat([Buffer.of(0, 0, 0, 0, 2, 0, 0, 0), body]);
    frame.writeUInt32BE(frame.length);
    // The view ends with the frame, so a read past it would throw.
    const view = new DataView(frame.buffer, frame.byteOffset, frame.length);
    const quick = new QuickReader();
    if (quick.transfer(view, 8, frame.length)) {
      const { performative, payload = Buffer.alloc(0) } = amqp10.decodeFrame(frame);
      const { kind, handle, deliveryId = ABSENT, settled = false, more = false } = performative;
      expect({ ...quick }).toMatchObject({ handle, deliveryId, settled, more });
      expect(frame.subarray(quick.payloadOffset)).toEqual(payload);
      const { messageFormat, state, resume, aborted } = performative;
      expect([kind, messageFormat, state, resume, aborted].filter(Boolean)).toEqual(['transfer']);
      return true;
    }
    if (!quick.accepted(view, 8, frame.length)) return false;
    const { last = ABSENT, ...rest } = amqp10.decodeFrame(frame).performative;
    expect(rest).toMatchObject({ role: true, first: quick.first, settled: true, state: { kind: 'accepted' } });
    expect(quick.last).toBe(last);
    return true;
  }

  it('takes the common forms', () => {
    fc.assert(fc.property(fc.oneof(commonTransfer, commonAccept), (performative) => agrees(bodyOf(performative))));
  });

  it.each([
    ['settle mode', '00 5314 c0 08 07 43 43 40 40 40 40 42'],
    ['state', '00 5314 c0 09 08 43 43 40 40 40 40 40 42'],
  ])('declines false as the %s of a transfer', (_name, body) => {
    expect(agrees(hex(body))).toBe(false);
  });

  it('declines, or agrees, whatever the encoding or the damage', () => {
    const performatives = fc.oneof(commonTransfer, commonAccept, any.amqp10.composite('transfer', 'disposition'));
    const variants = (body) =>
      fc.tuple(fc.constant(body), any.amqp10.anyEncoding(body), fc.array(any.damaged(body), { minLength: 10 }));
    fc.assert(
      fc.property(performatives.map(bodyOf).chain(variants), ([body, respelled, damaged]) => {
        agrees(body);
        agrees(Buffer.concat([respelled, Buffer.from('payload')]));
        for (const each of damaged) agrees(each);
      }),
      { numRuns: 600 },
    );
  });
});
