// The null peer's 1.0. A session has at most one link each way, and takes the client's channel and handle numbers.
import { amqp10 } from 'amqpwire/codec';
import { asBuffer, FRAME_SIZE } from '../messages.js';
import { BLANK, Deliveries, isProtocolHeader, shuffled, splitFrames } from './wire.js';

const TRANSFER = amqp10.composites.transfer.code;
const [TRUE, UINT0, SMALL_UINT, BOOLEAN, LIST8] = [0x41, 0x43, 0x52, 0x56, 0xc0];
const SASL = 3;

/** Both are too large to hold a publisher back. */
const WINDOW = 2 ** 30;
const CREDIT = 2 ** 20;

const encode = (channel, performative, payload) => amqp10.encodeFrame({ type: 'amqp', channel, performative, payload });
const sasl = (performative) => amqp10.encodeFrame({ type: 'sasl', channel: 0, performative });

function transfer(handle, deliveryId, more) {
  const deliveryTag = Buffer.allocUnsafe(4);
  deliveryTag.writeUInt32BE(deliveryId);
  return { kind: 'transfer', handle, deliveryId, deliveryTag, messageFormat: 0, settled: false, more };
}

export function sectionsOf({ body, messageId, contentType, timestamp, headers }) {
  const header = { kind: 'header', durable: true };
  const data = { kind: 'data', value: asBuffer(body) };
  if (!headers) return [header, data];
  const properties = { kind: 'properties', messageId, contentType, creationTime: timestamp };
  return [header, properties, { kind: 'application-properties', value: headers }, data];
}

export function deliveryFrames(message, handle) {
  const payload = amqp10.encodeSections(sectionsOf(message));
  const room = FRAME_SIZE - 64;
  const frames = [];
  for (let at = 0; at < payload.length; at += room) {
    const more = at + room < payload.length;
    const performative = at === 0 ? transfer(handle, BLANK, more) : { kind: 'transfer', handle, more };
    frames.push(encode(0, performative, payload.subarray(at, at + room)));
  }
  return frames;
}

/** The width of a number, a boolean or a short binary, from the high half of its format code. */
const WIDTHS = Uint8Array.of(0, 0, 0, 0, 1, 2, 3, 5);
const widthAt = (bytes, at) => (bytes[at] >> 4 === 0xa ? 2 + bytes[at + 1] : WIDTHS[bytes[at] >> 4]);
const isTrue = (bytes, at) => bytes[at] === TRUE || (bytes[at] === BOOLEAN && bytes[at + 1] === 1);
const uintAt = (bytes, at) => (bytes[at] === UINT0 ? 0 : bytes.readUIntBE(at + 1, bytes[at] === SMALL_UINT ? 1 : 4));

class Session {
  // From the client. Its delivery ids may start anywhere, and then count up.
  publisher = undefined;
  firstId = undefined;
  published = 0;
  confirmed = 0;
  creditedAt = 0;
  // To the client. Credit and the window are kept as the counts up to which they reach.
  consumer = undefined;
  reel = undefined;
  deliveries = new Deliveries(0);
  creditLimit = 0;
  nextOutgoingId = 0;

  constructor(channel, begin) {
    this.channel = channel;
    this.nextIncomingId = begin.nextOutgoingId;
    this.windowLimit = begin.incomingWindow;
  }

  take({ frameStarts }) {
    if (this.deliveries.next >= this.creditLimit || this.nextOutgoingId + frameStarts.length > this.windowLimit)
      return false;
    this.nextOutgoingId += frameStarts.length;
    return true;
  }

  address(bytes, { frameStarts }) {
    for (const frame of frameStarts) {
      bytes[frame + 6] = this.channel >> 8;
      bytes[frame + 7] = this.channel;
    }
  }

  credit() {
    this.creditedAt = this.published;
    return encode(this.channel, {
      kind: 'flow',
      nextIncomingId: this.nextIncomingId >>> 0,
      incomingWindow: WINDOW,
      nextOutgoingId: this.nextOutgoingId,
      outgoingWindow: WINDOW,
      handle: this.publisher.handle,
      deliveryCount: ((this.publisher.initialDeliveryCount ?? 0) + this.published) >>> 0,
      linkCredit: CREDIT,
    });
  }
}

export function serve(socket, flood, { spec, counts, reelFor }) {
  const sessions = [];
  /** The latest consumer's session, to which requests are echoed. */
  let replies;
  const unconfirmed = [];
  const send = (channel, performative, payload) => socket.write(encode(channel, performative, payload));

  const handlers = {
    'sasl-init': () => socket.write(sasl({ kind: 'sasl-outcome', code: 0 })),
    open: () =>
      send(0, {
        kind: 'open',
        containerId: 'null peer',
        maxFrameSize: FRAME_SIZE,
        channelMax: 2047,
        offeredCapabilities: ['ANONYMOUS-RELAY'],
        // So that a client writes the addresses that it would for RabbitMQ, as the rivals' drivers do.
        properties: { product: 'RabbitMQ', version: '4.2.0' },
      }),
    begin(begin, channel) {
      sessions[channel] = new Session(channel, begin);
      counts.sessions++;
      const windows = { incomingWindow: WINDOW, outgoingWindow: WINDOW };
      send(channel, { kind: 'begin', remoteChannel: channel, nextOutgoingId: 0, ...windows });
    },
    attach(attach, channel) {
      const session = sessions[channel];
      if (attach.sndSettleMode === 1 && spec.job !== 'call')
        throw new Error('a link asked for messages to be settled beforehand');
      const source = attach.source?.dynamic ? { ...attach.source, address: '/queues/named' } : attach.source;
      send(channel, { ...attach, source, role: !attach.role, initialDeliveryCount: 0 });
      if (attach.role === amqp10.SENDER) {
        session.publisher = attach;
        socket.write(session.credit());
      } else {
        session.consumer = attach;
        replies = session;
        session.reel = reelFor(attach.handle);
      }
    },
    flow({ nextIncomingId = 0, incomingWindow, handle, deliveryCount = 0, linkCredit }, channel) {
      const session = sessions[channel];
      session.windowLimit = nextIncomingId + incomingWindow;
      if (!session.consumer) return;
      if (handle === session.consumer.handle) {
        if (linkCredit > spec.window) throw new Error(`a credit of ${linkCredit} is more than ${spec.window}`);
        session.creditLimit = deliveryCount + linkCredit;
      }
      flood.wake(session);
    },
    disposition({ role, first, last = first, settled, state }, channel) {
      if (role === amqp10.SENDER) return;
      if (!settled || state?.kind !== 'accepted') throw new Error(`delivery ${first} was not accepted and settled`);
      counts.settled += sessions[channel].deliveries.settle(first, last);
    },
    detach: ({ handle, closed }, channel) => send(channel, { kind: 'detach', handle, closed }),
    end: (_, channel) => send(channel, { kind: 'end' }),
    close() {
      flood.stop();
      send(0, { kind: 'close' });
    },
  };

  function echo(session, payload) {
    const { handle, sndSettleMode } = session.consumer;
    send(
      session.channel,
      { ...transfer(handle, session.deliveries.next++, false), settled: sndSettleMode === 1 },
      payload,
    );
    session.nextOutgoingId++;
    counts.delivered++;
  }

  /** Steps through handle, delivery-id, delivery-tag, message-format, settled and more. */
  function onTransfer(session, bytes, list, end) {
    const short = bytes[list] === LIST8;
    const payload = short ? list + 2 + bytes[list + 1] : list + 5 + bytes.readUInt32BE(list + 1);
    let more = false;
    for (let field = 0, at = list + (short ? 3 : 9); field < 6 && at < payload; field++, at += widthAt(bytes, at)) {
      if (field === 1) session.firstId ??= uintAt(bytes, at);
      if (field === 4 && isTrue(bytes, at)) throw new Error('a message was sent without asking for its outcome');
      if (field === 5) more = isTrue(bytes, at);
    }
    session.nextIncomingId++;
    counts.bytes += end - payload;
    if (!more && session.published++ === session.confirmed) unconfirmed.push(session);
    if (spec.echo) echo(replies, bytes.subarray(payload, end));
  }

  function onFrame(bytes, at, size) {
    if (isProtocolHeader(bytes, at)) {
      socket.write(bytes.subarray(at, at + size));
      if (bytes[at + 4] === SASL) socket.write(sasl({ kind: 'sasl-mechanisms', saslServerMechanisms: ['PLAIN'] }));
      return;
    }
    const body = at + bytes[at + 4] * 4;
    if (body === at + size) return;
    if (bytes[body + 2] === TRANSFER)
      onTransfer(sessions[(bytes[at + 6] << 8) | bytes[at + 7]], bytes, body + 3, at + size);
    else {
      const { channel, performative } = amqp10.decodeFrame(bytes.subarray(at, at + size));
      handlers[performative.kind](performative, channel);
    }
  }

  function confirmsOf(session) {
    const { channel, firstId, confirmed, published } = session;
    const [first, last] = [firstId + confirmed, firstId + published - 1];
    const accepted = { kind: 'disposition', role: amqp10.RECEIVER, settled: true, state: { kind: 'accepted' } };
    counts.confirmed += published - confirmed;
    session.confirmed = published;
    if (published - session.creditedAt > CREDIT / 2) socket.write(session.credit());
    return spec.confirms === 'shuffled'
      ? shuffled(encode(channel, { ...accepted, first: BLANK }), first, last)
      : encode(channel, { ...accepted, first: first >>> 0, last: last >>> 0 });
  }

  return {
    onChunk: splitFrames((bytes, at) => bytes.readUInt32BE(at), onFrame),
    takeConfirms: () => unconfirmed.splice(0).map(confirmsOf),
  };
}
