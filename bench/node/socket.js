import { once } from 'node:events';
import net from 'node:net';
import tls from 'node:tls';
import { receiveBare, sendBare } from '../bare-socket.js';
import { messagesOf } from '../messages.js';
import { Meter } from './meter.js';

const READ_BYTES = 256 << 10;

/** Memory that nothing has been read into, as a client needs if its bodies are to stay valid. */
function freshMemory() {
  let rest = Buffer.alloc(0);
  return {
    space: () => (rest = rest.length < READ_BYTES / 16 ? Buffer.allocUnsafeSlow(READ_BYTES) : rest),
    advance: (length) => (rest = rest.subarray(length)),
  };
}

/** What the application does with a JSON body, and no client can spare it. */
function parsing(spec, meter) {
  const bodies = messagesOf(spec).map(({ body }) => Buffer.from(body));
  return (count) => {
    for (let n = meter.count; n < count; n++) JSON.parse(bodies[n % bodies.length].toString());
  };
}

/** The limit for any Node client: it reads into one buffer over and over, and writes one that is ready-made. */
export async function moveBytes(spec) {
  const meter = new Meter(spec);
  const parse = spec.shape === 'json' ? parsing(spec, meter) : undefined;
  const fresh = spec.client === 'socket-fresh' ? freshMemory() : undefined;
  function onCount(count) {
    parse?.(count);
    meter.add(count - meter.count);
  }
  function callback(length) {
    fresh?.advance(length);
    onBytes(length);
  }
  const onread = spec.job === 'consume' && { buffer: fresh?.space ?? Buffer.alloc(READ_BYTES), callback };
  const socket = (spec.ca ? tls : net).connect({ host: '127.0.0.1', port: spec.port, ca: spec.ca, onread });
  const onBytes = receiveBare(socket, spec, onCount);
  await once(socket.setNoDelay(), spec.ca ? 'secureConnect' : 'connect');
  if (!onread) sendBare(socket, spec, onCount);
  return meter.run();
}
