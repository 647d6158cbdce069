import { isUtf8 } from 'node:buffer';
import { codecError } from '../support/errors.js';
import { mismatch } from './checks.js';
import { cachedKey, cacheKey, LONGEST_KEY } from './key-cache.js';
import { MAX_ELEMENTS, MAX_NESTING } from './limits.js';
import { Pool, Slab } from './slab.js';

const SHORT_TEXT = 64;
const SMALL_REGION = 1024;

/** A bounds-checked, big-endian cursor. Whatever the bytes, it throws nothing but a `CODEC` error. */
export class ByteReader {
  readonly slab: Slab;
  offset: number;
  end: number;
  private readonly view: DataView;
  private depth = 0;
  private elementsLeft = MAX_ELEMENTS;
  private region = '';
  private regionStart = 0;

  constructor(slab: Slab, start: number, end: number) {
    this.slab = slab;
    this.view = slab.view;
    this.offset = start;
    this.end = end;
  }

  static of(bytes: Uint8Array): ByteReader {
    return new ByteReader(new Slab(bytes), 0, bytes.length);
  }

  get remaining(): number {
    return this.end - this.offset;
  }

  /** Steps over `count` bytes and returns where they start. */
  take(count: number): number {
    const start = this.offset;
    if (count > this.end - start) throw this.shortage(count);
    this.offset = start + count;
    return start;
  }

  peek(): number {
    const byte = this.u8();
    this.offset--;
    return byte;
  }

  u8(): number {
    return this.view.getUint8(this.take(1));
  }

  i8(): number {
    return this.view.getInt8(this.take(1));
  }

  u16(): number {
    return this.view.getUint16(this.take(2));
  }

  i16(): number {
    return this.view.getInt16(this.take(2));
  }

  u32(): number {
    return this.view.getUint32(this.take(4));
  }

  i32(): number {
    return this.view.getInt32(this.take(4));
  }

  u64(): number | bigint {
    const value = this.u32() * 2 ** 32 + this.u32();
    return Number.isSafeInteger(value) ? value : this.view.getBigUint64(this.offset - 8);
  }

  i64(): number | bigint {
    const value = this.i32() * 2 ** 32 + this.u32();
    return Number.isSafeInteger(value) ? value : this.view.getBigInt64(this.offset - 8);
  }

  f32(): number {
    return this.view.getFloat32(this.take(4));
  }

  f64(): number {
    return this.view.getFloat64(this.take(8));
  }

  binary(length: number): Buffer {
    return this.slab.copy(this.take(length), this.offset);
  }

  /** Text, or the bytes themselves when they are not UTF-8. */
  textOrBytes(length: number): string | Buffer {
    const start = this.take(length);
    const end = this.offset;
    if (length <= SHORT_TEXT && this.isAscii(start, end)) return this.ascii(start, end);
    const text = this.slab.bytes.toString('utf8', start, end);
    return text.includes('\ufffd') && !isUtf8(this.slab.slice(start, end)) ? this.slab.copy(start, end) : text;
  }

  /** Like `textOrBytes`, for table keys, which recur from message to message: a string made for them before is reused. */
  key(length: number): string | Buffer {
    if (length === 0 || length > LONGEST_KEY) return this.textOrBytes(length);
    const start = this.take(length);
    return cachedKey(this.view, start, length) ?? this.newKey(start, length);
  }

  /** Confines reading to a container of `size` bytes. Pass the result to `leave`. */
  enter(size: number): number {
    this.descend();
    const outerEnd = this.end;
    this.offset = this.take(size);
    this.end = this.offset + size;
    return outerEnd;
  }

  leave(outerEnd: number): void {
    this.expectEnd();
    this.end = outerEnd;
    this.ascend();
  }

  descend(): void {
    if (++this.depth > MAX_NESTING) throw codecError(`values nest more than ${MAX_NESTING} deep`);
  }

  ascend(): void {
    this.depth--;
  }

  /** Call before making room for elements: some take no bytes, so the input's size does not bound them. */
  countElements(count: number): void {
    this.elementsLeft -= count;
    if (this.elementsLeft < 0) throw codecError(`a value holds more than ${MAX_ELEMENTS} elements`);
  }

  expectEnd(): void {
    if (this.offset !== this.end) throw codecError(`${this.remaining} stray bytes follow the last value`);
  }

  private shortage(count: number): Error {
    return codecError(`${count} bytes are needed where ${this.remaining} are left`);
  }

  private newKey(start: number, length: number): string | Buffer {
    this.offset = start;
    const key = this.textOrBytes(length);
    if (typeof key === 'string' && key.length === length) cacheKey(this.view, start, key);
    return key;
  }

  private isAscii(start: number, end: number): boolean {
    const { view } = this;
    let bits = 0;
    let at = start;
    for (; at + 4 <= end; at += 4) bits |= view.getInt32(at, true);
    for (; at < end; at++) bits |= view.getUint8(at);
    return (bits & 0x8080_8080) === 0;
  }

  /** Making a string is a call into C++, so one is made for the region ahead and the rest are sliced from it. */
  private ascii(start: number, end: number): string {
    if (start === end) return '';
    if (start < this.regionStart || end > this.regionStart + this.region.length) {
      this.regionStart = start;
      this.region = this.slab.bytes.toString('latin1', start, this.end - start > SMALL_REGION ? end : this.end);
    }
    return this.region.slice(start - this.regionStart, end - this.regionStart);
  }
}

let scratch: Slab | undefined;

/** Runs `read`, which must keep no view. Short input is copied to a scratch slab, which is quicker than wrapping it. */
export function decodeWith<T>(read: (reader: ByteReader) => T, bytes: Uint8Array): T {
  if (!(bytes instanceof Uint8Array)) throw mismatch('a Uint8Array', bytes);
  if (bytes.length > SMALL_REGION) return read(ByteReader.of(bytes));
  scratch ??= Slab.allocate(SMALL_REGION, new Pool());
  scratch.bytes.set(bytes);
  return read(new ByteReader(scratch, 0, bytes.length));
}
