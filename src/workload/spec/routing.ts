// What an exchange does with a message, so that the ledger knows which subscribers it should reach.
import type { Topology } from './schema.js';

type Table = Readonly<Record<string, unknown>>;

/** As a binding key, this stands for each of the publishers' routing keys. */
export const EVERY_KEY = '{key}';

/** These give each message to one of their queues, and only the broker knows which. */
const SHARING = ['x-consistent-hash', 'x-modulus-hash', 'x-random', 'x-local-random'];

export type Routing = 'direct' | 'topic' | 'headers' | 'every' | 'one';

export function routingOf({ exchangeType, exchangeArguments }: Topology): Routing {
  const type = exchangeType === 'x-delayed-message' ? exchangeArguments?.['x-delayed-type'] : exchangeType;
  if (type === 'direct' || type === 'topic' || type === 'headers') return type;
  return SHARING.includes(String(type)) ? 'one' : 'every';
}

export function topicMatches(pattern: readonly string[], words: readonly string[]): boolean {
  // reached[i]: the pattern so far can take exactly the first i words.
  let reached = Array.from({ length: words.length + 1 }, (_, taken) => taken === 0);
  for (const part of pattern) {
    const before = reached;
    const first = before.indexOf(true);
    reached = before.map((_, taken) =>
      part === '#'
        ? first >= 0 && taken >= first
        : before[taken - 1] === true && (part === '*' || part === words[taken - 1]),
    );
  }
  return reached.at(-1) === true;
}

/** An empty key has no words, so `*` does not match it. */
const wordsOf = (key: string) => (key === '' ? [] : key.split('.'));

/** Whether a routing key reaches a queue that is bound with these keys. */
export function keyMatcher(routing: Routing, bindingKeys: readonly string[]): (key: string) => boolean {
  const exact = new Set(bindingKeys);
  if (exact.has(EVERY_KEY) || (routing === 'topic' ? exact.has('#') : routing !== 'direct')) return () => true;
  const patterns = routing === 'topic' ? bindingKeys.filter((key) => /[*#]/.test(key)).map(wordsOf) : [];
  return (key) => exact.has(key) || patterns.some((pattern) => topicMatches(pattern, wordsOf(key)));
}

/** The headers that a binding to a headers exchange looks at, and whether one of them is enough. */
export function wantedHeaders({ 'x-match': mode = 'all', ...wanted }: Table) {
  const entries = Object.entries(wanted).filter(([name]) => String(mode).endsWith('with-x') || !name.startsWith('x-'));
  return { entries, any: String(mode).startsWith('any') };
}

export function headersMatcher(bindingArguments: Table): (headers: Table) => boolean {
  const { entries, any } = wantedHeaders(bindingArguments);
  return (headers) => entries[any ? 'some' : 'every'](([name, value]) => headers[name] === value);
}
