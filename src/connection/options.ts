import { MAX_FRAME_SIZE } from '../codec/framing.js';
import { DIALECT_FIELDS } from '../dialects/index.js';
import { invalidArgument } from '../support/errors.js';
import { checkChoice, checkKeys, checkRange, checkTypes } from '../support/options.js';
import { MAX_TIMER } from '../support/waiting.js';
import type { ConnectOptions, Recovery } from './connect-options.js';
import { type BrokerUrl, isWebSocket, parseUrl, TLS_PARAMETERS } from './url.js';

const optionNames: (keyof ConnectOptions | 'onConnect')[] = [
  'protocol',
  'credentials',
  'mechanisms',
  'vhost',
  'hostname',
  'name',
  'containerId',
  'properties',
  'tls',
  'subprotocol',
  'stream',
  'heartbeat',
  'waitFor',
  'connectTimeout',
  'timeout',
  'frameSize',
  'channelMax',
  'maxMessageSize',
  'recovery',
  'dialect',
  'onConnect',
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
  name: string | undefined;
  heartbeat: number;
  connectTimeout: number;
  frameSize: number;
  channelMax: number;
  maxMessageSize: number;
  /** How many redirects led here from one of the user's URLs. */
  redirects: number;
}

export function settingsFor(text: string, options: ConnectOptions): Settings {
  checkKeys('connection options', options, optionNames, 'connection');
  checkChoice('protocol', options.protocol ?? '1.0', ['0-9-1', '1.0'], 'connection');
  checkKeys('the dialect', options.dialect ?? {}, DIALECT_FIELDS, 'connection');
  checkTypes(options, 'string', ['hostname', 'subprotocol'], 'connection');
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
  if (options.subprotocol !== undefined && !/^[\w!#$%&'*+.^`|~-]+$/.test(options.subprotocol)) {
    throw invalidArgument('subprotocol must be one word, such as amqp', 'connection');
  }
  // In a URL, 0 leaves the frame size to the broker.
  if (url.parameters.get('frame_max') === '0') url.parameters.delete('frame_max');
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
    redirects: 0,
    vhost: options.vhost ?? url.vhost,
    name: options.name ?? url.parameters.get('connection_name') ?? undefined,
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
