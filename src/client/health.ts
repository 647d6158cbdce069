import type { AmqpError } from '../support/errors.js';
import type { Connection } from './connection.js';
import type { Consumer } from './consumer.js';
import type { Publisher } from './publisher.js';

export interface Problem {
  readonly handle: Connection | Consumer | Publisher;
  readonly reason: 'recovering' | 'blocked' | 'ended' | 'stalled' | 'stuck';
  /** Which handle, and why, in a sentence. */
  readonly message: string;
  readonly error: AmqpError | undefined;
}

export interface Health {
  /** Whether the connection, and every consumer and publisher on it, is working. */
  readonly ok: boolean;
  readonly problems: readonly Problem[];
}

/** As JSON a problem leaves its handle out, so that a health endpoint can send it as it is. */
export function problem(
  handle: Problem['handle'],
  reason: Problem['reason'],
  message: string,
  error?: AmqpError,
): Problem {
  const found = { reason, message: error === undefined ? message : `${message}: ${error.message}`, error };
  return Object.defineProperty(found, 'handle', { value: handle }) as Problem;
}

const MOST_ENDED = 100;

/** Publishers and consumers that ended unasked. Each is a problem until it is closed, or another takes its place. */
export class EndedLinks {
  private readonly byName = new Map<string, Problem>();

  get problems(): Problem[] {
    return [...this.byName.values()];
  }

  ended(handle: Consumer | Publisher, error: AmqpError): void {
    this.byName.set(handle.description, problem(handle, 'ended', `${handle.description} has ended`, error));
    if (this.byName.size > MOST_ENDED) this.byName.delete(this.byName.keys().next().value as string);
  }

  opened({ description }: Consumer | Publisher): void {
    this.byName.delete(description);
  }

  closed(handle: Consumer | Publisher): void {
    if (this.byName.get(handle.description)?.handle === handle) this.byName.delete(handle.description);
  }
}
