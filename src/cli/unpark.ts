import { Command } from 'commander';
import { protocolOption, urlOption, wholeNumber } from './options.js';
import { traceOption } from './trace.js';

export function unparkCommand(): Command {
  return new Command('unpark')
    .description('move parked or dead-lettered messages back to the queues that they came from')
    .addOption(urlOption('the broker (default: amqp://localhost)'))
    .addOption(protocolOption())
    .requiredOption('--queue <name>', 'the parking or dead-letter queue')
    .option('--to <queue>', 'move them to this queue, wherever they came from')
    .option('--count <n>', 'move this many at most (default: all that are there now)', wholeNumber(1, 2 ** 32))
    .addOption(traceOption())
    .action(async (flags) => {
      const { unpark } = await import('./shell/unparker.js');
      await unpark(flags);
    });
}
