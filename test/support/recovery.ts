import { AsyncLocalStorage, createHook } from 'node:async_hooks';
import { getHeapSpaceStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, onTestFinished, vi } from 'vitest';
import { connect } from '../../src/index.js';
import { startProxy } from './proxy.js';

export const PROTOCOLS = ['0-9-1', '1.0'] as const;

/** Set by `npm run faults` and `npm run soak`. */
export const isLongForm = process.env.AMQPWIRE_LONG === '1';

export const QUICK = { minDelay: 5, maxDelay: 100, refusalTimeout: 0 };

export const eventually = <T>(check: () => T, timeout = 25_000) => vi.waitFor(check, { timeout, interval: 5 });

export const textOf = (delivery) => delivery.message.body.toString();

export const numbers = (count: number, from = 0) => Array.from({ length: count }, (_, index) => from + index);

/** 'confirmed', or the code with which the send rejected. */
export const outcomeOf = (sent: Promise<unknown>) =>
  sent.then(
    () => 'confirmed',
    (error) => error.code,
  );

/** A connection and a session that note down what they report, and close when the test ends. */
export async function watched(url, options = {}) {
  const errors = [];
  const states = [];
  const connection = await connect(url, {
    recovery: QUICK,
    onError: (error) => errors.push(error),
    onStateChange: (state) => states.push(state),
    ...options,
  });
  onTestFinished(() => connection.close({ timeout: 500 }));
  return { connection, session: await connection.openSession(), errors, states };
}

/** The same, behind a proxy. */
export async function proxied(url: string, options = {}) {
  const proxy = await startProxy(url);
  onTestFinished(() => proxy.close());
  const client = await watched(proxy.url, options);
  const { connection } = client;
  /** Cuts the socket, and keeps the client out until `mend`. */
  const sever = async () => {
    proxy.refuse();
    proxy.cut();
    await eventually(() => expect(connection.state).not.toBe('open'));
    proxy.resume();
  };
  const mend = () => {
    proxy.refuse(false);
    return connection.ready();
  };
  return { ...client, proxy, sever, mend, bounce: () => sever().then(mend) };
}

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

/** Bytes of live objects and buffers. Compiled code is left out, as it grows for as long as the compiler finds work. */
export async function liveBytes() {
  for (let pass = 0; pass < 3; pass++) {
    await new Promise(setImmediate);
    collectGarbage();
  }
  const spaces = getHeapSpaceStatistics().filter(({ space_name }) => !space_name.startsWith('code'));
  return {
    heap: spaces.reduce((sum, space) => sum + space.space_used_size, 0),
    buffers: process.memoryUsage().arrayBuffers,
  };
}

/** Counts the live timers and sockets that stem from `run`, including those that would not hold the process. */
export function watchResources() {
  const inside = new AsyncLocalStorage();
  const live = new Map<number, string>();
  const hook = createHook({
    init(id, type) {
      if ((type === 'Timeout' || type === 'TCPWRAP') && inside.getStore()) live.set(id, type);
    },
    destroy: (id) => void live.delete(id),
  }).enable();
  onTestFinished(() => {
    hook.disable();
    inside.disable();
  });
  const count = (wanted) => [...live.values()].filter((type) => type === wanted).length;
  return {
    run: <T>(work: () => T) => inside.run(true, work),
    live: () => ({ timers: count('Timeout'), sockets: count('TCPWRAP') }),
  };
}
