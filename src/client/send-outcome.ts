/** How the caller of `send` hears what became of its message. */
import { type AmqpError, causedBy } from '../support/errors.js';

type Resolve = (result?: Promise<never>) => void;

export function settlePromise(error: AmqpError | undefined, resolve: Resolve): void {
  resolve(error === undefined ? undefined : Promise.reject(error));
}

export function notSent(cause: unknown): AmqpError {
  return causedBy(cause, 'NOT_SENT', 'message', 'the message was not sent');
}

export function inDoubt(cause: AmqpError): AmqpError {
  return causedBy(cause, 'IN_DOUBT', 'message', 'the broker may or may not have the message');
}
