import type { Protocol } from '../../index.js';

/** Takes the usual spellings, and the number 1, which is how YAML reads an unquoted 1.0. */
export function parseProtocol(input: string | number): Protocol | undefined {
  const version = String(input)
    .trim()
    .replace(/^amqp[\s-]*/i, '');
  if (/^0[.-]?9[.-]?1$/.test(version)) return '0-9-1';
  return /^1([.-]0){0,2}$/.test(version) ? '1.0' : undefined;
}
