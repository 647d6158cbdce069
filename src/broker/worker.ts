/** The entry of the thread that `startBrokerThread` starts. It answers each request on the port that came with it. */
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { asAmqpError, type ErrorCode } from '../support/errors.js';
import { type Controls, listen } from './server.js';

export interface WorkerRequest {
  name: keyof Controls;
  values: unknown[];
  replyPort: MessagePort;
}

export type WorkerReply = { value: unknown } | { code: ErrorCode; message: string };

const parent = parentPort as MessagePort;

async function reply(port: MessagePort, work: () => unknown): Promise<void> {
  try {
    port.postMessage({ value: await work() } satisfies WorkerReply);
  } catch (error) {
    const { code, message } = asAmqpError(error, 'INVALID_ARGUMENT', 'connection');
    port.postMessage({ code, message } satisfies WorkerReply);
  }
}

void reply(parent, async () => {
  const { url, controls } = await listen(workerData);
  parent.on('message', async ({ name, values, replyPort }: WorkerRequest) => {
    await reply(replyPort, () => Reflect.apply(controls[name], controls, values));
    replyPort.close();
    if (name === 'close') parent.close();
  });
  return url;
});
