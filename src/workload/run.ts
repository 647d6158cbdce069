import { bodyFiles, readBodyFile } from './engine/bodies.js';
import { readCapture } from './engine/capture.js';
import { newRunId, type PartOptions, runPart } from './engine/part.js';
import { withManagement } from './management/watch.js';
import type { Part, Result, RunResult } from './result/schema.js';
import { summarize, toResult } from './result/summarize.js';
import { flowsOf } from './spec/flows.js';
import { resolveSuite } from './spec/resolve.js';
import type { SuiteSpec, Workload } from './spec/schema.js';

export interface RunOptions extends Pick<PartOptions, 'signal' | 'hurry' | 'onStart' | 'onInterval' | 'trace'> {
  /** Goes into the names of what the run declares, and into every message. */
  runId?: string;
  /** Called with each variation's result as it ends. */
  onRun?(run: RunResult): void;
  /** Runs the parts of one workload. By default there is one, on this thread. */
  execute?(workload: Workload, options: PartOptions): Promise<Part[]>;
}

/** Gives a workload that names no broker an embedded one, on a thread of its own. */
export async function withBroker<Value>(
  workload: Workload,
  use: (workload: Workload, embedded: boolean) => Promise<Value>,
): Promise<Value> {
  if (workload.broker !== undefined) return use(workload, false);
  const { startBrokerThread } = await import('../broker/index.js');
  const broker = await startBrokerThread();
  try {
    return await use({ ...workload, broker: broker.url }, true);
  } finally {
    await broker.close();
  }
}

export const onThisThread = async (workload: Workload, options: PartOptions): Promise<Part[]> => [
  await runPart(workload, options),
];

/** Runs resolved workloads in turn. After an interrupt, the rest are skipped. */
export async function runWorkloads(workloads: readonly Workload[], options: RunOptions = {}): Promise<Result> {
  const { runId = newRunId(), execute = onThisThread, onRun, ...partOptions } = options;
  // The last variation's missing file should not wait an hour to be found.
  for (const { publishers } of [...new Set(workloads)].flatMap(flowsOf)) {
    for (const { file } of bodyFiles(publishers)) readBodyFile(file);
    if (publishers.replay !== undefined) readCapture(publishers.replay);
  }
  const runs: RunResult[] = [];
  for (const [index, workload] of workloads.entries()) {
    const parts = await withBroker(workload, (reachable, embedded) =>
      withManagement(execute)(reachable, {
        ...partOptions,
        embedded,
        runId: workloads.length > 1 ? `${runId}-${index + 1}` : runId,
      }),
    );
    const run = summarize(parts);
    // The embedded broker's port is chance, and no setting of the run.
    if (workload.broker === undefined) delete run.workload.broker;
    runs.push(run);
    onRun?.(run);
    if (options.signal?.aborted) break;
  }
  return toResult(runs, workloads.length);
}

/** Runs a workload, or each of its variations. It rejects with a `WorkloadError` before connecting if the spec is wrong. */
export async function runWorkload(spec: SuiteSpec = {}, options?: RunOptions): Promise<Result> {
  return runWorkloads(resolveSuite(spec), options);
}
