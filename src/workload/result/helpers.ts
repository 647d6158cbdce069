import type { Outage, Stop, Verdict } from './schema.js';

export const recordOf = <Key extends string, Value>(keys: readonly Key[], value: (key: Key) => Value) =>
  Object.fromEntries(keys.map((key) => [key, value(key)])) as Record<Key, Value>;

export const sum = <Item>(items: readonly Item[], of: (item: Item) => number): number =>
  items.reduce((total, item) => total + of(item), 0);

export const greatest = <Item>(items: readonly Item[], of: (item: Item) => number): number =>
  items.reduce((most, item) => Math.max(most, of(item)), Number.NEGATIVE_INFINITY);

/** Adds up records of numbers, key by key. There must be at least one. */
export const addUp = <Counts extends Record<string, number>>(items: readonly Counts[]): Counts =>
  recordOf(Object.keys(items[0] as Counts), (key) => sum(items, (item) => item[key] as number)) as Counts;

export const invalidates = ({ reason }: Stop): boolean =>
  ['foreign', 'unrouted', 'client-failed', 'late-start'].includes(reason);

export const isConsumer = ({ client }: Pick<Outage, 'client'>): boolean => /consumer \d+$/.test(client);

export const worstOf = (outcomes: readonly string[]): Verdict =>
  (['invalid', 'failed'] as const).find((verdict) => outcomes.includes(verdict)) ?? 'passed';
