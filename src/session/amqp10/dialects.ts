/** AMQP 1.0 leaves addresses to each broker. This is what each makes of queues and exchanges. */
import type { Table } from '../../codec/values.js';
import { wire } from '../../codec/wire.js';
import { invalidArgument } from '../../support/errors.js';
import type { BrokerInfo } from '../carrier.js';

export interface Terminus {
  address: string | undefined;
  capabilities?: readonly string[] | undefined;
}

export interface Dialect {
  /** RabbitMQ's address scheme, management link and use of `released`, which the embedded broker shares. */
  isRabbit: boolean;
  /** What the broker would pass over in silence or stall on, and so is never asked of it. */
  lacks: readonly ('abort' | 'browse' | 'echo' | 'priority' | 'settleSecond' | 'subscription')[];
  /** Says that a relayed message's `to` is a queue, where the address cannot. */
  relayAnnotations?: Table;
  queue(name: string): Terminus;
  /** Elsewhere than on RabbitMQ an exchange is a topic, and the routing key travels as the subject. */
  exchange(name: string, key: string | undefined): Terminus;
}

/** Escapes all but letters, digits and `-._~`, which is more than `encodeURIComponent` does. */
export function escapeSegment(text: string): string {
  if (!text.isWellFormed()) throw invalidArgument('a name holds half a surrogate pair', 'link');
  return encodeURIComponent(text).replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
}

const rabbit: Dialect = {
  isRabbit: true,
  lacks: ['browse', 'settleSecond', 'subscription'],
  queue: (name) => ({ address: `/queues/${escapeSegment(name)}` }),
  exchange(name, key = '') {
    if (name === '') return rabbit.queue(key);
    return { address: `/exchanges/${escapeSegment(name)}${key === '' ? '' : `/${escapeSegment(key)}`}` };
  },
};

/** These brokers have no escapes, so a name that they would read as a list, a pattern or an option is refused. */
function jms(broker: string, special: RegExp | undefined, prefixed: boolean): Dialect {
  const node = (kind: 'queue' | 'topic', name: string): Terminus => {
    const found = special?.exec(name);
    if (found)
      throw invalidArgument(
        `${broker} reads '${found[0]}' in a name as syntax; use { address } if that is meant`,
        'link',
      );
    return { address: prefixed ? `${kind}://${name}` : name, capabilities: [kind] };
  };
  return {
    isRabbit: false,
    lacks: [],
    queue: (name) => node('queue', name),
    exchange: (name, key = '') => (name === '' ? node('queue', key) : node('topic', name)),
  };
}

export const dialects: Record<BrokerInfo['kind'], Dialect> = {
  rabbitmq: { ...rabbit, lacks: [...rabbit.lacks, 'abort'] },
  amqpwire: rabbit,
  activemq: { ...jms('ActiveMQ', /[,?*>]|^\s|\s$/, true), lacks: ['abort', 'echo', 'priority', 'settleSecond'] },
  artemis: {
    ...jms('Artemis', /::|[?*#]/, false),
    lacks: ['echo', 'settleSecond'],
    // Without this it would make a topic of a new name, and accept the message for nobody.
    relayAnnotations: { 'x-opt-jms-dest': wire.byte(0) },
  },
  unknown: jms('the broker', undefined, false),
};
