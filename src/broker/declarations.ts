/** What may be declared, and when a second declaration is the same as the first. */
import { isDeepStrictEqual } from 'node:util';
import type { Table, Value } from '../codec/values.js';
import type { ExchangeSpec } from '../dialects/topology.js';
import { EXCHANGE_TYPES } from './exchange.js';
import type { QueueSpec } from './queue.js';
import { named, notImplemented, refuse } from './refusals.js';

type Kind = 'queue' | 'exchange';
type Check = (value: Value | undefined) => boolean;

const isName: Check = (value) => typeof value === 'string' && Buffer.byteLength(value) <= 255;

const TEN_YEARS = 315_360_000_000;
const isMillis =
  (least: number): Check =>
  (value) =>
    Number.isInteger(value) && (value as number) >= least && (value as number) <= TEN_YEARS;

const knownArguments: Record<Kind, Record<string, Check>> = {
  queue: {
    'x-queue-type': isName,
    'x-delivery-limit': Number.isInteger,
    'x-message-ttl': isMillis(0),
    'x-expires': isMillis(1),
    'x-dead-letter-exchange': isName,
    'x-dead-letter-routing-key': isName,
  },
  exchange: { 'alternate-exchange': isName },
};

/** Names must suit both protocols, whichever brought them. */
export function checkName(what: string, name: string): string {
  if (!isName(name)) throw refuse('INVALID_ARGUMENT', `${what} is longer than 255 bytes`);
  return name;
}

export function checkNotReserved(kind: Kind, name: string): void {
  if (checkName(`the ${kind} name`, name).startsWith('amq.')) {
    throw refuse('ACCESS_REFUSED', `${kind} name '${name}' contains reserved prefix 'amq.*'`);
  }
}

/** Arguments without the `x-` prefix are the application's own. */
function checkArguments(kind: Kind, name: string, table: Table): void {
  for (const [key, value] of Object.entries(table)) {
    if (Object.hasOwn(knownArguments[kind], key)) {
      if (!knownArguments[kind][key]?.(value)) throw invalid(`arg '${key}'`, kind, name);
    } else if (key.startsWith('x-')) {
      throw notImplemented(`the ${kind} argument ${key}`);
    }
  }
}

function invalid(what: string, kind: Kind, name: string): Error {
  return refuse('INVALID_ARGUMENT', `invalid ${what} for ${named(kind, name)}`);
}

/** Returns the spec with its type spelled out. */
export function checkQueueSpec(name: string, spec: QueueSpec): QueueSpec {
  const table: Table = { ...spec.arguments, 'x-queue-type': spec.arguments['x-queue-type'] ?? 'classic' };
  const type = table['x-queue-type'];
  if (type === 'stream') throw notImplemented('streams');
  checkArguments('queue', name, table);
  if (type === 'quorum') {
    const flaws = { 'auto-delete': spec.autoDelete, 'exclusive-owner': spec.exclusive, 'non-durable': !spec.durable };
    for (const [flaw, isThere] of Object.entries(flaws))
      if (isThere) throw invalid(`property '${flaw}'`, 'queue', name);
  } else if (type !== 'classic' || 'x-delivery-limit' in table) {
    throw invalid(type === 'classic' ? "arg 'x-delivery-limit'" : "arg 'x-queue-type'", 'queue', name);
  }
  if ('x-dead-letter-routing-key' in table && !('x-dead-letter-exchange' in table)) {
    throw invalid("arg 'x-dead-letter-routing-key'", 'queue', name);
  }
  // An exclusive queue ends with its connection, whatever it was declared to be.
  return { ...spec, durable: spec.durable && !spec.exclusive, arguments: table };
}

export function checkExchangeSpec(name: string, spec: ExchangeSpec): void {
  if (spec.type.startsWith('x-')) throw notImplemented(`the exchange type ${spec.type}`);
  if (!EXCHANGE_TYPES.includes(spec.type)) throw refuse('INVALID_ARGUMENT', `unknown exchange type '${spec.type}'`);
  checkArguments('exchange', name, spec.arguments);
}

export function checkEquivalent<Spec extends QueueSpec | ExchangeSpec>(
  kind: Kind,
  name: string,
  current: Spec,
  received: Spec,
): void {
  const [was, now] = [current, received].map(({ arguments: table, autoDelete, ...flags }): Table => {
    const known = Object.keys(knownArguments[kind]).map((key) => [key, table[key]]);
    return { ...flags, auto_delete: autoDelete, ...Object.fromEntries(known) };
  }) as [Table, Table];
  const key = Object.keys(was).find((each) => !isDeepStrictEqual(was[each], now[each]));
  if (key === undefined) return;
  const difference = `received '${now[key] ?? 'none'}' but current is '${was[key] ?? 'none'}'`;
  throw refuse('PRECONDITION_FAILED', `inequivalent arg '${key}' for ${named(kind, name)}: ${difference}`);
}
