import type { Composite } from '../../codec/amqp10/definitions.js';
import type { Dialect } from '../../dialects/dialect.js';
import { refusal } from '../../dialects/refusal.js';
import { AmqpError, type ErrorCode, type ErrorScope } from '../../support/errors.js';
import { STOLEN } from '../refusals.js';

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
  [STOLEN, 'NOT_ALLOWED'],
  ['amqp:link:redirect', 'NOT_FOUND'],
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
    info: error.info,
  });
}

/** The broker's words in a `rejected` outcome, to end a sentence with. RabbitMQ names the queue and the reason in `info`. */
export function wordsOf(error: WireError | undefined): string {
  if (error === undefined) return '';
  const details = Object.entries(error.info ?? {})
    .filter(([, value]) => typeof value === 'string')
    .map(([name, value]) => `${name}: ${value}`);
  const words = [error.condition, error.description, details.length > 0 && `(${details.join(', ')})`];
  return `: ${words.filter(Boolean).join(' ')}`;
}

/** The description is kept short, so that the frame fits whatever the peer's limit. */
export function wireError(condition: string, description: string): WireError {
  return { kind: 'error', condition, description: description.slice(0, 140).toWellFormed() };
}

/** A breach by the peer, what it ends, and the condition to tell it. */
export function breach(scope: Exclude<ErrorScope, 'message'>, condition: string, what: string): AmqpError {
  return new AmqpError('PROTOCOL_VIOLATION', scope, `the peer broke the protocol: ${what}`, { brokerCode: condition });
}
