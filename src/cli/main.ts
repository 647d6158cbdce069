#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command, CommanderError } from 'commander';
import { hidePasswords } from '../workload/spec/error.js';
import { EXIT, reportError } from './exit.js';

const commands = new Map<string, () => Promise<Command>>([
  ['run', async () => (await import('./run.js')).runCommand()],
  ['ramp', async () => (await import('./ramp.js')).rampCommand()],
  ['compare', async () => (await import('./compare.js')).compareCommand()],
  ['report', async () => (await import('./report.js')).reportCommand()],
  ['merge', async () => (await import('./merge.js')).mergeCommand()],
  ['perftest', async () => (await import('./perftest.js')).perftestCommand()],
  ['import', async () => (await import('./import.js')).importCommand()],
  ['send', async () => (await import('./send.js')).sendCommand()],
  ['receive', async () => (await import('./receive.js')).receiveCommand()],
  ['unpark', async () => (await import('./unpark.js')).unparkCommand()],
  ['broker', async () => (await import('./broker.js')).brokerCommand()],
]);

const program = new Command('amqpwire')
  .description('An AMQP 0-9-1 and 1.0 client and load generator')
  .version(createRequire(import.meta.url)('../../package.json').version)
  .addHelpText(
    'after',
    '\nExit codes: 0 passed; 1 an objective was missed or a message lost; 2 the run was invalid;\n3 bad flags or file; 4 the broker could not be reached or refused the login.',
  )
  .configureOutput({ outputError: (text, write) => write(hidePasswords(text)) })
  .exitOverride();

/** Loads only the command that is named. Help, and the hint for a misspelt name, need them all. */
async function main(): Promise<void> {
  const named = commands.get(process.argv[2] ?? '');
  for (const load of named ? [named] : commands.values())
    program.addCommand((await load()).copyInheritedSettings(program));
  await program.parseAsync();
}

// A reader that goes away, as `head` or a closed terminal does, must not end a run before it has cleaned up.
for (const stream of [process.stdout, process.stderr]) {
  stream.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code !== 'EPIPE' && !(error.code === 'EIO' && stream.isTTY)) throw error;
  });
}

function fail(error: unknown): void {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : EXIT.usage;
  else process.exitCode = reportError(error);
}

// Node exits with 0 when nothing is left to wait for, even if a command has not finished.
const unfinished = (): void => fail(new Error('the command ended with its work unfinished'));
process.once('beforeExit', unfinished);
main()
  .catch(fail)
  .finally(() => process.off('beforeExit', unfinished));
