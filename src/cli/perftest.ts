import { closeSync, openSync, writeSync } from 'node:fs';
import { Command } from 'commander';
import { AmqpError } from '../support/errors.js';
import { describeFlags, Flags } from '../workload/perftest/flags.js';
import { WorkloadError } from '../workload/spec/error.js';
import { UsageError } from './exit.js';
import { runAndReport } from './run.js';
import { executeOn, MOST_THREADS } from './scale.js';

const warn = (text: string) => void process.stderr.write(`${text}\n`);

function openForWriting(file: string): number {
  try {
    return openSync(file, 'w');
  } catch (cause) {
    throw new UsageError(`cannot write ${file}: ${(cause as Error).message}`, { cause });
  }
}

/** The engine's advice names a flag of `run`. */
function inPerfTestTerms(error: unknown): unknown {
  const cause = error instanceof WorkloadError ? error.cause : undefined;
  if (!(cause instanceof AmqpError) || cause.code !== 'PRECONDITION_FAILED') return error;
  return new UsageError(`${cause.message}; to use what exists as it is, add -p`, { cause });
}

async function perftest(args: string[], _options: object, command: Command): Promise<void> {
  const flags = new Flags(args);
  if (flags.has('help')) command.help();
  const workload = (await import('../workload/perftest/translate.js')).translate(flags);
  const threads = flags.number('threads', { min: 1, max: MOST_THREADS });
  const confirmTimeout = flags.number('confirm-timeout', { min: -1 }) ?? 30;
  const port = flags.number('metrics-prometheus-port', { max: 65_535 }) ?? 8080;
  if (flags.has('metrics-host') && !flags.has('metrics-prometheus')) flags.refuse('metrics-host', 'it needs -mpr');
  if (flags.has('trace') && threads !== undefined) flags.refuse('trace', 'it cannot be used with --threads');
  flags.remarks().forEach(warn);
  if (flags.has('dry-run')) {
    const { formatWorkloads } = await import('../workload/spec/file.js');
    process.stdout.write(formatWorkloads([workload], flags.has('json') ? 'json' : 'yaml'));
    return;
  }

  const { withConfirmTimeout } = await import('../workload/perftest/confirm-timeout.js');
  const { csvHeader, csvRow } = await import('../workload/perftest/csv.js');
  const execute = await executeOn(threads);
  const unit = flags.has('use-millis') ? 'ms' : 'µs';
  const file = flags.text('output-file');
  const csv = file === undefined ? undefined : openForWriting(file);
  try {
    if (csv !== undefined) writeSync(csv, csvHeader(unit));
    await runAndReport(
      [workload],
      {
        json: flags.has('json'),
        plain: flags.has('plain'),
        trace: flags.has('trace'),
        out: flags.text('out'),
        metricsPort: flags.has('metrics-prometheus') ? port : undefined,
        metricsHost: flags.text('metrics-host'),
      },
      {
        perftestMetrics: true,
        execute:
          workload.publishers.confirms && confirmTimeout > 0
            ? withConfirmTimeout(confirmTimeout, warn, execute)
            : execute,
        onInterval(interval) {
          if (csv !== undefined) writeSync(csv, csvRow(interval, workload, unit));
        },
      },
    );
  } catch (error) {
    throw inPerfTestTerms(error);
  } finally {
    if (csv !== undefined) closeSync(csv);
  }
}

/** PerfTest's flags are not in commander's grammar: -h is the broker, and -qq is one flag. */
class PerfTestCommand extends Command {
  override parseOptions(args: string[]) {
    return { operands: args, unknown: [] };
  }

  override helpInformation(): string {
    return `Usage: amqpwire perftest [flags]\n\n${this.description()}\n\n${describeFlags()}\n`;
  }
}

export function perftestCommand(): Command {
  return new PerfTestCommand('perftest')
    .description("run a command line written for RabbitMQ's PerfTest")
    .argument('[flags...]')
    .action(perftest);
}
