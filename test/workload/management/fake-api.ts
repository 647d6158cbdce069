import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { onTestFinished } from 'vitest';

/** An HTTP server that answers with `answer(path)`: a body, or [status, body, headers] under `raw`. Undefined hangs. */
export async function fakeApi(answer) {
  const requests = [];
  const server = createServer((request, response) => {
    const path = request.url.replace('/api/', '').split('?')[0];
    requests.push({ method: request.method, path, authorization: request.headers.authorization });
    const body = answer(path, request.url);
    if (body?.raw) response.writeHead(body.raw[0], body.raw[2]).end(body.raw[1]);
    else if (body !== undefined) response.end(JSON.stringify(body));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  const host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { requests, host, url: `http://watcher:hunter%402@${host}` };
}
