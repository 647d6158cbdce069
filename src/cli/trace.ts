/** `--trace`: one line on standard error for each frame. */
import { isUtf8 } from 'node:buffer';
import { Option } from 'commander';
import { amqp10 } from '../codec.js';
import type { TraceEvent, Typed } from '../index.js';
import { printable } from '../workload/result/format.js';

const SHOWN_BYTES = 80;
const SHOWN_ITEMS = 40;

export const traceOption = (): Option => new Option('--trace', 'show every frame on standard error');

function quote(text: string): string {
  const quoted = JSON.stringify(text.slice(0, 4 * SHOWN_BYTES));
  return text.length > 4 * SHOWN_BYTES ? `${quoted}…` : quoted;
}

function showBytes(bytes: Uint8Array): string {
  const start = Buffer.from(bytes.subarray(0, SHOWN_BYTES));
  const isText = isUtf8(bytes) && !/[^\P{Cc}\n\r\t]/u.test(start.toString());
  const shown = isText ? quote(start.toString()) : `0x${start.toString('hex')}`;
  return bytes.length > SHOWN_BYTES ? `${shown}… (${bytes.length} bytes)` : shown;
}

function showAll<T>(items: readonly T[], showOne: (item: T) => string): string {
  const more = items.length > SHOWN_ITEMS ? ` … (${items.length} in all)` : '';
  return items.slice(0, SHOWN_ITEMS).map(showOne).join(' ') + more;
}

function showFields(fields: object): string {
  const entries = Object.entries(fields).filter(([, value]) => value !== undefined);
  return showAll(entries, ([name, value]) => `${/^[\w.:-]+$/.test(name) ? name : quote(name)}=${show(value)}`);
}

function show(value: unknown): string {
  if (typeof value === 'string') return quote(value);
  if (typeof value !== 'object' || value === null) return String(value);
  if (value instanceof Uint8Array) return showBytes(value);
  if (value instanceof Date) return value.toISOString();
  if (Array.isArray(value) || value instanceof Map) return `[${showAll([...value], show)}]`;
  if (Object.getPrototypeOf(value) === Object.prototype) return `{${showFields(value)}}`;
  const { type, value: content, descriptor } = value as Typed;
  return `${descriptor === undefined ? type : show(descriptor)}(${show(content)})`;
}

const showNamed = ({ kind, ...fields }: { kind: string }): string => `${kind} ${showFields(fields)}`.trimEnd();

function showPayload(payload: Uint8Array): string {
  try {
    return amqp10.decodeSections(payload).map(showNamed).join(' | ');
  } catch {
    // One part of a message that takes several frames.
    return showBytes(payload);
  }
}

function showFrame(frame: TraceEvent['frame']): string {
  switch (frame.type) {
    case 'protocol-header':
      return `protocol-header ${frame.bytes.subarray(4).join('.')}`;
    case 'undecodable':
      return `undecodable: ${frame.problem}`;
    case 'heartbeat':
      return 'heartbeat';
    case 'method':
      return showNamed(frame.method);
    case 'header':
      return `header bodySize=${frame.bodySize} ${showFields(frame.properties)}`;
    case 'body':
      return `body ${showBytes(frame.payload)}`;
    default: {
      const payload = frame.type === 'amqp' && frame.payload?.length ? ` | ${showPayload(frame.payload)}` : '';
      return showNamed(frame.performative) + payload;
    }
  }
}

export function formatTrace({ direction, frame }: TraceEvent): string {
  const channel = 'channel' in frame ? frame.channel : 0;
  return `${direction === 'out' ? '->' : '<-'} [${channel}] ${showFrame(frame)}`;
}

/** The listener for a connection's `trace` option, if the flag was given. `label` tells connections apart. */
export function traceIf(flags: { trace?: boolean }): ((event: TraceEvent, label?: string) => void) | undefined {
  if (!flags.trace) return undefined;
  return (event, label) => {
    const seconds = (performance.now() / 1000).toFixed(4).padStart(9);
    // JSON leaves alone some characters that a terminal would obey.
    process.stderr.write(printable(`${seconds} ${label === undefined ? '' : `${label} `}${formatTrace(event)}\n`));
  };
}
