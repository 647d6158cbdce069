/** RabbitMQ's management node, for 1.0. Requests are like HTTP's: a verb and a path in, a status and a body out. */
import { decodeValue, encodeValue } from '../codec/amqp10/index.js';
import { isTable, plain, type Table, type Value } from '../codec/values.js';
import { type AmqpError, type ErrorCode, invalidArgument } from '../support/errors.js';
import type { Dialect, ManagementLinks } from './dialect.js';
import { freshQueueName, refuseConditions } from './plain-queues.js';
import { refusal } from './refusal.js';
import type { BindingSpec, QueueInfo, QueueType, Topology } from './topology.js';

export const TOKEN_PATH = '/auth/tokens';

const NODE = { address: '/management', isPaired: true };

const codes: Record<number, ErrorCode> = {
  400: 'PRECONDITION_FAILED',
  403: 'ACCESS_REFUSED',
  404: 'NOT_FOUND',
  409: 'PRECONDITION_FAILED',
  501: 'UNSUPPORTED',
};

/** Its statuses are coarser than 0-9-1's reply codes, and its words tell the rest. */
function codeOf(status: number, text: string): ErrorCode {
  if (/^no (queue|exchange) '/.test(text)) return 'NOT_FOUND';
  if (/^cannot obtain exclusive access/.test(text)) return 'RESOURCE_LOCKED';
  return codes[status] ?? 'CLOSED_BY_PEER';
}

/** Escapes all but letters, digits and `-._~`, which is more than `encodeURIComponent` does. */
export function escapeSegment(text: string): string {
  if (!text.isWellFormed()) throw invalidArgument('a name holds half a surrogate pair', 'link');
  return encodeURIComponent(text).replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
}

function tableOf(value: Value | undefined): Table {
  return isTable(value) ? value : {};
}

function infoOf(reply: Value | undefined): QueueInfo {
  const { name, message_count = 0, consumer_count = 0 } = tableOf(reply);
  return { name: String(name), messageCount: Number(message_count), consumerCount: Number(consumer_count) };
}

const queuePath = (name: string): string => `/queues/${escapeSegment(name)}`;
const exchangePath = (name: string): string => `/exchanges/${escapeSegment(name)}`;

function bindingQuery({ source, destination, to, key }: BindingSpec): string[] {
  const destinationName = to === 'queue' ? 'dstq' : 'dste';
  return [
    `src=${escapeSegment(source)}`,
    `${destinationName}=${escapeSegment(destination)}`,
    `key=${escapeSegment(key)}`,
  ];
}

export function rabbitmqManagement(links: ManagementLinks, isPassing: Dialect['isPassing']): Topology {
  async function call(verb: string, path: string, value: Value = null): Promise<Value | undefined> {
    const reply = await links.request(NODE, { subject: verb, to: path, replyTo: '$me', value });
    const status = Number(reply.subject);
    const body = reply.value === undefined ? undefined : plain(reply.value);
    if (status >= 200 && status < 300) return body;
    const brokerText = typeof body === 'string' ? body : '';
    throw refusal(
      { isPassing },
      { code: codeOf(status, brokerText), scope: 'session', brokerCode: status, brokerText, deed: 'refused' },
    );
  }

  return {
    async declareQueue(name, { autoDelete, ...rest }) {
      const path = queuePath(name || freshQueueName());
      return infoOf(await call('PUT', path, { ...rest, auto_delete: autoDelete }));
    },
    checkQueue: async (name) => infoOf(await call('GET', queuePath(name))),
    async queueTypeAt(address) {
      return address.startsWith('/queues/') ? (tableOf(await call('GET', address)).type as QueueType) : undefined;
    },
    purgeQueue: async (name) => infoOf(await call('DELETE', `${queuePath(name)}/messages`)).messageCount,
    async deleteQueue(name, options) {
      refuseConditions(options);
      return infoOf(await call('DELETE', queuePath(name))).messageCount;
    },
    async declareExchange(name, { autoDelete, ...rest }) {
      await call('PUT', exchangePath(name), { ...rest, auto_delete: autoDelete });
    },
    // The node has no request for this, so a link is tried. An internal exchange refuses it, and so exists.
    checkExchange: (name) =>
      links.probe({ address: exchangePath(name) }).catch((error: AmqpError) => {
        if (!error.brokerText?.startsWith('forbidden to publish to internal exchange')) throw error;
      }),
    async deleteExchange(name, options) {
      refuseConditions(options);
      await call('DELETE', exchangePath(name));
    },
    async bind({ source, destination, to, key, arguments: table }) {
      await call('POST', '/bindings', {
        source,
        [`destination_${to}`]: destination,
        binding_key: key,
        arguments: table,
      });
    },
    async unbind(binding) {
      const query = bindingQuery(binding);
      if (Object.keys(binding.arguments).length === 0) {
        await call('DELETE', `/bindings/${query.join(';')};args=`);
        return;
      }
      // A binding with arguments is named by a hash of them that only the broker can make.
      const { isDeepStrictEqual } = await import('node:util');
      const wanted = decodeValue(encodeValue(binding.arguments));
      const found = await call('GET', `/bindings?${query.join('&')}`);
      for (const { arguments: table, location } of Array.isArray(found) ? found.map(tableOf) : []) {
        if (isDeepStrictEqual(table, wanted)) await call('DELETE', String(location));
      }
    },
    async refreshToken(token) {
      // The broker answers before it has looked at a token, and closes if it is bad. A second answer is the verdict.
      await call('PUT', TOKEN_PATH, token);
      await call('PUT', TOKEN_PATH, token);
    },
  };
}
