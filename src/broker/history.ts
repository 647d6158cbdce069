/** What befell a message in the broker, and how each protocol tells it to a consumer. */
import type { Protocol } from '../codec/message.js';
import { type Table, type Value, withWireTypes } from '../codec/values.js';
import { wholeSeconds, wire } from '../codec/wire.js';
import { as091, tableFor091 } from './conversion.js';
import { type Death, type History, type Message, Route } from './message.js';

const BLANK: History = { deaths: [], annotations: {} };

export function withAnnotations({ exchange, key, history = BLANK }: Route, annotations: Table): Route {
  return new Route(exchange, key, { ...history, annotations: { ...history.annotations, ...annotations } });
}

/** The route of a message that is dead-lettered. Deaths in one queue for one reason are counted, not listed. */
export function withDeath(
  old: Route,
  queue: string,
  reason: Death['reason'],
  now: Date,
  exchange: string,
  key = old.key,
): Route {
  const { deaths, annotations } = old.history ?? BLANK;
  const same = deaths.find((death) => death.queue === queue && death.reason === reason);
  const death = same ?? { queue, reason, exchange: old.exchange, key: old.key, count: 0, first: now };
  const summary = (which: string): Table => ({
    [`x-${which}-death-queue`]: queue,
    [`x-${which}-death-reason`]: reason,
    [`x-${which}-death-exchange`]: old.exchange,
  });
  return new Route(exchange, key, {
    deaths: [{ ...death, count: death.count + 1, last: now }, ...deaths.filter((other) => other !== same)],
    annotations: { ...summary('first'), ...annotations, ...summary('last') },
  });
}

/** Whether the message would go round for ever: it has died in this queue before, and no consumer has rejected it since. */
export function isCycle({ history = BLANK }: Route, queue: string): boolean {
  const death = history.deaths.find((each) => each.queue === queue || each.reason === 'rejected');
  return death !== undefined && death.reason !== 'rejected';
}

/** The message with its history in its headers. Only quorum queues count deliveries. */
export function deliveredAs091(message: Message, isCounted: boolean): ReturnType<typeof as091> {
  const { properties, body } = as091(message);
  const { deaths, annotations } = message.route.history ?? BLANK;
  const added = { ...tableFor091(annotations), ...deathsFor('0-9-1', deaths) };
  if (isCounted && message.returns > 0) added['x-delivery-count'] = wire.long(message.returns);
  if (Object.keys(added).length > 0) properties.headers = { ...withWireTypes(properties.headers ?? {}), ...added };
  if (deaths.length > 0) properties.expiration = undefined;
  return { properties, body };
}

/** The 0-9-1 header or 1.0 annotation that lists the deaths. */
export function deathsFor(protocol: Protocol, deaths: readonly Death[]): Table {
  if (deaths.length === 0) return {};
  const entries = deaths.map(({ queue, reason, exchange, key, count, first, last }): Value => {
    if (protocol === '0-9-1') {
      return { count: wire.long(count), reason, queue, time: wholeSeconds(first), exchange, 'routing-keys': [key] };
    }
    return wire.symbolMap({
      queue,
      reason: wire.symbol(reason),
      count: wire.ulong(count),
      'first-time': first,
      'last-time': last,
      exchange,
      'routing-keys': wire.array('string', [key]),
    });
  });
  return protocol === '0-9-1' ? { 'x-death': entries } : { 'x-opt-deaths': wire.array('map', entries) };
}
