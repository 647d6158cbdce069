/** What may be declared, and when a second declaration is the same as the first. A `label` is how errors name it. */
import { isDeepStrictEqual } from 'node:util';
import type { Table } from '../codec/values.js';
import type { ExchangeSpec } from '../dialects/topology.js';
import { EXCHANGE_TYPES } from './exchange.js';
import type { QueueSpec } from './queue.js';
import { isName, queueArguments } from './queue-arguments.js';
import { notImplemented, refuse } from './refusals.js';

/** Names must suit both protocols, whichever brought them. */
export function checkName(what: string, name: string): string {
  if (!isName(name)) throw refuse('INVALID_ARGUMENT', `${what} is longer than 255 bytes`);
  return name;
}

export function checkNotReserved(kind: 'queue' | 'exchange', name: string): void {
  if (checkName(`the ${kind} name`, name).startsWith('amq.')) {
    throw refuse('ACCESS_REFUSED', `${kind} name '${name}' contains reserved prefix 'amq.*'`);
  }
}

function invalid(what: string, label: string): Error {
  return refuse('INVALID_ARGUMENT', `invalid ${what} for ${label}`);
}

/** Returns the spec with its type spelled out. As on RabbitMQ, an argument that is not known is kept and ignored. */
export function checkQueueSpec(label: string, spec: QueueSpec, defaultType: string): QueueSpec {
  const classicOnly = {
    'auto-delete': spec.autoDelete,
    'exclusive-owner': spec.exclusive,
    'non-durable': !spec.durable,
  };
  const [property] = Object.entries(classicOnly).find(([, isSet]) => isSet) ?? [];
  const type = spec.arguments['x-queue-type'] ?? (property === undefined ? defaultType : 'classic');
  const table: Table = { ...spec.arguments, 'x-queue-type': type };
  if (type === 'stream') throw notImplemented(`streams, such as ${label}`);
  for (const [key, [isValid, only = type]] of Object.entries(queueArguments)) {
    if (key in table && (only !== type || !isValid(table[key]))) throw invalid(`arg '${key}'`, label);
  }
  if (type === 'quorum' && property !== undefined) throw invalid(`property '${property}'`, label);
  if ('x-dead-letter-routing-key' in table && !('x-dead-letter-exchange' in table)) {
    throw invalid("arg 'x-dead-letter-routing-key'", label);
  }
  // An exclusive queue ends with its connection, whatever it was declared to be.
  return { ...spec, durable: spec.durable && !spec.exclusive, arguments: table };
}

export function checkExchangeSpec(label: string, { type, arguments: table }: ExchangeSpec): void {
  if (type.startsWith('x-')) throw notImplemented(`the exchange type ${type}, of ${label}`);
  if (!EXCHANGE_TYPES.includes(type)) throw refuse('INVALID_ARGUMENT', `unknown exchange type '${type}'`);
  if (!isName(table['alternate-exchange'] ?? '')) throw invalid("arg 'alternate-exchange'", label);
}

export function checkEquivalent<Spec extends QueueSpec | ExchangeSpec>(
  label: string,
  current: Spec,
  received: Spec,
): void {
  const compared = 'type' in current ? ['alternate-exchange'] : Object.keys(queueArguments);
  const [was, now] = [current, received].map(({ arguments: table, autoDelete, ...flags }): Table => {
    return { ...flags, auto_delete: autoDelete, ...Object.fromEntries(compared.map((key) => [key, table[key]])) };
  }) as [Table, Table];
  const key = Object.keys(was).find((each) => !isDeepStrictEqual(was[each], now[each]));
  if (key === undefined) return;
  const difference = `received '${now[key] ?? 'none'}' but current is '${was[key] ?? 'none'}'`;
  throw refuse('PRECONDITION_FAILED', `inequivalent arg '${key}' for ${label}: ${difference}`);
}
