import { Command } from 'commander';
import type { z } from 'zod';
import { percentage } from './compare.js';
import { UsageError } from './exit.js';
import { addWorkloadOptions, workloadsFrom } from './options.js';
import { addOutputOptions, type OutputFlags, runAndReport } from './run.js';
import { executeOn, threadsOption } from './scale.js';

type RampFlags = Record<string, unknown> &
  OutputFlags & { from?: string; to?: string; precision?: number; p99Below?: string; flow?: string; threads?: number };

function parsed<Value>(flag: string, text: string | undefined, schema: z.ZodType<Value>): Value | undefined {
  const { data, error } = schema.optional().safeParse(text);
  if (error) throw new UsageError(`${flag}: ${error.issues[0]?.message}`);
  return data;
}

async function ramp(file: string | undefined, flags: RampFlags): Promise<void> {
  const { duration, perSecond } = await import('../workload/spec/fields.js');
  const { runRamp } = await import('../workload/ramp/ramp.js');
  const { formatStep } = await import('../workload/report/sections/ramp.js');
  const from = parsed('--from', flags.from, perSecond(1e-6));
  const to = parsed('--to', flags.to, perSecond(1e-6));
  const p99Below = parsed('--p99-below', flags.p99Below, duration({ min: '1us' }));
  const workloads = (await workloadsFrom(file, flags)).map((workload) =>
    p99Below === undefined ? workload : { ...workload, expect: { ...workload.expect, p99Below } },
  );
  await runAndReport(workloads, flags, {
    brief: true,
    execute: await executeOn(flags.threads),
    run: (all, options, view) =>
      runRamp(all, {
        ...options,
        from,
        to,
        precision: flags.precision,
        flow: flags.flow,
        onStep: (step, _workload, run) => view.say(formatStep(step, run)),
      }),
  });
}

export function rampCommand(): Command {
  const command = new Command('ramp')
    .description('find the highest rate at which the objectives hold and no backlog grows')
    .option('--from <rate>', "the first step's rate (default: the workload's, else 1000)")
    .option('--to <rate>', 'try nothing higher')
    .option('--flow <name>', 'scale only this flow, while the others keep their rates')
    .option('--precision <percent>', 'how closely to bracket the limit (default: 2%)', percentage)
    .option('--p99-below <time>', 'an objective for every step, such as 50ms')
    .addOption(threadsOption())
    .addHelpText('after', '\n--duration and --warmup are those of each step.');
  return addOutputOptions(addWorkloadOptions(command)).action(ramp);
}
