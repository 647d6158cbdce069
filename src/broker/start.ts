/** The two ways to start a broker. Both give the same `Broker`, which passes each call on to a server. */
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { MessageChannel, Worker } from 'node:worker_threads';
import { AmqpError } from '../support/errors.js';
import { checkKeys, checkRange } from '../support/options.js';
import type { Broker, BrokerOptions } from './api.js';
import { decodeSnapshot } from './inspection.js';
import { settingsOf } from './options.js';
import { type Controls, listen } from './server.js';
import type { WorkerReply, WorkerRequest } from './worker.js';

type Call = <Name extends keyof Controls>(
  name: Name,
  ...values: Parameters<Controls[Name]>
) => Promise<Awaited<ReturnType<Controls[Name]>>>;

/** An in-memory broker on loopback, which speaks both protocols on one port. */
export async function startBroker(options: BrokerOptions = {}): Promise<Broker> {
  const { url, controls } = await listen(await settingsOf(options));
  return brokerOf(url, async (name, ...values) => Reflect.apply(controls[name], controls, values));
}

/** Like `startBroker`, but in a worker thread, so that it takes no time from the caller's event loop. */
export async function startBrokerThread(options: BrokerOptions = {}): Promise<Broker> {
  // Found from the package's root, because a bundle may put this module in any chunk.
  const root = dirname(createRequire(import.meta.url).resolve('amqpwire/package.json'));
  // The caller's flags, such as --input-type, may make no sense for a file.
  const worker = new Worker(join(root, 'dist/broker/worker.js'), {
    workerData: await settingsOf(options),
    execArgv: [],
  });
  const exited = new Promise((resolve) => worker.once('exit', resolve));
  return brokerOf(await unwrap(once(worker, 'message')), async (name, ...values) => {
    const { port1, port2: replyPort } = new MessageChannel();
    worker.postMessage({ name, values, replyPort } satisfies WorkerRequest, [replyPort]);
    const value = await unwrap<never>(once(port1, 'message'));
    if (name === 'close') await exited;
    return value;
  });
}

async function unwrap<T>(message: Promise<unknown[]>): Promise<T> {
  const [reply] = (await message) as [WorkerReply];
  if ('value' in reply) return reply.value as T;
  throw new AmqpError(reply.code, 'connection', reply.message);
}

function closed(): AmqpError {
  return new AmqpError('CLOSED', 'connection', 'the broker is closed');
}

function brokerOf(url: string, callServer: Call): Broker {
  let closing: Promise<void> | undefined;
  const call: Call = (name, ...values) => (closing ? Promise.reject(closed()) : callServer(name, ...values));
  const close = (): Promise<void> => {
    closing ??= callServer('close');
    return closing;
  };
  return {
    url,
    inspectQueue: async (name, options = {}) => {
      checkKeys('the options', options, ['vhost'], 'connection');
      return decodeSnapshot(await call('inspectQueue', name, options.vhost ?? '/'));
    },
    advanceClock: async (millis) => call('advanceClock', checkRange('millis', millis, 0, 2 ** 42, 'connection')),
    cutConnections: () => call('cutConnections'),
    raiseAlarm: () => call('raiseAlarm'),
    clearAlarm: () => call('clearAlarm'),
    close,
    [Symbol.asyncDispose]: close,
  };
}
