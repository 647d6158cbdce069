import amqplib from 'amqplib';
import { describe, expect, onTestFinished, test } from 'vitest';
import { openRequester, openResponder } from '../../src/index.js';
import { moveThereAndBack, shellScenarios } from '../cli/shell/scenarios.js';
import { exampleScenarios } from '../examples/scenarios.js';
import { requestReplyScenarios } from '../patterns/request-reply.js';
import { streamInputScenarios } from '../patterns/stream-input.js';
import { activemq, artemis, rabbitmq } from '../support/brokers.js';
import { eventually, Site } from '../support/site.js';

const sites = {
  'RabbitMQ 0-9-1': new Site(rabbitmq.url, '0-9-1'),
  'RabbitMQ 1.0': new Site(rabbitmq.url, '1.0'),
  ActiveMQ: new Site(activemq.url, '1.0', true),
  Artemis: new Site(artemis.url, '1.0', true),
};
const rabbit = sites['RabbitMQ 0-9-1'];

for (const [name, site] of Object.entries(sites)) {
  describe.runIf(site.url)(name, () => {
    streamInputScenarios(site);
    requestReplyScenarios(site);
    shellScenarios(site);
    // The examples negotiate the protocol.
    if (site === rabbit || name === 'Artemis') exampleScenarios(site);
  });
}

test.runIf(rabbit.url).each(['0-9-1', '1.0'])('receive starts a stream at an offset over %s', async (protocol) => {
  const site = new Site(rabbit.url, protocol);
  const queue = await site.queue(['a', 'b', 'c'], { type: 'stream' });
  const { lines } = await site.cli(['receive', '--queue', queue, '--offset', '1', '--count', '2', '--json']).ended;
  expect(lines.map((line) => JSON.parse(line))).toMatchObject([{ body: 'b', delivery: { offset: 1 } }, { body: 'c' }]);
});

for (const [name, site] of Object.entries(sites).filter(([, { isJms }]) => isJms)) {
  test.runIf(site.url)(`receive listens to a topic on ${name}`, async () => {
    const exchange = site.name();
    const { lines } = site.cli(['receive', '--exchange', exchange, '--count', '1']);
    await eventually(() => site.send({ exchange }, ['news']).then(lines)).toEqual(['news']);
  });
}

describe('a message moves there and back, whole', () => {
  for (const [home, away] of [
    ['RabbitMQ 0-9-1', 'ActiveMQ'],
    ['RabbitMQ 0-9-1', 'RabbitMQ 1.0'],
    ['Artemis', 'RabbitMQ 0-9-1'],
    ['RabbitMQ 1.0', 'Artemis'],
  ]) {
    test.runIf(sites[home].url && sites[away].url)(`${home} to ${away}`, () =>
      moveThereAndBack(sites[home], sites[away]),
    );
  }
});

describe.runIf(rabbit.url).each(['0-9-1', '1.0'])('request/reply over %s with amqplib at the other end', (protocol) => {
  const site = new Site(rabbit.url, protocol);
  async function openChannel() {
    const connection = await amqplib.connect(site.url);
    onTestFinished(() => connection.close());
    return connection.createChannel();
  }

  test('it answers our requester, by direct reply-to', async () => {
    const [queue, channel] = [await site.queue(), await openChannel()];
    await channel.consume(queue, ({ properties: { replyTo, correlationId } }) =>
      channel.sendToQueue(replyTo, Buffer.from(replyTo), { correlationId }),
    );
    const requester = await openRequester((await site.open()).connection, { queue });
    expect(String((await requester.request({ body: '' })).body)).toMatch(/^amq\.rabbitmq\.reply-to\./);
  });

  test('our responder answers it', async () => {
    const [queue, channel] = [await site.queue(), await openChannel()];
    await openResponder((await site.open()).connection, { queue }, ({ message }) => `${message.body}!`);
    const replyTo = 'amq.rabbitmq.reply-to';
    const reply = await new Promise((resolve) => {
      channel
        .consume(replyTo, resolve, { noAck: true })
        .then(() => channel.sendToQueue(queue, Buffer.from('hi'), { replyTo, correlationId: 'c' }));
    });
    expect([String(reply.content), reply.properties.correlationId]).toEqual(['hi!', 'c']);
  });
});
