/** One name with several addresses, all of them on loopback. */
import dns from 'node:dns';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { startBroker } from '../../src/broker/index.js';
import { raceAddresses } from '../../src/connection/addresses.js';
import { settingsFor } from '../../src/connection/options.js';
import { AmqpError, connect } from '../../src/index.js';
import { useVirtualClock, watch } from '../support/scripted-peer.js';

function resolveTo(...addresses) {
  const found = addresses.map((address) => ({ address, family: 4 }));
  const spy = vi.spyOn(dns, 'lookup').mockImplementation((_host, _options, done) => done(null, found));
  onTestFinished(() => spy.mockRestore());
}

// Only Linux has a second loopback address as it comes.
it.runIf(process.platform === 'linux').each([
  ['hangs up', (socket) => socket.destroy()],
  ['says nothing', (socket) => socket.resume()],
  ['speaks HTTP', (socket) => socket.resume().end('HTTP/1.1 400 Bad Request\r\n\r\n')],
])('connects to the second address when the first accepts TCP and %s', async (_what, greet) => {
  const broker = await startBroker();
  onTestFinished(() => broker.close());
  const { port } = new URL(broker.url);
  const first = createServer((socket) => greet(socket.on('error', () => {}))).listen(port, '127.0.0.2');
  onTestFinished(() => void first.close());
  await once(first, 'listening');
  resolveTo('127.0.0.2', '127.0.0.1');
  await using connection = await connect(`amqp://broker.test:${port}`, { connectTimeout: 3000 });
  expect(connection.broker.kind).toBe('amqpwire');
});

describe('on a virtual clock', () => {
  /** Each address ends, after so many milliseconds, in success or in the error with that code. */
  async function race(...plans) {
    useVirtualClock();
    resolveTo(...plans.map((_, index) => `127.0.0.${index + 1}`));
    const stops = [];
    const attempt = (_route, stop) => {
      const index = stops.push(stop) - 1;
      const [millis, code] = plans[index];
      const end = (resolve, reject) => (code ? reject(new AmqpError(code, 'connection', code)) : resolve(index));
      return new Promise((resolve, reject) => setTimeout(end, millis, resolve, reject));
    };
    const discarded = [];
    const settings = settingsFor('amqp://broker.test', {});
    const raced = watch(raceAddresses(settings, new AbortController().signal, attempt, (late) => discarded.push(late)));
    await vi.advanceTimersByTimeAsync(5000);
    return { raced, discarded, aborted: stops.map((stop) => stop.aborted) };
  }

  it('a slow address is kept while an unreachable one is tried', async () => {
    expect((await race([1000], [1, 'CONNECT_FAILED'])).raced).toEqual({ state: 'resolved', value: 0 });
  });

  it('the loser is stopped, and closed if it connects all the same', async () => {
    expect(await race([1000], [1])).toMatchObject({ raced: { value: 1 }, aborted: [true, false], discarded: [0] });
  });

  it('a refused password is not tried on the next address', async () => {
    expect(await race([1, 'LOGIN_REFUSED'], [1])).toMatchObject({
      raced: { state: 'LOGIN_REFUSED' },
      aborted: [false],
    });
  });

  it('the error is that of the address that answered', async () => {
    expect((await race([1, 'TLS_FAILED'], [1, 'CONNECT_FAILED'])).raced.state).toBe('TLS_FAILED');
  });
});
