import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { startProxy } from './proxy.js';

test('the proxy cuts after an exact count of trickled bytes, and refuses', async () => {
  const server = createServer((socket) => socket.on('error', () => {}).end('0123456789')).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const proxy = await startProxy(`amqp://127.0.0.1:${server.address().port}`);
  onTestFinished(() => proxy.close().then(() => void server.close()));
  const read = () => text(connect(proxy.port, '127.0.0.1'));
  proxy.trickle(3);
  proxy.cutAfter(4, 'toClient');
  expect(await read()).toBe('0123');
  expect(await read()).toBe('0123456789');
  proxy.refuse();
  await expect(read()).rejects.toThrow('ECONNRESET');
  expect(proxy.counts).toMatchObject({ connections: 2, refused: 1 });
});
