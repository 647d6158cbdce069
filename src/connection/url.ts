import { type AmqpError, invalidArgument } from '../support/errors.js';

const defaultPorts = { amqp: 5672, amqps: 5671, ws: 80, wss: 443 };

export interface BrokerUrl {
  scheme: keyof typeof defaultPorts;
  host: string;
  port: number;
  username: string | undefined;
  password: string | undefined;
  /** Absent for the broker's default. */
  vhost: string | undefined;
  /** For WebSocket: the path, with the parameters that are not ours. */
  path: string;
  parameters: URLSearchParams;
}

export const TLS_PARAMETERS = ['cacertfile', 'certfile', 'keyfile', 'password', 'verify', 'server_name_indication'];
const PARAMETERS = [
  ...['heartbeat', 'connection_timeout', 'channel_max', 'frame_max', 'auth_mechanism', 'connection_name', 'locale'],
  ...TLS_PARAMETERS,
];
/** How amqplib and other Node clients spell the same. */
const ALIASES = new Map([
  ['frameMax', 'frame_max'],
  ['channelMax', 'channel_max'],
  ['name', 'connection_name'],
]);

/** No part of a bad URL is quoted, as there is no telling which part is the password. */
function bad(problem: string): AmqpError {
  return invalidArgument(`the broker URL ${problem}`, 'connection');
}

function unescaped(part: string, text: string | undefined): string | undefined {
  try {
    return text === undefined ? undefined : decodeURIComponent(text);
  } catch {
    throw bad(`has a stray % in its ${part}; write it as %25`);
  }
}

/** By hand, because `URL` refuses `amqp://:5673` and cannot tell an empty password from none. */
export function parseUrl(text: string): BrokerUrl {
  if (typeof text !== 'string') throw bad('must be a string');
  const [, prefix, authority = '', path = '', query = ''] =
    /^(\w+):\/\/([^/?]*)([^?]*)\??(.*)$/s.exec(text.trim()) ?? [];
  const scheme = prefix?.toLowerCase() ?? '';
  if (!isScheme(scheme)) throw bad('must start with amqp://, amqps://, ws:// or wss://');
  if (text.includes('#')) throw bad('holds a raw #; in a password or any other part, write it as %23');
  if (`${path}${query}`.includes('@')) {
    throw bad('has an @ after a / or a ?; in a password or a vhost, write these as %40, %2F and %3F');
  }
  const at = authority.lastIndexOf('@');
  const [, username, password] = at < 0 ? [] : (/^([^:]*)(?::(.*))?$/s.exec(authority.slice(0, at)) ?? []);
  const [, host, port] = /^(\[[\da-f:.]+\]|[^\s:[\]]*)(?::(\d{0,5}))?$/i.exec(authority.slice(at + 1)) ?? [];
  if (host === undefined || (port && (Number(port) < 1 || Number(port) > 65_535))) {
    throw bad('needs a host, and a port from 1 to 65535 if it has one');
  }
  const hasPath = isWebSocket({ scheme });
  // A + is a space only in forms; here it may be part of a passphrase or a path.
  const parameters = new URLSearchParams(query.replaceAll('+', '%2B'));
  // On a WebSocket URL these names may well be the server's own.
  const aliases = hasPath ? [] : [...ALIASES].filter(([alias]) => parameters.has(alias));
  for (const [alias, name] of aliases) parameters.append(name, parameters.get(alias) as string);
  const known = [...PARAMETERS.filter((name) => !hasPath || name !== 'locale'), ...aliases.map(([alias]) => alias)];
  const foreign = query.split('&').filter((pair) => pair !== '' && !known.includes(pair.split('=')[0] as string));
  if (!hasPath && foreign.length > 0) throw bad(`has a parameter other than ${PARAMETERS.join(', ')}`);
  return {
    scheme,
    host: unescaped('host', host.replace(/^\[|\]$/g, '')) || 'localhost',
    port: port ? Number(port) : defaultPorts[scheme],
    username: unescaped('user name', username),
    password: unescaped('password', password),
    vhost: hasPath ? undefined : unescaped('vhost', path.slice(1)) || undefined,
    path: hasPath ? `${path || '/'}${foreign.length > 0 ? '?' : ''}${foreign.join('&')}` : '',
    parameters,
  };
}

export function isScheme(name: string): name is BrokerUrl['scheme'] {
  return Object.hasOwn(defaultPorts, name);
}

export function isWebSocket({ scheme }: Pick<BrokerUrl, 'scheme'>): boolean {
  return scheme === 'ws' || scheme === 'wss';
}

export function hostAndPort({ host, port }: BrokerUrl): string {
  return `${host.includes(':') ? `[${host}]` : host}:${port}`;
}

export function describeUrl(url: BrokerUrl): string {
  const user = url.username ? `${encodeURIComponent(url.username)}@` : '';
  const path = url.vhost === undefined ? url.path.split('?')[0] : `/${encodeURIComponent(url.vhost)}`;
  return `${url.scheme}://${user}${hostAndPort(url)}${path}`;
}

/** The URL without its password and parameters, fit to be shown. */
export function redactUrl(url: string): string {
  try {
    return describeUrl(parseUrl(url));
  } catch {
    return '(an invalid URL)';
  }
}
