import { open, writeFile } from 'node:fs/promises';
import { extname } from 'node:path';
import { Command } from 'commander';
import type { ReportFormat } from '../workload/report/render.js';
import { UsageError } from './exit.js';

const FORMATS: ReportFormat[] = ['text', 'markdown', 'html', 'csv', 'runs-csv', 'hdr'];
/** Extensions, which do as names of formats too. */
const ALIASES = new Map(Object.entries({ txt: 'text', md: 'markdown', htm: 'html', hlog: 'hdr' }));

export interface DestinationFlags {
  format?: string;
  output?: string;
}

export const addDestinationOptions = (command: Command, formats: readonly string[]): Command =>
  command
    .option('-f, --format <name>', `${formats.join(', ')} (default: by the output's extension, else text)`)
    .option('-o, --output <file>', 'write to this file, and not to standard output');

export function formatFor<Format extends string>(flags: DestinationFlags, formats: readonly Format[]): Format {
  const word = (flags.format ?? (flags.output === undefined ? 'text' : extname(flags.output).slice(1))).toLowerCase();
  const format = formats.find((known) => known === (ALIASES.get(word) ?? word));
  if (format) return format;
  const problem =
    flags.format === undefined ? `the name ${flags.output} implies no format` : `no format is called ${word}`;
  throw new UsageError(`${problem}: use --format with one of ${formats.join(', ')}`);
}

/** A report can be made again, and a result cannot. */
async function holdsResult(path: string): Promise<boolean> {
  const file = await open(path).catch(() => undefined);
  try {
    if (!file || !(await file.stat()).isFile()) return false;
    const { buffer, bytesRead } = await file.read();
    return /^\ufeff?\s*\{.*"runs"\s*:\s*\[/s.test(buffer.toString('utf8', 0, bytesRead));
  } finally {
    await file?.close();
  }
}

export async function deliver(text: string, { output }: DestinationFlags): Promise<void> {
  if (output === undefined) {
    process.stdout.write(text);
    return;
  }
  if (await holdsResult(output)) throw new UsageError(`${output} holds a result, and will not be overwritten`);
  await writeFile(output, text).catch((cause) => {
    throw new UsageError(`cannot write ${output}: ${cause.message}`, { cause });
  });
}

async function report(path: string, flags: DestinationFlags): Promise<void> {
  const format = formatFor(flags, FORMATS);
  const { loadResult } = await import('../workload/report/store.js');
  const { renderReport } = await import('../workload/report/render.js');
  await deliver(renderReport(await loadResult(path), format), flags);
}

export function reportCommand(): Command {
  const command = new Command('report')
    .description('turn a result into an HTML page, Markdown, CSV or an HdrHistogram log')
    .argument('<result>', 'a result file, or a directory for its newest');
  return addDestinationOptions(command, FORMATS).action(report);
}
