/** Standard output, with a promise that the bytes have really been taken. */
import { fdatasync, fstatSync, writeFile } from 'node:fs';
import { isatty } from 'node:tty';
import { promisify } from 'node:util';

const STDOUT = 1;

/** A terminal would obey the control characters in a body. The escapes are also valid inside JSON's strings. */
function harmless(bytes: Buffer): string {
  return bytes
    .toString()
    .replace(/[^\P{Cc}\n\t]/gu, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

export function openOutput(): (bytes: Buffer) => Promise<void> {
  const kind = fstatSync(STDOUT);
  const isTerminal = isatty(STDOUT);
  if (isTerminal || kind.isFIFO() || kind.isSocket()) {
    // The write's own callback hears of the error.
    process.stdout.removeAllListeners('error').on('error', () => {});
    return (bytes) =>
      new Promise((resolve, reject) => {
        process.stdout.write(isTerminal ? harmless(bytes) : bytes, (error) => (error ? reject(error) : resolve()));
      });
  }
  // `process.stdout` would take a short write to a full disk for a whole one.
  return async (bytes) => {
    await promisify(writeFile)(STDOUT, bytes);
    if (kind.isFile()) await promisify(fdatasync)(STDOUT);
  };
}
