/** What a broker does, with the same expectations for the embedded one and for RabbitMQ. */
import { describe } from 'vitest';
import { amqplibBehaviour } from './behaviour/amqplib.js';
import { conversionBehaviour } from './behaviour/conversion.js';
import { deliveryBehaviour } from './behaviour/delivery.js';
import { rheaBehaviour } from './behaviour/rhea.js';
import { topologyBehaviour } from './behaviour/topology.js';
import { PROTOCOLS } from './support.js';

export function brokerBehaviour(url: () => string) {
  describe.each(PROTOCOLS)('over %s', (protocol) => {
    topologyBehaviour(url, protocol);
    deliveryBehaviour(url, protocol);
  });
  describe('between the protocols', () => conversionBehaviour(url));
  describe('with amqplib', () => amqplibBehaviour(url));
  describe('with rhea', () => rheaBehaviour(url));
}
