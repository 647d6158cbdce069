/**
 * The properties in a content header: sixteen flags, then a value for each flag that is set. Every message costs
 * them, so they are written out by hand, and a property test holds that equal to the table.
 */
import { codecError } from '../../support/errors.js';
import type { ByteReader } from '../byte-reader.js';
import type { ByteWriter } from '../byte-writer.js';
import { checkInteger, inField } from '../checks.js';
import { nameOf } from '../names.js';
import { wholeSeconds } from '../wire.js';
import type { FieldValues } from './fields.js';
import { readTable, readTimestamp, writeShortString, writeTable, writeTimestamp } from './table.js';

/** In wire order. The first has the top flag. */
export const propertyTypes = {
  contentType: 'id',
  contentEncoding: 'id',
  headers: 'table',
  deliveryMode: 'octet',
  priority: 'octet',
  correlationId: 'id',
  replyTo: 'id',
  expiration: 'shortstr',
  messageId: 'id',
  timestamp: 'timestamp',
  type: 'id',
  userId: 'id',
  appId: 'id',
  clusterId: 'id',
} as const;

type PropertyName = keyof typeof propertyTypes;
export type BasicProperties = { [Name in PropertyName]?: FieldValues[(typeof propertyTypes)[Name]] | undefined };

const names = Object.keys(propertyTypes);

export function readProperties(
  reader: ByteReader,
  into: BasicProperties = {},
  readHeaders = readTable,
): BasicProperties {
  const flags = reader.u16();
  if (flags & 0x0003) throw codecError('a content header flags a property that does not exist');
  if (flags & 0x8000) into.contentType = reader.textOrBytes(reader.u8());
  if (flags & 0x4000) into.contentEncoding = reader.textOrBytes(reader.u8());
  if (flags & 0x2000) into.headers = readHeaders(reader);
  if (flags & 0x1000) into.deliveryMode = reader.u8();
  if (flags & 0x0800) into.priority = reader.u8();
  if (flags & 0x0400) into.correlationId = reader.textOrBytes(reader.u8());
  if (flags & 0x0200) into.replyTo = reader.textOrBytes(reader.u8());
  if (flags & 0x0100) into.expiration = nameOf(reader.textOrBytes(reader.u8()));
  if (flags & 0x0080) into.messageId = reader.textOrBytes(reader.u8());
  if (flags & 0x0040) into.timestamp = readTimestamp(reader);
  if (flags & 0x0020) into.type = reader.textOrBytes(reader.u8());
  if (flags & 0x0010) into.userId = reader.textOrBytes(reader.u8());
  if (flags & 0x0008) into.appId = reader.textOrBytes(reader.u8());
  if (flags & 0x0004) into.clusterId = reader.textOrBytes(reader.u8());
  return into;
}

/** A user's message has the same names as the wire, but for the two that are given apart. */
export function writeProperties(
  writer: ByteWriter,
  properties: { [Name in PropertyName]?: unknown },
  deliveryMode = properties.deliveryMode,
  expiration = properties.expiration,
): void {
  const { contentType, contentEncoding, headers, priority, correlationId, replyTo } = properties;
  const { messageId, timestamp, type, userId, appId, clusterId } = properties;
  const flagsAt = writer.claim(2);
  let flags = 0;
  if (contentType !== undefined) flags |= write(writer, 0x8000, writeShortString, contentType);
  if (contentEncoding !== undefined) flags |= write(writer, 0x4000, writeShortString, contentEncoding);
  if (headers !== undefined) flags |= write(writer, 0x2000, writeTable, headers);
  if (deliveryMode !== undefined) flags |= write(writer, 0x1000, writeOctet, deliveryMode);
  if (priority !== undefined) flags |= write(writer, 0x0800, writeOctet, priority);
  if (correlationId !== undefined) flags |= write(writer, 0x0400, writeShortString, correlationId);
  if (replyTo !== undefined) flags |= write(writer, 0x0200, writeShortString, replyTo);
  if (expiration !== undefined) flags |= write(writer, 0x0100, writeShortString, expiration);
  if (messageId !== undefined) flags |= write(writer, 0x0080, writeShortString, messageId);
  if (timestamp !== undefined) flags |= write(writer, 0x0040, writeCreationTime, timestamp);
  if (type !== undefined) flags |= write(writer, 0x0020, writeShortString, type);
  if (userId !== undefined) flags |= write(writer, 0x0010, writeShortString, userId);
  if (appId !== undefined) flags |= write(writer, 0x0008, writeShortString, appId);
  if (clusterId !== undefined) flags |= write(writer, 0x0004, writeShortString, clusterId);
  writer.view.setUint16(flagsAt, flags);
}

function write(
  writer: ByteWriter,
  flag: number,
  as: (writer: ByteWriter, value: unknown) => void,
  value: unknown,
): number {
  try {
    as(writer, value);
    return flag;
  } catch (error) {
    throw inField(names[Math.clz32(flag) - 16] as string, error);
  }
}

/** The one value that is cut to fit: a message's own timestamp has its protocol's resolution. */
function writeCreationTime(writer: ByteWriter, value: unknown): void {
  writeTimestamp(writer, value instanceof Date ? wholeSeconds(value) : value);
}

function writeOctet(writer: ByteWriter, value: unknown): void {
  writer.u8(checkInteger('ubyte', value));
}
