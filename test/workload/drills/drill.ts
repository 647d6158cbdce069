import { scratchFile, startCommand } from '../../support/program.js';
import { merge, outputsOf } from '../scale/shards.js';
import { unique } from '../scenarios.js';

export const MODES = ['one thread', 'threads', 'shards'] as const;

/** Starts a workload from the command line, in one of the three ways to run it. A busy machine may make it late. */
export function startDrill(spec, mode: (typeof MODES)[number]) {
  const patient = { interval: '250ms', ...spec, expect: { generatorLagBelow: 'forever', ...spec.expect } };
  const args = ['run', scratchFile('drill.json', JSON.stringify(patient))];
  const runId = unique();
  const programs =
    mode === 'shards'
      ? [1, 2].map((shard) => startCommand([...args, '--run-id', runId, '--shard', `${shard}/2`]))
      : [startCommand([...args, '--json', '--threads', mode === 'threads' ? 2 : 1])];
  const ended = outputsOf(programs).then((outputs) => {
    if (mode === 'shards') return merge(outputs);
    const [{ code, stdout, stderr }] = outputs;
    if (stdout === '') throw new Error(stderr);
    return { code, text: stderr, run: JSON.parse(stdout).runs[0] };
  });
  return {
    ended,
    programs,
    /** Resolves once messages are getting through. */
    flowing: () => Promise.any(programs.map(({ printed }) => printed(/consumed +[1-9]/))),
    signal(name) {
      for (const { child } of programs) child.kill(name);
    },
  };
}

/** A run's gaps, in epoch milliseconds. */
export const gapsOf = ({ startedAt, service }) =>
  service.gaps.map(({ fromMs, toMs }) => [Date.parse(startedAt) + fromMs, Date.parse(startedAt) + toMs]);

/** How much of the time from `from` to `to` the spans cover. They may overlap. */
export function covered(spans, from, to) {
  let [total, reached] = [0, from];
  for (const [start, end] of spans.toSorted(([a], [b]) => a - b)) {
    total += Math.max(0, Math.min(end, to) - Math.max(start, reached));
    reached = Math.max(reached, end);
  }
  return total;
}
