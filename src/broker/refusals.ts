/** The broker's ways of saying no, in RabbitMQ's words where it has them, and how each protocol spells them. */
import { AmqpError, type ErrorCode, type ErrorScope } from '../support/errors.js';

interface Spelling {
  replyCode: number;
  replyName: string;
  condition: string;
  /** On the management link. */
  status: number;
}

const spell = (replyCode: number, replyName: string, condition: string, status = 400): Spelling => ({
  replyCode,
  replyName,
  condition,
  status,
});

const spellings: Partial<Record<ErrorCode, Spelling>> = {
  CLOSED: spell(320, 'CONNECTION_FORCED', 'amqp:connection:forced'),
  ACCESS_REFUSED: spell(403, 'ACCESS_REFUSED', 'amqp:unauthorized-access', 403),
  NOT_FOUND: spell(404, 'NOT_FOUND', 'amqp:not-found', 404),
  RESOURCE_LOCKED: spell(405, 'RESOURCE_LOCKED', 'amqp:resource-locked'),
  PRECONDITION_FAILED: spell(406, 'PRECONDITION_FAILED', 'amqp:precondition-failed', 409),
  INVALID_ARGUMENT: spell(406, 'PRECONDITION_FAILED', 'amqp:invalid-field'),
  CODEC: spell(501, 'FRAME_ERROR', 'amqp:decode-error'),
  LIMIT_EXCEEDED: spell(501, 'FRAME_ERROR', 'amqp:connection:framing-error'),
  NOT_ALLOWED: spell(530, 'NOT_ALLOWED', 'amqp:not-allowed'),
  UNSUPPORTED: spell(540, 'NOT_IMPLEMENTED', 'amqp:not-implemented', 501),
};

const OUT_OF_TURN = spell(505, 'UNEXPECTED_FRAME', 'amqp:illegal-state');

export function spellingOf(error: AmqpError): Spelling {
  return spellings[error.code] ?? OUT_OF_TURN;
}

export function refuse(code: ErrorCode, text: string, scope: ErrorScope = 'session'): AmqpError {
  return new AmqpError(code, scope, text);
}

export function notImplemented(what: string, scope: ErrorScope = 'session'): AmqpError {
  return refuse('UNSUPPORTED', `the embedded broker does not implement ${what}`, scope);
}

/** Anything else that is thrown ends the connection. */
export function isRefusal(thrown: unknown): thrown is AmqpError {
  return thrown instanceof AmqpError && thrown.scope === 'session';
}

export function named(kind: 'queue' | 'exchange', name: string): string {
  return `${kind} '${name}' in vhost '/'`;
}
