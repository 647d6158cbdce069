import type { Composite, DeliveryState } from '../../codec/amqp10/definitions.js';
import { ACCEPTED } from '../../codec/amqp10/unrolled.js';
import type { Slab } from '../../codec/slab.js';
import type { Attach } from '../../session/amqp10/link-endpoint.js';
import { ReceiverEndpoint, type ReceiverEvents } from '../../session/amqp10/receiver-endpoint.js';
import type { Batch } from '../../session/carrier.js';
import { AmqpError } from '../../support/errors.js';
import { Arrival, MAX_MESSAGE_SIZE, type Route } from '../message.js';
import type { Queue } from '../queue.js';
import { RecentMap } from '../recent-map.js';
import { notImplemented, refuse } from '../refusals.js';
import { deletedError, errorFor, routeOf } from './addresses.js';
import { inspect } from './payload.js';
import type { Session } from './session.js';

const CREDIT = 2 ** 16;
const RELEASED: DeliveryState = { kind: 'released' };

/** A link on which the client publishes: to its one route, or without one to wherever each message says. */
export class PublisherLink implements ReceiverEvents, Batch {
  isDeferred = false;
  private readonly session: Session;
  private readonly receiver: ReceiverEndpoint;
  private readonly route: Route | undefined;
  private readonly temporary: Queue | undefined;
  private readonly routes = new RecentMap<Route>();
  private readonly arrival = new Arrival('1.0');
  /** As on RabbitMQ, the link is tied to its queue only once it has published to it. */
  private fed: Queue | undefined = undefined;

  constructor(session: Session, route: Route | undefined, temporary: Queue | undefined) {
    this.session = session;
    this.route = route;
    this.temporary = temporary;
    this.receiver = new ReceiverEndpoint(session.endpoint, this);
  }

  attach(remote: Attach, target: Composite<'target'>): void {
    const { name, source, sndSettleMode } = remote;
    void this.receiver.attach({ name, source, target, sndSettleMode, maxMessageSize: MAX_MESSAGE_SIZE }, remote);
    this.session.publishers.add(this);
    this.setCredit();
  }

  /** Credit is ample, and is taken back when memory is short. */
  setCredit(): void {
    this.receiver.grant(this.session.peer.blocked === undefined ? CREDIT : 0);
  }

  message(slab: Slab, start: number, end: number, receipt: number, state: DeliveryState | undefined): void {
    const { arrival, receiver } = this;
    const { peer } = this.session;
    try {
      if (state?.kind === 'transactional-state') throw notImplemented('transactions');
      inspect(arrival, slab, start, end);
      const isRouted = peer.host.publish(this.route ?? this.routeTo(arrival.to), arrival);
      receiver.settle(receipt, isRouted ? ACCEPTED : RELEASED);
      if (isRouted) peer.published();
    } catch (error) {
      if (!(error instanceof AmqpError)) throw error;
      this.reject(receipt, error);
    }
    this.creditChanged();
  }

  creditChanged(): void {
    this.session.peer.output.defer(this);
  }

  flush(): void {
    this.arrival.release();
    if (this.route?.exchange === '' && this.receiver.state === 'attached') {
      this.fed ??= this.route.queues[0];
      this.fed?.publishers.add(this);
    }
    if (this.receiver.credit < CREDIT / 2 && this.session.peer.blocked === undefined) this.setCredit();
  }

  queueDeleted(): void {
    void this.receiver.detach(deletedError((this.fed as Queue).name));
  }

  stopped(): void {
    this.fed?.publishers.delete(this);
    this.session.publishers.delete(this);
    if (this.temporary !== undefined) this.session.peer.host.dropQueue(this.temporary);
  }

  private routeTo(to: string | undefined): Route {
    if (to === undefined) throw refuse('PRECONDITION_FAILED', "a link without an address needs each message's 'to'");
    return this.routes.get(to) ?? this.routes.add(to, routeOf(to));
  }

  /** The link ends if its exchange has gone, or if there is no other way to tell: a settled message has no outcome. */
  private reject(receipt: number, error: AmqpError): void {
    const { receiver } = this;
    const hasLostTarget = this.route !== undefined && error.code === 'NOT_FOUND';
    const cameSettled = receiver.isSettledBySender(receipt);
    receiver.settle(receipt, hasLostTarget ? RELEASED : { kind: 'rejected', error: errorFor(error) });
    if (hasLostTarget || cameSettled) void receiver.detach(errorFor(error));
  }
}
