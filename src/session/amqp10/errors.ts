import type { Composite } from '../../codec/amqp10/definitions.js';
import type { Dialect } from '../../dialects/dialect.js';
import { refusal } from '../../dialects/refusal.js';
import { AmqpError, type ErrorCode, type ErrorScope } from '../../support/errors.js';

export type WireError = Composite<'error'>;

const codes = new Map<string, ErrorCode>([
  ['amqp:not-found', 'NOT_FOUND'],
  ['amqp:unauthorized-access', 'ACCESS_REFUSED'],
  ['amqp:resource-locked', 'RESOURCE_LOCKED'],
  ['amqp:precondition-failed', 'PRECONDITION_FAILED'],
  ['amqp:invalid-field', 'PRECONDITION_FAILED'],
  ['amqp:decode-error', 'PRECONDITION_FAILED'],
  ['amqp:not-allowed', 'NOT_ALLOWED'],
  ['amqp:not-implemented', 'UNSUPPORTED'],
  ['amqp:link:message-size-exceeded', 'LIMIT_EXCEEDED'],
  ['amqp:link:stolen', 'NOT_ALLOWED'],
  ['amqp:transaction:rollback', 'ROLLED_BACK'],
  ['amqp:transaction:timeout', 'ROLLED_BACK'],
]);

/** For a close, an end or a detach that the peer began. */
export function peerError(error: WireError | undefined, scope: ErrorScope, dialect: Dialect): AmqpError {
  if (error === undefined) return new AmqpError('CLOSED_BY_PEER', scope, `the broker closed the ${scope}`);
  return refusal(dialect, {
    code: codes.get(error.condition) ?? 'CLOSED_BY_PEER',
    scope,
    brokerCode: error.condition,
    brokerText: error.description,
  });
}

/** The description is kept short, so that the frame fits whatever the peer's limit. */
export function wireError(condition: string, description: string): WireError {
  return { kind: 'error', condition, description: description.slice(0, 140).toWellFormed() };
}

/** A breach by the peer that ends one session or one link, and the condition to tell it. */
export function breach(scope: 'session' | 'link', condition: string, what: string): AmqpError {
  return new AmqpError('PROTOCOL_VIOLATION', scope, `the peer broke the protocol: ${what}`, { brokerCode: condition });
}
