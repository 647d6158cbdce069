import { once } from 'node:events';
import amqplib from 'amqplib';
import rhea from 'rhea';
import { expect, onTestFinished, test } from 'vitest';
import WebSocket from 'ws';
import { activemq, artemis, rabbitmq, startActiveMQMirror, startRabbit, uniqueName } from '../support/brokers.js';
import { clientTls } from '../support/certificates.js';

test.skipIf(!rabbitmq.managed)('RabbitMQ takes our client certificate and our tokens, until they expire', async () => {
  const { plain, external } = amqplib.credentials;
  const logIn = async (url, options) => (await amqplib.connect(url, options)).close();
  await logIn(`${rabbitmq.tlsUrl}/team%2Fblue`, { ...clientTls(rabbitmq.certificates), credentials: external() });
  await logIn(rabbitmq.url, { credentials: plain('', rabbitmq.mintToken()) });
  await expect(logIn(rabbitmq.url, { credentials: plain('', rabbitmq.mintToken(-60)) })).rejects.toThrow('403');
});

/** Sends one message with rhea, and resolves to the body that arrives from `source`. */
async function roundTrip(url, target, source = target, tls = {}) {
  const { protocol, hostname: host, port, username, password } = new URL(url);
  const transport = protocol.startsWith('ws')
    ? { connection_details: rhea.websocket_connect(WebSocket)(url, ['amqp'], tls) }
    : { host, port, transport: protocol === 'amqps:' ? 'tls' : 'tcp', ...tls };
  const connection = rhea.create_container().connect({ username, password, reconnect: false, ...transport });
  const receiver = connection.open_receiver(source);
  await once(receiver, 'receiver_open');
  const sender = connection.open_sender(target);
  sender.once('sendable', () => sender.send({ body: 'hello' }));
  const [{ message }] = await once(receiver, 'message');
  connection.on('disconnected', () => {}).close();
  return message.body;
}

for (const broker of [activemq, artemis]) {
  test.skipIf(!broker.managed).each(['url', 'tlsUrl', 'wsUrl', 'wssUrl'])(
    `${broker.name} serves its %s`,
    async (key) => {
      const queue = uniqueName();
      expect(await roundTrip(broker[key], queue, queue, clientTls(broker.certificates))).toBe('hello');
    },
  );
}

test.skipIf(!activemq.managed)('the mirror example copies TEST.QUEUE', async () => {
  const mirror = await startActiveMQMirror();
  onTestFinished(mirror.stop);
  expect(await roundTrip(mirror.url, 'TEST.QUEUE', 'MIR.COPY.MIRROR.TEST.QUEUE')).toBe('hello');
});

test.skipIf(!rabbitmq.managed)('a private node is killed, comes back with its data, and raises an alarm', async () => {
  const node = await startRabbit();
  onTestFinished(node.stop);
  await node.api('PUT', 'queues/%2f/kept', { durable: true });
  await node.kill();
  await expect(amqplib.connect(node.url)).rejects.toThrow('ECONNREFUSED');
  await node.restart();
  expect(await node.ctl('list_queues', 'name')).toContain('kept');
  await node.setMemoryAlarm(true);
  await expect(node.api('GET', 'health/checks/alarms')).rejects.toThrow('503');
  await node.setMemoryAlarm(false);
  expect(await node.api('GET', 'health/checks/alarms')).toEqual({ status: 'ok' });
});
