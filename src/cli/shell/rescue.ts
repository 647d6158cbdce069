import { type FileHandle, mkdtemp, open } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Lines } from './lines.js';
import { warn } from './terminal.js';

/** A pipe that has been quiet for this many milliseconds is empty, and closing it loses nothing. */
const PATIENCE = 2000;
const MAX_BYTES = 2 ** 30;

/** Saves the lines that were not confirmed, and what is still in the pipe, to a file that only this user can read. */
export async function rescue(unconfirmed: Iterable<Buffer>, lines: Lines): Promise<void> {
  let file: FileHandle | undefined;
  let size = 0;
  const keep = async (bytes: Buffer): Promise<void> => {
    if (bytes.length === 0) return;
    if (file === undefined) {
      const path = join(await mkdtemp(join(tmpdir(), 'amqpwire-')), 'unsent.jsonl');
      file = await open(path, 'wx', 0o600);
      warn(`keeping what was not confirmed, and the rest of the input, in ${path}`);
    }
    await file.appendFile(bytes);
    size += bytes.length;
  };
  try {
    await keep(Buffer.concat([...unconfirmed].flatMap((line) => [line, Buffer.from('\n')])));
    for await (const chunk of lines.rest(PATIENCE)) {
      await keep(chunk);
      if (size > MAX_BYTES) throw new Error('there is more than 1 GiB of it');
    }
    await file?.datasync();
  } catch (error) {
    warn(`not all of the input could be kept: ${(error as Error).message}`);
  } finally {
    await file?.close();
  }
}
