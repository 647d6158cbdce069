/** A user's message as the properties of a content header. */
import type { ByteReader } from '../byte-reader.js';
import type { ByteWriter } from '../byte-writer.js';
import { checkBoolean, checkLong, inField } from '../checks.js';
import { type AnyMessage, foreignFieldError } from '../message.js';
import { readProperties, writeProperties } from './properties.js';

const TRANSIENT = 1;
const PERSISTENT = 2;

export function writeMessageProperties(writer: ByteWriter, message: AnyMessage): void {
  if (hasFieldOf10(message)) throw foreignFieldError(message, '1.0');
  const { durable, ttl } = message;
  const deliveryMode = durable === undefined || checked('durable', checkBoolean, durable) ? PERSISTENT : TRANSIENT;
  writeProperties(writer, message, deliveryMode, ttl === undefined ? undefined : checked('ttl', expirationOf, ttl));
}

function expirationOf(ttl: unknown): string {
  return String(checkLong('ulong', ttl));
}

function checked<T>(name: string, check: (value: unknown) => T, value: unknown): T {
  try {
    return check(value);
  } catch (error) {
    throw inField(name, error);
  }
}

export function readMessageProperties(reader: ByteReader): AnyMessage {
  return readProperties(reader, new MessageFields()) as AnyMessage;
}

/** One shape whatever the message has, which keeps the getters quick. The setters translate the wire's names. */
class MessageFields {
  contentType = undefined;
  contentEncoding = undefined;
  headers = undefined;
  durable = false;
  priority = undefined;
  correlationId = undefined;
  replyTo = undefined;
  ttl: number | undefined = undefined;
  messageId = undefined;
  timestamp = undefined;
  type = undefined;
  userId = undefined;
  appId = undefined;
  clusterId = undefined;

  set deliveryMode(mode: number) {
    this.durable = mode === PERSISTENT;
  }

  set expiration(text: string) {
    this.ttl = /^\d{1,15}$/.test(text) ? Number(text) : undefined;
  }
}

function hasFieldOf10(message: AnyMessage): boolean {
  return (
    message.subject !== undefined ||
    message.groupId !== undefined ||
    message.groupSequence !== undefined ||
    message.replyToGroupId !== undefined ||
    message.expiresAt !== undefined ||
    message.annotations !== undefined ||
    message.deliveryAnnotations !== undefined ||
    message.footer !== undefined ||
    message.value !== undefined ||
    message.sequence !== undefined ||
    message.data !== undefined
  );
}
