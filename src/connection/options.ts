import type { Duplex } from 'node:stream';
import type { ConnectionOptions as TlsOptions } from 'node:tls';
import type { Recovery } from '../client/host.js';
import { MAX_FRAME_SIZE } from '../codec/framing.js';
import type { Protocol } from '../codec/message.js';
import type { Table } from '../codec/values.js';
import { type AmqpError, invalidArgument } from '../support/errors.js';
import { checkChoice, checkKeys, checkRange } from '../support/options.js';
import { MAX_TIMER } from '../support/waiting.js';
import type { Credentials, Mechanism } from './sasl.js';
import type { TraceEvent } from './trace.js';
import { type BrokerUrl, isWebSocket, parseUrl, TLS_PARAMETERS } from './url.js';

export type ConnectionState = 'open' | 'recovering' | 'closing' | 'closed';

/** An option wins over the same thing in the URL. Times are in milliseconds, but for `heartbeat`. */
export interface ConnectOptions<P extends Protocol = Protocol> {
  /** Left out, it is negotiated, 0-9-1 first. */
  protocol?: P | undefined;
  /** A callback is asked before each dial, and again before what it gave expires. */
  credentials?: Credentials | (() => Credentials | Promise<Credentials>) | undefined;
  /** The SASL mechanisms to try, in order. On 1.0, an empty list skips SASL. */
  mechanisms?: readonly ('PLAIN' | 'ANONYMOUS' | 'EXTERNAL' | Mechanism)[] | undefined;
  vhost?: string | undefined;
  /** Shown in the broker's list of connections. */
  name?: string | undefined;
  /** 1.0: identifies this client, and so its durable subscriptions. Random unless told. */
  containerId?: string | undefined;
  /** Told to the broker on opening. */
  properties?: Table | undefined;
  /** For `amqps://` and `wss://`. */
  tls?: TlsOptions | undefined;
  /** Makes the stream to talk over, in place of dialling. `amqps://` puts TLS on top. Called for each dial. */
  stream?: ((to: { host: string; port: number }, signal: AbortSignal) => Duplex | Promise<Duplex>) | undefined;
  /** Seconds. A peer that is silent for twice this is dead. 30 unless told; 0 turns it off. */
  heartbeat?: number | undefined;
  /** For dialling and the handshake, for each URL. 10 s unless told. */
  connectTimeout?: number | undefined;
  /** For each call that waits on the broker, other than a send. 30 s unless told. */
  timeout?: number | undefined;
  /** 128 KiB unless told, or the broker's limit if that is lower. */
  frameSize?: number | undefined;
  channelMax?: number | undefined;
  /** The largest message to receive. 128 MiB unless told. */
  maxMessageSize?: number | undefined;
  recovery?: boolean | Partial<Recovery> | undefined;
  /** Hears of breaks, failed handlers and whatever else has no caller to reject. Left out, they are process warnings. */
  onError?: ((error: AmqpError) => void) | undefined;
  onStateChange?: ((state: ConnectionState, error: AmqpError | undefined) => void) | undefined;
  /** 0-9-1: the broker has raised a resource alarm, or, with no reason, lifted it. */
  onBlocked?: ((reason: string | undefined) => void) | undefined;
  /** Hears of every frame, in and out, with secrets blanked. */
  trace?: ((event: TraceEvent) => void) | undefined;
  /** Abandons the first connecting. */
  signal?: AbortSignal | undefined;
}

const optionNames: (keyof ConnectOptions)[] = [
  'protocol',
  'credentials',
  'mechanisms',
  'vhost',
  'name',
  'containerId',
  'properties',
  'tls',
  'stream',
  'heartbeat',
  'connectTimeout',
  'timeout',
  'frameSize',
  'channelMax',
  'maxMessageSize',
  'recovery',
  'onError',
  'onStateChange',
  'onBlocked',
  'trace',
  'signal',
];

/** One URL with the options, checked and with the defaults filled in. */
export interface Settings {
  url: BrokerUrl;
  options: ConnectOptions;
  vhost: string | undefined;
  heartbeat: number;
  connectTimeout: number;
  frameSize: number;
  channelMax: number;
  maxMessageSize: number;
}

export function settingsFor(text: string, options: ConnectOptions): Settings {
  checkKeys('connection options', options, optionNames, 'connection');
  checkChoice('protocol', options.protocol ?? '1.0', ['0-9-1', '1.0'], 'connection');
  const url = parseUrl(text);
  const usesTls = options.tls !== undefined || TLS_PARAMETERS.some((name) => url.parameters.has(name));
  if (usesTls && !isSecure(url)) {
    throw invalidArgument(
      `TLS settings were given, but ${url.scheme}:// is not encrypted; use ${url.scheme}s://`,
      'connection',
    );
  }
  if (options.stream !== undefined && isWebSocket(url)) {
    throw invalidArgument('a stream of your own carries AMQP itself; use amqp:// or amqps:// with it', 'connection');
  }
  const number = (
    name: keyof ConnectOptions,
    parameter: string,
    fallback: number,
    least: number,
    most: number,
  ): number => {
    const given = url.parameters.get(parameter);
    const value = options[name] ?? (given === null ? fallback : Number(given || Number.NaN));
    return checkRange(options[name] === undefined ? parameter : name, value as number, least, most, 'connection');
  };
  return {
    url,
    options,
    vhost: options.vhost ?? url.vhost,
    heartbeat: number('heartbeat', 'heartbeat', 30, 0, 65_535),
    connectTimeout: number('connectTimeout', 'connection_timeout', 10_000, 1, MAX_TIMER),
    frameSize: number('frameSize', 'frame_max', 128 * 1024, 512, MAX_FRAME_SIZE),
    channelMax: number('channelMax', 'channel_max', 65_535, 0, 65_535) || 65_535,
    maxMessageSize: checkRange('maxMessageSize', options.maxMessageSize ?? 128 * 2 ** 20, 0, 2 ** 30, 'connection'),
  };
}

export function isSecure({ scheme }: BrokerUrl): boolean {
  return scheme === 'amqps' || scheme === 'wss';
}

export function timeoutOf({ timeout = 30_000 }: ConnectOptions): number {
  return checkRange('timeout', timeout, 1, MAX_TIMER, 'connection');
}

export function recoveryOf({ recovery = true }: ConnectOptions): Recovery | undefined {
  if (recovery === false) return undefined;
  const given = recovery === true ? {} : recovery;
  checkKeys('recovery', given, ['minDelay', 'maxDelay', 'sendTimeout', 'refusalTimeout'], 'connection');
  const { minDelay = 100, maxDelay = Math.max(minDelay, 5000), sendTimeout = 60_000, refusalTimeout = 300_000 } = given;
  return {
    minDelay: checkRange('minDelay', minDelay, 1, MAX_TIMER, 'connection'),
    maxDelay: checkRange('maxDelay', maxDelay, 1, MAX_TIMER, 'connection'),
    sendTimeout: checkRange('sendTimeout', sendTimeout, 0, MAX_TIMER, 'connection'),
    refusalTimeout:
      refusalTimeout === Infinity ? Infinity : checkRange('refusalTimeout', refusalTimeout, 0, MAX_TIMER, 'connection'),
  };
}
