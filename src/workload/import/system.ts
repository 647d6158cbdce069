/** One virtual host of a real broker, as far as a workload can copy it. Fields keep RabbitMQ's names. */
export interface System {
  vhost: string;
  queues: Queue[];
  exchanges: Exchange[];
  bindings: Binding[];
  /** Whether a policy may send messages on to another exchange. It could then apply to the run's names too. */
  policiesForward: boolean;
}

export type Table = Record<string, unknown>;

export interface Queue {
  name: string;
  type: string;
  arguments: Table;
  /** What its policy and its operator policy come to. */
  policy: Table;
  /** Known only from a broker that keeps statistics. */
  activity?: Activity | undefined;
}

export interface Activity {
  /** Messages a second that are published into the queue. */
  rate: number;
  consumers: number;
  /** The mean size of what it holds, if it holds anything. */
  messageSize: number | undefined;
}

export interface Exchange {
  name: string;
  type: string;
  arguments: Table;
}

export interface Binding {
  source: string;
  destination: string;
  destination_type: 'queue' | 'exchange';
  routing_key: string;
  arguments: Table;
}

export const forwards = ({ definition }: { definition: Table }): boolean =>
  'dead-letter-exchange' in definition || 'alternate-exchange' in definition;

/** An argument overrides the policy, but of two limits the lower one holds. */
export function settingOf(queue: Queue, key: string): unknown {
  const given = [queue.arguments[`x-${key}`], queue.policy[key]].filter((value) => value !== undefined);
  const areLimits = given.length === 2 && given.every((value) => typeof value === 'number' && value >= 0);
  return areLimits ? Math.min(...(given as number[])) : given[0];
}

/** Groups items by a key, in the order in which the keys first appear. */
export function groupBy<Item>(items: Iterable<Item>, keyOf: (item: Item) => string): Map<string, Item[]> {
  const groups = new Map<string, Item[]>();
  for (const item of items) {
    const group = groups.get(keyOf(item)) ?? [];
    if (group.push(item) === 1) groups.set(keyOf(item), group);
  }
  return groups;
}
