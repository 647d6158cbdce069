import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { WebSocketServer } from 'ws';
import { amqp10 } from '../../src/codec.js';
import { connect } from '../../src/index.js';
import { answers, startPeer } from './handshake-peer.js';

function brokerCalled(product) {
  const performative = { kind: 'open', containerId: 'peer', properties: { product } };
  return startPeer('1.0', answers('1.0').with(3, amqp10.encodeFrame({ type: 'amqp', channel: 0, performative })));
}

const hostnames = ({ heard }) => heard.filter(({ kind }) => kind === 'open').map(({ hostname }) => hostname);

test.each([
  ['RabbitMQ', '/blue', {}, ['vhost:blue']],
  ['RabbitMQ', '/%2f', {}, ['vhost:/']],
  ['RabbitMQ', '', {}, ['127.0.0.1']],
  ['another', '/blue', {}, ['vhost:blue', 'blue']],
  ['another', '/%2f', {}, ['vhost:/', '127.0.0.1']],
  ['another', '/blue', { dialect: { vhostPrefix: '' } }, ['blue']],
  ['another', '', {}, ['127.0.0.1']],
  ['another', '/blue', { hostname: 'green' }, ['green']],
])('%s, with the path %j and %j, is opened as %j', async (product, path, options, expected) => {
  const peer = await brokerCalled(product);
  await (await connect(`amqp://${peer.address}${path}`, { protocol: '1.0', ...options })).close();
  expect(hostnames(peer)).toEqual(expected);
});

test('after a break the vhost is named in the right form at once', async () => {
  const peer = await brokerCalled('another');
  const reopened = new EventTarget();
  const connection = await connect(`amqp://${peer.address}/blue`, {
    protocol: '1.0',
    recovery: { minDelay: 1 },
    onError() {},
    onStateChange: (state) => reopened.dispatchEvent(new Event(state)),
  });
  peer.sockets.at(-1).destroy();
  await once(reopened, 'open');
  await connection.close();
  expect(hostnames(peer)).toEqual(['vhost:blue', 'blue', 'blue']);
});

test.each([
  [undefined, 'amqp'],
  ['AMQPWSB10', 'AMQPWSB10'],
])('the subprotocol %s is offered as %s', async (subprotocol, offered) => {
  const server = new WebSocketServer({ host: '127.0.0.1', port: 0 });
  onTestFinished(() => server.close());
  await once(server, 'listening');
  const connecting = connect(`ws://127.0.0.1:${server.address().port}`, { protocol: '1.0', subprotocol });
  const [socket] = await once(server, 'connection');
  expect(socket.protocol).toBe(offered);
  socket.terminate();
  await expect(connecting).rejects.toMatchObject({ code: 'CONNECTION_LOST' });
});
