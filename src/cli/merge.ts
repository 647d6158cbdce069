import { createReadStream } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { Command } from 'commander';
import type { ShardRecord } from '../workload/scale/merge.js';
import { EXIT, UsageError } from './exit.js';

async function filesAt(path: string): Promise<string[]> {
  if (path === '-' || !(await stat(path)).isDirectory()) return [path];
  const entries = await readdir(path, { withFileTypes: true });
  return entries.filter((entry) => !entry.isDirectory()).map(({ name }) => join(path, name));
}

async function* recordsAt(path: string): AsyncGenerator<ShardRecord> {
  const { parseRecord } = await import('../workload/scale/merge.js');
  try {
    for (const file of await filesAt(path)) {
      const input = file === '-' ? process.stdin : createReadStream(file);
      let number = 0;
      for await (const line of createInterface({ input, crlfDelay: Number.POSITIVE_INFINITY })) {
        const origin = `${file === '-' ? 'standard input' : file}:${++number}`;
        // Windows PowerShell redirects in UTF-16, whose byte order mark reads as two bad bytes.
        if (number === 1 && line.startsWith('\ufffd\ufffd')) throw new UsageError(`${origin}: save it as UTF-8`);
        const record = parseRecord(line, origin);
        if (record) yield record;
      }
    }
  } catch (cause) {
    if (!(cause as NodeJS.ErrnoException).syscall) throw cause;
    throw new UsageError(`cannot read ${path}: ${(cause as Error).message}`, { cause });
  }
}

async function merge(paths: string[], flags: { json?: boolean; out?: string }): Promise<void> {
  if (paths.length === 0 && process.stdin.isTTY) throw new UsageError("name the shards' files, or pipe their logs in");
  const { mergeRecords } = await import('../workload/scale/merge.js');
  const { formatResult } = await import('../workload/result/text.js');
  const { saveResult } = await import('../workload/report/store.js');
  const records: ShardRecord[] = [];
  for (const path of paths.length > 0 ? paths : ['-']) for await (const record of recordsAt(path)) records.push(record);

  const result = mergeRecords(records);
  const words = flags.json ? process.stderr : process.stdout;
  words.write(`${formatResult(result)}\n`);
  if (flags.json) process.stdout.write(`${JSON.stringify(result, null, 2)}\n`);
  if (flags.out !== undefined) words.write(`The result is in ${await saveResult(result, flags.out)}\n`);
  process.exitCode = EXIT[result.verdict];
}

export function mergeCommand(): Command {
  return new Command('merge')
    .description('join the shards of a run into one result: add their histograms and reconcile their ledgers')
    .argument('[paths...]', "files or directories with the shards' output or logs (default: standard input)")
    .option('--json', 'print the result, and nothing else, on standard output')
    .option('--out <dir>', 'keep the result as a new file in this directory')
    .action(merge);
}
