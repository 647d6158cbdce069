// A definitions file tells which keys are bound, and the API how fast each queue fills. Neither tells what is
// published, so this makes up messages that would explain both.
import { sum } from '../result/helpers.js';
import { keyMatcher, type Routing, routingOf } from '../spec/routing.js';
import type { Topology } from '../spec/schema.js';
import type { Binding, Exchange } from './system.js';

const FITTING_ROUNDS = 300;

const BUILT_IN: Record<string, string> = { topic: 'topic', fanout: 'fanout', headers: 'headers', match: 'headers' };

/** An export leaves out the exchanges that every virtual host has. */
export const builtIn = (name: string): Exchange => ({
  name,
  type: (name.startsWith('amq.') && BUILT_IN[name.split('.')[1] as string]) || 'direct',
  arguments: {},
});

export const routesAs = ({ type, arguments: settings }: Exchange): Routing =>
  routingOf({ exchangeType: type, exchangeArguments: settings } as Topology);

/** A routing key that the binding matches. */
export const keyFor = (exchange: Exchange, { routing_key: key }: Binding): string =>
  routesAs(exchange) === 'topic' ? key.replace(/(?<=^|\.)[*#](?=\.|$)/g, 'any') : key;

export function matcherOf(exchange: Exchange, bindings: readonly Binding[]): (key: string) => boolean {
  const routing = routesAs(exchange);
  const keys = bindings.map((binding) => binding.routing_key);
  const matches = keyMatcher(routing, keys);
  if (routing !== 'topic') return matches;
  // Thousands of keys are tried against thousands of patterns, and most differ before the first wildcard.
  const stems = keys.map((key) => key.replace(/\.?[*#].*/s, ''));
  return (key) => stems.some((stem) => key.startsWith(stem)) && matches(key);
}

/**
 * A rate for each key, such that each queue gets as nearly as possible its own. `reaches` lists, for each key, the
 * queues that it reaches. Each round scales a key by how far short its queues fall, which never makes one negative.
 */
export function fitRates(reaches: readonly (readonly number[])[], queueRates: readonly number[]): number[] {
  let rates = reaches.map(() => 1);
  for (let round = 0; round < FITTING_ROUNDS; round++) {
    const got = queueRates.map(() => 0);
    for (const [key, queues] of reaches.entries())
      for (const queue of queues) (got[queue] as number) += rates[key] as number;
    const shortfall = (queue: number) => (queueRates[queue] as number) / (got[queue] || 1);
    rates = reaches.map((queues, key) => ((rates[key] as number) * sum(queues, shortfall)) / queues.length);
  }
  return rates;
}
