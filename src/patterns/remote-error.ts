/** A responder's error as a reply: its message is the body, and its name and code are headers. */

import type { Message, ReceivedMessage } from '../client/index.js';
import { AmqpError, messageOf } from '../support/errors.js';

const NAME = 'reply-error';
const CODE = 'reply-error-code';

export function errorReply(error: unknown): Message {
  const { name = 'Error', code } =
    error instanceof Error ? (error as NodeJS.ErrnoException) : ({} as Partial<AmqpError>);
  const hasCode = typeof code === 'string' || typeof code === 'number';
  return {
    body: messageOf(error).toWellFormed(),
    contentType: 'text/plain',
    headers: { [NAME]: String(name), [CODE]: hasCode ? code : undefined },
  };
}

export function errorIn(reply: ReceivedMessage): AmqpError | undefined {
  const { headers } = reply;
  if (headers[NAME] === undefined) return undefined;
  const cause = Object.assign(new Error(reply.body.toString()), { name: String(headers[NAME]), code: headers[CODE] });
  return new AmqpError('REMOTE_FAILED', 'message', `the responder failed: ${cause.message}`, { cause });
}
