import { writeFile } from 'node:fs/promises';
import { Command, InvalidArgumentError } from 'commander';
import { type Definitions, readDefinitions } from '../broker/definitions.js';
import { policyFor } from '../broker/policies.js';
import { AmqpError } from '../support/errors.js';
import { quote } from '../workload/import/layout.js';
import { LiveBroker } from '../workload/import/live.js';
import { forwards, type System } from '../workload/import/system.js';
import { importSystem } from '../workload/import/write.js';
import { ManagementError } from '../workload/management/api.js';
import { managementUrlProblem } from '../workload/management/url.js';
import { plural } from '../workload/result/format.js';
import { parseCount } from '../workload/spec/units.js';
import { UsageError } from './exit.js';

interface ImportFlags {
  management?: string;
  vhost?: string;
  queues?: RegExp;
  rate: number;
  output?: string;
}

const warn = (text: string) => void process.stderr.write(`${text}\n`);

function regularExpression(source: string): RegExp {
  try {
    return new RegExp(source);
  } catch {
    throw new InvalidArgumentError('Use a regular expression, such as ^orders.');
  }
}

function rate(text: string): number {
  if (parseCount(text) > 0) return parseCount(text);
  throw new InvalidArgumentError('Use messages a second, such as 50 or 2k.');
}

function chooseVhost(known: readonly string[], asked: string | undefined): string {
  const [only, ...others] = known;
  if (only === undefined) throw new UsageError('there is no queue to import');
  if (asked === undefined ? others.length === 0 : known.includes(asked)) return asked ?? only;
  throw new UsageError(`choose a virtual host with --vhost; those with queues are ${known.map(quote).join(', ')}`);
}

function fromDefinitions(definitions: Definitions, asked: string | undefined): System {
  const known = [...new Set(definitions.queues.map((queue) => queue.vhost))];
  // An export of one virtual host does not say which it is.
  const isUnnamed = definitions.vhosts.length === 0 && known.join() === '/';
  const inFile = chooseVhost(known, isUnnamed ? undefined : asked);
  const own = <Item extends { vhost: string }>(items: Item[]) => items.filter(({ vhost }) => vhost === inFile);
  const policies = own(definitions.policies);
  const byDefault = definitions.vhosts.find(({ name }) => name === inFile)?.defaultQueueType ?? 'classic';
  return {
    vhost: asked ?? inFile,
    queues: own(definitions.queues).map((queue) => {
      const type = String(queue.arguments['x-queue-type'] ?? byDefault);
      const target = type === 'quorum' || type === 'stream' ? type : 'classic';
      return { name: queue.name, type, arguments: queue.arguments, policy: policyFor(policies, target, queue.name) };
    }),
    exchanges: own(definitions.exchanges),
    bindings: own(definitions.bindings),
    policiesForward: policies.some(forwards),
  };
}

function openBroker(url: string): LiveBroker {
  const problem = managementUrlProblem(url);
  if (problem) throw new UsageError(`the management URL: ${problem}`);
  return new LiveBroker(url);
}

async function readSystem(source: string, { management, vhost }: ImportFlags): Promise<System> {
  if (source.includes('://')) {
    if (management !== undefined) throw new UsageError('give the management URL once');
    const broker = openBroker(source);
    return broker.system(chooseVhost(await broker.vhosts(), vhost));
  }
  const system = fromDefinitions(await readDefinitions(source), vhost);
  if (management === undefined) return system;
  const live = new Map((await openBroker(management).queues(system.vhost)).map((one) => [one.name, one.activity]));
  const missing = system.queues.filter(({ name }) => !live.has(name)).length;
  if (missing > 0) warn(`The broker's virtual host ${quote(system.vhost)} lacks ${missing} of the file's queues.`);
  return { ...system, queues: system.queues.map((queue) => ({ ...queue, activity: live.get(queue.name) })) };
}

async function run(source: string, flags: ImportFlags): Promise<void> {
  const system = await readSystem(source, flags).catch((error) => {
    if (!(error instanceof ManagementError)) throw error;
    throw new AmqpError(error.refused ? 'LOGIN_REFUSED' : 'CONNECT_FAILED', 'connection', error.message);
  });
  const queues = system.queues.filter(({ name }) => flags.queues?.test(name) ?? true);
  const { text, flows, leftOut } = importSystem({ ...system, queues }, flags.rate);
  if (flags.output === undefined) process.stdout.write(text);
  else {
    await writeFile(flags.output, text, { flag: 'wx' }).catch((cause: Error) => {
      throw new UsageError(`cannot write ${flags.output}: ${cause.message}`, { cause });
    });
  }
  if ((flags.management ?? source).includes('://') && !queues.some(({ activity }) => activity))
    warn('The broker has no statistics for these queues, so the rates and consumer counts are placeholders.');
  const omissions = leftOut.length > 0 ? ` Its first lines list ${plural(leftOut.length, 'thing')} left out.` : '';
  warn(`The workload has ${plural(queues.length, 'queue')} in ${plural(flows, 'flow')}.${omissions}`);
}

export function importCommand(): Command {
  return new Command('import')
    .description("write a workload with a RabbitMQ's topology, under names of the run's own")
    .argument('<source>', 'a definitions.json, or a management URL such as http://user:password@host:15672')
    .option('--management <url>', "with a file: take the rates and consumer counts from this broker's HTTP API")
    .option('--vhost <name>', 'the virtual host, if several have queues')
    .option('--queues <pattern>', 'only the queues whose names match this regular expression', regularExpression)
    .option('--rate <n>', 'messages a second for each flow whose rate is not known', rate, 10)
    .option('--output <file>', 'write this new file, and not standard output')
    .action(run);
}
