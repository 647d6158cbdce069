import { describe } from 'vitest';
import { brokerBehaviour } from '../embedded-broker/behaviour.js';
import { rabbitmq } from '../support/brokers.js';

async function load(definitions) {
  await rabbitmq.api('POST', 'definitions', definitions);
  const close = async () => {
    for (const kind of ['vhosts', 'users']) {
      for (const { name } of definitions[kind]) await rabbitmq.api('DELETE', `${kind}/${encodeURIComponent(name)}`);
    }
  };
  return { url: rabbitmq.url, close };
}

describe.skipIf(!rabbitmq.available)('RabbitMQ', () => brokerBehaviour(() => rabbitmq.url, load));
