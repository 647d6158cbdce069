/** AMQP 1.0 frames, from the codec's own tables. */
import fc, { type Arbitrary } from 'fast-check';
import {
  type Composite,
  type CompositeKind,
  composites,
  type FieldType,
  kinds,
  type Performative,
  valueSections,
} from '../codec/amqp10/definitions.js';
import type { Frame } from '../codec/amqp10/frames.js';
import type { Section } from '../codec/amqp10/sections.js';
import type { Message } from '../codec/message.js';
import { wire } from '../codec/wire.js';
import { bytes, type ScalarType, scalars, tableOf, text, value10 } from './values.js';

export { anyEncoding } from './encodings.js';
export { value10 as value, valueOfType } from './values.js';

const inner = value10(1);
const table = tableOf(inner);
const list = fc.array(inner, { maxLength: 4 });

function record<T>(shape: Record<string, Arbitrary<unknown>>, requiredKeys = Object.keys(shape)): Arbitrary<T> {
  return fc.record(shape, { requiredKeys, noNullPrototype: true }) as Arbitrary<T>;
}

function field(type: FieldType): Arbitrary<unknown> {
  if (type === 'any') return inner.filter((value) => value !== null);
  if (type === 'fields') return table;
  if (type === 'symbols') return fc.array(scalars.symbol, { maxLength: 4 });
  if (Object.hasOwn(kinds, type)) return composite(...kinds[type as keyof typeof kinds]);
  return scalars[type as ScalarType];
}

/** Any of the composite types named, or of all. */
export function composite<Kind extends CompositeKind = CompositeKind>(...named: Kind[]): Arbitrary<Composite<Kind>> {
  const each = (named.length > 0 ? named : (Object.keys(composites) as Kind[])).map((kind) => {
    const { layout } = composites[kind];
    const shape = Object.fromEntries(layout.map(({ name, type }) => [name, field(type)]));
    const mandatory = layout.filter((each) => each.mandatory).map(({ name }) => name);
    return record<Composite<Kind>>({ kind: fc.constant(kind), ...shape }, ['kind', ...mandatory]);
  });
  return fc.oneof(...each);
}

export function performative(): Arbitrary<Performative> {
  return composite(...kinds.performative);
}

export function section(): Arbitrary<Section> {
  const sources = { map: table, binary: bytes, list, '*': value10() };
  return fc.oneof(
    composite('header'),
    composite('properties'),
    ...Object.entries(valueSections).map(([kind, { source }]) =>
      record<Section>({ kind: fc.constant(kind), value: sources[source] }),
    ),
  );
}

/** Each is well formed by itself; a run of them is no legal conversation. */
export function frame(): Arbitrary<Frame> {
  const of = (type: Frame['type'], shape: Record<string, Arbitrary<unknown>>): Arbitrary<Frame> =>
    record({ type: fc.constant(type), channel: scalars.ushort, ...shape });
  return fc.oneof(
    { weight: 8, arbitrary: of('amqp', { performative: performative() }) },
    of('amqp', { performative: composite('transfer'), payload: bytes.filter(({ length }) => length > 0) }),
    of('sasl', { performative: composite(...kinds.sasl) }),
    of('heartbeat', {}),
  );
}

/** What `send` takes. */
export function message(): Arbitrary<Message<'1.0'>> {
  const id = fc.oneof(text, bytes, scalars.ulong, fc.uuid().map(wire.uuid));
  const time = fc.date({ noInvalidDate: true });
  const some = { minLength: 1, maxLength: 3 };
  const body = fc.oneof(
    { weight: 4, arbitrary: record<object>({ body: fc.oneof(bytes, text) }) },
    record<object>({ value: value10() }),
    record<object>({ sequence: fc.array(list, some) }),
    record<object>({ data: fc.array(bytes, some) }),
  );
  const properties = {
    ...{ durable: scalars.boolean, priority: scalars.ubyte, ttl: scalars.uint },
    ...{ messageId: id, correlationId: id, userId: text, subject: text, replyTo: text },
    ...{ contentType: scalars.symbol, contentEncoding: scalars.symbol, timestamp: time, expiresAt: time },
    ...{ groupId: text, groupSequence: scalars.uint, replyToGroupId: text },
    ...{ headers: table, annotations: table, deliveryAnnotations: table, footer: table },
  };
  // Bare messages take other paths than full ones, and would hardly ever come up by chance.
  const names = fc.subarray(Object.keys(properties));
  return fc
    .tuple(body, record<Record<string, unknown>>(properties), names)
    .map(([content, all, kept]) => ({ ...content, ...Object.fromEntries(kept.map((name) => [name, all[name]])) }));
}
