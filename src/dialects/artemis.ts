import type { AnyMessage } from '../codec/message.js';
import { plain, type Table } from '../codec/values.js';
import { wire } from '../codec/wire.js';
import { artemisManagement, locateQueue } from './artemis-management.js';
import type { Dialect } from './dialect.js';
import { generic, jmsAddresses } from './generic.js';
import {
  DESTINATION_TYPE,
  jmsRequest,
  QUEUE,
  REPLY_TO_TYPE,
  TEMPORARY_QUEUE,
  TOPIC,
  withDeliveryTimeAsLong,
} from './jms.js';

/** It names each temporary queue with a UUID. */
const TEMPORARY_NAME = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/;

const addresses = jmsAddresses('Artemis', /::|[?*#]/, (_kind, name) => name);

/**
 * A relayed reply must say that its address is a queue, or one that does not exist yet becomes a topic. A reply to a
 * temporary queue says nothing: if that has gone, a lasting queue would be made in its place.
 */
function replyAnnotations({ annotations, replyTo }: Pick<AnyMessage, 'annotations' | 'replyTo'>): Table | undefined {
  const type = plain(annotations?.[REPLY_TO_TYPE] ?? (TEMPORARY_NAME.test(String(replyTo)) ? TEMPORARY_QUEUE : QUEUE));
  return type === QUEUE || type === TOPIC ? { [DESTINATION_TYPE]: wire.byte(type) } : undefined;
}

export const artemis: Dialect = {
  ...generic,
  messagingSystem: 'activemq',
  delaysBy: 'deliveryTime',
  ...addresses,
  // It echoes filters that it then ignores.
  lacks: ['echo', 'settleSecond', 'streamFilters'],
  // Without this it would make a topic of a new name, and accept the message for nobody.
  relayAnnotations: { [DESTINATION_TYPE]: wire.byte(QUEUE) },
  adaptAnnotations: withDeliveryTimeAsLong,
  adaptRequest: jmsRequest,
  replyAnnotations,
  management: (links) => artemisManagement(links, addresses.queue),
  locateQueue,
};
