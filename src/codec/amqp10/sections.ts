/** The general codec for a message: a run of sections. */
import { codecError, invalidArgument } from '../../support/errors.js';
import type { ByteReader } from '../byte-reader.js';
import type { ByteWriter } from '../byte-writer.js';
import type { Table, Value } from '../values.js';
import { Code } from './codes.js';
import { asTable, readDescriptor, readFields, writeComposite, writeDescriptor } from './composite.js';
import { type Composite, composites, valueSections } from './definitions.js';
import { readValue } from './read-value.js';
import { writeAs, writeNamedValues, writeValue } from './write-value.js';

export type Section =
  | Composite<'header' | 'properties'>
  | { kind: 'delivery-annotations' | 'message-annotations' | 'application-properties' | 'footer'; value: Table }
  | { kind: 'data'; value: Uint8Array }
  | { kind: 'amqp-sequence'; value: readonly Value[] }
  | { kind: 'amqp-value'; value: Value };

type ValueKind = keyof typeof valueSections;

const kindsByCode: (ValueKind | undefined)[] = [];
for (const [kind, { code }] of Object.entries(valueSections)) kindsByCode[code] = kind as ValueKind;

export function readSection(reader: ByteReader): Section {
  const code = readDescriptor(reader);
  if (code === composites.header.code) return readFields(reader, 'header');
  if (code === composites.properties.code) return readFields(reader, 'properties');
  const value = readSectionValue(reader, code);
  return { kind: kindsByCode[code], value } as Section;
}

/** Reads what follows the descriptor of a section that is not a list of fields. */
export function readSectionValue(reader: ByteReader, code: number): Value {
  const kind = kindsByCode[code];
  if (kind === undefined) throw codecError(`descriptor 0x${code.toString(16)} is not that of a message section`);
  const value = conform(kind, readValue(reader));
  if (value === undefined) throw codecError(`the ${kind} section is not a ${valueSections[kind].source}`);
  return value;
}

/** Some peers send null for an empty section. */
function conform(kind: ValueKind, value: Value): Value | undefined {
  switch (kind) {
    case 'amqp-value':
      return value;
    case 'data':
      return value instanceof Uint8Array ? value : value === null ? Buffer.alloc(0) : undefined;
    case 'amqp-sequence':
      return Array.isArray(value) ? value : undefined;
    default:
      return asTable(value ?? {});
  }
}

export function readSections(reader: ByteReader): Section[] {
  const sections: Section[] = [];
  while (reader.remaining > 0) {
    reader.countElements(1);
    sections.push(readSection(reader));
  }
  return sections;
}

export function writeSection(writer: ByteWriter, section: Section): void {
  if (section.kind === 'header' || section.kind === 'properties') {
    writeComposite(writer, section);
    return;
  }
  const { kind, value } = section;
  if (!Object.hasOwn(valueSections, kind)) throw invalidArgument(`there is no message section called ${kind}`);
  const { code, source } = valueSections[kind];
  writeDescriptor(writer, code);
  if (source === '*') writeValue(writer, value);
  else if (source !== 'map') writeAs(writer, source, value);
  else writeNamedValues(writer, value, kind === 'application-properties' ? Code.String8 : Code.Symbol8);
}
