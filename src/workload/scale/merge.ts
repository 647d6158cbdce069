import { z } from 'zod';
import { FORMAT, type Part, partSchema, type Result, type RunResult } from '../result/schema.js';
import { summarize, toResult } from '../result/summarize.js';
import { formatPath, WorkloadError } from '../spec/error.js';

/** A shard's result is one line of JSON that begins like this, so that it can be found in a log. */
const MARK = '{"amqpwireShard":';

const recordSchema = z.object({
  amqpwireShard: z.literal([1, FORMAT]),
  runId: z.string(),
  /** Which of the suite's runs this is, counted from 0, and how many were planned. */
  run: z.object({ index: z.int().min(0), count: z.int().min(1) }),
  /** One for each thread. */
  parts: z.array(partSchema).min(1),
});

export type ShardRecord = Omit<z.infer<typeof recordSchema>, 'amqpwireShard'>;

export const formatRecord = (record: ShardRecord): string =>
  `${JSON.stringify({ amqpwireShard: FORMAT, ...record })}\n`;

/** The record in a line of a log, if it has one. Whatever precedes it, such as a pod's name or a time, is skipped. */
export function parseRecord(line: string, origin: string): ShardRecord | undefined {
  const start = line.indexOf(MARK);
  if (start < 0) return undefined;
  let data: unknown;
  try {
    data = JSON.parse(line.slice(start).trim());
  } catch {
    throw new WorkloadError(`${origin}: this shard's result is cut short or damaged`);
  }
  const { data: record, error } = recordSchema.safeParse(data);
  if (record) return record;
  const [issue] = error.issues.map(({ path, message }) => `${formatPath(path as string[])}: ${message}`);
  throw new WorkloadError(`${origin}: this is not a shard's result that this release can read: ${issue}`);
}

function mergeRun(records: readonly ShardRecord[]): RunResult {
  const [{ parts: threads }] = records as [ShardRecord];
  const shards = (threads[0] as Part).shard.count / threads.length;
  const numbers = records.map(({ parts }) => (parts[0] as Part).shard.index + 1);
  const repeated = numbers.find((number, index) => numbers.indexOf(number) < index);
  if (repeated) throw new WorkloadError(`shard ${repeated}/${shards} was given twice`);

  const parts = records.flatMap((record) => record.parts).sort((a, b) => a.shard.index - b.shard.index);
  let run: RunResult;
  try {
    run = summarize(parts);
  } catch (cause) {
    if (cause instanceof WorkloadError) throw cause;
    throw new WorkloadError(`a shard's ledger or histograms are damaged: ${(cause as Error).message}`, { cause });
  }
  // The verdict counts a part for each thread, and people count machines.
  const missing = Array.from({ length: shards }, (_, index) => index + 1).filter((each) => !numbers.includes(each));
  const evidence = run.evidence.find(({ check }) => check === 'shards');
  if (evidence) evidence.text = `No result from shard ${missing.join(', ')} of ${shards}.`;
  return run;
}

/** Joins the shards' records into one result, with a run for each variation. */
export function mergeRecords(records: readonly ShardRecord[]): Result {
  const [first] = records;
  if (first === undefined) throw new WorkloadError("no shard's result was found: give what `run --shard` printed");
  const stranger = records.find(({ runId }) => runId !== first.runId);
  if (stranger) throw new WorkloadError(`the shards are of different runs: ${first.runId} and ${stranger.runId}`);

  const indexes = [...new Set(records.map(({ run }) => run.index))].sort((a, b) => a - b);
  const runs = indexes.map((index) => mergeRun(records.filter(({ run }) => run.index === index)));
  const last = runs.at(-1) as RunResult;
  if (runs.length < first.run.count && last.stop.reason !== 'interrupted') {
    const text = `Only ${runs.length} of the suite's ${first.run.count} runs have results.`;
    last.evidence.unshift({ check: 'shards', outcome: 'invalid', text });
    last.verdict = 'invalid';
  }
  return toResult(runs, first.run.count);
}
