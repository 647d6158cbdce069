/** A user's message as the properties of a content header. */
import type { AmqpError } from '../../support/errors.js';
import { ByteReader } from '../byte-reader.js';
import type { ByteWriter } from '../byte-writer.js';
import { checkBoolean, checkLong, inField } from '../checks.js';
import { type AnyMessage, type Faults, foreignFieldError } from '../message.js';
import type { Table } from '../values.js';
import { readProperties, writeProperties } from './properties.js';
import { readTable } from './table.js';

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
  const fields = readProperties(reader, new MessageFields()) as AnyMessage;
  reader.expectEnd();
  return fields;
}

/** The headers state their size, so the other properties can be read around them. Any other damage hides them all. */
export function readDamagedProperties(reader: ByteReader, faults: Faults): AnyMessage {
  const readHeaders = (): Table => {
    const start = reader.offset;
    reader.take(reader.u32());
    try {
      return readTable(new ByteReader(reader.slab, start, reader.offset));
    } catch (error) {
      faults.set('headers', error as AmqpError);
      return {};
    }
  };
  try {
    const fields = readProperties(reader, new MessageFields(), readHeaders) as AnyMessage;
    reader.expectEnd();
    return fields;
  } catch (error) {
    for (const name in new MessageFields()) faults.set(name as keyof AnyMessage, error as AmqpError);
    return {};
  }
}

/** One shape whatever the message has, which V8 reads quickly. The setters translate the wire's names. */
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
