import { sum } from '../result/helpers.js';
import { headlineKind, headlineSide, leftOut } from '../result/readings.js';
import type { Ramp, Result, RunResult } from '../result/schema.js';
import { brokerName } from '../result/text.js';
import { flatten as flattenMembers, membersOf } from '../result/views.js';

export const FIGURES = ['throughput', 'p50', 'p99', 'p999', 'max'] as const;
export type Figure = (typeof FIGURES)[number];

/** The repeats of one workload in one result, or its ramp. */
export interface Variation {
  name: string;
  label: string;
  tool: Result['tool'];
  runs: [RunResult, ...RunResult[]];
  ramp?: Ramp;
}

export function variationsOf({ runs, ramps, tool }: Result, source?: string): Variation[] {
  const byName = new Map<string, Variation>();
  for (const run of runs) {
    const { name } = run;
    const label = source === undefined ? name : `${name} in ${source}`;
    const known = byName.get(name);
    if (known) known.runs.push(run);
    else byName.set(name, { name, label, tool, runs: [run], ramp: ramps?.find((ramp) => ramp.name === name) });
  }
  return [...byName.values()];
}

/** Each flow and subscriber of a variation, as a variation of its own. A ramp has no figures for them. */
export function memberVariations({ runs, label, tool, ramp }: Variation): Variation[] {
  const byName = new Map<string, Variation>();
  for (const { label: name, run } of ramp ? [] : runs.flatMap((one) => flattenMembers(membersOf(one)))) {
    const known = byName.get(name);
    if (known) known.runs.push(run);
    else byName.set(name, { name, label: `${name} of ${label}`, tool, runs: [run] });
  }
  return [...byName.values()];
}

export const validRuns = ({ runs }: Variation): RunResult[] => runs.filter(({ verdict }) => verdict !== 'invalid');

/** One value from each valid run. A ramp has just one, and only if it found the broker's limit. */
export function samplesOf(variation: Variation, figure: Figure): number[] {
  const { ramp } = variation;
  if (ramp) {
    const found = figure === 'throughput' && ['backlog', 'consumers', 'objective'].includes(ramp.ceiling);
    return found ? [ramp.rate ?? 0] : [];
  }
  return validRuns(variation).flatMap(({ workload, rate, latencyMicros }) => {
    if (figure === 'throughput') return rate[headlineSide(workload)];
    const latency = latencyMicros[headlineKind(workload)];
    return latency?.count ? latency[figure] : [];
  });
}

/** The mean share of messages that the valid runs' percentiles leave out. */
export function leftOutOf(variation: Variation): number {
  const runs = variation.ramp ? [] : validRuns(variation);
  return sum(runs, (run) => leftOut(run)) / Math.max(1, runs.length);
}

function flatten(value: unknown, path: string): [string, string][] {
  if (value === undefined) return [];
  if (typeof value !== 'object' || value === null) return [[path, String(value)]];
  if (Array.isArray(value)) return [[path, JSON.stringify(value)]];
  return Object.entries(value).flatMap(([key, inner]) => flatten(inner, path ? `${path}.${key}` : key));
}

const keyedByName = (list: readonly { name: string }[] = []) => Object.fromEntries(list.map((one) => [one.name, one]));

/** All that could explain a difference: the workload, the broker and the generator. */
function settingsOf({ runs: [run], tool, ramp }: Variation): Map<string, string> {
  const settings = new Map(
    flatten(
      {
        ...run.workload,
        name: undefined,
        // Each of these is compared in a pair of its own, but for a ramp's.
        flows: ramp && keyedByName(run.workload.flows),
        subscribers: ramp && keyedByName(run.workload.subscribers),
        protocol: run.protocol === run.consumerProtocol ? run.protocol : `${run.protocol} to ${run.consumerProtocol}`,
        product: brokerName(run.broker),
        generator: { ...tool, parts: run.generator.parts },
      },
      '',
    ),
  );
  for (const key of ramp ? settings.keys() : []) if (key.endsWith('publishers.rate')) settings.delete(key);
  return settings;
}

export interface SettingDifference {
  key: string;
  baseline?: string;
  candidate?: string;
}

export function differingSettings(baseline: Variation, candidate: Variation): SettingDifference[] {
  const [before, after] = [settingsOf(baseline), settingsOf(candidate)];
  return [...new Set([...before.keys(), ...after.keys()])]
    .map((key) => ({ key, baseline: before.get(key), candidate: after.get(key) }))
    .filter((setting) => setting.baseline !== setting.candidate);
}
