export { type CompareOptions, type Comparison, compareResults, type NamedResult } from './compare/compare.js';
export { type PartOptions, type RunStart, runPart } from './engine/part.js';
export { type MetricsOptions, type MetricsServer, serveMetrics } from './live/metrics.js';
export { addHistograms, decodeHistogram } from './measure/histogram.js';
export { fromPerfTest } from './perftest/index.js';
export { type RampOptions, runRamp } from './ramp/ramp.js';
export { type ReportFormat, renderComparison, renderReport } from './report/render.js';
export { loadResult, parseResult, saveResult } from './report/store.js';
export type {
  BrokerNode,
  Churn,
  Evidence,
  Figures,
  FlowResult,
  Gap,
  Histograms,
  Hold,
  Interval,
  LatencyKind,
  Limiter,
  LiveInterval,
  MessageCounts,
  Outage,
  Part,
  Percentiles,
  Ramp,
  RampStep,
  Receipts,
  Result,
  RunResult,
  Service,
  Shard,
  Silence,
  SourceEnd,
  Span,
  Stop,
  SubscriberResult,
  Verdict,
} from './result/schema.js';
export { summarize, toResult } from './result/summarize.js';
export { formatInterval, formatResult, formatRun } from './result/text.js';
export { type RunOptions, runWorkload, runWorkloads } from './run.js';
export { mergeRecords, type ShardRecord } from './scale/merge.js';
export { runShard, ShardError, type ShardOptions } from './scale/shard.js';
export { onThreads } from './scale/threads.js';
export { TopologyBuilder, topology } from './spec/builder.js';
export { type Problem, WorkloadError } from './spec/error.js';
export { formatWorkloads, loadWorkloads, parseWorkloads } from './spec/file.js';
export { workloadJsonSchema } from './spec/json-schema.js';
export { resolveSuite, resolveWorkload } from './spec/resolve.js';
export type { SuiteSpec, Topology, TopologySpec, Workload, WorkloadSpec } from './spec/schema.js';
