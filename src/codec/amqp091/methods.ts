/** Every method, declared once. The types, the general codec and the arbitraries follow from this table. */
import { codecError, invalidArgument } from '../../support/errors.js';
import type { ByteReader } from '../byte-reader.js';
import type { ByteWriter } from '../byte-writer.js';
import { checkBoolean, inField } from '../checks.js';
import { type FieldType, type FieldValues, readField, writeField } from './fields.js';

interface Definition<Fields> {
  classId: number;
  methodId: number;
  fields: Fields;
  layout: [name: string, type: FieldType][];
}

function method<const Fields extends Record<string, FieldType>>(
  classId: number,
  methodId: number,
  fields: Fields,
): Definition<Fields> {
  return { classId, methodId, fields, layout: Object.entries(fields) };
}

const closing = { replyCode: 'short', replyText: 'prose', classId: 'short', methodId: 'short' } as const;
const tuning = { channelMax: 'short', frameMax: 'long', heartbeat: 'short' } as const;
const onQueue = { ticket: 'short', queue: 'shortstr' } as const;
const onExchange = { ticket: 'short', exchange: 'shortstr' } as const;
const route = { exchange: 'shortstr', routingKey: 'shortstr' } as const;
const delivery = { deliveryTag: 'longlong', redelivered: 'bit', ...route } as const;
const extras = { nowait: 'bit', arguments: 'table' } as const;
const betweenExchanges = {
  ticket: 'short',
  destination: 'shortstr',
  source: 'shortstr',
  routingKey: 'shortstr',
  ...extras,
} as const;

export const methods = {
  'connection.start': method(10, 10, {
    versionMajor: 'octet',
    versionMinor: 'octet',
    serverProperties: 'table',
    mechanisms: 'longstr',
    locales: 'longstr',
  }),
  'connection.start-ok': method(10, 11, {
    clientProperties: 'table',
    mechanism: 'shortstr',
    response: 'longstr',
    locale: 'shortstr',
  }),
  'connection.secure': method(10, 20, { challenge: 'longstr' }),
  'connection.secure-ok': method(10, 21, { response: 'longstr' }),
  'connection.tune': method(10, 30, tuning),
  'connection.tune-ok': method(10, 31, tuning),
  'connection.open': method(10, 40, { virtualHost: 'shortstr', capabilities: 'shortstr', insist: 'bit' }),
  'connection.open-ok': method(10, 41, { knownHosts: 'shortstr' }),
  'connection.close': method(10, 50, closing),
  'connection.close-ok': method(10, 51, {}),
  'connection.blocked': method(10, 60, { reason: 'prose' }),
  'connection.unblocked': method(10, 61, {}),
  'connection.update-secret': method(10, 70, { newSecret: 'longstr', reason: 'prose' }),
  'connection.update-secret-ok': method(10, 71, {}),

  'channel.open': method(20, 10, { outOfBand: 'shortstr' }),
  'channel.open-ok': method(20, 11, { channelId: 'longstr' }),
  'channel.flow': method(20, 20, { active: 'bit' }),
  'channel.flow-ok': method(20, 21, { active: 'bit' }),
  'channel.close': method(20, 40, closing),
  'channel.close-ok': method(20, 41, {}),

  'exchange.declare': method(40, 10, {
    ...onExchange,
    type: 'shortstr',
    passive: 'bit',
    durable: 'bit',
    autoDelete: 'bit',
    internal: 'bit',
    ...extras,
  }),
  'exchange.declare-ok': method(40, 11, {}),
  'exchange.delete': method(40, 20, { ...onExchange, ifUnused: 'bit', nowait: 'bit' }),
  'exchange.delete-ok': method(40, 21, {}),
  'exchange.bind': method(40, 30, betweenExchanges),
  'exchange.bind-ok': method(40, 31, {}),
  'exchange.unbind': method(40, 40, betweenExchanges),
  'exchange.unbind-ok': method(40, 51, {}),

  'queue.declare': method(50, 10, {
    ...onQueue,
    passive: 'bit',
    durable: 'bit',
    exclusive: 'bit',
    autoDelete: 'bit',
    ...extras,
  }),
  'queue.declare-ok': method(50, 11, { queue: 'shortstr', messageCount: 'long', consumerCount: 'long' }),
  'queue.bind': method(50, 20, { ...onQueue, ...route, ...extras }),
  'queue.bind-ok': method(50, 21, {}),
  'queue.purge': method(50, 30, { ...onQueue, nowait: 'bit' }),
  'queue.purge-ok': method(50, 31, { messageCount: 'long' }),
  'queue.delete': method(50, 40, { ...onQueue, ifUnused: 'bit', ifEmpty: 'bit', nowait: 'bit' }),
  'queue.delete-ok': method(50, 41, { messageCount: 'long' }),
  'queue.unbind': method(50, 50, { ...onQueue, ...route, arguments: 'table' }),
  'queue.unbind-ok': method(50, 51, {}),

  'basic.qos': method(60, 10, { prefetchSize: 'long', prefetchCount: 'short', global: 'bit' }),
  'basic.qos-ok': method(60, 11, {}),
  'basic.consume': method(60, 20, {
    ...onQueue,
    consumerTag: 'shortstr',
    noLocal: 'bit',
    noAck: 'bit',
    exclusive: 'bit',
    ...extras,
  }),
  'basic.consume-ok': method(60, 21, { consumerTag: 'shortstr' }),
  'basic.cancel': method(60, 30, { consumerTag: 'shortstr', nowait: 'bit' }),
  'basic.cancel-ok': method(60, 31, { consumerTag: 'shortstr' }),
  'basic.publish': method(60, 40, { ticket: 'short', ...route, mandatory: 'bit', immediate: 'bit' }),
  'basic.return': method(60, 50, { replyCode: 'short', replyText: 'prose', ...route }),
  'basic.deliver': method(60, 60, { consumerTag: 'shortstr', ...delivery }),
  'basic.get': method(60, 70, { ...onQueue, noAck: 'bit' }),
  'basic.get-ok': method(60, 71, { ...delivery, messageCount: 'long' }),
  'basic.get-empty': method(60, 72, { clusterId: 'shortstr' }),
  'basic.ack': method(60, 80, { deliveryTag: 'longlong', multiple: 'bit' }),
  'basic.reject': method(60, 90, { deliveryTag: 'longlong', requeue: 'bit' }),
  'basic.recover-async': method(60, 100, { requeue: 'bit' }),
  'basic.recover': method(60, 110, { requeue: 'bit' }),
  'basic.recover-ok': method(60, 111, {}),
  'basic.nack': method(60, 120, { deliveryTag: 'longlong', multiple: 'bit', requeue: 'bit' }),

  'confirm.select': method(85, 10, { nowait: 'bit' }),
  'confirm.select-ok': method(85, 11, {}),

  'tx.select': method(90, 10, {}),
  'tx.select-ok': method(90, 11, {}),
  'tx.commit': method(90, 20, {}),
  'tx.commit-ok': method(90, 21, {}),
  'tx.rollback': method(90, 30, {}),
  'tx.rollback-ok': method(90, 31, {}),
};

export type MethodKind = keyof typeof methods;
type Arguments<Fields> = { -readonly [Name in keyof Fields]: FieldValues[Fields[Name] & FieldType] };
type Loose<Values> = {
  [Name in keyof Values]?: (Values[Name] extends Uint8Array ? Uint8Array | string : Values[Name]) | undefined;
};

/** A decoded method, with every argument. */
export type Method<Kind extends MethodKind = MethodKind> = {
  [K in Kind]: { kind: K } & Arguments<(typeof methods)[K]['fields']>;
}[Kind];

/** A method to encode. Arguments that are left out are zero, false or empty. */
export type MethodInput<Kind extends MethodKind = MethodKind> = {
  [K in Kind]: { kind: K } & Loose<Arguments<(typeof methods)[K]['fields']>>;
}[Kind];

/** The class and method ids as the one 32-bit number that starts a method's payload. */
export function methodCode(kind: MethodKind): number {
  return (methods[kind].classId << 16) | methods[kind].methodId;
}

const kindsByCode = new Map((Object.keys(methods) as MethodKind[]).map((kind) => [methodCode(kind), kind]));

export function readMethod(reader: ByteReader): Method {
  const code = reader.u32();
  const kind = kindsByCode.get(code);
  if (kind === undefined) throw codecError(`class ${code >>> 16} has no method ${code & 0xffff}`);
  const decoded: Record<string, unknown> = { kind };
  let bits = 0;
  let mask = 0;
  for (const [name, type] of methods[kind].layout) {
    // Neighbouring bits share a byte, lowest first. No method has more than eight in a row.
    mask = type === 'bit' ? mask << 1 || 1 : 0;
    if (mask === 1) bits = reader.u8();
    decoded[name] = type === 'bit' ? (bits & mask) !== 0 : readField(reader, type);
  }
  return decoded as Method;
}

export function writeMethod(writer: ByteWriter, input: MethodInput): void {
  if (!Object.hasOwn(methods, input.kind)) throw invalidArgument(`there is no method called ${input.kind}`);
  writer.u32(methodCode(input.kind));
  let bits = 0;
  let mask = 0;
  for (const [name, type] of methods[input.kind].layout) {
    const value = (input as Record<string, unknown>)[name];
    mask = type === 'bit' ? mask << 1 || 1 : 0;
    try {
      if (type !== 'bit') {
        writeField(writer, type, value);
        continue;
      }
      if (mask === 1) writer.claim(1);
      bits = (mask === 1 ? 0 : bits) | (checkBoolean(value ?? false) ? mask : 0);
      writer.bytes[writer.offset - 1] = bits;
    } catch (error) {
      throw inField(`${input.kind} ${name}`, error);
    }
  }
}
