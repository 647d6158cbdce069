import { wire } from '../codec/wire.js';
import { type AmqpError, unsupported } from '../support/errors.js';
import type { Dialect, ManagementLinks } from './dialect.js';
import { generic, jmsAddresses } from './generic.js';
import { jmsRequest, REPLY_TO_TYPE, TEMPORARY_QUEUE, withDeliveryTimeAsLong } from './jms.js';
import { asUnmanageable, checkIsPlain, freshQueueName, withoutExchanges } from './plain-queues.js';
import type { Topology } from './topology.js';

const addresses = jmsAddresses('ActiveMQ', /[,?*>]|^\s|\s$/, (kind, name) => `${kind}://${name}`);

/** It has no management node. But it makes a durable queue for any sender that attaches, which serves as a declaration. */
function declarations(links: ManagementLinks): Topology {
  const refuse = async (): Promise<never> => {
    throw unsupported('ActiveMQ cannot check, purge or delete a queue over AMQP; use its console or JMX', 'session');
  };
  return {
    ...withoutExchanges('ActiveMQ', 'there { exchange } is a topic, which appears on first use'),
    async declareQueue(given, spec) {
      checkIsPlain('ActiveMQ', spec);
      if (!spec.durable) throw unsupported("ActiveMQ's queues are all durable; leave out durable: false", 'session');
      const name = given || freshQueueName();
      await links.probe(addresses.queue(name)).catch((error: AmqpError) => {
        throw asUnmanageable(error, 'ActiveMQ lets only a user who may send to a queue declare it');
      });
      return { name, messageCount: NaN, consumerCount: NaN };
    },
    checkQueue: refuse,
    purgeQueue: refuse,
    deleteQueue: refuse,
  };
}

/** ActiveMQ Classic. */
export const activemq: Dialect = {
  ...generic,
  messagingSystem: 'activemq',
  ...addresses,
  // It stalls on an aborted transfer, and echoes filters that it then ignores.
  lacks: ['abort', 'echo', 'priority', 'settleSecond', 'streamFilters'],
  adaptAnnotations: withDeliveryTimeAsLong,
  // Unless it is told that the address is a temporary queue's, a JMS responder puts `queue://` before it.
  adaptRequest: (request) => ({
    ...jmsRequest(request),
    annotations: { ...request.annotations, [REPLY_TO_TYPE]: wire.byte(TEMPORARY_QUEUE) },
  }),
  management: declarations,
};
