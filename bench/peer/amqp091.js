// The null peer's 0-9-1. What each message costs is read at fixed offsets; everything else goes through the codec.
import { amqp091 } from 'amqpwire/codec';
import { asBuffer, FRAME_SIZE } from '../messages.js';
import { BLANK, Deliveries, isProtocolHeader, shuffled, splitFrames } from './wire.js';

const [METHOD, HEADER, BODY] = [1, 2, 3];
const [BASIC, PUBLISH, ACK] = [60, 40, 80];
const OVERHEAD = 8;
/** In a basic.deliver: after the frame's header, the method's number and the tag's length. */
const CONSUMER_TAG_OFFSET = 12;

const encode = (channel, method) => amqp091.encodeFrame({ type: 'method', channel, method });

const deliver = (channel, consumerTag, deliveryTag) =>
  encode(channel, { kind: 'basic.deliver', consumerTag, deliveryTag, exchange: '', routingKey: 'bench' });

export function deliveryFrames({ body, key, ...properties }, tagLength) {
  const bytes = asBuffer(body);
  const frames = [
    deliver(0, '-'.repeat(tagLength), BLANK),
    amqp091.encodeFrame({
      type: 'header',
      channel: 0,
      bodySize: bytes.length,
      properties: { deliveryMode: 2, ...properties },
    }),
  ];
  for (let at = 0; at < bytes.length; at += FRAME_SIZE - OVERHEAD)
    frames.push(
      amqp091.encodeFrame({ type: 'body', channel: 0, payload: bytes.subarray(at, at + FRAME_SIZE - OVERHEAD) }),
    );
  return frames;
}

class Channel {
  confirming = false;
  published = 0;
  confirmed = 0;
  bodyLeft = 0;
  deliveries = new Deliveries(1);
  /** What is left of the prefetch. */
  room = 0;
  consumerTag = '';
  reel = undefined;

  constructor(number) {
    this.number = number;
  }

  take() {
    return this.room > 0 && this.room-- > 0;
  }

  address(bytes, { start, frameStarts }) {
    for (const frame of frameStarts) {
      bytes[frame + 1] = this.number >> 8;
      bytes[frame + 2] = this.number;
    }
    for (let i = 0; i < this.consumerTag.length; i++)
      bytes[start + CONSUMER_TAG_OFFSET + i] = this.consumerTag.charCodeAt(i);
  }
}

const START = {
  kind: 'connection.start',
  versionMajor: 0,
  versionMinor: 9,
  serverProperties: {
    product: 'null peer',
    version: '0',
    capabilities: { publisher_confirms: true, 'basic.nack': true, consumer_cancel_notify: true },
  },
  mechanisms: 'PLAIN',
  locales: 'en_US',
};

export function serve(socket, flood, { spec, counts, reelFor }) {
  const channels = [];
  const unconfirmed = [];
  /** The latest consumer's channel, to which requests are echoed. */
  let replies;
  const send = (channel, method) => socket.write(encode(channel, method));

  /** What a method needs besides its `-ok`. Each may return the answer's fields, or null for no answer. */
  const handlers = {
    'connection.start-ok': () => ({ kind: 'connection.tune', channelMax: 2047, frameMax: FRAME_SIZE, heartbeat: 0 }),
    'connection.tune-ok': () => null,
    'connection.close': () => flood.stop(),
    'channel.open'(_, number) {
      channels[number] = new Channel(number);
      counts.sessions++;
    },
    'confirm.select'(_, number) {
      channels[number].confirming = true;
    },
    'queue.declare': ({ queue }) => ({ queue: queue || 'named' }),
    'basic.qos'({ prefetchCount }, number) {
      channels[number].room = prefetchCount;
    },
    'basic.consume'({ consumerTag, noAck }, number) {
      const channel = channels[number];
      if (spec.job !== 'call' && (noAck || channel.room === 0 || channel.room > spec.window))
        throw new Error(`a consumer must acknowledge, within a prefetch of ${spec.window}`);
      replies = channel;
      channel.consumerTag = consumerTag || 'consumer';
      channel.reel = reelFor(channel.consumerTag.length);
      flood.wake(channel);
      return { consumerTag: channel.consumerTag };
    },
    'basic.cancel'({ consumerTag }, number) {
      channels[number].room = -Infinity;
      flood.stop();
      return { consumerTag };
    },
  };

  function onMethod(frame) {
    const { channel, method } = amqp091.decodeFrame(frame);
    const fields = handlers[method.kind]?.(method, channel);
    if (fields !== null && !method.nowait) send(channel, { kind: `${method.kind}-ok`, ...fields });
  }

  function onAck(channel, tag, multiple) {
    const { deliveries } = channel;
    const settled = deliveries.settle(multiple ? Math.min(deliveries.oldest, tag) : tag, tag, multiple);
    counts.settled += settled;
    channel.room += settled;
    flood.wake(channel);
  }

  function onPublish(channel) {
    if (!channel.confirming) throw new Error('a message was published without confirms');
    if (!spec.echo) return;
    socket.write(deliver(replies.number, replies.consumerTag, replies.deliveries.next++));
    counts.delivered++;
  }

  function onContent(channel, bytes, at, size) {
    if (spec.echo) {
      bytes.writeUInt16BE(replies.number, at + 1);
      socket.write(bytes.subarray(at, at + size));
    }
    if (bytes[at] === HEADER) {
      channel.bodyLeft = bytes.readUInt32BE(at + 15);
      counts.bytes += channel.bodyLeft;
    } else channel.bodyLeft -= size - OVERHEAD;
    if (channel.bodyLeft === 0 && channel.published++ === channel.confirmed) unconfirmed.push(channel);
  }

  function onFrame(bytes, at, size) {
    const type = bytes[at];
    const channel = channels[(bytes[at + 1] << 8) | bytes[at + 2]];
    if (type === HEADER || type === BODY) onContent(channel, bytes, at, size);
    else if (type === METHOD) {
      const basicMethod = bytes[at + 8] === BASIC ? bytes[at + 10] : 0;
      if (basicMethod === PUBLISH) onPublish(channel);
      else if (basicMethod === ACK) onAck(channel, bytes.readUInt32BE(at + 15), bytes[at + 19] === 1);
      else onMethod(bytes.subarray(at, at + size));
    } else if (isProtocolHeader(bytes, at)) send(0, START);
  }

  function confirmsOf(channel) {
    const { number, confirmed, published } = channel;
    counts.confirmed += published - confirmed;
    channel.confirmed = published;
    return spec.confirms === 'shuffled'
      ? shuffled(encode(number, { kind: 'basic.ack', deliveryTag: BLANK }), confirmed + 1, published)
      : encode(number, { kind: 'basic.ack', deliveryTag: published, multiple: true });
  }

  return {
    onChunk: splitFrames((bytes, at) => bytes.readUInt32BE(at + 3) + OVERHEAD, onFrame),
    takeConfirms: () => unconfirmed.splice(0).map(confirmsOf),
  };
}
