import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { expect } from 'vitest';
import { AmqpError, Typed, withWireTypes } from '../../src/codec.js';

export const hex = (text) => Buffer.from(text.replaceAll(/\s/g, ''), 'hex');

/** A comparable form that shows every wire type, even those that a decoded container keeps out of sight. */
export function exact(value) {
  if (value instanceof Typed) return { ...value, value: exact(value.value), descriptor: exact(value.descriptor) };
  if (value instanceof Uint8Array) return { bytes: Buffer.from(value).toString('hex') };
  if (value instanceof Map) return { entries: [...value].map(exact) };
  if (Array.isArray(value)) return withWireTypes(value).map(exact);
  if (typeof value !== 'object' || value === null || value instanceof Date) return value;
  const entries = Object.entries(withWireTypes(value)).filter(([, entry]) => entry !== undefined);
  return Object.fromEntries(entries.map(([key, entry]) => [`.${key}`, exact(entry)]));
}

export function expectSame(actual, expected) {
  expect(exact(actual)).toStrictEqual(exact(expected));
}

/** The code of the AmqpError that `work` throws, if it throws. Any other error fails the test. */
export function codeOf(work) {
  try {
    work();
    return undefined;
  } catch (error) {
    if (!(error instanceof AmqpError)) throw error;
    return error.code;
  }
}

/** The specifications are not ours to ship. AMQP_SPECS names a folder that holds them. */
export const specs = process.env.AMQP_SPECS ?? fileURLToPath(new URL('../../../shared/specs', import.meta.url));

export function needSpecs(context) {
  context.skip(!existsSync(specs), 'the specifications are absent; set AMQP_SPECS');
}

/** A module inside another client, which its package does not export. */
export function internal(path) {
  return createRequire(import.meta.url)(`../../node_modules/${path}`);
}
