/** What a broker does, with the same expectations for the embedded one and for RabbitMQ. */
import { describe } from 'vitest';
import { amqplibBehaviour } from './behaviour/amqplib.js';
import { amqplibExtensionBehaviour } from './behaviour/amqplib-extensions.js';
import { conversionBehaviour } from './behaviour/conversion.js';
import { definitionsBehaviour } from './behaviour/definitions.js';
import { deliveryBehaviour } from './behaviour/delivery.js';
import { queueArgumentBehaviour } from './behaviour/queue-arguments.js';
import { rheaBehaviour } from './behaviour/rhea.js';
import { topologyBehaviour } from './behaviour/topology.js';
import { PROTOCOLS } from './support.js';

export function brokerBehaviour(
  url: () => string,
  load: (definitions: object) => Promise<{ url: string; close(): unknown }>,
) {
  describe.each(PROTOCOLS)('over %s', (protocol) => {
    topologyBehaviour(url, protocol);
    deliveryBehaviour(url, protocol);
    queueArgumentBehaviour(url, protocol);
  });
  describe('between the protocols', () => conversionBehaviour(url));
  describe('with amqplib', () => {
    amqplibBehaviour(url);
    amqplibExtensionBehaviour(url);
  });
  describe('with rhea', () => rheaBehaviour(url));
  describe('with definitions', () => definitionsBehaviour(load));
}
