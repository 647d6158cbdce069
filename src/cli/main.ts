#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command, CommanderError } from 'commander';
import { hidePasswords } from '../workload/spec/error.js';
import { brokerCommand } from './broker.js';
import { compareCommand } from './compare.js';
import { EXIT, reportError } from './exit.js';
import { mergeCommand } from './merge.js';
import { perftestCommand } from './perftest.js';
import { rampCommand } from './ramp.js';
import { receiveCommand } from './receive.js';
import { reportCommand } from './report.js';
import { runCommand } from './run.js';
import { sendCommand } from './send.js';

// Each command loads what it needs when it runs, so that starting any of them is quick.
const commands: (() => Command)[] = [
  runCommand,
  rampCommand,
  compareCommand,
  reportCommand,
  mergeCommand,
  perftestCommand,
  sendCommand,
  receiveCommand,
  brokerCommand,
];

const program = new Command('amqpwire')
  .description('An AMQP 0-9-1 and 1.0 client and load generator')
  .version(createRequire(import.meta.url)('../../package.json').version)
  .addHelpText(
    'after',
    '\nExit codes: 0 passed; 1 an objective was missed or a message lost; 2 the run was invalid;\n3 bad flags or file; 4 the broker could not be reached or refused the login.',
  )
  .configureOutput({ outputError: (text, write) => write(hidePasswords(text)) })
  .exitOverride();
for (const command of commands) program.addCommand(command().copyInheritedSettings(program));

// A reader that goes away, as `head` or a closed terminal does, must not end a run before it has cleaned up.
for (const stream of [process.stdout, process.stderr]) {
  stream.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code !== 'EPIPE' && !(error.code === 'EIO' && stream.isTTY)) throw error;
  });
}

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : EXIT.usage;
  else process.exitCode = reportError(error);
}
