import { AmqpError } from '../../index.js';
import { formatRate } from '../result/format.js';
import { sum, worstOf } from '../result/helpers.js';
import type { Ramp, RampStep, Result, RunResult } from '../result/schema.js';
import { toResult } from '../result/summarize.js';
import { type RunOptions, runWorkloads } from '../run.js';
import { WorkloadError } from '../spec/error.js';
import { flowsOf, hasConsumers, subscribersOf } from '../spec/flows.js';
import { resolveWorkload } from '../spec/resolve.js';
import type { Flow, Workload } from '../spec/schema.js';
import { countCopies, isNamedForRun } from '../spec/topology.js';
import { millis } from '../spec/units.js';
import { type Range, search } from './search.js';
import { judgeStep, lostMessages, whyInvalid } from './step.js';

/** Rates are messages a second, over all copies and over all the flows that are scaled. */
export interface RampOptions extends Omit<RunOptions, 'runId'> {
  /** By default the workload's rate, or else 1,000. */
  from?: number;
  to?: number;
  /** The one flow to scale, while the others keep their rates. By default all are scaled, in proportion. */
  flow?: string | undefined;
  /** A share: 0.02 by default. */
  precision?: number;
  onStep?(step: RampStep, workload: Workload, run: RunResult): void;
}

const HIGHEST_RATE = 1e9;
const SHORTEST_STEP_MS = 500;
const LONGEST_WARMUP_MS = 2000;
const INTERVALS_IN_A_STEP = 20;
/** Fewer cannot show a trend. */
const FEWEST_MESSAGES = 30;

const copiesOf = ({ topology }: Flow) => (topology.spread ? 1 : countCopies(topology));
const rateOf = (flow: Flow) =>
  typeof flow.publishers.rate === 'number' ? flow.publishers.rate * copiesOf(flow) : 1000;

const scaledFlows = (workload: Workload, only: string | undefined) =>
  flowsOf(workload).filter(({ name, publishers }) => (only === undefined ? publishers.count > 0 : name === only));

function rangeOf(workload: Workload, { from, to = HIGHEST_RATE, precision = 0.02, flow }: RampOptions): Range {
  const { pattern, runFor } = workload;
  const scaled = scaledFlows(workload, flow);
  const floor = Number(((FEWEST_MESSAGES * 1000) / millis(runFor)).toPrecision(2));
  const own = sum(scaled, rateOf);
  const range = { from: from ?? Math.min(to, Math.max(floor, own)), to, floor, precision };
  const refusals: [boolean, string][] = [
    [flow !== undefined && scaled.length === 0, `no flow is called "${flow}"`],
    [
      !scaled.some((one) => one.publishers.count > 0 && hasConsumers(one)),
      'a ramp needs both publishers and consumers',
    ],
    [
      workload.flows !== undefined &&
        flowsOf(workload).some(
          ({ name, publishers }) => publishers.count > 0 && publishers.rate === 'unlimited' && name !== flow,
        ),
      'give each flow a rate, so that they can be kept in proportion',
    ],
    [pattern === 'backlog', 'a ramp looks for the rate at which no backlog grows, so its pattern cannot be backlog'],
    [
      scaled.some(({ publishers }) => Array.isArray(publishers.rate)),
      'a ramp sets the rate itself: give one rate to start from, or none',
    ],
    [
      subscribersOf(workload).some(({ messages, consumers }) => messages ?? consumers.messages),
      'a step lasts for a time, not a count of messages',
    ],
    [
      runFor === 'forever' || millis(runFor) < SHORTEST_STEP_MS,
      `a step must last from 500ms up, and end: not ${runFor}`,
    ],
    [!(range.from <= to), `the ramp cannot start at ${formatRate(range.from)} and end at ${formatRate(to)}`],
    [range.from < floor, `a step of ${runFor} needs at least ${formatRate(floor)}: start higher, or make it longer`],
    [!(precision >= 0.001 && precision <= 1), 'the precision must be from 0.1% to 100%'],
  ];
  const refusal = refusals.find(([wrong]) => wrong);
  if (refusal) throw new WorkloadError(`${workload.name}: ${refusal[1]}`);
  return range;
}

function stepAt(workload: Workload, rate: number, only: string | undefined): Workload {
  const { flows, warmup, interval, runFor, drainFor } = workload;
  const stepMs = millis(runFor);
  const scaled = scaledFlows(workload, only);
  const inAll = sum(scaled, rateOf);
  const atStep = <One extends Flow>(flow: One): One => {
    if (!scaled.some(({ name }) => name === flow.name)) return flow;
    // This objective is for the rate that the ramp finds.
    const open = <Owner extends Pick<Flow, 'expect'>>(owner: Owner) => ({
      ...owner,
      expect: { ...owner.expect, throughputAtLeast: undefined },
    });
    const publishers = { ...flow.publishers, rate: (rate * (rateOf(flow) / inAll)) / copiesOf(flow) };
    return { ...open(flow), publishers, subscribers: flow.subscribers?.map(open) };
  };
  const removed = subscribersOf(workload).every(({ topology }) => isNamedForRun(topology.queue) && !topology.keep);
  return resolveWorkload({
    ...(flows ? { ...workload, flows: flows.map(atStep) } : atStep(workload)),
    // New connections and a new queue are slow at first, at any rate.
    warmup: millis(warmup) > 0 ? warmup : `${Math.round(Math.min(LONGEST_WARMUP_MS, stepMs / 5))}ms`,
    interval: millis(interval) * INTERVALS_IN_A_STEP <= stepMs ? interval : `${stepMs / INTERVALS_IN_A_STEP}ms`,
    // A queue that outlives the step must be empty for the next.
    drainFor: removed ? drainFor : 'forever',
  });
}

interface Ending {
  held?: RampStep;
  failed?: RampStep;
  /** Why the search was cut short. */
  cut?: string;
  lost: boolean;
}

export function conclude({ expect }: Pick<Workload, 'expect'>, ending: Ending): Omit<Ramp, 'name' | 'steps'> {
  const { held, failed, cut, lost } = ending;
  const ceiling = cut !== undefined ? 'unfinished' : ((failed?.outcome ?? 'range') as Ramp['ceiling']);
  const exact = ceiling === 'backlog' || ceiling === 'consumers' || ceiling === 'objective';
  const wanted = expect.throughputAtLeast;
  const enough = held !== undefined && held.rate >= (wanted ?? 0);
  const sentences = [
    held
      ? `${exact ? 'The highest rate that held is' : 'The limit is at least'} ${formatRate(held.rate)}.`
      : 'No rate held.',
    failed && `${formatRate(failed.rate)} did not hold. ${failed.text}`,
    ceiling === 'generator' && "That ceiling is the generator's, not the broker's: use more threads or machines.",
    ceiling === 'range' && 'No higher rate was to be tried.',
    cut && `The ramp did not finish. ${cut}`,
    wanted !== undefined && `The objective of ${formatRate(wanted)} was ${enough ? 'met' : 'not reached'}.`,
    lost && 'Messages were lost on the way.',
  ];
  const broken = cut !== undefined;
  const verdict = lost ? 'failed' : broken ? 'invalid' : enough ? 'passed' : exact ? 'failed' : 'invalid';
  return { verdict, ...(held && { rate: held.rate }), ceiling, text: sentences.filter(Boolean).join(' ') };
}

/** The rate at which each of the scaled flows has the throughput that it asks for. */
function goalOf(workload: Workload, only: string | undefined): number | undefined {
  const scaled = scaledFlows(workload, only);
  const goals = scaled.flatMap((flow) => {
    const wanted = flow.expect.throughputAtLeast;
    return wanted === undefined ? [] : wanted * (sum(scaled, rateOf) / rateOf(flow));
  });
  return goals.length > 0 ? Math.max(...goals) : undefined;
}

/** Adds the run of each step to `runs`. */
async function rampOne(workload: Workload, options: RampOptions, runs: RunResult[]): Promise<Ramp> {
  const { from: _from, to: _to, precision: _precision, flow, onStep, ...runOptions } = options;
  const first = runs.length;
  const steps: RampStep[] = [];
  let cut: string | undefined;
  const { held, failed } = await search(rangeOf(workload, options), async (rate) => {
    let run: RunResult;
    try {
      [run] = (await runWorkloads([stepAt(workload, rate, flow)], runOptions)).runs as [RunResult];
    } catch (error) {
      // A broker that the load has brought down must not take the earlier steps with it.
      if (runs.length === 0 || !(error instanceof AmqpError || error instanceof WorkloadError)) throw error;
      cut = error.message;
      return undefined;
    }
    runs.push(run);
    cut = options.signal?.aborted ? 'It was stopped by request.' : whyInvalid(run);
    if (cut !== undefined) return undefined;
    const trial = judgeStep(run, runs.length - 1, rate, flow);
    steps.push(trial.step);
    onStep?.(trial.step, run.workload, run);
    return trial;
  });
  const ending = { held: held?.step, failed: failed?.step, cut };
  return {
    name: workload.name,
    ...(flow !== undefined && { flow }),
    ...conclude(
      { expect: { ...workload.expect, throughputAtLeast: goalOf(workload, flow) } },
      { ...ending, lost: runs.slice(first).some(lostMessages) },
    ),
    steps,
  };
}

/** Finds, for each workload in turn, the highest rate at which its objectives hold and no backlog grows. */
export async function runRamp(workloads: readonly Workload[], options: RampOptions = {}): Promise<Result> {
  for (const workload of workloads) rangeOf(workload, options);
  const runs: RunResult[] = [];
  const ramps: Ramp[] = [];
  for (const workload of workloads) {
    ramps.push(await rampOne(workload, options, runs));
    if (options.signal?.aborted) break;
  }
  const skipped = workloads.length - ramps.length;
  const verdict = skipped > 0 ? 'invalid' : worstOf(ramps.map((ramp) => ramp.verdict));
  return { ...toResult(runs), verdict, ramps, ...(skipped > 0 && { skipped }) };
}
