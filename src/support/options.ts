import { describe } from './describe.js';
import { type ErrorScope, invalidArgument } from './errors.js';

/** A misspelt option would otherwise fall back to its default in silence. */
export function checkKeys(what: string, given: object, known: readonly string[], scope: ErrorScope): void {
  if (typeof given !== 'object' || given === null) throw invalidArgument(`${what} must be an object`, scope);
  const unknown = Object.keys(given).find((key) => !known.includes(key));
  if (unknown !== undefined) {
    throw invalidArgument(`${what}: "${unknown}" is not known; choose from ${known.join(', ')}`, scope);
  }
}

/** A flag such as `null` or `'false'` would otherwise be read by its truthiness. */
export function checkTypes<T>(
  given: T,
  type: 'boolean' | 'function' | 'string',
  names: (keyof T & string)[],
  scope: ErrorScope,
): void {
  const wrong = names.find((name) => given[name] !== undefined && typeof given[name] !== type);
  if (wrong !== undefined) throw invalidArgument(`${wrong} must be a ${type}, not ${describe(given[wrong])}`, scope);
}

export function checkRange(name: string, value: number, least: number, most: number, scope: ErrorScope): number {
  if (!Number.isInteger(value) || value < least || value > most) {
    throw invalidArgument(`${name} must be a whole number from ${least} to ${most}, not ${describe(value)}`, scope);
  }
  return value;
}

export function checkChoice<T>(name: string, value: T, choices: readonly T[], scope: ErrorScope): T {
  if (!choices.includes(value)) {
    throw invalidArgument(`${name} must be one of ${choices.map((choice) => `'${choice}'`).join(', ')}`, scope);
  }
  return value;
}

export function checkName(what: string, name: unknown, scope: ErrorScope): string {
  if (typeof name !== 'string') throw invalidArgument(`${what} must be a string, not ${describe(name)}`, scope);
  return name;
}
