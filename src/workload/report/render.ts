import type { Comparison, NamedResult } from '../compare/compare.js';
import { printable } from '../result/format.js';
import type { Result } from '../result/schema.js';
import { formatRun } from '../result/text.js';
import { formatConclusion } from './conclusion.js';
import { intervalsCsv, runsCsv } from './csv.js';
import { toHistogramLog } from './histogram-log.js';
import { toHtml } from './html/page.js';
import { toMarkdown } from './markdown.js';
import { outlineComparison, outlineResult } from './outline.js';
import { toPlainText } from './plain.js';

const WRITERS = {
  text: (result: Result) =>
    `${[...(result.ramps ? [] : result.runs.map(formatRun)), formatConclusion(result)].join('\n\n').trim()}\n`,
  markdown: (result: Result) => toMarkdown(outlineResult(result)),
  html: (result: Result) => toHtml(outlineResult(result)),
  csv: intervalsCsv,
  'runs-csv': runsCsv,
  hdr: toHistogramLog,
};

export type ReportFormat = keyof typeof WRITERS;
export type ComparisonFormat = 'text' | 'markdown' | 'html';

export const renderReport = (result: Result, format: ReportFormat): string => WRITERS[format](result);

export function renderComparison(
  results: readonly NamedResult[],
  comparison: Comparison,
  format: ComparisonFormat,
): string {
  const report = outlineComparison(results, comparison);
  if (format === 'text') return `${toPlainText(report.blocks)}\n\n${printable(report.summary)}\n`;
  return format === 'html' ? toHtml(report) : toMarkdown(report);
}
