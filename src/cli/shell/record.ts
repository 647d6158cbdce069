/** A message as the line of JSON that `receive --json` writes and `send --json` reads. */
import { isUtf8 } from 'node:buffer';
import { exclusiveFields } from '../../codec/message.js';
import { type AnyMessage, type Delivery, type Table, text, type Value, withWireTypes } from '../../index.js';
import { UsageError } from '../exit.js';
import {
  fromJson,
  isObject,
  type Json,
  type JsonObject,
  tableFromJson,
  tableToJson,
  timeIn,
  toJson,
} from './tagged.js';
import { warn } from './terminal.js';

export const FIELDS: ReadonlySet<string> = new Set([
  ...['body', 'messageId', 'correlationId', 'contentType', 'contentEncoding', 'replyTo', 'headers', 'durable'],
  ...['priority', 'ttl', 'timestamp', 'userId', 'key', 'to'],
  ...Object.values(exclusiveFields).flat(),
]);
const TABLES = new Set(['headers', 'annotations', 'deliveryAnnotations', 'footer']);
const TIMES = new Set(['timestamp', 'expiresAt']);

/** What RabbitMQ adds on delivery. It would be untrue of the next queue, and is given under `delivery`. */
const ADDED_HEADERS = ['x-delivery-count', 'x-acquired-count', 'x-stream-offset'];
const ADDED_ANNOTATIONS = [...ADDED_HEADERS, 'x-exchange', 'x-routing-key'];

function without(table: Table | undefined, names: string[]): Table | undefined {
  if (table === undefined || !names.some((name) => name in table)) return table;
  const rest = Object.entries(withWireTypes(table)).filter(([name]) => !names.includes(name));
  return rest.length > 0 ? Object.fromEntries(rest) : undefined;
}

/** The message as its publisher sent it. */
function published(fields: AnyMessage, { exchange }: Delivery): AnyMessage {
  // Only RabbitMQ names an exchange.
  if (exchange === undefined) return fields;
  if (fields.headers) fields.headers = without(fields.headers, ADDED_HEADERS);
  if (fields.annotations) fields.annotations = without(fields.annotations, ADDED_ANNOTATIONS);
  return fields;
}

export function fieldsToJson(message: AnyMessage): JsonObject {
  const json: JsonObject = {};
  for (const name in message) {
    const value = message[name as keyof AnyMessage] as Value | undefined;
    if (value === undefined) continue;
    if (name === 'body' && Buffer.isBuffer(value) && isUtf8(value)) json.body = value.toString();
    else if (value instanceof Date && TIMES.has(name)) json[name] = value.toISOString();
    else json[name] = TABLES.has(name) ? tableToJson(value as Table) : toJson(value);
  }
  return json;
}

export function formatRecord(delivery: Delivery): string {
  let unreadable: JsonObject | undefined;
  const fields = delivery.message.toObject((name, error) => {
    if (name === 'body') throw error;
    unreadable = { ...unreadable, [name]: error.message };
    warn(`a message is written without its ${name}, which is malformed: ${error.message}`);
  });
  const json = fieldsToJson(published(fields, delivery));
  const { exchange, routingKey, redelivered, deliveryCount, offset } = delivery;
  json.delivery = { exchange, routingKey, redelivered, deliveryCount, offset, unreadable };
  return JSON.stringify(json);
}

function fieldFromJson(name: string, json: Json): Value {
  if (TABLES.has(name)) return tableFromJson(json);
  if (TIMES.has(name) && !isObject(json)) return timeIn(json, name === 'timestamp');
  const value = fromJson(json);
  if (name !== 'body' || typeof value === 'string' || value instanceof Uint8Array) return value;
  throw new UsageError('expected text or {"$binary": "base64"}; without --json, each line is itself a body');
}

export function fieldsFromJson(json: JsonObject): AnyMessage {
  const message: Record<string, Value> = {};
  for (const name in json) {
    if (name === 'delivery' || (json[name] === null && name !== 'value')) continue;
    if (!FIELDS.has(name)) {
      throw new UsageError(`a message has no "${name.slice(0, 40)}"; without --json, each line is itself a body`);
    }
    try {
      message[name] = fieldFromJson(name, json[name] as Json);
    } catch (error) {
      throw new UsageError(`${name}: ${(error as Error).message}`);
    }
  }
  return message;
}

export function parseRecord(line: Buffer): { message: AnyMessage; routingKey: string | undefined } {
  let json: Json;
  try {
    json = JSON.parse(text(line));
  } catch (error) {
    throw new UsageError(`--json takes one JSON object a line, in UTF-8: ${(error as Error).message}`);
  }
  if (!isObject(json)) throw new UsageError('--json takes one JSON object a line, such as {"body": "text"}');
  const message = fieldsFromJson(json);
  if (!('body' in message || 'value' in message || 'sequence' in message || 'data' in message)) {
    throw new UsageError('the message has no body');
  }
  const routingKey = isObject(json.delivery) ? json.delivery.routingKey : undefined;
  return { message, routingKey: typeof routingKey === 'string' ? routingKey : undefined };
}
