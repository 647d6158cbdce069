// The codecs alone, on a realistic message: its content header in 0-9-1, and its sections in 1.0.
import { createRequire } from 'node:module';
import { AMQPView } from '@cloudamqp/amqp-client/amqp-view';
import { amqp10, amqp091 } from 'amqpwire/codec';
import rhea from 'rhea';
import { messagesOf } from '../messages.js';
import { sectionsOf } from '../peer/amqp10.js';
import { fields as rheaFields, toRhea } from './clients/rhea.js';
import { asSeconds } from './clients/rivals.js';
import { Meter } from './meter.js';
import { isWhole } from './throughput.js';

// amqplib does not export its codec, so it is loaded from beside its entry point.
const requireBeside = createRequire(import.meta.resolve('amqplib'));
const amqplibDefs = requireBeside('./lib/defs.js');
const amqplibFrames = requireBeside('./lib/frame.js');

const propertiesOf = ({ messageId, contentType, headers }, timestamp) => ({
  deliveryMode: 2,
  messageId,
  contentType,
  timestamp,
  headers,
});

const cloudamqpView = new AMQPView(new ArrayBuffer(4096));

const codecs = {
  'amqpwire 0-9-1': {
    encode: (message) =>
      amqp091.encodeFrame({
        type: 'header',
        channel: 1,
        bodySize: message.body.length,
        properties: propertiesOf(message, message.timestamp),
      }),
    decode: (bytes) => amqp091.decodeFrame(bytes).properties,
  },
  'amqplib 0-9-1': {
    encode: (message) =>
      amqplibDefs.encodeProperties(
        amqplibDefs.BasicProperties,
        1,
        message.body.length,
        propertiesOf(message, asSeconds(message.timestamp)),
      ),
    decode: (bytes) => amqplibFrames.decodeFrame(amqplibFrames.parseFrame(bytes, 0)).fields,
  },
  // It has no function for a whole frame, so it does a little less than the others.
  'cloudamqp 0-9-1': {
    encode: (message) =>
      new Uint8Array(cloudamqpView.buffer, 0, cloudamqpView.setProperties(0, propertiesOf(message, message.timestamp))),
    decode: (bytes) => new AMQPView(bytes.buffer, bytes.byteOffset, bytes.length).getProperties(0)[0],
  },
  'amqpwire 1.0': {
    encode: (message) => amqp10.encodeSections(sectionsOf(message)),
    decode(bytes) {
      const [, { messageId, contentType, creationTime }, { value }] = amqp10.decodeSections(bytes);
      return { messageId, contentType, timestamp: creationTime, headers: value };
    },
  },
  'rhea 1.0': {
    encode: (message) => rhea.message.encode(toRhea(message)),
    decode: (bytes) => rheaFields({ message: rhea.message.decode(bytes) }),
  },
};

export function timeCodec(spec) {
  const { encode, decode } = codecs[`${spec.client} ${spec.protocol}`];
  const messages = messagesOf(spec);
  const inputs = spec.job === 'encode' ? messages : messages.map((message) => Buffer.from(encode(message)));
  const step = spec.job === 'encode' ? (message) => encode(message).length > 0 : (bytes) => isWhole(decode(bytes));
  if (!isWhole(decode(encode(messages[0])))) throw new Error('a message did not survive a round trip');
  const meter = new Meter(spec);
  return meter.run(async () => {
    while (meter.count < meter.limit) {
      if (!inputs.every(step)) throw new Error(`the codec failed to ${spec.job} a message`);
      meter.count += inputs.length;
      await new Promise(setImmediate);
    }
  });
}
