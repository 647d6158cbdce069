import { Command, Option } from 'commander';
import { millis } from '../../workload/spec/units.js';
import { UsageError } from '../exit.js';
import { protocolOption, urlOption } from '../options.js';
import { traceOption } from '../trace.js';

export const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

/** A command with the flags that `send` and `receive` share. */
export function shellCommand(name: string, exchange: string): Command {
  return new Command(name)
    .addOption(urlOption('the broker (default: amqp://localhost)'))
    .addOption(protocolOption())
    .addOption(new Option('--queue <name>', 'the queue').conflicts(['exchange', 'address']))
    .addOption(new Option('--exchange <name>', exchange).conflicts('address'))
    .option('--address <address>', "an address in the broker's own syntax")
    .option('--declare', 'declare the queue, durable, if it is missing')
    .addOption(traceOption());
}

/** The flags, with those named turned from durations into milliseconds. */
export function inMillis<Flags>(flags: Record<string, unknown>, most: number, names: string[]): Flags {
  for (const name of names.filter((each) => flags[each] !== undefined)) {
    const value = Math.ceil(millis(String(flags[name])));
    if (!(value >= 0 && value <= most)) {
      throw new UsageError(`--${name} takes a time of up to ${Math.floor(most / 864e5)}d, such as 500ms, 10s or 2m`);
    }
    flags[name] = value;
  }
  return flags as Flags;
}
