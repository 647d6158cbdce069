import type { Method } from '../../codec/amqp091/methods.js';
import type { Dialect } from '../../dialects/dialect.js';
import { refusal } from '../../dialects/refusal.js';
import type { AmqpError, ErrorCode } from '../../support/errors.js';

const codes: Record<number, ErrorCode> = {
  311: 'LIMIT_EXCEEDED',
  402: 'NOT_FOUND',
  403: 'ACCESS_REFUSED',
  404: 'NOT_FOUND',
  405: 'RESOURCE_LOCKED',
  406: 'PRECONDITION_FAILED',
  530: 'NOT_ALLOWED',
  540: 'UNSUPPORTED',
};

export function closeError(close: Method<'channel.close' | 'connection.close'>, dialect: Dialect): AmqpError {
  const scope = close.kind === 'channel.close' ? 'session' : 'connection';
  const code = codes[close.replyCode];
  // A close that blames a method beyond the connection's own would follow that method again.
  const retryable = code === undefined ? close.classId <= 10 : undefined;
  return refusal(dialect, {
    code: code ?? 'CLOSED_BY_PEER',
    scope,
    brokerCode: close.replyCode,
    brokerText: close.replyText,
    retryable,
  });
}
