import { type Composite, SENDER } from '../../codec/amqp10/definitions.js';
import { amqpwire } from '../../dialects/amqpwire.js';
import { type Attach, refuseLink } from '../../session/amqp10/link-endpoint.js';
import { SETTLED } from '../../session/amqp10/outgoing.js';
import { SessionEndpoint } from '../../session/amqp10/session-endpoint.js';
import type { Queue } from '../queue.js';
import { isRefusal, notImplemented, refuse } from '../refusals.js';
import { isPermissionError } from '../users.js';
import { errorFor, queueNameOf, routeOf } from './addresses.js';
import type { Connection10 } from './connection.js';
import { ConsumerLink } from './consumer-link.js';
import { MANAGEMENT_NODE, ManagementLinks } from './management-links.js';
import { PublisherLink } from './publisher-link.js';

const HANDLE_MAX = 4095;

/** Decides what each link that the client attaches leads to. */
export class Session {
  readonly connection: Connection10;
  readonly endpoint: SessionEndpoint;
  readonly publishers = new Set<PublisherLink>();
  /** The two links of a pair have one name. */
  readonly management = new Map<string, ManagementLinks>();

  constructor(connection: Connection10, channel: number, begin: Composite<'begin'>) {
    this.connection = connection;
    this.endpoint = new SessionEndpoint(connection, channel, {
      attached: (attach) => this.attached(attach),
      connectionFrame: (performative) => connection.performative(performative),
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
      if (node.kind === 'coordinator') throw notImplemented('transactions on 1.0');
      if (node.address === MANAGEMENT_NODE) this.manage(attach);
      else if (node.kind === 'target') this.publish(attach, node);
      else this.consume(attach, node);
    } catch (error) {
      if (!isRefusal(error) || isPermissionError(error)) throw error;
      refuseLink(this.endpoint, attach, errorFor(error));
    }
  }

  private manage(attach: Attach): void {
    const pair = this.management.get(attach.name) ?? new ManagementLinks(this, attach.name);
    this.management.set(attach.name, pair);
    pair.attach(attach);
  }

  private publish(attach: Attach, target: Composite<'target'>): void {
    const { vhost } = this.connection;
    const temporary = this.temporaryQueue(target);
    const address = temporary === undefined ? target.address : addressOf(temporary);
    const route = address === undefined ? undefined : routeOf(address);
    if (route !== undefined) {
      vhost.checkMayPublish(route, this.connection);
      vhost.checkPublishable(route.exchange);
    }
    // Anyone may publish to an exclusive queue.
    if (route?.exchange === '') vhost.findQueue(route.key);
    new PublisherLink(this, route, temporary).attach(attach, { ...target, address });
  }

  private consume(attach: Attach, source: Composite<'source'>): void {
    const [filter] = Object.keys(source.filter ?? {});
    const { 'rabbitmq:priority': priority = 0 } = attach.properties ?? {};
    if (filter !== undefined) throw notImplemented(`filters, such as ${filter}`);
    if (!Number.isInteger(priority)) throw refuse('INVALID_ARGUMENT', 'rabbitmq:priority is not a whole number');
    if (source.distributionMode === 'copy') throw notImplemented('browsing');
    const temporary = this.replyQueue(attach, source) ?? this.temporaryQueue(source);
    const queue = temporary ?? this.connection.vhost.readableQueue(queueNameOf(source.address ?? ''), this.connection);
    queue.checkConsumable(false);
    const address = temporary === undefined ? source.address : addressOf(temporary);
    new ConsumerLink(this, queue, temporary !== undefined, priority as number).attach(attach, { ...source, address });
  }

  /** The queue of a source that asks for direct reply-to. */
  private replyQueue({ sndSettleMode }: Attach, { dynamic, capabilities }: Composite<'source'>): Queue | undefined {
    if (!dynamic || !capabilities?.includes('rabbitmq:volatile-queue')) return undefined;
    if (sndSettleMode !== SETTLED) throw notImplemented('direct reply-to with unsettled deliveries');
    return this.connection.vhost.declareReplyQueue(false);
  }

  private temporaryQueue({ dynamic }: Composite<'source' | 'target'>): Queue | undefined {
    const spec = { durable: false, exclusive: true, autoDelete: false, arguments: {} };
    return dynamic ? this.connection.vhost.declareQueue('', spec, this.connection) : undefined;
  }
}

function addressOf(queue: Queue): string | undefined {
  return amqpwire.queue(queue.name).address;
}
