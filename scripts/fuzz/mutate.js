import fc from 'fast-check';

/** Seeded choices, quick enough to make millions of. */
export class Dice {
  #state;

  constructor(seed) {
    this.#state = Math.imul(seed, 0x9e3779b1) || 1;
  }

  /** From 0 up to, but not including, `bound`. */
  below(bound) {
    this.#state ^= this.#state << 13;
    this.#state ^= this.#state >>> 17;
    this.#state ^= this.#state << 5;
    return Math.floor(((this.#state >>> 0) / 2 ** 32) * bound);
  }

  pick(items) {
    return items[this.below(items.length)];
  }

  sample(arbitrary, count) {
    return fc.sample(arbitrary, { seed: this.below(2 ** 31), numRuns: count });
  }
}

const EDGES = [0, 1, 0x7f, 0x80, 0xff, 0xffff, 0x7fff_ffff, 0x8000_0000, 0xffff_fffe, 0xffff_ffff];

export const edgeNumber = (dice) => (dice.below(2) ? dice.below(5) : dice.pick(EDGES));

const splice = (bytes, at, removed, added) =>
  Buffer.concat([bytes.subarray(0, at), added, bytes.subarray(at + removed)]);

/** Each takes a copy, a place in it and another input to borrow from, and returns the result. */
const edits = [
  (dice, bytes, at) => bytes.fill(bytes[at] ^ (1 << dice.below(8)), at, at + 1),
  (dice, bytes, at) => bytes.fill(bytes[at] + dice.pick([1, 255]), at, at + 1),
  (dice, bytes, at) => bytes.fill(dice.below(256), at, at + 1),
  // Bytes of other inputs are likely to be format codes and tags.
  (dice, bytes, at, other) => bytes.fill(dice.pick(other), at, at + 1),
  (dice, bytes, at) => {
    if (at + 4 <= bytes.length) bytes.writeUInt32BE(edgeNumber(dice), at);
    return bytes;
  },
  (dice, bytes, at) => splice(bytes, at, 1 + dice.below(dice.pick([8, bytes.length])), Buffer.alloc(0)),
  (dice, bytes, at, other) => {
    const added = other.subarray(dice.below(other.length)).subarray(0, 1 + dice.below(32));
    return splice(bytes, at, dice.pick([0, added.length]), added);
  },
];

/** A copy with one to three edits, most of them near the start, where the structure is. */
export function mutate(dice, original, others) {
  let bytes = Buffer.from(original);
  for (let left = dice.pick([1, 1, 2, 3]); left > 0 && bytes.length > 0; left--) {
    const at = dice.below(Math.min(bytes.length, dice.pick([64, Infinity])));
    bytes = dice.pick(edits)(dice, bytes, at, dice.pick(others));
  }
  return bytes;
}

/** Mostly mends the frame's size afterwards, or few inputs would get past that. */
export function mutateFrame(dice, protocol, original, others) {
  const bytes = mutate(dice, original, others);
  if (bytes.length < 8 || dice.below(8) === 0) return bytes;
  if (protocol === '1.0') bytes.writeUInt32BE(bytes.length, 0);
  else bytes.fill(0xce, bytes.length - 1).writeUInt32BE(bytes.length - 8, 3);
  return bytes;
}
