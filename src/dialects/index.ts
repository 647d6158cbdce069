import type { Table } from '../codec/values.js';
import { activemq } from './activemq.js';
import { amqpwire } from './amqpwire.js';
import { artemis } from './artemis.js';
import type { BrokerInfo, Dialect } from './dialect.js';
import { generic } from './generic.js';
import { qpid } from './qpid.js';
import { rabbitmq } from './rabbitmq.js';

/** By the product that a broker says it is. The first match wins, and Artemis calls itself ActiveMQ too. */
const known: [product: RegExp, kind: BrokerInfo['kind'], dialect: (version: string | undefined) => Dialect][] = [
  [/^amqpwire/i, 'amqpwire', () => amqpwire],
  [/rabbitmq/i, 'rabbitmq', rabbitmq],
  [/artemis/i, 'artemis', () => artemis],
  [/activemq/i, 'activemq', () => activemq],
  // Not `qpid-cpp` or `qpid-dispatch-router`, which are other programs.
  [/^(qpid|apache qpid broker-j.*)$/i, 'qpid', () => qpid],
];

export const DIALECT_FIELDS = Object.keys({ ...rabbitmq(), ...artemis, ...qpid });

/** Recognises a broker by what it says of itself on opening. What the user gave as `dialect` wins. */
export function identify(
  properties: Table,
  overrides: Partial<Dialect> = {},
): { broker: BrokerInfo; dialect: Dialect } {
  const [product, version] = [properties.product, properties.version].map((text) =>
    typeof text === 'string' ? text : undefined,
  );
  const [, kind = 'unknown', dialectOf] = known.find(([pattern]) => pattern.test(product ?? '')) ?? [];
  return {
    broker: { kind, product, version, properties },
    dialect: { ...(dialectOf?.(version) ?? generic), ...overrides },
  };
}
