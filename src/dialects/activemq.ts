import type { Dialect } from './dialect.js';
import { generic, jmsAddresses, saysAnyOf } from './generic.js';

/** ActiveMQ Classic. */
export const activemq: Dialect = {
  ...generic,
  messagingSystem: 'activemq',
  ...jmsAddresses('ActiveMQ', /[,?*>]|^\s|\s$/, (kind, name) => `${kind}://${name}`),
  // It holds a container id until it notices that the old socket is dead.
  isPassing: saysAnyOf(/already connected/i),
  // It stalls on an aborted transfer, and echoes filters that it then ignores.
  lacks: ['abort', 'echo', 'priority', 'settleSecond', 'streamFilters'],
};
