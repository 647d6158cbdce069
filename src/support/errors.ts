/** Each code, and whether trying again can help unless the error says otherwise. */
const retryableByCode = {
  // What became of a message that was sent.
  UNROUTABLE: false,
  REFUSED: true,
  NOT_SENT: true,
  IN_DOUBT: true,
  // Reaching the broker, and losing it.
  CONNECT_FAILED: true,
  TLS_FAILED: false,
  LOGIN_REFUSED: false,
  PROTOCOL_MISMATCH: false,
  CONNECTION_LOST: true,
  HEARTBEAT_MISSED: true,
  CLOSED_BY_PEER: true,
  TIMEOUT: true,
  // The broker said no.
  NOT_FOUND: false,
  ACCESS_REFUSED: false,
  RESOURCE_LOCKED: true,
  PRECONDITION_FAILED: false,
  NOT_ALLOWED: false,
  UNSUPPORTED: false,
  ROLLED_BACK: true,
  // The bytes were wrong.
  CODEC: false,
  PROTOCOL_VIOLATION: true,
  LIMIT_EXCEEDED: false,
  // The program's own doing.
  INVALID_ARGUMENT: false,
  CLOSED: false,
  ABORTED: false,
  HANDLER_FAILED: true,
  DECODE_FAILED: false,
  REMOTE_FAILED: false,
  STALLED: true,
  ABANDONED: false,
} as const;

export type ErrorCode = keyof typeof retryableByCode;

/** The largest thing that failed. */
export type ErrorScope = 'connection' | 'session' | 'link' | 'message';

export interface ErrorDetails {
  retryable?: boolean | undefined;
  brokerCode?: number | string | undefined;
  brokerText?: string | undefined;
  info?: Readonly<Record<string, unknown>> | undefined;
  cause?: unknown;
}

const BRAND = Symbol.for('amqpwire.AmqpError');

/** The one error class. Branch on `code`; the message is for people and may change. */
export class AmqpError extends Error {
  readonly code: ErrorCode;
  readonly scope: ErrorScope;
  readonly retryable: boolean;
  /** A 0-9-1 reply code or a 1.0 error condition, from this error or the one that caused it. */
  readonly brokerCode: number | string | undefined;
  /** The broker's own words. */
  readonly brokerText: string | undefined;
  /** 1.0: the details that the broker gave beside its words. */
  readonly info: Readonly<Record<string, unknown>> | undefined;

  /** A program may load both the ES module and the CommonJS build, and an error of either is one of both. */
  static override [Symbol.hasInstance](value: unknown): value is AmqpError {
    // biome-ignore lint/complexity/noThisInStatic: a subclass must not claim every AmqpError
    if (this !== AmqpError) return Function.prototype[Symbol.hasInstance].call(this, value);
    return typeof value === 'object' && value !== null && BRAND in value;
  }

  constructor(code: ErrorCode, scope: ErrorScope, message: string, details: ErrorDetails = {}) {
    super(message, details.cause === undefined ? undefined : { cause: details.cause });
    const cause = details.cause instanceof AmqpError ? details.cause : undefined;
    this.code = code;
    this.scope = scope;
    this.retryable = details.retryable ?? retryableByCode[code];
    this.brokerCode = details.brokerCode ?? cause?.brokerCode;
    this.brokerText = details.brokerText ?? cause?.brokerText;
    this.info = details.info ?? cause?.info;
  }
}
AmqpError.prototype.name = 'AmqpError';
Object.defineProperty(AmqpError.prototype, BRAND, { value: true });

export function codecError(message: string): AmqpError {
  return new AmqpError('CODEC', 'message', message);
}

export function invalidArgument(message: string, scope: ErrorScope = 'message'): AmqpError {
  return new AmqpError('INVALID_ARGUMENT', scope, message);
}

export function protocolViolation(message: string, scope: ErrorScope = 'connection'): AmqpError {
  return new AmqpError('PROTOCOL_VIOLATION', scope, `the peer broke the protocol: ${message}`);
}

export function closedError(scope: ErrorScope): AmqpError {
  return new AmqpError('CLOSED', scope, `the ${scope} is closed`);
}

export function abortedError(signal: { reason: unknown }, scope: ErrorScope): AmqpError {
  return new AmqpError('ABORTED', scope, 'the call was aborted', { cause: signal.reason });
}

export function messageOf(thrown: unknown): string {
  if (thrown instanceof Error) return thrown.message || String((thrown as NodeJS.ErrnoException).code ?? thrown.name);
  return typeof thrown === 'object' && thrown !== null ? 'an object that is not an Error' : String(thrown);
}

/** Wraps `cause` in a new error that says what it meant for the caller. */
export function causedBy(cause: unknown, code: ErrorCode, scope: ErrorScope, meaning: string): AmqpError {
  const retryable = cause instanceof AmqpError ? cause.retryable : undefined;
  return new AmqpError(code, scope, `${meaning}: ${messageOf(cause)}`, { cause, retryable });
}

export function asAmqpError(thrown: unknown, code: ErrorCode, scope: ErrorScope): AmqpError {
  return thrown instanceof AmqpError ? thrown : new AmqpError(code, scope, messageOf(thrown), { cause: thrown });
}

export function unsupported(message: string, scope: ErrorScope = 'link'): AmqpError {
  return new AmqpError('UNSUPPORTED', scope, message);
}
