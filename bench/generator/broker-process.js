import { fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';

const self = fileURLToPath(import.meta.url);

/** The embedded broker in a child process, which ends with its parent. */
export async function startBrokerProcess() {
  const child = fork(self, { execArgv: [] });
  const [url] = await once(child, 'message');
  return { url, process: child };
}

if (process.argv[1] === self) {
  const { startBroker } = await import('amqpwire/broker');
  process.on('disconnect', () => process.exit());
  process.send((await startBroker()).url);
}
