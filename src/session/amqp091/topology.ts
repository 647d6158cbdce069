import type { Method } from '../../codec/amqp091/methods.js';
import type { Dialect } from '../../dialects/dialect.js';
import type { BindingSpec, QueueInfo, Topology } from '../../dialects/topology.js';
import { unsupported } from '../../support/errors.js';
import type { Calls } from './calls.js';

function infoOf({ queue, messageCount, consumerCount }: Method<'queue.declare-ok'>): QueueInfo {
  return { name: queue, messageCount, consumerCount };
}

export function topologyOver(calls: Calls, dialect: Dialect): Topology {
  const rebind = async (verb: 'bind' | 'unbind', binding: BindingSpec): Promise<void> => {
    const { source, destination } = binding;
    const rest = { routingKey: binding.key, arguments: binding.arguments };
    if (binding.to === 'queue')
      await calls.call({ kind: `queue.${verb}`, exchange: source, queue: destination, ...rest });
    else await calls.call({ kind: `exchange.${verb}`, source, destination, ...rest });
  };
  return {
    async declareQueue(queue, spec) {
      if (dialect.refusesTransientQueues && !spec.durable && !spec.exclusive) {
        throw unsupported('on this broker a queue must be durable or exclusive; autoDelete suits either', 'session');
      }
      return infoOf(await calls.call({ kind: 'queue.declare', queue, ...spec }));
    },
    checkQueue: (queue) => calls.call({ kind: 'queue.declare', queue, passive: true }).then(infoOf),
    purgeQueue: async (queue) => (await calls.call({ kind: 'queue.purge', queue })).messageCount,
    deleteQueue: async (queue, { ifUnused, ifEmpty }) =>
      (await calls.call({ kind: 'queue.delete', queue, ifUnused, ifEmpty })).messageCount,
    async declareExchange(exchange, spec) {
      await calls.call({ kind: 'exchange.declare', exchange, ...spec });
    },
    async checkExchange(exchange) {
      await calls.call({ kind: 'exchange.declare', exchange, passive: true });
    },
    async deleteExchange(exchange, { ifUnused }) {
      await calls.call({ kind: 'exchange.delete', exchange, ifUnused });
    },
    bind: (binding) => rebind('bind', binding),
    unbind: (binding) => rebind('unbind', binding),
  };
}
