// Sorts a real system's queues into flows. A flow has one exchange and a queue belongs to one flow, so some bindings
// cannot be copied. Each of those is listed.
import { builtIn, keyFor, matcherOf } from './routing.js';
import { type Binding, type Exchange, groupBy, type Queue, type System, settingOf } from './system.js';

export interface Member {
  queue: Queue;
  /** To the flow's exchange. */
  bindings: Binding[];
  /** The queue that gets its dead letters. */
  deadLetters: Queue | undefined;
}

export interface FlowLayout {
  /** Undefined for the default exchange, whose flows have one member each. */
  exchange: Exchange | undefined;
  members: Member[];
}

export interface Layout {
  flows: FlowLayout[];
  leftOut: string[];
}

export const quote = (name: unknown): string => JSON.stringify(name);

export function layOut(system: System): Layout {
  const queues = new Map(system.queues.map((queue) => [queue.name, queue]));
  const declared = new Map(system.exchanges.map((exchange) => [exchange.name, exchange]));
  const exchangeOf = (name: string) => declared.get(name) ?? builtIn(name);
  const toQueues = system.bindings.filter((one) => one.destination_type === 'queue' && queues.has(one.destination));
  const routes = toQueues.map((one) => ({ ...one, matches: matcherOf(exchangeOf(one.source), [one]) }));
  const [from, to] = [groupBy(routes, (one) => one.source), groupBy(toQueues, (one) => one.destination)];
  const bindingsOf = ({ name }: Queue) => to.get(name) ?? [];

  /** The queues that get this one's dead letters, and nothing else. */
  function deadLetterTargets(queue: Queue): Queue[] {
    const [exchange, key] = [settingOf(queue, 'dead-letter-exchange'), settingOf(queue, 'dead-letter-routing-key')];
    if (typeof exchange !== 'string') return [];
    const ownKeys = [queue.name, ...bindingsOf(queue).map((one) => keyFor(exchangeOf(one.source), one))];
    const keys = typeof key === 'string' ? [key] : ownKeys;
    const bound = (from.get(exchange) ?? []).filter((one) => keys.some(one.matches));
    return (exchange === '' ? [String(key)] : bound.map(({ destination }) => destination))
      .flatMap((name) => queues.get(name) ?? [])
      .filter((target) => target !== queue && target.type !== 'stream' && !target.activity?.rate)
      .filter((target) => bindingsOf(target).every(({ source }) => source === exchange));
  }

  // In a retry loop two queues dead-letter to each other. The one without a TTL is the one that is published to.
  const hasTtl = (queue: Queue) => Number(settingOf(queue, 'message-ttl') !== undefined);
  const deadLetters = new Map<Queue, Queue>();
  const isTarget = new Set<Queue>();
  for (const queue of system.queues.toSorted((a, b) => hasTtl(a) - hasTtl(b))) {
    const target = deadLetterTargets(queue).find((one) => !isTarget.has(one) && !deadLetters.has(one));
    if (target === undefined || isTarget.has(queue)) continue;
    deadLetters.set(queue, target);
    isTarget.add(target);
  }

  const leftOut = [
    ...system.bindings
      .filter((one) => one.destination_type === 'exchange')
      .map((one) => `the binding from the exchange ${quote(one.source)} to the exchange ${quote(one.destination)}`),
    ...system.exchanges
      .filter((exchange) => 'alternate-exchange' in exchange.arguments)
      .map(({ name }) => `the alternate exchange of ${quote(name)}`),
    ...system.queues
      .filter((queue) => settingOf(queue, 'dead-letter-exchange') !== undefined && !deadLetters.has(queue))
      .map(({ name }) => `the dead-lettering of ${quote(name)}`),
  ];

  const members = system.queues
    .filter((queue) => !isTarget.has(queue))
    .map((queue): Member => {
      const [bindings = [], ...others] = [...groupBy(bindingsOf(queue), (one) => one.source).values()].sort(
        (a, b) => b.length - a.length,
      );
      for (const [other] of others) leftOut.push(`the bindings of ${quote(queue.name)} to ${quote(other?.source)}`);
      return { queue, bindings, deadLetters: deadLetters.get(queue) };
    });
  const flows = [...groupBy(members, ({ bindings }) => bindings[0]?.source ?? '')].flatMap<FlowLayout>(([name, own]) =>
    name === ''
      ? own.map((member) => ({ exchange: undefined, members: [member] }))
      : { exchange: exchangeOf(name), members: own },
  );
  return { flows, leftOut: [...new Set(leftOut)] };
}
