import { type Comparison, type Difference, deliversLess, losesMore, type Pair } from '../../compare/compare.js';
import { geometricMean } from '../../compare/statistics.js';
import { type Figure, leftOutOf, samplesOf, type Variation, validRuns } from '../../compare/variations.js';
import { formatCount, formatMicros, formatPercent, formatRate, plural } from '../../result/format.js';
import { sum, worstOf } from '../../result/helpers.js';
import { headlineKind } from '../../result/readings.js';
import { type Block, type Cell, type Chart, notes, type Table, table } from '../document.js';
import { percentileChart } from './charts.js';

const LABELS: Record<Figure, string> = {
  throughput: 'throughput',
  p50: 'p50 latency',
  p99: 'p99 latency',
  p999: 'p99.9 latency',
  max: 'max latency',
};

const FINDINGS: Record<Difference['finding'], Cell> = {
  better: { text: 'better', tone: 'passed' },
  worse: { text: 'worse', tone: 'failed' },
  noise: 'noise',
  untested: 'may be noise',
  incomparable: 'not comparable',
};
const REGRESSION: Cell = { text: 'regression', tone: 'failed' };

const percent = new Intl.NumberFormat('en-US', {
  style: 'percent',
  maximumFractionDigits: 1,
  signDisplay: 'exceptZero',
});

const formatFigure = (figure: Figure, value: number | undefined) =>
  value === undefined ? '-' : (figure === 'throughput' ? formatRate : formatMicros)(value);

const shown = (setting = 'not set') => setting || '""';

function pairBlocks(pair: Pair, gated: boolean): Block[] {
  const { baseline, candidate, differences, settings } = pair;
  const rows = differences.map(({ figure, change, interval, finding, regression, ...means }): Cell[] => {
    const found = regression ? REGRESSION : FINDINGS[finding];
    const text = change === undefined ? '-' : percent.format(change);
    return [
      LABELS[figure],
      found,
      typeof found === 'string' ? text : { ...found, text },
      formatFigure(figure, means.baseline),
      formatFigure(figure, means.candidate),
      interval?.map(percent.format).join(' to ') ?? '-',
    ];
  });
  const harm = (found: boolean) => (found ? (gated ? REGRESSION : FINDINGS.worse) : '');
  if (baseline.leftOut + candidate.leftOut > 0)
    rows.push([
      'never arrived',
      harm(deliversLess(pair)),
      '',
      formatPercent(baseline.leftOut),
      formatPercent(candidate.leftOut),
      '',
    ]);
  if (baseline.lost + candidate.lost > 0)
    rows.push([
      'messages lost',
      harm(losesMore(pair)),
      '',
      formatCount(baseline.lost),
      formatCount(candidate.lost),
      '',
    ]);
  return [
    ...table({
      title: `${candidate.label} (${plural(candidate.runs, 'run')}) against ${baseline.label} (${plural(baseline.runs, 'run')})`,
      // The finding comes first, so that a narrow screen shows it without scrolling.
      head: ['', 'finding', 'change', 'baseline', 'candidate', '95% interval'],
      words: [0, 1],
      rows,
    }),
    ...table({
      head: ['Setting that differs', 'baseline', 'candidate'],
      words: [0, 1, 2],
      rows: settings.map((setting) => [setting.key, shown(setting.baseline), shown(setting.candidate)]),
    }),
    ...notes(pair.notes),
  ];
}

export const comparisonBlocks = ({ pairs, threshold, unmatched }: Comparison): Block[] => [
  ...pairs.flatMap((pair) => pairBlocks(pair, threshold !== undefined)),
  ...notes(unmatched.map((label) => `${label} has no counterpart of the same name.`)),
];

export function summarizeComparison({ pairs, verdict, threshold, unmatched }: Comparison): string {
  const gated = threshold !== undefined;
  const sentences = pairs.flatMap((pair) => {
    const { differences, candidate, baseline } = pair;
    const tested = differences.filter(({ finding }) => finding !== 'incomparable');
    const changes = tested
      .filter(({ finding, regression }) => (gated ? regression : finding !== 'noise'))
      .map(({ figure, change = 0 }) => `${LABELS[figure]} ${percent.format(change)}`);
    const doubt =
      changes.length > 0 && tested.some(({ finding }) => finding === 'untested') ? ', which may be noise' : '';
    const findings = [
      ...(losesMore(pair) ? [`${plural(candidate.lost, 'message')} lost`] : []),
      ...(deliversLess(pair) ? [`${formatPercent(candidate.leftOut)} of the messages never arrived`] : []),
      ...changes,
    ];
    if (findings.length > 0) return `${candidate.label} against ${baseline.label}: ${findings.join(', ')}${doubt}.`;
    if (tested.length === 0) return `${candidate.label} could not be compared with ${baseline.label}.`;
    return gated ? [] : `${candidate.label} differs from ${baseline.label} by no more than noise.`;
  });
  if (unmatched.length > 0) sentences.push(`${plural(unmatched.length, 'variation')} had no counterpart.`);
  if (gated && verdict !== 'invalid') {
    const limit = percent.format(threshold).replace('+', '');
    sentences.unshift(`${verdict === 'failed' ? 'A' : 'No'} regression past ${limit}.`);
  }
  return sentences.join(' ');
}

/** Each variation's typical figures, and how far its repeats lay apart. */
export function overview(variations: readonly Variation[]): Table[] {
  const figures = ['throughput', 'p50', 'p99'] as const;
  const cell = (variation: Variation, figure: Figure) => {
    const values = samplesOf(variation, figure);
    if (values.length === 0) return '-';
    const mean = formatFigure(figure, geometricMean(values));
    const range = [Math.min(...values), Math.max(...values)].map((value) => formatFigure(figure, value));
    return values.length > 1 ? `${mean} (${range.join(' to ')})` : mean;
  };
  const repeated = variations.some((variation) => samplesOf(variation, 'throughput').length > 1);
  return table({
    title: repeated ? 'Means, with the range of the repeats' : 'Side by side',
    head: ['', 'verdict', 'runs', ...figures.map((figure) => LABELS[figure]), 'left out', 'lost'],
    words: [0, 1],
    rows: variations.map((variation) => {
      const { label, runs, ramp } = variation;
      const verdict = ramp?.verdict ?? worstOf(runs.map((run) => run.verdict));
      return [
        label,
        { text: verdict, tone: verdict },
        formatCount(runs.length),
        ...figures.map((figure) => cell(variation, figure)),
        ramp ? '-' : formatPercent(leftOutOf(variation)),
        formatCount(sum(runs, ({ messages }) => messages.lost)),
      ];
    }),
  });
}

export const overlaidPercentiles = (variations: readonly Variation[]): Chart[] =>
  percentileChart(
    variations.map((variation) => ({
      label: variation.label,
      leftOut: leftOutOf(variation),
      histograms: validRuns(variation).flatMap(({ histograms, workload, latencyComparable }) =>
        latencyComparable && !variation.ramp ? (histograms[headlineKind(workload)] ?? []) : [],
      ),
    })),
  );
