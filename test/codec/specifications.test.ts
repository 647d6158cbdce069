/** The hand-written tables against the published specifications, and the decoder against Proton's vectors. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, describe, expect, it } from 'vitest';
import { amqp10, amqp091, wire } from '../../src/codec.js';
import { expectSame, hex, needSpecs, specs } from './support.js';

beforeEach(needSpecs);

const read = (...path) => readFileSync(join(specs, ...path));
const camel = (name) => name.replace(/-(.)/g, (_dash, letter) => letter.toUpperCase());

describe('0-9-1', () => {
  const load = () => JSON.parse(read('amqp-0-9-1', 'amqp-rabbitmq-0.9.1.json').toString());
  const layout = (types) =>
    Object.entries(types).map(([name, type]) => [name, type === 'prose' || type === 'id' ? 'shortstr' : type]);

  it('all 64 methods have the right ids, and the right arguments in order', () => {
    const { classes, domains } = load();
    const typeOf = ({ type, domain }) => type ?? new Map(domains).get(domain);
    const published = classes
      .filter(({ name }) => name !== 'access')
      .flatMap((owner) =>
        owner.methods.map((method) => [
          `${owner.name}.${method.name}`,
          [owner.id, method.id, method.arguments.map((field) => [camel(field.name), typeOf(field)])],
        ]),
      );
    const ours = Object.entries(amqp091.methods).map(([kind, { classId, methodId, fields }]) => [
      kind,
      [classId, methodId, layout(fields)],
    ]);
    expect(published).toHaveLength(64);
    expect(Object.fromEntries(ours)).toEqual(Object.fromEntries(published));
  });

  it('the content properties are in order', () => {
    const { properties } = load().classes.find(({ name }) => name === 'basic');
    expect(layout(amqp091.propertyTypes)).toEqual(properties.map(({ name, type }) => [camel(name), type]));
  });
});

describe('1.0', () => {
  /** Every element called `tag`, as its attributes and what it holds. */
  function elements(xml, tag) {
    const pattern = new RegExp(`<${tag}((?:\\s+[\\w-]+="[^"]*")*)\\s*(?:/>|>(.*?)</${tag}>)`, 'gs');
    return [...xml.matchAll(pattern)].map(([, attributes, inner = '']) => ({
      ...Object.fromEntries([...attributes.matchAll(/([\w-]+)="([^"]*)"/g)].map(([, name, value]) => [name, value])),
      inner,
    }));
  }

  function load() {
    const parts = ['types', 'transport', 'messaging', 'transactions', 'security'];
    const xml = parts.map((part) => read('amqp-1.0', `amqp-core-${part}-v1.0-os.xml`)).join('');
    return elements(xml.replace(/<!\[CDATA\[.*?\]\]>/gs, ''), 'type');
  }

  const codeOf = ({ inner }) => Number(elements(inner, 'descriptor')[0]?.code.split(':')[1]);

  it('every primitive type has every encoding', () => {
    const published = load()
      .filter((type) => type.class === 'primitive')
      .map(({ name, inner }) => [name, new Set(elements(inner, 'encoding').map(({ code }) => Number(code)))]);
    const ours = Object.entries(amqp10.encodings).map(([name, codes]) => [name, new Set(codes)]);
    expect(Object.fromEntries(ours)).toEqual(Object.fromEntries(published));
  });

  it('every composite type has its descriptor, and its fields in order', () => {
    const types = load();
    const byRequirement = { address: 'string', 'txn-id': 'binary', 'delivery-state': 'state' };
    const named = (name) => types.find((type) => type.name === name);
    const typeOf = ({ type, requires, multiple }) => {
      if (multiple) return `${typeOf({ type })}s`;
      if (type === '*') return byRequirement[requires] ?? (requires in amqp10.kinds ? requires : 'any');
      if (type === 'fields' || type === 'filter-set') return 'fields';
      if (type === 'map') return 'any';
      return named(type).class === 'restricted' ? typeOf({ type: named(type).source }) : type;
    };
    const published = types
      .filter((type) => type.class === 'composite')
      .map((type) => {
        expect(elements(type.inner, 'descriptor')[0].name).toBe(`amqp:${type.name}:list`);
        const layout = elements(type.inner, 'field').map((field) => ({
          name: camel(field.name),
          type: typeOf(field),
          mandatory: field.mandatory === 'true',
        }));
        return [type.name, { code: codeOf(type), layout }];
      });
    const ours = Object.entries(amqp10.composites).map(([kind, { code, layout }]) => [kind, { code, layout }]);
    expect(Object.fromEntries(ours)).toEqual(Object.fromEntries(published));
  });

  it('every other section has its descriptor', () => {
    const published = load()
      .filter((type) => type.class === 'restricted' && codeOf(type))
      .map((type) => [
        type.name,
        { code: codeOf(type), source: elements(type.inner, 'descriptor')[0].name.split(':')[2] },
      ]);
    expect(amqp10.valueSections).toEqual(Object.fromEntries(published));
  });

  it.each([
    ['performative', 'frame'],
    ['sasl', 'sasl-frame'],
    ['source', 'source'],
    ['target', 'target'],
    ['outcome', 'outcome'],
    ['state', 'delivery-state'],
  ])('the types that may stand as a %s', (place, archetype) => {
    const published = load().filter(({ provides = '' }) => provides.split(/,\s*/).includes(archetype));
    expect(new Set(amqp10.kinds[place])).toEqual(new Set(published.map(({ name }) => name)));
  });
});

describe("Proton's vectors", () => {
  const upTo = (count) => Array.from({ length: count }, (_, index) => index);
  const { ubyte, ushort, short, uint, ulong, long, float, symbol, array, described } = wire;

  it.each(
    Object.entries({
      null: [null],
      primitives: [
        ...[true, false, ubyte(42), ushort(42), short(-42), uint(12345), -12345],
        ...[ulong(12345), long(-12345), float(0.125), 0.125],
      ],
      strings: [hex('6162630064656667'), 'abcdefg', symbol('abcdefg'), hex(''), '', symbol('')],
      described: [described('foo-descriptor', 'foo-value'), Object.assign(described(0, 13), { descriptor: 12 })],
      described_array: [array('int', upTo(10), 'int-array')],
      arrays: [array('int', upTo(100)), array('string', ['a', 'b', 'c']), array('int', [])],
      lists: [[32, 'foo', true], []],
      maps: [{ three: 3, two: 2, one: 1 }, new Map(['one', 'two', 'three'].map((name, at) => [at + 1, name])), {}],
    }),
  )('%s', (name, values) => {
    const decoded = amqp10.decodeValues(read('proton-interop', `${name}.amqp`));
    expectSame(decoded, values);
    expectSame(amqp10.decodeValues(Buffer.concat(decoded.map(amqp10.encodeValue))), values);
  });

  it('message', () => {
    expectSame(amqp10.decodeSections(read('proton-interop', 'message.amqp')), [
      { kind: 'header', durable: false, priority: 4, firstAcquirer: false, deliveryCount: 0 },
      { kind: 'properties', absoluteExpiryTime: new Date(0), creationTime: new Date(0), groupSequence: 0 },
      { kind: 'amqp-value', value: hex('a1 05 68656c6c6f') },
    ]);
  });
});
