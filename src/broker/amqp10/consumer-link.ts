import type { Composite, DeliveryState } from '../../codec/amqp10/definitions.js';
import { withWireTypes } from '../../codec/values.js';
import type { Attach } from '../../session/amqp10/link-endpoint.js';
import { SETTLED, UNSETTLED } from '../../session/amqp10/outgoing.js';
import { SenderEndpoint, type SenderEvents } from '../../session/amqp10/sender-endpoint.js';
import type { Output } from '../../session/carrier.js';
import type { AmqpError } from '../../support/errors.js';
import type { Consumer } from '../consumers.js';
import { withAnnotations } from '../history.js';
import type { Message } from '../message.js';
import type { Queue } from '../queue.js';
import { isReplyQueue } from '../virtual-host.js';
import { deletedError } from './addresses.js';
import { writePayload } from './payload.js';
import type { Session } from './session.js';

/** A drain asks for all that there is, so it is answered even if the socket is behind. */
class DrainingSender extends SenderEndpoint<Message> {
  isDraining = false;

  override onFlow(flow: Composite<'flow'>): void {
    this.isDraining = flow.drain === true;
    super.onFlow(flow);
    this.isDraining = false;
  }
}

/** A link on which the client consumes from one queue. */
export class ConsumerLink implements Consumer, SenderEvents<Message> {
  readonly priority: number;
  private readonly session: Session;
  private readonly output: Output;
  private readonly sender: DrainingSender;
  private readonly queue: Queue;
  private readonly isTemporary: boolean;
  private readonly isForReplies: boolean;
  private isPresettled = false;
  private defaultOutcome: DeliveryState | undefined = undefined;

  constructor(session: Session, queue: Queue, isTemporary: boolean, priority: number) {
    this.priority = priority;
    this.session = session;
    this.output = session.connection.output;
    this.queue = queue;
    this.isTemporary = isTemporary;
    this.isForReplies = isReplyQueue(queue.name);
    this.sender = new DrainingSender(session.endpoint, this);
  }

  attach(remote: Attach, source: Composite<'source'>): void {
    const { name, target, rcvSettleMode } = remote;
    this.isPresettled = remote.sndSettleMode === SETTLED;
    this.defaultOutcome = source.defaultOutcome;
    const sndSettleMode = this.isPresettled ? SETTLED : UNSETTLED;
    void this.sender.attach({ name, source, target, sndSettleMode, rcvSettleMode }, remote);
    this.queue.subscribe(this);
  }

  /** A direct reply that cannot go now is dropped, so it too is sent even if the socket is behind. */
  get isReady(): boolean {
    const { sender, output } = this;
    return sender.hasCredit && !(sender.isDraining || this.isForReplies ? output.full : output.congested);
  }

  deliver(message: Message): void {
    const { sender, isPresettled } = this;
    const start = sender.startTransfer(isPresettled);
    writePayload(this.output, message, this.queue.settings.isQuorum);
    sender.finishTransfer(start, isPresettled ? undefined : message);
    if (isPresettled) this.queue.remove(message);
  }

  queueDeleted(): void {
    void this.sender.detach(deletedError(this.queue));
  }

  /** Dispatches at once, because on a drain the credit that is left when this returns is given up. */
  resumed(): void {
    this.queue.dispatch();
  }

  outcome(message: Message, state = this.defaultOutcome): void {
    const { queue } = this;
    if (state?.kind === 'accepted') {
      queue.remove(message);
    } else if (state?.kind === 'rejected') {
      queue.discard(message, 'rejected');
    } else if (state?.kind !== 'modified') {
      queue.requeue(message, false);
    } else {
      const { messageAnnotations, undeliverableHere, deliveryFailed = false } = state;
      if (messageAnnotations !== undefined && queue.settings.isQuorum) {
        message.route = withAnnotations(message.route, withWireTypes(messageAnnotations));
      }
      if (undeliverableHere) queue.discard(message, 'rejected');
      else queue.requeue(message, deliveryFailed);
    }
  }

  stopped(_error: AmqpError, unsettled: Message[]): void {
    const { queue } = this;
    queue.unsubscribe(this);
    if (this.isTemporary) this.session.connection.vhost.dropQueue(queue);
    for (const message of unsettled) queue.requeue(message, true);
  }
}
