import { AmqpError, type ErrorCode, type ErrorScope } from '../support/errors.js';
import type { Dialect } from './dialect.js';

export interface Refusal {
  code: ErrorCode;
  scope: ErrorScope;
  brokerCode: number | string;
  brokerText: string | undefined;
  info?: AmqpError['info'];
  retryable?: boolean | undefined;
  /** Completes "the broker ...". Left out, it closed the scope. */
  deed?: string;
}

/** The error for a broker's refusal, in its own words. */
export function refusal(dialect: Pick<Dialect, 'isPassing' | 'adviceOn'>, facts: Refusal): AmqpError {
  const { code, scope, brokerCode, brokerText, info, deed = `closed the ${scope}` } = facts;
  const advice = dialect.adviceOn?.(brokerText ?? '');
  const message = `the broker ${deed}: ${brokerCode}${brokerText ? ` ${brokerText}` : ''}${advice ? `; ${advice}` : ''}`;
  const retryable = dialect.isPassing(brokerText ?? '') || facts.retryable;
  return new AmqpError(code, scope, message, { brokerCode, brokerText, info, retryable });
}
