/** amqplib and rhea as independent witnesses: each reads what we write, and we read what they write. */
import fc from 'fast-check';
import rhea from 'rhea';
import { describe, expect, it } from 'vitest';
import { DecodedMessage } from '../../src/client/received-message.js';
import { writeMessage } from '../../src/codec/amqp10/write-message.js';
import { encodeWith } from '../../src/codec/byte-writer.js';
import { Slab } from '../../src/codec/slab.js';
import { amqp10, amqp091, wire } from '../../src/codec.js';
import { Message10 } from '../../src/session/amqp10/message.js';
import * as any from '../../src/testing/index.js';
import { expectSame, internal } from './support.js';

const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([name, value]) => [name, change(value, name)]));
const word = fc.stringMatching(/^[a-z]{1,12}x$/);
const scalar = fc.oneof(fc.string({ unit: 'binary' }), fc.integer(), fc.boolean());
const simpleTable = fc.dictionary(word, scalar, { maxKeys: 4, noNullPrototype: true });

describe('amqplib', () => {
  const defs = internal('amqplib/lib/defs.js');
  const codec = internal('amqplib/lib/codec.js');

  /** amqplib rounds large integers and forgets wire types, so these two are drawn from what it holds. */
  const withinReach = (values, types, pick) =>
    mapValues(values, (value, name) => {
      if (types[name] === 'table') return pick(() => simpleTable);
      return types[name] === 'longlong' ? pick(fc.maxSafeNat) : value;
    });

  it.each(Object.entries(amqp091.methods))('%s', (kind, { classId, methodId, fields }) => {
    const id = (classId << 16) | methodId;
    fc.assert(
      fc.property(any.amqp091.method(kind), fc.gen(), ({ kind: _, ...drawn }, pick) => {
        const values = withinReach(drawn, fields, pick);
        const frame = { type: 'method', channel: 9, method: { kind, ...values } };
        expect({ ...defs.decode(id, amqp091.encodeFrame(frame).subarray(11, -1)) }).toEqual(values);
        expect(amqp091.decodeFrame(defs.encodeMethod(id, 9, values))).toEqual(frame);
      }),
      { numRuns: 10 },
    );
  });

  it('content headers', () => {
    fc.assert(
      fc.property(any.amqp091.properties(), fc.maxSafeNat(), fc.gen(), (drawn, bodySize, pick) => {
        const properties = withinReach(drawn, amqp091.propertyTypes, pick);
        const theirs = mapValues(properties, (value) => (value instanceof Date ? value.getTime() / 1000 : value));
        const frame = { type: 'header', channel: 9, bodySize, properties };
        expect(defs.decode(60, amqp091.encodeFrame(frame).subarray(19, -1))).toEqual(theirs);
        expect(amqp091.decodeFrame(defs.encodeProperties(60, 9, bodySize, theirs))).toEqual(frame);
      }),
    );
  });

  it.each([
    ['byte', wire.byte(-5), -5],
    ['unsignedbyte', wire.ubyte(250), 250],
    ['short', wire.short(-300), -300],
    ['unsignedshort', wire.ushort(65000), 65000],
    ['int', -70000, -70000],
    ['unsignedint', wire.uint(4e9), 4e9],
    ['long', -(2 ** 40), -(2 ** 40)],
    ['float', wire.float(0.5), 0.5],
    ['double', 0.1, 0.1],
    ['timestamp', new Date(7000), 7],
    ['decimal', wire.decimal(123, 2), { places: 2, digits: 123 }],
    ['object', [null, Buffer.from('x'), { a: true }], [null, Buffer.from('x'), { a: true }]],
  ])('a table field of type %s has the same bytes', (type, ours, value) => {
    const bytes = Buffer.alloc(100);
    const size = codec.encodeTable(bytes, { k: { '!': type, value } }, 0);
    expect(amqp091.encodeTable({ k: ours })).toEqual(bytes.subarray(0, size));
    expectSame(amqp091.decodeTable(bytes.subarray(0, size)), { k: ours });
  });
});

describe('rhea', () => {
  const frames = internal('rhea/lib/frames.js');
  const { types } = rhea;
  const snake = (name) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`).replaceAll('-', '_');

  function writtenByRhea(typed) {
    const writer = new types.Writer();
    writer.write(typed);
    return writer.toBuffer();
  }

  it.each([
    ['boolean', fc.boolean(), (value) => value],
    ['ubyte', fc.nat(255), wire.ubyte],
    ['ushort', fc.nat(65535), wire.ushort],
    ['uint', fc.nat(2 ** 32 - 1), wire.uint],
    ['ulong', fc.maxSafeNat(), wire.ulong],
    ['byte', fc.integer({ min: -128, max: 127 }), wire.byte],
    ['short', fc.integer({ min: -32768, max: 32767 }), wire.short],
    ['int', fc.integer(), (value) => value],
    ['long', fc.integer(), wire.long],
    ['float', fc.float(), wire.float],
    ['double', fc.double().filter((value) => !Number.isInteger(value)), (value) => value],
    ['timestamp', fc.nat(2 ** 45).map((millis) => new Date(millis)), (value) => value],
    ['string', fc.string({ unit: 'binary', maxLength: 100, size: 'max' }), (value) => value],
    ['symbol', fc.string({ maxLength: 300, size: 'max' }), wire.symbol],
    ['binary', fc.uint8Array({ maxLength: 300, size: 'max' }).map((bytes) => Buffer.from(bytes)), (value) => value],
    ['list', fc.array(scalar), (value) => value],
    ['map', simpleTable, (value) => value],
  ])('a %s', (type, values, ours) => {
    fc.assert(
      fc.property(values, (value) => {
        expect(types.unwrap(new types.Reader(amqp10.encodeValue(ours(value))).read())).toEqual(value);
        const theirs = types[`wrap_${type}`](value instanceof Date ? value.getTime() : value);
        expect(amqp10.decodeValue(writtenByRhea(theirs))).toEqual(ours(value));
      }),
      { numRuns: 50 },
    );
  });

  it.each([...amqp10.kinds.performative, ...amqp10.kinds.sasl])('the plain fields of %s', (kind) => {
    const type = amqp10.kinds.sasl.includes(kind) ? 'sasl' : 'amqp';
    const plain = amqp10.composites[kind].layout
      .filter((field) => field.type === 'symbols' || (field.type in amqp10.encodings && field.type !== 'ulong'))
      .map(({ name }) => name);
    fc.assert(
      fc.property(any.amqp10.composite(kind), (drawn) => {
        const entries = Object.entries(drawn).filter(([name]) => plain.includes(name));
        const performative = { kind, ...Object.fromEntries(entries) };
        const read = frames.read_frame(amqp10.encodeFrame({ type, channel: 0, performative })).performative;
        for (const [name, value] of entries) expect(read[snake(name)], name).toEqual(value);
        const made = frames[snake(kind)](Object.fromEntries(entries.map(([name, value]) => [snake(name), value])));
        const frame = type === 'sasl' ? frames.sasl_frame(made) : frames.amqp_frame(0, made);
        expect(amqp10.decodeFrame(frames.write_frame(frame)).performative).toMatchObject(performative);
      }),
      { numRuns: 30 },
    );
  });

  it('a message', () => {
    const time = fc.nat(2 ** 45).map((millis) => new Date(millis));
    const shared = fc.record({
      ...{ durable: fc.boolean(), priority: fc.nat(255), ttl: fc.nat(), groupSequence: fc.nat() },
      ...{ messageId: fc.oneof(word, fc.nat()), correlationId: word, to: word, subject: word, replyTo: word },
      ...{ contentType: word, contentEncoding: word, groupId: word, replyToGroupId: word },
    });
    fc.assert(
      fc.property(
        shared,
        time,
        simpleTable,
        simpleTable,
        fc.string(),
        (fields, timestamp, headers, annotations, text) => {
          const body = Buffer.from(text);
          const ours = { ...fields, timestamp, headers, annotations, body };
          const theirs = {
            ...Object.fromEntries(Object.entries(fields).map(([name, value]) => [snake(name), value])),
            creation_time: timestamp,
            application_properties: headers,
            message_annotations: annotations,
          };
          const read = rhea.message.decode(encodeWith((writer) => writeMessage(writer, ours, ours.to), undefined));
          expect({ ...read, body: read.body.content }).toEqual({ ...theirs, body });
          const bytes = rhea.message.encode({ ...theirs, body: rhea.message.data_section(body) });
          expect(new DecodedMessage(new Message10(new Slab(bytes), 0, bytes.length, false)).toObject()).toEqual(ours);
        },
      ),
    );
  });
});
