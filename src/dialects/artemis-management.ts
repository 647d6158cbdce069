/**
 * Artemis's management address. A request names a resource and an operation in its headers, and has the arguments as a
 * JSON array. The reply has the result as the one element of another.
 */
import { AmqpError, unsupported } from '../support/errors.js';
import type { Dialect, ManagementLinks, Terminus } from './dialect.js';
import { asUnmanageable, type QueueNode, queuesThrough, withoutExchanges } from './plain-queues.js';
import type { Topology } from './topology.js';

const NODE = { address: 'activemq.management', isPaired: false };
const CANNOT_MANAGE = `this user cannot manage Artemis, which takes the permissions to send to and manage ${NODE.address} and to make a temporary queue`;
/** Its message codes for a missing permission. */
const FORBIDDEN = /^AMQ229(032|213)/;
/** An address with more queues than this is a topic with many subscribers. */
const PAGE_SIZE = 1000;

/** A row of `listQueues`, which gives numbers and booleans as text. */
type Row = Record<
  'name' | 'address' | 'routingType' | 'durable' | 'messageCount' | 'deliveringCount' | 'consumerCount',
  string
>;

/** Those that were refused once. Asking again for each publisher would fill the broker's log. */
const unmanageable = new WeakSet<ManagementLinks>();

async function invoke(links: ManagementLinks, resource: string, operation: string, args: unknown[]): Promise<unknown> {
  const headers = { _AMQ_ResourceName: resource, _AMQ_OperationName: operation };
  const reply = await links.request(NODE, { headers, value: JSON.stringify(args) }).catch((error: AmqpError) => {
    throw asUnmanageable(error, CANNOT_MANAGE);
  });
  const [result] = JSON.parse(String(reply.value ?? '[]')) ?? [];
  if (reply.headers?._AMQ_OperationSucceeded === true) return result;
  const brokerText = String(result);
  const code = FORBIDDEN.test(brokerText) ? 'UNSUPPORTED' : 'PRECONDITION_FAILED';
  throw new AmqpError(code, 'session', `Artemis refused ${operation}: ${brokerText}`, { brokerText });
}

/** A search, as a call on a missing queue would leave a stack trace in the broker's log. */
async function queuesWhere(links: ManagementLinks, field: 'name' | 'address', value: string): Promise<Row[]> {
  const filter = JSON.stringify({ field, operation: 'EQUALS', value });
  const rows: Row[] = JSON.parse(String(await invoke(links, 'broker', 'listQueues', [filter, 1, PAGE_SIZE]))).data;
  if (rows.every((row) => row[field] === value)) return rows;
  throw unsupported(`this version of Artemis cannot search for a queue by ${field}`, 'session');
}

export function artemisManagement(links: ManagementLinks, checkName: Dialect['queue']): Topology {
  const node: QueueNode = {
    async find(name) {
      const [row] = await queuesWhere(links, 'name', name);
      if (row === undefined) return undefined;
      // Its count includes what consumers hold, and can trail the count of those for a moment.
      const messageCount = Math.max(Number(row.messageCount) - Number(row.deliveringCount), 0);
      return { name, durable: String(row.durable) === 'true', messageCount, consumerCount: Number(row.consumerCount) };
    },
    async create(name, durable) {
      checkName(name);
      await checkIsNotAddressOfOthers(links, name);
      const queue = { name, address: name, 'routing-type': 'ANYCAST', durable, 'auto-create-address': true };
      await invoke(links, 'broker', 'createQueue', [JSON.stringify(queue), true]);
    },
    purge: async (name) => Number(await invoke(links, `queue.${name}`, 'removeAllMessages', [])),
    async delete(name) {
      const [row] = await queuesWhere(links, 'name', name);
      // Its consumers go with it, and so does an address of the same name that has no other queue.
      if (row !== undefined) await invoke(links, 'broker', 'destroyQueue', [name, true, row.address === name]);
    },
  };
  return {
    ...withoutExchanges('Artemis', 'there { exchange } is a topic, which appears on first use'),
    ...queuesThrough('Artemis', node),
  };
}

/** The queues that take turns at the messages sent to an address. */
async function anycastQueuesAt(links: ManagementLinks, address: string): Promise<string[]> {
  const rows = await queuesWhere(links, 'address', address);
  return rows.filter(({ routingType }) => routingType === 'ANYCAST').map(({ name }) => name);
}

/** For a name that no queue has. A new queue at that address would take a share of the other queues' messages. */
async function checkIsNotAddressOfOthers(links: ManagementLinks, name: string): Promise<void> {
  const [other] = (await anycastQueuesAt(links, name)).filter((queue) => queue !== name);
  if (other === undefined) return;
  const message = `on Artemis '${name}' is not a queue but the address of the queue '${other}'; name that, or use { address }`;
  throw new AmqpError('PRECONDITION_FAILED', 'session', message);
}

/**
 * Artemis routes a message by its address, and accepts one that reaches no queue. So a queue that is not alone at an
 * address of its own name must be named in full, as `ADDRESS::QUEUE`. The bare name is kept where it is enough, since
 * only then does a cluster share the messages out.
 *
 * A user who may not ask gets the bare name too. Trying `NAME::NAME` instead would not be safe: at another queue's
 * address, that makes a new queue, which takes a share of the other's messages.
 */
export async function locateQueue(links: ManagementLinks, name: string): Promise<Terminus> {
  if (unmanageable.has(links)) return { address: name };
  return askForAddress(links, name).catch((error: AmqpError) => {
    if (error.code !== 'UNSUPPORTED') throw error;
    unmanageable.add(links);
    return { address: name };
  });
}

async function askForAddress(links: ManagementLinks, name: string): Promise<Terminus> {
  const [first, second] = await anycastQueuesAt(links, name);
  if (first === name && second === undefined) return { address: name };
  const [row] = await queuesWhere(links, 'name', name);
  if (row !== undefined) {
    // A subscription's queue gets nothing from a sender that asks for a queue, though each message is confirmed.
    return { address: `${row.address}::${name}`, capabilities: [row.routingType === 'MULTICAST' ? 'topic' : 'queue'] };
  }
  if (first !== undefined) await checkIsNotAddressOfOthers(links, name);
  return { address: name };
}
