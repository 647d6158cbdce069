/** What the broker has recorded about a message, such as its deaths, and how each protocol tells that to a consumer. */
import type { Protocol } from '../codec/message.js';
import { type Table, type Value, withWireTypes } from '../codec/values.js';
import { wholeSeconds, wire } from '../codec/wire.js';
import { as091, tableFor091 } from './conversion.js';
import { type Death, type History, type Message, Route } from './message.js';

const NO_HISTORY: History = { deaths: [], annotations: {} };

export function withAnnotations({ exchange, key, cc, bcc, history = NO_HISTORY }: Route, annotations: Table): Route {
  return new Route(exchange, key, cc, bcc, { ...history, annotations: { ...history.annotations, ...annotations } });
}

/**
 * The route of a dead letter. It keeps all its routing keys, unless the queue gives it a new one.
 * Deaths in one queue for one reason are counted, not listed.
 */
export function routeAfterDeath(
  old: Route,
  { queue, reason, time, ttl }: Pick<Death, 'queue' | 'reason' | 'ttl'> & { time: Date },
  exchange: string,
  key: string | undefined,
): Route {
  const { deaths, annotations } = old.history ?? NO_HISTORY;
  const same = deaths.find((death) => death.queue === queue && death.reason === reason);
  const keys = [old.key, ...old.cc];
  // A message loses its own TTL when it first dies.
  const death = same ?? {
    queue,
    reason,
    exchange: old.exchange,
    keys,
    count: 0,
    first: time,
    ttl: deaths.length === 0 ? ttl : undefined,
  };
  const summary = (which: string): Table => ({
    [`x-${which}-death-queue`]: queue,
    [`x-${which}-death-reason`]: reason,
    [`x-${which}-death-exchange`]: old.exchange,
  });
  const history = {
    deaths: [{ ...death, count: death.count + 1, last: time }, ...deaths.filter((other) => other !== same)],
    annotations: { ...summary('first'), ...annotations, ...summary('last') },
  };
  return key === undefined
    ? new Route(exchange, old.key, old.cc, old.bcc, history)
    : new Route(exchange, key, [], [], history);
}

/** Whether the message would go round for ever: it has died in this queue before, and no consumer has rejected it since. */
export function isCycle({ history = NO_HISTORY }: Route, queue: string): boolean {
  const death = history.deaths.find((each) => each.queue === queue || each.reason === 'rejected');
  return death !== undefined && death.reason !== 'rejected';
}

/** The message with its history in its headers. Only quorum queues count deliveries. */
export function deliveredAs091(message: Message, isQuorum: boolean): ReturnType<typeof as091> {
  const { properties, body } = as091(message);
  const { deaths, annotations } = message.route.history ?? NO_HISTORY;
  const added = { ...tableFor091(annotations), ...deathsFor('0-9-1', deaths) };
  if (isQuorum && message.returns > 0) added['x-delivery-count'] = wire.long(message.returns);
  if (Object.keys(added).length > 0) properties.headers = { ...withWireTypes(properties.headers ?? {}), ...added };
  if (deaths.length > 0) properties.expiration = undefined;
  return { properties, body };
}

/** The 0-9-1 header or 1.0 annotation that lists the deaths. */
export function deathsFor(protocol: Protocol, deaths: readonly Death[]): Table {
  if (deaths.length === 0) return {};
  const entries = deaths.map(({ queue, reason, exchange, keys, count, first, last, ttl }): Value => {
    if (protocol === '0-9-1') {
      const time = wholeSeconds(first);
      return {
        count: wire.long(count),
        reason,
        queue,
        time,
        exchange,
        'routing-keys': keys,
        'original-expiration': ttl?.toString(),
      };
    }
    return wire.symbolMap({
      queue,
      reason: wire.symbol(reason),
      count: wire.ulong(count),
      'first-time': first,
      'last-time': last,
      exchange,
      'routing-keys': wire.array('string', keys),
      ttl: ttl === undefined ? undefined : wire.uint(Math.min(ttl, 0xffff_ffff)),
    });
  });
  return protocol === '0-9-1' ? { 'x-death': entries } : { 'x-opt-deaths': wire.array('map', entries) };
}
