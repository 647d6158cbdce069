import type { Composite, DeliveryState } from '../../codec/amqp10/definitions.js';
import { ACCEPTED } from '../../codec/amqp10/unrolled.js';
import { Slab } from '../../codec/slab.js';
import type { Attach } from '../../session/amqp10/link-endpoint.js';
import { ReceiverEndpoint, type ReceiverEvents } from '../../session/amqp10/receiver-endpoint.js';
import type { Batch } from '../../session/carrier.js';
import { AmqpError } from '../../support/errors.js';
import { IncomingMessage, MAX_MESSAGE_SIZE, type Route } from '../message.js';
import type { Queue } from '../queue.js';
import { RecentMap } from '../recent-map.js';
import { notImplemented, refuse } from '../refusals.js';
import type { Outcome } from '../router.js';
import { isPermissionError } from '../users.js';
import { deletedError, errorFor, routeOf } from './addresses.js';
import { readPayload } from './payload.js';
import type { Session } from './session.js';

const CREDIT = 2 ** 16;
const states: Record<Outcome, DeliveryState> = {
  accepted: ACCEPTED,
  unroutable: { kind: 'released' },
  refused: { kind: 'rejected' },
};

/** A link on which the client publishes: to its one route, or without one to wherever each message says. */
export class PublisherLink implements ReceiverEvents, Batch {
  isDeferred = false;
  private readonly session: Session;
  private readonly receiver: ReceiverEndpoint;
  private readonly route: Route | undefined;
  private readonly temporary: Queue | undefined;
  private readonly routes = new RecentMap<Route>();
  private readonly incoming = new IncomingMessage('1.0');
  /** As on RabbitMQ, the link is tied to its queue only once it has published to it. */
  private queue: Queue | undefined = undefined;
  /** Copies of the messages that were on their way when an alarm was raised, with their receipts. */
  private readonly waiting: [Slab, number][] = [];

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

  blockedChanged(): void {
    this.setCredit();
    for (const [slab, receipt] of this.waiting.splice(0)) {
      if (this.receiver.holds(receipt)) this.message(slab, 0, slab.bytes.length, receipt, undefined);
    }
  }

  message(slab: Slab, start: number, end: number, receipt: number, state: DeliveryState | undefined): void {
    const { incoming } = this;
    const { connection } = this.session;
    const { router, memory } = connection.vhost;
    try {
      if (state?.kind === 'transactional-state') throw notImplemented('transactions on 1.0');
      if (memory.isAlarmRaised) {
        this.waiting.push([new Slab(new Uint8Array(slab.slice(start, end))), receipt]);
        return;
      }
      readPayload(incoming, slab, start, end, connection.permissions);
      const route = incoming.addKeysTo(this.route ?? this.routeTo(incoming.to));
      const outcome = router.push(router.queuesFor(route, incoming.headers), incoming, route);
      this.receiver.settle(receipt, states[outcome]);
      connection.published();
    } catch (error) {
      if (!(error instanceof AmqpError)) throw error;
      if (isPermissionError(error)) void this.session.endpoint.end(errorFor(error));
      else this.reject(receipt, error);
    }
    this.creditChanged();
  }

  creditChanged(): void {
    this.session.connection.output.defer(this);
  }

  flush(): void {
    this.incoming.release();
    if (this.route?.exchange === '' && this.receiver.state === 'attached') {
      this.queue ??= this.route.queues[0];
      this.queue?.publishers.add(this);
    }
    if (this.receiver.credit < CREDIT / 2 && this.session.connection.blocked === undefined) this.setCredit();
  }

  queueDeleted(): void {
    void this.receiver.detach(deletedError(this.queue as Queue));
  }

  stopped(): void {
    this.queue?.publishers.delete(this);
    this.session.publishers.delete(this);
    if (this.temporary !== undefined) this.session.connection.vhost.dropQueue(this.temporary);
  }

  /** Credit is ample, and is taken back while the connection is blocked. */
  private setCredit(): void {
    this.session.endpoint.offersWindow = !this.session.connection.vhost.memory.isAlarmRaised;
    this.receiver.grant(this.session.connection.blocked === undefined ? CREDIT : 0);
  }

  private routeTo(to: string | undefined): Route {
    if (to === undefined) throw refuse('PRECONDITION_FAILED', "a link without an address needs each message's 'to'");
    const known = this.routes.get(to);
    if (known !== undefined) return known;
    const { connection } = this.session;
    const route = routeOf(to);
    connection.vhost.checkMayPublish(route, connection);
    return this.routes.add(to, route);
  }

  /** The link ends if its exchange has gone, or if there is no other way to tell: a settled message has no outcome. */
  private reject(receipt: number, error: AmqpError): void {
    const { receiver } = this;
    const hasLostTarget = this.route !== undefined && error.code === 'NOT_FOUND';
    const cameSettled = receiver.isSettledBySender(receipt);
    receiver.settle(receipt, hasLostTarget ? states.unroutable : { kind: 'rejected', error: errorFor(error) });
    if (hasLostTarget || cameSettled) void receiver.detach(errorFor(error));
  }
}
