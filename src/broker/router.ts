/**
 * Finds the queues that a message goes to. The answer is kept on the `Route`, which all the messages with that
 * exchange and key share, and holds until the topology changes. An answer that depended on headers is not kept.
 */
import type { Table } from '../codec/values.js';
import { Exchange } from './exchange.js';
import type { IncomingMessage, Route } from './message.js';
import { Queue } from './queue.js';
import type { VirtualHost } from './virtual-host.js';

export type Outcome = 'accepted' | 'unroutable' | 'refused';

export class Router {
  private readonly vhost: VirtualHost;
  private version = 0;

  constructor(vhost: VirtualHost) {
    this.vhost = vhost;
  }

  topologyChanged(): void {
    this.version++;
  }

  /** Throws if clients may not publish to the route's exchange. */
  queuesFor(route: Route, headers: Table | undefined): readonly Queue[] {
    if (route.version === this.version) return route.queues;
    this.vhost.checkPublishable(route.exchange);
    const { queues, readsHeaders } = this.follow(route, headers ?? {});
    if (!readsHeaders) {
      route.queues = queues;
      route.version = this.version;
    }
    return queues;
  }

  /** A message that one queue refuses still goes to the others. */
  push(queues: readonly Queue[], incoming: IncomingMessage, route: Route): Outcome {
    let outcome: Outcome = queues.length === 0 ? 'unroutable' : 'accepted';
    for (let index = 0; index < queues.length; index++) {
      if (!(queues[index] as Queue).push(incoming, route)) outcome = 'refused';
    }
    return outcome;
  }

  /** Visits each exchange once, so a queue gets one copy however many ways lead to it, and cycles end. */
  follow({ exchange, key, cc, bcc }: Route, headers: Table): { queues: Queue[]; readsHeaders: boolean } {
    const { vhost } = this;
    const keys = [key, ...cc, ...bcc];
    const reached = new Set<Queue | Exchange | undefined>();
    const enter = (name: string): void => {
      if (name !== '') reached.add(vhost.exchanges.get(name));
      else for (const each of keys) reached.add(vhost.queueForKey(each));
    };
    let readsHeaders = false;
    enter(exchange);
    for (const node of reached) {
      if (!(node instanceof Exchange)) continue;
      readsHeaders ||= node.spec.type === 'headers';
      const bindings = keys.flatMap((each) => node.match(each, headers));
      for (const { destination } of bindings) reached.add(destination);
      if (bindings.length === 0 && node.alternate !== undefined) enter(node.alternate);
    }
    return { queues: [...reached].filter((node) => node instanceof Queue), readsHeaders };
  }
}
