import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { PROTOCOL_HEADER as HEADER_10, SASL_HEADER } from '../codec/amqp10/frames.js';
import { PROTOCOL_HEADER as HEADER_091 } from '../codec/amqp091/frames.js';
import { causedBy } from '../support/errors.js';
import { Peer10 } from './amqp10/peer.js';
import { Peer091 } from './amqp091/peer.js';
import { Clock } from './clock.js';
import { Host } from './host.js';
import { type EncodedSnapshot, takeSnapshot } from './inspection.js';
import { Memory } from './memory.js';
import type { Settings } from './options.js';
import { HANDSHAKE_MILLIS, type Peer } from './peer.js';

/** What a `Broker` asks of its server. Every argument and result can be sent to another thread. */
export interface Controls {
  inspectQueue(name: string): EncodedSnapshot;
  advanceClock(millis: number): Promise<void>;
  close(): Promise<void>;
}

const LOOPBACK = '127.0.0.1';

export async function listen({ port, memoryLimit }: Settings): Promise<{ url: string; controls: Controls }> {
  const clock = new Clock();
  const host = new Host(new Memory(memoryLimit), clock);
  const clients = new Map<Socket, Peer | undefined>();
  const server = createServer({ noDelay: true }, (stream) => {
    clients.set(stream, undefined);
    stream.on('error', () => {}).on('close', () => clients.delete(stream));
    onProtocolHeader(stream, (bytes) => clients.set(stream, welcome(host, stream, bytes)));
  });
  try {
    await once(server.listen({ port, host: LOOPBACK, backlog: 4096 }), 'listening');
  } catch (error) {
    throw causedBy(error, 'INVALID_ARGUMENT', 'connection', `the broker cannot listen on port ${port}`);
  }

  const controls: Controls = {
    inspectQueue: (name) => takeSnapshot(host.findQueue(name), clock.now()),
    advanceClock: (millis) => clock.advance(millis),
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        for (const [stream, peer] of clients) peer === undefined ? stream.destroy() : peer.shutDown();
        host.clear();
      }),
  };
  return { url: `amqp://${LOOPBACK}:${(server.address() as AddressInfo).port}`, controls };
}

/** Calls back with the header, and whatever came on its heels. */
function onProtocolHeader(stream: Socket, arrived: (bytes: Buffer) => void): void {
  const timer = setTimeout(() => stream.destroy(), HANDSHAKE_MILLIS);
  let bytes = Buffer.alloc(0);
  const gather = (chunk: Buffer): void => {
    bytes = Buffer.concat([bytes, chunk]);
    if (bytes.length < HEADER_091.length) return;
    clearTimeout(timer);
    stream.off('data', gather);
    arrived(bytes);
  };
  stream.on('data', gather).on('close', () => clearTimeout(timer));
}

function welcome(host: Host, stream: Socket, bytes: Buffer): Peer | undefined {
  const header = bytes.subarray(0, HEADER_091.length);
  if (header.equals(HEADER_091)) return new Peer091(host, stream).start(bytes);
  if (header.equals(SASL_HEADER) || header.equals(HEADER_10)) return new Peer10(host, stream).start(bytes);
  // Both specifications answer a header that is not spoken with one that is.
  stream.end(header[5] === 1 ? SASL_HEADER : HEADER_091, () => stream.destroy());
  return undefined;
}
