import { once } from 'node:events';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { invalidArgument } from '../errors.js';
import { type BrokerOptions, settingsOf } from './options.js';
import type { Broker } from './server.js';

export type WorkerReport = { url: string } | { failure: string };

/** Like `startBroker`, but in a worker thread, so that it takes no time from the caller's event loop. */
export async function startBrokerThread(options: BrokerOptions = {}): Promise<Broker> {
  // Found from the package's root, because a bundle may put this module in any chunk.
  const root = dirname(createRequire(import.meta.url).resolve('amqpwire/package.json'));
  // The caller's flags, such as --input-type, may make no sense for a file.
  const worker = new Worker(join(root, 'dist/broker/worker.js'), { workerData: settingsOf(options), execArgv: [] });
  const exited = new Promise((resolve) => worker.once('exit', resolve));
  const [report] = (await once(worker, 'message')) as [WorkerReport];
  if ('failure' in report) throw invalidArgument(report.failure, 'connection');
  const close = async (): Promise<void> => {
    worker.postMessage('close');
    await exited;
  };
  return { url: report.url, close, [Symbol.asyncDispose]: close };
}
