import { once } from 'node:events';
import { gunzipSync } from 'node:zlib';
import amqplib from 'amqplib';
import rhea from 'rhea';
import { describe, expect, onTestFinished, test } from 'vitest';
import { json } from '../../src/index.js';
import { mandatoryScenarios } from '../client/mandatory-scenarios.js';
import { rabbitmq } from '../support/brokers.js';
import { PROTOCOLS } from '../support/recovery.js';
import { Site } from '../support/site.js';

describe.skipIf(!rabbitmq.available).each(PROTOCOLS)('RabbitMQ over %s', (protocol) => {
  const site = new Site(rabbitmq.url, protocol);
  mandatoryScenarios(site);

  test('amqplib reads what encode and gzip made', async () => {
    const queue = await site.queue();
    const publisher = await (await site.open()).session.publisher({ queue }, { encode: json, gzip: true });
    await publisher.send({ value: { cents: 250 } });
    const witness = await amqplib.connect(rabbitmq.url);
    onTestFinished(() => witness.close());
    const { content, properties } = await (await witness.createChannel()).get(queue, { noAck: true });
    expect(properties).toMatchObject({ contentType: 'application/json', contentEncoding: 'gzip' });
    expect(String(gunzipSync(content))).toBe('{"cents":250}');
  });
});

test.skipIf(!rabbitmq.available)('json takes an object as rhea sends it', async () => {
  const site = new Site(rabbitmq.url, '1.0');
  const queue = await site.queue();
  const { hostname: host, port, username, password } = new URL(rabbitmq.url);
  const witness = rhea.create_container().connect({ host, port: Number(port), username, password, reconnect: false });
  onTestFinished(() => witness.close());
  const sender = witness.open_sender(`/queues/${queue}`);
  await once(sender, 'sendable');
  const order = { cents: 250, lines: [{ sku: 'a', price: 1.5 }], gift: false };
  sender.send({ body: order });
  const { value: delivery } = await (await site.open()).session.messages({ queue }, { decode: json }).next();
  expect([delivery.value, delivery.accept()]).toEqual([order, true]);
});
