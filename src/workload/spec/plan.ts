import { Schedule } from './schedule.js';
import type { Workload } from './schema.js';
import { countCopies, type PathNames, pathNames } from './topology.js';

/** A queue that the run reads, and whose consumers should between them see every message once. */
export interface SourcePlan {
  id: string;
  kind: 'queue' | 'mirror' | 'replies';
  queue: string;
}

export interface PathPlan extends PathNames {
  /** With no consumers there is still the queue, which nobody reads. */
  sources: SourcePlan[];
  publishers: number;
  consumers: number;
}

/** A workload laid out in numbers. Client i of either kind belongs to path i % paths.length. */
export interface Plan {
  paths: PathPlan[];
  publishers: number;
  consumers: number;
  schedule: Schedule | undefined;
  toPublish: number;
  toConsume: number;
}

/** The size of share `index` when `total` things are shared out evenly among `parties`. */
export const shareOf = (total: number, parties: number, index: number): number =>
  Math.max(0, Math.ceil((total - index) / parties));

/** Whether each consumer gets every message, and so is a source of its own. */
export const fansOut = ({ topology }: Workload): boolean =>
  topology.queueType === 'stream' || topology.queuePerConsumer;

/** Warns of copies that `spread` leaves without a publisher, a consumer or a message. */
export function describeIdleQueues({ paths, publishers, consumers, toPublish }: Plan): string[] {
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

export function planOf(workload: Workload, runId: string): Plan {
  const { topology, publishers, consumers, messages } = workload;
  const copies = countCopies(topology);
  const scale = topology.spread ? 1 : copies;
  const paths = pathNames(workload, runId).map((names, index) => {
    const readers = shareOf(consumers.count * scale, copies, index);
    const queues = [names.queue, ...(topology.extraQueues ?? [])];
    const sources = Array.from(
      { length: Math.max(queues.length, fansOut(workload) ? readers : 0) },
      (_, reader): SourcePlan => ({
        id: `queue ${reader}`,
        kind: 'queue',
        queue: topology.queuePerConsumer ? `${names.queue}.${reader + 1}` : (queues[reader % queues.length] as string),
      }),
    );
    if (names.mirror !== undefined) sources.push({ id: 'mirror', kind: 'mirror', queue: names.mirror });
    return { ...names, sources, publishers: shareOf(publishers.count * scale, copies, index), consumers: readers };
  });
  return {
    paths,
    publishers: publishers.count * scale,
    consumers: consumers.count * scale,
    schedule:
      publishers.rate === 'unlimited' || publishers.count === 0 ? undefined : new Schedule(publishers.rate, scale),
    toPublish: (messages ?? Number.POSITIVE_INFINITY) * scale,
    toConsume:
      (consumers.messages ?? (publishers.count === 0 ? messages : undefined) ?? Number.POSITIVE_INFINITY) * scale,
  };
}
