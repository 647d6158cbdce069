// The queues and the exchange of a PerfTest command line.
import { shareOf } from '../spec/plan.js';
import { routingOf } from '../spec/routing.js';
import type { Topology, TopologySpec, WorkloadSpec } from '../spec/schema.js';
import type { Flags } from './flags.js';
import { fileNames, isoSeconds, patternNames, tableOf } from './values.js';

const STREAM_ARGUMENTS = { 'x-max-length-bytes': 20e9, 'x-stream-max-segment-size-bytes': 500e6 };

export interface Queues {
  topology: TopologySpec;
  /** Named only where the topology's shorthand cannot say which queue gets a message. */
  subscribers?: WorkloadSpec['subscribers'];
  /** How many queues each of PerfTest's consumers reads. Each of ours reads one. */
  queuesEach: number;
}

export const offsetOf = (flags: Flags) =>
  flags.text('stream-consumer-offset') ?? tableOf(flags, 'consumer-args')['x-stream-offset'];

export const hasRandomKeys = (flags: Flags): boolean =>
  flags.has('random-routing-key') || Boolean(flags.number('routing-key-cache-size'));

function queueSettings(flags: Flags) {
  flags.atMostOne('quorum-queue', 'stream-queue');
  const { 'x-queue-type': named, ...given } = tableOf(flags, 'queue-args');
  const shorthand = flags.has('quorum-queue') ? 'quorum' : flags.has('stream-queue') ? 'stream' : undefined;
  // Only a stream has offsets, so that is what the queue that exists must be.
  const implied = flags.has('predeclared') && offsetOf(flags) !== undefined ? 'stream' : undefined;
  const mostBytes = flags.text('max-length-bytes');
  const segmentBytes = flags.text('stream-max-segment-size-bytes');
  const maxAge = isoSeconds(flags, 'max-age');
  const settings: Record<string, string | number | boolean | undefined> = {
    ...given,
    ...(shorthand === 'stream' && STREAM_ARGUMENTS),
    ...(given['x-dead-letter-exchange'] === 'amq.default' && { 'x-dead-letter-exchange': '' }),
    ...(mostBytes !== undefined && { 'x-max-length-bytes': mostBytes === '0' ? undefined : mostBytes }),
    ...(segmentBytes !== undefined && { 'x-stream-max-segment-size-bytes': segmentBytes }),
    ...(maxAge !== undefined && { 'x-max-age': `${maxAge}s` }),
    ...(flags.has('leader-locator') && { 'x-queue-leader-locator': flags.text('leader-locator') }),
  };
  return {
    queueType: (shorthand ?? named ?? implied) as TopologySpec['queueType'],
    arguments: settings as TopologySpec['arguments'],
    lasting: flags.boolean('auto-delete') === false || shorthand !== undefined,
  };
}

export function queuesOf(flags: Flags, consumers: number): Queues {
  flags.atMostOne('queue', 'queue-pattern', 'queue-file');
  const type = flags.text('type') ?? 'direct';
  const exchange = flags.text('exchange') ?? type;
  const isDefault = exchange === '' || exchange === 'amq.default';
  const key = flags.text('routing-key');
  const sequence = patternNames(flags) ?? fileNames(flags);
  const names = sequence ?? flags.list('queue') ?? [];
  const { lasting, ...settings } = queueSettings(flags);
  const predeclared = flags.has('predeclared');
  if (flags.has('skip-binding-queues') && !predeclared && !isDefault)
    flags.refuse('skip-binding-queues', 'nothing would reach a new queue that is not bound: add -p');
  const common = {
    ...settings,
    exchange,
    // The broker's own exchanges have their types already.
    exchangeType: isDefault || (exchange.startsWith('amq.') && !flags.has('type')) ? undefined : type,
    routingKey: key,
    declare: !(predeclared && flags.has('skip-binding-queues')),
    reuse: predeclared,
    exclusive: (flags.has('exclusive') && consumers > 0) || undefined,
    // A queue that never had a consumer is not auto-deleted. Other instances may be using the exchange.
    keep: names.length > 0 && (lasting || consumers === 0) ? true : 'exchange',
  } as TopologySpec;
  const one = (topology: TopologySpec): Queues => ({ topology: { ...common, ...topology }, queuesEach: 1 });

  const [queue, ...extraQueues] = names;
  if (queue === undefined && consumers === 0) {
    if (predeclared || isDefault) return one({ declare: false, queue: isDefault ? key : undefined });
    return { ...one({}), subscribers: [] };
  }
  if (queue === undefined && predeclared) flags.refuse('predeclared', 'name the queue to consume with -u');

  const queuesEach = sequence === undefined ? Math.max(1, names.length) : 1;
  if (!isDefault && (hasRandomKeys(flags) || routingOf({ exchangeType: type } as Topology) === 'one')) {
    const listed = names.length > 0 ? names : Array.from({ length: consumers }, () => undefined);
    const subscribers = listed.map((name, index) => {
      const count = queuesEach > 1 ? consumers : shareOf(consumers, listed.length, index);
      const messages = Math.ceil(((flags.number('cmessages') ?? 0) * count) / queuesEach) || undefined;
      return {
        name: name ?? String(index + 1),
        queue: name,
        bindingKey: key ?? (type === 'x-consistent-hash' ? undefined : (name ?? 'perftest')),
        consumers: { count, messages },
      };
    });
    return { topology: common, subscribers, queuesEach: 1 };
  }
  if (queue === undefined) return one({ queuePerConsumer: true });
  if (extraQueues.length === 0) return one({ queue });
  // Only a key for each queue keeps the queues apart. Otherwise every queue gets every message.
  const byKey = isDefault || !/^(amq\.)?(fanout|headers|match)$/i.test(common.exchangeType ?? exchange);
  if (sequence !== undefined && key === undefined && byKey) return one({ queue: '{n}', copies: names, spread: true });
  return { topology: { ...common, queue, extraQueues }, queuesEach };
}
