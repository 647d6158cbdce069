/** AMQP values as JSON. What JSON has no form for is an object with one key, such as `{ "$long": 7 }`. */
import { recall, setEntry, wireTypesOf } from '../../codec/values.js';
import { type Table, Typed, typeOf, type Value, type WireType, wire, withWireTypes } from '../../index.js';
import { UsageError } from '../exit.js';

export type Json = null | boolean | number | string | Json[] | JsonObject;
export type JsonObject = { [key: string]: Json | undefined };

const MAX_DEPTH = 200;

export const isObject = (json: unknown): json is JsonObject =>
  typeof json === 'object' && json !== null && !Array.isArray(json);

const tag = (type: string, content: Json): Json => ({ [`$${type}`]: content });

function tagOf(json: JsonObject): string | undefined {
  const keys = Object.keys(json);
  return keys.length === 1 && keys[0]?.startsWith('$') ? keys[0] : undefined;
}

/** A number that would not come through `JSON.parse` and other people's tools unharmed is written as text. */
function numberToJson(value: number | bigint): Json {
  if (Object.is(value, -0)) return '-0';
  return typeof value === 'number' && Math.abs(value) <= Number.MAX_SAFE_INTEGER ? value : String(value);
}

export function tableToJson(table: Table): JsonObject {
  const types = wireTypesOf(table);
  const json: Table = {};
  for (const key of Object.keys(table)) {
    const value = table[key];
    if (value !== undefined) setEntry(json, key, toJson(recall(types, key, value)) as Value);
  }
  return json as JsonObject;
}

export function toJson(value: Value): Json {
  if (value === null || typeof value === 'string' || typeof value === 'boolean') return value;
  if (typeof value === 'number' || typeof value === 'bigint') {
    const json = numberToJson(value);
    return typeof json === 'number' ? json : tag(typeOf(value), json);
  }
  if (value instanceof Uint8Array) return tag('binary', Buffer.from(value).toString('base64'));
  if (value instanceof Date) return tag('timestamp', value.toISOString());
  if (value instanceof Typed) return tag(value.type, contentToJson(value));
  if (Array.isArray(value)) return withWireTypes(value).map(toJson);
  const pairsOf = (entries: Iterable<[Value, Value]>) =>
    tag(
      'map',
      [...entries].map((pair) => pair.map(toJson)),
    );
  if (value instanceof Map) return pairsOf(value);
  const json = tableToJson(value as Table);
  return tagOf(json) === undefined ? json : pairsOf(Object.entries(withWireTypes(value as Table)) as [Value, Value][]);
}

function contentToJson({ type, value, descriptor, element }: Typed): Json {
  if (typeof value === 'number' || typeof value === 'bigint') {
    if (type !== 'described') return numberToJson(value);
  }
  if (type === 'symbolMap') return tableToJson(value as Table);
  const described = descriptor === undefined ? {} : { descriptor: toJson(descriptor) };
  if (type === 'described') return { ...described, value: toJson(value) };
  return type === 'array' ? { element, ...described, items: toJson(value) } : toJson(value);
}

export function tableFromJson(json: Json | undefined, depth = 0): Table {
  if (!isObject(json)) throw new UsageError('expected an object');
  const table: Table = {};
  for (const key of Object.keys(json)) setEntry(table, key, fromJson(json[key] as Json, depth + 1));
  return table;
}

export function fromJson(json: Json, depth = 0): Value {
  if (typeof json === 'number' && Math.abs(json) > Number.MAX_SAFE_INTEGER) {
    throw new UsageError('a number this large may have been rounded; write it as {"$long": "…"} or {"$double": "…"}');
  }
  if (typeof json !== 'object' || json === null) return json;
  if (depth > MAX_DEPTH) throw new UsageError(`values are nested more than ${MAX_DEPTH} deep`);
  if (Array.isArray(json)) return json.map((item) => fromJson(item, depth + 1));
  const key = tagOf(json);
  return key === undefined ? tableFromJson(json, depth) : typedFromJson(key.slice(1), json[key] as Json, depth + 1);
}

const TIME = /^([+-]?\d{4,6}-\d\d-\d\d)[T ](\d\d:\d\d(?::\d\d)?)(?:[.,](\d+))? ?(?:Z|UTC|([+-]\d\d)(?::?(\d\d))?)$/i;
const TIME_SINCE_1970 = /^(-?\d{1,30})(\.\d+)? ?(s|ms)?$/;
/** In milliseconds, the years 2001 to 2286. In any other unit it is no time that a message would have. */
const PLAIN_MILLIS = /^\d{13}$/;
const LAST_DATE = 8.64e15;
const INTEGER = /^-?\d{1,30}$/;

function integerIn(content: Json): number | bigint {
  if (Number.isSafeInteger(content)) return content as number;
  if (typeof content !== 'string' || !INTEGER.test(content)) throw new UsageError('expected a whole number');
  return Number.isSafeInteger(Number(content)) ? Number(content) : BigInt(content);
}

function floatIn(content: Json): number {
  if (typeof content === 'number') return content;
  const isNumber =
    typeof content === 'string' && /^([+-]?((\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?|Infinity)|NaN)$/.test(content);
  if (!isNumber) throw new UsageError('expected a number');
  return Number(content);
}

function bytesIn(content: Json): Buffer {
  const bytes = Buffer.from(String(content), 'base64');
  // Node skips what is not base64, so the length tells.
  const digits = typeof content === 'string' ? content.replace(/={1,2}$/, '').length : 1;
  if (Math.ceil((bytes.length * 4) / 3) !== digits) throw new UsageError('expected base64');
  return bytes;
}

/** `toJson` writes a time that no `Date` holds as its milliseconds. */
function isBeyondDate(content: Json): boolean {
  return INTEGER.test(String(content)) && Math.abs(Number(content)) > LAST_DATE;
}

function timeSince1970(text: string, whole: string, fraction: string | undefined, unit: string | undefined): Date {
  if (unit === undefined && !PLAIN_MILLIS.test(text)) {
    throw new UsageError(`which unit is ${text} in? Write "${whole}s" or "${whole}ms", or a time with its zone`);
  }
  const time = new Date(Number(whole) * (unit === 's' ? 1000 : 1));
  if (fraction !== undefined || Number.isNaN(time.getTime())) {
    throw new UsageError('expected a whole number of seconds or milliseconds since 1970, within 270,000 years');
  }
  return time;
}

/** A time with its zone, or a count since 1970 with its unit. Only with `mayCut` may it be finer than milliseconds. */
export function timeIn(content: Json, mayCut = false): Date {
  const text = String(content).trim();
  const [, whole, decimals, unit] = TIME_SINCE_1970.exec(text) ?? [];
  if (whole !== undefined) return timeSince1970(text, whole, decimals, unit);
  const [, day, clock, fraction = '', zoneHours = '+00', zoneMinutes = '00'] = TIME.exec(text) ?? [];
  const time = new Date(`${day}T${clock}${fraction && `.${fraction.slice(0, 3)}`}${zoneHours}:${zoneMinutes}`);
  // `Date` would turn 30 February into March.
  if (day === undefined || Number.isNaN(time.getTime()) || new Date(day).getUTCDate() !== Number(day.slice(-2))) {
    throw new UsageError('expected a time with its zone, such as 2030-01-31T12:00:00Z');
  }
  if (!mayCut && /[1-9]/.test(fraction.slice(3))) throw new UsageError('AMQP holds no time finer than milliseconds');
  return time;
}

export function typedFromJson(type: string, content: Json, depth = 0): Value {
  const inner = (json: Json | undefined): Value => fromJson(json ?? null, depth);
  const parts = isObject(content) ? content : {};
  switch (type) {
    case 'byte':
    case 'ubyte':
    case 'short':
    case 'ushort':
    case 'int':
    case 'uint':
    case 'long':
    case 'ulong':
      return wire[type](integerIn(content));
    case 'float':
    case 'double':
      return wire[type](floatIn(content));
    case 'char':
    case 'uuid':
      return wire[type](content as string);
    case 'boolean':
      if (content !== 'true' && content !== 'false') throw new UsageError('expected true or false');
      return content === 'true';
    case 'binary':
      return bytesIn(content);
    case 'timestamp':
      return isBeyondDate(content) ? wire.timestamp(integerIn(content)) : timeIn(content);
    case 'string':
    case 'symbol':
    case 'decimal':
    case 'decimal32':
    case 'decimal64':
    case 'decimal128':
      return new Typed(type, inner(content));
    case 'symbolMap':
      return wire.symbolMap(tableFromJson(content, depth));
    case 'described':
      return new Typed(type, inner(parts.value), inner(parts.descriptor));
    case 'array': {
      const descriptor = parts.descriptor === undefined ? undefined : inner(parts.descriptor);
      return new Typed(type, inner(parts.items), descriptor, parts.element as WireType);
    }
    case 'map': {
      if (!Array.isArray(content) || !content.every((pair) => Array.isArray(pair) && pair.length === 2)) {
        throw new UsageError('expected a list of [key, value] pairs');
      }
      const pairs = (content as [Json, Json][]).map(([key, value]): [Value, Value] => [inner(key), inner(value)]);
      return pairs.every(([key]) => typeof key === 'string') ? Object.fromEntries(pairs) : new Map(pairs);
    }
    default:
      throw new UsageError(`${type.slice(0, 40)} is not a type`);
  }
}
