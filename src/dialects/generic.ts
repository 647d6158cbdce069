import { invalidArgument } from '../support/errors.js';
import type { Dialect, Terminus } from './dialect.js';

/**
 * Addresses as JMS brokers take them. Those have no escapes, so a name in which `syntax` finds what the broker would
 * read as a list, a pattern or an option is refused.
 */
export function jmsAddresses(
  broker: string,
  syntax: RegExp | undefined,
  addressOf: (kind: 'queue' | 'topic', name: string) => string,
): Pick<Dialect, 'queue' | 'exchange'> {
  const node = (kind: 'queue' | 'topic', name: string): Terminus => {
    const found = syntax?.exec(name);
    if (found) {
      throw invalidArgument(
        `${broker} reads '${found[0]}' in a name as syntax; use { address } if that is meant`,
        'link',
      );
    }
    return { address: addressOf(kind, name), capabilities: [kind] };
  };
  return {
    queue: (name) => node('queue', name),
    exchange: (name, key = '') => (name === '' ? node('queue', key) : node('topic', name)),
  };
}

/** Tests the broker's own words, without the names in quotes, which are the user's. */
export function saysAnyOf(pattern: RegExp): Dialect['isPassing'] {
  return (brokerText) => /timed? ?out/i.test(unquoted(brokerText)) || pattern.test(unquoted(brokerText));
}

function unquoted(text: string): string {
  return text.replace(/'[^']*'/g, '');
}

/** For a broker that we do not know, and the base of those that we do. It assumes the specifications and no more. */
export const generic: Dialect = {
  messagingSystem: 'amqp',
  // ActiveMQ holds a container id until it notices that the old socket is dead, and does not name itself in saying so.
  isPassing: saysAnyOf(/is down|already connected/i),
  // Those of every broker, as a message may be moved from one to another.
  activeHeaders: ['CC', 'x-cc', '_AMQ_DUPL_ID', 'x-deduplication-header', 'x-delivery-count', 'x-stream-offset'],
  delaysBy: undefined,
  directReplyTo: [],
  hasStreams: false,
  waitsForDownQueues: false,
  settlesLate: false,
  lacks091: [],
  expirationIsDeadline: false,
  nacksBeforeReturning: false,
  ...jmsAddresses('the broker', undefined, (_kind, name) => name),
  hasTopics: true,
  lacks: [],
  ignoresFiltersOnQueues: false,
  refusalsEndSessions: false,
  releasesUnroutable: false,
  releasesOnDetach: false,
  shutsWindowOnAlarm: false,
  marksFirstDelivery: false,
  priorityProperty: 'priority',
};
