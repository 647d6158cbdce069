import { type AmqpError, unsupported } from '../support/errors.js';
import type { Dialect } from './dialect.js';
import { generic, jmsAddresses } from './generic.js';
import { jmsRequest, withDeliveryTimeAsLong } from './jms.js';
import { withoutQueueType } from './plain-queues.js';
import { qpidManagement } from './qpid-management.js';
import type { BindingSpec, Topology } from './topology.js';

/** Its other arguments are the names of its queues' attributes, none of which starts so. */
const FOREIGN_ARGUMENT = /^x-(?!qpid-|single-active-consumer$)/;

// It reads `a/b` as an exchange and a key.
const addresses = jmsAddresses('Qpid', /\//, (_kind, name) => name);

/** To delete or unbind what is not there is no fault, as on other brokers. */
function unlessMissing(error: AmqpError): undefined {
  if (error.code !== 'NOT_FOUND') throw error;
}

/** It hangs up on a method that it does not know. */
function checkIsToQueue({ to }: BindingSpec): void {
  if (to !== 'queue') throw unsupported('Qpid cannot bind an exchange to another over AMQP; bind the queue', 'session');
}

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
    deleteQueue: async (name, options) => (await topology.deleteQueue(name, options).catch(unlessMissing)) ?? 0,
    deleteExchange: (name, options) => topology.deleteExchange(name, options).catch(unlessMissing),
    async bind(binding) {
      checkIsToQueue(binding);
      await topology.bind(binding);
    },
    async unbind(binding) {
      checkIsToQueue(binding);
      await topology.unbind(binding).catch(unlessMissing);
    },
  };
}

/** Qpid Broker-J. */
export const qpid: Dialect = {
  ...generic,
  ...addresses,
  // Of a multiple nack it requeues only the last message. After a rollback it delivers each message twice, and ignores
  // an ack of the first, so that a commit would not cover what was accepted.
  lacks091: ['multipleNack', 'offsets', 'transactions'],
  expirationIsDeadline: true,
  nacksBeforeReturning: true,
  adaptTopology,
  lacks: ['streamFilters'],
  adaptAnnotations: withDeliveryTimeAsLong,
  adaptRequest: jmsRequest,
  management: (links) => qpidManagement(links, addresses.queue),
};
