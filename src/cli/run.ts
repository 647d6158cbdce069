import { Command } from 'commander';
import { EXIT, onInterrupt } from './exit.js';
import { addWorkloadOptions, workloadsFrom } from './options.js';

type RunFlags = Record<string, unknown> & { json?: boolean; dryRun?: boolean };

async function run(file: string | undefined, flags: RunFlags): Promise<void> {
  const workloads = await workloadsFrom(file, flags);
  if (flags.dryRun) {
    const { formatWorkloads } = await import('../workload/spec/file.js');
    process.stdout.write(formatWorkloads(workloads, flags.json ? 'json' : 'yaml'));
    return;
  }

  const { runWorkloads } = await import('../workload/run.js');
  const { formatComparison, formatInterval, formatRun, formatStart } = await import('../workload/result/text.js');
  // With --json, standard output is the result's alone.
  const say = (text: string) => (flags.json ? process.stderr : process.stdout).write(`${text}\n`);
  const result = await runWorkloads(workloads, {
    ...onInterrupt(),
    onStart: (start) => say(`${formatStart(start)}\n`),
    onInterval: (interval) => say(formatInterval(interval)),
    onRun: (finished) => say(`\n${formatRun(finished)}\n`),
  });
  if (result.runs.length > 1) say(formatComparison(result));
  if (flags.json) process.stdout.write(`${JSON.stringify(result, null, 2)}\n`);
  process.exitCode = EXIT[result.verdict];
}

export function runCommand(): Command {
  return addWorkloadOptions(new Command('run'))
    .description('put a broker under load, and report rates, latency and the fate of every message')
    .option('--json', 'print the result, and nothing else, on standard output')
    .option('--dry-run', 'print the resolved workload, and connect to nothing')
    .action(run);
}
