import { type Composite, SENDER } from '../../codec/amqp10/definitions.js';
import { amqpwire } from '../../dialects/amqpwire.js';
import { type Attach, refuseLink } from '../../session/amqp10/link-endpoint.js';
import { SessionEndpoint } from '../../session/amqp10/session-endpoint.js';
import type { Queue } from '../queue.js';
import { isRefusal, notImplemented, refuse } from '../refusals.js';
import { errorFor, queueNameOf, routeOf } from './addresses.js';
import { ConsumerLink } from './consumer-link.js';
import { MANAGEMENT_NODE, ManagementLinks } from './management-links.js';
import type { Peer10 } from './peer.js';
import { PublisherLink } from './publisher-link.js';

const HANDLE_MAX = 4095;

/** Decides what each link that the client attaches leads to. */
export class Session {
  readonly peer: Peer10;
  readonly endpoint: SessionEndpoint;
  readonly publishers = new Set<PublisherLink>();
  /** The two links of a pair have one name. */
  readonly management = new Map<string, ManagementLinks>();

  constructor(peer: Peer10, channel: number, begin: Composite<'begin'>) {
    this.peer = peer;
    this.endpoint = new SessionEndpoint(peer, channel, {
      attached: (attach) => this.attached(attach),
      connectionFrame: (performative) => peer.performative(performative),
      ended: () => {},
    });
    void this.endpoint.begin(channel, HANDLE_MAX);
    this.endpoint.onBegin(begin);
  }

  private attached(attach: Attach): void {
    if (attach.handle > HANDLE_MAX) {
      throw refuse('LIMIT_EXCEEDED', `handle ${attach.handle} is over the limit of ${HANDLE_MAX}`, 'connection');
    }
    try {
      const node = attach.role === SENDER ? attach.target : attach.source;
      if (node === undefined) throw refuse('INVALID_ARGUMENT', 'the link has no terminus at the broker');
      if (node.kind === 'coordinator') throw notImplemented('transactions');
      if (node.address === MANAGEMENT_NODE) this.manage(attach);
      else if (node.kind === 'target') this.publish(attach, node);
      else this.consume(attach, node);
    } catch (error) {
      if (!isRefusal(error)) throw error;
      refuseLink(this.endpoint, attach, errorFor(error));
    }
  }

  private manage(attach: Attach): void {
    const pair = this.management.get(attach.name) ?? new ManagementLinks(this, attach.name);
    this.management.set(attach.name, pair);
    pair.attach(attach);
  }

  private publish(attach: Attach, target: Composite<'target'>): void {
    const { host } = this.peer;
    const temporary = this.temporaryQueue(target);
    const address = temporary === undefined ? target.address : addressOf(temporary);
    const route = address === undefined ? undefined : routeOf(address);
    if (route !== undefined) host.checkPublishable(route.exchange);
    // Anyone may publish to an exclusive queue.
    if (route?.exchange === '') host.findQueue(route.key);
    new PublisherLink(this, route, temporary).attach(attach, { ...target, address });
  }

  private consume(attach: Attach, source: Composite<'source'>): void {
    const [filter] = Object.keys(source.filter ?? {});
    const extension = Object.keys(attach.properties ?? {}).find((name) => /^(rabbitmq:|x-)/.test(name));
    if (filter !== undefined) throw notImplemented(`filters, such as ${filter}`);
    if (extension !== undefined) throw notImplemented(`the link property ${extension}`);
    if (source.distributionMode === 'copy') throw notImplemented('browsing');
    const temporary = this.temporaryQueue(source);
    const queue = temporary ?? this.peer.host.queue(queueNameOf(source.address ?? ''), this.peer);
    queue.checkAdmits(false);
    const address = temporary === undefined ? source.address : addressOf(temporary);
    new ConsumerLink(this, queue, temporary !== undefined).attach(attach, { ...source, address });
  }

  private temporaryQueue({ dynamic, capabilities }: Composite<'source' | 'target'>): Queue | undefined {
    if (capabilities?.includes('rabbitmq:volatile-queue')) throw notImplemented('direct reply-to');
    const spec = { durable: false, exclusive: true, autoDelete: false, arguments: {} };
    return dynamic ? this.peer.host.declareQueue('', spec, this.peer) : undefined;
  }
}

function addressOf(queue: Queue): string | undefined {
  return amqpwire.queue(queue.name).address;
}
