/** Names and values from OpenTelemetry's semantic conventions for messaging. */
import type { Attributes } from '@opentelemetry/api';
import type { AnyMessage, Connection } from '../index.js';

/** The conventions' advice for durations, in seconds. */
export const BUCKETS = [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10];

const DEFAULT_PORTS: Record<string, number> = { 'amqp:': 5672, 'amqps:': 5671, 'ws:': 80, 'wss:': 443 };

let recent = { url: '', attributes: {} as Attributes };

function serverOf({ url }: Connection): Attributes {
  if (url !== recent.url) {
    const { hostname, port, protocol } = new URL(url);
    const address = hostname.replace(/^\[|\]$/g, '');
    recent = { url, attributes: { 'server.address': address, 'server.port': Number(port) || DEFAULT_PORTS[protocol] } };
  }
  return recent.attributes;
}

/** Those with few different values, which metrics carry too. `destination` is left out if the broker made its name up. */
export function operationAttributes(
  connection: Connection,
  operation: 'send' | 'process',
  destination: string | undefined,
): Attributes {
  return {
    'messaging.system': connection.dialect.messagingSystem,
    'messaging.operation.name': operation,
    'messaging.operation.type': operation,
    ...(destination !== undefined && { 'messaging.destination.name': destination }),
    ...serverOf(connection),
  };
}

function idOf(id: AnyMessage['messageId']): string | undefined {
  return typeof id === 'object' || id === undefined ? undefined : String(id);
}

export function messageAttributes(
  { messageId, correlationId, body }: AnyMessage,
  routingKey: string | undefined,
): Attributes {
  return {
    'messaging.message.id': idOf(messageId),
    'messaging.message.conversation_id': idOf(correlationId),
    'messaging.message.body.size': typeof body === 'string' ? Buffer.byteLength(body) : body?.length,
    'messaging.rabbitmq.destination.routing_key': routingKey || undefined,
  };
}

/** An `AmqpError`'s code, or else the name of what was thrown. */
export function errorType(error: unknown): string {
  const { code, name } = (error ?? {}) as { code?: unknown; name?: unknown };
  return typeof code === 'string' ? code : typeof name === 'string' ? name : '_OTHER';
}
