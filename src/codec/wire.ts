import { checkChar, checkDouble, checkFloat, checkInteger, checkLong, checkTimestamp, checkUuid } from './checks.js';
import { type IntegerType, type Table, Typed, type Value, type WireType } from './values.js';

function integer(type: IntegerType): (value: number | bigint) => Typed {
  return (value) => new Typed(type, checkLong(type, value));
}

function descriptorOf(descriptor: string | number | bigint | Typed): Typed {
  if (descriptor instanceof Typed) return descriptor;
  return typeof descriptor === 'string' ? wire.symbol(descriptor) : wire.ulong(descriptor);
}

/** Forces a wire type: `headers: { attempt: wire.long(12) }`. A protocol that lacks the type refuses the message. */
export const wire = {
  byte: integer('byte'),
  ubyte: integer('ubyte'),
  short: integer('short'),
  ushort: integer('ushort'),
  int: integer('int'),
  uint: integer('uint'),
  long: integer('long'),
  ulong: integer('ulong'),
  float: (value: number): Typed => new Typed('float', checkFloat(value)),
  double: (value: number): Typed => new Typed('double', checkDouble(value)),
  /** 0-9-1: `unscaled` divided by ten to the power of `scale`. */
  decimal: (unscaled: number, scale: number): Typed =>
    new Typed('decimal', { unscaled: checkInteger('int', unscaled), scale: checkInteger('ubyte', scale) }),
  /** 1.0: the IEEE 754 bytes. */
  decimal32: (bytes: Uint8Array): Typed => new Typed('decimal32', bytes),
  decimal64: (bytes: Uint8Array): Typed => new Typed('decimal64', bytes),
  decimal128: (bytes: Uint8Array): Typed => new Typed('decimal128', bytes),
  char: (character: string): Typed => new Typed('char', String.fromCodePoint(checkChar(character))),
  /** Milliseconds since the epoch, for times that a `Date` cannot hold. */
  timestamp: (millis: number | bigint): Typed => new Typed('timestamp', checkTimestamp(millis)),
  uuid: (text: string): Typed => new Typed('uuid', checkUuid(text).toLowerCase()),
  /** For bytes that must travel as a string. */
  string: (content: string | Uint8Array): Typed => new Typed('string', content),
  symbol: (name: string): Typed => new Typed('symbol', name),
  /** A map whose keys are symbols. */
  symbolMap: (entries: Table): Typed => new Typed('symbolMap', entries),
  array: (element: WireType, items: readonly Value[], descriptor?: string | number | bigint | Typed): Typed =>
    new Typed('array', items, descriptor === undefined ? undefined : descriptorOf(descriptor), element),
  /** A string descriptor is sent as a symbol, and a number as a ulong. */
  described: (descriptor: string | number | bigint | Typed, value: Value): Typed =>
    new Typed('described', value, descriptorOf(descriptor)),
};

/** The same time without its milliseconds, which a 0-9-1 timestamp cannot carry. */
export function wholeSeconds(time: Date = new Date()): Date {
  return new Date(Math.floor(time.getTime() / 1000) * 1000);
}
