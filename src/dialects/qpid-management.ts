/** Qpid Broker-J's management node, for 1.0. A request's headers name an operation and its object; a reply's have a status. */
import { isTable, plain, type Table, type Value } from '../codec/values.js';
import { AmqpError, type ErrorCode } from '../support/errors.js';
import type { Dialect, ManagementLinks } from './dialect.js';
import { asUnmanageable, type QueueNode, queuesThrough, withoutExchanges } from './plain-queues.js';
import type { Topology } from './topology.js';

const NODE = { address: '$management', isPaired: true };
const NOT_FOUND = 404;
const CONFLICT = 409;

const codes: Record<number, ErrorCode> = { 403: 'ACCESS_REFUSED', [NOT_FOUND]: 'NOT_FOUND', 501: 'UNSUPPORTED' };

const tableOf = (value: Value | undefined): Table => (isTable(value) ? value : {});
const named = (queue: string): Table => ({ index: 'object-path', key: queue.replace(/[\\/]/g, '\\$&') });

/** Makes nothing of a refusal with this status. */
function unless(status: number): (error: AmqpError) => undefined {
  return (error) => {
    if (error.brokerCode !== status) throw error;
  };
}

export function qpidManagement(links: ManagementLinks, checkName: Dialect['queue']): Topology {
  async function call(operation: string, parameters: Table, value: Table = {}): Promise<Value> {
    const headers = { type: 'org.apache.qpid.Queue', operation, ...parameters };
    const reply = await links.request(NODE, { replyTo: NODE.address, headers, value }).catch((error: AmqpError) => {
      throw asUnmanageable(
        error,
        'this Qpid has no AMQP management plugin, or keeps it from this user; use AMQP 0-9-1',
      );
    });
    const { statusCode, statusDescription } = tableOf(plain(reply.headers ?? {}));
    const brokerCode = Number(statusCode);
    if (brokerCode < 300) return plain(reply.value ?? null);
    const brokerText = String(statusDescription);
    const message = `Qpid refused ${operation}: ${brokerCode} ${brokerText}`;
    throw new AmqpError(codes[brokerCode] ?? 'PRECONDITION_FAILED', 'session', message, { brokerCode, brokerText });
  }

  async function read(name: string): ReturnType<QueueNode['find']> {
    const { durable } = tableOf(await call('READ', { ...named(name), actuals: false }));
    const { availableMessages, consumerCount } = tableOf(await call('getStatistics', named(name)));
    return {
      name,
      durable: durable === true,
      messageCount: Number(availableMessages),
      consumerCount: Number(consumerCount),
    };
  }

  const node: QueueNode = {
    find: (name) => read(name).catch(unless(NOT_FOUND)),
    async create(name, durable) {
      checkName(name);
      await call('CREATE', {}, { name, durable }).catch(unless(CONFLICT));
    },
    purge: async (name) => Number(await call('clearQueue', named(name))),
    async delete(name) {
      await call('DELETE', named(name)).catch(unless(NOT_FOUND));
    },
  };
  return { ...withoutExchanges('Qpid', 'declare them over AMQP 0-9-1'), ...queuesThrough('Qpid', node) };
}
