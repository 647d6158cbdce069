/** A message as users see it. Each protocol's codec maps these fields to its own, and refuses those that it lacks. */
import { type AmqpError, invalidArgument } from '../support/errors.js';
import type { Table, Typed, Value } from './values.js';

export type Protocol = '0-9-1' | '1.0';

/** Text on both protocols. Bytes too, where they are not UTF-8; and on 1.0 a whole number or `wire.uuid`. */
export type MessageId = string | number | bigint | Uint8Array | Typed;

/** A text field takes bytes too, so that one that was received in another encoding than UTF-8 can be sent on. */
export interface CommonProperties {
  messageId?: MessageId | undefined;
  correlationId?: MessageId | undefined;
  contentType?: string | Uint8Array | undefined;
  contentEncoding?: string | Uint8Array | undefined;
  /** Where to send the answer: a consumer's `address`. */
  replyTo?: string | Uint8Array | undefined;
  /** 0-9-1 headers; 1.0 application properties. */
  headers?: Table | undefined;
  /** True unless told. */
  durable?: boolean | undefined;
  priority?: number | undefined;
  /** Milliseconds for which the message may wait in a queue. */
  ttl?: number | undefined;
  /** When it was made. 0-9-1 drops the milliseconds. */
  timestamp?: Date | Typed | undefined;
  userId?: string | Uint8Array | undefined;
}

export interface Properties091 {
  type?: string | Uint8Array | undefined;
  appId?: string | Uint8Array | undefined;
  clusterId?: string | Uint8Array | undefined;
}

export interface Properties10 {
  subject?: string | Uint8Array | undefined;
  groupId?: string | Uint8Array | undefined;
  groupSequence?: number | undefined;
  replyToGroupId?: string | Uint8Array | undefined;
  expiresAt?: Date | Typed | undefined;
  annotations?: Table | undefined;
  deliveryAnnotations?: Table | undefined;
  footer?: Table | undefined;
  /** In place of `body`: one AMQP value. */
  value?: Value | undefined;
  /** In place of `body`: one list for each sequence section. */
  sequence?: readonly (readonly Value[])[] | undefined;
  /** In place of `body`: several data sections. */
  data?: readonly Uint8Array[] | undefined;
}

export interface Routing {
  /** This message's routing key, on a publisher that was opened with `{ exchange }` alone. */
  key?: string | undefined;
  /** This message's address, on a publisher that was opened with `{ address: null }`. */
  to?: string | Uint8Array | undefined;
}

export interface AnyMessage extends CommonProperties, Properties091, Properties10, Routing {
  body?: Uint8Array | string | undefined;
}

declare const RECEIVED: unique symbol;

/** The fields of a received message. The mark is only in the type: it tells the compiler that there is a body. */
export type ReceivedFields = AnyMessage & { readonly [RECEIVED]: true };

/** Why each malformed field of a message cannot be read. */
export type Faults = Map<keyof AnyMessage, AmqpError>;

interface AnyHeaders {
  // biome-ignore lint/suspicious/noExplicitAny: no other index signature takes an interface. Values are checked on sending.
  headers?: { [name: string]: any } | undefined;
}

export type Message<P extends Protocol = Protocol> = AnyHeaders &
  {
    '0-9-1': Omit<AnyMessage, keyof Properties10 | 'headers'> & ({ body: Uint8Array | string } | { [RECEIVED]: true });
    '1.0': Omit<AnyMessage, keyof Properties091 | 'headers'>;
  }[P];

const fields091: readonly (keyof Properties091)[] = ['type', 'appId', 'clusterId'];
const fields10: readonly (keyof Properties10)[] = [
  'subject',
  'groupId',
  'groupSequence',
  'replyToGroupId',
  'expiresAt',
  'annotations',
  'deliveryAnnotations',
  'footer',
  'value',
  'sequence',
  'data',
];

const fields = new Set<string>([
  ...[
    'body',
    'messageId',
    'correlationId',
    'contentType',
    'contentEncoding',
    'replyTo',
    'headers',
    'durable',
    'priority',
  ],
  ...['ttl', 'timestamp', 'userId', 'key', 'to', ...fields091, ...fields10],
]);

/** The names last found at each position. Messages mostly share a shape, so a comparison spares the look-up. */
const recentNames: string[] = new Array(64).fill('body');

/** Refuses a misspelt field, which would be dropped in silence. Returns whether the message is a plain `{ body }`. */
export function checkFields(message: AnyMessage): boolean {
  if (typeof message !== 'object' || message === null) throw invalidArgument(NOT_A_MESSAGE);
  let position = 0;
  for (const name in message) {
    if (name !== recentNames[position]) {
      if (!fields.has(name)) throw unknownField(message, name);
      recentNames[position] = name;
    }
    position++;
  }
  return position === 1 && message.body !== undefined && Object.getPrototypeOf(message) === Object.prototype;
}

const NOT_A_MESSAGE = 'a message must be an object, such as { body }';

function unknownField(message: object, name: string): AmqpError {
  if (message instanceof Uint8Array) return invalidArgument(NOT_A_MESSAGE);
  return invalidArgument(`a message has no field "${name}"; choose from ${[...fields].join(', ')}`);
}

/** The fields that only one protocol carries. */
export const exclusiveFields: Record<Protocol, readonly (keyof AnyMessage)[]> = { '0-9-1': fields091, '1.0': fields10 };

export function foreignFieldError(message: AnyMessage, owner: Protocol): AmqpError {
  const names = exclusiveFields[owner].filter((name) => message[name] !== undefined);
  return invalidArgument(`only AMQP ${owner} can carry ${names.join(', ')}, and this connection does not speak it`);
}
