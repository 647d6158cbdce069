import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { type Command, InvalidArgumentError, Option } from 'commander';
import type { Shard } from '../workload/result/schema.js';
import type { RunOptions } from '../workload/run.js';
import type { Workload } from '../workload/spec/schema.js';
import { EXIT, onInterrupt, reportError, UsageError } from './exit.js';
import { type MetricsFlags, startMetrics } from './metrics.js';
import { wholeNumber } from './options.js';

export const MOST_THREADS = 256;
const MOST_SHARDS = 1000;

export interface ScaleFlags {
  threads?: number;
  shard?: Shard;
  runId?: string;
  startAt?: number;
}

type ShardFlags = ScaleFlags & MetricsFlags & { out?: string; plain?: boolean };

function parseShard(text: string): Shard {
  const [number = 0, count = 0] = /^(\d+)\/(\d+)$/.exec(text.trim())?.slice(1).map(Number) ?? [];
  if (number >= 1 && number <= count && count <= MOST_SHARDS) return { index: number - 1, count };
  throw new InvalidArgumentError(`Use i/n, such as 2/4, with i from 1 to n and n at most ${MOST_SHARDS}.`);
}

function parseRunId(text: string): string {
  if (/^[\w.-]{1,64}$/.test(text)) return text;
  throw new InvalidArgumentError('It goes into the names of queues: use up to 64 letters, digits, dots and dashes.');
}

/** A time without a zone is refused, since machines may differ in theirs. */
function parseStart(text: string): number {
  if (/^\d{10}$/.test(text)) return Number(text) * 1000;
  if (/^\d{13}$/.test(text)) return Number(text);
  const time = /^\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:?\d\d)$/i.test(text) ? Date.parse(text) : Number.NaN;
  if (!Number.isNaN(time)) return time;
  throw new InvalidArgumentError('Use a time with its zone, such as 2030-01-31T14:00:00Z, or seconds since 1970.');
}

export const threadsOption = (): Option =>
  new Option('--threads <n>', 'spread the connections over this many threads (default: 1)')
    .argParser(wholeNumber(1, MOST_THREADS))
    .conflicts('trace');

export const addScaleOptions = (command: Command): Command =>
  command
    .addOption(threadsOption())
    .addOption(
      new Option('--shard <i/n>', "run one machine's share, and print it for `amqpwire merge`")
        .argParser(parseShard)
        .conflicts('trace'),
    )
    .option('--run-id <id>', "what a run's shards share (default: a random one)", parseRunId)
    .option('--start-at <time>', 'when the shards start (default: once all are ready)', parseStart);

/** How `--threads` has a workload run. Undefined means on this thread. */
export async function executeOn(threads = 1): Promise<RunOptions['execute']> {
  return threads === 1 ? undefined : (await import('../workload/scale/threads.js')).onThreads(threads);
}

async function keep(line: string, file: string): Promise<void> {
  try {
    await writeFile(file, line, { flag: 'wx' });
  } catch (cause) {
    throw new UsageError(`cannot write ${file}: ${(cause as Error).message}`, { cause });
  }
}

/** Standard output gets a line of JSON for each workload, and nothing else. The verdict is for `merge` to give. */
export async function runAsShard(workloads: Workload[], shard: Shard, flags: ShardFlags): Promise<void> {
  const { runId, threads, startAt, out } = flags;
  if (runId === undefined) throw new UsageError('--shard needs --run-id, the same on every shard');
  if (workloads.some(({ broker }) => broker === undefined))
    throw new UsageError('--shard needs a broker that every shard reaches: give --url');
  const { runShard, ShardError } = await import('../workload/scale/shard.js');
  const { formatRecord } = await import('../workload/scale/merge.js');
  const { invalidates } = await import('../workload/result/helpers.js');
  const { openView } = await import('../workload/live/view.js');
  if (out !== undefined) await (await import('../workload/report/store.js')).prepareDirectory(out);

  const metrics = await startMetrics(flags);
  const view = openView(process.stderr, { plain: flags.plain });
  const interrupts = onInterrupt();
  const name = `Shard ${shard.index + 1}/${shard.count}`;
  if (metrics) view.say(`Metrics are at ${metrics.url}`);
  try {
    for (const [index, workload] of workloads.entries()) {
      const id = workloads.length > 1 ? `${runId}-${index + 1}` : runId;
      view.say(`${name} of the run ${id} is waiting for the others.`);
      const parts = await runShard(workload, {
        ...interrupts,
        runId: id,
        shard,
        threads,
        startAt: index === 0 ? startAt : undefined,
        onStart: view.onStart,
        onInterval(interval, shown) {
          for (const listener of [view, metrics]) listener?.onInterval(interval, shown);
        },
      });
      view.close();
      const invalidated = parts.find(({ stop }) => invalidates(stop))?.stop;
      view.say(`${name} has ended. ${invalidated?.detail ?? 'Give what every shard printed to `amqpwire merge`.'}`);
      const line = formatRecord({ runId, run: { index, count: workloads.length }, parts });
      await new Promise((written) => process.stdout.write(line, written));
      if (out !== undefined) await keep(line, join(out, `${id}-shard-${shard.index + 1}-of-${shard.count}.json`));
      if (invalidated) process.exitCode = EXIT.invalid;
      if (invalidated || interrupts.signal.aborted || parts.some(({ stop }) => stop.reason === 'interrupted')) break;
    }
  } catch (error) {
    if (!(error instanceof ShardError)) throw error;
    reportError(new UsageError(error.message));
    process.exitCode = EXIT.invalid;
  } finally {
    view.close();
    await metrics?.close();
  }
}
