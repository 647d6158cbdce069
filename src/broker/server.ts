import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { PROTOCOL_HEADER as HEADER_10, SASL_HEADER } from '../codec/amqp10/frames.js';
import { PROTOCOL_HEADER as HEADER_091 } from '../codec/amqp091/frames.js';
import { causedBy } from '../errors.js';
import { Peer10 } from './amqp10/peer.js';
import { Peer091 } from './amqp091/peer.js';
import { Host } from './host.js';
import { Memory } from './memory.js';
import { type BrokerOptions, settingsOf } from './options.js';
import { HANDSHAKE_MILLIS, type Peer } from './peer.js';

export interface Broker extends AsyncDisposable {
  readonly url: string;
  /** Tells every client that the broker is shutting down, and forgets every message. */
  close(): Promise<void>;
}

const LOOPBACK = '127.0.0.1';

/** An in-memory broker on loopback, which speaks both protocols on one port. */
export async function startBroker(options: BrokerOptions = {}): Promise<Broker> {
  const { port, memoryLimit } = settingsOf(options);
  const host = new Host(new Memory(memoryLimit));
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

  let closed: Promise<void> | undefined;
  const close = (): Promise<void> => {
    closed ??= new Promise((resolve) => {
      server.close(() => resolve());
      for (const [stream, peer] of clients) peer === undefined ? stream.destroy() : peer.shutDown();
      host.clear();
    });
    return closed;
  };
  return { url: `amqp://${LOOPBACK}:${(server.address() as AddressInfo).port}`, close, [Symbol.asyncDispose]: close };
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
