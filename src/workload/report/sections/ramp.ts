import { formatMicros, formatPercent, formatRate, plural } from '../../result/format.js';
import { leftOut } from '../../result/readings.js';
import type { Ramp, RampStep, RunResult } from '../../result/schema.js';
import { millis } from '../../spec/units.js';
import { type Block, type Cell, chart, type Table, type Tile, table } from '../document.js';
import { settingsBlocks } from './run.js';

export const OUTCOMES: Record<RampStep['outcome'], { text: string; tone: 'passed' | 'failed' | 'invalid' }> = {
  held: { text: 'held', tone: 'passed' },
  backlog: { text: 'fell behind', tone: 'failed' },
  consumers: { text: 'consumers at their limit', tone: 'failed' },
  objective: { text: 'missed an objective', tone: 'failed' },
  generator: { text: 'generator at its limit', tone: 'invalid' },
};

const CEILINGS: Record<Ramp['ceiling'], [string, string]> = {
  backlog: ['Capacity', 'a backlog grows above it'],
  consumers: ['Consumers', 'simulated; the broker may do more'],
  objective: ['Objective', 'one is missed above it'],
  generator: ['Generator', 'the broker may do more'],
  range: ['Range', 'no higher rate was tried'],
  unfinished: ['Unknown', 'the ramp did not finish'],
};

const at = ({ latencyMicros }: RampStep, key: 'p50' | 'p99' | 'max') =>
  latencyMicros.count > 0 ? formatMicros(latencyMicros[key]) : '-';

/** One line for one step, as it ends. */
export const formatStep = (step: RampStep, run: RunResult): string =>
  [
    run.name,
    formatRate(step.rate).padStart(11),
    `carried ${formatRate(step.carried).padStart(11)}`,
    `p50 ${at(step, 'p50').padStart(7)}`,
    `p99 ${at(step, 'p99').padStart(7)}`,
    `left out ${formatPercent(leftOut(run)).padStart(5)}`,
    OUTCOMES[step.outcome].text,
  ].join('  ');

/** By rate. Of several tries at one rate, the last decided it. */
const curveOf = ({ steps }: Ramp) =>
  [...new Map(steps.map((step) => [step.rate, step])).values()].sort((a, b) => a.rate - b.rate);

function leftOutOf(step: RampStep, runs: readonly RunResult[]): string {
  const run = runs[step.run];
  return run ? formatPercent(leftOut(run)) : '-';
}

export const curveTable = (ramp: Ramp, runs: readonly RunResult[]): Table[] =>
  table({
    title: `${ramp.name}: latency against rate${ramp.flow === undefined ? '' : `, of the flow ${ramp.flow}`}`,
    head: ['asked for', 'outcome', 'carried', 'p50', 'p99', 'max', 'left out'],
    words: [1],
    rows: curveOf(ramp).map((step): Cell[] => [
      formatRate(step.rate),
      OUTCOMES[step.outcome],
      formatRate(step.carried),
      at(step, 'p50'),
      at(step, 'p99'),
      at(step, 'max'),
      leftOutOf(step, runs),
    ]),
  });

export function rampBlocks(ramp: Ramp, runs: readonly RunResult[]): Block[] {
  const first = runs.find(({ name }) => name === ramp.name);
  const curve = curveOf(ramp);
  const best = curve.find(({ rate }) => rate === ramp.rate);
  const [ceiling, meaning] = CEILINGS[ramp.ceiling];
  const absent = best ? leftOutOf(best, runs) : '0%';
  const atThatRate = `at that rate${absent === '0%' ? '' : `; leaves out ${absent}`}`;
  const tiles: Tile[] = [
    {
      label: 'Highest rate held',
      value: best ? formatRate(best.rate) : 'none',
      detail: plural(ramp.steps.length, 'step'),
    },
    { label: 'Median latency', value: best ? at(best, 'p50') : '-', detail: `p50, ${atThatRate}` },
    { label: '99% within', value: best ? at(best, 'p99') : '-', detail: `p99, ${atThatRate}` },
    { label: 'Limited by', value: ceiling, detail: meaning },
  ];
  const rates = curve.map(({ rate }) => rate);
  const from = curve.find(({ outcome }) => outcome !== 'held')?.rate;
  const common = {
    x: { label: 'Asked for', unit: 'rate' as const, values: rates },
    bands:
      from === undefined ? [] : [{ from, to: (rates.at(-1) ?? 0) * 2, kind: 'outage' as const, label: 'did not hold' }],
  };
  const goal = first?.workload.expect.p99Below;
  return [
    { kind: 'tiles', tiles },
    ...chart({
      ...common,
      title: 'Latency against rate',
      caption: 'Each point is a step, on a logarithmic scale. The table gives the share that each leaves out.',
      unit: 'micros',
      lines: [
        ...(['p50', 'p99', 'max'] as const).map((label) => ({
          label,
          values: curve.map(({ latencyMicros }) => (latencyMicros.count > 0 ? latencyMicros[label] : null)),
        })),
        { label: 'p99 objective', guide: true, values: curve.map(() => (goal ? millis(goal) * 1000 : null)) },
      ],
    }),
    ...chart({
      ...common,
      title: 'Throughput against rate',
      caption: 'Messages a second that reached the consumers.',
      unit: 'rate',
      lines: [
        { label: 'carried', values: curve.map(({ carried }) => carried) },
        { label: 'asked for', guide: true, values: rates },
      ],
    }),
    ...curveTable(ramp, runs),
    ...(first ? settingsBlocks(first, true) : []),
  ];
}
