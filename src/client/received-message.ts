/**
 * A message as a consumer gets it: an object whose own properties are the fields that are set, so that it can be
 * spread, logged and compared like any other. A field that is malformed is a getter that throws, and harms no other.
 *
 * A few fields are shown in a simpler form than they have on the wire: a 1.0 body of values is also given as bytes,
 * and a time that no `Date` holds is not shown. `toObject` gives their exact form, which is what `send` sends on.
 */
import { inspect } from 'node:util';
import type { AnyMessage, Faults, ReceivedFields } from '../codec/message.js';
import { plain, Typed } from '../codec/values.js';
import type { EncodedMessage } from '../session/encoded-message.js';
import type { AmqpError } from '../support/errors.js';
import type { ReceivedMessage } from './api/message.js';

/** Set only on a message that has a field in a simpler form. A spread copies it, and so can be sent on exactly. */
const ORIGINAL = Symbol('received message');

const BODY_FORMS = ['body', 'value', 'sequence', 'data'] as const;
const TIMES = ['timestamp', 'expiresAt'] as const;

type Fields = Record<string | symbol, unknown>;

/** Its fields are those of `ReceivedMessage`, and are set as it is decoded. */
export class DecodedMessage {
  readonly #encoded: EncodedMessage;
  /** As decoded, with exact wire types. */
  #exact: AnyMessage;

  constructor(encoded: EncodedMessage) {
    this.#encoded = encoded;
    this.#exact = decodeInto(this as unknown as Fields, encoded);
  }

  toObject(onMalformed?: (field: string, error: AmqpError) => void): ReceivedFields {
    const copy: Fields = {};
    for (const name in this) {
      try {
        copy[name] = this[name];
      } catch (error) {
        if (onMalformed === undefined) throw error;
        onMalformed(name, error as AmqpError);
      }
    }
    return this.#exactly(copy) as ReceivedFields;
  }

  toJSON(): object {
    return jsonOf(this.toObject(() => {})) as object;
  }

  /** Decodes the fields again, which undoes what a handler changed in them. */
  restore(): void {
    for (const name of Reflect.ownKeys(this)) Reflect.deleteProperty(this, name);
    this.#exact = decodeInto(this as unknown as Fields, this.#encoded);
  }

  [inspect.custom](): object {
    const unreadable: Record<string, string> = {};
    const fields = this.toObject((name, { message }) => Object.assign(unreadable, { [name]: message }));
    return Object.keys(unreadable).length === 0 ? fields : { ...fields, unreadable };
  }

  /** Turns a copy of what is shown into what was sent. */
  #exactly(copy: Fields): AnyMessage {
    const exact = this.#exact;
    if (exact.headers === undefined && Object.keys(copy.headers ?? {}).length === 0) delete copy.headers;
    if (!(ORIGINAL in this)) return copy;
    for (const name of TIMES) if (exact[name] instanceof Typed) copy[name] ??= exact[name];
    if (exact.value !== undefined && Object.is(copy.value, plain(exact.value))) copy.value = exact.value;
    if (hasOtherBody(exact)) delete copy.body;
    return copy;
  }
}

/** A message to send, which may be a received one or a spread copy of one, as plain fields. */
export function fieldsToSend(message: AnyMessage): AnyMessage {
  if (message instanceof DecodedMessage) return message.toObject();
  const original = (message as Fields | undefined)?.[ORIGINAL] as (DecodedMessage & ReceivedMessage) | undefined;
  if (original === undefined) return message;
  const exact = original.toObject();
  const copy: Fields = { ...message };
  for (const name of TIMES) if (!(name in copy) && exact[name] instanceof Typed) copy[name] = exact[name];
  const changed = BODY_FORMS.filter((name) => copy[name] !== undefined && !Object.is(copy[name], original[name]));
  for (const name of BODY_FORMS) {
    if (changed.length === 0 && copy[name] !== undefined) copy[name] = exact[name];
    else if (!changed.includes(name)) copy[name] = undefined;
  }
  return copy;
}

function hasOtherBody({ value, sequence, data }: AnyMessage): boolean {
  return value !== undefined || sequence !== undefined || data !== undefined;
}

/** Gives `message` its properties, and returns the fields as they were decoded. */
function decodeInto(message: Fields, encoded: EncodedMessage): AnyMessage {
  let faults: Faults | undefined;
  let fields: AnyMessage;
  try {
    fields = encoded.readFields();
  } catch {
    faults = new Map();
    fields = encoded.readDamagedFields(faults);
  }
  try {
    message.body = encoded.readBody();
  } catch (error) {
    faults ??= new Map();
    faults.set('body', error as AmqpError);
  }
  show(message, fields);
  for (const [name, error] of faults ?? []) {
    const get = (): never => {
      throw error;
    };
    Object.defineProperty(message, name, { get, enumerable: name !== 'deliveryAnnotations', configurable: true });
  }
  return fields;
}

/** Written out, as a loop over the names takes several times as long. */
function show(message: Fields, fields: AnyMessage): void {
  const { timestamp, expiresAt, deliveryAnnotations, value } = fields;
  message.headers = fields.headers ?? {};
  message.durable = fields.durable === true;
  if (fields.messageId !== undefined) message.messageId = fields.messageId;
  if (fields.correlationId !== undefined) message.correlationId = fields.correlationId;
  if (fields.contentType !== undefined) message.contentType = fields.contentType;
  if (fields.contentEncoding !== undefined) message.contentEncoding = fields.contentEncoding;
  if (fields.replyTo !== undefined) message.replyTo = fields.replyTo;
  if (fields.priority !== undefined) message.priority = fields.priority;
  if (fields.ttl !== undefined) message.ttl = fields.ttl;
  if (timestamp instanceof Date) message.timestamp = timestamp;
  if (fields.userId !== undefined) message.userId = fields.userId;
  if (fields.type !== undefined) message.type = fields.type;
  if (fields.appId !== undefined) message.appId = fields.appId;
  if (fields.clusterId !== undefined) message.clusterId = fields.clusterId;
  if (fields.to !== undefined) message.to = fields.to;
  if (fields.subject !== undefined) message.subject = fields.subject;
  if (fields.groupId !== undefined) message.groupId = fields.groupId;
  if (fields.groupSequence !== undefined) message.groupSequence = fields.groupSequence;
  if (fields.replyToGroupId !== undefined) message.replyToGroupId = fields.replyToGroupId;
  if (expiresAt instanceof Date) message.expiresAt = expiresAt;
  if (fields.annotations !== undefined) message.annotations = fields.annotations;
  if (fields.footer !== undefined) message.footer = fields.footer;
  if (value !== undefined) message.value = plain(value);
  if (fields.sequence !== undefined) message.sequence = fields.sequence;
  if (fields.data !== undefined) message.data = fields.data;
  if (deliveryAnnotations !== undefined) {
    Object.defineProperty(message, 'deliveryAnnotations', { value: deliveryAnnotations, configurable: true });
  }
  if (hasOtherBody(fields) || timestamp instanceof Typed || expiresAt instanceof Typed) message[ORIGINAL] = message;
}

function jsonOf(value: unknown): unknown {
  if (typeof value === 'bigint') return String(value);
  if (typeof value !== 'object' || value === null || value instanceof Uint8Array || value instanceof Date) return value;
  if (Array.isArray(value) || value instanceof Map) return Array.from(value as Iterable<unknown>, jsonOf);
  return Object.fromEntries(Object.entries(value).map(([name, each]) => [name, jsonOf(each)]));
}
