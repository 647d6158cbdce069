/** Which policy holds for a queue or an exchange. Policies come from a definitions file, and never change. */
import type { Table } from '../codec/values.js';
import type { Policy } from './definitions.js';
import type { QueueType } from './queue-arguments.js';

type Target = QueueType | 'stream' | 'exchange';

const applyTo: Record<Target, string[]> = {
  classic: ['all', 'queues', 'classic_queues'],
  quorum: ['all', 'queues', 'quorum_queues'],
  stream: ['all', 'queues', 'streams'],
  exchange: ['all', 'exchanges'],
};

/** RabbitMQ passes over a whole policy if it has a key that the queue's type cannot honour. */
const STREAM_KEYS = ['max-age', 'stream-max-segment-size-bytes', 'initial-cluster-size'];
const foreignKeys: Record<Target, string[]> = {
  classic: [
    ...STREAM_KEYS,
    'delivery-limit',
    'dead-letter-strategy',
    'max-in-memory-length',
    'max-in-memory-bytes',
    'target-group-size',
  ],
  quorum: [...STREAM_KEYS, 'queue-mode', 'queue-master-locator'],
  stream: [
    ...['dead-letter-exchange', 'dead-letter-routing-key', 'dead-letter-strategy', 'delivery-limit', 'expires'],
    ...['max-length', 'max-in-memory-length', 'max-in-memory-bytes', 'message-ttl', 'overflow', 'queue-mode'],
  ],
  exchange: [],
};

/** Only the matching policy of the highest priority holds, and one operator policy, which can lower its limits. */
export function policyFor(policies: readonly Policy[], target: Target, name: string): Table {
  const matching = policies
    .filter((policy) => applyTo[target].includes(policy['apply-to']) && policy.pattern.test(name))
    .filter(({ definition }) => !foreignKeys[target].some((key) => key in definition))
    .sort((one, other) => other.priority - one.priority);
  const merged: Table = { ...matching.find(({ isOperator }) => !isOperator)?.definition };
  for (const [key, value] of Object.entries(matching.find(({ isOperator }) => isOperator)?.definition ?? {})) {
    const other = merged[key];
    merged[key] = typeof value === 'number' && typeof other === 'number' && other >= 0 ? Math.min(value, other) : value;
  }
  return merged;
}
