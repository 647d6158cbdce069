import { isUtf8 } from 'node:buffer';

/** The body as text. Bytes that are not UTF-8 are refused, not replaced. */
export function text(body: Buffer): string {
  const decoded = body.toString();
  if (decoded.includes('\ufffd') && !isUtf8(body)) throw new TypeError('the body is not UTF-8 text');
  return decoded;
}

/** The body as JSON, with or without a byte order mark. `T` is taken on trust. */
export function json<T = unknown>(body: Buffer): T {
  const source = text(body);
  return JSON.parse(source.charCodeAt(0) === 0xfeff ? source.slice(1) : source);
}
