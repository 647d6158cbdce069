/** The arguments that RabbitMQ knows for a queue, and the settings that come of them and of the queue's policy. */
import type { Table, Value } from '../codec/values.js';

export type QueueType = 'classic' | 'quorum';
type Check = (value: Value | undefined) => boolean;

/** Ten years. */
export const LONGEST_TTL = 315_360_000_000;
const OVERFLOWS = ['drop-head', 'reject-publish', 'reject-publish-dlx'] as const;

export const isName: Check = (value) => typeof value === 'string' && Buffer.byteLength(value) <= 255;
const isAnything: Check = () => true;

function isInteger(least: number, most = Infinity): Check {
  return (value) =>
    Number.isInteger(typeof value === 'bigint' ? 0 : value) && Number(value) >= least && Number(value) <= most;
}

function isOneOf(...choices: Value[]): Check {
  return (value = null) => choices.includes(value);
}

/** For each argument, its valid values, and the one type of queue that takes it, if the others do not. */
export const queueArguments: Record<string, [isValid: Check, only?: QueueType | 'stream']> = {
  'x-queue-type': [isOneOf('classic', 'quorum')],
  'x-message-ttl': [isInteger(0, LONGEST_TTL)],
  'x-expires': [isInteger(1, LONGEST_TTL)],
  'x-max-length': [isInteger(0)],
  'x-max-length-bytes': [isInteger(0)],
  'x-overflow': [isOneOf(...OVERFLOWS)],
  'x-max-priority': [isInteger(0, 255), 'classic'],
  'x-single-active-consumer': [isOneOf(true, false)],
  'x-delivery-limit': [isInteger(-Infinity), 'quorum'],
  'x-dead-letter-exchange': [isName],
  'x-dead-letter-routing-key': [isName],
  'x-dead-letter-strategy': [isOneOf('at-most-once', 'at-least-once'), 'quorum'],
  // The rest are about disks, clusters and streams, and change nothing here.
  'x-queue-mode': [isOneOf('default', 'lazy'), 'classic'],
  'x-queue-version': [isOneOf(1, 2), 'classic'],
  'x-queue-master-locator': [isAnything, 'classic'],
  'x-queue-leader-locator': [isOneOf('client-local', 'balanced', 'random', 'least-leaders', 'min-masters')],
  'x-max-in-memory-length': [isInteger(0), 'quorum'],
  'x-max-in-memory-bytes': [isInteger(0), 'quorum'],
  'x-quorum-initial-group-size': [isInteger(1), 'quorum'],
  'x-max-age': [isAnything, 'stream'],
  'x-stream-max-segment-size-bytes': [isAnything, 'stream'],
  'x-initial-cluster-size': [isAnything, 'stream'],
};

/** A limit that is not set is `Infinity`. */
export interface QueueSettings {
  isQuorum: boolean;
  messageTtl: number;
  expires: number;
  maxLength: number;
  maxBytes: number;
  overflow: (typeof OVERFLOWS)[number];
  maxPriority: number;
  singleActiveConsumer: boolean;
  deliveryLimit: number;
  deadLetterExchange: string | undefined;
  deadLetterKey: string | undefined;
  deadLettersAtLeastOnce: boolean;
}

/** Where both set a limit, the lower one holds. For anything else the argument overrides the policy. */
export function queueSettings(table: Table, policy: Table): QueueSettings {
  const text = (name: string): string | undefined => (table[`x-${name}`] ?? policy[name]) as string | undefined;
  const limit = (name: string, byDefault = Infinity): number => {
    const given = [table[`x-${name}`], policy[name]].filter((value) => value !== undefined).map(Number);
    // A negative delivery limit means that there is none.
    return given.length === 0 ? byDefault : Math.min(...given.filter((value) => value >= 0));
  };
  const isQuorum = table['x-queue-type'] === 'quorum';
  const asked = (text('overflow') ?? 'drop-head') as QueueSettings['overflow'];
  // A quorum queue accepts this mode, but does not have it.
  const overflow = isQuorum && asked === 'reject-publish-dlx' ? 'drop-head' : asked;
  return {
    isQuorum,
    messageTtl: limit('message-ttl'),
    expires: limit('expires'),
    maxLength: limit('max-length'),
    maxBytes: limit('max-length-bytes'),
    overflow,
    maxPriority: Number(table['x-max-priority'] ?? 0),
    singleActiveConsumer: table['x-single-active-consumer'] === true,
    deliveryLimit: isQuorum ? limit('delivery-limit', 20) : Infinity,
    deadLetterExchange: text('dead-letter-exchange'),
    deadLetterKey: text('dead-letter-routing-key'),
    deadLettersAtLeastOnce: text('dead-letter-strategy') === 'at-least-once' && overflow === 'reject-publish',
  };
}
