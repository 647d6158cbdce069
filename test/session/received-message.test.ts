/** The lazy readers, held equal to the general codec, and read through the client as users read them. */
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { Slab } from '../../src/codec/slab.js';
import { amqp10, amqp091, wire } from '../../src/codec.js';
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
  expect(codeOf(() => message.envelope)).toBeUndefined();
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
    return new Message10(slab, 5, 5 + payload.length, false);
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

  it('damaged sections give a CODEC error exactly where the general codec does', () => {
    fc.assert(
      fc.property(any.amqp10.message(), fc.gen(), (sent, pick) => {
        const whole = amqp10.encodeSections(sectionsOf(sent));
        for (const payload of pick(() => fc.array(any.damaged(whole), { minLength: 5, maxLength: 5 }))) {
          expectOnlyCodecErrors(received(payload));
          expect(codeOf(() => received(payload).toObject())).toBe(codeOf(() => amqp10.decodeSections(payload)));
        }
      }),
    );
  });
});
