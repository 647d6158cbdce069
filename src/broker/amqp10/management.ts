/** RabbitMQ's management requests, which are shaped like HTTP's. */
import { createHash } from 'node:crypto';
import { encodeValue } from '../../codec/amqp10/index.js';
import { isTable, plain, type Table, typeOf, type Value } from '../../codec/values.js';
import { wire } from '../../codec/wire.js';
import { escapeSegment } from '../../dialects/rabbitmq-management.js';
import { argumentsOf, tableFor10, unescapeSegment } from '../conversion.js';
import { Exchange } from '../exchange.js';
import type { BindingSpec } from '../host.js';
import type { Peer } from '../peer.js';
import type { Queue } from '../queue.js';
import { isRefusal, notImplemented, refuse, spellingOf } from '../refusals.js';

type Reply = [status: number, body: Value];
/** `name` is what the path's pattern captured, still escaped. */
type Handler = (peer: Peer, name: string, body: Value) => Reply;

const DONE: Reply = [204, null];

const handlers: [RegExp, Handler][] = [
  [/^PUT \/queues\/([^/]+)$/, declareQueue],
  [/^GET \/queues\/([^/]+)$/, (peer, name) => [200, infoOf(peer.host.findQueue(unescapeSegment(name)))]],
  [/^DELETE \/queues\/([^/]+)$/, (peer, name) => counted(peer.host.deleteQueue(unescapeSegment(name), peer))],
  [
    /^DELETE \/queues\/([^/]+)\/messages$/,
    (peer, name) => counted(peer.host.queue(unescapeSegment(name), peer).purge()),
  ],
  [/^PUT \/exchanges\/([^/]*)$/, declareExchange],
  [/^DELETE \/exchanges\/([^/]*)$/, deleteExchange],
  [/^POST \/bindings$/, bind],
  [/^GET \/bindings\?(.+)$/, listBindings],
  [/^DELETE \/bindings\/(.+)$/, unbind],
  [/^PUT \/auth\/tokens$/, () => DONE],
];

export function manage(peer: Peer, verb: string, path: string, body: Value): Reply {
  try {
    for (const [pattern, handle] of handlers) {
      const match = pattern.exec(`${verb} ${path}`);
      if (match !== null) return handle(peer, match[1] ?? '', plain(body));
    }
    throw notImplemented(`the management request ${verb} ${path}`);
  } catch (error) {
    if (!isRefusal(error)) throw error;
    return [spellingOf(error).status, error.message];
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

function infoOf(queue: Queue): Table {
  const { durable, exclusive, autoDelete, arguments: table } = queue.spec;
  queue.touch();
  queue.dispatch();
  return {
    name: queue.name,
    vhost: '/',
    type: table['x-queue-type'],
    durable,
    exclusive,
    auto_delete: autoDelete,
    arguments: tableFor10(table),
    message_count: wire.ulong(queue.size),
    consumer_count: wire.uint(queue.consumers.length),
  };
}

function declareQueue(peer: Peer, escaped: string, body: Value): Reply {
  const name = unescapeSegment(escaped);
  const { auto_delete, ...spec } = fieldsOf(body, { durable: true, exclusive: false, auto_delete: false });
  const status = peer.host.queues.has(name) ? 200 : 201;
  return [status, infoOf(peer.host.declareQueue(name, { ...spec, autoDelete: auto_delete }, peer))];
}

function declareExchange({ host }: Peer, name: string, body: Value): Reply {
  const defaults = { type: 'direct', durable: true, auto_delete: false, internal: false };
  const { auto_delete, ...spec } = fieldsOf(body, defaults);
  host.declareExchange(unescapeSegment(name), { ...spec, autoDelete: auto_delete });
  return DONE;
}

function deleteExchange({ host }: Peer, name: string): Reply {
  host.deleteExchange(unescapeSegment(name));
  return DONE;
}

function bind(peer: Peer, _name: string, body: Value): Reply {
  const fields = fieldsOf(body, { source: '', destination_queue: '', destination_exchange: '', binding_key: '' });
  const to = fields.destination_queue === '' ? 'exchange' : 'queue';
  const { source, binding_key: key, arguments: table } = fields;
  peer.host.bind({ source, to, destination: fields[`destination_${to}`], key, arguments: table }, peer);
  return DONE;
}

/** The bindings that a query such as src=X&dstq=Q&key=K means, whatever their arguments. */
function findBindings({ host }: Peer, query: URLSearchParams): BindingSpec[] {
  const source = query.get('src') ?? '';
  const key = query.get('key') ?? '';
  const to = query.has('dstq') ? 'queue' : 'exchange';
  const name = query.get(to === 'queue' ? 'dstq' : 'dste') ?? '';
  return (host.exchanges.get(source)?.bindingsByKey.get(key) ?? [])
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

function listBindings(peer: Peer, query: string): Reply {
  const found = findBindings(peer, new URLSearchParams(query)).map(
    ({ source, to, destination, key, arguments: table }) => {
      const names = { src: source, [to === 'queue' ? 'dstq' : 'dste']: destination, key, args: hashOf(table) };
      const path = Object.entries(names).map(([name, value]) => `${name}=${escapeSegment(value)}`);
      const location = `/bindings/${path.join(';')}`;
      return { source, [`destination_${to}`]: destination, binding_key: key, arguments: tableFor10(table), location };
    },
  );
  return [200, found];
}

function unbind(peer: Peer, path: string): Reply {
  const query = new URLSearchParams(path.replaceAll(';', '&'));
  for (const binding of findBindings(peer, query)) {
    if (hashOf(binding.arguments) === query.get('args')) peer.host.unbind(binding, peer);
  }
  return DONE;
}
