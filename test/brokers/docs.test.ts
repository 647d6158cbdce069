import { expect, test } from 'vitest';
import { activemq, artemis, rabbitmq } from '../support/brokers.js';
import { examples, followTutorial, runExample } from '../support/doc-examples.js';

const brokers = { rabbitmq, activemq, artemis };

for (const { place, broker, code } of examples.filter((example) => example.broker in brokers)) {
  test.runIf(brokers[broker].available)(`the example at ${place} runs on ${broker}`, async () => {
    await expect(runExample(code, brokers[broker].url)).resolves.toBeDefined();
  });
}

test.runIf(rabbitmq.available)("the steps of the client's tutorial print the same on RabbitMQ", () =>
  followTutorial(rabbitmq.url),
);
