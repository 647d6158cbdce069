import { basename } from 'node:path';
import { Command, InvalidArgumentError, Option } from 'commander';
import type { Figure } from '../workload/compare/variations.js';
import { EXIT, UsageError } from './exit.js';
import { addDestinationOptions, type DestinationFlags, deliver, formatFor } from './report.js';

const FORMATS = ['text', 'markdown', 'html'] as const;

type CompareFlags = DestinationFlags & { threshold?: number; figures?: string; json?: boolean };

/** The sign is required, since a bare 0.5 could mean 0.5% or 50%. */
export function percentage(text: string): number {
  if (/^\d+(\.\d+)?\s*%$/.test(text.trim())) return Number.parseFloat(text) / 100;
  throw new InvalidArgumentError('Use a percentage with its sign, such as 5%.');
}

async function compare(paths: string[], flags: CompareFlags): Promise<void> {
  const { loadResult } = await import('../workload/report/store.js');
  const { compareResults } = await import('../workload/compare/compare.js');
  const { FIGURES } = await import('../workload/compare/variations.js');
  const { renderComparison } = await import('../workload/report/render.js');
  const figures = flags.figures?.split(',').map((word) => word.trim().toLowerCase().replace('.', '') as Figure);
  if (figures?.some((figure) => !FIGURES.includes(figure))) {
    throw new UsageError(`--figures: choose from ${FIGURES.join(', ')}`);
  }
  const format = flags.json ? undefined : formatFor(flags, FORMATS);

  const names = paths.map((path) => basename(path, '.json'));
  const labels = new Set(names).size === names.length ? names : paths;
  const results = await Promise.all(
    paths.map(async (path, index) => ({ label: labels[index] as string, result: await loadResult(path) })),
  );
  const comparison = compareResults(results, { threshold: flags.threshold, figures });
  const text = format ? renderComparison(results, comparison, format) : `${JSON.stringify(comparison, null, 2)}\n`;
  await deliver(text, flags);
  process.exitCode = EXIT[comparison.verdict];
}

export function compareCommand(): Command {
  const command = new Command('compare')
    .description('set results side by side, and tell real differences from noise')
    .argument('<results...>', 'result files, or directories for their newest; the first is the baseline')
    .option('--threshold <percent>', 'exit with 1 if a figure is worse by more than this, such as 5%', percentage)
    .option('--figures <list>', 'of throughput, p50, p99, p999 and max (default: throughput,p50,p99)')
    .addOption(new Option('--json', 'print the comparison as JSON').conflicts('format'));
  return addDestinationOptions(command, FORMATS).action(compare);
}
