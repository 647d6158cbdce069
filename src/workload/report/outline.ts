import { type Comparison, innerComparison, type NamedResult, variationsIn } from '../compare/compare.js';
import { variationsOf } from '../compare/variations.js';
import { formatRate, plural } from '../result/format.js';
import type { Ramp, Result, RunResult, Verdict } from '../result/schema.js';
import { brokerName, complaints, describeSkipped } from '../result/text.js';
import { type Block, notes, type Report } from './document.js';
import { comparisonBlocks, overlaidPercentiles, overview, summarizeComparison } from './sections/comparison.js';
import { OUTCOMES, rampBlocks } from './sections/ramp.js';
import { runBlocks, summarizeRun } from './sections/run.js';

const distinct = (texts: string[]) => [...new Set(texts)];

function heading(results: readonly Result[]): Pick<Report, 'title' | 'subtitle' | 'footer'> {
  const runs = results.flatMap((result) => result.runs);
  const names = distinct(runs.map(({ name }) => name));
  const protocols = distinct(runs.flatMap((run) => [run.protocol, run.consumerProtocol]));
  const tools = results.map(
    ({ tool }) => `amqpwire ${tool.version} on Node.js ${tool.node}, ${tool.platform}, ${plural(tool.cpus, 'CPU')}`,
  );
  return {
    title: names.length > 4 ? plural(names.length, 'workload') : names.join(', '),
    subtitle: [
      distinct(runs.map(({ broker }) => brokerName(broker))).join(' and '),
      `AMQP ${protocols.join(' and ')}`,
      `${(runs[0] as RunResult).startedAt.slice(0, 16).replace('T', ' ')} UTC`,
    ].join(' · '),
    footer: `Measured by ${distinct(tools).join('; ')}.`,
  };
}

const folded = (title: string, blocks: Block[], verdict?: Verdict): Block => ({
  kind: 'section',
  title,
  verdict,
  folded: true,
  blocks,
});

function rampReport({ runs }: Result, ramps: Ramp[]): Pick<Report, 'summary' | 'blocks'> {
  const blocksOf = (ramp: Ramp): Block[] => [
    ...rampBlocks(ramp, runs),
    folded(
      'Every step',
      ramp.steps.flatMap(({ run, rate, outcome, text }, index) => {
        const blocks = [...notes(text ? [text] : []), ...(runs[run] ? runBlocks(runs[run]) : [])];
        return folded(`Step ${index + 1}: ${formatRate(rate)}`, blocks, OUTCOMES[outcome].tone);
      }),
    ),
  ];
  const [only] = ramps as [Ramp];
  if (ramps.length === 1) return { summary: only.text, blocks: blocksOf(only) };
  const limit = ({ name, rate }: Ramp) => `${name}: ${rate === undefined ? 'none' : formatRate(rate)}`;
  return {
    summary: `The highest rates that held. ${ramps.map(limit).join('; ')}.`,
    blocks: ramps.map((ramp) => ({
      kind: 'section',
      title: ramp.name,
      verdict: ramp.verdict,
      blocks: [...notes([ramp.text]), ...blocksOf(ramp)],
    })),
  };
}

function suiteReport(result: Result): Pick<Report, 'summary' | 'blocks'> {
  const { runs } = result;
  const variations = variationsOf(result);
  const comparison = innerComparison(result);
  const passed = runs.filter(({ verdict }) => verdict === 'passed').length;
  const worst = runs.find(({ verdict }) => verdict === result.verdict);
  return {
    summary: [
      ...describeSkipped(result),
      passed === runs.length ? `All ${runs.length} runs passed.` : `${passed} of ${runs.length} runs passed.`,
      ...(worst ? complaints(worst).map((text) => `${worst.name}: ${text}`) : []),
      ...(comparison ? [summarizeComparison(comparison)] : []),
    ].join(' '),
    blocks: [
      ...overview(variations),
      ...(comparison ? comparisonBlocks(comparison) : []),
      ...overlaidPercentiles(variations),
      ...variations.flatMap(({ name, runs: repeats }) =>
        repeats.map((run, index) =>
          folded(repeats.length > 1 ? `${name}, run ${index + 1}` : name, runBlocks(run), run.verdict),
        ),
      ),
    ],
  };
}

export function outlineResult(result: Result): Report {
  const { runs, ramps, verdict } = result;
  const [first] = runs as [RunResult];
  const common = { ...heading([result]), verdict };
  if (ramps) return { ...common, ...rampReport(result, ramps) };
  if (runs.length > 1) return { ...common, ...suiteReport(result) };
  const cut = verdict === first.verdict ? '' : 'The runs after this one were not made. ';
  return { ...common, summary: cut + summarizeRun(first), blocks: runBlocks(first) };
}

export function outlineComparison(results: readonly NamedResult[], comparison: Comparison): Report {
  const variations = variationsIn(results).flat();
  return {
    ...heading(results.map(({ result }) => result)),
    // With no threshold there was nothing to pass.
    verdict: comparison.threshold === undefined && comparison.verdict === 'passed' ? undefined : comparison.verdict,
    summary: summarizeComparison(comparison),
    blocks: [...overview(variations), ...comparisonBlocks(comparison), ...overlaidPercentiles(variations)],
  };
}
