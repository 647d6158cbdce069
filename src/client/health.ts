import type { AmqpError } from '../support/errors.js';
import type { Problem } from './api/connection.js';
import type { ClientConsumer } from './consumer.js';
import type { ClientPublisher } from './publisher.js';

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

  ended(handle: ClientConsumer | ClientPublisher, error: AmqpError): void {
    this.byName.set(handle.description, problem(handle, 'ended', `${handle.description} has ended`, error));
    if (this.byName.size > MOST_ENDED) this.byName.delete(this.byName.keys().next().value as string);
  }

  opened({ description }: ClientConsumer | ClientPublisher): void {
    this.byName.delete(description);
  }

  closed(handle: ClientConsumer | ClientPublisher): void {
    if (this.byName.get(handle.description)?.handle === handle) this.byName.delete(handle.description);
  }
}
