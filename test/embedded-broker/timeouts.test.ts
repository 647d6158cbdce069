import { once } from 'node:events';
import { connect } from 'node:net';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { amqp10, amqp091 } from '../../src/codec.js';
import { ownBroker, PROTOCOLS } from './support.js';

const method = (kind, fields) => amqp091.encodeFrame({ type: 'method', channel: 0, method: { kind, ...fields } });

/** Each asks to hear from the broker every 60 s. */
const scripts = {
  '0-9-1': {
    header: amqp091.PROTOCOL_HEADER,
    rest: [
      method('connection.start-ok', { mechanism: 'PLAIN' }),
      method('connection.tune-ok', { heartbeat: 60 }),
      method('connection.open', { virtualHost: '/' }),
    ],
    heartbeat: amqp091.encodeFrame({ type: 'heartbeat', channel: 0 }),
  },
  '1.0': {
    header: amqp10.PROTOCOL_HEADER,
    rest: [
      amqp10.encodeFrame({
        type: 'amqp',
        channel: 0,
        performative: { kind: 'open', containerId: 'test', idleTimeOut: 60_000 },
      }),
    ],
    heartbeat: amqp10.encodeFrame({ type: 'heartbeat', channel: 0 }),
  },
};

/** A real socket to a broker whose timers run on a virtual clock. */
async function stage() {
  const port = Number(new URL((await ownBroker()).url).port);
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval'] });
  const socket = connect({ port, host: '127.0.0.1', noDelay: true });
  onTestFinished(() => {
    socket.destroy();
    vi.useRealTimers();
  });
  const heard = [];
  socket.on('data', (chunk) => heard.push(chunk));
  /** A round trip on another socket, by the end of which both sides have seen what was written before it. */
  const catchUp = async () => {
    await new Promise(setImmediate);
    await once(connect(port, '127.0.0.1').end('not AMQP').resume(), 'close');
  };
  await once(socket, 'connect');
  return {
    takeHeard: () => Buffer.concat(heard.splice(0)),
    async say(...parts) {
      await new Promise((written) => socket.write(Buffer.concat(parts), written));
      await catchUp();
    },
    async pass(millis) {
      vi.advanceTimersByTime(millis);
      await catchUp();
    },
    async expectDroppedAfter(least, most = least + 1) {
      await this.pass(least);
      expect(socket.readableEnded).toBe(false);
      const ended = once(socket, 'end');
      vi.advanceTimersByTime(most - least);
      await ended;
    },
  };
}

test.each(['', 'AMQP'])('a client that has sent only %j is dropped after 10 s', async (text) => {
  const client = await stage();
  await client.say(Buffer.from(text));
  await client.expectDroppedAfter(9999);
});

describe.each(PROTOCOLS)('over %s', (protocol) => {
  const { header, rest, heartbeat } = scripts[protocol];

  test('a handshake that is not over 10 s after its header is dropped', async () => {
    const client = await stage();
    await client.say();
    await client.pass(9000);
    await client.say(header, ...rest.slice(0, -1));
    await client.expectDroppedAfter(9999);
  });

  test('heartbeats go both ways, and a client that misses two is dropped', async () => {
    const client = await stage();
    await client.say(header, ...rest);
    for (let minute = 0; minute < 5; minute++) {
      client.takeHeard();
      await client.pass(60_000);
      expect(client.takeHeard().subarray(0, heartbeat.length)).toEqual(heartbeat);
      await client.say(heartbeat);
    }
    // Silence is noticed at a tick, of 15 s.
    await client.expectDroppedAfter(120_000, 135_000);
  });
});
