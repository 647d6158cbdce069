import { inspect } from 'node:util';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { settingsFor } from '../../src/connection/options.js';
import { parseUrl, redactUrl } from '../../src/connection/url.js';

const nobody = { username: undefined, password: undefined };

test.each([
  ['amqp://us%3Aer:p%40%23%25%C3%A9@127.0.0.1/v%2Fh', { username: 'us:er', password: 'p@#%é', vhost: 'v/h' }],
  ['amqp://broker/', { ...nobody, host: 'broker', port: 5672, vhost: undefined }],
  ['amqp://broker/%2f', { vhost: '/' }],
  ['amqp://broker//', { vhost: '/' }],
  ['amqp://broker//blue/a', { vhost: '/blue/a' }],
  ['ws://broker/?name=n&locale=de', { path: '/?name=n&locale=de' }],
  ['amqp://', { host: 'localhost', port: 5672 }],
  ['amqp://:10000', { host: 'localhost', port: 10_000 }],
  ['amqp://user@', { username: 'user', password: undefined }],
  ['amqp://:@', { username: '', password: '' }],
  ['amqp://u:p@ss:+@broker', { password: 'p@ss:+', host: 'broker' }],
  ['amqps://[::1]', { host: '::1', port: 5671 }],
  ['\ufeff AMQPS://broker:1 \r\n', { scheme: 'amqps', host: 'broker', port: 1 }],
  ['ws://broker', { port: 80, path: '/' }],
  ['wss://broker/a/b?token=x&heartbeat=5', { port: 443, path: '/a/b?token=x', vhost: undefined }],
])('reads %j', (url, parts) => {
  expect(parseUrl(url)).toMatchObject(parts);
});

test('any escaped user, password and vhost come back as they were', () => {
  const text = fc.string({ unit: 'grapheme', minLength: 1 });
  fc.assert(
    fc.property(text, text, text, (username, password, vhost) => {
      const [u, p, v] = [username, password, vhost].map(encodeURIComponent);
      expect(parseUrl(`amqp://${u}:${p}@broker/${v}`)).toMatchObject({ username, password, vhost, host: 'broker' });
    }),
  );
});

test('a + in a parameter is a +', () => {
  expect(parseUrl('amqps://broker?password=a+b%20c').parameters.get('password')).toBe('a+b c');
});

test.each([
  ['amqp://u:hunter2#@broker', '%23'],
  ['amqp://u:hunter2/x@broker', '%2F'],
  ['amqp://u:12?hunter2@broker', '%3F'],
  ['amqp://u:hunter2%@broker', '%25'],
  ['amqp://u:hunter2', 'port'],
  ['amqp://u:hunter2@broker:65536', 'port'],
  ['amqp://u:hunter2@broker?heartbeet=1', 'heartbeat'],
  ['amqp://u:hunter2@broker?heartbeat=soon', 'whole number'],
  ['amqp://u:hunter2@broker?heartbeat=', 'whole number'],
  ['amqp://u:hunter2@broker?verify=verify_peer', 'not encrypted'],
  ['ws://broker?keyfile=k&password=hunter2', 'not encrypted'],
  ['http://u:hunter2@broker', 'amqp://'],
  ['u:hunter2@broker', 'amqp://'],
])('refuses %s, naming the cause and not the password', async (url, cause) => {
  const error = await (async () => settingsFor(url, {}))().catch((thrown) => thrown);
  expect(error).toMatchObject({ code: 'INVALID_ARGUMENT', message: expect.stringContaining(cause) });
  expect(inspect(error) + redactUrl(url)).not.toContain('hunter2');
});

test('an option wins over the URL, and the URL over the default', () => {
  const url = 'amqp://broker/blue?heartbeat=5&connection_timeout=250&channel_max=0';
  const fromUrl = { heartbeat: 5, connectTimeout: 250, channelMax: 65_535, frameSize: 131_072, vhost: 'blue' };
  expect(settingsFor(url, {})).toMatchObject(fromUrl);
  expect(settingsFor(url, { heartbeat: 0, vhost: 'red' })).toMatchObject({ heartbeat: 0, vhost: 'red' });
});

test('parameters may be spelt as amqplib and amqp-client spell them', () => {
  const settings = settingsFor('amqp://broker?frameMax=0x2000&channelMax=7&locale=en_US&name=billing', {});
  expect(settings).toMatchObject({ frameSize: 8192, channelMax: 7, name: 'billing' });
  expect(settingsFor('amqp://broker?frameMax=0', {}).frameSize).toBe(131_072);
});

test('a redacted URL has neither password nor parameters', () => {
  expect(redactUrl('amqps://me:secret@broker/v%2Fh?password=secret')).toBe('amqps://me@broker:5671/v%2Fh');
  expect(redactUrl('wss://broker/path?token=secret')).toBe('wss://broker:443/path');
});
