import { once } from 'node:events';
import { Command } from 'commander';
import { onInterrupt, UsageError } from './exit.js';

async function serve(flags: { port: string; memoryLimit: string }): Promise<void> {
  const { startBroker } = await import('../broker/index.js');
  const { parseSize } = await import('../workload/spec/units.js');
  const memoryLimit = parseSize(flags.memoryLimit);
  if (!/^\d+$/.test(flags.port)) throw new UsageError('--port must be a number from 0 to 65535');
  if (!(memoryLimit >= 64 * 1024))
    throw new UsageError('--memory-limit must be a size of at least 64KiB, such as 1GiB');
  const { signal } = onInterrupt();
  const broker = await startBroker({ port: Number(flags.port), memoryLimit });
  process.stdout.write(`${broker.url}\n`);
  process.stderr.write('The embedded broker is listening, for AMQP 0-9-1 and 1.0. It keeps nothing when it stops.\n');
  if (!signal.aborted) await once(signal, 'abort');
  await broker.close();
}

export function brokerCommand(): Command {
  return new Command('broker')
    .description('run the embedded in-memory broker on loopback, and print its URL')
    .option('--port <number>', 'the port, or 0 for any free one', '5672')
    .option('--memory-limit <size>', 'what queued messages may take before publishers are held back', '256MiB')
    .action(serve);
}
