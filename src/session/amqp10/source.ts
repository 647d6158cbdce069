/** The attach that opens a consumer. */
import type { Composite } from '../../codec/amqp10/definitions.js';
import { type Table, Typed, type Value } from '../../codec/values.js';
import { wire } from '../../codec/wire.js';
import type { BrokerInfo, Dialect } from '../../dialects/dialect.js';
import { OFFSET_FILTER } from '../../dialects/rabbitmq.js';
import { invalidArgument, unsupported } from '../../support/errors.js';
import { checkKeys } from '../../support/options.js';
import type { Filter, Source } from '../endpoints.js';
import type { IncomingSpec } from '../links.js';
import type { AttachFields } from './link-endpoint.js';
import { OUTCOMES, SETTLED, UNSETTLED } from './outgoing.js';

const UNSETTLED_STATE = 2;
const FILTER_NAMES = ['selector', 'sql', 'properties', 'headers', 'values', 'matchUnfiltered', 'custom'];

function nodeOf(source: Source, dialect: Dialect): Partial<Composite<'source'>> {
  if ('queue' in source) return dialect.queue(source.queue);
  if ('address' in source) return source;
  if ('exchange' in source) {
    if (dialect.hasTopics) return dialect.exchange(source.exchange, undefined);
    throw unsupported('on this broker the source must be a queue; exclusiveQueue declares and binds a private one');
  }
  if ('directReplyTo' in source && !dialect.directReplyTo.includes('1.0'))
    throw unsupported('this broker has no direct reply-to over AMQP 1.0');
  const capability = 'dynamic' in source ? 'temporary-queue' : 'rabbitmq:volatile-queue';
  return { dynamic: true, expiryPolicy: 'link-detach', capabilities: [capability] };
}

function filterSet({ offset, filter = {} }: IncomingSpec, { lacks }: Dialect, broker: BrokerInfo): Table | undefined {
  checkKeys('the filter', filter, FILTER_NAMES, 'link');
  const { selector, sql, properties, headers, values, matchUnfiltered, custom }: Filter = filter;
  const set: Table = { ...custom };
  for (const [name, value] of Object.entries(set)) {
    if (value === undefined || value === null || (value instanceof Typed && value.descriptor !== undefined)) continue;
    throw invalidArgument(`the custom filter ${name} must be a described value, made with wire.described`, 'link');
  }
  const add = (name: string, descriptor: string | bigint, value: Value | undefined): void => {
    if (value !== undefined) set[name] = wire.described(descriptor, value);
  };
  const start = typeof offset === 'number' || typeof offset === 'bigint' ? wire.long(offset) : offset;
  for (const [name, value] of Object.entries({
    [OFFSET_FILTER]: start,
    'rabbitmq:stream-filter': values,
    'rabbitmq:stream-match-unfiltered': matchUnfiltered,
    'amqp:properties-filter': properties && wire.symbolMap(properties),
    'amqp:application-properties-filter': headers,
  })) {
    add(name, name, value);
  }
  add('sql-filter', 'amqp:sql-filter', sql);
  const foreign = Object.keys(set).find((name) => custom?.[name] === undefined);
  if (lacks.includes('streamFilters') && foreign !== undefined)
    throw unsupported(`${broker.product} does not apply ${foreign}; it has selectors`);
  if (selector !== undefined && lacks.includes('selector'))
    throw unsupported(`${broker.product} has no selectors; streams take sql`);
  add('jms-selector', 0x468c_0000_0004n, selector);
  return Object.keys(set).length > 0 ? set : undefined;
}

export function receiverAttach(
  spec: IncomingSpec,
  dialect: Dialect,
  broker: BrokerInfo,
): AttachFields & { source: Composite<'source'> } {
  const { subscription, priority, browse, settleSecond } = spec;
  const asked: Record<string, unknown> = { subscription, browse, settleSecond, priority: priority !== undefined };
  const lacking = dialect.lacks.find((name) => asked[name]);
  if (lacking !== undefined) throw unsupported(`${broker.product} does not support the option ${lacking}`);
  // On a queue, a subscription's distribution mode would mean browsing.
  if (subscription !== undefined && !('exchange' in spec.source || 'address' in spec.source)) {
    throw invalidArgument('a subscription needs a topic as its source: { exchange } or { address }', 'link');
  }
  const durability = subscription === undefined ? {} : { durable: UNSETTLED_STATE, expiryPolicy: 'never' };
  const properties = { ...spec.arguments };
  if (priority !== undefined) properties[dialect.priorityProperty] = wire.int(priority);
  return {
    name: subscription ?? spec.name ?? `receiver-${crypto.randomUUID()}`,
    sndSettleMode: spec.presettled ? SETTLED : UNSETTLED,
    rcvSettleMode: settleSecond ? 1 : 0,
    source: {
      kind: 'source',
      ...nodeOf(spec.source, dialect),
      ...durability,
      distributionMode: browse || subscription !== undefined ? 'copy' : undefined,
      filter: filterSet(spec, dialect, broker),
      defaultOutcome: { kind: 'modified', deliveryFailed: true },
      outcomes: OUTCOMES,
    },
    target: { kind: 'target', address: spec.targetAddress },
    properties: Object.keys(properties).length > 0 ? properties : undefined,
  };
}
