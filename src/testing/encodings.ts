/** AMQP 1.0 lets a peer spell most values in several ways. This respells encoded values, byte by byte. */
import fc, { type Arbitrary } from 'fast-check';
import { Code, encodings, type PrimitiveType, typeByCode, WIDE } from '../codec/amqp10/codes.js';
import { readBare, readSize } from '../codec/amqp10/read-value.js';
import { ByteReader } from '../codec/byte-reader.js';

type Choose = <T>(options: readonly T[]) => T;

/** What would follow a format code, or nothing if that encoding cannot hold the value. */
type Spelling = (code: Code) => Buffer | undefined;

const NOTHING = Buffer.alloc(0);

/** The same run of values, each in any of its legal encodings. */
export function anyEncoding(encoded: Uint8Array): Arbitrary<Buffer> {
  return fc.array(fc.nat(5), { minLength: 16, maxLength: 16 }).map((choices) => {
    let turn = 0;
    const choose: Choose = (options) => options[(choices[turn++ % 16] as number) % options.length] as never;
    const reader = ByteReader.of(encoded);
    const values: Buffer[] = [];
    while (reader.remaining > 0) values.push(respell(reader, 1, choose));
    return Buffer.concat(values);
  });
}

/** One constructor and the `count` values that share it. */
function respell(reader: ByteReader, count: number, choose: Choose): Buffer {
  const original = reader.u8();
  if (original === Code.Described) {
    return Buffer.concat([Uint8Array.of(original), respell(reader, 1, choose), respell(reader, count, choose)]);
  }
  const spellings = Array.from({ length: count }, () => spellingOf(reader, original, choose));
  const codes: readonly Code[] = encodings[typeByCode[original] as PrimitiveType];
  const code = choose(codes.filter((each) => spellings.every((spell) => spell(each) !== undefined)));
  return Buffer.concat([Uint8Array.of(code), ...spellings.map((spell) => spell(code) as Buffer)]);
}

function spellingOf(reader: ByteReader, code: Code, choose: Choose): Spelling {
  const type = typeByCode[code] as PrimitiveType;
  switch (type) {
    case 'boolean': {
      const isTrue = readBare(reader, code) === true;
      const own = isTrue ? Code.True : Code.False;
      return (to) => (to === Code.Bool ? Buffer.of(Number(isTrue)) : to === own ? NOTHING : undefined);
    }
    case 'uint':
    case 'ulong':
    case 'int':
    case 'long': {
      const value = BigInt(readBare(reader, code) as number | bigint);
      return (to) => integer(value, (1 << ((to >> 4) - 4)) >> 1, type === 'int' || type === 'long');
    }
    case 'list':
    case 'map':
    case 'array': {
      if (code !== Code.List0) readSize(reader, code);
      const count = readSize(reader, code);
      const content =
        type === 'array'
          ? respell(reader, count, choose)
          : Buffer.concat(Array.from({ length: count }, () => respell(reader, 1, choose)));
      return (to) => (to === Code.List0 ? (count === 0 ? NOTHING : undefined) : sized(to, content, count));
    }
    default: {
      const content = reader.binary(readSize(reader, code));
      return (to) => (to >= Code.Binary8 ? sized(to, content) : content);
    }
  }
}

function integer(value: bigint, width: number, isSigned: boolean): Buffer | undefined {
  if ((isSigned ? BigInt.asIntN : BigInt.asUintN)(width * 8, value) !== value) return undefined;
  const bytes = Buffer.alloc(8);
  bytes.writeBigUInt64BE(BigInt.asUintN(64, value));
  return bytes.subarray(8 - width);
}

function sized(code: Code, content: Buffer, count?: number): Buffer | undefined {
  const width = code & WIDE ? 4 : 1;
  const numbers = count === undefined ? [content.length] : [content.length + width, count];
  const prefix = numbers.map((number) => integer(BigInt(number), width, false));
  return prefix.includes(undefined) ? undefined : Buffer.concat([...(prefix as Buffer[]), content]);
}
