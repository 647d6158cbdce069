/** The properties in a content header: sixteen flags, then a value for each flag that is set. */
import { codecError } from '../../errors.js';
import type { ByteReader } from '../byte-reader.js';
import type { ByteWriter } from '../byte-writer.js';
import { inField } from '../checks.js';
import { type FieldValues, readField, writeField } from './fields.js';

/** In wire order. The first has the top flag. */
export const propertyTypes = {
  contentType: 'shortstr',
  contentEncoding: 'shortstr',
  headers: 'table',
  deliveryMode: 'octet',
  priority: 'octet',
  correlationId: 'id',
  replyTo: 'shortstr',
  expiration: 'shortstr',
  messageId: 'id',
  timestamp: 'timestamp',
  type: 'shortstr',
  userId: 'id',
  appId: 'shortstr',
  clusterId: 'shortstr',
} as const;

type PropertyName = keyof typeof propertyTypes;
export type BasicProperties = { [Name in PropertyName]?: FieldValues[(typeof propertyTypes)[Name]] | undefined };

const layout = (Object.keys(propertyTypes) as PropertyName[]).map((name, index) => ({
  name,
  type: propertyTypes[name],
  flag: 0x8000 >> index,
}));

export function readFlags(reader: ByteReader): number {
  const flags = reader.u16();
  if ((flags & 0b11) !== 0) throw codecError('a content header flags a property that does not exist');
  return flags;
}

export function readProperties(reader: ByteReader): BasicProperties {
  const flags = readFlags(reader);
  const properties: Record<string, unknown> = {};
  for (const { name, type, flag } of layout) {
    if ((flags & flag) !== 0) properties[name] = readField(reader, type);
  }
  return properties;
}

export function writeProperties(writer: ByteWriter, properties: BasicProperties): void {
  const flagsAt = writer.claim(2);
  let flags = 0;
  for (const { name, type, flag } of layout) {
    if (properties[name] === undefined) continue;
    flags |= flag;
    try {
      writeField(writer, type, properties[name]);
    } catch (error) {
      throw inField(name, error);
    }
  }
  writer.view.setUint16(flagsAt, flags);
}
