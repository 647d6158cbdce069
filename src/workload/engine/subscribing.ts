// The two ways in which a consumer gets its messages: it subscribes, or it polls.
import { setTimeout as sleep } from 'node:timers/promises';
import type { AmqpError, ConsumeOptions, Delivery, Filter, Session } from '../../index.js';
import { millis } from '../spec/units.js';
import type { Scalar } from '../spec/varied.js';
import type { Clock } from './clock.js';
import type { Source } from './path.js';

const AFTER_FAILURE_MS = 50;

/** RabbitMQ filters a stream by headers. The other brokers take the same as a JMS selector. */
function filterFor({ dialect }: Session, headers: Record<string, Scalar>): Filter {
  if (dialect.lacks.includes('selector')) return { headers };
  const literal = (value: Scalar) => (typeof value === 'string' ? `'${value.replaceAll("'", "''")}'` : value);
  return {
    selector: Object.entries(headers)
      .map(([name, value]) => `${name} = ${literal(value)}`)
      .join(' AND '),
  };
}

export function consumeOptions(session: Session, { workload, kind }: Source, quota: number): ConsumeOptions {
  const { pattern, publishers, consumers, topology } = workload;
  const { prefetch, acks, exclusive, filter, startAfter, startEvery } = consumers;
  const basics = { prefetch: Math.min(prefetch, quota), settle: acks ? 'manual' : 'none' } as const;
  if (kind === 'replies') return basics;
  const fromTheStart = publishers.count === 0 || pattern === 'backlog' || (startAfter ?? startEvery) !== undefined;
  const offset = consumers.offset ?? (fromTheStart ? 'first' : 'next');
  const isTime = typeof offset === 'string' && !['first', 'last', 'next'].includes(offset);
  return {
    ...basics,
    arguments: consumers.arguments,
    ...(exclusive && { exclusive }),
    ...(filter && { filter: filterFor(session, filter) }),
    ...(topology.queueType === 'stream' && { offset: isTime ? new Date(offset) : offset }),
  };
}

interface Taker {
  readonly finished: boolean;
  take(delivery: Delivery): Promise<void>;
}

/** Fetches one message after another, and pauses whenever the queue is empty. */
export async function poll(session: Session, source: Source, clock: Clock, taker: Taker): Promise<void> {
  const { acks, pollEvery = '0s' } = source.workload.consumers;
  const pauseMs = millis(pollEvery);
  while (!taker.finished) {
    try {
      const delivery = await (session as Session<'0-9-1'>).get(source.queue, { settle: acks ? 'manual' : 'none' });
      if (delivery) await taker.take(delivery);
      else {
        // An empty answer is service, and the pause is ours.
        source.silences.busyUntil(clock.now() + pauseMs * 1000);
        if (pauseMs > 0) await sleep(pauseMs, undefined, { ref: false });
      }
    } catch (error) {
      if (!(error as AmqpError).retryable) throw error;
      await sleep(AFTER_FAILURE_MS);
    }
  }
}
