/** The entry of the thread that `startBrokerThread` starts. */
import { parentPort, workerData } from 'node:worker_threads';
import { messageOf } from '../errors.js';
import { startBroker } from './server.js';
import type { WorkerReport } from './thread.js';

const report = (news: WorkerReport): void => parentPort?.postMessage(news);

startBroker(workerData).then(
  ({ url, close }) => {
    parentPort?.once('message', close);
    report({ url });
  },
  (error) => report({ failure: messageOf(error) }),
);
