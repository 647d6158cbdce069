import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, it } from 'vitest';

it('the fuzzer gets through a round of a codec, a reader, the broker and the client', async () => {
  const targets = ['broker-0-9-1', 'broker-1.0', 'client-0-9-1', 'client-1.0', 'reader-1.0', 'tables-0-9-1'];
  const flags = ['--seed', '1', '--inputs', '46200', '--target', ...targets];
  const { stdout } = await promisify(execFile)(process.execPath, ['scripts/fuzz.js', ...flags]);
  for (const target of targets) expect(stdout).toMatch(new RegExp(`^${target} +[1-9]`, 'm'));
}, 120_000);
