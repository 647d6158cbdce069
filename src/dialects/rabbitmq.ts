import type { DeliveryFacts, Dialect } from './dialect.js';
import { generic, saysAnyOf } from './generic.js';
import { escapeSegment, rabbitmqManagement } from './rabbitmq-management.js';
import type { QueueType } from './topology.js';

export const RABBITMQ_FACTS = {
  deliveryCount: 'x-delivery-count',
  offset: 'x-stream-offset',
  exchange: 'x-exchange',
  routingKey: 'x-routing-key',
} satisfies DeliveryFacts;

/** The consumer argument of 0-9-1, and the filter of 1.0, that says where to start in a stream. */
export const OFFSET_ARGUMENT = 'x-stream-offset';
export const OFFSET_FILTER = 'rabbitmq:stream-offset-spec';

export const VHOST_PREFIX = 'vhost:';

const isPassing = saysAnyOf(
  /home node|is down|stopped by supervisor|has crashed|in exclusive use|limit \(\d+\) is reached/i,
);

function adviceOn(brokerText: string): string | undefined {
  if (!brokerText.includes('amqp_address_v1_not_permitted')) return undefined;
  return 'name it as { queue } or { exchange }, or by an address such as /queues/NAME or /exchanges/NAME/KEY';
}

const queue: Dialect['queue'] = (name) => ({ address: `/queues/${escapeSegment(name)}` });

/** `version` is as the broker gives it. One that gives none is taken for the latest. */
export function rabbitmq(version = ''): Dialect {
  const [major = Infinity, minor = 0] = version.match(/\d+/g)?.map(Number) ?? [];
  const isAtLeast = (wantedMajor: number, wantedMinor: number): boolean =>
    major > wantedMajor || (major === wantedMajor && minor >= wantedMinor);
  return {
    ...generic,
    messagingSystem: 'rabbitmq',
    isPassing,
    adviceOn,
    // From 4.3 only failed attempts count towards a delivery limit, and on 1.0 the header section has those.
    deliveryFacts: isAtLeast(4, 3) ? { ...RABBITMQ_FACTS, deliveryCount: undefined } : RABBITMQ_FACTS,
    // Before this, a message that expired could be lost on its way to the next queue.
    delaysBy: isAtLeast(3, 10) ? 'waitQueues' : undefined,
    directReplyTo: isAtLeast(4, 2) ? ['0-9-1', '1.0'] : ['0-9-1'],
    hasStreams: true,
    waitsForDownQueues: true,
    settlesLate: true,
    smallestFrameSize: isAtLeast(4, 1) ? 8192 : undefined,
    sharesPrefetchOn: isAtLeast(4, 3) ? [] : ['classic'],
    cancelsOnTimeout: isAtLeast(4, 3),
    refusesTransientQueues: isAtLeast(4, 3),
    queueTypeIn: (text) => /rabbit_(classic|quorum)_queue$/.exec(text)?.[1] as QueueType | undefined,
    vhostPrefix: VHOST_PREFIX,
    // The plugin of version 3 takes other addresses, overruns its credit and has no management node.
    unfitFor10: isAtLeast(4, 0)
      ? undefined
      : `RabbitMQ ${version} has only a plugin for AMQP 1.0, which this client does not support; use protocol '0-9-1', or RabbitMQ 4`,
    queue,
    exchange(name, key = '') {
      if (name === '') return queue(key);
      return { address: `/exchanges/${escapeSegment(name)}${key === '' ? '' : `/${escapeSegment(key)}`}` };
    },
    hasTopics: false,
    // It ignores the flag on an aborted transfer, and would queue the part that it had.
    lacks: ['abort', 'browse', 'selector', 'settleSecond', 'subscription', 'transactions'],
    ignoresFiltersOnQueues: true,
    refusalsEndSessions: true,
    releasesUnroutable: true,
    // A queue learns late that credit was withdrawn. Messages released before the detach can come back, out of order.
    releasesOnDetach: true,
    shutsWindowOnAlarm: true,
    marksFirstDelivery: true,
    unlocksByAccept: isAtLeast(4, 3),
    annotationPrefix: 'x-',
    priorityProperty: 'rabbitmq:priority',
    management: (links) => rabbitmqManagement(links, isPassing),
  };
}
