/** Values as the decoders give them: `Typed` only where the plain value would be sent as another type. */
import fc, { type Arbitrary } from 'fast-check';
import { encodings, type PrimitiveType } from '../codec/amqp10/codes.js';
import { exactly, type Table, Typed, timestampOf, type Value, type WireType } from '../codec/values.js';
import { wire } from '../codec/wire.js';

export type ScalarType = Exclude<PrimitiveType, 'list' | 'map' | 'array'>;

/** How deep generated containers nest. */
const DEPTH = 2;
const FEW = { maxLength: 4 };

function narrowest(value: bigint): number | bigint {
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

/** Leans to the values around which an encoding or a JavaScript type changes. */
function integer(min: bigint, max: bigint): Arbitrary<number | bigint> {
  const edges = [0n, 7n, 8n, 16n, 31n, 32n, 53n, 63n, 64n]
    .flatMap((bits) => [2n ** bits, -(2n ** bits)])
    .flatMap((edge) => [edge - 1n, edge, edge + 1n])
    .filter((edge) => edge >= min && edge <= max);
  return fc.oneof(fc.bigInt({ min, max }), fc.constantFrom(...edges)).map(narrowest);
}

const unsigned = (bits: bigint): Arbitrary<number | bigint> => integer(0n, 2n ** bits - 1n);
const signed = (bits: bigint): Arbitrary<number | bigint> => integer(-(2n ** (bits - 1n)), 2n ** (bits - 1n) - 1n);

function bytesOf(length: number): Arbitrary<Buffer> {
  return fc.uint8Array({ minLength: length, maxLength: length }).map((array) => Buffer.from(array));
}

const character = fc.string({ unit: 'binary', minLength: 1, maxLength: 1 });
const awkwardLength = fc.constantFrom(48, 49, 63, 64, 65, 85, 86, 127, 128, 254, 255, 256, 257, 1100);

export const bytes: Arbitrary<Buffer> = fc.oneof(
  { weight: 4, arbitrary: fc.uint8Array().map((array) => Buffer.from(array)) },
  fc.tuple(awkwardLength, bytesOf(7)).map(([length, fill]) => Buffer.alloc(length, fill)),
);

export const text: Arbitrary<string> = fc.oneof(
  { weight: 4, arbitrary: fc.string() },
  { weight: 2, arbitrary: fc.string({ unit: 'binary' }) },
  fc.tuple(fc.constantFrom('a', 'é', '€', '\ufffd', '😀'), awkwardLength).map(([unit, count]) => unit.repeat(count)),
);

/** At most 255 bytes. */
export const shortText: Arbitrary<string> = text.filter((value) => Buffer.byteLength(value) <= 255);

export const wholeSecond: Arbitrary<Date> = fc.nat(2 ** 31 - 1).map((seconds) => new Date(seconds * 1000));

/** The bare values of each 1.0 type that holds no others. */
export const scalars: Record<ScalarType, Arbitrary<Value>> = {
  null: fc.constant(null),
  boolean: fc.boolean(),
  ubyte: unsigned(8n),
  ushort: unsigned(16n),
  uint: unsigned(32n),
  ulong: unsigned(64n),
  byte: signed(8n),
  short: signed(16n),
  int: signed(32n),
  long: signed(64n),
  float: fc.float(),
  double: fc.double(),
  decimal32: bytesOf(4),
  decimal64: bytesOf(8),
  decimal128: bytesOf(16),
  char: character,
  timestamp: signed(64n).map(timestampOf),
  uuid: fc.uuid(),
  binary: bytes,
  string: text,
  symbol: fc.string(),
};

function typed(type: WireType, bare: Arbitrary<Value>): Arbitrary<Value> {
  return bare.map((value) => exactly(type, value));
}

export function tableOf(value: Arbitrary<Value>): Arbitrary<Table> {
  const key = fc.oneof({ weight: 9, arbitrary: shortText }, fc.constantFrom('__proto__', 'constructor', 'toString'));
  return fc.array(fc.tuple(key, value), FEW).map((entries) => Object.fromEntries(entries));
}

const scalars091: Arbitrary<Value> = fc.oneof(
  ...(
    ['null', 'boolean', 'byte', 'ubyte', 'short', 'ushort', 'int', 'uint', 'long', 'float', 'double', 'binary'] as const
  ).map((type) => typed(type, scalars[type])),
  text,
  wholeSecond,
  bytes.map((rest) => wire.string(Buffer.concat([Uint8Array.of(0xff), rest]))),
  fc.tuple(fc.integer(), fc.nat(255)).map(([unscaled, scale]) => wire.decimal(unscaled, scale)),
);

export function value091(depth = DEPTH): Arbitrary<Value> {
  if (depth === 0) return scalars091;
  const inner = value091(depth - 1);
  return fc.oneof({ weight: 5, arbitrary: scalars091 }, fc.array(inner, FEW), tableOf(inner));
}

const descriptor = fc.oneof(typed('ulong', scalars.ulong), typed('symbol', scalars.symbol));
const scalars10 = fc.oneof(...Object.entries(scalars).map(([type, bare]) => typed(type as ScalarType, bare)));

/** The bare values of every type, with containers that hold `inner`. */
function primitives(inner: Arbitrary<Value>, array: Arbitrary<Value>): Record<PrimitiveType, Arbitrary<Value>> {
  const oddKey = fc.oneof(fc.integer(), typed('uuid', scalars.uuid), descriptor.filter(isNotSymbol));
  const filled = tableOf(inner).filter((table) => Object.keys(table).length > 0);
  const keyed = fc.array(fc.tuple(oddKey, inner), { ...FEW, minLength: 1 }).map((entries) => new Map(entries));
  return {
    ...scalars,
    list: fc.array(inner, FEW),
    map: fc.oneof(tableOf(inner), filled.map(wire.symbolMap), keyed),
    array,
  };
}

function isNotSymbol(value: Value): boolean {
  return !(value instanceof Typed && value.type === 'symbol');
}

function arrayOf(bare: Partial<Record<PrimitiveType, Arbitrary<Value>>>): Arbitrary<Value> {
  const described = fc.option(descriptor, { nil: undefined, freq: 2 });
  return fc.oneof(
    ...Object.entries(bare).map(([element, item]) =>
      fc.tuple(fc.array(item, FEW), described).map(([items, by]) => new Typed('array', items, by, element as WireType)),
    ),
  );
}

/** Values of one 1.0 type. */
export function valueOfType(type: PrimitiveType, depth = DEPTH): Arbitrary<Value> {
  if (Object.hasOwn(scalars, type)) return typed(type, scalars[type as ScalarType]);
  const bare = primitives(value10(depth - 1), arrayOf(scalars));
  return type === 'array' ? arrayOf(bare) : bare[type];
}

export function value10(depth = DEPTH): Arbitrary<Value> {
  if (depth === 0) return scalars10;
  const containers = (Object.keys(encodings) as PrimitiveType[]).filter((type) => !Object.hasOwn(scalars, type));
  return fc.oneof(
    { weight: 6, arbitrary: scalars10 },
    ...containers.map((type) => valueOfType(type, depth)),
    fc.tuple(value10(depth - 1), descriptor).map(([value, by]) => new Typed('described', value, by)),
  );
}
