import { type Command, InvalidArgumentError, Option } from 'commander';
import { WorkloadError } from '../workload/spec/error.js';
import { parseProtocol } from '../workload/spec/protocol.js';
import type { Workload, WorkloadSpec } from '../workload/spec/schema.js';

export const urlOption = (description = 'the broker, such as amqp://user:password@host'): Option =>
  new Option('--url <url>', description).env('AMQP_URL');

export const protocolOption = (): Option =>
  new Option('--protocol <version>', '0-9-1 or 1.0 (default: negotiated, 0-9-1 first)').argParser((text) => {
    const protocol = parseProtocol(text);
    if (protocol === undefined) throw new InvalidArgumentError('Use 0-9-1 or 1.0.');
    return protocol;
  });

export const wholeNumber = (min: number, max: number) => (text: string) => {
  if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
  throw new InvalidArgumentError(`Use a whole number from ${min} to ${max}.`);
};

interface WorkloadFlag {
  option: Option;
  /** The key that it sets in a workload. */
  key: string;
  /** What a flag without a value sets it to. */
  value?: unknown;
}

const flag = (flags: string, key: string, description: string, value?: unknown): WorkloadFlag => ({
  option: new Option(flags, description),
  key,
  value,
});

const workloadFlags = (): WorkloadFlag[] => [
  flag('--url <url>', 'broker', "the broker (default: the file's, else AMQP_URL, else an embedded one)"),
  flag('--management <url>', 'management', "RabbitMQ's HTTP API, to sample during the run"),
  { option: protocolOption(), key: 'protocol' },
  flag('--name <name>', 'name', "the run's name"),
  flag('--queue <name>', 'topology.queue', "the queue (default: one of the run's own)"),
  flag('--queue-type <type>', 'topology.queueType', 'classic, quorum or stream (default: classic)'),
  flag('--exchange <name>', 'topology.exchange', 'the exchange (default: the default exchange)'),
  flag('--exchange-type <type>', 'topology.exchangeType', 'direct, topic, fanout or headers'),
  flag('--binding-key <key>', 'topology.bindingKey', 'what the queue is bound with'),
  flag('--routing-key <key>', 'topology.routingKey', 'what messages are sent with (default: the binding key)'),
  flag('--mirror <queue>', 'topology.mirror', 'a second queue that should get a copy of every message'),
  flag('--copies <n>', 'topology.copies', 'run this many such paths at once'),
  flag('--no-declare', 'topology.declare', 'use what exists, and declare nothing', false),
  flag('--keep', 'topology.keep', 'leave what the run declared on the broker', true),
  flag('--publishers <n>', 'publishers.count', 'how many publishers (default: 1)'),
  flag('--consumers <n>', 'consumers.count', 'how many consumers (default: 1)'),
  flag('--rate <n>', 'publishers.rate', 'messages a second, in total (default: flat out)'),
  flag('--size <bytes>', 'publishers.messageSize', 'body size, such as 16 or 1KiB (default: 1024)'),
  flag('--max-in-flight <n>', 'publishers.maxInFlight', 'unconfirmed messages for each publisher (default: 1000)'),
  flag('--no-confirms', 'publishers.confirms', 'publish without confirms', false),
  flag('--transient', 'publishers.durable', 'publish messages that are not durable', false),
  flag('--prefetch <n>', 'consumers.prefetch', 'unsettled messages for each consumer (default: 1000)'),
  flag('--handler-time <time>', 'consumers.handlerTime', 'simulated work for each message, such as 1ms'),
  flag('--take-foreign', 'consumers.foreign', 'consume, for good, messages that no load run sent', 'take'),
  flag('--pattern <name>', 'pattern', 'flow, backlog or request-reply (default: flow)'),
  flag('--messages <n>', 'messages', 'stop after this many messages'),
  flag('--duration <time>', 'runFor', 'the measured time, such as 30s, or forever (default: 10s)'),
  flag('--warmup <time>', 'warmup', 'run for this long before measuring (default: 0s)'),
];

/** Adds the workload file and the flags that override it. */
export function addWorkloadOptions(command: Command): Command {
  for (const { option } of workloadFlags()) command.addOption(option);
  return command.argument('[file]', 'a workload in YAML or JSON; flags override it');
}

/** The workloads that a command line describes. */
export async function workloadsFrom(file: string | undefined, flags: Record<string, unknown>): Promise<Workload[]> {
  const given = workloadFlags().filter(({ option }) => {
    const value = flags[option.attributeName()];
    return option.negate ? value === false : value !== undefined;
  });
  const overrides: Record<string, unknown> = {};
  for (const { option, key, value = flags[option.attributeName()] } of given) {
    const [section, name] = key.split('.') as [string, string?];
    overrides[section] = name === undefined ? value : { ...(overrides[section] as object), [name]: value };
  }
  // A variable that happens to be set must not send a file's load to a broker other than the one that it names.
  const fallbackBroker = process.env.AMQP_URL;

  try {
    const { resolveSuite } = await import('../workload/spec/resolve.js');
    const workloads =
      file === undefined
        ? resolveSuite({}, overrides as WorkloadSpec)
        : await (await import('../workload/spec/file.js')).loadWorkloads(file, overrides as WorkloadSpec);
    return workloads.flatMap((workload) =>
      workload.broker === undefined && fallbackBroker
        ? resolveSuite({ ...workload, broker: fallbackBroker })
        : workload,
    );
  } catch (error) {
    if (!(error instanceof WorkloadError)) throw error;
    throw new WorkloadError(
      error.problems.map((problem) => {
        const culprit = given.find(({ key }) => key === problem.path.join('.'));
        return culprit ? { origin: culprit.option.long, path: [], message: problem.message } : problem;
      }),
    );
  }
}
