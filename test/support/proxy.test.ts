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

async function echoThroughProxy() {
  const server = createServer((socket) => socket.on('error', () => {}).pipe(socket)).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const proxy = await startProxy(`amqp://127.0.0.1:${server.address().port}`);
  onTestFinished(() => proxy.close().then(() => void server.close()));
  const client = connect(proxy.port, '127.0.0.1').on('error', () => {});
  const [served] = await once(server, 'connection');
  return { proxy, client, served };
}

test('a stall holds bytes back in one direction, and loses none', async () => {
  const { proxy, client, served } = await echoThroughProxy();
  proxy.stall('toClient');
  client.write('held');
  await once(served, 'data');
  client.write('!');
  await once(served, 'data');
  expect(proxy.counts).toMatchObject({ toBroker: 5, toClient: 0 });
  proxy.resume();
  proxy.cutAfter(5, 'toClient');
  expect(await text(client)).toBe('held!');
});

test('silence drops bytes in one direction only', async () => {
  const { proxy, client, served } = await echoThroughProxy();
  proxy.silence('toBroker');
  client.write('lost');
  served.write('heard');
  expect(String(await once(client, 'data'))).toBe('heard');
  expect(proxy.counts.toBroker).toBe(0);
});

test('a stranded server hears of the cut only when it is released', async () => {
  const { proxy, client, served } = await echoThroughProxy();
  const release = proxy.strand();
  await once(client.resume(), 'close');
  await new Promise((written) => served.write('anyone there?', written));
  expect(served.readyState).toBe('open');
  release();
  await new Promise((closed) => served.on('close', closed));
});
