// The null peer: the far end of one run. It lives in the runner's process, and each driver has a process of its own.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import net from 'node:net';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import tls from 'node:tls';
import { receiveBare, sendBare } from '../bare-socket.js';
import { CACHE, execute } from '../clients.js';
import { bodyBytes, messagesOf } from '../messages.js';
import * as amqp10 from './amqp10.js';
import * as amqp091 from './amqp091.js';
import { Flood, Reel } from './flood.js';

let credentials;
function selfSigned() {
  if (credentials) return credentials;
  const [key, cert] = ['key.pem', 'cert.pem'].map((file) => join(CACHE, file));
  const request = 'req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=localhost -addext'.split(' ');
  execute('openssl', ...request, 'subjectAltName=DNS:localhost,IP:127.0.0.1', '-keyout', key, '-out', cert);
  credentials = { key: readFileSync(key, 'utf8'), cert: readFileSync(cert, 'utf8') };
  return credentials;
}

/** Answers once for each turn of the event loop, so that confirms and deliveries go out in batches. */
function serveAmqp(socket, protocol, shared) {
  const flood = new Flood(socket, shared.counts);
  const { onChunk, takeConfirms } = protocol.serve(socket, flood, shared);
  let due = false;
  function answer() {
    due = false;
    const confirms = takeConfirms();
    if (confirms.length > 0) socket.write(Buffer.concat(confirms));
    socket.uncork();
    if (!shared.spec.echo) flood.pump();
  }
  socket.on('data', (chunk) => {
    if (!due) {
      due = true;
      socket.cork();
      setImmediate(answer);
    }
    try {
      onChunk(chunk);
    } catch (error) {
      shared.faults.push(error);
      socket.destroy();
    }
  });
}

function serveBare(socket, spec, counts) {
  if (spec.job === 'consume') {
    sendBare(socket, spec, (count) => Object.assign(counts, { delivered: count, settled: count }));
  } else {
    const onBytes = receiveBare(socket, spec, (count) => Object.assign(counts, { confirmed: count }));
    socket.on('data', ({ length }) => onBytes(length));
  }
}

/** Says how the peer's counts contradict a driver that claims `total` messages, if they do. */
function contradiction({ job, isBare, window, sessions }, messages, counts, total) {
  if (['publish', 'send', 'request', 'call', 'sendLines'].includes(job)) {
    if (isBare ? counts.confirmed < total : counts.confirmed !== total) return `${counts.confirmed} were confirmed`;
    if (!isBare && counts.bytes < bodyBytes(messages, total)) return `only ${counts.bytes} bytes came`;
  }
  if (['consume', 'receive', 'request', 'retain', 'receiveLines'].includes(job)) {
    if (counts.delivered < total) return `only ${counts.delivered} were delivered`;
    // The last window may be unsettled, and in 1.0, where credit is apart from settling, the one before it.
    if (counts.settled < total - 2 * window * sessions) return `only ${counts.settled} were acknowledged`;
  }
  if (['connect', 'idle'].includes(job) && counts.sessions !== total) return `${counts.sessions} sessions were opened`;
}

export async function startNullPeer(spec) {
  const protocol = spec.protocol === '1.0' ? amqp10 : amqp091;
  const messages = messagesOf({ ...spec, size: spec.size ?? 0 });
  const counts = { sessions: 0, confirmed: 0, bytes: 0, delivered: 0, settled: 0 };
  const faults = [];
  const sockets = new Set();

  // Consumers whose names take the same room in a frame share a reel.
  const reels = new Map();
  function reelFor(form) {
    if (!reels.has(form)) reels.set(form, new Reel(messages, (message) => protocol.deliveryFrames(message, form)));
    return reels.get(form);
  }
  const sample = spec.isBare && reelFor(1);
  const wireSize = sample && Math.round(sample.bytes.length / sample.slots.length);

  function accept(socket) {
    sockets.add(socket);
    // Drivers exit without closing. One that leaves early is caught by its silence or its counts.
    socket.on('error', () => {}).on('close', () => sockets.delete(socket));
    socket.setNoDelay();
    if (wireSize) serveBare(socket, { ...spec, wireSize }, counts);
    else serveAmqp(socket, protocol, { spec, counts, faults, reelFor });
  }
  const server = spec.tls ? tls.createServer(selfSigned(), accept) : net.createServer(accept);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();

  return {
    spec: {
      port,
      url: `amqp${spec.tls ? 's' : ''}://guest:guest@127.0.0.1:${port}`,
      ca: spec.tls && selfSigned().cert,
      wireSize,
    },
    async check({ total }) {
      // The driver's last words may still be on their way.
      for (let tries = 0; tries < 50 && contradiction(spec, messages, counts, total); tries++) await setTimeout(10);
      const reason = contradiction(spec, messages, counts, total);
      if (reason) throw new Error(`the driver claims ${total}, but ${reason}`);
    },
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
      if (faults.length > 0) throw new Error(`the null peer objects: ${faults[0].message}`);
    },
  };
}
