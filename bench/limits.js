// How soon a client with a small heap refuses what is past its limits, from the peer's write to the typed error.
// Run it as `node --max-old-space-size=128 bench/limits.js [--json]`.
import { once } from 'node:events';
import { createServer } from 'node:net';
import { connect } from 'amqpwire';
import { amqp10, amqp091, FrameDecoder, MAX_ELEMENTS } from 'amqpwire/codec';

const FRAME_SIZE = 4 * 2 ** 20;
const hex = (text) => Buffer.from(text.replaceAll(' ', ''), 'hex');
const u32 = (number) => hex(number.toString(16).padStart(8, '0'));
const join = (...parts) => Buffer.concat(parts);
const repeated = (unit, count) => Buffer.alloc(unit.length * count, unit);

/** `level` is the start of a container, with its size in bytes 1 to 4. Each holds the next. */
function nested(level, depth, innermost) {
  const bytes = join(repeated(level, depth), innermost);
  for (let at = 0; at < level.length * depth; at += level.length) bytes.writeUInt32BE(bytes.length - at - 5, at + 1);
  return bytes;
}

const method = (channel, kind, fields) => amqp091.encodeFrame({ type: 'method', channel, method: { ...fields, kind } });
const frame091 = (type, channel, payload) => join(Buffer.of(type, 0, channel), u32(payload.length), payload, hex('ce'));
const tableOf = (value) => join(u32(value.length + 2), hex('01 6b'), value);
const listOf091 = (unit, count) => join(hex('41'), u32(unit.length * count), repeated(unit, count));

const performative = (fields, payload, type = 'amqp') =>
  amqp10.encodeFrame({ type, channel: 0, performative: fields, payload });
const frame10 = (body) => join(u32(body.length + 8), hex('02 00 0000'), body);
const compound = (code, count, content) => join(hex(code), u32(content.length + 4), u32(count), content);
const mapOf = (value) => compound('d1', 2, join(hex('a1 01 6b'), value));

const protocols = {
  '0-9-1': {
    answer({ type, channel, method: asked }) {
      if (type === 'protocol-header') return method(0, 'connection.start', { mechanisms: 'PLAIN' });
      if (asked?.kind === 'connection.start-ok') return method(0, 'connection.tune', {});
      return `${asked?.kind}-ok` in amqp091.methods ? method(channel, `${asked.kind}-ok`, asked) : undefined;
    },
    hugeFrame: hex('01 0000 ffffffff 00'),
    inFrame: (value) => frame091(1, 0, join(hex('000a 000a 00 09'), tableOf(value), Buffer.alloc(8))),
    inMessage: (value) =>
      join(
        method(1, 'basic.deliver', { consumerTag: 'in', deliveryTag: 1 }),
        frame091(2, 1, join(hex('003c 0000 0000000000000000 2000'), tableOf(value))),
      ),
    // Arrays have no count here, only a size.
    empties: hex('41 ffffffff 56'),
    nesting: nested(hex('41 00000000'), 100_000, hex('56')),
    costliest: listOf091(hex('46 00000004 01 61 42 01'), MAX_ELEMENTS / 2 - 2),
  },
  '1.0': {
    answer({ bytes, performative: asked }) {
      if (bytes?.equals(amqp10.PROTOCOL_HEADER)) return bytes;
      if (asked?.kind === 'begin') return performative({ ...asked, remoteChannel: 0 });
      if (asked?.kind === 'attach') return performative({ ...asked, role: amqp10.SENDER });
      return ['open', 'detach', 'end', 'close'].includes(asked?.kind) ? performative(asked) : undefined;
    },
    hugeFrame: hex('ffffffff 02 00 0000'),
    inFrame: (value) =>
      frame10(join(hex('00 5313'), compound('d0', 11, join(hex('43434343 404040404040'), mapOf(value))))),
    inMessage: (value) =>
      performative({ kind: 'transfer', handle: 0, deliveryId: 0 }, join(hex('00 5374'), mapOf(value))),
    empties: hex('f0 00000005 ffffffff 40'),
    nesting: nested(hex('d0 00000000 00000001'), 100_000, hex('40')),
    costliest: compound('d0', MAX_ELEMENTS / 2 - 2, repeated(hex('c0 03 01 50 01'), MAX_ELEMENTS / 2 - 2)),
  },
};

async function measure(protocol, bytes) {
  const server = createServer({ noDelay: true }, (socket) => {
    const decoder = new FrameDecoder(protocol);
    socket.on('error', () => {});
    socket.on('data', (chunk) => {
      for (const frame of decoder.push(chunk)) socket.write(protocols[protocol].answer(frame) ?? '');
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const mechanisms = protocol === '1.0' ? [] : undefined;
  const options = { protocol, mechanisms, frameSize: FRAME_SIZE, recovery: false, onError() {} };
  const [[socket], connection] = await Promise.all([
    once(server, 'connection'),
    connect(`amqp://127.0.0.1:${server.address().port}`, options),
  ]);
  const deliveries = (await connection.openSession()).messages({ queue: 'q' }, { name: 'in' });
  await deliveries.ready();
  const start = performance.now();
  socket.write(bytes);
  let result = 'decoded';
  try {
    const { value } = await deliveries[Symbol.asyncIterator]().next();
    void value.message.headers;
  } catch (error) {
    result = `${error.name} ${error.code}`;
  }
  const row = { result, connection: connection.state, millis: Number((performance.now() - start).toFixed(1)) };
  await connection.close({ timeout: 0 });
  server.close();
  return row;
}

const rows = {};
for (const [protocol, { hugeFrame, inFrame, inMessage, empties, nesting, costliest }] of Object.entries(protocols)) {
  const inputs = {
    'a 4 GiB frame': hugeFrame,
    'four billion elements in a frame': inFrame(empties),
    '100,000 nested lists in a frame': inFrame(nesting),
    'four billion elements in a message': inMessage(empties),
    '100,000 nested lists in a message': inMessage(nesting),
    'the most containers that are allowed': inMessage(costliest),
  };
  for (const [name, bytes] of Object.entries(inputs)) rows[`${protocol}: ${name}`] = await measure(protocol, bytes);
}
if (process.argv.includes('--json')) console.log(JSON.stringify(rows));
else console.table(rows);
