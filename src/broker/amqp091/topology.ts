import type { Method, MethodInput } from '../../codec/amqp091/methods.js';
import { protocolViolation } from '../../support/errors.js';
import type { BindingSpec } from '../host.js';
import type { Peer } from '../peer.js';
import type { Queue } from '../queue.js';
import { refuse } from '../refusals.js';

/** One channel's methods of the queue and exchange classes. */
export class Topology {
  private readonly peer: Peer;
  /** An empty queue name stands for the last one declared on the channel. */
  private lastDeclared: string | undefined = undefined;

  constructor(peer: Peer) {
    this.peer = peer;
  }

  queue(name: string): Queue {
    return this.peer.host.queue(this.nameOf(name), this.peer);
  }

  answer(method: Method): MethodInput {
    const { peer } = this;
    const { host } = peer;
    switch (method.kind) {
      case 'queue.declare': {
        const { queue: name, durable, exclusive, autoDelete, arguments: table } = method;
        const queue = method.passive
          ? this.queue(name)
          : host.declareQueue(name, { durable, exclusive, autoDelete, arguments: table }, peer);
        this.lastDeclared = queue.name;
        queue.touch();
        queue.dispatch();
        const counts = { messageCount: queue.size, consumerCount: queue.consumers.length };
        return { kind: 'queue.declare-ok', queue: queue.name, ...counts };
      }
      case 'queue.purge':
        return { kind: 'queue.purge-ok', messageCount: this.queue(method.queue).purge() };
      case 'queue.delete':
        return { kind: 'queue.delete-ok', messageCount: host.deleteQueue(this.nameOf(method.queue), peer, method) };
      case 'exchange.declare': {
        const { exchange, type, durable, autoDelete, internal, arguments: table } = method;
        if (!method.passive) host.declareExchange(exchange, { type, durable, autoDelete, internal, arguments: table });
        else if (exchange !== '') host.exchange(exchange);
        return { kind: 'exchange.declare-ok' };
      }
      case 'exchange.delete':
        host.deleteExchange(method.exchange, method.ifUnused);
        return { kind: 'exchange.delete-ok' };
      case 'queue.bind':
      case 'exchange.bind':
        host.bind(this.bindingOf(method), peer);
        return { kind: `${method.kind}-ok` };
      case 'queue.unbind':
      case 'exchange.unbind':
        host.unbind(this.bindingOf(method), peer);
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
