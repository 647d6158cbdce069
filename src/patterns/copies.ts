/**
 * The copies that a retry policy makes of a failed message: one to wait, one to park, and one to bring a parked message
 * back. What would have a copy expire, be refused, be dropped as a duplicate or go elsewhere too is kept under another name.
 */

import {
  type AnyMessage,
  type Delivery,
  type Dialect,
  type Failure,
  plain,
  type ReceivedMessage,
  type Table,
  withWireTypes,
} from '../client/index.js';
import { messageOf } from '../support/errors.js';
import { DEATH_HEADER, deathsOf, textIn } from './deaths.js';

/** Where a message was, and how it first came there. */
export interface Origin {
  readonly queue: string;
  /** Left out for the default exchange, and where the broker does not say. */
  readonly exchange: string | undefined;
  readonly routingKey: string | undefined;
}

export interface RetryHistory extends Origin {
  /** How often its handler has failed. */
  readonly attempts: number;
  /** The last error's name and message. */
  readonly error: string | undefined;
}

/** RabbitMQ turns a longer header into bytes for a 1.0 consumer. */
const ERROR_BYTES = 255;
/** What a policy writes on a copy, after `retry-` or `parked-`. */
const NOTES = ['error', 'stage', 'attempts', 'queue', 'exchange', 'routing-key'];
/** More routing keys. A fanout exchange ignores them, and a dead-letter exchange may need them later. */
const EXTRA_KEYS = ['CC', 'x-cc'];

/** What a retry schedule has noted on a message, or nothing if it has not been through one. */
export function retryHistory({ headers }: ReceivedMessage): RetryHistory | undefined {
  const origin = originIn(headers, 'retry');
  const attempts = plain(headers['retry-attempts'] ?? null);
  if (origin === undefined || !Number.isSafeInteger(attempts) || (attempts as number) < 0) return undefined;
  return { ...origin, attempts: attempts as number, error: textIn(headers['retry-error']) };
}

/** The history of a failed message. One from another queue, which was sent on with its headers, does not count. */
export function historyOf({ delivery, queue }: Failure): RetryHistory | undefined {
  const history = ifReadable(() => retryHistory(delivery.message));
  return history?.queue === queue ? history : undefined;
}

/** Where a message was parked or dead-lettered from. */
export function originOf(message: ReceivedMessage): Origin | undefined {
  return ifReadable(() => {
    const [death] = deathsOf(message);
    const parked = originIn(message.headers, 'parked');
    if (parked !== undefined || death === undefined) return parked;
    const history = retryHistory(message);
    if (history?.queue === death.queue) return history;
    return { queue: death.queue, exchange: death.exchange || undefined, routingKey: death.routingKeys[0] };
  });
}

export function parkedCopy(failure: Failure, attempts: number): AnyMessage {
  let copy = safeCopy(failure.delivery, 'parked', failure.dialect.activeHeaders);
  if (historyOf(failure) !== undefined) copy = withoutNotes(copy, 'retry');
  return withHeaders(copy, { ...failureNotes('parked', failure, attempts), 'parked-stage': failure.stage });
}

/** `viaFanout` says that it goes through a fanout exchange, and not straight to a queue. */
export function waitingCopy(failure: Failure, attempts: number, viaFanout: boolean): AnyMessage {
  const copy = returningCopy(failure.delivery, failure.dialect, viaFanout);
  return withHeaders(copy, failureNotes('retry', failure, attempts));
}

/** It has all its attempts again. */
export function unparkedCopy(delivery: Delivery, origin: Origin, dialect: Dialect, viaFanout: boolean): AnyMessage {
  let copy = withoutNotes(returningCopy(delivery, dialect, viaFanout), 'parked');
  if (viaFanout) copy = renamed(copy, (name) => EXTRA_KEYS.find((key) => name.endsWith(`parked-${key}`)) ?? name);
  return withHeaders(copy, { ...originNotes('retry', origin), 'retry-attempts': 0 });
}

/**
 * A copy for the queue that the message came from, without what the broker wrote on it. RabbitMQ 3 believes the deaths
 * in a published message, and drops one that would come to a queue in which it has expired before.
 */
function returningCopy(delivery: Delivery, { activeHeaders, deliveryFacts }: Dialect, viaFanout: boolean): AnyMessage {
  const facts = Object.values(deliveryFacts ?? {});
  const active = activeHeaders.filter((name) => !facts.includes(name) && !(viaFanout && EXTRA_KEYS.includes(name)));
  const copy = safeCopy(delivery, 'retry', active);
  return renamed(copy, (name) => (facts.includes(name) || DEATH_HEADER.test(name) ? undefined : name));
}

function safeCopy({ message }: Delivery, prefix: string, activeHeaders: readonly string[]): AnyMessage {
  // A malformed field may be why it is here.
  const { ttl, expiresAt, userId, ...fields } = message.toObject((field, error) => {
    if (field === 'body') throw error;
  });
  const copy = renamed({ ...fields, durable: true }, (name, isAnnotation) =>
    activeHeaders.includes(name) ? `${isAnnotation ? 'x-' : ''}${prefix}-${name}` : name,
  );
  return withHeaders(withoutNotes(copy, prefix), {
    [`${prefix}-ttl`]: ttl,
    [`${prefix}-expires-at`]: expiresAt,
    [`${prefix}-user-id`]: userId,
  });
}

function withoutNotes(message: AnyMessage, prefix: string): AnyMessage {
  const names = NOTES.map((note) => `${prefix}-${note}`);
  return renamed(message, (name) => (names.includes(name) ? undefined : name));
}

/** Renames headers and annotations, and leaves out those that get no name. */
function renamed(message: AnyMessage, rename: (name: string, isAnnotation: boolean) => string | undefined): AnyMessage {
  const each = (table: Table, isAnnotation: boolean): Table =>
    Object.fromEntries(
      Object.entries(withWireTypes(table))
        .map(([name, value]) => [rename(name, isAnnotation), value])
        .filter(([name]) => name !== undefined),
    );
  const { headers = {}, annotations } = message;
  return { ...message, headers: each(headers, false), ...(annotations && { annotations: each(annotations, true) }) };
}

function withHeaders(message: AnyMessage, added: Table): AnyMessage {
  const given = Object.entries(added).filter(([, value]) => value !== undefined);
  return { ...message, headers: { ...message.headers, ...Object.fromEntries(given) } };
}

function failureNotes(prefix: string, failure: Failure, attempts: number): Table {
  const { delivery, error, queue } = failure;
  const words = error instanceof Error ? `${error.name}: ${messageOf(error)}` : messageOf(error);
  const origin = historyOf(failure) ?? { queue, exchange: delivery.exchange, routingKey: delivery.routingKey };
  return { [`${prefix}-error`]: cutShort(words), [`${prefix}-attempts`]: attempts, ...originNotes(prefix, origin) };
}

function originNotes(prefix: string, origin: Omit<Origin, 'queue'> & { queue: string | undefined }): Table {
  return {
    [`${prefix}-queue`]: origin.queue,
    [`${prefix}-exchange`]: origin.exchange || undefined,
    [`${prefix}-routing-key`]: origin.routingKey,
  };
}

function originIn(headers: Table, prefix: string): Origin | undefined {
  const [queue, exchange, routingKey] = ['queue', 'exchange', 'routing-key'].map((name) =>
    textIn(headers[`${prefix}-${name}`]),
  );
  return queue ? { queue, exchange, routingKey } : undefined;
}

/** Reading a malformed field of a message throws. */
function ifReadable<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

function cutShort(words: string): string {
  const { read } = new TextEncoder().encodeInto(words, new Uint8Array(ERROR_BYTES));
  return words.slice(0, read).toWellFormed();
}
