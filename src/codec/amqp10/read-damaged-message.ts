/**
 * The slow way to read a message that `readMessage` has refused. Every section and every property states its own size,
 * so each is read apart from the others, and one that is malformed is noted and stepped over.
 */
import { type AmqpError, codecError } from '../../support/errors.js';
import { ByteReader } from '../byte-reader.js';
import type { AnyMessage, Faults } from '../message.js';
import type { Slab } from '../slab.js';
import { readDescriptor, readField, readFieldValues } from './composite.js';
import { composites, valueSections } from './definitions.js';
import { readMessage } from './read-message.js';
import { skipValue } from './read-value.js';

type Names = readonly (keyof AnyMessage)[];

/** The fields that each section fills; for the header and the properties, in wire order. */
const fieldsBySection = new Map<number, Names>([
  [composites.header.code, ['durable', 'priority', 'ttl']],
  [
    composites.properties.code,
    [
      ...(['messageId', 'userId', 'to', 'subject', 'replyTo', 'correlationId', 'contentType'] as const),
      ...(['contentEncoding', 'expiresAt', 'timestamp', 'groupId', 'groupSequence', 'replyToGroupId'] as const),
    ],
  ],
  [valueSections['delivery-annotations'].code, ['deliveryAnnotations']],
  [valueSections['message-annotations'].code, ['annotations']],
  [valueSections['application-properties'].code, ['headers']],
  [valueSections.data.code, ['data']],
  [valueSections['amqp-value'].code, ['value']],
  [valueSections['amqp-sequence'].code, ['sequence']],
  [valueSections.footer.code, ['footer']],
]);

export function readDamagedMessage(slab: Slab, start: number, end: number, faults: Faults): AnyMessage {
  const message: Record<string, unknown> = {};
  for (const [names, [from, to]] of findSections(new ByteReader(slab, start, end), faults)) {
    const readList: typeof readFieldValues = (reader, kind, layout) =>
      readFieldValues(reader, kind, layout, (_reader, _kind, field) => {
        const fieldStart = reader.offset;
        skipValue(reader);
        try {
          return readField(new ByteReader(slab, fieldStart, reader.offset), kind, field);
        } catch (error) {
          const name = names[layout.indexOf(field)];
          if (name !== undefined) faults.set(name, error as AmqpError);
          return undefined;
        }
      });
    try {
      const section = readMessage(new ByteReader(slab, from, to), readList);
      for (const name of names) message[name] = section[name];
    } catch (error) {
      for (const name of names) faults.set(name, error as AmqpError);
    }
  }
  return message;
}

/** Where the sections of each kind lie. If one cannot be stepped over, those that might have followed are unknown. */
function findSections(reader: ByteReader, faults: Faults): Map<Names, [from: number, to: number]> {
  const spans = new Map<Names, [from: number, to: number]>();
  try {
    while (reader.remaining > 0) {
      reader.countElements(1);
      const from = reader.offset;
      const names = fieldsBySection.get(readDescriptor(reader));
      if (names === undefined) throw codecError('a descriptor is not that of a message section');
      skipValue(reader);
      spans.set(names, [spans.get(names)?.[0] ?? from, reader.offset]);
    }
  } catch (error) {
    const order = [...fieldsBySection.values()];
    const unknown = order.slice(order.findLastIndex((names) => spans.has(names)) + 1).flat();
    for (const name of [...unknown, 'footer' as const]) faults.set(name, error as AmqpError);
  }
  return spans;
}
