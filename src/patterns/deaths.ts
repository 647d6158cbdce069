import { plain, type ReceivedMessage, type Table, type Value } from '../client/index.js';

/** That RabbitMQ dead-lettered a message from one queue for one reason. */
export interface Death {
  readonly queue: string;
  readonly reason: 'rejected' | 'expired' | 'maxlen' | 'delivery_limit' | (string & {});
  /** How often. */
  readonly count: number;
  /** When it first did. 0-9-1 has whole seconds. */
  readonly time: Date | undefined;
  /** How the message had come to that queue. Keys after the first are from its `CC` header. */
  readonly exchange: string;
  readonly routingKeys: readonly string[];
}

/** The headers and annotations in which the broker writes that history. */
export const DEATH_HEADER = /^x-(death|opt-deaths|(first|last)-death-(queue|reason|exchange))$/;

/** The message's deaths, the latest first. Any sender can write these headers, so a malformed entry is left out. */
export function deathsOf({ headers, annotations }: ReceivedMessage): Death[] {
  const entries = annotations?.['x-opt-deaths'] ?? annotations?.['x-death'] ?? headers['x-death'];
  return listIn(entries).flatMap((entry) => deathIn(plain(entry)) ?? []);
}

function deathIn(entry: Value): Death | undefined {
  if (typeof entry !== 'object' || entry === null) return undefined;
  const field = (name: string): Value => plain((entry as Table)[name] ?? null);
  const [queue, reason, exchange] = ['queue', 'reason', 'exchange'].map((name) => textIn(field(name)));
  if (queue === undefined || reason === undefined) return undefined;
  const count = field('count');
  const time = field('first-time') ?? field('time');
  return {
    queue,
    reason,
    count: typeof count === 'number' ? count : 1,
    time: time instanceof Date ? time : undefined,
    exchange: exchange ?? '',
    routingKeys: listIn(field('routing-keys')).flatMap((key) => textIn(key) ?? []),
  };
}

function listIn(value: Value | undefined): Value[] {
  const list = plain(value ?? null);
  return Array.isArray(list) ? list : [];
}

export function textIn(value: Value | undefined): string | undefined {
  const text = plain(value ?? null);
  return typeof text === 'string' || Buffer.isBuffer(text) ? text.toString() : undefined;
}
