/** What an encoder demands of a value before writing it. Nothing is cut, wrapped or rounded to fit. */
import { AmqpError, invalidArgument } from '../support/errors.js';
import { describe, type IntegerType, isTable, type Table, Typed, type Value } from './values.js';

/** Every bound here is exact as a double. */
function isInRange(type: IntegerType, value: number | bigint): boolean {
  switch (type) {
    case 'int':
      return value >= -(2 ** 31) && value < 2 ** 31;
    case 'uint':
      return value >= 0 && value < 2 ** 32;
    case 'long':
      return value >= -(2 ** 63) && value < 2 ** 63;
    case 'ulong':
      return value >= 0 && value < 2 ** 64;
    case 'ubyte':
      return value >= 0 && value < 2 ** 8;
    case 'ushort':
      return value >= 0 && value < 2 ** 16;
    case 'byte':
      return value >= -(2 ** 7) && value < 2 ** 7;
    case 'short':
      return value >= -(2 ** 15) && value < 2 ** 15;
  }
}

export function mismatch(expected: string, value: unknown): AmqpError {
  return invalidArgument(`expected ${expected}, but got ${describe(value)}`);
}

/** Says in which field an encoding error was found. */
export function inField(name: string, error: unknown): unknown {
  return error instanceof AmqpError ? new AmqpError(error.code, error.scope, `${name}: ${error.message}`) : error;
}

export function fitsInteger(type: IntegerType, value: unknown): value is number | bigint {
  return (Number.isSafeInteger(value) || typeof value === 'bigint') && isInRange(type, value as number | bigint);
}

export function checkLong(type: IntegerType, value: unknown): number | bigint {
  if (!fitsInteger(type, value)) throw mismatch(`a whole number that fits ${type}`, value);
  return value;
}

export function checkInteger(type: Exclude<IntegerType, 'long' | 'ulong'>, value: unknown): number {
  return Number(checkLong(type, value));
}

export function checkBoolean(value: unknown): boolean {
  if (typeof value !== 'boolean') throw mismatch('true or false', value);
  return value;
}

export function checkDouble(value: unknown): number {
  if (typeof value !== 'number') throw mismatch('a number', value);
  return value;
}

export function checkFloat(value: unknown): number {
  if (!Object.is(Math.fround(checkDouble(value)), value)) {
    throw mismatch('a number that 32 bits hold exactly (Math.fround makes one)', value);
  }
  return value as number;
}

export function checkContent(value: unknown): string | Uint8Array {
  if (typeof value !== 'string' && !(value instanceof Uint8Array)) throw mismatch('a string or a Uint8Array', value);
  return value;
}

export function checkBody(body: unknown): string | Uint8Array {
  if (body instanceof Uint8Array || typeof body === 'string') return body;
  throw mismatch('the body to be a string or a Uint8Array', body);
}

export function checkTable(value: unknown): Table {
  if (!isTable(value)) throw mismatch('a plain object', value);
  return value;
}

export function checkList(value: unknown): readonly Value[] {
  if (!Array.isArray(value)) throw mismatch('an array', value);
  return value;
}

/** Milliseconds since the epoch. */
export function checkTimestamp(value: unknown): number | bigint {
  const time = value instanceof Typed ? value.value : value;
  const millis = time instanceof Date ? time.getTime() : time;
  if (typeof millis !== 'bigint' && !Number.isSafeInteger(millis)) throw mismatch('a valid Date', millis);
  return millis as number | bigint;
}

export function checkUuid(value: unknown): string {
  if (typeof value !== 'string' || !/^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(value)) {
    throw mismatch('a UUID such as 123e4567-e89b-12d3-a456-426614174000', value);
  }
  return value;
}

export function checkChar(value: unknown): number {
  if (typeof value !== 'string' || [...value].length !== 1 || !value.isWellFormed()) {
    throw mismatch('one character', value);
  }
  return value.codePointAt(0) as number;
}
