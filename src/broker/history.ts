/** What befell a message in the broker, and how each protocol tells it to a consumer. */
import type { Protocol } from '../codec/message.js';
import type { Table, Value } from '../codec/values.js';
import { wholeSeconds, wire } from '../codec/wire.js';
import { type Death, type History, Route } from './message.js';

const BLANK: History = { deaths: [], annotations: {} };

export function withAnnotations({ exchange, key, history = BLANK }: Route, annotations: Table): Route {
  return new Route(exchange, key, { ...history, annotations: { ...history.annotations, ...annotations } });
}

/** The route of a message that is dead-lettered. Deaths in one queue for one reason are counted, not listed. */
export function withDeath(old: Route, queue: string, reason: Death['reason'], exchange: string, key = old.key): Route {
  const { deaths, annotations } = old.history ?? BLANK;
  const now = new Date();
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
