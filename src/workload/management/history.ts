// Turns successive readings of the management API into the broker's side of a result. It has no I/O and no clock.
import { sum } from '../result/helpers.js';
import type { AlarmReading, NodeReading, PolicyReading, QueueReading } from './requests.js';
import type { BrokerSample, BrokerSide, Episode } from './schema.js';

/** Past this many, samples are joined in pairs, so that a run of weeks still fits in memory. */
const MOST_SAMPLES = 3600;
const MOST_EVENTS = 10_000;

/** Finds when each of several conditions began and ended, from readings of which of them hold. */
class Episodes<Condition extends object> {
  readonly all: (Condition & Episode)[] = [];
  readonly #open = new Map<string, Episode>();

  observe(atMs: number, holding: readonly Condition[], keyOf: (one: Condition) => string = JSON.stringify): void {
    const byKey = new Map(holding.map((one) => [keyOf(one), one]));
    for (const [key, episode] of this.#open) {
      episode.toMs = atMs;
      episode.ongoing = byKey.delete(key);
      if (!episode.ongoing) this.#open.delete(key);
    }
    for (const [key, condition] of byKey) {
      if (this.all.length >= MOST_EVENTS) return;
      const episode = { ...condition, fromMs: atMs, toMs: atMs, ongoing: true };
      this.all.push(episode);
      this.#open.set(key, episode);
    }
  }
}

const worse = (pick: typeof Math.max, one?: number, other?: number) =>
  one === undefined || other === undefined ? (one ?? other) : pick(one, other);

const worseByNode = (pick: typeof Math.max, one: Record<string, number>, other: Record<string, number>) => ({
  ...one,
  ...Object.fromEntries(Object.entries(other).map(([node, value]) => [node, pick(value, one[node] ?? value)])),
});

/** Keeps the worse of each figure, so that no peak is lost. */
export const joinSamples = (one: BrokerSample, other: BrokerSample): BrokerSample => ({
  atMs: one.atMs,
  ready: worse(Math.max, one.ready, other.ready),
  unacknowledged: worse(Math.max, one.unacknowledged, other.unacknowledged),
  memoryBytes: worseByNode(Math.max, one.memoryBytes, other.memoryBytes),
  diskFreeBytes: worseByNode(Math.min, one.diskFreeBytes, other.diskFreeBytes),
});

type Silence = Omit<BrokerSide['unanswered'][number], keyof Episode>;

export class History {
  readonly #wanted: ReadonlySet<string>;
  readonly #queues = new Map<string, Omit<BrokerSide['queues'][number], 'policies' | 'definition'>>();
  readonly #policies = new Map<string, PolicyReading>();
  readonly #leaderSeenAtMs = new Map<string, number>();
  readonly #nodes = new Map<string, BrokerSide['nodes'][number]>();
  readonly #alarms = new Episodes<AlarmReading>();
  readonly #nodesDown = new Episodes<{ node: string }>();
  readonly #unanswered = new Episodes<Silence>();
  readonly #leaderChanges: BrokerSide['leaderChanges'] = [];
  #samples: BrokerSample[] = [];
  /** How many readings each sample stands for, and how many the last one holds so far. */
  #width = 1;
  #held = 1;

  constructor(queues: Iterable<string>) {
    this.#wanted = new Set(queues);
  }

  addAlarms(atMs: number, alarms: readonly AlarmReading[]): void {
    this.#alarms.observe(atMs, alarms);
  }

  addNodes(atMs: number, nodes: readonly NodeReading[]): Partial<BrokerSample> {
    const running = nodes.filter((node) => node.running);
    const down = nodes.filter((node) => !node.running).map(({ name }) => ({ node: name }));
    this.#nodesDown.observe(atMs, down);
    for (const { name, mem_limit, disk_free_limit } of running)
      this.#nodes.set(name, { name, memoryLimitBytes: mem_limit, diskLimitBytes: disk_free_limit });
    const byNode = (key: 'mem_used' | 'disk_free') =>
      Object.fromEntries(running.flatMap((node) => (node[key] === undefined ? [] : [[node.name, node[key]]])));
    return { memoryBytes: byNode('mem_used'), diskFreeBytes: byNode('disk_free') };
  }

  addPolicies(_atMs: number, all: readonly PolicyReading[]): void {
    for (const reading of all) if (this.#wanted.has(reading.name)) this.#policies.set(reading.name, reading);
  }

  get knowsPolicies(): boolean {
    return this.#policies.size > 0;
  }

  addQueues(atMs: number, all: readonly QueueReading[]): Partial<BrokerSample> {
    const queues = all.filter(({ name }) => this.#wanted.has(name));
    for (const queue of queues) this.#addQueue(atMs, queue);
    // A stream keeps what has been read, so its count is no backlog.
    const counted = queues.filter(({ type }) => type !== 'stream');
    // A sum that left out a queue whose node is down would look like a queue that had emptied.
    const total = (key: 'messages_ready' | 'messages_unacknowledged') =>
      counted.length > 0 && counted.every((queue) => queue[key] !== undefined)
        ? sum(counted, (queue) => queue[key] as number)
        : undefined;
    return { ready: total('messages_ready'), unacknowledged: total('messages_unacknowledged') };
  }

  /** Ends one round of readings. `failures` are the requests that got no answer in it. */
  addSample(atMs: number, figures: Partial<BrokerSample>, failures: readonly Silence[]): void {
    this.#unanswered.observe(atMs, failures, ({ subject }) => subject);
    const sample = { atMs, memoryBytes: {}, diskFreeBytes: {}, ...figures };
    if (this.#held < this.#width) {
      this.#samples.push(joinSamples(this.#samples.pop() as BrokerSample, sample));
      this.#held++;
      return;
    }
    if (this.#samples.length === MOST_SAMPLES) {
      this.#samples = this.#samples.flatMap((one, at, all) =>
        at % 2 === 0 ? joinSamples(one, all[at + 1] as BrokerSample) : [],
      );
      this.#width *= 2;
    }
    this.#samples.push(sample);
    this.#held = 1;
  }

  /** An API that was silent when last asked counts as silent until `endMs`. */
  finish(endMs: number): BrokerSide {
    return {
      samples: this.#samples,
      nodes: [...this.#nodes.values()],
      queues: [...this.#queues.values()].map((queue) => {
        const { policy, operator_policy, effective_policy_definition = {} } = this.#policies.get(queue.name) ?? {};
        const policies = [policy, operator_policy].filter((one) => one !== undefined);
        return { ...queue, policies, definition: effective_policy_definition };
      }),
      alarms: this.#alarms.all,
      nodesDown: this.#nodesDown.all,
      leaderChanges: this.#leaderChanges,
      unanswered: this.#unanswered.all.map((one) => (one.ongoing ? { ...one, toMs: endMs } : one)),
    };
  }

  #addQueue(atMs: number, reading: QueueReading): void {
    const { name, type, state, members } = reading;
    const before = this.#queues.get(name);
    // During an election there is no leader, and `node` still names the old one.
    const leader = members === undefined ? reading.node : reading.leader;
    const from = before?.leader;
    if (leader && from && leader !== from && this.#leaderChanges.length < MOST_EVENTS) {
      const afterMs = this.#leaderSeenAtMs.get(name) as number;
      this.#leaderChanges.push({ queue: name, from, to: leader, afterMs, atMs });
    }
    if (leader) this.#leaderSeenAtMs.set(name, atMs);
    // Of a queue that is down, the broker tells little more than the name.
    if (before && state === 'down') {
      before.leader = leader ?? from;
      return;
    }
    const isStream = type === 'stream';
    this.#queues.set(name, {
      name,
      type: type ?? before?.type,
      leader: leader ?? from,
      replicas: members?.length,
      peakReady: Math.max(before?.peakReady ?? 0, isStream ? 0 : (reading.messages_ready ?? 0)),
      peakUnacknowledged: Math.max(before?.peakUnacknowledged ?? 0, reading.messages_unacknowledged ?? 0),
    });
  }
}
