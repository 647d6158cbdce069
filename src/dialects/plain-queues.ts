/** What the 1.0 brokers share that let a client declare plain queues, and nothing else. */
import { AmqpError, unsupported } from '../support/errors.js';
import type { DeleteOptions, QueueInfo, QueueSpec, Topology } from './topology.js';

export interface Queue extends QueueInfo {
  durable: boolean;
}

/** A management node's calls on queues. */
export interface QueueNode {
  find(name: string): Promise<Queue | undefined>;
  /** Does nothing if the queue exists, since another client may have just made it. */
  create(name: string, durable: boolean): Promise<void>;
  purge(name: string): Promise<number>;
  delete(name: string): Promise<void>;
}

export const freshQueueName = (): string => `amqpwire.gen-${crypto.randomUUID()}`;

/** A classic queue is the only type that these brokers have, so asking for one takes no argument. */
export function withoutQueueType(broker: string, spec: QueueSpec): QueueSpec {
  const { 'x-queue-type': type = 'classic', ...others } = spec.arguments;
  if (type !== 'classic') throw unsupported(`${broker} has no ${type} queues; leave out the type`, 'session');
  return { ...spec, arguments: others };
}

export function checkIsPlain(broker: string, spec: QueueSpec): void {
  if (spec.exclusive || spec.autoDelete) {
    const instead = 'for a temporary queue, consume from { dynamic: true }';
    throw unsupported(`${broker} takes no exclusive or auto-delete declarations over AMQP 1.0; ${instead}`, 'session');
  }
  const [argument] = Object.keys(withoutQueueType(broker, spec).arguments);
  if (argument !== undefined) {
    const instead = "leave it out, and set the queue's rules in the broker's configuration";
    throw unsupported(`${broker} takes no queue argument over AMQP 1.0, such as '${argument}'; ${instead}`, 'session');
  }
}

export function refuseConditions({ ifUnused, ifEmpty }: DeleteOptions): void {
  if (ifUnused || ifEmpty) throw unsupported('ifUnused and ifEmpty need AMQP 0-9-1', 'session');
}

/**
 * For an error on the way to a management node. If the broker refused a link or the request, this user cannot manage it,
 * which callers take as they do a broker with no such node. The condition is no guide: Artemis reports a missing
 * permission as an internal error. A full broker or a lost session may pass, so those errors stay what they are.
 */
export function asUnmanageable(error: AmqpError, meaning: string): AmqpError {
  const { scope, brokerCode } = error;
  const wasRefused = brokerCode !== undefined && (scope === 'link' || scope === 'message');
  if (!wasRefused || brokerCode === 'amqp:resource-limit-exceeded') return error;
  return new AmqpError('UNSUPPORTED', 'session', `${meaning}: ${error.message}`, { cause: error });
}

/** `instead` completes the refusal of every call on exchanges and bindings. */
export function withoutExchanges(broker: string, instead: string): Omit<Topology, `${string}Queue`> {
  const refuse = async (): Promise<never> => {
    throw unsupported(`${broker} takes no exchanges or bindings from a client over AMQP 1.0; ${instead}`, 'session');
  };
  return { declareExchange: refuse, checkExchange: refuse, deleteExchange: refuse, bind: refuse, unbind: refuse };
}

export function queuesThrough(
  broker: string,
  node: QueueNode,
): Pick<Topology, 'declareQueue' | 'checkQueue' | 'purgeQueue' | 'deleteQueue'> {
  async function existing(name: string): Promise<Queue> {
    const queue = await node.find(name);
    if (queue === undefined) throw new AmqpError('NOT_FOUND', 'session', `${broker} has no queue '${name}'`);
    return queue;
  }
  const infoOf = ({ name, messageCount, consumerCount }: Queue): QueueInfo => ({ name, messageCount, consumerCount });

  return {
    async declareQueue(given, spec) {
      checkIsPlain(broker, spec);
      const name = given || freshQueueName();
      const found = await node.find(name);
      if (found === undefined) await node.create(name, spec.durable);
      const queue = found ?? (await existing(name));
      if (queue.durable === spec.durable) return infoOf(queue);
      const message = `the queue '${name}' exists with durable: ${queue.durable}`;
      throw new AmqpError('PRECONDITION_FAILED', 'session', message);
    },
    checkQueue: async (name) => infoOf(await existing(name)),
    purgeQueue: (name) => existing(name).then(() => node.purge(name)),
    async deleteQueue(name, options) {
      refuseConditions(options);
      const queue = await node.find(name);
      if (queue !== undefined) await node.delete(name);
      return queue?.messageCount ?? 0;
    },
  };
}
