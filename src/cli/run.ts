import { Command } from 'commander';
import type { MetricsOptions } from '../workload/live/metrics.js';
import type { View } from '../workload/live/view.js';
import type { Result, RunResult } from '../workload/result/schema.js';
import type { RunOptions } from '../workload/run.js';
import type { Workload } from '../workload/spec/schema.js';
import { EXIT, onInterrupt, UsageError } from './exit.js';
import { type MetricsFlags, startMetrics } from './metrics.js';
import { addWorkloadOptions, wholeNumber, workloadsFrom } from './options.js';
import { addScaleOptions, executeOn, runAsShard, type ScaleFlags } from './scale.js';
import { traceIf, traceOption } from './trace.js';

const MOST_REPEATS = 1000;

export interface OutputFlags extends MetricsFlags {
  json?: boolean;
  plain?: boolean;
  trace?: boolean;
  out?: string;
}

/** Listeners in here are called as well as the view and the metrics. */
export interface Presentation extends RunOptions {
  /** Does the running. By default, `runWorkloads`. */
  run?(workloads: readonly Workload[], options: RunOptions, view: View): Promise<Result>;
  /** Leave out each run's heading, interval lines and summary. A terminal still gets the live panel. */
  brief?: boolean;
  /** How to serve the metrics, if the flags ask for them. */
  metrics?: Partial<MetricsOptions>;
}

export const addOutputOptions = (command: Command): Command =>
  command
    .option('--json', 'print the result, and nothing else, on standard output')
    .option('--plain', 'print plain lines, even on a terminal')
    .addOption(traceOption())
    .option('--out <dir>', 'keep the result as a new file in this directory')
    .option('--metrics-port <port>', 'serve Prometheus metrics at /metrics', wholeNumber(0, 65_535))
    .option('--metrics-host <address>', 'where to serve them (default: 127.0.0.1)');

/** Runs workloads with the live view and the metrics, prints and keeps the result, and sets the exit code. */
export async function runAndReport(
  workloads: readonly Workload[],
  flags: OutputFlags,
  presentation: Presentation = {},
): Promise<Result> {
  const { runWorkloads } = await import('../workload/run.js');
  const { toResult } = await import('../workload/result/summarize.js');
  const { openView } = await import('../workload/live/view.js');
  const { prepareDirectory, saveResult } = await import('../workload/report/store.js');
  const { formatConclusion } = await import('../workload/report/conclusion.js');
  const { run = runWorkloads, brief, metrics: served, ...options } = presentation;

  // What can fail does so now, and not after an hour's run.
  if (flags.out !== undefined) await prepareDirectory(flags.out);
  const metrics = await startMetrics(flags, served);
  // With --json, standard output is the result's alone.
  const view = openView(flags.json ? process.stderr : process.stdout, { plain: flags.plain || flags.trace, brief });
  if (metrics) view.say(`Metrics are at ${metrics.url}`);
  const keep = async (result: Result) => {
    if (flags.out !== undefined) view.say(`The result is in ${await saveResult(result, flags.out)}`);
  };

  const finished: RunResult[] = [];
  const listeners: RunOptions[] = [view, metrics ?? {}, options, { onRun: (one) => finished.push(one) }];
  const watched: RunOptions = {
    ...(options.signal ? {} : onInterrupt()),
    trace: traceIf(flags),
    ...options,
    onStart(start) {
      for (const listener of listeners) listener.onStart?.(start);
    },
    onInterval(interval, workload) {
      for (const listener of listeners) listener.onInterval?.(interval, workload);
    },
    onRun(one) {
      for (const listener of listeners) listener.onRun?.(one);
    },
  };
  let result: Result;
  try {
    result = await run(workloads, watched, view);
  } catch (error) {
    if (finished.length > 0) await keep(toResult(finished, Math.max(workloads.length, finished.length + 1)));
    throw error;
  } finally {
    view.close();
    await metrics?.close();
  }

  const conclusion = formatConclusion(result);
  if (conclusion) view.say(conclusion);
  if (flags.json) process.stdout.write(`${JSON.stringify(result, null, 2)}\n`);
  await keep(result);
  process.exitCode = EXIT[result.verdict];
  return result;
}

/** For `--repeat`: a line for each run, in place of its intervals and its summary. */
async function lineByLine(workloads: readonly Workload[], options: RunOptions, view: View): Promise<Result> {
  const { runWorkloads } = await import('../workload/run.js');
  const { formatRunLine } = await import('../workload/result/text.js');
  let count = 0;
  return runWorkloads(workloads, {
    ...options,
    onRun(one) {
      options.onRun?.(one);
      view.say(formatRunLine(one, ++count, workloads.length));
    },
  });
}

type RunFlags = Record<string, unknown> & OutputFlags & ScaleFlags & { dryRun?: boolean; repeat?: number };

async function run(file: string | undefined, flags: RunFlags): Promise<void> {
  const workloads = await workloadsFrom(file, flags);
  if (flags.dryRun) {
    const { formatWorkloads } = await import('../workload/spec/file.js');
    process.stdout.write(formatWorkloads(workloads, flags.json ? 'json' : 'yaml'));
    return;
  }
  // Round by round, so that a machine that drifts treats every variation alike.
  const rounds = Array.from({ length: flags.repeat ?? 1 }, () => workloads).flat();
  if (flags.shard) return runAsShard(rounds, flags.shard, flags);
  if (flags.startAt !== undefined) throw new UsageError('--start-at needs --shard; on one machine, use --shard 1/1');
  const options = { runId: flags.runId, execute: await executeOn(flags.threads) };
  await runAndReport(
    rounds,
    flags,
    rounds.length > workloads.length ? { ...options, brief: true, run: lineByLine } : options,
  );
}

export function runCommand(): Command {
  return addScaleOptions(addOutputOptions(addWorkloadOptions(new Command('run'))))
    .description('put a broker under load, and report rates, latency and the fate of every message')
    .option(
      '--repeat <n>',
      'run every variation this many times, interleaved, with a line for each run',
      wholeNumber(1, MOST_REPEATS),
    )
    .option('--dry-run', 'print the resolved workload, and connect to nothing')
    .action(run);
}
