// Lays a workload out in queues and numbers. Subscribers, and the shorthand of copies, mirror, extraQueues and
// queuePerConsumer, all become sources here, and the engine knows only those.
import { flowsOf, subscriberOf } from './flows.js';
import { Schedule } from './schedule.js';
import type { Workload } from './schema.js';
import { countCopies, type PathNames, pathNames } from './topology.js';
import { millis } from './units.js';

/** A queue that the run reads, and whose consumers should between them see each message that it gets once. */
export interface SourcePlan {
  id: string;
  kind: 'queue' | 'mirror' | 'replies';
  queue: string;
  /** Its name in the result. The readers of a stream are a source each, and share one. */
  subscriber: string;
  /** The settings of its queue and its consumers, and its objectives. */
  workload: Workload;
  bindingKeys: string[];
  /** How many consumers the broker should count on the queue, at most. */
  consumers: number;
  /** The id of the source whose dead letters it gets. */
  deadLetterOf?: string | undefined;
}

/** A flow, or one copy of it. */
export interface PathPlan extends PathNames {
  workload: Workload;
  /** With no consumers there is still the queue, which nobody reads. */
  sources: SourcePlan[];
  publishers: number;
  consumers: number;
}

/** Consumers with the same settings, which may share connections. Consumer i reads `sourceOf(i)`. */
export interface ConsumerGroup {
  role: string;
  workload: Workload;
  count: number;
  toConsume: number;
  sourceOf(index: number): SourcePlan;
}

interface Totals {
  paths: PathPlan[];
  publishers: number;
  consumers: number;
  toPublish: number;
  toConsume: number;
  /** How many messages are due in the first `micros` of the run. Absent if any publisher is flat out. */
  dueBefore: ((micros: number) => number) | undefined;
}

/** Publisher i belongs to path i % paths.length. */
export interface FlowPlan extends Totals {
  workload: Workload;
  /** Its times count from `delayMicros` into the run. */
  schedule: Schedule | undefined;
  delayMicros: number;
  groups: ConsumerGroup[];
}

export interface Plan extends Totals {
  flows: FlowPlan[];
}

/** The size of share `index` when `total` things are shared out evenly among `parties`. */
export const shareOf = (total: number, parties: number, index: number): number =>
  Math.max(0, Math.ceil((total - index) / parties));

/** Whether each consumer gets every message, and so is a source of its own. */
export const fansOut = ({ topology }: Workload): boolean =>
  topology.queueType === 'stream' || topology.queuePerConsumer;

/** Warns of copies that `spread` leaves without a publisher, a consumer or a message. */
export function describeIdleQueues({ paths, publishers, consumers, toPublish }: FlowPlan): string[] {
  const warn = (idle: PathPlan[], lack: string, fix: string) => {
    const names = idle.slice(0, 3).map(({ queue }) => queue);
    const list = `${names.join(', ')}${idle.length > names.length ? ' and more' : ''}`;
    return idle.length === 0 ? [] : [`${idle.length} of ${paths.length} queues get no ${lack} (${list}): ${fix}.`];
  };
  const unfed = paths.filter((path, index) => publishers > 0 && (path.publishers === 0 || index >= toPublish));
  const unread = paths.filter((path) => consumers > 0 && path.consumers === 0);
  return [
    ...warn(unfed, 'load', publishers < paths.length ? 'each needs a publisher of its own' : 'send more messages'),
    ...warn(unread, 'consumer', 'each needs one of its own'),
  ];
}

const total = <Item>(items: readonly Item[], of: (item: Item) => number) =>
  items.reduce((sum, item) => sum + of(item), 0);
const turn = <Item>(items: readonly Item[], index: number) => items[index % items.length] as Item;

type Layout = Pick<FlowPlan, 'paths' | 'groups'>;

const quotaOf = ({ consumers, publishers, messages }: Workload) =>
  consumers.messages ?? (publishers.count === 0 ? messages : undefined) ?? Number.POSITIVE_INFINITY;

function layOutSubscribers(flow: Workload, runId: string): Layout {
  const [names] = pathNames(flow, runId) as [PathNames];
  const fill = (name: string) => name.replaceAll('{run}', runId);
  const subscribers = flow.subscribers ?? [];
  const each = subscribers.map((subscriber) => {
    const { name, queue, bindingKey = [], deadLetterOf, consumers } = subscriber;
    const workload = subscriberOf(flow, subscriber);
    const sources = Array.from(
      { length: fansOut(workload) ? Math.max(1, consumers.count) : 1 },
      (_, reader): SourcePlan => ({
        id: `${name} ${reader}`,
        kind: 'queue',
        queue: fill(queue),
        subscriber: name,
        workload,
        bindingKeys: [bindingKey].flat().map(fill),
        consumers: consumers.count,
        deadLetterOf: deadLetterOf === undefined ? undefined : `${deadLetterOf} 0`,
      }),
    );
    const sourceOf = (index: number) => turn(sources, index);
    return {
      sources,
      group: { role: `${name} consumer`, workload, count: consumers.count, toConsume: quotaOf(workload), sourceOf },
    };
  });
  const groups = each.map(({ group }) => group);
  const clients = { publishers: flow.publishers.count, consumers: total(groups, ({ count }) => count) };
  return { paths: [{ ...names, ...clients, workload: flow, sources: each.flatMap(({ sources }) => sources) }], groups };
}

function layOutTopology(workload: Workload, runId: string, scale: number): Layout {
  const { topology, publishers, consumers } = workload;
  const copies = countCopies(topology);
  const paths = pathNames(workload, runId).map((names, index) => {
    const readers = shareOf(consumers.count * scale, copies, index);
    const queues = [names.queue, ...(topology.extraQueues ?? [])];
    const source = (id: string, kind: SourcePlan['kind'], queue: string): SourcePlan => ({
      id,
      kind,
      queue,
      workload,
      subscriber: queue,
      bindingKeys: [names.bindingKey],
      consumers: readers,
    });
    const sources = Array.from({ length: Math.max(queues.length, fansOut(workload) ? readers : 0) }, (_, reader) =>
      source(
        `queue ${reader}`,
        'queue',
        topology.queuePerConsumer ? `${names.queue}.${reader + 1}` : turn(queues, reader),
      ),
    );
    if (names.mirror !== undefined) sources.push(source('mirror', 'mirror', names.mirror));
    const clients = { publishers: shareOf(publishers.count * scale, copies, index), consumers: readers };
    return { ...names, ...clients, workload, sources };
  });
  const group = (role: string, kind: SourcePlan['kind'], count: number, toConsume: number): ConsumerGroup => {
    const choices = paths.map(({ sources }) => sources.filter((source) => source.kind === kind));
    return {
      role,
      workload,
      count,
      toConsume,
      sourceOf: (index) => turn(turn(choices, index), Math.floor(index / copies)),
    };
  };
  const count = consumers.count * scale;
  const groups = [group('consumer', 'queue', count, quotaOf(workload) * scale)];
  if (topology.mirror !== undefined)
    groups.push(
      group('mirror consumer', 'mirror', fansOut(workload) ? Math.min(count, copies) : count, Number.POSITIVE_INFINITY),
    );
  return { paths, groups };
}

function planFlow(workload: Workload, runId: string): FlowPlan {
  const { topology, publishers, messages = Number.POSITIVE_INFINITY } = workload;
  const scale = topology.spread ? 1 : countCopies(topology);
  const { paths, groups } = workload.subscribers
    ? layOutSubscribers(workload, runId)
    : layOutTopology(workload, runId, scale);
  const schedule =
    publishers.rate === 'unlimited' || publishers.count === 0 ? undefined : new Schedule(publishers.rate, scale);
  const delayMicros = millis(publishers.startAfter ?? '0s') * 1000;
  const working = groups.filter(({ role, count }) => role !== 'mirror consumer' && count > 0);
  return {
    workload,
    paths,
    groups,
    schedule,
    delayMicros,
    publishers: publishers.count * scale,
    consumers: total(paths, (path) => path.consumers),
    toPublish: messages * scale,
    toConsume: working.length > 0 ? total(working, (group) => group.toConsume) : Number.POSITIVE_INFINITY,
    dueBefore: schedule && ((micros) => schedule.positionAt(Math.max(0, micros - delayMicros))),
  };
}

export function planOf(workload: Workload, runId: string): Plan {
  const flows = flowsOf(workload).map((flow) => planFlow(flow, runId));
  if (flows.length === 1) return { ...(flows[0] as FlowPlan), flows };
  const publishing = flows.filter((flow) => flow.publishers > 0);
  const paced = publishing.length > 0 && publishing.every((flow) => flow.dueBefore);
  return {
    flows,
    paths: flows.flatMap((flow) => flow.paths),
    publishers: total(flows, (flow) => flow.publishers),
    consumers: total(flows, (flow) => flow.consumers),
    toPublish: publishing.length > 0 ? total(publishing, (flow) => flow.toPublish) : Number.POSITIVE_INFINITY,
    toConsume: total(flows, (flow) => flow.toConsume),
    dueBefore: paced
      ? (micros) => total(publishing, (flow) => Math.min(flow.toPublish, flow.dueBefore?.(micros) ?? 0))
      : undefined,
  };
}
