import { type Comparison, type Difference, losesMore, type Pair } from '../../compare/compare.js';
import { geometricMean } from '../../compare/statistics.js';
import { type Figure, samplesOf, type Variation, validRuns } from '../../compare/variations.js';
import { headlineKind } from '../../live/readings.js';
import { formatCount, formatMicros, formatRate, plural } from '../../result/format.js';
import { sum, worstOf } from '../../result/helpers.js';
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
      formatFigure(figure, means.baseline),
      formatFigure(figure, means.candidate),
      typeof found === 'string' ? text : { ...found, text },
      interval?.map(percent.format).join(' to ') ?? '-',
      found,
    ];
  });
  if (baseline.lost + candidate.lost > 0) {
    const finding = losesMore(pair) ? (gated ? REGRESSION : FINDINGS.worse) : '';
    rows.push(['messages lost', formatCount(baseline.lost), formatCount(candidate.lost), '', '', finding]);
  }
  return [
    ...table({
      title: `${candidate.label} (${plural(candidate.runs, 'run')}) against ${baseline.label} (${plural(baseline.runs, 'run')})`,
      head: ['', 'baseline', 'candidate', 'change', '95% interval', 'finding'],
      words: [0, 5],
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
    if (losesMore(pair)) changes.push(`${plural(candidate.lost, 'message')} lost`);
    const doubt = tested.some(({ finding }) => finding === 'untested') ? ', which may be noise' : '';
    if (changes.length > 0) return `${candidate.label} against ${baseline.label}: ${changes.join(', ')}${doubt}.`;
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
    head: ['', 'runs', ...figures.map((figure) => LABELS[figure]), 'lost', 'verdict'],
    words: [0, 6],
    rows: variations.map((variation) => {
      const { label, runs, ramp } = variation;
      const verdict = ramp?.verdict ?? worstOf(runs.map((run) => run.verdict));
      return [
        label,
        formatCount(runs.length),
        ...figures.map((figure) => cell(variation, figure)),
        formatCount(sum(runs, ({ messages }) => messages.lost)),
        { text: verdict, tone: verdict },
      ];
    }),
  });
}

export const overlaidPercentiles = (variations: readonly Variation[]): Chart[] =>
  percentileChart(
    variations.map((variation) => ({
      label: variation.label,
      histograms: validRuns(variation).flatMap(({ histograms, workload, latencyComparable }) =>
        latencyComparable && !variation.ramp ? (histograms[headlineKind(workload)] ?? []) : [],
      ),
    })),
  );
