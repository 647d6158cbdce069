/** Where messages go, where they come from and how they are settled, as users name these. */
import type { Table } from '../codec/values.js';
import { invalidArgument } from '../support/errors.js';
import { checkKeys, checkName } from '../support/options.js';

export type Target =
  | { queue: string }
  /** Without a key, each message may bring its own. */
  | { exchange: string; key?: string | undefined }
  /** Sent unchanged. With `null`, each message names its own address in `to`. */
  | { address: string | null; capabilities?: readonly string[] | undefined }
  /** 1.0: a node that the broker makes and names. */
  | { dynamic: true };

export type Source =
  | { queue: string }
  /** A topic, on the 1.0 brokers that let consumers subscribe to one. */
  | { exchange: string }
  | { address: string; capabilities?: readonly string[] | undefined }
  /** 1.0: a temporary queue that the broker makes and names. */
  | { dynamic: true }
  /** RabbitMQ's direct reply-to. Publish the requests on the same session. */
  | { directReplyTo: true };

/** Where to start reading a stream. A string such as `'7D'` is an age. */
export type StreamOffset = 'first' | 'last' | 'next' | (string & {}) | number | bigint | Date;

/** 1.0 only. A filter that the broker does not apply is an error. */
export interface Filter {
  /** A JMS selector, on ActiveMQ and Artemis. */
  selector?: string | undefined;
  /** On RabbitMQ streams, as are `properties`, `headers` and `values`. */
  sql?: string | undefined;
  /** By their names in the specification, such as `subject` or `group-id`. */
  properties?: Table | undefined;
  headers?: Table | undefined;
  /** Bloom filter values, which let some other messages through. */
  values?: readonly string[] | undefined;
  matchUnfiltered?: boolean | undefined;
  /** Entries for the source's filter set, sent as they are. */
  custom?: Table | undefined;
}

type Forms = Record<string, readonly string[]>;
const targetForms: Forms = { queue: [], exchange: ['key'], address: ['capabilities'], dynamic: [] };
const sourceForms: Forms = { queue: [], exchange: [], address: ['capabilities'], dynamic: [], directReplyTo: [] };

function checkForm(what: string, given: object, forms: Forms): void {
  const form = Object.keys(forms).find((name) => typeof given === 'object' && given !== null && name in given);
  if (form === undefined) {
    const choices = Object.keys(forms).map((name) => `{ ${name} }`);
    throw invalidArgument(`a ${what} must be one of ${choices.join(', ')}`, 'link');
  }
  checkKeys(`the ${what}`, given, [form, ...(forms[form] ?? [])], 'link');
  const value = (given as Record<string, unknown>)[form];
  const isRelay = what === 'target' && form === 'address' && value === null;
  if (form === 'dynamic' || form === 'directReplyTo' || isRelay) return;
  if (checkName(`the ${what}'s ${form}`, value, 'link') === '' && form === 'queue') {
    throw invalidArgument(`the ${what}'s queue has no name`, 'link');
  }
}

export function checkTarget(target: Target): void {
  checkForm('target', target, targetForms);
  if ('key' in target) checkName("the target's key", target.key ?? '', 'link');
}

export function checkSource(source: Source): void {
  checkForm('source', source, sourceForms);
}

/** Such as `queue 'jobs'`, for messages that people read. */
export function describeEndpoint(endpoint: Source | Target): string {
  if ('queue' in endpoint) return `queue '${endpoint.queue}'`;
  if ('exchange' in endpoint) return `exchange '${endpoint.exchange}'`;
  if ('address' in endpoint) return endpoint.address === null ? 'any address' : `address '${endpoint.address}'`;
  return 'dynamic' in endpoint ? 'a temporary queue' : 'direct replies';
}

export interface Modification {
  /** Counts this as a failed attempt. */
  failed?: boolean | undefined;
  /** 1.0 only, as is `annotations`. Most brokers dead-letter the message. */
  undeliverableHere?: boolean | undefined;
  annotations?: Table | undefined;
}

/** Why a message is rejected, for the broker to record. */
export interface Rejection {
  /** `amqp:internal-error` unless told. */
  condition?: string | undefined;
  description?: string | undefined;
  info?: Table | undefined;
}

export type Settlement = 'accept' | 'requeue' | 'reject' | Modification;

export interface LinkState {
  credit: number;
  /** How many messages the broker says it has ready, if it says. */
  available: number | undefined;
}
