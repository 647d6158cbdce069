/** AMQP 0-9-1 frames, from the codec's own tables. */
import fc, { type Arbitrary } from 'fast-check';
import type { FieldType } from '../codec/amqp091/fields.js';
import type { Frame } from '../codec/amqp091/frames.js';
import { type Method, type MethodKind, methods } from '../codec/amqp091/methods.js';
import { type BasicProperties, propertyTypes } from '../codec/amqp091/properties.js';
import type { Message } from '../codec/message.js';
import type { Table } from '../codec/values.js';
import { bytes, scalars, shortText, tableOf, text, value091, wholeSecond } from './values.js';

export { value091 as value };

export function table(): Arbitrary<Table> {
  return tableOf(value091());
}

const fields: Record<FieldType, Arbitrary<unknown>> = {
  bit: scalars.boolean,
  octet: scalars.ubyte,
  short: scalars.ushort,
  long: scalars.uint,
  longlong: scalars.ulong,
  shortstr: shortText,
  prose: shortText,
  id: shortText,
  longstr: bytes,
  timestamp: wholeSecond,
  table: table(),
};

function shapeOf(types: Record<string, FieldType>): Record<string, Arbitrary<unknown>> {
  return Object.fromEntries(Object.entries(types).map(([name, type]) => [name, fields[type]]));
}

/** Any of the methods named, or of all 64. */
export function method<Kind extends MethodKind = MethodKind>(...kinds: Kind[]): Arbitrary<Method<Kind>> {
  const chosen = kinds.length > 0 ? kinds : (Object.keys(methods) as Kind[]);
  const each = chosen.map((kind) =>
    fc.record({ kind: fc.constant(kind), ...shapeOf(methods[kind].fields) }, { noNullPrototype: true }),
  );
  return fc.oneof(...each) as Arbitrary<unknown> as Arbitrary<Method<Kind>>;
}

export function properties(): Arbitrary<BasicProperties> {
  return fc.record(shapeOf(propertyTypes), { requiredKeys: [], noNullPrototype: true });
}

/** Each is well formed by itself; a run of them is no legal conversation. */
export function frame(): Arbitrary<Frame> {
  const of = (type: Frame['type'], shape: Record<string, Arbitrary<unknown>>): Arbitrary<unknown> =>
    fc.record({ type: fc.constant(type), channel: fields.short, ...shape }, { noNullPrototype: true });
  return fc.oneof(
    { weight: 8, arbitrary: of('method', { method: method() }) },
    { weight: 3, arbitrary: of('header', { bodySize: fields.longlong, properties: properties() }) },
    of('body', { payload: bytes }),
    of('heartbeat', {}),
  ) as Arbitrary<Frame>;
}

/** What `send` takes. */
export function message(): Arbitrary<Message<'0-9-1'>> {
  const { deliveryMode: _, expiration: __, ...named } = shapeOf(propertyTypes);
  return fc.record(
    { ...named, body: fc.oneof(bytes, text), durable: fc.boolean(), ttl: fc.nat() },
    { requiredKeys: ['body'], noNullPrototype: true },
  );
}
