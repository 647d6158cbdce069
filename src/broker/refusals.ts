/** The errors with which the broker refuses a request, in RabbitMQ's words where it has them, and their codes on each protocol. */
import { AmqpError, type ErrorCode, type ErrorScope } from '../support/errors.js';

interface WireCodes {
  replyCode: number;
  replyName: string;
  condition: string;
  /** On the management link. */
  status: number;
}

const codes = (replyCode: number, replyName: string, condition: string, status = 400): WireCodes => ({
  replyCode,
  replyName,
  condition,
  status,
});

const wireCodes: Partial<Record<ErrorCode, WireCodes>> = {
  CLOSED: codes(320, 'CONNECTION_FORCED', 'amqp:connection:forced'),
  ACCESS_REFUSED: codes(403, 'ACCESS_REFUSED', 'amqp:unauthorized-access', 403),
  NOT_FOUND: codes(404, 'NOT_FOUND', 'amqp:not-found', 404),
  RESOURCE_LOCKED: codes(405, 'RESOURCE_LOCKED', 'amqp:resource-locked'),
  PRECONDITION_FAILED: codes(406, 'PRECONDITION_FAILED', 'amqp:precondition-failed', 409),
  INVALID_ARGUMENT: codes(406, 'PRECONDITION_FAILED', 'amqp:invalid-field'),
  CODEC: codes(501, 'FRAME_ERROR', 'amqp:decode-error'),
  LIMIT_EXCEEDED: codes(501, 'FRAME_ERROR', 'amqp:connection:framing-error'),
  NOT_ALLOWED: codes(530, 'NOT_ALLOWED', 'amqp:not-allowed'),
  UNSUPPORTED: codes(540, 'NOT_IMPLEMENTED', 'amqp:not-implemented', 501),
};

const OUT_OF_TURN = codes(505, 'UNEXPECTED_FRAME', 'amqp:illegal-state');

export function codesOf(error: AmqpError): WireCodes {
  return wireCodes[error.code] ?? OUT_OF_TURN;
}

export function refuse(code: ErrorCode, text: string, scope: ErrorScope = 'session'): AmqpError {
  return new AmqpError(code, scope, text);
}

export function notImplemented(what: string, scope: ErrorScope = 'session'): AmqpError {
  return refuse('UNSUPPORTED', `the embedded broker does not implement ${what}`, scope);
}

/** A refusal ends a channel or a link. Anything else that is thrown ends the connection. */
export function isRefusal(thrown: unknown): thrown is AmqpError {
  return thrown instanceof AmqpError && thrown.scope === 'session';
}

/** How errors name a queue or an exchange. */
export function label(kind: 'queue' | 'exchange', name: string, vhost: string): string {
  return `${kind} '${name}' in vhost '${vhost}'`;
}
