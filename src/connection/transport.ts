/** Gets a byte stream to the broker: TCP, TLS, WebSocket, or one that the user makes. */

import type { LookupAddress } from 'node:dns';
import { type EventEmitter, once } from 'node:events';
import net from 'node:net';
import type { Duplex } from 'node:stream';
import type { ConnectionOptions as TlsOptions } from 'node:tls';
import type { FrameReader } from '../frame-reader/frame-reader.js';
import { AmqpError, abortedError, asAmqpError, invalidArgument, messageOf } from '../support/errors.js';
import { checkChoice } from '../support/options.js';
import { noop, within } from '../support/waiting.js';
import { isSecure, type Settings } from './options.js';
import type { Sink } from './outbox.js';
import { hostAndPort, isWebSocket } from './url.js';

export interface Transport {
  stream: Duplex;
  sink: Sink;
}

/** Which of a host's addresses to dial, if that has been chosen. */
export interface Route {
  address: LookupAddress | undefined;
  /** TCP has connected. TLS and the handshake are still to come. */
  connected(): void;
}

/** Where a transport puts what it reads. Neither `advance` nor `push` may throw. */
export type ReadTarget = Pick<FrameReader, 'space' | 'advance' | 'push'>;

/** Artemis drops a connection that sends it a larger WebSocket message. */
const LARGEST_CHUNK = 64 * 1024;

export async function openTransport(
  settings: Settings,
  route: Route,
  target: ReadTarget,
  signal: AbortSignal,
): Promise<Transport> {
  const { url, options } = settings;
  const { host, port } = url;
  const reached = (emitter: EventEmitter, event: string): Promise<unknown> =>
    within({ doing: 'dialling', scope: 'connection', signal }, () => once(emitter, event));
  let stream: Duplex | undefined;
  try {
    const tls = isSecure(url) ? await tlsOptions(settings) : undefined;
    if (options.stream !== undefined) {
      stream = (await options.stream({ host, port }, signal)).on('error', noop);
      if (signal.aborted) throw abortedError(signal, 'connection');
      if (tls === undefined) return overForeignStream(stream, target);
      stream = (await import('node:tls')).connect({ host, ...tls, socket: stream }).on('error', noop);
      await reached(stream, 'secureConnect');
      return overForeignStream(stream, target);
    }
    if (isWebSocket(url)) {
      const { WebSocket, createWebSocketStream } = await import('ws');
      const address = `${url.scheme}://${hostAndPort(url)}${url.path}`;
      const socket = new WebSocket(address, options.subprotocol ?? 'amqp', {
        ...pinnedTo(route),
        ...(tls as object),
        perMessageDeflate: false,
        finishRequest: (request) => request.once('socket', (tcp) => tcp.once('connect', route.connected)).end(),
      });
      stream = createWebSocketStream(socket).on('error', noop);
      await reached(socket, 'open');
      return overForeignStream(stream, target);
    }
    const onread = {
      buffer: () => target.space(),
      callback: (count: number): boolean => {
        target.advance(count);
        return true;
      },
    };
    const socketOptions = { host, port, onread, ...pinnedTo(route), ...tls };
    const socket = tls === undefined ? net.connect(socketOptions) : (await import('node:tls')).connect(socketOptions);
    stream = socket.setNoDelay(true).on('error', noop).once('connect', route.connected);
    await reached(socket, tls === undefined ? 'connect' : 'secureConnect');
    return { stream, sink: socket };
  } catch (error) {
    stream?.destroy();
    throw dialError(error, hostAndPort(url));
  }
}

/** The socket keeps the host's name, which TLS and WebSocket need, and finds only this address for it. */
function pinnedTo({ address }: Route): { lookup?: net.LookupFunction } {
  if (address === undefined) return {};
  const lookup: net.LookupFunction = (_host, { all }, found) =>
    process.nextTick(() => (all ? found(null, [address]) : found(null, address.address, address.family)));
  return { lookup };
}

/** A stream that is not ours may keep the chunks that it is given, and may answer a write before the write returns. */
function overForeignStream(stream: Duplex, target: ReadTarget): Transport {
  stream.on('data', (chunk: Uint8Array) => process.nextTick(() => target.push(chunk)));
  stream.resume();
  const sink: Sink = {
    get writableLength() {
      return stream.writableLength;
    },
    write(chunk, written) {
      // Not in Buffer's pool, as it may be a login.
      const copy = Buffer.allocUnsafeSlow(chunk.length);
      chunk.copy(copy);
      let at = 0;
      for (; at + LARGEST_CHUNK < copy.length; at += LARGEST_CHUNK) stream.write(copy.subarray(at, at + LARGEST_CHUNK));
      return stream.write(copy.subarray(at), written);
    },
  };
  return { stream, sink };
}

async function tlsOptions({ url, options }: Settings): Promise<TlsOptions> {
  const { parameters, host } = url;
  const { readFile } = await import('node:fs/promises');
  const file = async (name: string): Promise<Buffer | undefined> => {
    const path = parameters.get(name);
    if (path === null) return undefined;
    return readFile(path).catch((error) =>
      Promise.reject(invalidArgument(`${name}: ${messageOf(error)}`, 'connection')),
    );
  };
  const verify = parameters.get('verify') ?? 'verify_peer';
  const serverName = parameters.get('server_name_indication') ?? host;
  const fromUrl: TlsOptions = {
    ca: await file('cacertfile'),
    cert: await file('certfile'),
    key: await file('keyfile'),
    passphrase: parameters.get('password') ?? undefined,
    rejectUnauthorized: checkChoice('verify', verify, ['verify_peer', 'verify_none'], 'connection') === 'verify_peer',
    // An address is not a legal server name.
    servername: serverName === 'disable' || net.isIP(serverName) !== 0 ? '' : serverName,
  };
  return {
    ...fromUrl,
    ...Object.fromEntries(Object.entries(options.tls ?? {}).filter(([, value]) => value !== undefined)),
  };
}

export function isTlsFault(error: unknown): boolean {
  return /CERT|SSL|TLS|UNABLE_TO_|EPROTO/.test(String((error as NodeJS.ErrnoException | undefined)?.code));
}

export function dialError(error: unknown, address: string): AmqpError {
  if (error instanceof AmqpError) return error;
  const cause = asAmqpError(error, 'CONNECT_FAILED', 'connection');
  const [code, what] = isTlsFault(error)
    ? (['TLS_FAILED', 'TLS failed with'] as const)
    : (['CONNECT_FAILED', 'could not reach'] as const);
  return new AmqpError(code, 'connection', `${what} ${address}: ${cause.message}`, { cause: error });
}
