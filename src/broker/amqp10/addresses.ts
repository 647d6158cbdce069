/** RabbitMQ's addresses: /queues/Q, /exchanges/X and /exchanges/X/KEY, with each name percent-encoded. */

import { type WireError, wireError } from '../../session/amqp10/errors.js';
import type { AmqpError } from '../../support/errors.js';
import { unescapeSegment } from '../conversion.js';
import { checkName } from '../declarations.js';
import { Route } from '../message.js';
import type { Queue } from '../queue.js';
import { codesOf, refuse } from '../refusals.js';

export function errorFor(error: AmqpError): WireError {
  const breach = error.code === 'PROTOCOL_VIOLATION' ? error.brokerCode : undefined;
  return wireError(String(breach ?? codesOf(error).condition), error.message);
}

export function deletedError(queue: Queue): WireError {
  return wireError('amqp:resource-deleted', `${queue.label} was deleted`);
}

export function routeOf(address: string): Route {
  const [, queue, exchange, key = ''] = /^\/(?:queues\/([^/]+)|exchanges\/([^/]+)(?:\/([^/]*))?)$/.exec(address) ?? [];
  if (queue !== undefined) return new Route('', checkName('the queue name', unescapeSegment(queue)));
  if (exchange !== undefined) return new Route(unescapeSegment(exchange), checkName('the key', unescapeSegment(key)));
  throw refuse('INVALID_ARGUMENT', `an address is /queues/Q, /exchanges/X or /exchanges/X/KEY, not '${address}'`);
}

export function queueNameOf(address: string): string {
  const { exchange, key } = routeOf(address);
  if (exchange !== '') throw refuse('INVALID_ARGUMENT', `a source address is /queues/Q, not '${address}'`);
  return key;
}
