/** How the caller of `send` hears what became of its message. */
import { type AmqpError, causedBy } from '../errors.js';
import { Send } from './links.js';
import { noop } from './support/waiting.js';

type Resolve = (result?: Promise<never>) => void;
let latestResolve: Resolve = noop;

/** The executor of every send's promise, so that a message costs no closure of ours. */
export function captureResolve(resolve: Resolve): void {
  latestResolve = resolve;
}

/** A send that settles the promise which was just made with `captureResolve`. */
export function sendForLatest(): Send {
  return new Send(settlePromise, latestResolve);
}

export function isPromised(send: Send): boolean {
  return send.onOutcome === settlePromise;
}

function settlePromise(error: AmqpError | undefined, resolve: Resolve): void {
  resolve(error === undefined ? undefined : Promise.reject(error));
}

export function notSent(cause: unknown): AmqpError {
  return causedBy(cause, 'NOT_SENT', 'message', 'the message was not sent');
}

export function inDoubt(cause: AmqpError): AmqpError {
  return causedBy(cause, 'IN_DOUBT', 'message', 'the broker may or may not have the message');
}
