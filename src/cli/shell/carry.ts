/**
 * Fits a message from one protocol to the other. What has no place there gets its nearest form, and its exact form
 * travels in one header, from which a move back to the first protocol restores it.
 */
import { exclusiveFields } from '../../codec/message.js';
import {
  type AnyMessage,
  type Protocol,
  plain,
  type Table,
  Typed,
  typeOf,
  type Value,
  wholeSeconds,
  withWireTypes,
} from '../../index.js';
import { UsageError } from '../exit.js';
import { fieldsFromJson, fieldsToJson } from './record.js';
import { type JsonObject, toJson } from './tagged.js';

const CARRIED = 'amqpwire-carried';
const SHORT_STRING = 255;
const BODY_FORMS = ['value', 'sequence', 'data'];
const ONLY_IN: Record<Protocol, ReadonlySet<string>> = {
  '0-9-1': new Set(exclusiveFields['0-9-1']),
  '1.0': new Set(exclusiveFields['1.0']),
};

interface Carried {
  /** The protocol that can hold these. */
  protocol: Protocol;
  fields: JsonObject;
  /** The 1.0 body that `body` stands for. Numbers are the sizes of data sections. */
  body?: 'string' | 'binary' | 'json' | number[] | undefined;
}

const TYPES_091 = new Set('null boolean byte ubyte short ushort int uint long float double binary string'.split(' '));

function millisOf(time: Value): bigint {
  return BigInt(time instanceof Date ? time.getTime() : ((time as Typed).value as number | bigint));
}

const fitsIn: Record<Protocol, (value: Value) => boolean> = {
  '0-9-1': function fits(value): boolean {
    const type = typeOf(value);
    if (type === 'timestamp') return millisOf(value) >= 0n && millisOf(value) % 1000n === 0n;
    if (type === 'list') return withWireTypes(value as Value[]).every(fits);
    if (type !== 'map') return TYPES_091.has(type) || type === 'decimal';
    return !(value instanceof Map) && Object.values(withWireTypes(value as Table)).every((item) => fits(item ?? null));
  },
  // Application properties may not nest.
  '1.0': (value) => {
    const type = typeOf(value);
    if (type === 'timestamp') return millisOf(value) < 2n ** 63n;
    return !['list', 'map', 'symbolMap', 'array', 'decimal'].includes(type);
  },
};

/** What is not text is left for the encoder to refuse. */
function isShort(text: unknown): boolean {
  return !(typeof text === 'string' || text instanceof Uint8Array) || Buffer.byteLength(text) <= SHORT_STRING;
}

function nearest(value: Value): string | number {
  const bare = plain(value);
  if (bare instanceof Date) return bare.toISOString();
  if (typeof bare === 'string' || typeof bare === 'number') return bare;
  return typeof bare === 'bigint' ? String(bare) : JSON.stringify(toJson(value));
}

export function carry(given: AnyMessage, protocol: Protocol): AnyMessage {
  const message = given.headers?.[CARRIED] === undefined ? given : restore(given, protocol);
  const from = protocol === '1.0' ? '0-9-1' : '1.0';
  const exact: Record<string, unknown> = {};
  const fields = message as Record<string, unknown>;
  const replace = (name: string, substitute?: unknown): void => {
    exact[name] = fields[name];
    fields[name] = substitute;
  };

  const body = protocol === '0-9-1' ? flattenBody(message) : undefined;
  for (const name in fields) if (ONLY_IN[from].has(name) && fields[name] !== undefined) replace(name);
  const { timestamp, to, ttl = 0 } = message;
  if (timestamp !== undefined && !fitsIn[protocol](timestamp)) {
    replace('timestamp', timestamp instanceof Date && timestamp.getTime() > 0 ? wholeSeconds(timestamp) : undefined);
  }
  if (protocol === '1.0' && ttl >= 2 ** 32) replace('ttl');
  if (protocol === '0-9-1') {
    if (to !== undefined) replace('to');
    for (const name of ['contentType', 'contentEncoding', 'replyTo', 'userId'] as const) {
      if (!isShort(message[name])) replace(name);
    }
    for (const name of ['messageId', 'correlationId'] as const) {
      const id = message[name];
      if (id === undefined) continue;
      const short = id instanceof Uint8Array ? id : String(id instanceof Typed ? id.value : id);
      if (!isShort(short)) replace(name);
      else if (short !== id) replace(name, short);
    }
  }
  const nameFits = ([name]: [string, unknown]): boolean => protocol === '1.0' || isShort(name);
  const unsupported = Object.entries(message.headers ?? {}).filter(
    (header) => !nameFits(header) || !fitsIn[protocol](header[1] ?? null),
  );
  if (unsupported.length === 0 && body === undefined && Object.keys(exact).length === 0) return message;

  // As on RabbitMQ, annotations are headers on 0-9-1.
  const annotations = Object.entries((exact.annotations ?? {}) as Table);
  const shadowed = Object.entries(message.headers ?? {}).filter(([name]) => annotations.some(([key]) => key === name));
  if (unsupported.length + shadowed.length > 0) exact.headers = Object.fromEntries([...unsupported, ...shadowed]);
  const fitted = [...annotations, ...Object.entries(message.headers ?? {})]
    .filter(nameFits)
    .map(([name, value = null]) => [name, fitsIn[protocol](value) ? value : nearest(value)]);
  const carried: Carried = { protocol: from, fields: fieldsToJson(exact), body };
  message.headers = Object.fromEntries([...fitted, [CARRIED, JSON.stringify(carried)]]);
  return message;
}

/** Turns a 1.0 body of another form into bytes, and says what it was. */
function flattenBody(message: AnyMessage): Carried['body'] {
  const { value, sequence, data } = message;
  if (value === undefined && sequence === undefined && data === undefined) return undefined;
  if (message.body !== undefined) throw new UsageError(`a message takes only one of body, ${BODY_FORMS.join(', ')}`);
  Object.assign(message, { value: undefined, sequence: undefined, data: undefined });
  if (data !== undefined) {
    const parts = data.map((part) => Buffer.from(part));
    message.body = Buffer.concat(parts);
    return parts.map(({ length }) => length);
  }
  if (typeof value === 'string' || value instanceof Uint8Array) {
    message.body = value;
    return typeof value === 'string' ? 'string' : 'binary';
  }
  message.body = JSON.stringify(fieldsToJson({ value, sequence }));
  return 'json';
}

function restore(message: AnyMessage, protocol: Protocol): AnyMessage {
  const { [CARRIED]: note, ...headers } = message.headers as Table;
  try {
    const carried: Carried = JSON.parse(String(note));
    if (carried.protocol !== protocol) return message;
    const exact = fieldsFromJson(carried.fields);
    for (const name in exact.annotations) delete headers[name];
    const all = { ...headers, ...exact.headers };
    const body = restoreBody(Buffer.from(message.body ?? ''), carried.body);
    return { ...message, ...exact, key: message.key, headers: Object.keys(all).length > 0 ? all : undefined, ...body };
  } catch {
    // Any sender can set this header, so a damaged one is only a header.
    return message;
  }
}

function restoreBody(bytes: Buffer, form: Carried['body']): AnyMessage {
  if (form === undefined) return {};
  if (form === 'json') return { body: undefined, ...fieldsFromJson(JSON.parse(bytes.toString())) };
  if (!Array.isArray(form)) return { body: undefined, value: form === 'string' ? bytes.toString() : bytes };
  let end = 0;
  const data = form.map((size) => {
    end += size;
    return bytes.subarray(end - size, end);
  });
  if (end !== bytes.length) throw new UsageError('the body has changed size');
  return { body: undefined, data };
}
