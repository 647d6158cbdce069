import { AmqpError } from '../support/errors.js';

export const UNROUTABLE_ADVICE = 'If nobody need be listening, send with mandatory: false';

/** For a call that was cut short by another call's refusal. */
export function collateral(cause: AmqpError): AmqpError {
  if (cause.scope === 'connection' || cause.code === 'CLOSED') return cause;
  return new AmqpError('CLOSED_BY_PEER', 'session', `the session ended meanwhile: ${cause.message}`, { cause });
}

export function tooLarge(size: number | string, limit: number, whose: string): AmqpError {
  const message = `a message of ${size} bytes is over ${whose} limit of ${limit}`;
  return new AmqpError('LIMIT_EXCEEDED', whose === 'our' ? 'link' : 'message', message);
}

export const STOLEN = 'amqp:link:stolen';

/** Another client has attached a link of the same name. To attach again would only evict that one in turn. */
export function isStolen({ brokerCode, scope }: AmqpError): boolean {
  return brokerCode === STOLEN && scope === 'link';
}
