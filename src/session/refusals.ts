import { AmqpError, type ErrorCode, type ErrorScope } from '../support/errors.js';

/** Brokers give these passing states the same codes as lasting ones. */
const PASSING =
  /home node|is down|stopped by supervisor|has crashed|timed? ?out|in exclusive use|already connected|limit \(\d+\) is reached/i;

/** The error for a broker's refusal, in its own words. */
export function refusal(
  code: ErrorCode,
  scope: ErrorScope,
  brokerCode: number | string,
  brokerText: string | undefined,
  retryable?: boolean,
  deed = `closed the ${scope}`,
): AmqpError {
  const message = `the broker ${deed}: ${brokerCode}${brokerText ? ` ${brokerText}` : ''}`;
  // Names are quoted, and are the user's words rather than the broker's.
  const isPassing = PASSING.test(brokerText?.replace(/'[^']*'/g, '') ?? '');
  return new AmqpError(code, scope, message, { brokerCode, brokerText, retryable: isPassing || retryable });
}

/** For a call that was cut short by another call's refusal. */
export function collateral(cause: AmqpError): AmqpError {
  if (cause.scope === 'connection' || cause.code === 'CLOSED') return cause;
  return new AmqpError('CLOSED_BY_PEER', 'session', `the session ended meanwhile: ${cause.message}`, { cause });
}

export function tooLarge(size: number | string, limit: number, whose: string): AmqpError {
  const message = `a message of ${size} bytes is over ${whose} limit of ${limit}`;
  return new AmqpError('LIMIT_EXCEEDED', whose === 'our' ? 'link' : 'message', message);
}

export function unsupported(message: string, scope: ErrorScope = 'link'): AmqpError {
  return new AmqpError('UNSUPPORTED', scope, message);
}
