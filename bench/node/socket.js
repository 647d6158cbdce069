import { once } from 'node:events';
import net from 'node:net';
import tls from 'node:tls';
import { receiveBare, sendBare } from '../bare-socket.js';
import { Meter } from './meter.js';

/** The limit for any Node client: it reads into one buffer over and over, and writes one that is ready-made. */
export async function moveBytes(spec) {
  const meter = new Meter(spec);
  const onCount = (count) => meter.add(count - meter.count);
  const onread = spec.job === 'consume' && { buffer: Buffer.alloc(256 << 10), callback: (length) => onBytes(length) };
  const socket = (spec.ca ? tls : net).connect({ host: '127.0.0.1', port: spec.port, ca: spec.ca, onread });
  const onBytes = receiveBare(socket, spec, onCount);
  await once(socket.setNoDelay(), spec.ca ? 'secureConnect' : 'connect');
  if (!onread) sendBare(socket, spec, onCount);
  return meter.run();
}
