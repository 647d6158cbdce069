/** The listening socket. It reads the protocol header of each client, and gives the socket to that protocol's connection. */
import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { PROTOCOL_HEADER as HEADER_10, SASL_HEADER } from '../codec/amqp10/frames.js';
import { PROTOCOL_HEADER as HEADER_091 } from '../codec/amqp091/frames.js';
import { causedBy } from '../support/errors.js';
import { Connection10 } from './amqp10/connection.js';
import { Connection091 } from './amqp091/connection.js';
import { type Connection, HANDSHAKE_MILLIS } from './connection.js';
import { type EncodedSnapshot, takeSnapshot } from './inspection.js';
import type { Settings } from './options.js';
import { refuse } from './refusals.js';
import { BrokerState } from './state.js';

/** What a `Broker` asks of its server. Every argument and result can be sent to another thread. */
export interface Controls {
  inspectQueue(name: string, vhost: string): EncodedSnapshot;
  advanceClock(millis: number): Promise<void>;
  cutConnections(): number;
  raiseAlarm(): void;
  clearAlarm(): void;
  close(): Promise<void>;
}

const LOOPBACK = '127.0.0.1';

export async function listen({
  port,
  memoryLimit,
  definitions,
}: Settings): Promise<{ url: string; controls: Controls }> {
  const broker = new BrokerState(memoryLimit, definitions);
  const clients = new Map<Socket, Connection | undefined>();
  const server = createServer({ noDelay: true }, (stream) => {
    clients.set(stream, undefined);
    stream.on('error', () => {}).on('close', () => clients.delete(stream));
    onProtocolHeader(stream, (bytes) => clients.set(stream, accept(broker, stream, bytes)));
  });
  try {
    await once(server.listen({ port, host: LOOPBACK, backlog: 4096 }), 'listening');
  } catch (error) {
    broker.clear();
    throw causedBy(error, 'INVALID_ARGUMENT', 'connection', `the broker cannot listen on port ${port}`);
  }

  const controls: Controls = {
    inspectQueue(name, vhostName) {
      const vhost = broker.vhosts.get(vhostName);
      if (vhost === undefined) throw refuse('NOT_FOUND', `vhost '${vhostName}' not found`);
      return takeSnapshot(vhost.findQueue(name), broker.clock.now());
    },
    advanceClock: (millis) => broker.clock.advance(millis),
    cutConnections() {
      const open = [...clients].filter(([stream]) => stream.writable);
      for (const [stream, connection] of open) connection === undefined ? stream.destroy() : connection.broken();
      return open.length;
    },
    raiseAlarm() {
      broker.memory.isAlarmRaised = true;
      for (const connection of clients.values()) connection?.alarmRaised();
    },
    clearAlarm: () => broker.memory.clearAlarm(),
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        for (const [stream, connection] of clients) connection === undefined ? stream.destroy() : connection.shutDown();
        broker.clear();
      }),
  };
  return { url: `amqp://${LOOPBACK}:${(server.address() as AddressInfo).port}`, controls };
}

/** Calls back with the header, and any bytes that came after it. */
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

function accept(broker: BrokerState, stream: Socket, bytes: Buffer): Connection | undefined {
  const header = bytes.subarray(0, HEADER_091.length);
  if (header.equals(HEADER_091)) return new Connection091(broker, stream).start(bytes);
  if (header.equals(SASL_HEADER) || header.equals(HEADER_10)) return new Connection10(broker, stream).start(bytes);
  // Both specifications answer an unsupported header with a supported one.
  stream.end(header[5] === 1 ? SASL_HEADER : HEADER_091, () => stream.destroy());
  return undefined;
}
