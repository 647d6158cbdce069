import { command, scratchFile, startCommand } from '../../support/program.js';
import { unique } from '../scenarios.js';

/** A run whose shards are processes. A busy machine may make them late, which these tests are not about. */
export function sharded(spec, count, ...flags) {
  const runId = unique();
  const file = scratchFile('load.json', JSON.stringify({ ...spec, expect: { generatorLagBelow: 'forever' } }));
  const start = (number, more = [], env = {}) =>
    startCommand(['run', file, '--shard', `${number}/${count}`, '--run-id', runId, ...flags, ...more], { env });
  const startAll = () => Array.from({ length: count }, (_, index) => start(index + 1));
  return { runId, start, startAll };
}

export const outputsOf = (shards) => Promise.all(shards.map(({ ended }) => ended));

/** Pipes the shards' whole logs into `merge`. */
export async function merge(outputs) {
  const input = outputs.map(({ stdout, stderr }) => stderr + stdout).join('');
  const { code, stdout, stderr } = await command(['merge', '--json'], { input });
  if (stdout === '') throw new Error(`${stderr}${outputs.map((output) => output.stderr).join('')}`);
  const { runs } = JSON.parse(stdout);
  return { code, text: stderr, runs, run: runs[0] };
}
