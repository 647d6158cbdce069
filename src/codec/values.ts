import { describe as describeKind } from '../support/describe.js';
import { invalidArgument } from '../support/errors.js';

/** The 1.0 type names. A 0-9-1 table holds those that it has a tag for, and its own `decimal`. */
export type WireType =
  | IntegerType
  | 'null'
  | 'boolean'
  | 'float'
  | 'double'
  | 'decimal'
  | 'decimal32'
  | 'decimal64'
  | 'decimal128'
  | 'char'
  | 'timestamp'
  | 'uuid'
  | 'binary'
  | 'string'
  | 'symbol'
  | 'list'
  | 'map'
  | 'symbolMap'
  | 'array'
  | 'described';

export type IntegerType = 'ubyte' | 'ushort' | 'uint' | 'ulong' | 'byte' | 'short' | 'int' | 'long';

export type Value =
  | null
  | boolean
  | number
  | bigint
  | string
  | Date
  | Uint8Array
  | Typed
  | readonly Value[]
  | Table
  | ReadonlyMap<Value, Value>;

/** Keys whose value is `undefined` are left out. */
export interface Table {
  [key: string]: Value | undefined;
}

/** A value with its wire type spelled out. Make one with `wire`. */
export class Typed {
  readonly type: WireType;
  readonly value: Value;
  /** Of a described value, or of every element of an array. */
  readonly descriptor: Value | undefined;
  /** The type of an array's elements. */
  readonly element: WireType | undefined;

  constructor(type: WireType, value: Value, descriptor?: Value, element?: WireType) {
    this.type = type;
    this.value = value;
    this.descriptor = descriptor;
    this.element = element;
  }

  toString(): string {
    return String(this.value);
  }
}

export function isInt32(value: number | bigint): boolean {
  return typeof value === 'number' && (value | 0) === value;
}

/** The wire type that a value gets when none is forced. */
export function typeOf(value: Value): WireType {
  if (typeof value === 'string') return 'string';
  if (typeof value === 'number') {
    if (!Number.isSafeInteger(value) || Object.is(value, -0)) return 'double';
    return isInt32(value) ? 'int' : 'long';
  }
  if (typeof value === 'boolean') return 'boolean';
  if (typeof value === 'bigint') return value >= 2n ** 63n ? 'ulong' : 'long';
  if (value === null) return 'null';
  if (value instanceof Typed) return value.type;
  if (value instanceof Uint8Array) return 'binary';
  if (value instanceof Date) return 'timestamp';
  if (Array.isArray(value)) return 'list';
  if (isTable(value) || value instanceof Map) return 'map';
  throw invalidArgument(`no wire type holds ${describe(value)}`);
}

export function isTable(value: unknown): value is Table {
  if (typeof value !== 'object' || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** Names a value's kind, or its wire type, for an error message. */
export function describe(value: unknown): string {
  return value instanceof Typed ? `a value of type ${value.type}` : describeKind(value);
}

/** A decoded value: as it is if `typeOf` would choose the type that it came in, else wrapped. */
export function exactly(type: WireType, value: Value): Value {
  return typeOf(value) === type ? value : new Typed(type, value);
}

/** Drops the wrapper, unless the JavaScript value would mislead without it. */
export function plain(value: Value): Value {
  if (!(value instanceof Typed) || value.descriptor !== undefined) return value;
  return value.type === 'timestamp' || value.type.startsWith('decimal') ? value : value.value;
}

/*
 * Decoded tables and lists hold plain values, so that `headers.attempt === 3` works. Each keeps, under a hidden symbol,
 * the wire types that `typeOf` would not choose again, so that it can be sent on unchanged.
 */
const WIRE_TYPES = Symbol('wire types');
export type WireTypes = Map<string | number, Typed>;
type Container = (Table | readonly Value[]) & { [WIRE_TYPES]?: WireTypes };

export function wireTypesOf(container: Container): WireTypes | undefined {
  return container[WIRE_TYPES];
}

/** Returns the plain form of `value`, to be stored in `container` under `key`. */
export function remember(container: Container, key: string | number, value: Value): Value {
  if (!(value instanceof Typed)) return value;
  if (container[WIRE_TYPES] === undefined) Object.defineProperty(container, WIRE_TYPES, { value: new Map() });
  container[WIRE_TYPES]?.set(key, value);
  return plain(value);
}

/** Undoes `remember`, unless the value has been replaced since. */
export function recall(types: WireTypes | undefined, key: string | number, value: Value): Value {
  const typed = types?.get(key);
  return typed !== undefined && Object.is(typed.value, value) ? typed : value;
}

export function setEntry(table: Table, key: string, value: Value): void {
  if (key !== '__proto__') table[key] = value;
  else Object.defineProperty(table, key, { value, enumerable: true, writable: true, configurable: true });
}

/** A shallow copy with the remembered wire types as `Typed` values, so that they survive a spread. */
export function withWireTypes(table: Table): Table;
export function withWireTypes(list: readonly Value[]): Value[];
export function withWireTypes(container: Table | readonly Value[]): Table | Value[] {
  const types = wireTypesOf(container);
  if (Array.isArray(container)) return container.map((value, index) => recall(types, index, value));
  return Object.fromEntries(
    Object.entries(container).map(([key, value]) => [key, value === undefined ? value : recall(types, key, value)]),
  );
}

/** A `Date` if one can hold this many milliseconds. */
export function timestampOf(millis: number | bigint): Date | Typed {
  return typeof millis === 'number' && Math.abs(millis) <= 8.64e15 ? new Date(millis) : new Typed('timestamp', millis);
}
