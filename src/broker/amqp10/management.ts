/** RabbitMQ's management requests, which are shaped like HTTP's. */
import { createHash } from 'node:crypto';
import { encodeValue } from '../../codec/amqp10/index.js';
import { isTable, plain, type Table, typeOf, type Value } from '../../codec/values.js';
import { wire } from '../../codec/wire.js';
import { escapeSegment } from '../../dialects/rabbitmq-management.js';
import type { Connection } from '../connection.js';
import { argumentsOf, tableFor10, unescapeSegment } from '../conversion.js';
import { Exchange } from '../exchange.js';
import type { Queue } from '../queue.js';
import { codesOf, isRefusal, notImplemented, refuse } from '../refusals.js';
import { isPermissionError } from '../users.js';
import type { BindingSpec } from '../virtual-host.js';

type Reply = [status: number, body: Value];
/** `name` is what the path's pattern captured, still escaped. */
type Handler = (connection: Connection, name: string, body: Value) => Reply;

const DONE: Reply = [204, null];

const handlers: [RegExp, Handler][] = [
  [/^PUT \/queues\/([^/]+)$/, declareQueue],
  [
    /^GET \/queues\/([^/]+)$/,
    (connection, name) => [200, infoOf(connection, connection.vhost.findQueue(unescapeSegment(name)))],
  ],
  [
    /^DELETE \/queues\/([^/]+)$/,
    (connection, name) => counted(connection.vhost.deleteQueue(unescapeSegment(name), connection)),
  ],
  [
    /^DELETE \/queues\/([^/]+)\/messages$/,
    (connection, name) => counted(connection.vhost.readableQueue(unescapeSegment(name), connection).purge()),
  ],
  [/^PUT \/exchanges\/([^/]*)$/, declareExchange],
  [/^DELETE \/exchanges\/([^/]*)$/, deleteExchange],
  [/^POST \/bindings$/, bind],
  [/^GET \/bindings\?(.+)$/, listBindings],
  [/^DELETE \/bindings\/(.+)$/, unbind],
  [/^PUT \/auth\/tokens$/, () => DONE],
];

export function manage(connection: Connection, verb: string, path: string, body: Value): Reply {
  try {
    for (const [pattern, handle] of handlers) {
      const match = pattern.exec(`${verb} ${path}`);
      if (match !== null) return handle(connection, match[1] ?? '', plain(body));
    }
    throw notImplemented(`the management request ${verb} ${path}`);
  } catch (error) {
    if (!isRefusal(error) || isPermissionError(error)) throw error;
    return [codesOf(error).status, error.message];
  }
}

/** The body's fields, each of the type of its default. */
function fieldsOf<Fields extends Table>(body: Value, defaults: Fields): Fields & { arguments: Table } {
  const fields: Table = { arguments: {}, ...defaults };
  if (body !== null && !isTable(body)) throw refuse('INVALID_ARGUMENT', 'the body of the request is not a map');
  for (const [name, value = null] of Object.entries(body ?? {})) {
    if (!Object.hasOwn(fields, name) || typeOf(value) !== typeOf(fields[name] ?? null) || value instanceof Map) {
      throw refuse('INVALID_ARGUMENT', `invalid field '${name}'`);
    }
    fields[name] = isTable(value) ? argumentsOf(value) : value;
  }
  return fields as Fields & { arguments: Table };
}

function counted(messages: number): Reply {
  return [200, { message_count: wire.ulong(messages) }];
}

function infoOf({ vhost }: Connection, queue: Queue): Table {
  const { durable, exclusive, autoDelete, arguments: table } = queue.spec;
  const { messageCount, consumerCount } = queue.declared();
  return {
    name: queue.name,
    vhost: vhost.name,
    type: table['x-queue-type'],
    durable,
    exclusive,
    auto_delete: autoDelete,
    arguments: tableFor10(table),
    message_count: wire.ulong(messageCount),
    consumer_count: wire.uint(consumerCount),
  };
}

function declareQueue(connection: Connection, escaped: string, body: Value): Reply {
  const name = unescapeSegment(escaped);
  const { auto_delete, ...spec } = fieldsOf(body, { durable: true, exclusive: false, auto_delete: false });
  const status = connection.vhost.queues.has(name) ? 200 : 201;
  return [
    status,
    infoOf(connection, connection.vhost.declareQueue(name, { ...spec, autoDelete: auto_delete }, connection)),
  ];
}

function declareExchange(connection: Connection, name: string, body: Value): Reply {
  const defaults = { type: 'direct', durable: true, auto_delete: false, internal: false };
  const { auto_delete, ...spec } = fieldsOf(body, defaults);
  connection.vhost.declareExchange(unescapeSegment(name), { ...spec, autoDelete: auto_delete }, connection);
  return DONE;
}

function deleteExchange(connection: Connection, name: string): Reply {
  connection.vhost.deleteExchange(unescapeSegment(name), connection);
  return DONE;
}

function bind(connection: Connection, _name: string, body: Value): Reply {
  const fields = fieldsOf(body, { source: '', destination_queue: '', destination_exchange: '', binding_key: '' });
  const to = fields.destination_queue === '' ? 'exchange' : 'queue';
  const { source, binding_key: key, arguments: table } = fields;
  connection.vhost.bind({ source, to, destination: fields[`destination_${to}`], key, arguments: table }, connection);
  return DONE;
}

/** The bindings that a query such as src=X&dstq=Q&key=K means, whatever their arguments. */
function findBindings({ vhost }: Connection, query: URLSearchParams): BindingSpec[] {
  const source = query.get('src') ?? '';
  const key = query.get('key') ?? '';
  const to = query.has('dstq') ? 'queue' : 'exchange';
  const name = query.get(to === 'queue' ? 'dstq' : 'dste') ?? '';
  return (vhost.exchanges.get(source)?.bindingsByKey.get(key) ?? [])
    .filter(({ destination }) => destination.name === name && destination instanceof Exchange === (to === 'exchange'))
    .map((binding) => ({ source, to, destination: name, key, arguments: binding.arguments }));
}

function hashOf(table: Table): string {
  return Object.keys(table).length === 0
    ? ''
    : createHash('sha256')
        .update(encodeValue(tableFor10(table)))
        .digest('base64url');
}

function listBindings(connection: Connection, query: string): Reply {
  const found = findBindings(connection, new URLSearchParams(query)).map(
    ({ source, to, destination, key, arguments: table }) => {
      const names = { src: source, [to === 'queue' ? 'dstq' : 'dste']: destination, key, args: hashOf(table) };
      const path = Object.entries(names).map(([name, value]) => `${name}=${escapeSegment(value)}`);
      const location = `/bindings/${path.join(';')}`;
      return { source, [`destination_${to}`]: destination, binding_key: key, arguments: tableFor10(table), location };
    },
  );
  return [200, found];
}

function unbind(connection: Connection, path: string): Reply {
  const query = new URLSearchParams(path.replaceAll(';', '&'));
  for (const binding of findBindings(connection, query)) {
    if (hashOf(binding.arguments) === query.get('args')) connection.vhost.unbind(binding, connection);
  }
  return DONE;
}
