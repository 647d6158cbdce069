import type { Command } from 'commander';
import { wholeNumber } from './options.js';
import { inMillis, repeated, shellCommand } from './shell/flags.js';

export function receiveCommand(): Command {
  return shellCommand('receive', 'listen to an exchange through a temporary queue, or to a topic')
    .description('print messages, one a line, and accept each only once it is written')
    .option('--key <key>', 'a binding key, with --exchange (repeatable; default: #)', repeated)
    .option('--json', 'print whole messages, as send --json reads them')
    .option('--count <n>', 'stop after this many messages', wholeNumber(1, Number.MAX_SAFE_INTEGER))
    .option('--timeout <time>', 'stop when no message has come for this long, such as 2s')
    .option('--duration <time>', 'stop after this long in all')
    .option('--peek', 'leave the messages in the queue (--timeout is 1s unless told)')
    .option('--force', 'peek even where that counts towards a delivery limit')
    .option('--prefetch <n>', 'how many messages to take ahead (default: 1000)', wholeNumber(1, 65_535))
    .option('--offset <offset>', 'where to start in a stream: first, last, next, a number, an age or a time')
    .action(async (flags) => {
      const { receive } = await import('./shell/receiver.js');
      await receive(inMillis(flags, 2 ** 31 - 1, ['timeout', 'duration']));
    });
}
