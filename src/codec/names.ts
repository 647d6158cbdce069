/**
 * Header names and routing keys must be strings, yet a sender can fill them with bytes that are not UTF-8. Such a name
 * is read with each byte above 0x7F as a lone surrogate from U+DC80 to U+DCFF, as Python's `surrogateescape` does.
 * No UTF-8 text holds those, so the name is written back as the same bytes.
 */
import { isUtf8 } from 'node:buffer';

export function nameOf(read: string | Buffer): string {
  if (typeof read === 'string') return read;
  return read.toString('latin1').replace(/[\x80-\xff]/g, (byte) => String.fromCharCode(0xdc00 + byte.charCodeAt(0)));
}

/** The bytes that a name was read from, if they were not UTF-8. Any other name is returned as it is. */
export function contentOfName(name: string): string | Uint8Array {
  if (name.isWellFormed() || /[\x80-\udc7f\udd00-\uffff]/.test(name)) return name;
  const bytes = Buffer.from(name, 'latin1');
  return isUtf8(bytes) ? name : bytes;
}
