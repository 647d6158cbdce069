import type { Command } from 'commander';
import { wholeNumber } from './options.js';
import { inMillis, repeated, shellCommand } from './shell/flags.js';

export function sendCommand(): Command {
  return shellCommand('send', 'the exchange, or the topic')
    .description('publish an argument, a file or the lines of standard input; exits 0 only if all are confirmed')
    .argument('[body]', 'one message; without it or --file, each line of standard input is one')
    .option('--key <key>', 'the routing key, with --exchange')
    .option('--no-mandatory', 'succeed even if the message reaches no queue')
    .option('--file <path>', 'send a whole file, or - for all of standard input, as one message')
    .option('--exact', 'keep empty lines, carriage returns and a byte order mark')
    .option('--json', 'each line is a whole message, as receive --json prints it')
    .option('--drop <field>', 'with --json, leave this field out (repeatable)', repeated)
    .option('-H, --header <name[:type]=value>', 'a header, such as tenant=acme or attempt:int=3 (repeatable)', repeated)
    .option('--content-type <type>', 'such as application/json')
    .option('--content-encoding <encoding>', 'such as gzip')
    .option('--message-id <id>', 'the message id')
    .option('--correlation-id <id>', 'the correlation id')
    .option('--reply-to <address>', 'where to send an answer')
    .option('--priority <n>', 'from 0 to 255', wholeNumber(0, 255))
    .option('--ttl <time>', 'how long a message may wait in a queue, such as 30s')
    .option('--timestamp <time>', 'now, or a time such as 2030-01-31T12:00:00Z')
    .option('--type <type>', '0-9-1: the message type')
    .option('--app-id <id>', '0-9-1: the application id')
    .option('--subject <subject>', '1.0: the subject')
    .option('--group-id <id>', '1.0: the message group')
    .option('--transient', 'publish messages that are not durable')
    .option('--no-resend', 'after a break, fail rather than send unconfirmed messages again')
    .action(async (body, flags) => {
      const { send } = await import('./shell/sender.js');
      await send(body, inMillis(flags, 2 ** 32 - 1, ['ttl']));
    });
}
