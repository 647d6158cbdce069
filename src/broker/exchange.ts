import { isDeepStrictEqual } from 'node:util';
import type { Table } from '../codec/values.js';
import type { ExchangeSpec } from '../dialects/topology.js';
import type { Queue } from './queue.js';

export const EXCHANGE_TYPES = ['direct', 'fanout', 'topic', 'headers'];
export const HEADER_MATCHES = ['all', 'any', 'all-with-x', 'any-with-x'];

export interface Binding {
  destination: Queue | Exchange;
  key: string;
  arguments: Table;
}

export class Exchange {
  readonly name: string;
  readonly spec: ExchangeSpec;
  /** The exchange that gets the messages which match no binding. */
  readonly alternate: string | undefined;
  readonly bindingsByKey = new Map<string, Binding[]>();

  constructor(name: string, spec: ExchangeSpec, policy: Table) {
    this.name = name;
    this.spec = spec;
    this.alternate = (spec.arguments['alternate-exchange'] ?? policy['alternate-exchange']) as string | undefined;
  }

  bind(binding: Binding): void {
    const bindings = this.bindingsByKey.get(binding.key) ?? [];
    if (!bindings.some((other) => isSameBinding(binding, other))) bindings.push(binding);
    this.bindingsByKey.set(binding.key, bindings);
  }

  /** Returns whether it removed any. */
  unbind(matches: (binding: Binding) => boolean, keys: Iterable<string>): boolean {
    let hasChanged = false;
    for (const key of keys) {
      const bindings = this.bindingsByKey.get(key) ?? [];
      const kept = bindings.filter((binding) => !matches(binding));
      hasChanged ||= kept.length < bindings.length;
      if (kept.length > 0) this.bindingsByKey.set(key, kept);
      else this.bindingsByKey.delete(key);
    }
    return hasChanged;
  }

  match(key: string, headers: Table): Binding[] {
    const { type } = this.spec;
    if (type === 'direct') return this.bindingsByKey.get(key) ?? [];
    const words = wordsOf(key);
    return [...this.bindingsByKey].flatMap(([pattern, bindings]) => {
      if (type === 'headers') return bindings.filter((binding) => matchesHeaders(binding.arguments, headers));
      return type === 'fanout' || matchesTopic(wordsOf(pattern), words) ? bindings : [];
    });
  }
}

export function isSameBinding(one: Binding, other: Binding): boolean {
  return one.destination === other.destination && isDeepStrictEqual(one.arguments, other.arguments);
}

function wordsOf(key: string): string[] {
  return key === '' ? [] : key.split('.');
}

/** Goes back only to the latest `#`, so a pattern full of them takes no more than pattern × key steps. */
function matchesTopic(pattern: string[], words: string[]): boolean {
  let at = 0;
  let afterHash = -1;
  let swallowedTo = 0;
  for (let word = 0; word < words.length; ) {
    if (pattern[at] === '#') {
      afterHash = ++at;
      swallowedTo = word;
    } else if (pattern[at] === '*' || pattern[at] === words[word]) {
      at++;
      word++;
    } else if (afterHash >= 0) {
      at = afterHash;
      word = ++swallowedTo;
    } else {
      return false;
    }
  }
  return pattern.slice(at).every((part) => part === '#');
}

/** A void value asks only that the header be there. */
function matchesHeaders(wanted: Table, headers: Table): boolean {
  const mode = String(wanted['x-match'] ?? 'all');
  const names = Object.keys(wanted).filter((name) =>
    mode.endsWith('-with-x') ? name !== 'x-match' : !name.startsWith('x-'),
  );
  const matches = (name: string): boolean =>
    Object.hasOwn(headers, name) && (wanted[name] === null || isDeepStrictEqual(wanted[name], headers[name]));
  return mode.startsWith('all') ? names.every(matches) : names.some(matches);
}
