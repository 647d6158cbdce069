import { innerComparison } from '../compare/compare.js';
import { variationsOf } from '../compare/variations.js';
import { printable } from '../result/format.js';
import type { Result } from '../result/schema.js';
import { describeSkipped, formatComparison } from '../result/text.js';
import { toPlainText } from './plain.js';
import { comparisonBlocks, overview } from './sections/comparison.js';
import { curveTable } from './sections/ramp.js';

/** What is left to say on a terminal once every run has had its own summary, or every step its line. */
export const formatConclusion = (result: Result): string =>
  [tablesOf(result), ...describeSkipped(result)].filter(Boolean).join('\n\n');

function tablesOf(result: Result): string {
  const { runs, ramps } = result;
  if (ramps) {
    const embedded = runs.some(({ broker }) => broker.embedded) ? ' (on the embedded broker)' : '';
    const verdicts = ramps.map(({ name, verdict, text }) => `${name}: ${verdict.toUpperCase()}${embedded}. ${text}`);
    return `\n${toPlainText(ramps.flatMap((ramp) => curveTable(ramp, runs)))}\n\n${printable(verdicts.join('\n'))}`;
  }
  const variations = variationsOf(result);
  if (variations.length === runs.length) return runs.length > 1 ? formatComparison(result) : '';
  const comparison = innerComparison(result);
  return toPlainText([...overview(variations), ...(comparison ? comparisonBlocks(comparison) : [])]);
}
