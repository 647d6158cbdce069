import type { Method, MethodInput } from '../../codec/amqp091/methods.js';
import { protocolViolation } from '../../support/errors.js';
import type { Connection } from '../connection.js';
import type { Queue } from '../queue.js';
import { refuse } from '../refusals.js';
import { type BindingSpec, DIRECT_REPLY_TO, isReplyQueue } from '../virtual-host.js';

/** One channel's methods of the queue and exchange classes. */
export class Topology {
  private readonly connection: Connection;
  /** An empty queue name stands for the last one declared on the channel. */
  private lastDeclared: string | undefined = undefined;

  constructor(connection: Connection) {
    this.connection = connection;
  }

  readableQueue(name: string): Queue {
    return this.connection.vhost.readableQueue(this.nameOf(name), this.connection);
  }

  answer(method: Method): MethodInput {
    const { connection } = this;
    const { vhost } = connection;
    switch (method.kind) {
      case 'queue.declare': {
        const { queue: name, durable, exclusive, autoDelete, arguments: table } = method;
        // A responder may declare a reply queue, to learn whether its requester is still there.
        if (name === DIRECT_REPLY_TO || isReplyQueue(name)) {
          if (name !== DIRECT_REPLY_TO) vhost.findQueue(name);
          return { kind: 'queue.declare-ok', queue: name, messageCount: 0, consumerCount: 1 };
        }
        const queue = method.passive
          ? vhost.queue(this.nameOf(name), connection)
          : vhost.declareQueue(name, { durable, exclusive, autoDelete, arguments: table }, connection);
        this.lastDeclared = queue.name;
        return { kind: 'queue.declare-ok', queue: queue.name, ...queue.declared() };
      }
      case 'queue.purge':
        return { kind: 'queue.purge-ok', messageCount: this.readableQueue(method.queue).purge() };
      case 'queue.delete':
        return {
          kind: 'queue.delete-ok',
          messageCount: vhost.deleteQueue(this.nameOf(method.queue), connection, method),
        };
      case 'exchange.declare': {
        const { exchange, type, durable, autoDelete, internal, arguments: table } = method;
        if (!method.passive)
          vhost.declareExchange(exchange, { type, durable, autoDelete, internal, arguments: table }, connection);
        else if (exchange !== '') vhost.exchange(exchange);
        return { kind: 'exchange.declare-ok' };
      }
      case 'exchange.delete':
        vhost.deleteExchange(method.exchange, connection, method.ifUnused);
        return { kind: 'exchange.delete-ok' };
      case 'queue.bind':
      case 'exchange.bind':
        vhost.bind(this.bindingOf(method), connection);
        return { kind: `${method.kind}-ok` };
      case 'queue.unbind':
      case 'exchange.unbind':
        vhost.unbind(this.bindingOf(method), connection);
        return { kind: `${method.kind}-ok` };
      default:
        throw protocolViolation(`it sent ${method.kind}, which a client does not send on a channel`);
    }
  }

  private bindingOf(method: Method<`${'queue' | 'exchange'}.${'bind' | 'unbind'}`>): BindingSpec {
    const { routingKey: key, arguments: table } = method;
    if ('source' in method) {
      return { source: method.source, to: 'exchange', destination: method.destination, key, arguments: table };
    }
    const destination = this.nameOf(method.queue);
    const isShorthand = method.queue === '' && key === '';
    return {
      source: method.exchange,
      to: 'queue',
      destination,
      key: isShorthand ? destination : key,
      arguments: table,
    };
  }

  private nameOf(name: string): string {
    const meant = name || this.lastDeclared;
    if (meant === undefined) throw refuse('NOT_FOUND', 'no previously declared queue');
    return meant;
  }
}
