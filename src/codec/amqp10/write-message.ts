/** A user's message as sections, written without the tables. Property tests hold it equal to them. */

import { invalidArgument } from '../../support/errors.js';
import type { ByteWriter } from '../byte-writer.js';
import { checkBody, checkBoolean, checkContent, checkList, inField, mismatch } from '../checks.js';
import { type AnyMessage, foreignFieldError } from '../message.js';
import { checkElements } from '../read-back.js';
import { typeOf, type Value, type WireType } from '../values.js';
import { Code } from './codes.js';
import { writeComposite, writeDescriptor } from './composite.js';
import { composites, valueSections } from './definitions.js';
import { readMessage } from './read-message.js';
import { writeSection } from './sections.js';
import { beginCompound, endCompound, writeAs, writeNamedValues, writeVariable } from './write-value.js';

const HEADER = composites.header.code;
const PROPERTIES = composites.properties.code;
const APPLICATION_PROPERTIES = valueSections['application-properties'].code;
const DATA = valueSections.data.code;

/** `to` is passed apart, because a link may work it out from the message's key. */
export function writeMessage(writer: ByteWriter, message: AnyMessage, to: AnyMessage['to']): void {
  const start = writer.offset;
  writePreamble(writer, message, to);
  if (hasOtherBody(message)) writeOtherBody(writer, message);
  else writeData(writer, message.body);
  if (message.footer !== undefined) writeSection(writer, { kind: 'footer', value: message.footer });
  checkElements(writer, start, readMessage);
}

export function endsInBytes(message: AnyMessage): message is AnyMessage & { body: Uint8Array } {
  return message.body instanceof Uint8Array && !hasOtherBody(message) && message.footer === undefined;
}

/** All of a message that `endsInBytes` but those bytes, which the caller sends from where they lie. */
export function writeHead(writer: ByteWriter, message: AnyMessage & { body: Uint8Array }, to: AnyMessage['to']): void {
  const start = writer.offset;
  writePreamble(writer, message, to);
  checkElements(writer, start, (reader) => {
    reader.countElements(1);
    readMessage(reader);
  });
  writeDescriptor(writer, DATA);
  writer.u8(Code.Binary32);
  writer.u32(message.body.length);
}

function writeData(writer: ByteWriter, body: unknown): void {
  writeDescriptor(writer, DATA);
  writeVariable(writer, Code.Binary8, checkBody(body));
}

function hasOtherBody({ value, sequence, data }: AnyMessage): boolean {
  return value !== undefined || sequence !== undefined || data !== undefined;
}

function writePreamble(writer: ByteWriter, message: AnyMessage, to: AnyMessage['to']): void {
  const { headers, deliveryAnnotations, annotations } = message;
  if (message.type !== undefined || message.appId !== undefined || message.clusterId !== undefined) {
    throw foreignFieldError(message, '0-9-1');
  }
  writeHeader(writer, message);
  if (deliveryAnnotations !== undefined) {
    writeSection(writer, { kind: 'delivery-annotations', value: deliveryAnnotations });
  }
  if (annotations !== undefined) writeSection(writer, { kind: 'message-annotations', value: annotations });
  if (to !== undefined || hasProperties(message)) writeProperties(writer, message, to);
  if (headers !== undefined) {
    writeDescriptor(writer, APPLICATION_PROPERTIES);
    writeNamedValues(writer, headers, Code.String8);
  }
}

/** Always sent, as brokers disagree on what a missing `durable` means. */
function writeHeader(writer: ByteWriter, { durable = true, priority, ttl }: AnyMessage): void {
  if (priority !== undefined || ttl !== undefined) {
    writeComposite(writer, { kind: 'header', durable, priority, ttl });
    return;
  }
  const at = writer.claim(7);
  const { view } = writer;
  view.setUint32(at, (Code.SmallUlong << 16) | (HEADER << 8) | Code.List8);
  view.setUint16(at + 4, (2 << 8) | 1);
  view.setUint8(at + 6, checkBoolean(durable) ? Code.True : Code.False);
}

function hasProperties(message: AnyMessage): boolean {
  return (
    message.messageId !== undefined ||
    message.userId !== undefined ||
    message.subject !== undefined ||
    message.replyTo !== undefined ||
    message.correlationId !== undefined ||
    message.contentType !== undefined ||
    message.contentEncoding !== undefined ||
    message.expiresAt !== undefined ||
    message.timestamp !== undefined ||
    message.groupId !== undefined ||
    message.groupSequence !== undefined ||
    message.replyToGroupId !== undefined
  );
}

function writeProperties(writer: ByteWriter, message: AnyMessage, to: AnyMessage['to']): void {
  writeDescriptor(writer, PROPERTIES);
  const start = beginCompound(writer, Code.List32);
  const { messageId, userId, subject, replyTo, correlationId, contentType, contentEncoding } = message;
  const { expiresAt, timestamp, groupId, groupSequence, replyToGroupId } = message;
  let count = 0;
  if (messageId !== undefined) count = put(writer, count, 1, 'messageId', idType(messageId), messageId);
  if (userId !== undefined) count = put(writer, count, 2, 'userId', 'binary', userId);
  if (to !== undefined) count = put(writer, count, 3, 'to', 'string', to);
  if (subject !== undefined) count = put(writer, count, 4, 'subject', 'string', subject);
  if (replyTo !== undefined) count = put(writer, count, 5, 'replyTo', 'string', replyTo);
  if (correlationId !== undefined) count = put(writer, count, 6, 'correlationId', idType(correlationId), correlationId);
  if (contentType !== undefined) count = put(writer, count, 7, 'contentType', 'symbol', contentType);
  if (contentEncoding !== undefined) count = put(writer, count, 8, 'contentEncoding', 'symbol', contentEncoding);
  if (expiresAt !== undefined) count = put(writer, count, 9, 'expiresAt', 'timestamp', expiresAt);
  if (timestamp !== undefined) count = put(writer, count, 10, 'timestamp', 'timestamp', timestamp);
  if (groupId !== undefined) count = put(writer, count, 11, 'groupId', 'string', groupId);
  if (groupSequence !== undefined) count = put(writer, count, 12, 'groupSequence', 'uint', groupSequence);
  if (replyToGroupId !== undefined) count = put(writer, count, 13, 'replyToGroupId', 'string', replyToGroupId);
  endCompound(writer, start, count);
}

/** Writes the field at `position`, after nulls for those skipped since `count`, and returns the new count. */
function put(
  writer: ByteWriter,
  count: number,
  position: number,
  name: string,
  type: WireType,
  value: unknown,
): number {
  for (let skipped = count + 1; skipped < position; skipped++) writer.u8(Code.Null);
  try {
    writeAs(writer, type, value);
  } catch (error) {
    throw inField(name, error);
  }
  return position;
}

function idType(id: Value): WireType {
  if (typeof id === 'number' || typeof id === 'bigint') return 'ulong';
  const type = typeOf(id);
  if (type === 'string' || type === 'binary' || type === 'uuid' || type === 'ulong') return type;
  throw mismatch('an id that is a string, a whole number, bytes or a wire.uuid', id);
}

function writeOtherBody(writer: ByteWriter, { body, value, sequence, data }: AnyMessage): void {
  if ([body, value, sequence, data].filter((part) => part !== undefined).length > 1) {
    throw invalidArgument('a message takes only one of body, value, sequence and data');
  }
  if (value !== undefined) {
    writeSection(writer, { kind: 'amqp-value', value });
    return;
  }
  const parts = checkList(sequence ?? data);
  if (parts.length === 0) throw invalidArgument('a message needs at least one body section');
  for (const part of parts) {
    if (sequence !== undefined) writeSection(writer, { kind: 'amqp-sequence', value: checkList(part) });
    else writeSection(writer, { kind: 'data', value: Buffer.from(checkContent(part)) });
  }
}
