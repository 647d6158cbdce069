/** Format codes. The high nibble gives the width of what follows. */
export enum Code {
  Described = 0x00,
  Null = 0x40,
  True = 0x41,
  False = 0x42,
  Uint0 = 0x43,
  Ulong0 = 0x44,
  List0 = 0x45,
  Ubyte = 0x50,
  Byte = 0x51,
  SmallUint = 0x52,
  SmallUlong = 0x53,
  SmallInt = 0x54,
  SmallLong = 0x55,
  Bool = 0x56,
  Ushort = 0x60,
  Short = 0x61,
  Uint = 0x70,
  Int = 0x71,
  Float = 0x72,
  Char = 0x73,
  Decimal32 = 0x74,
  Ulong = 0x80,
  Long = 0x81,
  Double = 0x82,
  Timestamp = 0x83,
  Decimal64 = 0x84,
  Decimal128 = 0x94,
  Uuid = 0x98,
  Binary8 = 0xa0,
  String8 = 0xa1,
  Symbol8 = 0xa3,
  Binary32 = 0xb0,
  String32 = 0xb1,
  Symbol32 = 0xb3,
  List8 = 0xc0,
  Map8 = 0xc1,
  List32 = 0xd0,
  Map32 = 0xd1,
  Array8 = 0xe0,
  Array32 = 0xf0,
}

/** Every legal encoding of each type. The first holds any value of it. */
export const encodings = {
  null: [Code.Null],
  boolean: [Code.Bool, Code.True, Code.False],
  ubyte: [Code.Ubyte],
  ushort: [Code.Ushort],
  uint: [Code.Uint, Code.SmallUint, Code.Uint0],
  ulong: [Code.Ulong, Code.SmallUlong, Code.Ulong0],
  byte: [Code.Byte],
  short: [Code.Short],
  int: [Code.Int, Code.SmallInt],
  long: [Code.Long, Code.SmallLong],
  float: [Code.Float],
  double: [Code.Double],
  decimal32: [Code.Decimal32],
  decimal64: [Code.Decimal64],
  decimal128: [Code.Decimal128],
  char: [Code.Char],
  timestamp: [Code.Timestamp],
  uuid: [Code.Uuid],
  binary: [Code.Binary32, Code.Binary8],
  string: [Code.String32, Code.String8],
  symbol: [Code.Symbol32, Code.Symbol8],
  list: [Code.List32, Code.List8, Code.List0],
  map: [Code.Map32, Code.Map8],
  array: [Code.Array32, Code.Array8],
} as const;

export type PrimitiveType = keyof typeof encodings;

export const typeByCode: (PrimitiveType | undefined)[] = new Array(256).fill(undefined);
for (const [type, codes] of Object.entries(encodings)) {
  for (const code of codes) typeByCode[code] = type as PrimitiveType;
}

/** Variable-width types come in pairs, with sizes of one byte or, with this bit, of four. */
export const WIDE = 0x10;
