import amqplib from 'amqplib';
import { expect, test } from 'vitest';
import { rabbitmq } from '../support/brokers.js';
import { clientTls } from '../support/certificates.js';

test.skipIf(!rabbitmq.managed)('RabbitMQ takes our client certificate and our tokens, until they expire', async () => {
  const { plain, external } = amqplib.credentials;
  const logIn = async (url, options) => (await amqplib.connect(url, options)).close();
  await logIn(`${rabbitmq.tlsUrl}/team%2Fblue`, { ...clientTls(rabbitmq.certificates), credentials: external() });
  await logIn(rabbitmq.url, { credentials: plain('', rabbitmq.mintToken()) });
  await expect(logIn(rabbitmq.url, { credentials: plain('', rabbitmq.mintToken(-60)) })).rejects.toThrow('403');
});
