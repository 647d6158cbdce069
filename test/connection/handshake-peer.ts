import { once } from 'node:events';
import net from 'node:net';
import { onTestFinished } from 'vitest';
import { amqp10, amqp091, FrameDecoder } from '../../src/codec.js';

const method = (fields) => amqp091.encodeFrame({ type: 'method', channel: 0, method: fields });
export const sasl = (performative) => amqp10.encodeFrame({ type: 'sasl', channel: 0, performative });
const amqp = (performative) => amqp10.encodeFrame({ type: 'amqp', channel: 0, performative });

/** A broker's side of a handshake and a close: one answer for each thing that the client sends. */
export function answers(protocol, { mechanisms = ['PLAIN'], challenges = [], outcome = {} } = {}) {
  if (protocol === '0-9-1') {
    const start = { versionMajor: 0, versionMinor: 9, serverProperties: {}, locales: 'en_US' };
    return [
      method({ kind: 'connection.start', ...start, mechanisms: mechanisms.join(' ') }),
      ...challenges.map((challenge) => method({ kind: 'connection.secure', challenge: Buffer.from(challenge) })),
      method({ kind: 'connection.tune', channelMax: 10, frameMax: 8192, heartbeat: 0 }),
      Buffer.alloc(0),
      method({ kind: 'connection.open-ok' }),
      method({ kind: 'connection.close-ok' }),
    ];
  }
  return [
    Buffer.concat([amqp10.SASL_HEADER, sasl({ kind: 'sasl-mechanisms', saslServerMechanisms: mechanisms })]),
    ...challenges.map((challenge) => sasl({ kind: 'sasl-challenge', challenge: Buffer.from(challenge) })),
    sasl({ kind: 'sasl-outcome', code: 0, ...outcome }),
    amqp10.PROTOCOL_HEADER,
    amqp({ kind: 'open', containerId: 'peer' }),
    amqp({ kind: 'close' }),
  ];
}

/** Gives `script` to each client. Past its end the peer is silent, or with `hangUp` closes the socket. */
export async function startPeer(protocol, script, { hangUp = false, createServer = net.createServer } = {}) {
  const heard = [];
  const sockets = [];
  const server = createServer((socket) => {
    sockets.push(socket.on('error', () => {}));
    const decoder = new FrameDecoder(protocol);
    const left = [...script];
    socket.on('data', (chunk) => {
      for (const frame of decoder.push(chunk)) {
        heard.push(frame.method ?? frame.performative ?? frame);
        if (left.length > 0) socket.write(left.shift());
        else if (hangUp) socket.end();
      }
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return { heard, sockets, address: `127.0.0.1:${server.address().port}`, port: server.address().port };
}
