/** The message readers, held equal to the general codec, and read through the client as users read them. */
import { inspect } from 'node:util';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { DecodedMessage, fieldsToSend } from '../../src/client/received-message.js';
import { Slab } from '../../src/codec/slab.js';
import { amqp10, amqp091, wire } from '../../src/codec.js';
import { generic } from '../../src/dialects/generic.js';
import { Message10 } from '../../src/session/amqp10/message.js';
import * as any from '../../src/testing/index.js';
import { propertiesOf, sectionsOf } from '../codec/messages.js';
import { codeOf, expectSame } from '../codec/support.js';
import { Peer091 } from '../support/scripted-peer-091.js';

/** Reads every field on its own, as well as all together. */
function expectFields(received, expected) {
  expectSame(received.toObject(), expected);
  for (const name of Object.keys(expected).filter((each) => each !== 'value' && expected[each] !== undefined))
    expectSame(received[name], expected[name]);
}

function expectOnlyCodecErrors(message) {
  expect(() => JSON.stringify(message)).not.toThrow();
  expect([undefined, 'CODEC']).toContain(codeOf(() => message.body));
  expect([undefined, 'CODEC']).toContain(codeOf(() => message.toObject()));
}

describe('0-9-1', () => {
  it('gives what was sent, and sends it on unchanged', async () => {
    const peer = await Peer091.connected();
    const session = await peer.session();
    const { deliver, deliveries } = await peer.consumer(session, { prefetch: 65_535 });
    const { publisher, receive } = await peer.publisher(session, { confirm: false });
    await fc.assert(
      fc.asyncProperty(any.amqp091.message(), async (sent) => {
        deliver(sent.body, propertiesOf(sent));
        await peer.idle();
        const { message } = deliveries.pop();
        expectFields(message, { durable: true, ...sent, body: Buffer.from(sent.body) });
        await publisher.send(message);
        await peer.idle();
        const { properties, body } = receive();
        expectSame({ properties, body }, { properties: propertiesOf(sent), body: Buffer.from(sent.body) });
      }),
    );
  });

  it('damaged properties give a CODEC error, or what the general codec gives', async () => {
    const peer = await Peer091.connected();
    const { announce, deliveries, channel } = await peer.consumer(await peer.session(), { prefetch: 65_535 });
    await fc.assert(
      fc.asyncProperty(any.amqp091.properties(), fc.gen(), async (properties, pick) => {
        const whole = amqp091.encodeFrame({ type: 'header', channel, bodySize: 0, properties });
        const damaged = pick(any.damaged, whole.subarray(19, -1));
        fc.pre(damaged.length >= 2);
        const header = Buffer.concat([whole.subarray(0, 19), damaged, whole.subarray(-1)]);
        header.writeUInt32BE(header.length - 8, 3);
        announce();
        peer.write(header);
        await peer.idle();
        const { message } = deliveries.pop();
        expectOnlyCodecErrors(message);
        const failure = codeOf(() => amqp091.decodeFrame(header));
        expect(codeOf(() => message.toObject())).toBe(failure);
        if (failure === undefined) expectSame(message.headers, amqp091.decodeFrame(header).properties.headers ?? {});
      }),
    );
  });
});

describe('1.0', () => {
  /** Between other bytes, as a payload lies in a slab. */
  function received(payload) {
    const slab = new Slab(Buffer.concat([Buffer.alloc(5, 0xff), payload, Buffer.alloc(5, 0xff)]));
    return new DecodedMessage(new Message10(slab, 5, 5 + payload.length, generic));
  }

  it('gives what was sent, in any legal encoding', () => {
    fc.assert(
      fc.property(any.amqp10.message(), fc.gen(), (sent, pick) => {
        const message = received(pick(any.amqp10.anyEncoding, amqp10.encodeSections(sectionsOf(sent))));
        const { deliveryAnnotations, body, data = body === undefined ? [] : [Buffer.from(body)], ...rest } = sent;
        if (data.length > 0) expect(message.body).toEqual(Buffer.concat(data));
        expectFields(message, { durable: true, ...rest, ...(data.length > 1 ? { data } : { body: data[0] }) });
        expectSame(message.deliveryAnnotations, deliveryAnnotations);
      }),
      { numRuns: 400 },
    );
  });

  it.each([
    ['text', 'héllo', Buffer.from('héllo')],
    ['bytes', Buffer.of(1, 2), Buffer.of(1, 2)],
    ['null', null, Buffer.alloc(0)],
    ['anything else', wire.ubyte(7), Buffer.of(0x50, 7)],
  ])('the body of a value that is %s', (_name, value, body) => {
    expect(received(amqp10.encodeSections([{ kind: 'amqp-value', value }])).body).toEqual(body);
  });

  it('damaged sections give a CODEC error only where the general codec does', () => {
    fc.assert(
      fc.property(any.amqp10.message(), fc.gen(), (sent, pick) => {
        const whole = amqp10.encodeSections(sectionsOf(sent));
        for (const payload of pick(() => fc.array(any.damaged(whole), { minLength: 5, maxLength: 5 }))) {
          expectOnlyCodecErrors(received(payload));
          // The general codec also refuses damage to a part of the header that is no field of a message.
          const allowed = [undefined, codeOf(() => amqp10.decodeSections(payload))];
          expect(allowed).toContain(codeOf(() => received(payload).toObject()));
        }
      }),
    );
  });
});

describe('like a plain object', () => {
  const of10 = (...sections) => {
    const payload = amqp10.encodeSections(sections);
    return new DecodedMessage(new Message10(new Slab(payload), 0, payload.length, generic));
  };
  const data = { kind: 'data', value: Buffer.from('x') };

  it('can be spread, compared, cloned and logged', () => {
    const message = of10({ kind: 'properties', messageId: 'm' }, data);
    const fields = { body: Buffer.from('x'), headers: {}, durable: false, messageId: 'm' };
    expect({ ...message }).toStrictEqual(fields);
    expect(message).toEqual(fields);
    expect(structuredClone(message).messageId).toBe('m');
    expect(inspect({ ...message }, { showHidden: false })).toBe(inspect(fields));
    expect(inspect(message)).toBe(inspect(message.toObject()));
  });

  it('a spread of a value keeps its wire type, unless the body is replaced', () => {
    const message = of10({ kind: 'amqp-value', value: wire.ubyte(7) });
    expect(fieldsToSend({ ...message, ttl: 5 })).toMatchObject({ ttl: 5, value: wire.ubyte(7), body: undefined });
    expect(fieldsToSend({ ...message, body: 'new' })).toMatchObject({ value: undefined, body: 'new' });
    expect(fieldsToSend({ ...message, value: 8 })).toMatchObject({ value: 8, body: undefined });
  });

  it('restore undoes what a handler changed', () => {
    const message = of10({ kind: 'application-properties', value: { n: 1 } }, data);
    Object.assign(message, { ttl: 5 }).headers.n = 2;
    message.restore();
    expect(message).toEqual({ body: Buffer.from('x'), headers: { n: 1 }, durable: false });
  });

  it('on 1.0, text that is not UTF-8 is bytes, and a property of the wrong type harms only itself', () => {
    const list = [wire.ulong(1), null, null, wire.string(Buffer.of(0xe9)), true, 'c'];
    const payload = Buffer.concat([amqp10.encodeValue(wire.described(0x73, list)), amqp10.encodeSections([data])]);
    const message = new DecodedMessage(new Message10(new Slab(payload), 0, payload.length, generic));
    expect(() => message.replyTo).toThrow(/replyTo of properties is not of type string/);
    expect([message.messageId, message.subject, message.correlationId]).toEqual([1, Buffer.of(0xe9), 'c']);
    expect(inspect(message)).toMatch(/unreadable: \{ replyTo/);
  });
});
