import { SENDER } from '../../codec/amqp10/definitions.js';
import { encodeSections } from '../../codec/amqp10/index.js';
import { ACCEPTED } from '../../codec/amqp10/unrolled.js';
import type { Slab } from '../../codec/slab.js';
import { plain } from '../../codec/values.js';
import { wire } from '../../codec/wire.js';
import { generic } from '../../dialects/generic.js';
import type { Attach } from '../../session/amqp10/link-endpoint.js';
import { Message10 } from '../../session/amqp10/message.js';
import { SETTLED } from '../../session/amqp10/outgoing.js';
import { ReceiverEndpoint } from '../../session/amqp10/receiver-endpoint.js';
import { SenderEndpoint } from '../../session/amqp10/sender-endpoint.js';
import { Fifo } from '../../support/fifo.js';
import { refuse } from '../refusals.js';
import { manage } from './management.js';
import type { Session } from './session.js';

export const MANAGEMENT_NODE = '/management';

const REQUEST_CREDIT = 64;

/** A pair of links to the management node: requests come on one, and replies go on the other. */
export class ManagementLinks {
  private readonly session: Session;
  private readonly requests: ReceiverEndpoint;
  private readonly replies: SenderEndpoint;
  private readonly unsent = new Fifo<Buffer>();

  constructor(session: Session, name: string) {
    const stopped = (): void => {
      if (session.management.get(name) === this) session.management.delete(name);
    };
    this.session = session;
    this.requests = new ReceiverEndpoint(session.endpoint, {
      message: (slab, start, end, receipt) => this.request(slab, start, end, receipt),
      creditChanged: () => this.pump(),
      stopped,
    });
    this.replies = new SenderEndpoint(session.endpoint, { resumed: () => this.pump(), outcome: () => {}, stopped });
  }

  attach(remote: Attach): void {
    const { name, source, target } = remote;
    const link = remote.role === SENDER ? this.requests : this.replies;
    if (link.state !== 'attaching') throw refuse('NOT_ALLOWED', `a management link called '${name}' is attached`);
    const sndSettleMode = link === this.replies ? SETTLED : remote.sndSettleMode;
    void link.attach({ name, source, target, sndSettleMode, properties: { paired: true } }, remote);
    this.pump();
  }

  private request(slab: Slab, start: number, end: number, receipt: number): void {
    const { subject = '', to = '', value = null, messageId } = new Message10(slab, start, end, generic).readFields();
    const [status, body] = manage(this.session.connection, String(subject), String(to), plain(value));
    const correlationId = ['number', 'bigint'].includes(typeof messageId) ? wire.ulong(messageId as number) : messageId;
    this.requests.settle(receipt, ACCEPTED);
    this.unsent.push(
      encodeSections([
        { kind: 'properties', subject: String(status), correlationId },
        { kind: 'application-properties', value: { 'http:response': '1.1' } },
        { kind: 'amqp-value', value: body },
      ]),
    );
    this.pump();
  }

  /** A client that takes no replies gets no more credit for requests. */
  private pump(): void {
    const { requests, replies, unsent } = this;
    while (unsent.size > 0 && replies.hasCredit) replies.transfer(unsent.shift() as Buffer, undefined);
    if (unsent.size === 0 && requests.credit < REQUEST_CREDIT / 2) requests.grant(REQUEST_CREDIT);
  }
}
