import { distance } from 'fastest-levenshtein';
import type { z } from 'zod';
import { formatPath, type KeyPath, type Problem } from './error.js';
import { workloadJsonSchema } from './json-schema.js';

/** What other tools, and our own flags, call the same thing. */
const SYNONYMS = new Map([
  ['duration', 'runFor'],
  ['url', 'broker'],
  ['uri', 'broker'],
  ['size', 'messageSize'],
  ['producers', 'publishers'],
  ['qos', 'prefetch'],
  ['persistent', 'durable'],
  ['args', 'arguments'],
]);

/** A key that belongs in one of these also belongs at the top level, which is the likelier place. */
const LISTS: unknown[] = ['flows', 'subscribers'];

/** The candidate that `word` most likely misspells. */
export function nearest(word: string, candidates: readonly string[]): string | undefined {
  const gap = (candidate: string) =>
    distance(word.toLowerCase().replace(/[-_ ]/g, ''), candidate.toLowerCase().replace(/[-_]/g, ''));
  const [best] = candidates.toSorted((a, b) => gap(a) - gap(b));
  return best !== undefined && gap(best) <= Math.max(2, best.length / 4) && gap(best) < word.length ? best : undefined;
}

function* keyPaths(schema: z.core.JSONSchema._JSONSchema, path: string[] = []): Generator<string[]> {
  if (typeof schema !== 'object') return;
  for (const branch of [schema.anyOf ?? [], schema.items ?? []].flat()) yield* keyPaths(branch, path);
  for (const [key, child] of Object.entries(schema.properties ?? {})) {
    yield [...path, key];
    if (key !== 'workloads') yield* keyPaths(child, [...path, key]);
  }
}

function explainUnknownKey(parent: KeyPath, key: string): string {
  if (key === 'workloads') return 'variations belong at the top level and cannot be nested';
  const known = [...keyPaths(workloadJsonSchema())].filter((path) => path[0] !== '$schema');
  const here = parent.filter((step) => typeof step === 'string').join('.');
  const siblings = known.filter((path) => path.slice(0, -1).join('.') === here).map((path) => path.at(-1) as string);
  const meant = SYNONYMS.get(key.toLowerCase()) ?? key;
  const elsewhere = known
    .filter((path) => path.length <= 2 && path.at(-1) === meant && !LISTS.includes(path.at(-2)))
    .map(formatPath);
  const sibling = nearest(meant, siblings);
  const guesses = sibling === meant || (sibling && elsewhere.length === 0) ? [sibling] : elsewhere;
  return guesses.length > 0
    ? `unknown key; did you mean ${guesses.join(' or ')}?`
    : `unknown key; the keys here are ${siblings.join(', ')}`;
}

const isWrongShape = (issue: z.core.$ZodIssue) =>
  issue.path.length === 0 &&
  (issue.code === 'invalid_type' || (issue.code === 'invalid_union' && issue.errors.flat().every(isWrongShape)));

/** Turns zod's issues into sentences that name the likely fix. */
export function explain(issues: readonly z.core.$ZodIssue[], prefix: KeyPath = []): Problem[] {
  return issues.flatMap((issue): Problem[] => {
    const path = [...prefix, ...(issue.path as KeyPath)];
    switch (issue.code) {
      case 'unrecognized_keys':
        return issue.keys.map((key) => ({ path: [...path, key], message: explainUnknownKey(path, key) }));
      case 'invalid_value': {
        const guess = nearest(String(issue.input), issue.values.map(String));
        const fix = guess ? `did you mean ${guess}?` : `use ${issue.values.join(', ')}`;
        return [{ path, message: `${JSON.stringify(issue.input)} is not known; ${fix}` }];
      }
      case 'invalid_union': {
        // The branch of the right shape has the useful complaint; a list of words has the least.
        const fitting = issue.errors.filter((branch) => !branch.some(isWrongShape));
        const best = fitting.find(([first]) => first?.code !== 'invalid_value') ?? fitting[0];
        return best
          ? explain(best, path)
          : [{ path, message: issue.input === undefined ? 'is missing' : issue.message }];
      }
      case 'invalid_type': {
        const expected =
          issue.expected === 'object' || issue.expected === 'record' ? 'keys and values' : `a ${issue.expected}`;
        const counted =
          path.length === 1 && typeof issue.input === 'number' && /^(publishers|consumers)$/.test(`${path[0]}`);
        return [{ path, message: `expected ${expected}${counted ? `, such as { count: ${issue.input} }` : ''}` }];
      }
      default:
        return [{ path, message: issue.message }];
    }
  });
}
