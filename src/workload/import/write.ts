import { Document, isScalar, visit, type YAMLMap } from 'yaml';
import { formatCount, plural } from '../result/format.js';
import { WorkloadError } from '../spec/error.js';
import { literal, MAX_FILE_SIZE, parseWorkloads } from '../spec/file.js';
import { MAX_FLOWS } from '../spec/schema.js';
import { type Commented, flowOf, namer } from './flow.js';
import { layOut, quote } from './layout.js';
import type { System } from './system.js';

const MOST_LISTED = 100;
const NARROW = 'choose some of the queues with --queues';

export interface Imported {
  /** The workload file. */
  text: string;
  flows: number;
  /** What the real system has and the workload does not. */
  leftOut: string[];
}

/** A real name in a comment must not end it, or drive a terminal. */
const asComment = (lines: readonly string[]) =>
  lines.map((line) => ` ${line.replace(/[\p{Cc}\p{Zl}\p{Zp}]/gu, '\ufffd')}`).join('\n') || null;

function heading({ vhost, queues, policiesForward }: System, leftOut: readonly string[]): string[] {
  const isMeasured = queues.some(({ activity }) => activity);
  return [
    `The ${plural(queues.length, 'queue')} of the virtual host ${quote(vhost)}, as a workload. Run it with:`,
    '  amqpwire run THIS-FILE --url amqp://user:password@host',
    '',
    'Every name begins with amqpwire.{run}, so the run declares queues of its own and deletes them afterwards.',
    ...(policiesForward
      ? ["amqpwire.nowhere does not exist. It keeps a policy from sending the run's messages on to a real exchange."]
      : []),
    '',
    ...(isMeasured
      ? ["Rates are the broker's means over its last minute, and consumer counts are its own."]
      : ['Rates and consumer counts are placeholders: the same rate for each flow, and one consumer for each queue.']),
    'Routing keys are made up to match the bindings. Unless a flow says otherwise, it has one publisher of durable',
    '1 KiB messages, and consumers that do no work. Set these to what your applications do.',
    ...(leftOut.length > 0 ? ['', 'Left out:', ...leftOut.slice(0, MOST_LISTED).map((what) => `- ${what}`)] : []),
    ...(leftOut.length > MOST_LISTED ? [`- and ${formatCount(leftOut.length - MOST_LISTED)} more`] : []),
  ];
}

/** A commented workload with the system's topology. `rate` is for flows whose own is not known. */
export function importSystem(system: System, rate: number): Imported {
  if (system.queues.length === 0) throw new WorkloadError(`there is no queue to import in ${quote(system.vhost)}`);
  const layout = layOut(system);
  if (layout.flows.length > MAX_FLOWS)
    throw new WorkloadError(`this would make ${layout.flows.length} flows, past the limit of ${MAX_FLOWS}: ${NARROW}`);
  const leftOut = new Set(layout.leftOut);
  const context = {
    rate,
    policiesForward: system.policiesForward,
    queueName: namer(),
    flowName: namer(),
    leaveOut: (what: string) => void leftOut.add(what),
  };
  const flows = layout.flows.map((flow) => flowOf(flow, context));

  const document = new Document(undefined, { aliasDuplicateObjects: false });
  const nodeOf = ({ value, comments }: Commented) => {
    const node = document.createNode(value, literal, { aliasDuplicateObjects: false }) as YAMLMap;
    // Maps and lists of plain values read best on one line.
    visit(node, {
      Map(_, map, { length }) {
        map.flow = length > 0 && map.items.length <= 2 && map.items.every((pair) => isScalar(pair.value));
      },
      Seq(_, list) {
        list.flow = list.items.every(isScalar);
      },
    });
    node.commentBefore = asComment(comments);
    return node;
  };
  const nodes = flows.map((flow, index) => {
    const node = nodeOf(flow);
    node.spaceBefore = index > 0;
    if (flow.subscribers.length > 0) node.set('subscribers', document.createNode(flow.subscribers.map(nodeOf)));
    return node;
  });
  document.contents = document.createNode({ name: 'imported', warmup: '5s', runFor: '1m', flows: nodes });
  document.commentBefore = asComment(heading(system, [...leftOut]));

  const text = document.toString({ lineWidth: 120 });
  if (Buffer.byteLength(text) > MAX_FILE_SIZE) throw new WorkloadError(`the workload would be over 1 MiB: ${NARROW}`);
  // What `run` would refuse is better refused now.
  parseWorkloads(text, { file: 'the imported workload', env: {} });
  return { text, flows: flows.length, leftOut: [...leftOut] };
}
