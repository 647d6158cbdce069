// A conversation between the client and the embedded broker is recorded, and each side is played, damaged, to the other.
import assert from 'node:assert/strict';
import { createConnection } from 'node:net';
import { setImmediate as turn } from 'node:timers/promises';
import { AmqpError, connect } from 'amqpwire';
import { startBroker } from 'amqpwire/broker';
import { amqp10, amqp091 } from 'amqpwire/codec';
import * as any from 'amqpwire/testing';
import fc from 'fast-check';
import { MemorySocket } from './memory-socket.js';
import { edgeNumber, mutate, mutateFrame } from './mutate.js';

const BROKER_CONVERSATIONS = 100;
const CLIENT_CONVERSATIONS = 500;
/** Large enough for the reader to take one of its larger slabs. */
const FRAME_SIZE = 16_384;
const LARGE_BODY = 'two frames '.repeat(1600);
const codecs = { '0-9-1': amqp091, '1.0': amqp10 };

async function declare(session) {
  await session.declareExchange('x', { type: 'topic' });
  await session.declareQueue('q', {
    type: 'quorum',
    arguments: { 'x-delivery-limit': 3, 'x-dead-letter-exchange': 'x' },
  });
  await session.bindQueue({ queue: 'q', exchange: 'x', key: 'a.#' });
  await session.purgeQueue('q');
}

/** One step at a time, so that every recording is alike. */
async function converse(url, options, declares) {
  const connection = await connect(url, {
    recovery: false,
    frameSize: FRAME_SIZE,
    containerId: 'c',
    onError() {},
    ...options,
  });
  try {
    const session = await connection.openSession();
    if (declares) await declare(session);
    const stream = session.messages({ queue: 'q' }, { name: 'in', prefetch: 3 });
    await stream.ready();
    const deliveries = stream[Symbol.asyncIterator]();
    const publisher = await session.publisher({ exchange: 'x' }, { name: 'out' });
    const take = async (settlement) => {
      const { value: delivery } = await deliveries.next();
      delivery?.[settlement]();
      void [delivery?.redelivered, delivery?.message.toObject()];
    };
    await publisher.send({ body: 'small', key: 'a.b', messageId: 'm', headers: { n: 1, list: ['x'] } });
    await take('requeue');
    await take('accept');
    await publisher.send({ body: LARGE_BODY, key: 'a', priority: 1 });
    await take('accept');
    return await publisher.send({ body: 'lost', key: 'nowhere' }).catch((error) => error.code);
  } finally {
    await connection.close();
  }
}

/** One direction's frames. `opensTurn` marks those that came after the other side had spoken. */
async function record(url, protocol, wanted, declares) {
  const script = [];
  let speaker;
  const trace = ({ direction, frame }) => {
    if (direction === wanted) script.push({ frame, opensTurn: speaker !== wanted });
    speaker = direction;
  };
  assert.equal(await converse(url, { protocol, trace }, declares), 'UNROUTABLE');
  return script.map(({ frame, opensTurn }) => ({
    frame,
    opensTurn,
    bytes: frame.bytes ?? codecs[protocol].encodeFrame(frame),
  }));
}

const partOf = (frame) => ['method', 'performative', 'properties'].find((name) => name in frame);

/** Returns what makes damaged scripts: frames dropped, repeated, swapped, added, with other fields or other bytes, or in a burst. */
function damager(dice, protocol, script) {
  const is10 = protocol === '1.0';
  const all = script.map(({ bytes }) => bytes);
  const like = (body) =>
    is10 ? any.amqp10.composite(body.kind) : body.kind ? any.amqp091.method(body.kind) : any.amqp091.properties();
  const strangers = dice.sample(is10 ? any.amqp10.frame() : any.amqp091.frame(), 40);
  const payloads = is10 ? dice.sample(fc.array(any.amqp10.section()), 10).map(amqp10.encodeSections) : all;
  const encode = (frame) => codecs[protocol].encodeFrame(frame);

  const othersByKind = new Map();
  const isLarge = ({ length }) => length > FRAME_SIZE / 2;
  const largeAt = all.findIndex(isLarge);
  const largeMessage = all.slice(is10 ? largeAt : largeAt - 2, largeAt + 2);

  /** A broker that closes a session may have many messages on their way. */
  function withBurst({ bytes }) {
    const { channel } = script[largeAt].frame;
    const close = is10
      ? { type: 'amqp', channel, performative: { kind: 'end' } }
      : { type: 'method', channel, method: { kind: 'channel.close', replyCode: 404 } };
    const burst = Array(1 + dice.below(40)).fill(largeMessage);
    return Buffer.concat([bytes, ...(dice.below(2) ? [encode(close)] : []), ...burst.flat()]);
  }

  function withOtherField({ frame, bytes }) {
    const part = partOf(frame);
    if (part === undefined) return bytes;
    const { kind } = frame[part];
    if (!othersByKind.has(kind)) othersByKind.set(kind, dice.sample(like(frame[part]), 20));
    const other = dice.pick(othersByKind.get(kind));
    const name = dice.pick(Object.keys({ ...frame[part], ...other }));
    const value =
      typeof other[name] === 'number' ? Math.min(edgeNumber(dice), other[name]) : (other[name] ?? frame[part][name]);
    return encode({ ...frame, [part]: { ...frame[part], [name]: value } });
  }

  function withOtherPayload(step) {
    const { frame } = step;
    if (frame.payload === undefined) return withOtherField(step);
    return encode({ ...frame, payload: dice.below(4) ? mutate(dice, frame.payload, all) : dice.pick(payloads) });
  }

  const changes = [
    () => Buffer.alloc(0),
    ({ bytes }) => Buffer.concat([bytes, dice.pick([bytes, dice.pick(all)])]),
    () => dice.pick(all),
    ({ frame, bytes }) => Buffer.concat([encode({ ...dice.pick(strangers), channel: frame.channel ?? 0 }), bytes]),
    ({ bytes }) => mutateFrame(dice, protocol, bytes, all),
    withOtherField,
    withOtherField,
    withOtherPayload,
    (step) => (dice.below(3) ? withOtherPayload(step) : withBurst(step)),
  ];
  return () => {
    const damaged = [...script];
    for (let left = 1 + dice.below(3); left > 0; left--) {
      const at = dice.below(script.length);
      damaged[at] = { ...script[at], bytes: dice.pick(changes)(script[at]) };
    }
    return damaged;
  };
}

/** Writes all that was said at one go together, after giving the other side a few turns of the event loop. */
async function play(script, write, isOver) {
  const unsaid = [];
  for (const { bytes, opensTurn } of [...script, { opensTurn: true }]) {
    if (opensTurn) {
      const said = unsaid.length === 1 ? unsaid.pop() : Buffer.concat(unsaid.splice(0));
      if (said.length > 0) write(said);
      for (let turns = 4; turns > 0; turns--) await turn();
      if (isOver()) return;
    }
    unsaid.push(bytes);
  }
}

/** Resolves to all that the broker said, once it has hung up. */
async function playToBroker(script, url) {
  const { hostname: host, port } = new URL(url);
  const socket = createConnection({ host, port, noDelay: true });
  const heard = [];
  socket.on('data', (chunk) => heard.push(chunk)).on('error', () => {});
  const closed = new Promise((resolve) => socket.on('close', resolve));
  await play(
    script,
    (bytes) => socket.write(bytes),
    () => !socket.writable,
  );
  socket.end();
  await closed;
  return Buffer.concat(heard);
}

/** Resolves to how the client's side of the conversation ended. */
async function playToClient(dice, script, protocol, declares) {
  const socket = new MemorySocket();
  const ended = socket
    .serve(() => converse('amqp://127.0.0.1', { protocol }, declares))
    .catch((error) => {
      if (!(error instanceof AmqpError)) throw error;
      return error;
    });
  // Short reads cut frames anywhere. Long ones leave much unparsed behind a fault.
  const shortest = dice.pick([16, 512, Infinity, Infinity]);
  const longestRead = () => (shortest === Infinity || dice.below(8) === 0 ? Infinity : 1 + dice.below(shortest));
  await play(
    script,
    (bytes) => socket.receive(bytes, longestRead),
    () => !socket.isOpen,
  );
  socket.destroy();
  return ended;
}

export async function fuzzBroker(dice, protocol) {
  const broker = await startBroker();
  const script = await record(broker.url, protocol, 'out', true);
  assert((await playToBroker(script, broker.url)).includes(LARGE_BODY.slice(0, 99)), 'the recording does not play');
  const next = damager(dice, protocol, script);
  for (let done = 0; done < BROKER_CONVERSATIONS; done++) await playToBroker(next(), broker.url);
  const connection = await connect(broker.url, { protocol });
  const session = await connection.openSession();
  await session.declareQueue('afterwards');
  await (await session.publisher({ queue: 'afterwards' })).send({ body: 'still serving' });
  await connection.close();
  await broker.close();
  return BROKER_CONVERSATIONS;
}

export async function fuzzClient(dice, protocol) {
  const broker = await startBroker();
  await converse(broker.url, { protocol }, true);
  // On 1.0 the management links have random names, which a recording cannot answer to.
  const declares = protocol === '0-9-1';
  const script = await record(broker.url, protocol, 'in', declares);
  await broker.close();
  assert.equal(await playToClient(dice, script, protocol, declares), 'UNROUTABLE', 'the recording does not play');
  const next = damager(dice, protocol, script);
  for (let done = 0; done < CLIENT_CONVERSATIONS; done++) await playToClient(dice, next(), protocol, declares);
  return CLIENT_CONVERSATIONS;
}
