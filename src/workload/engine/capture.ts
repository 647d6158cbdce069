// Reads a capture from `receive --json`, for replay. Of each body only the size is kept, so nothing in it is sent again.
import { readFileSync, statSync } from 'node:fs';
import type { Table, Value } from '../../index.js';
import { WorkloadError } from '../spec/error.js';

const MAX_FILE_SIZE = 256 * 1024 ** 2;
const MAX_DEPTH = 32;
/** RabbitMQ routes by CC and BCC, which could reach real queues. The rest it wrote itself, about the original. */
const LEFT_OUT = /^(CC|BCC|x-death|x-(first|last)-death-.*)$/;

export interface Captured {
  size: number;
  key: string;
  headers: Table | undefined;
  priority: number | undefined;
  contentType: string | undefined;
}

type Json = Record<string, unknown>;
const isObject = (json: unknown): json is Json => typeof json === 'object' && json !== null && !Array.isArray(json);

/** What JSON has no form for is an object with one key, such as `{ "$long": 7 }`. The exact wire type is not kept. */
function toValue(json: unknown, depth = 0): Value {
  if (depth > MAX_DEPTH) throw new Error('its headers are nested too deeply');
  if (Array.isArray(json)) return json.map((item) => toValue(item, depth + 1));
  if (!isObject(json)) return json as Value;
  const entries = Object.entries(json);
  const [tag = '', content] = entries.length === 1 ? (entries[0] as [string, unknown]) : [];
  if (tag === '$binary') return Buffer.from(String(content), 'base64');
  if (tag === '$timestamp' && !Number.isNaN(Date.parse(String(content)))) return new Date(String(content));
  if (/^\$u?long$/.test(tag) && typeof content === 'string' && /^-?\d+$/.test(content)) return BigInt(content);
  if (tag.startsWith('$')) return toValue(content, depth + 1);
  return Object.fromEntries(entries.map(([name, value]) => [name, toValue(value, depth + 1)]));
}

function sizeOf({ body, value, sequence, data }: Json): number {
  if (typeof body === 'string') return Buffer.byteLength(body);
  if (isObject(body) && typeof body.$binary === 'string') return Buffer.from(body.$binary, 'base64').length;
  const other = [value, sequence, data].find((one) => one !== undefined);
  if (other === undefined) throw new Error('it has no body, as text or as {"$binary": "base64"}');
  return Buffer.byteLength(typeof other === 'string' ? other : JSON.stringify(other));
}

function parseLine(line: string): Captured {
  let json: unknown;
  try {
    json = JSON.parse(line);
  } catch {
    // The parser's message quotes the line, which holds someone's data.
  }
  if (!isObject(json)) throw new Error('expected one JSON object a line, as receive --json writes them');
  const { delivery, headers, priority, contentType } = json;
  const key = json.key ?? (isObject(delivery) ? delivery.routingKey : undefined) ?? '';
  if (typeof key !== 'string' || Buffer.byteLength(key) > 255)
    throw new Error('its routing key is not text of up to 255 bytes');
  if (priority != null && !(Number.isInteger(priority) && Number(priority) >= 0 && Number(priority) <= 255))
    throw new Error('its priority is not a number from 0 to 255');
  const kept = Object.entries(isObject(headers) ? headers : {}).filter(([name]) => !LEFT_OUT.test(name));
  return {
    size: sizeOf(json),
    key,
    headers: kept.length > 0 ? Object.fromEntries(kept.map(([name, value]) => [name, toValue(value)])) : undefined,
    priority: typeof priority === 'number' ? priority : undefined,
    contentType: typeof contentType === 'string' ? contentType : undefined,
  };
}

export function readCapture(file: string): Captured[] {
  let place = file;
  try {
    if (statSync(file).size > MAX_FILE_SIZE) throw new Error('it is larger than 256 MiB: capture fewer messages');
    const lines = new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(file)).split(/\r\n?|\n/);
    const messages = lines.flatMap((line, index) => {
      place = `${file}:${index + 1}`;
      return line.trim() === '' ? [] : parseLine(line.trim());
    });
    place = file;
    if (messages.length === 0) throw new Error('it holds no message');
    return messages;
  } catch (cause) {
    const why = cause instanceof TypeError ? 'save it as UTF-8' : (cause as Error).message;
    throw new WorkloadError([{ path: ['publishers', 'replay'], message: `${place}: ${why}` }], { cause });
  }
}
