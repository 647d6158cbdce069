import { once } from 'node:events';
import { Command } from 'commander';
import { parseSize } from '../workload/spec/units.js';
import { onInterrupt, UsageError } from './exit.js';
import { traceIf, traceOption } from './trace.js';

async function serve(flags: {
  port: string;
  memoryLimit: string;
  definitions?: string;
  trace?: boolean;
}): Promise<void> {
  const { startBroker } = await import('../broker/index.js');
  const memoryLimit = parseSize(flags.memoryLimit);
  if (!/^\d+$/.test(flags.port) || Number(flags.port) > 65_535)
    throw new UsageError('--port must be a number from 0 to 65535');
  if (!(memoryLimit >= 64 * 1024))
    throw new UsageError('--memory-limit must be a size of at least 64KiB, such as 1GiB');
  const { signal } = onInterrupt();
  const [port, trace] = [Number(flags.port), traceIf(flags)];
  const broker = await startBroker({ port: trace ? 0 : port, memoryLimit, definitions: flags.definitions });
  try {
    const url = trace ? await (await import('./trace-relay.js')).startRelay(broker.url, port, trace) : broker.url;
    process.stdout.write(`${url}\n`);
    process.stderr.write('The embedded broker is listening, for AMQP 0-9-1 and 1.0. It keeps nothing when it stops.\n');
    if (!signal.aborted) await once(signal, 'abort');
  } finally {
    await broker.close();
  }
}

export function brokerCommand(): Command {
  return new Command('broker')
    .description('run the embedded in-memory broker on loopback, and print its URL')
    .option('--port <number>', 'the port, or 0 for any free one', '5672')
    .option('--memory-limit <size>', 'what queued messages may take before publishers are held back', '256MiB')
    .option('--definitions <file>', 'a RabbitMQ definitions.json, whose users, queues, exchanges and policies to load')
    .addOption(traceOption())
    .action(serve);
}
