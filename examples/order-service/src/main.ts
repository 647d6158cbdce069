import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { type Connection, connect } from 'amqpwire';
import { z } from 'zod';
import { openBackend } from './backend.js';
import { serveHealth } from './health.js';
import { startService } from './service.js';

const env = z
  .object({
    AMQP_URL: z.string().default('amqp://localhost'),
    AMQP_PROTOCOL: z.enum(['0-9-1', '1.0']).optional(),
    BACKEND_URL: z.url().optional(),
    LEDGER_FILE: z.string().default('ledger.jsonl'),
    RETRY_SCHEDULE: z.string().default('10s,1m,1h'),
    HEALTH_HOST: z.string().default('127.0.0.1'),
    HEALTH_PORT: z.coerce.number().int().default(8080),
  })
  .parse(process.env);

/** Order ids and errors come from outside, and a terminal would obey a control character in one. */
const log = (line: string): void => console.log(line.replace(/\p{Cc}/gu, ' '));

const stopping = new AbortController();
const stopped = once(stopping.signal, 'abort');
for (const name of ['SIGTERM', 'SIGINT']) process.once(name, () => stopping.abort());

let running: Connection | undefined;
const server = await serveHealth(env.HEALTH_HOST, env.HEALTH_PORT, () => running);
log(`health is on port ${(server.address() as AddressInfo).port}`);

async function run(): Promise<void> {
  const connection = await connect(env.AMQP_URL, {
    protocol: env.AMQP_PROTOCOL,
    name: 'order-service',
    waitFor: Infinity,
    signal: stopping.signal,
    onError: (error) => log(`${error.code}: ${error.message}`),
  });
  // Kubernetes allows 30 s after SIGTERM.
  const close = (): Promise<void> => connection.close({ timeout: 25_000 });
  void stopped.then(close);
  try {
    const backend = openBackend(env.BACKEND_URL, env.LEDGER_FILE, log);
    await startService(connection, { backend, schedule: env.RETRY_SCHEDULE.split(','), log });
    running = connection;
    log('consuming');
    const reason = await connection.closed;
    if (reason !== undefined) throw reason;
  } finally {
    await close();
  }
}

try {
  await run();
} catch (error) {
  // A stop during the start cuts short whatever was being opened.
  if (!stopping.signal.aborted) throw error;
} finally {
  server.close();
  server.closeAllConnections();
}
log('stopped');
