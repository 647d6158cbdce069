import { decodeValue, encodeValue } from '../../codec/amqp10/index.js';
import { isTable, type Table, type Value } from '../../codec/values.js';
import type { BindingSpec, DeleteOptions, QueueInfo, Topology } from '../../dialects/topology.js';
import type { AmqpError } from '../../support/errors.js';
import { unsupported } from '../refusals.js';
import { escapeSegment } from './dialects.js';
import { TOKEN_PATH } from './management.js';
import type { Session10 } from './session.js';

export function tableOf(value: Value | undefined): Table {
  return isTable(value) ? value : {};
}

function infoOf(reply: Value | undefined): QueueInfo {
  const { name, message_count = 0, consumer_count = 0 } = tableOf(reply);
  return { name: String(name), messageCount: Number(message_count), consumerCount: Number(consumer_count) };
}

function refuseConditions({ ifUnused, ifEmpty }: DeleteOptions): void {
  if (ifUnused || ifEmpty) throw unsupported('ifUnused and ifEmpty need AMQP 0-9-1', 'session');
}

/** Through the management node, on the brokers that have one. */
export function topologyOver(session: Session10): Topology {
  const queue = (name: string): string => `/queues/${escapeSegment(name)}`;
  const exchange = (name: string): string => `/exchanges/${escapeSegment(name)}`;
  const bindingQuery = ({ source, destination, to, key }: BindingSpec): string[] => [
    `src=${escapeSegment(source)}`,
    `${to === 'queue' ? 'dstq' : 'dste'}=${escapeSegment(destination)}`,
    `key=${escapeSegment(key)}`,
  ];
  return {
    async declareQueue(name, { autoDelete, ...rest }) {
      const path = queue(name || `amqpwire.gen-${crypto.randomUUID()}`);
      return infoOf(await session.manage('PUT', path, { ...rest, auto_delete: autoDelete }));
    },
    async manage(verb, path, body) {
      // The broker answers before it has looked at a token, and closes if it is bad: a second answer is the verdict.
      if (path === TOKEN_PATH) await session.manage(verb, path, body);
      return session.manage(verb, path, body);
    },
    checkQueue: async (name) => infoOf(await session.manage('GET', queue(name))),
    purgeQueue: async (name) => infoOf(await session.manage('DELETE', `${queue(name)}/messages`)).messageCount,
    async deleteQueue(name, options) {
      refuseConditions(options);
      return infoOf(await session.manage('DELETE', queue(name))).messageCount;
    },
    async declareExchange(name, { autoDelete, ...rest }) {
      await session.manage('PUT', exchange(name), { ...rest, auto_delete: autoDelete });
    },
    // The node has no request for this, so a link is tried. An internal exchange refuses it, and so exists.
    checkExchange: (name) =>
      session.probe(exchange(name)).catch((error: AmqpError) => {
        if (!error.brokerText?.startsWith('forbidden to publish to internal exchange')) throw error;
      }),
    async deleteExchange(name, options) {
      refuseConditions(options);
      await session.manage('DELETE', exchange(name));
    },
    async bind({ source, destination, to, key, arguments: table }) {
      await session.manage('POST', '/bindings', {
        source,
        [`destination_${to}`]: destination,
        binding_key: key,
        arguments: table,
      });
    },
    async unbind(binding) {
      const query = bindingQuery(binding);
      if (Object.keys(binding.arguments).length === 0) {
        await session.manage('DELETE', `/bindings/${query.join(';')};args=`);
        return;
      }
      // A binding with arguments is named by a hash of them that only the broker can make.
      const { isDeepStrictEqual } = await import('node:util');
      const wanted = decodeValue(encodeValue(binding.arguments));
      const found = await session.manage('GET', `/bindings?${query.join('&')}`);
      for (const { arguments: table, location } of Array.isArray(found) ? found.map(tableOf) : []) {
        if (isDeepStrictEqual(table, wanted)) await session.manage('DELETE', String(location));
      }
    },
  };
}
