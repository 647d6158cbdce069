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
  const flags = new Flags(args, process.env);
  if (flags.has('help') || flags.has('metrics-help')) command.help();
  if (flags.has('environment-variables')) return void process.stdout.write(`${describeFlags(process.env)}\n`);
  if (flags.has('version')) return void process.stdout.write(`amqpwire ${command.parent?.version()}\n`);
  let workload = (await import('../workload/perftest/translate.js')).translate(flags);
  const threads = flags.number('threads', { min: 1, max: MOST_THREADS });
  const confirmTimeout = flags.number('confirm-timeout', { min: -1 }) ?? 30;
  const port = flags.number('metrics-prometheus-port', { max: 65_535 }) ?? 8080;
  if (flags.has('metrics-host') && !flags.has('metrics-prometheus')) flags.refuse('metrics-host', 'it needs -mpr');
  const metrics = (await import('../workload/perftest/metrics.js')).metricsOf(flags);
  const trace = (['trace', 'verbose', 'verbose-full'] as const).find((name) => flags.has(name));
  if (trace && threads !== undefined) flags.refuse(trace, 'it cannot be used with --threads');
  const startupSeconds = flags.number('servers-startup-timeout', { min: -1 }) ?? -1;
  const needed = flags.number('servers-up-limit', { min: -1, max: [workload.broker].flat().length }) ?? -1;
  flags.remarks().forEach(warn);
  if (flags.has('dry-run')) {
    const { formatWorkloads } = await import('../workload/spec/file.js');
    process.stdout.write(formatWorkloads([workload], flags.has('json') ? 'json' : 'yaml'));
    return;
  }

  if (startupSeconds > 0) {
    const { awaitBrokers } = await import('../workload/perftest/startup.js');
    workload = await awaitBrokers(workload, startupSeconds, needed > 0 ? needed : undefined);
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
        trace: trace !== undefined,
        out: flags.text('out'),
        metricsPort: flags.has('metrics-prometheus') ? port : undefined,
        metricsHost: flags.text('metrics-host'),
      },
      {
        metrics,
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
