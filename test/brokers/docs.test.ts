import { expect, test } from 'vitest';
import { activemq, artemis, rabbitmq } from '../support/brokers.js';
import { examples, runExample } from '../support/doc-examples.js';

const brokers = { rabbitmq, activemq, artemis };

for (const example of examples.filter(({ broker }) => broker in brokers)) {
  const { place, broker } = example;
  test.runIf(brokers[broker].available)(`the example at ${place} runs on ${broker}`, async () => {
    await expect(runExample(example, brokers[broker].url)).resolves.toBeDefined();
  });
}
