import { wire } from '../codec/wire.js';
import type { Dialect } from './dialect.js';
import { generic, jmsAddresses } from './generic.js';

export const artemis: Dialect = {
  ...generic,
  messagingSystem: 'activemq',
  ...jmsAddresses('Artemis', /::|[?*#]/, (_kind, name) => name),
  delaysBy: 'deliveryTime',
  // It echoes filters that it then ignores.
  lacks: ['echo', 'settleSecond', 'streamFilters'],
  // Without this it would make a topic of a new name, and accept the message for nobody.
  relayAnnotations: { 'x-opt-jms-dest': wire.byte(0) },
};
