/** The strings last made for short runs of bytes. Comparing a few words is much cheaper than making a string. */

export const LONGEST_KEY = 32;
const WORDS = LONGEST_KEY / 4;
const SLOT_BITS = 9;

const words = new Int32Array(WORDS << SLOT_BITS);
const keys: string[] = new Array(1 << SLOT_BITS).fill('');

/** The last four bytes, or all of them if there are fewer. */
function tail(view: DataView, start: number, length: number): number {
  if (length >= 4) return view.getInt32(start + length - 4, true);
  return view.getUint8(start) | (view.getUint8(start + (length >> 1)) << 8) | (view.getUint8(start + length - 1) << 16);
}

function slotOf(view: DataView, start: number, length: number, last: number): number {
  const first = length > 4 ? view.getInt32(start, true) : 0;
  return Math.imul(Math.imul(first + length, 0x85ebca6b) ^ last, 0x9e3779b1) >>> (32 - SLOT_BITS);
}

/** `length` must be from 1 to `LONGEST_KEY`. */
export function cachedKey(view: DataView, start: number, length: number): string | undefined {
  const last = tail(view, start, length);
  const slot = slotOf(view, start, length, last);
  const key = keys[slot] as string;
  let word = slot * WORDS;
  if (key.length !== length || words[word] !== last) return undefined;
  for (let at = start; at + 4 < start + length; at += 4)
    if (words[++word] !== view.getInt32(at, true)) return undefined;
  return key;
}

/** For ASCII only, where the string is as long as its bytes. */
export function cacheKey(view: DataView, start: number, key: string): void {
  const last = tail(view, start, key.length);
  const slot = slotOf(view, start, key.length, last);
  let word = slot * WORDS;
  // V8's own copy of a property name, which is quicker to store by and pins no longer string.
  keys[slot] = Object.keys({ [key]: 0 })[0] as string;
  words[word] = last;
  for (let at = start; at + 4 < start + key.length; at += 4) words[++word] = view.getInt32(at, true);
}
