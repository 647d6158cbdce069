import { plural } from '../result/format.js';
import { sum } from '../result/helpers.js';
import { headlineKind } from '../result/readings.js';
import type { Result, Verdict } from '../result/schema.js';
import { WorkloadError } from '../spec/error.js';
import { hasConsumers } from '../spec/flows.js';
import { type Change, changeBetween, geometricMean } from './statistics.js';
import {
  differingSettings,
  type Figure,
  leftOutOf,
  memberVariations,
  type SettingDifference,
  samplesOf,
  type Variation,
  validRuns,
  variationsOf,
} from './variations.js';

export interface CompareOptions {
  /** A share. A figure that is worse by more than this, and not by noise, fails the comparison. */
  threshold?: number;
  figures?: readonly Figure[];
}

export interface Difference extends Partial<Change> {
  figure: Figure;
  /** Geometric means of the valid runs: messages a second, or microseconds. */
  baseline?: number;
  candidate?: number;
  /** `untested`: a side ran once, so its noise is unknown. */
  finding: 'better' | 'worse' | 'noise' | 'untested' | 'incomparable';
  regression: boolean;
}

/** `leftOut` is the share of the due messages that never arrived. */
type Side = { label: string; runs: number; lost: number; leftOut: number };

export interface Pair {
  baseline: Side;
  candidate: Side;
  /** Whether both sides ran at a set rate. */
  paced: boolean;
  differences: Difference[];
  settings: SettingDifference[];
  notes: string[];
}

export interface Comparison {
  format: 1;
  /** Failed: a regression. Invalid: something that should have been compared could not be. */
  verdict: Verdict;
  threshold?: number;
  pairs: Pair[];
  /** Variations with no counterpart. */
  unmatched: string[];
}

const DEFAULT_FIGURES: Figure[] = ['throughput', 'p50', 'p99'];

/** The share of the messages that lie beyond each percentile. If more never arrived, the percentile is infinite. */
const TAILS = { p50: 0.5, p99: 0.01, p999: 0.001, max: 0 };
const TOLERATED_RISE = 0.01;

/** Why a figure means different things on the two sides. */
function obstacle(figure: Figure, baseline: Variation, candidate: Variation): string | undefined {
  const [a, b] = [baseline.runs[0], candidate.runs[0]];
  if (!baseline.ramp !== !candidate.ramp) return 'A ramp can be compared only with another ramp.';
  if (figure === 'throughput') {
    const alike = hasConsumers(a.workload) === hasConsumers(b.workload);
    return alike ? undefined : 'Only one side has consumers.';
  }
  if (headlineKind(a.workload) !== headlineKind(b.workload)) return 'The two sides measure different latencies.';
  if (!a.latencyComparable || !b.latencyComparable)
    return 'Latency is compared only between runs at a set rate: otherwise it is mostly time spent in a backlog.';
  if (Math.max(leftOutOf(baseline), leftOutOf(candidate)) <= TAILS[figure]) return undefined;
  return 'A percentile is not compared if too many messages never arrived for it to exist.';
}

function* caveats(variation: Variation): Generator<string> {
  const { label, runs, ramp } = variation;
  const invalid = runs.length - validRuns(variation).length;
  if (ramp) {
    if (samplesOf(variation, 'throughput').length === 0) yield `${label}: the ramp did not find the broker's limit.`;
    return;
  }
  if (invalid > 0) yield `${label}: ${plural(invalid, 'invalid run')} left out.`;
  if (validRuns(variation).some(({ limiter }) => limiter.kind === 'generator'))
    yield `${label}: the generator was the limit, so its throughput is not the broker's.`;
  if (runs.some(({ stop }) => stop.reason === 'interrupted')) yield `${label}: a run was stopped by request.`;
}

const sideOf = (variation: Variation): Side => ({
  label: variation.label,
  runs: variation.ramp ? 1 : validRuns(variation).length,
  lost: sum(variation.runs, (run) => sum([run.messages, run.mirror, run.replies], (receipts) => receipts?.lost ?? 0)),
  leftOut: leftOutOf(variation),
});

function comparePair(baseline: Variation, candidate: Variation, options: CompareOptions): Pair {
  const { threshold = Number.POSITIVE_INFINITY, figures = DEFAULT_FIGURES } = options;
  const notes = new Set([...caveats(baseline), ...caveats(candidate)]);
  const wanted = baseline.ramp && candidate.ramp ? figures.filter((figure) => figure === 'throughput') : figures;
  const differences = wanted.map((figure): Difference => {
    const [before, after] = [samplesOf(baseline, figure), samplesOf(candidate, figure)];
    const mean = (values: number[]) => (values.length > 0 ? geometricMean(values) : undefined);
    const means = { figure, baseline: mean(before), candidate: mean(after) };
    const why = obstacle(figure, baseline, candidate);
    if (why) notes.add(why);
    if (why || before.length === 0 || after.length === 0)
      return { ...means, finding: 'incomparable', regression: false };

    const { change, interval } = changeBetween(before, after);
    const harm = figure === 'throughput' ? -change : change;
    const noise = interval !== undefined && interval[0] <= 0 && interval[1] >= 0;
    if (!interval && !baseline.ramp) notes.add('One run cannot tell a difference from noise: use run --repeat 5.');
    if (noise && harm > threshold) notes.add('The noise is larger than the threshold: repeat more, or run for longer.');
    const finding = !interval ? 'untested' : noise ? 'noise' : harm > 0 ? 'worse' : 'better';
    return { ...means, change, interval, finding, regression: !noise && harm > threshold };
  });
  const settings = differingSettings(baseline, candidate);
  const paced = baseline.runs[0].latencyComparable && candidate.runs[0].latencyComparable;
  return { baseline: sideOf(baseline), candidate: sideOf(candidate), paced, differences, settings, notes: [...notes] };
}

/** Whether the candidate loses more messages in a run than the baseline does. */
export const losesMore = ({ baseline, candidate }: Pair): boolean =>
  candidate.lost / Math.max(1, candidate.runs) > baseline.lost / Math.max(1, baseline.runs);

/** Whether over 1% more of the candidate's due messages never arrived. Flat out, that is only the size of the backlog. */
export const deliversLess = ({ baseline, candidate, paced }: Pair): boolean =>
  paced && candidate.leftOut - baseline.leftOut > TOLERATED_RISE;

/** Within one result, each variation is set against the first. Across results, against its namesake in the first. */
function pairUp([first = [], ...others]: Variation[][]): {
  pairs: (readonly [Variation, Variation])[];
  unmatched: string[];
} {
  const [head, ...rest] = first as [Variation, ...Variation[]];
  if (others.length === 0) return { pairs: rest.map((one) => [head, one] as const), unmatched: [] };
  const pairs: (readonly [Variation, Variation])[] = [];
  const unmatched = new Set<string>();
  for (const candidates of others) {
    const unused = new Set(first);
    for (const candidate of candidates) {
      const baseline = rest.length === 0 ? head : first.find(({ name }) => name === candidate.name);
      if (baseline) pairs.push([baseline, candidate]);
      else unmatched.add(candidate.label);
      unused.delete(baseline as Variation);
    }
    for (const { label } of unused) unmatched.add(label);
  }
  return { pairs, unmatched: [...unmatched] };
}

/** After each pair come its flows and subscribers, matched by name. */
function withMembers({ pairs, unmatched }: ReturnType<typeof pairUp>): ReturnType<typeof pairUp> {
  const alone = new Set<string>(unmatched);
  const all = pairs.flatMap((pair) => {
    const [before, after] = pair.map(memberVariations) as [Variation[], Variation[]];
    const unused = new Map(before.map((one) => [one.name, one]));
    const members = after.flatMap((candidate) => {
      const baseline = unused.get(candidate.name);
      unused.delete(candidate.name);
      if (!baseline) alone.add(candidate.label);
      return baseline ? [[baseline, candidate] as const] : [];
    });
    for (const { label } of unused.values()) alone.add(label);
    return [pair, ...members];
  });
  return { pairs: all, unmatched: [...alone] };
}

export interface NamedResult {
  /** What to call it, such as its file's name. */
  label: string;
  result: Result;
}

export const variationsIn = (results: readonly NamedResult[]): Variation[][] =>
  results.map(({ result, label }) => variationsOf(result, results.length > 1 ? label : undefined));

/** Sets results side by side. The first is the baseline. */
export function compareResults(results: readonly NamedResult[], options: CompareOptions = {}): Comparison {
  const variations = variationsIn(results);
  if (variations.flat().length < 2) {
    throw new WorkloadError('there is nothing to compare: give two results, or one with several variations');
  }
  const { threshold } = options;
  const matched = withMembers(pairUp(variations));
  const pairs = matched.pairs.map(([baseline, candidate]) => comparePair(baseline, candidate, options));
  const gated = threshold !== undefined;
  const regressed =
    gated &&
    pairs.some((pair) => losesMore(pair) || deliversLess(pair) || pair.differences.some((one) => one.regression));
  const blind =
    pairs.length === 0 ||
    (gated && matched.unmatched.length > 0) ||
    pairs.some(({ differences }) => differences.every(({ finding }) => finding === 'incomparable'));
  const verdict = regressed ? 'failed' : blind ? 'invalid' : 'passed';
  return { format: 1, verdict, threshold, pairs, unmatched: matched.unmatched };
}

/** A result's variations against its first, if it has several. */
export const innerComparison = (result: Result): Comparison | undefined =>
  variationsOf(result).length > 1 ? compareResults([{ label: '', result }]) : undefined;
