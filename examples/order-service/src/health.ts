import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { Connection } from 'amqpwire';

const STARTING = { ok: false, problems: [{ reason: 'starting', message: 'the service has not started consuming' }] };

/** Answers `GET /health` with 200 or 503, and the reasons. `current` gives nothing until the service has started. */
export async function serveHealth(host: string, port: number, current: () => Connection | undefined): Promise<Server> {
  const server = createServer((request, response) => {
    if (request.url !== '/health') return void response.writeHead(404).end();
    const health = current()?.health() ?? STARTING;
    response.writeHead(health.ok ? 200 : 503, { 'content-type': 'application/json' }).end(JSON.stringify(health));
  });
  await once(server.listen(port, host), 'listening');
  return server;
}
