// Each target runs one round and returns how many inputs it tried, or throws.
import assert from 'node:assert/strict';
import { AmqpError, amqp10, amqp091, FrameDecoder } from 'amqpwire/codec';
import * as any from 'amqpwire/testing';
import fc from 'fast-check';
import { fuzzBroker, fuzzClient } from './conversations.js';
import { mutate, mutateFrame } from './mutate.js';

const SAMPLES = 150;
const codecs = { '0-9-1': amqp091, '1.0': amqp10 };
const frames = { '0-9-1': any.amqp091.frame(), '1.0': any.amqp10.frame() };

/** The result, or the code of an error that is allowed. */
function attempt(work, input, ...allowed) {
  try {
    return { value: work(input) };
  } catch (error) {
    if (error instanceof AmqpError && allowed.includes(error.code)) return { code: error.code };
    throw error;
  }
}

/** Most inputs are refused, and stack traces would take most of the time, so only a failure is run with one. */
function repeat(count, next, check) {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  for (let done = 0; done < count; done++) {
    const input = next();
    try {
      check(input);
    } catch (error) {
      Error.stackTraceLimit = stackTraceLimit;
      const hex = [input].flat().map((bytes) => bytes.toString('hex'));
      assert.doesNotThrow(() => check(input), `on the input ${hex.join(' ')}`);
      throw error;
    }
  }
  Error.stackTraceLimit = stackTraceLimit;
  return count;
}

/** Bytes are refused as CODEC; or else they can be sent on, and what is sent reads back the same. */
function codec(arbitrary, encode, decode, protocol) {
  return (dice) => {
    const samples = dice.sample(arbitrary, SAMPLES).map(encode);
    const next = () =>
      protocol ? mutateFrame(dice, protocol, dice.pick(samples), samples) : mutate(dice, dice.pick(samples), samples);
    return repeat(40_000, next, (input) => {
      const { value, code } = attempt(decode, input, 'CODEC');
      // A reply text that is not UTF-8 is mended for reading, and may then be too long to send.
      if (
        code !== undefined ||
        value?.method?.replyText?.includes('\ufffd') ||
        value?.method?.reason?.includes('\ufffd')
      )
        return;
      const again = encode(value);
      assert(encode(decode(again)).equals(again), 'a value changed on its second trip');
    });
  };
}

/** However a stream is cut, it gives the same frames, or the same error. */
function reader(protocol) {
  const { encodeFrame, PROTOCOL_HEADER } = codecs[protocol];
  const read = (chunks) => {
    const decoder = new FrameDecoder(protocol, 4096);
    return chunks.flatMap((chunk) => decoder.push(chunk));
  };
  return (dice) => {
    const samples = [PROTOCOL_HEADER, ...dice.sample(frames[protocol], SAMPLES).map(encodeFrame)];
    const next = () => {
      const stream = mutate(dice, Buffer.concat([0, 1, 2].map(() => dice.pick(samples))), samples);
      const cuts = [0, dice.below(stream.length), dice.below(stream.length), dice.below(16)].sort((a, b) => a - b);
      return cuts.map((start, index) => stream.subarray(start, cuts[index + 1]));
    };
    return repeat(5000, next, (chunks) => {
      const [cut, whole] = [chunks, [Buffer.concat(chunks)]].map((each) =>
        attempt(read, each, 'CODEC', 'LIMIT_EXCEEDED'),
      );
      assert.deepEqual(cut, whole);
    });
  };
}

const sections = fc.array(any.amqp10.section(), { minLength: 1, maxLength: 3 });

export const targets = {
  'frames-0-9-1': codec(frames['0-9-1'], amqp091.encodeFrame, amqp091.decodeFrame, '0-9-1'),
  'tables-0-9-1': codec(any.amqp091.table(), amqp091.encodeTable, amqp091.decodeTable),
  'frames-1.0': codec(frames['1.0'], amqp10.encodeFrame, amqp10.decodeFrame, '1.0'),
  'values-1.0': codec(any.amqp10.value(), amqp10.encodeValue, amqp10.decodeValue),
  'sections-1.0': codec(sections, amqp10.encodeSections, amqp10.decodeSections),
};
for (const protocol of Object.keys(codecs)) {
  targets[`reader-${protocol}`] = reader(protocol);
  targets[`broker-${protocol}`] = (dice) => fuzzBroker(dice, protocol);
  targets[`client-${protocol}`] = (dice) => fuzzClient(dice, protocol);
}
