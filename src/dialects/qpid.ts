import { type AmqpError, unsupported } from '../support/errors.js';
import type { Dialect } from './dialect.js';
import { generic, jmsAddresses } from './generic.js';
import { jmsRequest, withDeliveryTimeAsLong } from './jms.js';
import { withoutQueueType } from './plain-queues.js';
import { qpidManagement } from './qpid-management.js';
import type { Topology } from './topology.js';

/** Its other arguments are the names of its queues' attributes, none of which starts so. */
const FOREIGN_ARGUMENT = /^x-(?!qpid-|single-active-consumer$)/;

// It reads `a/b` as an exchange and a key.
const addresses = jmsAddresses('Qpid', /\//, (_kind, name) => name);

function adaptTopology(topology: Topology): Topology {
  return {
    ...topology,
    // It closes the whole connection over an argument that it does not know.
    async declareQueue(name, given) {
      const spec = withoutQueueType('Qpid', given);
      const foreign = Object.keys(spec.arguments).find((argument) => FOREIGN_ARGUMENT.test(argument));
      if (foreign === undefined) return topology.declareQueue(name, spec);
      const instead = 'its own are the attributes of its queues, such as maximumMessageTtl';
      throw unsupported(`Qpid has no queue argument '${foreign}'; ${instead}`, 'session');
    },
    deleteQueue: (name, options) =>
      topology
        .deleteQueue(name, options)
        .catch((error: AmqpError) => (error.code === 'NOT_FOUND' ? 0 : Promise.reject(error))),
  };
}

/** Qpid Broker-J. */
export const qpid: Dialect = {
  ...generic,
  ...addresses,
  expirationIsDeadline: true,
  nacksBeforeReturning: true,
  adaptTopology,
  lacks: ['streamFilters'],
  adaptAnnotations: withDeliveryTimeAsLong,
  adaptRequest: jmsRequest,
  management: (links) => qpidManagement(links, addresses.queue),
};
