/** Between a program's values and message bodies: text, JSON, schemas and gzip. */
import { isUtf8 } from 'node:buffer';
import type { AnyMessage } from '../codec/message.js';
import { describe } from '../support/describe.js';
import { AmqpError, invalidArgument, messageOf } from '../support/errors.js';
import type { Decoder, Decoding, EncodedBody, Encoder, Encoding, Schema } from './api/formats.js';
import type { ReceivedMessage } from './api/message.js';

const DEFAULT_LIMIT = 128 * 2 ** 20;

/** A 1.0 body that is a value of its own, such as the map that rhea makes of an object, and not text or bytes. */
function valueIn(message: ReceivedMessage | undefined): unknown {
  const value = message?.value;
  return typeof value === 'string' || value instanceof Uint8Array ? undefined : value;
}

/** The body as text. Bytes that are not UTF-8 are refused, not replaced. */
export function text(body: Buffer, message?: ReceivedMessage): string {
  // rhea sends the null value for a message with no body.
  if ((valueIn(message) ?? null) !== null) throw new TypeError(`the body is ${describe(valueIn(message))}, not text`);
  const decoded = body.toString();
  if (decoded.includes('\ufffd') && !isUtf8(body)) throw new TypeError('the body is not UTF-8 text');
  return decoded;
}

text.encode = (value: string): EncodedBody => {
  if (typeof value !== 'string') throw new TypeError(`text must be a string, not ${describe(value)}`);
  return { body: value, contentType: 'text/plain' };
};

/** The body as JSON, with or without a byte order mark. `T` is taken on trust. */
export function json<T = unknown>(body: Buffer, message?: ReceivedMessage): T {
  const value = valueIn(message);
  if (value !== undefined) return value as T;
  const source = text(body);
  return JSON.parse(source.charCodeAt(0) === 0xfeff ? source.slice(1) : source);
}

json.encode = (value: unknown): EncodedBody => {
  const body = JSON.stringify(value);
  if (body === undefined) throw new TypeError(`JSON has no form for ${describe(value)}`);
  return { body, contentType: 'application/json' };
};

function isSchema(given: unknown): given is Schema<unknown, unknown> {
  return typeof (given as Schema<unknown, unknown> | undefined)?.['~standard']?.validate === 'function';
}

function validate<T>(schema: Schema<unknown, T>, value: unknown): T {
  const result = schema['~standard'].validate(value);
  if ('then' in result) {
    result.catch(() => {});
    throw new TypeError('the schema is asynchronous; check that part in the handler');
  }
  if (result.issues === undefined) return result.value;
  const issues = result.issues.slice(0, 5).map(({ message, path = [] }) => {
    const place = path.map((step) => String(typeof step === 'object' ? step.key : step)).join('.');
    return place === '' ? message : `${place}: ${message}`;
  });
  throw new TypeError(`the value does not fit its schema: ${issues.join('; ')}`, { cause: result.issues });
}

function zlib(): typeof import('node:zlib') {
  return process.getBuiltinModule('node:zlib');
}

function isGzip(contentEncoding: unknown): boolean {
  return typeof contentEncoding === 'string' && /^\s*(x-)?gzip\s*$/i.test(contentEncoding);
}

function tooLarge(limit: number): AmqpError {
  return new AmqpError(
    'LIMIT_EXCEEDED',
    'message',
    `without gzip, the body is over the maxMessageSize of ${limit} bytes`,
  );
}

function unzipped({ body, contentEncoding }: ReceivedMessage, limit: number): Buffer {
  if (!isGzip(contentEncoding)) return body;
  try {
    return zlib().gunzipSync(body, { maxOutputLength: Math.max(limit, 1) });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE') throw tooLarge(limit);
    throw new TypeError(`the body is not gzip, though its contentEncoding says so: ${messageOf(error)}`);
  }
}

/** A format or a schema gets the body unzipped. A plain function gets it as it came. */
export function decoderOf<T>(decoding: Decoding<T>, limit: number): Decoder<T> {
  if (isSchema(decoding))
    return (_body, message) => validate(decoding as Schema<unknown, T>, json(unzipped(message, limit), message));
  if (typeof decoding !== 'function') throw invalidArgument('decode must be a function or a schema', 'link');
  return 'encode' in decoding ? (_body, message) => decoding(unzipped(message, limit), message) : decoding;
}

/** What the `decode` option would make of a message: for a reply, or a message from `get`. */
export function decode<T>(message: ReceivedMessage, decoding: Decoding<T>, maxMessageSize = DEFAULT_LIMIT): T {
  return decoderOf(decoding, maxMessageSize)(message.body, message);
}

function bodyEncoderOf(encoding: Encoding<unknown>): Encoder<unknown> {
  if (isSchema(encoding)) {
    // What is sent is the schema's input, so that the same schema can decode it.
    return (value) => {
      validate(encoding, value);
      return json.encode(value);
    };
  }
  if (typeof encoding !== 'function') throw invalidArgument('encode must be a function or a schema', 'link');
  return 'encode' in encoding ? (value) => encoding.encode(value) : encoding;
}

/** Turns a message's `value` into its body. */
export function encoderOf(
  encoding: Encoding<unknown>,
  gzip: boolean,
  limit: number,
): (message: AnyMessage) => AnyMessage {
  const encodeBody = bodyEncoderOf(encoding);
  return (message) => {
    if (message?.body !== undefined) throw invalidArgument('a publisher with encode takes { value }, not a body');
    let encoded: EncodedBody;
    try {
      encoded = encodeBody(message.value);
    } catch (cause) {
      throw new AmqpError('INVALID_ARGUMENT', 'message', `the value could not be encoded: ${messageOf(cause)}`, {
        cause,
      });
    }
    if (encoded?.body === undefined) throw invalidArgument('encode must return { body, contentType }');
    const result = {
      ...message,
      value: undefined,
      body: encoded.body,
      contentType: message.contentType ?? encoded.contentType,
    };
    if (gzip) result.contentEncoding ??= 'gzip';
    if (!isGzip(result.contentEncoding)) return result;
    if (Buffer.byteLength(result.body) > limit) throw tooLarge(limit);
    return { ...result, body: zlib().gzipSync(result.body) };
  };
}
